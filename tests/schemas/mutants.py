"""Sound models with one type changed, and what their format's loader says of each.

A maker takes a seeded generator and a folder. It gives the mutant's path and the loader's words,
which are empty if it takes the file; or None if it drew no sound model.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parents[2] / "samples"
USUAL = ["bool", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"]


def other(r, dtype):
    return r.choice([one for one in USUAL if one != dtype])


def onnx_mutant(r, folder):
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper

    from tests.dialects.onnx import network_cases, tensor_cases  # noqa: F401
    from tests.dialects.onnx.drawing import MAKERS

    def refusal(model):
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options)
        except Exception as error:
            return "" if "NOT_IMPLEMENTED" in str(error) else str(error)  # it lacks only a kernel
        return ""

    def code(old):
        return helper.np_dtype_to_tensor_dtype(
            np.dtype(other(r, helper.tensor_dtype_to_np_dtype(old).name))
        )

    if r.random() < 0.15:
        model = onnx.load(SAMPLES / "attention.onnx")
    else:
        model = r.choice(MAKERS)(r).model()
    if r.random() < 0.5:
        model = onnx.shape_inference.infer_shapes(model)
    if refusal(model):
        return None
    graph = model.graph
    typed = [*graph.input, *graph.value_info, *graph.output]
    chosen = r.choice(
        [*graph.initializer, *[one for one in typed if one.type.tensor_type.elem_type]]
    )
    if isinstance(chosen, onnx.TensorProto):
        dtype = helper.tensor_dtype_to_np_dtype(code(chosen.data_type))
        array = numpy_helper.to_array(chosen).astype(dtype)
        chosen.CopyFrom(numpy_helper.from_array(array, chosen.name))
    else:
        chosen.type.tensor_type.elem_type = code(chosen.type.tensor_type.elem_type)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", refusal(model)


def tensorflow_mutant(r, folder):
    import tensorflow as tf

    from tests.dialects.tensorflow.test_each_op import DENSE, OTHERS

    if r.random() < 0.1:
        graph = tf.compat.v1.GraphDef.FromString((SAMPLES / "unet.pb").read_bytes())
    else:
        graph = r.choice(DENSE + OTHERS).build().node.graph.as_graph_def()
    typed = [(n, key) for n in graph.node for key in sorted(n.attr) if n.attr[key].type]
    if not typed:
        return None
    node, key = r.choice(typed)
    dtype = tf.as_dtype(other(r, tf.as_dtype(node.attr[key].type).name))
    node.attr[key].type = dtype.as_datatype_enum
    if node.op == "Const":
        array = tf.make_ndarray(node.attr["value"].tensor)
        array = (
            array.astype(dtype.name)
            if array.dtype.kind in "biuf"
            else np.ones(array.shape, dtype.name)
        )
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
    (folder / "model.pb").write_bytes(graph.SerializeToString())
    try:
        with tf.Graph().as_default():
            tf.graph_util.import_graph_def(graph)
    except (ValueError, tf.errors.OpError) as error:
        return folder / "model.pb", str(error)
    return folder / "model.pb", ""


def tflite_mutant(r, folder):
    from ai_edge_litert.interpreter import OpResolverType

    from tests.dialects.tflite.building import DTYPES, type_code
    from tests.dialects.tflite.test_against_litert import CASES, built
    from tests.schemas.from_litert import refusal

    net, _ = built(r.choice(sorted(CASES)), r.getrandbits(32))
    if refusal(net.file()) or len(net.model.subgraphs) > 1:
        return None
    tensor = r.choice(net.table.tensors)
    old, buffer = DTYPES[tensor.type], net.model.buffers[tensor.buffer]
    if old not in USUAL:
        return None
    dtype = other(r, old)
    tensor.type = type_code(dtype)
    if buffer.data is not None:
        buffer.data = buffer.data.view(old).astype(dtype).view(np.uint8)
    (folder / "model.tflite").write_bytes(file := net.file())
    words = refusal(file)
    return folder / "model.tflite", words if words and refusal(file, OpResolverType.AUTO) else ""


def openvino_mutant(r, folder):
    from tests.dialects.openvino.makers.every import MAKERS
    from tests.schemas.from_openvino import built, dtypes_of, read, retyped

    op = r.choice(sorted(MAKERS))
    case = MAKERS[op](r, op)
    dtypes = list(dtypes_of(case))
    if not dtypes or not set(dtypes) <= set(USUAL) or isinstance(read(built(op, case)), str):
        return None
    place = r.randrange(len(dtypes))
    dtypes[place] = other(r, dtypes[place])
    net = built(op, retyped(case, dtypes))
    answer = read(net)
    return net.save(folder), answer if isinstance(answer, str) else ""


def stablehlo_mutant(r, folder):
    from jaxlib.mlir import ir

    from tests.dialects.stablehlo.programs import parsed

    text = _module(r.choice(["convolutional", "attention", "recurrent", "gradient"]))
    # A constant's text would have to change with its type.
    places = [
        found
        for line in re.finditer(r"(?m)^(?!.*dense<).*$", text)
        for found in re.compile(r"(?<=[x<])(f32|i32|i1)(?=>)").finditer(text, *line.span())
    ]
    found = r.choice(places)
    element = r.choice([one for one in ("f16", "f32", "i1", "i32", "i64") if one != found[0]])
    text = text[: found.start()] + element + text[found.end() :]
    (folder / "model.mlir").write_text(text)
    try:
        parsed(text)
    except ir.MLIRError as error:
        return folder / "model.mlir", str(error)
    return folder / "model.mlir", ""


@cache
def _module(name):
    from tests.dialects.stablehlo.programs import module_text

    return module_text(name, polymorphic=False)


MUTANTS = {
    "onnx": onnx_mutant,
    "tensorflow": tensorflow_mutant,
    "tflite": tflite_mutant,
    "openvino": openvino_mutant,
    "stablehlo": stablehlo_mutant,
}
