"""Reads the graph in an XNNPACK delegate, as nodes of the "xnnpack" dialect.

A node's `input_codings` and `output_coding` are those of `XnnTensor`, where any is quantised.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.xnnpack import schema
from tracer.formats.executorch.xnnpack.schema import SLOT, NewerError
from tracer.formats.executorch.xnnpack.tensors import XnnTensor, XnnTensorReader, known_table
from tracer.formats.sharing import AttributePool
from tracer.ir.graph import Graph, Node, Value
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable

_HEADER = struct.Struct("<4x4s2xIIIQ")  # its magic, and the start and size of the graph and data
_INPUT, _OUTPUT = 1, 2
# The ops whose results the runtime clamps. It ignores the bounds of any other.
_CLAMPED = {"Add", "Subtract", "Multiply", "Div", "Clamp", "FullyConnected", "GlobalAvgPooling2d"}
_CLAMPED |= {"Conv2d", "DepthwiseConv2d", "ConvTranspose2d", "AvgPooling2d", "MaxPooling2d"}
# The flags that each op's rule reads. Others stay in `flags`, so the diff sees them as unread.
_FLAGS = {
    "FullyConnected": {"transpose_weights": 1},
    "BatchMatrixMultiply": {"transpose_b": 1},
    "StaticResizeBilinear2D": {"tensorflow_legacy_mode": 4, "align_corners": 8},
    **{op: {"keep_dims": 64} for op in ("GlobalAvgPooling2d", "AvgPooling2d", "MaxPooling2d")},
}


class DelegateGraph(NamedTuple):
    graph: Graph
    # Where each of the graph's inputs and outputs is among the arguments of a call.
    inputs: list[int]
    outputs: list[int]


def read(data: memoryview, storage: SegmentStorage, name: str) -> DelegateGraph:
    """Raises FlatBufferError if the graph is damaged, and NewerError if it is not understood."""
    weights = data[:0]
    if bytes(data[4:8]) == b"XH00":
        _, start, size, offset, count = _HEADER.unpack(FlatBuffer(data).span(0, _HEADER.size))
        data, weights = FlatBuffer(data).span(start, size), data[offset : offset + count]
    if bytes(data[4:6]) not in (b"XN", b"XH"):
        raise FlatBufferError("it does not begin as such a graph does")
    if bytes(data[4:8]) not in (b"XN00", b"XN01"):
        raise NewerError(f"the version {bytes(data[4:8])!r}")
    storage.charge(len(data))
    root = known_table(FlatBuffer(data).root(), "XNNGraph")
    reader = XnnTensorReader(root, weights, storage, f"{name}:t")
    tensors = {one.id: one for one in map(reader.read, root.tables(SLOT["XNNGraph.xvalues"]))}
    # Two tensors with the same place among the arguments are one: the later one.
    ends = {one.place: one for one in tensors.values() if one.flags & (_INPUT | _OUTPUT)}
    tensors |= {
        id: ends[one.place] for id, one in tensors.items() if one.flags & (_INPUT | _OUTPUT)
    }
    inputs, outputs = (
        sorted([place for place, one in ends.items() if one.flags & side])
        for side in (_INPUT, _OUTPUT)
    )
    pool, nodes = AttributePool(), []
    for index, table in enumerate(root.tables(SLOT["XNNGraph.xnodes"])):
        node = _node(f"{name}:{index}", known_table(table, "XNode"), tensors)
        node.attributes = pool.shared(dict(node.attributes))
        nodes.append(node)
    constants = [one.value for one in tensors.values() if one.value.constant]
    fed, made = ([ends[place].value for place in side] for side in (inputs, outputs))
    return DelegateGraph(Graph(f"delegate {name}", fed, made, nodes, constants), inputs, outputs)


def _node(name: str, stored: FlatTable, tensors: Mapping[int, XnnTensor]) -> Node:
    code = stored.scalar(SLOT["XNode.xnode_union_type"], "B")
    if not 0 < code <= len(schema.OPS):
        raise NewerError(f"the op {code}")
    op = schema.OPS[code - 1]
    table = known_table(stored.table(SLOT["XNode.xnode_union"]), op, len(schema.FIELDS[op]))
    attributes: dict[str, Any] = {}
    given: list[int] = []
    made: list[int] = []
    for slot, field in enumerate(schema.FIELDS[op]):
        if field.endswith("_id"):
            (made if field.startswith("output") else given).append(table.scalar(slot, "I"))
        elif field in schema.VECTOR_FIELDS:
            attributes[field] = list(table.numbers(slot, "I"))
        elif field != "num_dims":  # the runtime goes by the vectors' own lengths
            attributes[field] = table.scalar(slot, "f" if field in schema.FLOAT_FIELDS else "I")
    flags = attributes.pop("flags")
    for flag, bit in _FLAGS.get(op, {}).items():
        attributes[flag], flags = bool(flags & bit), flags & ~bit
    if flags:
        attributes["flags"] = flags
    if op in _CLAMPED and (bounds := stored.table(SLOT["XNode.output_min_max"])):
        for field in ("output_min", "output_max"):
            attributes[field] = bounds.scalar(SLOT[f"OutputMinMax.{field}"], "f", 0.0)
    if op.startswith("Concatenate"):
        given = given[: int(op[-1])]
    elif given[-1] == schema.NO_ID and len(given) > 2:  # a bias or a mask that is left out
        del given[-1]
    operands, results = ([_tensor(one, tensors) for one in ids] for ids in (given, made))
    if any(one.value.constant for one in results):
        raise FlatBufferError(f"its op {name} writes to a constant")
    if any(one.coding for one in operands):
        attributes["input_codings"] = [_coding_attribute(one) for one in operands]
    if results[0].coding:
        attributes["output_coding"] = _coding_attribute(results[0])
    if op == "ArgMaxPooling2d":
        results[1].value.declared = None  # the indices are stated to be floats
    inputs: list[Value] = [one.value for one in operands]
    return Node(name, "xnnpack", f"XNN{op}", inputs, [one.value for one in results], attributes)


def _tensor(number: int, tensors: Mapping[int, XnnTensor]) -> XnnTensor:
    if number not in tensors:
        raise FlatBufferError(f"it refers to tensor {number}, which it does not have")
    return tensors[number]


def _coding_attribute(tensor: XnnTensor) -> list[float] | int | None:
    return list(tensor.coding) if isinstance(tensor.coding, tuple) else tensor.coding
