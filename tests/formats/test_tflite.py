import contextlib
import random
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.dialects.tflite.building import interpreted, ints, new_model, ones
from tracer.formats.source import Choices, Source, mapped
from tracer.formats.tflite import read
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.types import Declared


def loaded(net, signature=None):
    return read(Source(net.file()), Choices(signature))


def first_constant(model):
    return model.graph.constants[0].constant


def test_ids_names_and_declared_shapes():
    net = new_model()
    x = net.input(1, 4, shapeSignature=[-1, 4], name="x")
    y = net.op("FULLY_CONNECTED", x, ones(3, 4), None, out=net.tensor((1, 3), name="dense"))
    net.op("RELU", y)
    graph = loaded(net).graph
    dense, relu = graph.nodes
    assert (graph.inputs[0].id, graph.inputs[0].name) == ("0", "x")
    assert graph.inputs[0].declared == Declared("float32", (None, 4))
    assert (dense.name, dense.dialect, dense.origin.path) == ("0", "tflite", "dense")
    assert dense.inputs[2] is None
    assert dense.inputs[1].constant.elements() == (1.0,) * 12
    assert relu.inputs[0] is dense.outputs[0]
    assert relu.outputs[0].declared.shape is None


def test_an_early_converters_ones_are_no_claims_after_a_dynamic_op():
    net = new_model()
    mask = net.op("ABS", net.input(1, 4, hasRank=False), out=net.tensor((1, 4)))
    found = net.op("WHERE", mask, out=net.tensor((1, 2), "int64"))
    net.op("CAST", found, out=net.tensor((1, 2)))
    shapes = [node.outputs[0].declared.shape for node in loaded(net).graph.nodes]
    assert shapes == [(1, 4), (None, 2), (None, 2)]


def test_an_early_converters_empty_input_shape_is_a_scalar():
    net = new_model()
    net.op("ABS", net.input(hasRank=False))
    assert loaded(net).graph.inputs[0].declared.shape == ()


def two_signatures():
    first = new_model()
    for net, key, op in [(first, "encode", "ABS"), (first.subgraph("other"), "decode", "NEG")]:
        x = net.input(2)
        net.signature(key, {"x": x}, {"y": net.op(op, x)})
    return first


@pytest.mark.parametrize(
    ("wanted", "op", "other"),
    [(None, "ABS", "decode"), ("decode", "NEG", "encode"), ("other", "NEG", "encode")],
)
def test_signatures(wanted, op, other):
    model = loaded(two_signatures(), wanted)
    assert model.graph.nodes[0].op == op
    assert (model.graph.inputs[0].aliases, model.graph.outputs[0].aliases) == (("x",), ("y",))
    assert model.notices[0].message.endswith(f"chooses another: {other}")


def test_a_wrong_signature_lists_the_right_ones():
    with pytest.raises(InputError, match="encode, decode"):
        loaded(two_signatures(), "serve")


def test_subgraphs_with_one_name_are_told_apart():
    net = new_model()
    for op in ("ABS", "NEG"):
        branch = net.subgraph("branch")
        branch.op(op, branch.input(2))
    net.op("IF", net.input(dtype="bool"), ones(2), then_subgraph_index=1, else_subgraph_index=2)
    model = loaded(net)
    called = [model.functions[model.graph.nodes[0].attributes[key]] for key in ("then", "else")]
    assert [graph.nodes[0].op for graph in called] == ["ABS", "NEG"]


def test_per_channel_quantisation():
    net = new_model()
    scale = [2.0**-i for i in range(20)]
    net.op("DEQUANTIZE", net.constant(np.ones((3, 20), np.int8), scale=scale, axis=1))
    quantization = loaded(net).graph.constants[0].quantization
    assert list(quantization.scale) == scale
    assert (list(quantization.zero_point), quantization.axis) == ([0] * 20, 1)


def test_string_constant():
    net = new_model()
    data = struct.pack("<4i", 2, 16, 18, 21) + b"abcde"
    net.returns(net.stored(schema.BufferT(list(data)), (2,), "string"))
    assert first_constant(loaded(net)).elements() == (b"ab", b"cde")


def compressed(segments, indices):
    vectors = schema.Int32VectorT(segments), schema.Uint8VectorT(indices)
    return schema.DimensionMetadataT(1, 0, 1, vectors[0], 3, vectors[1])


def whole(size):
    return schema.DimensionMetadataT(0, size)


