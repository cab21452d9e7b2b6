"""Writes the same chain of ops in each format, and models whose weights dwarf their graphs."""

from __future__ import annotations

import json
import random
import struct
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracer.wire.protobuf_skim import varint_bytes

FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }'
TENSOR = "tensor<?x8xf32>"


def links(count: int) -> Iterator[tuple[str, list[str]]]:
    """Each op's name and operands. Even ones join the last two results; odd ones are a tanh."""
    for index in range(1, count + 1):
        operands = [f"n{index - 1}"] + [f"n{index - 2}"] * (1 - index % 2)
        yield f"n{index}", operands


def onnx(path: Path, count: int) -> None:
    from onnx import parser

    body = "\n".join(f"{n} = {'Add' if x[1:] else 'Tanh'}({', '.join(x)})" for n, x in links(count))
    text = f'<ir_version: 10, opset_import: ["" : 18]> g (float[N,8] n0) => (n{count}) {{{body}}}'
    path.write_bytes(parser.parse_model(text).SerializeToString())


def _node_defs(count: int) -> list[dict]:
    shape = {"shape": {"dim": [{"size": -1}, {"size": 8}]}}
    source = {"name": "n0", "op": "Placeholder", "attr": {"dtype": {"type": 1}, "shape": shape}}
    return [source] + [
        {"name": n, "op": "AddV2" if x[1:] else "Tanh", "input": x, "attr": {"T": {"type": 1}}}
        for n, x in links(count)
    ]


def tfjs(path: Path, count: int) -> None:
    path.write_text(json.dumps({"modelTopology": {"node": _node_defs(count)}}))


def graphdef(path: Path, count: int) -> None:
    from tracer.formats.tensorflow.schema import SCHEMA
    from tracer.wire.jsonproto import JsonEncoder

    path.write_bytes(JsonEncoder(SCHEMA).encode("GraphDef", {"node": _node_defs(count)}))


def pbtxt(path: Path, count: int) -> None:
    shape = 'attr { key: "shape" value { shape { dim { size: -1 } dim { size: 8 } } } }'
    lines = [f'node {{ name: "n0" op: "Placeholder" {FLOAT} {shape} }}']
    for name, operands in links(count):
        op, inputs = "AddV2" if operands[1:] else "Tanh", json.dumps(operands)
        kind = FLOAT.replace("dtype", "T")
        lines.append(f'node {{ name: "{name}" op: "{op}" input: {inputs} {kind} }}')
    path.write_text("\n".join(lines))


def keras(path: Path, count: int) -> None:
    layers = [{"class_name": "InputLayer", "name": "n0", "config": {"batch_shape": [None, 8]}}]
    for name, operands in links(count):
        kind, config = ("Add", {}) if operands[1:] else ("Activation", {"activation": "tanh"})
        calls = [[[one, 0, 0, {}] for one in operands]]
        layers.append({"class_name": kind, "name": name, "config": config, "inbound_nodes": calls})
    ends = {"input_layers": [["n0", 0, 0]], "output_layers": [[f"n{count}", 0, 0]]}
    path.write_text(json.dumps({"class_name": "Functional", "config": {"layers": layers, **ends}}))


def keras_h5(path: Path, count: int) -> None:
    """As Keras writes it, with a group for each layer."""
    import h5py

    keras(path, count)
    config = path.read_text()
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = config
        _write_layers(file.create_group("model_weights"), {f"n{n}": 0 for n in range(count + 1)})


def _write_layers(group: Any, widths: dict[str, int]) -> None:
    names = list(widths)
    for part, start in enumerate(range(0, len(names), 1000)):
        group.attrs[f"layer_names{part}"] = names[start : start + 1000]
    for name, width in widths.items():
        layer = group.create_group(name)
        layer.attrs["weight_names"] = ["kernel"] * bool(width)
        if width:
            _write_kernel(layer, "kernel", width)


