"""How to fill a model's inputs and read its outputs: quantisation, colour order and labels."""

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
    """The inputs and outputs of which anything is known. This does not build the step graph."""
    main, usage = trace.main, trace.model.usage()
    scales = dict(_operand_scales(trace))
    found = {}
    for value in (*[ref.native for ref in main.inputs], *main.graph.outputs):
        feed = Feed(value.quantization or scales.get(value), usage.get(value) or {})
        if feed.quantization or feed.usage:
            found[value] = feed
    return found


def _operand_scales(trace: Trace) -> Iterator[tuple[Value, Quantization | None]]:
    """The scales of inputs and outputs, in formats such as ONNX where a scale is an operand.

    An input has the scale of the ops that dequantise it, if they agree. An output has the scale of
    the op that quantises it.
    """
    if not trace.kinds() & {Quantize, Dequantize}:
        return
    main = trace.main
    read: dict[Ref, set[Quantization | None]] = {ref: set() for ref in main.inputs}
    for step in trace.steps():
        if type(step.meaning) is Dequantize and (codes := _before_moves(step.operands[0])) in read:
            read[codes].add(None if step.meaning.has_offset else _per_tensor(step))
    yield from ((ref.native, found.pop()) for ref, found in read.items() if len(found) == 1)
    for value, ref in zip(main.graph.outputs, main.outputs):
        if (maker := _before_moves(ref).step) and type(maker.meaning) is Quantize:
            yield value, _per_tensor(maker)


def _before_moves(ref: Ref) -> Ref:
    while (step := ref.step) and (step.is_move or type(step.meaning) is Copy):
        ref = step.operands[0]
    return ref


def _per_tensor(step: Step) -> Quantization | None:
    """The scale and zero point of a step, if each is a single constant."""
    numbers = []
    for ref in map(_before_moves, step.operands[1:3]):
        if not (ref.constant and ref.constant.size == 1 and (held := ref.constant.elements())):
            return None
        numbers.append(held[0])
    scale, zero_point = [*numbers, 0, 0][:2]
    return Quantization((float(scale),), (int(zero_point),)) if numbers else None