@pytest.mark.parametrize(
    ("count", "order", "blocked", "levels"),
    [
        (4, [0, 1], [], [whole(4), compressed([0, 2, 2, 3, 4], [0, 5, 1, 2])]),
        (3, [1, 0], [], [compressed([0, 2], [1, 4]), compressed([0, 1, 3], [2, 0, 3])]),
        (12, [0, 1, 2, 3], [0, 1], [whole(2), compressed([0, 1, 2], [1, 0]), whole(2), whole(3)]),
        (6, [0, 1, 2], [1], [whole(4), compressed([0, 1, 1, 3, 3], [2, 0, 1]), whole(2)]),
    ],
)
def test_sparse_constants_expand_as_in_litert(count, order, blocked, levels):
    net = new_model()
    stored = np.arange(1, count + 1, dtype=np.float32).view(np.uint8)
    sparsity = schema.SparsityParametersT(order, blocked, levels)
    dense = net.op("DENSIFY", net.stored(schema.BufferT(stored), (4, 6), sparsity=sparsity))
    interpreter = interpreted(net.file())
    assert first_constant(loaded(net)).read().tolist() == interpreter.get_tensor(dense).tolist()


def test_weights_past_two_gigabytes(tmp_path):
    net = new_model()
    net.op("ABS", net.stored(schema.BufferT(offset=5 << 30, size=8), (2,)))
    path = tmp_path / "large.tflite"
    with path.open("wb") as file:
        file.write(net.file())
        file.seek(5 << 30)  # a hole, which takes no disk
        file.write(struct.pack("<2f", 1, 2))
    assert first_constant(read(Source(mapped(str(path))), Choices())).elements() == (1, 2)
    cut_short = loaded(net)
    assert isinstance(first_constant(cut_short).payload, Absent)
    assert "cut short" in cut_short.notices[0].message


def test_weights_in_a_file_beside_the_model(tmp_path):
    net = new_model()
    net.model.externalBufferGroups = [schema.ExternalBufferGroupT("weights.bin")]
    net.model.externalBuffers = [schema.ExternalBufferT(7, 0, 4, 8)]
    net.op("ABS", net.tensor((2,), externalBuffer=7))
    source = Source(net.file(), str(tmp_path / "model.tflite"))
    assert read(source, Choices()).missing_files == ["weights.bin"]
    (tmp_path / "weights.bin").write_bytes(struct.pack("<3f", 0, 1, 2))
    assert first_constant(read(source, Choices())).elements() == (1, 2)


def test_tensors_without_bytes():
    net = new_model()
    net.op("ADD_N", net.state(2), net.tensor((0,)), net.tensor((2,)))
    model = loaded(net)
    assert [value.constant.elements() for value in model.graph.constants] == [(0, 0), (), None]
    assert "no data for 1 of" in model.notices[0].message


def test_a_tensor_written_twice_is_two_values():
    net = new_model()
    x = net.input(2)
    net.op("NEG", net.op("ABS", x, out=x))
    graph = loaded(net).graph
    assert graph.nodes[1].inputs[0] is graph.nodes[0].outputs[0] is not graph.inputs[0]


def test_custom_options():
    net = new_model()
    net.op("Mapped", custom=flexbuffers.Dumps({"size": 3}))
    net.op("Packed", custom=struct.pack("<3i", 1, 2, 2))
    mapped_op, packed_op = loaded(net).graph.nodes
    assert (mapped_op.op, mapped_op.attributes) == ("Mapped", {"size": 3})
    assert bytes(packed_op.attributes["custom_options"]) == struct.pack("<3i", 1, 2, 2)


def test_a_flex_op_is_a_tensorflow_op():
    net = new_model()
    definition = b"\x12\x06Unpack" + b"\x2a\x0a\x0a\x04axis\x12\x02\x18\x01"
    net.op("FlexUnpack", net.input(2, 1), custom=flexbuffers.Dumps(["Unpack", definition.decode()]))
    node = loaded(net).graph.nodes[0]
    assert (node.dialect, node.op, node.rule) == ("tensorflow", "FlexUnpack", "Unpack")
    assert node.attributes == {"axis": 1}


def test_damage_raises_only_input_errors():
    net = two_signatures()
    y = net.op("RESHAPE", net.constant(np.ones(4, np.int8), scale=[1.0]), ints([2, 2]))
    net.op("WHILE", y, cond_subgraph_index=1, body_subgraph_index=1)
    data, rng = net.file(), random.Random(0)
    with pytest.raises(InputError, match="is truncated"):
        read(Source(data[: len(data) // 2]), Choices())
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 4, 127, 255])
        with contextlib.suppress(InputError):
            for value in read(Source(bytes(damaged)), Choices()).graph.constants:
                value.constant.load()


def test_custom_options_past_the_flatbuffer():
    net, options = new_model(), flexbuffers.Dumps({"size": 3})
    net.op("Mapped")
    net.table.operators[0].largeCustomOptionsOffset = 4096
    net.table.operators[0].largeCustomOptionsSize = len(options)
    model = read(Source(net.file().ljust(4096, b"\0") + options), Choices())
    assert model.graph.nodes[0].attributes == {"size": 3}
