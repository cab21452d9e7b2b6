"""What a model says of the numbers that go into it and come out of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tracer.engine.record import Trace
from tracer.ir.constant import Quantization
from tracer.ir.graph import Usage, Value
from tracer.meanings.elementwise import Copy
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.steps.record import Ref, Step


class Feed(NamedTuple):
    """How to fill an input, or to read an output."""

    quantization: Quantization | None
    usage: Usage


def feeds(trace: Trace) -> dict[Value, Feed]:
    """For the ends of which anything is known. The step graph is not built."""
    main, usage = trace.main, trace.model.usage()
    scales = dict(_spelt_out(trace))
    found = {}
    for value in (*[ref.native for ref in main.inputs], *main.graph.outputs):
        feed = Feed(value.quantization or scales.get(value), usage.get(value) or {})
        if feed.quantization or feed.usage:
            found[value] = feed
    return found


def _spelt_out(trace: Trace) -> Iterator[tuple[Value, Quantization | None]]:
    """Where scales are operands, as in ONNX: that of an input's readers, or an output's maker."""
    if not trace.kinds() & {Quantize, Dequantize}:
        return
    main = trace.main
    read: dict[Ref, set[Quantization | None]] = {ref: set() for ref in main.inputs}
    for step in trace.steps():
        if type(step.meaning) is Dequantize and (codes := _uncopied(step.operands[0])) in read:
            read[codes].add(None if step.meaning.has_offset else _per_tensor(step))
    yield from ((ref.native, found.pop()) for ref, found in read.items() if len(found) == 1)
    for value, ref in zip(main.graph.outputs, main.outputs):
        if (maker := _uncopied(ref).step) and type(maker.meaning) is Quantize:
            yield value, _per_tensor(maker)


def _uncopied(ref: Ref) -> Ref:
    while (step := ref.step) and (step.is_move or type(step.meaning) is Copy):
        ref = step.operands[0]
    return ref


def _per_tensor(step: Step) -> Quantization | None:
    numbers = []
    for ref in map(_uncopied, step.operands[1:3]):
        if not (ref.constant and ref.constant.size == 1 and (held := ref.constant.elements())):
            return None
        numbers.append(held[0])
    scale, zero_point = [*numbers, 0, 0][:2]
    return Quantization((float(scale),), (int(zero_point),)) if numbers else None
