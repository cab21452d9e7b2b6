"""Takes changes of precision off the data, and records each in the graph's `roundings`.

A tensor that was held as codes holds the real numbers afterwards, whatever type its fact still
names. So the result is for an evaluator that does not round.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, INTEGERS, bit_width, integer_range
from tracer.meanings.elementwise import Cast
from tracer.meanings.quantization import (
    Dequantize,
    DynamicQuantize,
    FakeQuantize,
    Quantize,
    Rescaling,
)
from tracer.steps.applying import literal
from tracer.steps.graph import Rounding
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.thresholds import FEWEST_LEVELS
from tracer.steps.record import Ref, Step


def _float_cast(graph: Rewriter, step: Step) -> Ref | None:
    """x.astype(another float) = x"""
    (data,), dtype = step.operands, step.results[0].fact.dtype
    traced = step.results[0].step or step  # the operand may have lost a cast or its codes already
    if not {traced.operands[0].fact.dtype, dtype} <= FLOATS:
        return None
    graph.note(data, Rounding(dtype, step.site))
    return data


def _cast_to_codes(graph: Rewriter, step: Step) -> Ref | None:
    """Levels that are whole numbers of the type are its codes already. So OpenVINO quantises."""
    levels, dtype = graph.maker(step.operands[0]), step.results[0].fact.dtype
    if not (levels and type(levels.meaning) is FakeQuantize and dtype and dtype in INTEGERS):
        return None
    low, high, *codes = map(graph.number, levels.operands[1:])
    least, most = integer_range(dtype)
    if codes != [least, most] or levels.meaning.levels != most - least + 1:
        return None
    if low is not None and high is not None:
        resolution = (high - low) / (most - least)
        graph.note(levels.operands[0], Rounding(dtype, levels.site, (low, high), resolution))
    return step.operands[0]


def _own_scale(graph: Rewriter, step: Step) -> Ref | None:
    """A tensor that carries its scale stands for its real numbers."""
    meaning, data = step.meaning, step.operands[0]
    if len(step.operands) > 1 or not isinstance(meaning, Rescaling):
        return None
    coding, traced = meaning.coding, step.results[0].step or step
    coded = traced.results[0] if type(meaning) is Quantize else traced.operands[0]
    if coding and coding.axis is None:
        graph.note(data, _codes(step, coded, coding.scale[0], (coding.zero_point or [0])[0]))
    else:
        graph.note(data, Rounding(coded.fact.dtype, step.site))
    return data


def _quantized(graph: Rewriter, step: Step) -> None:
    """The step stays until it is undone, and its range is known already."""
    if coding := stated_coding(graph, step):
        graph.note(step.operands[0], _codes(step, step.results[0], *coding))


def undone(graph: Rewriter, step: Step) -> Ref | None:
    """dequantize(quantize(x)) = x, with one scale and zero point"""
    data, coding = step.operands[0], stated_coding(graph, step)
    if coding is None:
        return None
    inverse = graph.maker(data)
    if inverse and type(inverse.meaning) is Quantize and stated_coding(graph, inverse) == coding:
        return inverse.operands[0]
    # That is what a scale which is chosen at run time has become.
    return data if coding == (1, 0) and data.fact.dtype in FLOATS else None


def _dynamic(graph: Rewriter, step: Step) -> list[Ref]:
    """Without rounding, the scale and the zero point may as well be 1 and 0."""
    graph.note(step.operands[0], Rounding("uint8", step.site))
    factors = [literal(Fact("float32", (), (number,))) for number in (1.0, 0.0)]
    return [step.operands[0], *factors]


def _fake(graph: Rewriter, step: Step) -> Ref | None:
    """fake_quantize(x) = x, where the result has the data's own limits"""
    meaning, (data, *given) = step.meaning, step.operands
    assert isinstance(meaning, FakeQuantize)
    low, high, *others = map(graph.number, given)
    if low is None or high is None:  # each channel has its own, and the step stays
        graph.note(data, Rounding(None, step.site))
    if (
        low is None
        or high is None
        or others not in ([], [low, high])
        or meaning.levels < FEWEST_LEVELS
    ):
        return None
    graph.note(data, Rounding(None, step.site, (low, high), (high - low) / (meaning.levels - 1)))
    return data


def stated_coding(graph: Rewriter, step: Step) -> tuple[float, float] | None:
    """The scale and the zero point, if the whole tensor has one of each."""
    scale, zero = [*map(graph.number, step.operands[1:]), 0, 0][:2]
    return None if scale is None or zero is None else (scale, zero)


def _codes(step: Step, coded: Ref, scale: float, zero: float) -> Rounding:
    dtype = coded.fact.dtype
    if dtype not in INTEGERS or not dtype or (bit_width(dtype) or 0) > 16:
        return Rounding(dtype, step.site)
    low, high = integer_range(dtype)
    return Rounding(dtype, step.site, ((low - zero) * scale, (high - zero) * scale), scale)


precision = Pass(
    "precision",
    [
        (Cast, _float_cast),
        (Cast, _cast_to_codes),
        (Rescaling, _own_scale),
        (Quantize, _quantized),
        (Dequantize, undone),
        (DynamicQuantize, _dynamic),
        (FakeQuantize, _fake),
    ],
)
