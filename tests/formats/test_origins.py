"""Modules, source lines and metadata, in what the real exporters write of the models below."""

import json
from pathlib import Path

import pytest

import tracer
from tracer.formats.origins import authors_line, modules_in_name
from tracer.ir.origin import Origin

LINES = Path(__file__).read_text().splitlines()


def line(mark):
    """The source line of this file that ends in a comment of that word."""
    (number,) = [at for at, text in enumerate(LINES, 1) if text.endswith(f"# {mark}")]
    return f"test_origins.py:{number}"


def ops_of(path, kind):
    return [op for op in tracer.trace(path).walk() if kind in op.type.lower()]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    import torch

    class Block(torch.nn.Module):
        def __init__(self, activation):
            super().__init__()
            self.proj = torch.nn.Sequential(torch.nn.Linear(4, 4), activation)

        def forward(self, x):
            y = self.proj(x)  # layer
            return torch.sin(y) * x  # sine

    class Net(torch.nn.Module):
        def __init__(self, last):
            super().__init__()
            self.layers = torch.nn.ModuleList([Block(torch.nn.Tanh()), Block(last)])

        def forward(self, x):
            for layer in self.layers[:2]:
                x = layer(x)
            return x

    folder, x = tmp_path_factory.mktemp("exports"), (torch.ones(2, 4),)
    for name, last in (("other", torch.nn.ReLU()), ("net", torch.nn.Tanh())):
        torch.manual_seed(0)
        net = Net(last).eval()
        program = torch.export.export(net, x)
        torch.export.save(program, folder / f"{name}.pt2", extra_files={"task": "toy"})
    torch.onnx.export(program, f=folder / "dynamo.onnx", verbose=False)
    torch.onnx.export(net, x, folder / "script.onnx", dynamo=False, verbose=True)
    return folder


@pytest.mark.parametrize("name", ["net.pt2", "dynamo.onnx", "script.onnx"])
def test_pytorch_gives_modules_and_the_authors_lines(exports, name):
    found = [
        (op.module, op.source) for kind in ("tanh", "sin") for op in ops_of(exports / name, kind)
    ]
    assert found == [
        *[(f"layers.{n}.proj.1", line("layer")) for n in (0, 1)],
        *[(f"layers.{n}", line("sine")) for n in (0, 1)],
    ]
    assert ops_of(exports / name, "sin")[0].module_class == (None if "script" in name else "Block")
    assert tracer.trace(exports / name).producer.lower().startswith("pytorch 2.")


@pytest.mark.parametrize("name", ["net.pt2", "dynamo.onnx"])
def test_every_command_shows_and_finds_them(exports, trace, name):
    path = exports / name
    for wanted, count in {"layers.1": 4, "Tanh": 2, line("sine"): 4, "Block": 8}.items():
        assert len(trace.json(path, "--name", wanted)["ops"]) == count
    assert trace(path, "--name", "origins").status == 2
    assert "layers.1.proj.1 " in trace(path).out
    assert f"in layers.0 ({line('sine')})" in trace("why", path, "layers.0").out
    assert "part of 2 names: layers.0.proj, layers.1.proj" in trace("why", path, "proj").err
    error = trace(path, "--input", "2,5").out
    assert f"at layers.0.proj.0, {line('layer')})" in error
    for text in (error, trace(path, "--json").out):
        assert str(Path(__file__).parent) not in text


def test_a_difference_is_placed_on_both_sides(exports, trace):
    pair = exports / "other.pt2", exports / "dynamo.onnx"
    assert f"at layers.1.proj.1 ({line('layer')})" in trace("diff", *pair).out
    origins = trace.json("diff", *pair)["differences"][0]["origins"]
    assert [origins[side]["module_class"] for side in ("before", "after")] == ["ReLU", "Tanh"]


def test_a_module_is_extracted_and_random_weights_leave_no_trace_of_it(exports, trace, tmp_path):
    part = tmp_path / "part.onnx"
    words = "--around", "layers.1", "--depth", 0, "--random-weights", "-o", part
    assert trace("extract", exports / "dynamo.onnx", *words).status == 0
    assert [op.type for op in tracer.trace(part).ops] == ["Gemm", "Tanh", "Sin", "Mul"]
    assert not [word for word in (b".py", b"Block", b"namespace") if word in part.read_bytes()]


