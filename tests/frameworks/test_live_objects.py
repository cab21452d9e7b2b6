"""Each framework's own objects, through the public functions."""

import subprocess
import sys

import numpy as np
import pytest

import tracer
from tracer.frameworks.live.messages import in_pieces

KERNEL = np.arange(60, dtype=np.float32).reshape(12, 5) / 7


def shapes(model, end="outputs", **options):
    document = tracer.trace(model, ignore_declared=True, **options).to_json()
    assert [one for one in document["diagnostics"] if one["severity"] != "note"] == []
    return [one["shape"] for one in document[end]]


def holds_kernel(model, kernel=KERNEL):
    """Whether the weights can be read, after any temporary file is gone."""
    graph = tracer.load(model).graph
    values = [*graph.constants, *graph.inputs, *[v for node in graph.nodes for v in node.outputs]]
    arrays = [value.constant.read() for value in values if value and value.constant]
    return any(np.array_equal(array, kernel) for array in arrays)


@pytest.fixture
def proto(samples):
    import onnx

    return onnx.load(samples / "attention.onnx")


def test_an_onnx_model_traces_as_its_file_does(proto, samples):
    assert tracer.trace(proto).to_json() == tracer.trace(samples / "attention.onnx").to_json()


def test_a_message_in_pieces_has_the_same_bytes(proto):
    for message in (proto, proto.graph, proto.graph.initializer[-1], proto.graph.node[1]):
        assert b"".join(in_pieces(message)) == message.SerializeToString()


def test_a_graphsurgeon_graph_in_the_middle_of_an_edit(proto):
    import onnx_graphsurgeon as surgeon

    graph = surgeon.import_onnx(proto)
    turned = surgeon.Variable("turned")
    graph.nodes.insert(0, surgeon.Node("Transpose", inputs=list(graph.outputs), outputs=[turned]))
    graph.outputs = [turned]
    document = tracer.trace(graph, ignore_declared=True).to_json()
    assert [one["shape"] for one in document["outputs"]] == [[4, "batch"]]
    assert [one["code"] for one in document["diagnostics"]] == ["node-order"]


def test_tensorflow_functions_and_graphs():
    import tensorflow as tf

    kernel, spec = tf.Variable(KERNEL), tf.TensorSpec([None, 12])

    def both(x):
        return tf.transpose(x), x @ kernel

    signed = tf.function(both, input_signature=[spec])
    wanted = [[12, "N"], ["N", 5]]
    assert shapes(signed) == shapes(signed.get_concrete_function()) == wanted
    assert shapes((tf.function(both), spec)) == wanted
    assert holds_kernel(signed)
    plain = tf.function(both)
    with pytest.raises(tracer.InputError, match="example_inputs"):
        tracer.load(plain)
    assert shapes((plain, np.ones((2, 12), np.float32))) == shapes(plain) == [[12, 2], [2, 5]]
    graph = tf.function(lambda x: x @ KERNEL).get_concrete_function(spec).graph
    assert shapes(graph.as_graph_def()) == [["N", 5]]


def test_a_function_that_assigns_is_traced_and_not_run():
    import tensorflow as tf

    total = tf.Variable(np.zeros(3, np.float32))
    adding = tf.function(lambda x: total.assign_add(x) * 2)
    assert shapes((adding, tf.ones(3))) == [[3]]
    assert not total.numpy().any()


def test_keras_models():
    import keras

    inner = keras.Sequential([keras.Input([12]), keras.layers.Dense(5, use_bias=False)])
    inner.set_weights([KERNEL])
    x = keras.Input([3, 4])
    mixed = keras.layers.MultiHeadAttention(2, 2)(x, x)
    model = keras.Model(x, inner(keras.layers.Flatten()(mixed)))
    assert shapes(model) == [["N", 5]]
    assert holds_kernel(inner)
    loaded = tracer.load(model)
    graphs = [loaded.graph, *loaded.functions.values()]
    read = {v for graph in graphs for node in graph.nodes for v in node.inputs if v and v.constant}
    assert len(read) == len(model.weights)

    class Own(keras.Model):
        def call(self, x):
            return inner(x)[:, :2]

    with pytest.raises(tracer.InputError, match="example_inputs"):
        tracer.load(Own())
    assert shapes((Own(), np.ones((7, 12), np.float32))) == [[7, 2]]


def test_torch_modules_and_programs():
    import torch

    module, x = torch.nn.Linear(5, 12), torch.ones(2, 5)
    module.weight.data = torch.tensor(KERNEL)
    for examples in (x, (x,), {"input": x}):
        assert shapes((module, examples)) == [[2, 12]]
    assert holds_kernel((module, x))
    program = torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert shapes(program) == [[shapes(program, "inputs")[0][0], 12]] != [[2, 12]]
    for given, words in [
        (module, "example_inputs"),
        ((program, x), "alone"),
        ((module, torch.ones(2, 4)), "cannot be exported"),
    ]:
        with pytest.raises(tracer.InputError, match=words):
            tracer.load(given)


def test_core_ml_programs_and_models():
    import coremltools
    from coremltools.converters.mil import Builder as mb

    @mb.program(input_specs=[mb.TensorSpec((2, 12))])
    def program(x):
        return mb.matmul(x=mb.identity(x=x), y=KERNEL)

    before = str(program)
    assert shapes(program) == [[2, 5]]
    assert holds_kernel(program)
    assert "identity" in [op["type"] for op in tracer.trace(program).to_json()["ops"]]
    assert str(program) == before
    options = {"skip_model_load": True, "compute_precision": coremltools.precision.FLOAT32}
    model = coremltools.convert(program, **options)
    assert shapes(model) == [[2, 5]]
    assert holds_kernel(model) or holds_kernel(model, KERNEL.T)
    network = coremltools.convert(program, convert_to="neuralnetwork", skip_model_load=True)
    assert shapes(network) == [[2, 5]]


def test_an_openvino_model():
    import openvino
    from openvino import opset13 as ops

    x = ops.parameter([-1, 12], np.float32, name="x")
    model = openvino.Model([ops.matmul(x, ops.constant(KERNEL), False, False)], [x])
    assert shapes(model) == [["N", 5]]
    assert holds_kernel(model)


def test_jax_lowerings_and_exports():
    import jax

    function, x = jax.jit(lambda x: x @ KERNEL), np.ones((2, 12), np.float32)
    assert shapes(function.lower(x)) == shapes((function, x)) == [[2, 5]]
    assert holds_kernel(function.lower(x))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 12"), np.float32)
    export = jax.export.export(function)(spec)
    assert shapes(export) == [[shapes(export, "inputs")[0][0], 5]] != [[2, 5]]


def test_another_object_is_refused_with_the_list_and_no_framework_is_imported():
    code = (
        "import sys, tracer\n"
        "try: tracer.trace({})\n"
        "except tracer.InputError as error: print(error)\n"
        "assert not {'torch', 'tensorflow', 'onnx', 'jax', 'coremltools'} & {*sys.modules}"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("dict", "ModelProto", "ExportedProgram", "JAX"))


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    import keras

    model = keras.Sequential([keras.Input([2])])
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(tracer.InputError, match="pip install tensorflow"):
        tracer.load((model, np.ones((1, 2))))


def test_a_notebook_shows_a_models_text_as_text(proto):
    proto.graph.node[0].name = "<b>&\x1b[31m"
    shown = tracer.trace(proto)._repr_html_()
    assert "&lt;b&gt;&amp;" in shown
    assert "<b>" not in shown and "\x1b" not in shown
    assert shown.count("<span") == shown.count("</span>") > 0
