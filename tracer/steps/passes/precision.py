"""Removes casts and quantising from the data, and records each in the graph's `roundings`.

A tensor that held integer codes holds real numbers afterwards, whatever type its fact still names.
So the result must be run by an evaluator that does not round. The `codes` pass follows, and makes
ops that work on codes work on the real numbers instead.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, INTEGERS, bit_width, integer_range
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import (
    Dequantize,
    DynamicQuantize,
    FakeQuantize,
    Quantize,
    Rescaling,
)
from tracer.meanings.window import Conv, Pool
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
    """Drops a cast after a FakeQuantize whose levels are that type's integers (OpenVINO)."""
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
    """Drops the (de)quantising of a tensor that carries its own scale, and so counts as real
    numbers.
    """
    meaning, data = step.meaning, step.operands[0]
    if len(step.operands) > 1 or not isinstance(meaning, Rescaling):
        return None
    coding, traced = meaning.coding, step.results[0].step or step
    coded = traced.results[0] if type(meaning) is Quantize else traced.operands[0]
    if coding and coding.axis is None:
        graph.note(data, _rounding(step, coded, coding.scale[0], (coding.zero_point or [0])[0]))
    else:
        graph.note(data, Rounding(coded.fact.dtype, step.site))
    return data


def _quantized(graph: Rewriter, step: Step) -> None:
    """Records the range of a Quantize. The step stays until its Dequantize cancels it."""
    if coding := _stated_coding(graph, step):
        graph.note(step.operands[0], _rounding(step, step.results[0], *coding))


def _undone(graph: Rewriter, step: Step) -> Ref | None:
    """dequantize(quantize(x)) = x, with one scale and zero point"""
    data, coding = step.operands[0], _stated_coding(graph, step)
    if coding is None:
        return None
    inverse = graph.maker(data)
    if inverse and type(inverse.meaning) is Quantize and _stated_coding(graph, inverse) == coding:
        return inverse.operands[0]
    # A scale of 1 and a zero point of 0 are what `_dynamic` leaves.
    return data if coding == (1, 0) and data.fact.dtype in FLOATS else None


def _dynamic(graph: Rewriter, step: Step) -> list[Ref]:
    """Drops dynamic quantising.

    Without rounding, its scale and zero point may as well be 1 and 0.
    """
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


def _stated_coding(graph: Rewriter, step: Step) -> tuple[float, float] | None:
    """The scale and the zero point, if the whole tensor has one of each."""
    scale, zero = [*map(graph.number, step.operands[1:]), 0, 0][:2]
    return None if scale is None or zero is None else (scale, zero)


def _rounding(step: Step, coded: Ref, scale: float, zero: float) -> Rounding:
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
        (Dequantize, _undone),
        (DynamicQuantize, _dynamic),
        (FakeQuantize, _fake),
    ],
)


def _integer_layer(graph: Rewriter, step: Step) -> Ref | None:
    """float(layer(x, codes)) = layer(x, float(codes)), once x holds real numbers"""
    layer, (result,) = graph.maker(step.operands[0]), step.results
    if layer is None or not isinstance(layer.meaning, Conv | MatMul):
        return None
    data, weights, *others = layer.operands
    is_real = data.fact.dtype in FLOATS and result.fact.dtype in FLOATS
    if not is_real or weights in graph.data or not graph.has_one_user(step.operands[0]):
        return None
    floats = graph.emit(Cast("float32"), weights, fact=Fact("float32", weights.fact.shape))
    return graph.emit(layer.meaning, data, floats, *others, fact=result.fact, site=layer.site)


def _picked_codes(graph: Rewriter, step: Step) -> Ref | None:
    """dequantize(pick(codes)) = pick(dequantize(codes)), for a move, a look-up or a max pool"""
    picker, coding = graph.maker(step.operands[0]), _stated_coding(graph, step)
    if picker is None or coding is None or step.results[0].fact.dtype not in FLOATS:
        return None
    meaning, (result,) = picker.meaning, step.results
    is_maximum = isinstance(meaning, Pool) and meaning.function == "max" and coding[0] > 0
    is_table = isinstance(meaning, Gather) and picker.operands[0] not in graph.data
    if len(picker.results) > 1 or not (picker.is_move or is_maximum or is_table):
        return None
    codes, *others = picker.operands
    fact = Fact(result.fact.dtype, codes.fact.shape)
    reals = graph.emit(Dequantize(fact.dtype), codes, *step.operands[1:], fact=fact)
    return graph.emit(meaning, reals, *others, fact=result.fact, site=picker.site)


codes = Pass("codes", [(Cast, _integer_layer), (Dequantize, _undone), (Dequantize, _picked_codes)])