def test_extra_files_are_metadata(exports):
    assert tracer.trace(exports / "net.pt2").metadata == {"task": "toy"}


def test_openvino_keeps_modules_and_its_runtime_info(tmp_path):
    import openvino
    import torch

    inner = torch.nn.Sequential(torch.nn.Tanh())
    model = openvino.convert_model(torch.nn.Sequential(inner), example_input=torch.ones(2))
    model.set_rt_info("toy", ["model_info", "task"])
    openvino.save_model(model, tmp_path / "net.xml")
    result = tracer.trace(tmp_path / "net.xml")
    assert [op.module for op in ops_of(tmp_path / "net.xml", "tanh")] == ["0.0"]
    assert result.producer == f"OpenVINO {openvino.__version__}"
    assert result.metadata["model_info.task"] == "toy"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    import tensorflow as tf

    def block(x):
        with tf.name_scope("block"):
            return tf.sin(x)  # scoped

    def net(x):
        return tf.tanh(block(x))  # outer

    folder, module = tmp_path_factory.mktemp("saved"), tf.Module()
    module.net = tf.function(net, input_signature=[tf.TensorSpec([2])], autograph=False)
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    tf.saved_model.save(module, folder / "net", module.net, options)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "net"))
    converter.serialize_debug_metadata = True
    (folder / "net.tflite").write_bytes(converter.convert())
    return folder


@pytest.mark.parametrize("name", ["net", "net.tflite"])
def test_tensorflow_gives_the_innermost_line(saved, name):
    import tensorflow as tf

    (sine,), (tanh,) = ops_of(saved / name, "sin"), ops_of(saved / name, "tanh")
    assert (sine.source, tanh.source) == (line("scoped"), line("outer"))
    assert "block/Sin" in (sine.name, *sine.source_names)
    assert tracer.trace(saved / name).producer == f"TensorFlow {tf.__version__}"


@pytest.mark.parametrize("as_text", [False, True])
def test_a_graph_def_may_hold_its_debug_info(saved, tmp_path, as_text):
    from tensorflow.core.framework.graph_pb2 import GraphDef

    graph = GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    past = graph.node.add(name="fused", op="Sin", input=["x"]).experimental_debug_info
    graph.debug_info.ParseFromString((saved / "net/debug/saved_model_debug_info.pb").read_bytes())
    (key,) = [key for key in graph.debug_info.name_to_trace_id if key.startswith("block/Sin@")]
    past.original_node_names.append("block/Sin")
    past.original_func_names.append(key.partition("@")[2])
    path = tmp_path / "graph.pb"
    path.write_bytes(str(graph).encode() if as_text else graph.SerializeToString())
    op = tracer.trace(path).op("fused")
    assert (op.source_names, op.source) == (("block/Sin",), line("scoped"))


def test_damaged_debug_metadata_says_nothing(saved, tmp_path):
    data = (saved / "net.tflite").read_bytes()
    middle, path = data.index(b"test_origins.py"), tmp_path / "net.tflite"
    for start in range(middle - 600, middle + 600, 28):
        path.write_bytes(data[:start] + b"\xff\xff\xff\x7f" + data[start + 4 :])
        model = tracer.load(path)
        assert [type(node.origin) for node in model.graph.nodes] == [Origin, Origin]


def test_jax_gives_scopes_and_lines(tmp_path, trace):
    import jax

    def net(x):
        with jax.named_scope("head"):
            return jax.nn.softmax(x)  # softmax

    path = tmp_path / "net.mlir"
    path.write_text(jax.jit(net).lower(jax.numpy.ones(3)).as_text(debug_info=True))
    (op,) = ops_of(path, "exponential")
    assert (op.source_names, op.source) == (("jit(net)/head/exp",), line("softmax"))
    assert trace.json("why", path, "head")["id"] == ops_of(path, "divide")[0].outputs[0].id


CHAIN = "".join(f"#c{n} = loc(callsite(#lib at #c{n + 1}))\n" for n in range(3000))


