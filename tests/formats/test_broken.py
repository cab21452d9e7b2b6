"""Each kind of damage is named, in every format that can have it."""

import json
import re
import shutil
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.dialects.tflite.building import interpreted, new_model, ones, schema
from tests.formats.executorch.writer import program, tensor, value
from tests.models import found, save, traced
from tracer.formats.coreml.schema import SCHEMA as COREML
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.wire.textproto import TextDocument

PLACEHOLDER = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
TYPED = 'attr { key: "T" value { type: DT_FLOAT } }'


def written(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


# Each of these writes a = Add(x, READ), b = Relu(a), c = Abs(b). With READ = b it is a cycle.
def as_onnx(path, read):
    text = f"g (float[2] x) => (float[2] c) {{ a = Add(x, {read})  b = Relu(a)  c = Abs(b) }}"
    return save(path.with_suffix(".onnx"), text)


def as_pbtxt(path, read):
    return written(
        path,
        f'{PLACEHOLDER} node {{ name: "a" op: "Add" input: "x" input: "{read}" {TYPED} }}'
        f'node {{ name: "b" op: "Relu" input: "a" {TYPED} }}'
        f'node {{ name: "c" op: "Abs" input: "b" {TYPED} }}',
    )


def as_tfjs(path, read):
    rows = ("x", "Placeholder"), ("a", "Add", "x", read), ("b", "Relu", "a"), ("c", "Abs", "b")
    nodes = [{"name": name, "op": op, "input": inputs} for name, op, *inputs in rows]
    return written(path, json.dumps({"modelTopology": {"node": nodes}}))


def as_keras(path, read):
    rows = ("x", "InputLayer"), ("a", "Add", "x", read), ("b", "ReLU", "a"), ("c", "ReLU", "b")
    layers = [
        {"class_name": kind, "name": name, "inbound_nodes": [[[one, 0, 0, {}] for one in inputs]]}
        for name, kind, *inputs in rows
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["c", 0, 0]]}
    return written(path, json.dumps({"class_name": "Functional", "config": config}))


