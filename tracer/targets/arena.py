"""The bytes that a model's tensors take when they are planned into one block of memory."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from tracer.engine.record import Trace
from tracer.ir.dtypes import bit_width
from tracer.ir.graph import Demands, Value


class _Allocation(NamedTuple):
    size: int
    number: int  # of the tensor
    first: int  # the first and the last op during which it must be kept
    last: int


def arena_bytes(trace: Trace, demands: Demands, alignment: int) -> int | None:
    """The arena's size as LiteRT Micro plans it: largest tensor first, each in the lowest gap.

    None for a model with subgraphs, whose tensors share the arena too.
    """
    graph = trace.main.graph
    if trace.model.functions:
        return None
    spans = {value: [0, 0] for value in graph.inputs}
    for time, node in enumerate(graph.nodes, 1):
        spans |= {value: [time, time] for value in node.outputs if value}
        for value in node.inputs:
            if value in spans:
                spans[value][1] = time
    for value in graph.outputs:
        if value in spans:
            spans[value][1] = len(graph.nodes)
    buffers = []
    for value, span in spans.items():
        if (size := _byte_count(value, demands)) is None:
            return None
        buffers.append(_Allocation(-(-size // alignment) * alignment, int(value.id), *span))
    return _planned_size(buffers, len(graph.nodes) + 1)


def _byte_count(value: Value, demands: Demands) -> int | None:
    bits = bit_width(value.declared.dtype) if value.declared else None
    sizes = demands.sizes.get(value.id)
    return None if bits is None or sizes is None else prod(sizes) * max(bits // 8, 1)


def _planned_size(buffers: list[_Allocation], times: int) -> int:
    in_use: list[list[tuple[int, int]]] = [[] for _ in range(times)]  # byte ranges, at each op
    top = 0
    for buffer in sorted(buffers, reverse=True):
        alive = in_use[buffer.first : buffer.last + 1]
        offset = 0
        for start, stop in sorted({taken for ranges in alive for taken in ranges}):
            if start - offset >= buffer.size:
                break
            offset = max(offset, stop)
        for ranges in alive:
            ranges.append((offset, offset + buffer.size))
        top = max(top, offset + buffer.size)
    return top