@pytest.mark.parametrize(
    ("location", "names", "source"),
    [
        ("unknown", (), None),
        ('"dense"', ("dense",), None),
        (r'"C:\\work\\net.py":3:7 to :9', (), "net.py:3"),
        ('fused<"by a pass">["Conv2D:", "conv"(#own), "relu"]', ("conv", "relu"), "net.py:3"),
        ('"a/b"(callsite("f"(#lib) at "g"(#own)))', ("a/b",), "net.py:3"),
        ("#self", ("loop",), None),
        ("#c0", (), "net.py:3"),
    ],
)
def test_mlir_locations(tmp_path, location, names, source):
    (tmp_path / "net.mlir").write_text(f"""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
          %0 = stablehlo.sine %x : tensor<2xf32> loc({location})
          return %0 : tensor<2xf32>
        }}
        #own = loc("/home/me/net.py":3:7)
        #lib = loc("/venv/site-packages/flax/linen/linear.py":9:1)
        #self = loc("loop"(#self))
        {CHAIN * ("c0" in location)}
        #c3000 = loc(#own)
    """)
    (op,) = tracer.trace(tmp_path / "net.mlir").ops
    assert (op.source_names, op.source) == (names, source)


@pytest.mark.parametrize(
    ("path", "is_authors"),
    [
        ("/home/me/torch/net.py", True),
        ("/venv/site-packages/transformers/models/net.py", True),
        ("/venv/site-packages/torchvision/models/net.py", True),
        ("/src/pytorch/torch/nn/modules/net.py", False),
        (r"C:\venv\Lib\site-packages\torch\net.py", False),
    ],
)
def test_a_frameworks_own_files_are_passed_over(path, is_authors):
    assert authors_line([(path, 1), ("a.py", 2)]) == ("net.py:1" if is_authors else "a.py:2")


def test_a_traced_name_gives_each_module_that_ran():
    modules = modules_in_name("__module.body.layer.0.dense/aten::linear/MatMul")
    assert [one.path for one in modules] == ["body", "body.layer.0", "body.layer.0.dense"]


def test_executorch_gives_lines_and_constant_methods(tmp_path):
    exir = pytest.importorskip("executorch.exir")
    import torch

    class Net(torch.nn.Module):
        def forward(self, x):
            return torch.sin(x)  # kernel

    edge = exir.to_edge(
        torch.export.export(Net(), (torch.ones(2),)), constant_methods={"get_eos_ids": [0, 2]}
    )
    program = edge.to_executorch(exir.ExecutorchBackendConfig(emit_stacktrace=True))
    (tmp_path / "net.pte").write_bytes(program.buffer)
    result = tracer.trace(tmp_path / "net.pte")
    assert (result.ops[0].source, result.metadata) == (line("kernel"), {"get_eos_ids": "0, 2"})


def test_onnx_says_what_it_is(samples, tmp_path):
    import onnx

    model = onnx.load(samples / "attention.onnx")
    model.doc_string, model.model_version = "A toy.", 3
    onnx.helper.set_model_props(model, {"stride": "32"})
    onnx.save(model, tmp_path / "net.onnx")
    result = tracer.trace(tmp_path / "net.onnx")
    assert result.metadata == {"doc_string": "A toy.", "stride": "32"}
    opset = model.opset_import[0].version
    assert result.versions == {"IR": str(model.ir_version), "opset": str(opset), "model": "3"}


def test_core_ml_says_what_it_is(samples, tmp_path):
    from coremltools.proto.Model_pb2 import Model

    (stored,) = (samples / "upscaler.mlpackage").rglob("*.mlmodel")
    model = Model.FromString(stored.read_bytes())
    image, own = model.description.input[0], model.description.metadata
    image.shortDescription, own.author, own.versionString = "a photo", "me", "1.2"
    own.userDefined["com.github.apple.coremltools.version"] = "9.0"
    (tmp_path / "net.mlmodel").write_bytes(model.SerializeToString())
    result = tracer.trace(tmp_path / "net.mlmodel")
    assert (result.producer, result.versions["model"]) == ("coremltools 9.0", "1.2")
    assert result.metadata == {"author": "me", f"input {image.name}": "a photo"}


@pytest.mark.parametrize("name", ["unet_tfjs", "sentiment_tfjs"])
def test_tfjs_says_what_it_is_and_names_its_classes(samples, tmp_path, name):
    document = json.loads((samples / name / "model.json").read_text())
    document |= {"convertedBy": "converter 4", "userDefinedMetadata": {"labels": ["no", "yes"]}}
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = tracer.load(tmp_path / "model.json")
    assert model.about().producer == "converter 4"
    assert model.usage()[model.graph.outputs[0]] == {"labels": ("no", "yes")}
