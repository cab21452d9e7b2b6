"""Coverage, and what the interpreter in Python cannot check: its package lacks these kernels."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.dialects.tflite.building import (
    errors,
    interpreted,
    ints,
    new_model,
    ones,
    schema,
    traced,
    type_code,
)
from tracer.dialects.registry import dialect_named
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read
from tracer.formats.tflite.enums import OPERATORS
from tracer.formats.tflite.operators import as_stablehlo
from tracer.ir.graph import Node

SAME, VALID = 1, 2


def shapes(net, **options):
    document = traced(net, **options)
    assert not document["diagnostics"]
    return [tensor["shape"] for tensor in document["outputs"]]


def test_every_builtin_has_a_rule():
    def has_rule(op):
        node = Node("0", "tflite", op, (), (), {})
        if op.startswith("STABLEHLO_"):
            as_stablehlo(node)
        return dialect_named(node.dialect).rule(node.rule or op, 1) is not None

    # These two are no ops: they say where to look for an op's name.
    assert [op for op in OPERATORS if not has_rule(op)] == [
        "CUSTOM",
        "PLACEHOLDER_FOR_GREATER_OP_CODES",
    ]


def test_sizes_that_depend_on_data_are_named_and_flow_on():
    net = new_model()
    x = net.input(6, 4)
    rows = net.op("WHERE", net.op("SUM", x, ints([1])), out="int64")
    net.returns(
        rows,
        net.op("GATHER_ND", x, rows),
        *net.op("UNIQUE", net.input(5), out=["float32", "int32"]),
    )
    found, picked, distinct, places = shapes(net)
    assert found[0].isidentifier()
    assert (found[1], picked) == (1, [found[0], 4])
    assert distinct[0].isidentifier()
    assert places == [5]


def test_a_sparse_constant_is_made_dense_as_in_litert():
    net = new_model()
    starts, columns = schema.Int32VectorT([0, 1, 3]), schema.Int32VectorT([2, 0, 1])
    levels = [
        schema.DimensionMetadataT(0, 2),
        schema.DimensionMetadataT(1, 0, 1, starts, 1, columns),
    ]
    stored = schema.BufferT(np.array([5, 6, 7], np.float32).view(np.uint8))
    sparse = net.stored(stored, (2, 3), sparsity=schema.SparsityParametersT([0, 1], None, levels))
    dense = net.op("DENSIFY", sparse)
    assert shapes(net) == [[2, 3]]
    (ours,) = read(Source(net.file()), Choices()).graph.constants
    assert ours.constant.read().tolist() == interpreted(net.file()).get_tensor(dense).tolist()


def test_a_dense_layer_that_drops_elements_runs_and_is_warned_of():
    net = new_model()
    y = net.op("FULLY_CONNECTED", net.input(1, 7), ones(2, 3), None)
    document = traced(net)
    assert document["outputs"][0]["shape"] == list(interpreted(net.file()).get_tensor(y).shape)
    assert [found["code"] for found in document["diagnostics"]] == ["dropped-elements"]


def test_a_pool_that_does_not_fit_is_warned_of():
    net = new_model()
    window = {"stride_h": 1, "stride_w": 1, "filter_height": 7, "filter_width": 2}
    net.op("AVERAGE_POOL_2D", net.input(1, 4, 4, 8), padding="VALID", **window)
    document = traced(net)
    assert (
        document["outputs"][0]["shape"]
        == interpreted(net.file()).get_output_details()[0]["shape"].tolist()
    )
    assert [found["code"] for found in document["diagnostics"]] == ["empty-result"]


@pytest.mark.parametrize(
    ("begin", "end", "step", "options", "codes"),
    [
        (4, 5, 1, {"shrink_axis_mask": 1}, ["out-of-range"]),
        (-5, 0, 1, {"shrink_axis_mask": 1}, ["out-of-range"]),
        (9, 0, 1, {"shrink_axis_mask": 1, "begin_mask": 1}, []),
        (2, 5, 1, {"offset": True}, ["out-of-range"]),
        (2, 5, 2, {"offset": True}, ["out-of-range"]),
        (-4, 3, 2, {"offset": True}, []),
    ],
)
def test_a_strided_slice_out_of_range_runs_and_is_warned_of(begin, end, step, options, codes):
    net = new_model()
    bounds = ints([begin, 0]), ints([end, 3]), ints([step, 1])
    net.op("STRIDED_SLICE", net.input(4, 3), *bounds, **options)
    document, (truth,) = traced(net), interpreted(net.file()).get_output_details()
    assert document["outputs"][0]["shape"] == truth["shape"].tolist()
    assert [found["code"] for found in document["diagnostics"]] == codes
    assert not errors(document)


def test_sizes_are_followed_through_a_sparse_tensor():
    net = new_model()
    sizes = net.op("SHAPE", net.input(2, 3), out="int32", out_type=type_code("int32"))
    dense = net.op("SPARSE_TO_DENSE", ints([[0], [2]]), ints([3]), sizes, ints(5), out="int32")
    net.op("FILL", dense, ones())
    assert interpreted(net.file()).get_output_details()[0]["shape"].tolist() == [2, 5, 3]
    assert traced(net, inputs={"t0": ["N", "T"]})["outputs"][0]["shape"] == ["N", 5, "T"]


def test_a_convolution_refuses_what_a_pool_has_emptied():
    net = new_model()
    strides = {"stride_h": 1, "stride_w": 1}
    window = {"filter_height": 5, "filter_width": 2, **strides}
    pooled = net.op("AVERAGE_POOL_2D", net.input(1, 4, 4, 8), padding="VALID", **window)
    net.op("CONV_2D", pooled, ones(2, 1, 1, 8), ones(2), padding="SAME", **strides)
    with pytest.raises(RuntimeError, match="Node number 1"):
        interpreted(net.file())
    (error,) = [one for one in traced(net)["diagnostics"] if one["severity"] == "error"]
    assert (error["op"], error["code"]) == ("1", "window")


def test_a_variable_read_after_its_assignment_follows_a_resized_input():
    net = new_model()
    handle = net.op("VAR_HANDLE", out="resource", shared_name="last")
    net.op("ASSIGN_VARIABLE", handle, net.input(1, 4), out=[])
    net.op("READ_VARIABLE", handle, out=net.tensor((1, 4)))
    assert shapes(net, inputs={"t1": ["N", 4]}) == [["N", 4]]


def test_hash_table():
    net = new_model()
    table = net.op("HASHTABLE", out="resource", key_dtype="int64", value_dtype="string")
    keys, default = net.input(2, 3, dtype="int64"), net.input(1, dtype="string")
    found = net.op("HASHTABLE_FIND", table, keys, default, out="string")
    net.returns(found, net.op("HASHTABLE_SIZE", table, out="int64"))
    assert shapes(net) == [[2, 3], [1]]


def test_custom_tensor_lists():
    net = new_model()
    items = net.op("TensorListFromTensor", net.input(3, 4), ints([4]), out="variant")
    items = net.op("TensorListPushBack", items, net.input(4), out="variant")
    net.op("TensorListStack", items, ints([4]))
    assert shapes(net) == [[4, 4]]


def embedded(net, op, *operands, body=None, out="float32", **options):
    if body:
        inner = net.subgraph()
        inner.op(body, inner.input(), inner.input())
        options["body_subgraph_index"] = inner.index
    return net.op("STABLEHLO_" + op, *operands, out=out, **options)


def test_embedded_stablehlo_agrees_with_litert():
    net = new_model()
    pads = {"edge_padding_low": [1, 0], "edge_padding_high": [0, 2], "interior_padding": [1, 0]}
    padded = embedded(net, "PAD", net.input(4, 5), ones(), **pads)
    window = {"window_dimensions": [2, 3], "window_strides": [2, 1], "padding": [0, 1, 1, 1]}
    window |= {"base_dilations": [1, 1], "window_dilations": [1, 2]}
    pooled = embedded(net, "REDUCE_WINDOW", padded, ones(), body="STABLEHLO_ADD", **window)
    picks = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
    picks |= {"index_vector_dim": 1, "slice_sizes": [1, 3], "out": net.tensor((6, 3))}
    picked = embedded(net, "GATHER", pooled, net.input(6, 1, dtype="int32"), **picks)
    net.returns(padded, pooled, embedded(net, "MULTIPLY", picked, picked))
    truth = [tensor["shape"].tolist() for tensor in interpreted(net.file()).get_output_details()]
    assert shapes(net) == truth


def packed(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


POOL_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 1, 2, 3, 1], "padding": "VALID"}


@pytest.mark.parametrize(
    ("op", "operands", "options", "expected"),
    [
        (
            "Convolution2DTransposeBias",
            [(1, 4, 6, 3), (5, 2, 2, 3), (5,)],
            packed(SAME, 2, 2),
            [[1, 8, 12, 5]],
        ),
        (
            "Convolution2DTransposeBias",
            [(1, 4, 5, 3), (5, 4, 4, 3), (5,)],
            packed(SAME, 2, 2),
            [[1, 8, 9, 5]],
        ),
        ("MaxPoolingWithArgmax2D", [(1, 9, 8, 3)], packed(VALID, 2, 3, 2, 3), [[1, 3, 4, 3]] * 2),
        ("MaxUnpooling2D", [(1, 3, 4, 3)] * 2, packed(SAME, 2, 3, 2, 3), [[1, 9, 8, 3]]),
        ("MaxPool3D", [(1, 8, 8, 8, 3)], POOL_3D, [[1, 7, 4, 3, 3]]),
        ("KmeansEmbeddingLookup", [(1, 9), (50, 4), (7, 3)], {}, [[1, 12]]),
        ("odml.update_kv_cache", [(2,), (1, 2, 4, 8), (1, 2, 4, 8)], {}, [[1, 2048, 4, 8]] * 2),
        (
            "PosenetDecoderOp",
            [(1, 9, 9, 17), (1, 9, 9, 34), (1, 9, 9, 64)],
            {"max_detections": 5},
            [[1, 5, 17, 2], [1, 5, 17], [1, 5], [1]],
        ),
        ("tftext:Ngrams", [(2, 5)], {"width": 3}, [[2, 3]]),
        ("tftext:WhitespaceTokenizer", [(2, 5)], {}, [["tokens"], [3], [11]]),
        ("SignalRfft", [(480,)], {"fft_length": 512}, [[514]]),
        ("SignalFramer", [(2, 320)], {"frame_size": 400, "frame_step": 160}, [[2, 2, 400], []]),
    ],
)
def test_custom_ops_by_their_kernels_formulas(op, operands, options, expected):
    net = new_model()
    custom = options if isinstance(options, bytes) else flexbuffers.Dumps(options)
    inputs = [net.input(*shape) for shape in operands]
    net.op(op, *inputs, out=["float32"] * len(expected), custom=custom)
    assert shapes(net) == expected


def test_a_delegates_result_keeps_its_stored_shape():
    net = new_model()
    net.op("edgetpu-custom-op", net.input(1, 8), out=net.tensor((1, 10)), custom=b"program")
    assert shapes(net) == [[1, 10]]


@pytest.mark.parametrize("op", [op for op in OPERATORS if not op.startswith("STABLEHLO_")])
@pytest.mark.parametrize("count", [0, 2, 5])
def test_an_op_with_the_wrong_operands_crashes_no_rule(op, count):
    net = new_model()
    net.op(op, *[net.input(2, 3), ints([1]), np.zeros(0, np.int32), ones(), None][:count])
    document = traced(net)
    assert "rule-failed" not in [found["code"] for found in document["diagnostics"]]
    assert len(errors(document)) <= 2