def _write_kernel(group: Any, name: str, width: int) -> None:
    """Only its last element is written, so that the file is sparse."""
    group.create_dataset(name, (width, width), "f4", fill_time="never")[-1, -1] = 1


def openvino(path: Path, count: int) -> None:
    port = '<port id="{}" precision="FP32"><dim>-1</dim><dim>8</dim></port>'
    output = f"<output>{port.format(2)}</output></layer>"
    data = '<data shape="?,8" element_type="f32"/>'
    layers = [f'<layer id="0" name="n0" type="Parameter" version="opset1">{data}{output}']
    edges = []
    for name, operands in links(count):
        kind, ports = "Add" if operands[1:] else "Tanh", map(port.format, range(len(operands)))
        head = f'<layer id="{name[1:]}" name="{name}" type="{kind}" version="opset1">'
        layers.append(f"{head}<input>{''.join(ports)}</input>{output}")
        edges += [
            f'<edge from-layer="{one[1:]}" from-port="2" to-layer="{name[1:]}" to-port="{place}"/>'
            for place, one in enumerate(operands)
        ]
    head = f'<layer id="{count + 1}" name="y" type="Result" version="opset1">'
    layers.append(f"{head}<input>{port.format(0)}</input></layer>")
    edges.append(f'<edge from-layer="{count}" from-port="2" to-layer="{count + 1}" to-port="0"/>')
    inside = f"<layers>{''.join(layers)}</layers><edges>{''.join(edges)}</edges>"
    path.write_text(f'<net version="11">{inside}</net>')


def mlir(path: Path, count: int) -> None:
    body = "".join(
        f"  %{n} = stablehlo.{'add' if x[1:] else 'tanh'} %{', %'.join(x)} : {TENSOR}\n"
        for n, x in links(count)
    )
    path.write_text(f"func.func @main(%n0: {TENSOR}) {{\n{body}  return\n}}\n")


def tflite(path: Path, count: int) -> None:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    tensors = [schema.TensorT([1, 8], shapeSignature=[-1, 8]) for _ in range(count + 1)]
    operators = [
        schema.OperatorT(len(x) - 1, [int(one[1:]) for one in x], [int(n[1:])])
        for n, x in links(count)
    ]
    codes = [schema.OperatorCodeT(code, None, 1, code) for code in (28, 0)]  # TANH, ADD
    graph = schema.SubGraphT(tensors, [0], [count], operators)
    builder = flatbuffers.Builder()
    model = schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()])
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def ncnn(path: Path, count: int) -> None:
    lines = ["7767517", f"{count + 1} {count + 1}", "Input n0 0 1 n0 0=8"]
    for name, operands in links(count):
        kind = "BinaryOp" if operands[1:] else "TanH"
        lines.append(f"{kind} {name} {len(operands)} 1 {' '.join(operands)} {name}")
    path.write_text("\n".join(lines) + "\n")


def coreml(path: Path, count: int) -> None:
    from tracer.formats.coreml.schema import SCHEMA

    model = SCHEMA["Model"](specificationVersion=4)
    for features, name in (model.description.input, "n0"), (model.description.output, f"n{count}"):
        array = features.add(name=name).type.multiArrayType
        array.dataType = 65568  # float32
        array.shape.extend([1, 8])
    model.neuralNetwork.arrayInputShapeMapping = 1
    for name, operands in links(count):
        layer = model.neuralNetwork.layers.add(name=name, input=operands, output=[name])
        (layer.addBroadcastable if operands[1:] else layer.tanh).SetInParent()
    path.write_bytes(model.SerializeToString())


