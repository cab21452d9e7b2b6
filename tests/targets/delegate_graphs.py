"""TFLite models of several ops: partitions, unpacked weights, early sizes, state and bodies."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.dialects.tflite.building import ints, new_model, ones, results, traced

# Ops that leave a vector of two sizes as it is, with their other operands and their options.
_ON_SIZES = {
    "ABS": ([], {}),
    "ADD": ([ints(0)], {}),
    "CAST": ([], {}),
    "CONCATENATION": ([], {}),
    "DIV": ([ints(1)], {}),
    "FLOOR_DIV": ([ints(1)], {}),
    "GATHER": ([ints([0, 1])], {}),
    "MAXIMUM": ([ints(1)], {}),
    "MUL": ([ints(1)], {}),
    "REDUCE_PROD": ([ints([])], {}),
    "RESHAPE": ([ints([2])], {}),
    "SLICE": ([ints([0]), ints([2])], {}),
    "SQUEEZE": ([], {}),
    "STRIDED_SLICE": ([ints([0]), ints([2]), ints([1])], {}),
    "SUB": ([ints(0)], {}),
    "SUM": ([ints([])], {}),
    "TILE": ([ints([1])], {}),
}


def model_of(build, *arguments):
    """Stores the shape of each of the main graph's results, as a converter would."""
    net = new_model()
    build(net, *arguments)
    for id, result in results(traced(net)).items():
        tensor, shape = net.table.tensors[int(id)], result["shape"] or ()
        tensor.shape = [size if isinstance(size, int) else 1 for size in shape]
        if not all(isinstance(size, int) for size in shape):
            tensor.shapeSignature = [size if isinstance(size, int) else -1 for size in shape]
    return net.file()


def _open_input(net):
    return net.input(1, 4, shapeSignature=[-1, 4])


def _chain(net, ops):
    """SIN suits both delegates, and ZEROS_LIKE neither."""
    x = net.input(2, 4)
    for op in ops:
        x = net.op({"s": "SIN", "z": "ZEROS_LIKE"}[op], x)


def _fork(net):
    x = net.input(2, 4)
    net.op("ADD", net.op("SIN", net.op("SIN", x)), net.op("SIN", net.op("ZEROS_LIKE", x)))


def _unpacked(net, dtype, reader, last):
    fields = {"scale": [0.5]} if dtype == "int8" else {}
    weights = net.op("DEQUANTIZE", net.constant(np.ones((4, 4), dtype), **fields))
    operands = [net.input(4, 4), weights] + [None] * (reader == "FULLY_CONNECTED")
    net.op(last, net.op(reader, *operands))


def sized_by(net, op, reader="FILL"):
    x = _open_input(net)
    sizes = net.op("SHAPE", x, out="int32", out_type=2)
    if op:
        sizes = net.op(op, sizes, *_ON_SIZES[op][0], out="int32")
    operands = {"FILL": [sizes, ones()], "SLICE": [x, ints([0, 0]), sizes]}.get(reader, [x, sizes])
    net.op("SIN", net.op(reader, *operands))


def _open_result(net, op):
    x = _open_input(net)
    if op == "SLICE":
        net.op(op, x, ints([0, 0]), ints([-1, 2]))
    else:
        net.op(op, x, ints(2), out=["float32", "int32"])


def _variable(net, dtype):
    handle = net.op("VAR_HANDLE", out="resource", shared_name="state", container="")
    net.op("ASSIGN_VARIABLE", handle, net.input(2, 4, dtype=dtype), out=[])
    net.op("ABS", net.op("READ_VARIABLE", handle, out=dtype), out=dtype)


def _body(net, op):
    body = net.subgraph()
    x = body.input(4)
    operands = {"SIN": [x], "TILE": [x, ints([2])]}.get(op)
    body.op(op, *(operands or [x, body.op("ADD", ints([2]), ints([2]), out="int32")]))
    return body.index


def _branch(net, op):
    arms = {"then_subgraph_index": _body(net, op), "else_subgraph_index": _body(net, "SIN")}
    net.op("IF", net.input(1, dtype="bool"), net.op("SIN", net.input(4)), **arms)


def _loop(net, op):
    test = net.subgraph()
    test.op("LESS", test.op("SUM", test.input(4), ints([0])), np.array(-9, "float32"), out="bool")
    parts = {"cond_subgraph_index": test.index, "body_subgraph_index": _body(net, op)}
    net.op("WHILE", net.op("SIN", net.input(4)), **parts)


def _composite(net, name):
    attributes = list(flexbuffers.Dumps({"epsilon": 0.001}))
    parts = {"decomposition_subgraph_index": _body(net, "SIN"), "composite_attributes": attributes}
    net.op("STABLEHLO_COMPOSITE", net.input(4), name=name, **parts)


def _mediapipe(net):
    options = struct.pack("<iii", 1, 2, 2)
    operands = net.input(1, 4, 4, 4), ones(4, 2, 2, 4), ones(4)
    net.op("Convolution2DTransposeBias", *operands, custom=options)


def _unread_part(net, dtype, last):
    fields = {"scale": [0.5]} if dtype == "int8" else {}
    x = net.input(2, 4, dtype=dtype, **fields)
    part, unread, result = [net.tensor((), dtype, **fields) for _ in range(3)]
    net.op("SPLIT", ints(1), x, out=[part, unread], num_splits=2)
    net.op(last, part, out=result)


def _state(net):
    net.op("ADD", net.input(4), net.state(4))


def graph_cases():
    builds = [(_chain, one) for one in ("sss", "szs", "szss", "zszssz", "sszszss", "zz")]
    builds += [
        (_unpacked, dtype, reader, last)
        for dtype in ("float16", "int8")
        for reader in ("FULLY_CONNECTED", "ADD", "ATAN2")
        for last in ("SIN", "ZEROS_LIKE")
    ]
    builds += [(sized_by, op) for op in _ON_SIZES]
    builds += [(sized_by, None, one) for one in ("RESHAPE", "BROADCAST_TO", "TILE", "SLICE")]
    builds += [(_open_result, "SLICE"), (_open_result, "TOPK_V2")]
    builds += [(_variable, "float32"), (_variable, "int32")]
    builds += [(build, op) for build in (_branch, _loop) for op in ("SIN", "TILE", "RESHAPE")]
    builds += [(_unread_part, t, op) for t in ("float32", "int8") for op in ("RELU", "SQUEEZE")]
    builds += [(_composite, "mine"), (_fork,), (_mediapipe,), (_state,)]
    return [(f"{one[0].__name__} {one[1:]}", model_of(*one), []) for one in builds]