def as_mlir(path, read):
    return written(
        path,
        f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
          %a = stablehlo.add %x, %{read} : tensor<2xf32>
          %b = stablehlo.tanh %a : tensor<2xf32>
          %c = stablehlo.abs %b : tensor<2xf32>
          return %c : tensor<2xf32> }}""",
    )


def as_openvino(path, read):
    rows = ("x", "Parameter"), ("a", "Add", "x", read), ("b", "Relu", "a"), ("c", "Abs", "b")
    ids, layers, edges = {"x": 0, "a": 1, "b": 2, "c": 3}, "", ""
    for name, kind, *inputs in rows:
        ports = "".join(f'<port id="{port}"/>' for port in range(len(inputs)))
        layers += f"""<layer id="{ids[name]}" name="{name}" type="{kind}" version="opset1">
            <input>{ports}</input><output><port id="9" precision="FP32"/></output></layer>"""
        edges += "".join(
            f'<edge from-layer="{ids[one]}" from-port="9" to-layer="{ids[name]}" to-port="{port}"/>'
            for port, one in enumerate(inputs)
            if one in ids
        )
    return written(path, f'<net version="11"><layers>{layers}</layers><edges>{edges}</edges></net>')


def as_tflite(path, read):
    net = new_model()
    tensors = {
        "x": net.input(2),
        **{name: net.tensor([2], name=name) for name in (*"abc", "ghost")},
    }
    net.op("ADD", tensors["x"], tensors[read], out=tensors["a"])
    net.op("ABS", net.op("RELU", tensors["a"], out=tensors["b"]), out=tensors["c"])
    return written(path, net.file())


def as_ncnn(path, read):
    layers = f"Input x 0 1 x 0=2\nBinaryOp a 2 1 x {read} a\nReLU b 1 1 a b\nAbsVal c 1 1 b c"
    return written(path, f"7767517\n4 5\n{layers}\n")


def as_executorch(path, read):
    values = [*[tensor([2], 16 * place) for place in range(5)], value("Int", ("Int64", 1))]
    other = ["x", "a", "b", "c", "ghost"].index(read)
    calls = ("aten::add.out", 0, other, 5, 1, 1), ("aten::relu.out", 1, 2, 2)
    return written(path, program(values, [0], [3], [*calls, ("aten::abs.out", 2, 3, 3)]))


def mil_program():
    proto = COREML["Model"](specificationVersion=7)
    proto.description.input.add(name="x")
    function = proto.mlProgram.functions["main"]
    function.opset = "CoreML6"
    function.inputs.add(name="x", type=mil_type(2))
    return proto, function.block_specializations["CoreML6"].operations


def mil_type(size):
    tensor = {"dataType": 11, "rank": 1, "dimensions": [{"constant": {"size": size}}]}
    return COREML["Type"](tensorType=tensor).SerializeToString()


def as_coreml(path, read):
    proto, operations = mil_program()
    for name, kind, *inputs in ("a", "add", "x", read), ("b", "relu", "a"), ("c", "abs", "b"):
        operation = operations.add(type=kind, outputs=[{"name": name, "type": mil_type(2)}])
        for parameter, one in zip("xy", inputs):
            operation.inputs[parameter].arguments.add(name=one)
    return written(path, proto.SerializeToString())


def as_torch(path, read):
    def named(name):
        return {"as_tensor": {"name": name}}

    rows = ("a", "add.Tensor", "x", read), ("b", "relu.default", "a"), ("c", "abs.default", "b")
    nodes = [
        {
            "target": f"torch.ops.aten.{op}",
            "inputs": [{"name": k, "arg": named(one)} for k, one in zip(("self", "other"), inputs)],
            "outputs": [named(name)],
        }
        for name, op, *inputs in rows
    ]
    graph = {"inputs": [named("x")], "outputs": [], "nodes": nodes, "tensor_values": {}}
    module = {"graph": graph, "signature": {"input_specs": [], "output_specs": []}}
    stored = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("serialized_exported_program.json", json.dumps(stored))
    return path


WRITERS = [
    as_onnx,
    as_pbtxt,
    as_tfjs,
    as_keras,
    as_mlir,
    as_openvino,
    as_tflite,
    as_coreml,
    as_torch,
]


@pytest.mark.parametrize("write", WRITERS)
def test_a_cycle_is_printed_with_its_ops(write, tmp_path, trace):
    assert trace(write(tmp_path / "sound", "x")).status == 0
    document = trace.json(write(tmp_path / "model", "b"))
    [error] = found(document, severity="error")
    assert (trace.status, error["code"]) == (1, "cycle")
    ops = set(re.findall(r"\((?:aten\.|stablehlo\.)?(\w+)[\w.]*\) ->", error["message"].lower()))
    assert ops in ({"add", "relu"}, {"add", "tanh"})


@pytest.mark.parametrize(
    ("write", "cycle", "ghost"),
    [
        (as_ncnn, "a (BinaryOp) -> b (ReLU) -> a", "a reads ghost"),
        (as_executorch, "0 (aten::add.out) -> 1 (aten::relu.out) -> 0", "0 reads value 4"),
    ],
)
def test_a_runtime_that_takes_an_early_read_for_an_input(write, cycle, ghost, tmp_path):
    assert not found(traced(write(tmp_path / "sound", "x")))
    [warning] = found(traced(write(tmp_path / "model", "b")), severity="warning")
    assert warning["code"] == "unmade-blob" and warning["message"].endswith(f"cycle {cycle}")
    [warning] = found(traced(write(tmp_path / "model", "ghost")), "unmade-blob")
    assert ghost in warning["message"] and "cycle" not in warning["message"]


def test_a_mutable_buffer_and_its_view_are_no_fault(tmp_path):
    values = [tensor([2], 0), tensor([2], 16), tensor([1, 2], 16), tensor([2], 32), value("Bool")]
    values.append(tensor([2], 48))
    calls = [("aten::relu.out", 2, 3, 3), ("aten::copy_", 1, 0, 4, 1), ("aten::copy_", 5, 0, 4, 5)]
    document = traced(written(tmp_path / "model", program(values, [0], [3], calls)))
    assert len(document["inputs"]) == 4 and not found(document, "unmade-blob")


@pytest.mark.parametrize(
    ("op", "stated", "keeps_weights", "code"),
    [
        ("ADD", {}, True, "unmade-input"),
        ("ADD", {"shapeSignature": [-1, 2]}, False, "unmade-input"),
        ("PRELU", {}, False, "unmade-input"),
        ("ADD", {}, False, "missing-weights"),
        ("FULLY_CONNECTED", {}, True, "missing-weights"),
    ],
)
def test_a_tflite_activation_is_told_from_a_weight(op, stated, keeps_weights, code, tmp_path):
    net = new_model()
    x, ghost = net.input(2, 2), net.tensor([2, 2], name="ghost", **stated)
    y = net.op("MUL", x, ones(2) if keeps_weights else x)
    net.op(op, *((y, ghost) if op == "FULLY_CONNECTED" else (ghost, y)))
    document = traced(written(tmp_path / "model", net.file()))
    assert [one["code"] for one in found(document) if "ghost" in one["message"]][:1] == [code]
    with pytest.raises(RuntimeError, match="lacks data"):
        interpreted(net.file())


@pytest.mark.parametrize("edges", [("^b", "a"), ("b", "^a"), ("^b", "^a")])
def test_a_cycle_through_control_edges(edges, tmp_path):
    text = PLACEHOLDER + "".join(
        f'node {{ name: "{name}" op: "{op}" {TYPED} input: "x" input: "{edge}" }}'
        for name, edge, op in zip("ab", edges, ["Abs" if "^" in one else "Add" for one in edges])
    )
    errors = found(traced(written(tmp_path / "model", text)), severity="error")
    assert [error["code"] for error in errors] == ["cycle"]


@pytest.mark.parametrize("write", WRITERS)
def test_a_dangling_input_is_named(write, tmp_path, trace):
    trace(write(tmp_path / "model", "ghost"))
    assert ("port 1 of layer 1 (a)" if write is as_openvino else "ghost") in trace.out + trace.err
    assert "[cycle]" not in trace.out


@pytest.mark.parametrize(
    ("write", "old", "new", "words"),
    [
        (as_onnx, b"\x12\x01b", b"\x12\x01a", "'a' is given to two tensors"),
        (as_pbtxt, b'name: "c"', b'name: "a"', "'a' is given to two nodes"),
        (as_tfjs, b'"name": "c"', b'"name": "a"', "'a' is given to two nodes"),
        (as_keras, b'"name": "c"', b'"name": "a"', "are named a"),
        (as_mlir, b"%c", b"%a", "'%a' is given to two values"),
        (as_coreml, b"\n\1c", b"\n\1a", "'a' is given to two variables"),
        (as_openvino, b'layer id="3"', b'layer id="1"', "two layers have the id 1"),
    ],
)
def test_a_duplicate_name_is_named(write, old, new, words, tmp_path, trace):
    with open(write(tmp_path / "model", "x"), "rb") as file:
        trace(written(tmp_path / "twice", file.read().replace(old, new)))
    assert words in trace.out + trace.err


def test_a_duplicate_name_in_a_torch_program(tmp_path, trace):
    with zipfile.ZipFile(as_torch(tmp_path / "model", "x")) as archive:
        [name] = archive.namelist()
        text = archive.read(name).replace(b'"c"', b'"a"')
    with zipfile.ZipFile(tmp_path / "twice", "w") as archive:
        archive.writestr(name, text)
    assert "'a' is given to two tensors" in trace(tmp_path / "twice").err


def test_a_duplicate_blob_in_ncnn(tmp_path):
    text = "7767517\n3 3\nInput x 0 1 x 0=2\nReLU a 1 1 x a\nAbsVal b 1 1 a a\n"
    [warning] = found(traced(written(tmp_path / "model", text)), "duplicate-name")
    assert "'a'" in warning["message"]


def test_only_nodes_that_have_names_can_share_one(model):
    text = "g (float[2] x) => (float[2] c) {{ a = Abs(x)  [{0}] b = Abs(a)  [{1}] c = Abs(b) }}"
    assert not found(traced(model(text.format("a", "n"))), "duplicate-name")
    assert found(traced(model(text.format("n", "n"))), "duplicate-name")


def onnx_weight(path, count, size, field="raw_data"):
    proto = onnx.load(save(path, "g () => (float[] y) { y = Abs(w) }"))
    data = bytes(4 * count) if field == "raw_data" else [0] * count
    proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[size], **{field: data})
    return written(path, proto.SerializeToString())


def onnx_listed_weight(path, count, size):
    return onnx_weight(path, count, size, "float_data")


def onnx_integer_weight(path, count, size):
    proto = onnx.load(save(path, "g () => (int64[] y) { y = Abs(w) }"))
    numbers = [-1, *[1 << 30] * (count - 1)]  # each takes several bytes
    proto.graph.initializer.add(name="w", data_type=7, dims=[size], int64_data=numbers)
    return written(path, proto.SerializeToString())


def graphdef_weight(path, count, size):
    text = f"""node {{ name: "w" op: "Const" attr {{ key: "value" value {{ tensor {{
        dtype: DT_FLOAT tensor_shape {{ dim {{ size: {size} }} }} }} }} }} }}"""
    graph = TextDocument(SCHEMA, text.encode()).parse("GraphDef")
    entry = SCHEMA["AttrEntry"].FromString(graph.node[0].attr[0])
    entry.value.tensor.tensor_content = bytes(4 * count)
    graph.node[0].attr[0] = entry.SerializeToString()
    return written(path, graph.SerializeToString())


def mlir_weight(path, count, size):
    constant = f'%w = stablehlo.constant dense<"0x{"00" * 4 * count}"> : tensor<{size}xf32>'
    return written(path, f"func.func @main() {{\n{constant}\nreturn }}")


def mlir_listed_weight(path, count, size):
    elements = ",".join(["1.0"] * count).ljust(300)  # a shorter list is decoded at once
    constant = f"%w = stablehlo.constant dense<[{elements}]> : tensor<{size}xf32>"
    return written(path, f"func.func @main() {{\n{constant}\nreturn }}")


def pbtxt_weight(path, count, size, elements=None):
    elements = elements or 'tensor_content: "' + r"\377\\\"a" * count + '"'
    return written(
        path,
        f"""node {{ name: "w" op: "Const" attr {{ key: "value" value {{ tensor {{
        dtype: DT_FLOAT tensor_shape {{ dim {{ size: {size} }} }} {elements} }} }} }} }}""",
    )


def tflite_weight(path, count, size):
    net = new_model()
    net.op("ABS", net.stored(schema.BufferT(np.zeros(4 * count, np.uint8)), [size], name="w"))
    return written(path, net.file())


def coreml_weight(path, count, size):
    proto, operations = mil_program()
    stored = operations.add(type="const", outputs=[{"name": "w"}]).attributes["val"]
    stored.type = mil_type(size)
    stored.immediateValue.tensor.floats.values.extend([0] * count)
    return written(path, proto.SerializeToString())


@pytest.mark.parametrize("size", [6, 2_200_000])  # a large weight is never read
@pytest.mark.parametrize(
    "write",
    [
        onnx_weight,
        onnx_listed_weight,
        onnx_integer_weight,
        graphdef_weight,
        mlir_weight,
        tflite_weight,
        coreml_weight,
    ],
)
def test_a_weight_of_the_wrong_length_is_named(write, size, tmp_path):
    assert not found(traced(write(tmp_path / "sound", size, size)), "weight-length")
    [error] = found(traced(write(tmp_path / "short", size - 1, size)), "weight-length", "error")
    assert re.search(rf"'%?w' holds ({size - 1:,}|{4 * size - 4:,}) ", error["message"])


@pytest.mark.parametrize("size", [6, 5000])
@pytest.mark.parametrize("write", [pbtxt_weight, mlir_listed_weight])
def test_a_weight_that_is_spelled_out_is_counted(write, size, tmp_path):
    test_a_weight_of_the_wrong_length_is_named(write, size, tmp_path)


@pytest.mark.parametrize(
    "spell", [lambda n: "float_val: 1\n" * n, lambda n: f"float_val: {[1] * n}"]
)
def test_a_long_list_in_pbtxt_may_be_short_but_not_too_long(spell, tmp_path):
    for count in (499, 500):
        assert not found(traced(pbtxt_weight(tmp_path / "model", count, 500, spell(count))))
    [warning] = found(traced(pbtxt_weight(tmp_path / "model", 501, 500, spell(501))))
    assert "'w' holds 501 numbers" in warning["message"] and warning["severity"] == "warning"
    text = (tmp_path / "model").read_text().replace("float_", "int_").replace("FLOAT", "INT32")
    assert found(traced(written(tmp_path / "model", text)), "weight-length")


@pytest.mark.parametrize(
    ("place", "code", "words"),
    [(8, "weight-length", "holds 2 bytes"), (0, "missing-weights", "weight.bin is damaged")],
)
def test_the_header_of_a_core_ml_blob_is_checked(place, code, words, samples, tmp_path):
    package = shutil.copytree(samples / "upscaler.mlpackage", tmp_path / "model")
    assert not found(traced(package), code)
    with open(package / "Data/com.apple.CoreML/weights/weight.bin", "r+b") as file:
        file.seek(64 + place)  # the first blob's header follows the file's own
        file.write(struct.pack("<I", 2))
    [warning] = found(traced(package), code)
    assert words in warning["message"]


def test_a_torch_weight_of_the_wrong_length_is_named(samples, tmp_path):
    with zipfile.ZipFile(samples / "decoder.pt2") as whole:
        config = json.loads(whole.read("decoder/data/weights/model_weights_config.json"))["config"]
        name, entry = next(iter(config.items()))
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            for member in whole.namelist():
                is_cut = member.endswith("/" + entry["path_name"])
                archive.writestr(member, whole.read(member)[: -1 if is_cut else None])
    [warning] = found(traced(tmp_path / "model"), "missing-weights")
    assert "too few bytes" in warning["message"] and repr(name) in warning["message"]


def test_an_openvino_weight_of_the_wrong_length_is_named(samples, tmp_path, trace):
    text = re.sub(r'size="\d+"', 'size="1"', (samples / "mobilenet.xml").read_text(), count=1)
    assert trace(written(tmp_path / "model.xml", text)).status == 2
    assert re.search(r"layer \d+ \(.+\): 1 bytes are too few", trace.err)