def torch(path: Path, count: int) -> None:
    def tensor(name: str) -> dict:
        return {"as_tensor": {"name": name}}

    nodes = [
        {
            "target": "torch.ops.aten." + ("add.Tensor" if x[1:] else "tanh.default"),
            "inputs": [{"name": key, "arg": tensor(one)} for key, one in zip(("self", "other"), x)],
            "outputs": [tensor(n)],
        }
        for n, x in links(count)
    ]
    kind = {"dtype": 7, "sizes": [{"as_int": 1}, {"as_int": 8}]}
    graph = {"inputs": [tensor("n0")], "outputs": [tensor(f"n{count}")], "nodes": nodes}
    graph["tensor_values"] = {f"n{index}": kind for index in range(count + 1)}
    module = {"graph": graph, "signature": {"input_specs": [], "output_specs": []}}
    program = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/archive_format", "pt2")
        archive.writestr("model/models/model.json", json.dumps(program))


def executorch(path: Path, count: int) -> None:
    sys.path.append(str(Path(__file__).parent.parent))
    from tests.formats.executorch.writer import program, tensor

    calls = [
        ("aten::mul.out" if x[1:] else "aten::tanh.out", *[int(one[1:]) for one in (*x, n, n)])
        for n, x in links(count)
    ]
    values = [tensor([1, 8], 32 * index) for index in range(count + 1)]
    path.write_bytes(program(values, [0], [count], calls))


def xnnpack(path: Path, count: int, size: int = 0) -> None:
    """With `size`, each op reads named data of as many bytes, which is a hole in the file."""
    sys.path.append(str(Path(__file__).parent.parent))
    from tests.formats.executorch.writer import tensor, xnn_node, xnn_program, xnn_tensor

    shape = [1, size // 4 or 8]
    tensors = [xnn_tensor(0, place=0, flags=1), xnn_tensor(count, place=1, flags=2)]
    tensors += [xnn_tensor(index) for index in range(1, count)]
    named = [(f"w{index}", size) for index in range(count if size else 0)]
    tensors += [xnn_tensor(count + 1 + at, shape, at + 1) for at in range(len(named))]
    nodes = []
    for name, operands in links(count):
        made, (first, *others) = int(name[1:]), [int(one[1:]) for one in operands]
        if others := [count + made] if size else others:
            nodes.append(xnn_node("Multiply", input1_id=first, input2_id=others[0], output_id=made))
        else:
            nodes.append(xnn_node("Tanh", input_id=first, output_id=made))
    with path.open("wb") as file:
        file.write(xnn_program(tensor(shape, 0), tensor(shape, 1), tensors, nodes, named=named))
        file.truncate(file.tell() + count * size)


def ort(path: Path, count: int, size: int = 0) -> None:
    """With `size`, each op reads a weight of as many bytes, which is a hole in the file."""
    sys.path.append(str(Path(__file__).parent.parent))
    import flatbuffers
    import numpy as np

    from tests.formats.executorch.writer import built

    def node(name: str, operands: list[str]) -> list[object]:
        head = [name, None, "", ("Int32", 14), None, "Mul" if operands[1:] else "Tanh", None, None]
        return [*head, {"each": operands}, {"each": [name]}]

    shape, marks = [1, size // 4 or 8], range(0x7A7A0000, 0x7A7A0000 + (count if size else 0))
    weights = [
        [f"wn{index}", None, np.array(shape, np.int64), ("Int32", 1), ("Uint32", mark)]
        for index, mark in enumerate(marks, 1)
    ]
    nodes = [node(name, [x[0], f"w{name}"] if size else [*x]) for name, x in links(count)]
    dims = {"each": [[[("Int8", 1), ("Int64", one)]] for one in shape]}
    typed = {"each": [["n0", None, [None, ("Uint8", 1), [("Int32", 1), [dims]]]]]}
    graph = [{"each": weights}, typed, {"each": nodes}, None, None]
    graph += [{"each": ["n0"]}, {"each": [f"n{count}"]}]
    builder = flatbuffers.Builder()
    builder.Finish(built(builder, ["6", [*[None] * 7, graph]]), b"ORTM")
    data = builder.Output()
    with path.open("wb") as file:
        file.write(data)
        for index, mark in enumerate(marks):  # each mark becomes the offset of a weight's bytes
            at, start = data.index(struct.pack("<I", mark)), len(data) + index * (size + 4)
            for place, number in ((at, start - at), (start, size)):
                file.seek(place)
                file.write(struct.pack("<I", number))
        file.truncate(len(data) + len(marks) * (size + 4))


def _weight(size: int) -> bytes:
    block = struct.pack("<1024f", *[random.Random(n).gauss(0, 1) for n in range(1024)])
    return block * (size // len(block))


def heavy_graphdef(path: Path, count: int, size: int) -> None:
    """Protobuf writes no message past 2 GB, but messages end to end are one."""

    def field(number: int, value: bytes) -> bytes:
        return varint_bytes(number << 3 | 2) + varint_bytes(len(value)) + value

    weight = _weight(size)
    shape = field(2, field(2, b"\x08" + varint_bytes(len(weight) // 4)))
    value = field(5, field(1, b"value") + field(2, field(8, b"\x08\1" + shape + field(4, weight))))
    dtype, t = (field(5, field(1, key) + field(2, b"\x30\1")) for key in (b"dtype", b"T"))
    with path.open("wb") as file:
        for index in range(count):
            name = f"w{index}".encode()
            file.write(field(1, field(1, name) + field(2, b"Const") + dtype + value))
            file.write(field(1, field(1, name + b"/abs") + field(2, b"Abs") + field(3, name) + t))


def heavy_keras(path: Path, count: int, size: int, is_archive: bool = False) -> None:
    import h5py

    width = round((size / 4) ** 0.5)
    names = [f"dense_{index}" if index else "dense" for index in range(count)]
    settings = {"units": width, "use_bias": False, "batch_input_shape": [None, width]}
    layers = [{"class_name": "Dense", "config": {"name": name, **settings}} for name in names]
    config = json.dumps({"class_name": "Sequential", "config": {"layers": layers}})
    weights = path.with_suffix(".h5") if is_archive else path
    with h5py.File(weights, "w") as file:
        if is_archive:
            for name in names:
                _write_kernel(file, f"layers/{name}/vars/0", width)
        else:
            file.attrs["model_config"] = config
            _write_layers(file.create_group("model_weights"), dict.fromkeys(names, width))
    if is_archive:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("metadata.json", "{}")
            archive.writestr("config.json", config)
            archive.write(weights, "model.weights.h5")


def heavy_pbtxt(path: Path, count: int, size: int, listed: bool = False) -> None:
    from google.protobuf.text_encoding import CEscape

    block = _weight(4096)
    if listed:
        text = "".join(f"float_val: {x:.7g}\n" for x in struct.unpack("<1024f", block))
    else:
        text = CEscape(block, as_utf8=False)
    repeats = size // len(text)
    weight = text * repeats if listed else f'tensor_content: "{text * repeats}"'
    tensor = f"dtype: DT_FLOAT tensor_shape {{ dim {{ size: {1024 * repeats} }} }} {weight}"
    kind = FLOAT.replace("dtype", "T")
    with path.open("w") as file:
        for index in range(count):
            file.write(f'node {{ name: "w{index}" op: "Const" {FLOAT}\n')
            file.write(f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}\n')
            file.write(f'node {{ name: "y{index}" op: "Abs" input: "w{index}" {kind} }}\n')


def heavy_mlir(path: Path, count: int, size: int) -> None:
    weight = _weight(size // 2)
    kind, digits = f"tensor<{len(weight) // 4}xf32>", weight.hex().upper()
    with path.open("w") as file:
        file.write("func.func @main() {\n")
        for index in range(count):
            file.write(f'  %w{index} = stablehlo.constant dense<"0x{digits}"> : {kind}\n')
            file.write(f"  %y{index} = stablehlo.abs %w{index} : {kind}\n")
        file.write("  return\n}\n")
