"""Casts, scales and biases that ops have fused in. One that changes nothing emits no step."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.quantization import FakeQuantize
from tracer.steps.record import Ref

# The largest value of each type that the evaluator holds in float32, whose own is larger.
_GREATEST = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38}


def cast(op: Lowering, data: Ref, dtype: str | None) -> Ref:
    return data if data.fact.dtype == dtype else op.emit(Cast(dtype), data)


def applied(op: Lowering, function: str, data: Ref, *numbers: float) -> Ref:
    """Applies a pointwise function to `data` and to numbers, which are given the data's type."""
    return op.emit(Pointwise(function), data, *[op.literal(n, data.fact.dtype) for n in numbers])


def scaled(op: Lowering, data: Ref, scale: float, shift: float = 0.0) -> Ref:
    """data * scale + shift."""
    data = data if scale == 1 else applied(op, "mul", data, scale)
    return applied(op, "add", data, shift) if shift else data


def conjugated(op: Lowering, data: Ref) -> Ref:
    """The complex conjugate. Real data needs no step."""
    return op.emit(Pointwise("conj"), data) if "complex" in (data.fact.dtype or "") else data


def biased(op: Lowering, data: Ref, bias: Ref | None, axis: int = -1) -> Ref:
    """Adds an optional vector along `axis`."""
    return op.emit(PerChannel("add", axis), data, bias) if bias else data


def scaled_and_biased(
    op: Lowering, data: Ref, scale: Ref | None, bias: Ref | None, axis: int
) -> Ref:
    """Multiplies by a vector along `axis` and adds another, as after a norm. Either may be None."""
    data = op.emit(PerChannel("mul", axis, "scale"), data, scale) if scale else data
    return biased(op, data, bias, axis)


def made_finite(
    op: Lowering, data: Ref, nan: float | None, high: float | None, low: float | None
) -> Ref:
    """NumPy's nan_to_num. By default, an infinity becomes the nearest number of its type."""
    if most := _GREATEST.get(data.fact.dtype or ""):
        high, low = most if high is None else high, -most if low is None else low
    return op.emit(Pointwise("nan_to_num", (nan or 0.0, high, low)), data)


def shifted(op: Lowering, function: str, data: Ref, count: Ref) -> Ref:
    """TensorFlow's "shift_left" or "shift_right", which clamps the count to 0 .. bits - 1."""
    if width := bit_width(data.fact.dtype):
        count = applied(op, "clip", count, 0, width - 1)
    return op.emit(Pointwise(function), data, count)


def fake_quantized(op: Lowering, data: Ref, bounds: list[Ref], bits: int, is_narrow: bool) -> Ref:
    """TensorFlow's fake quantisation. `bounds` are the lowest and the highest level."""
    return op.emit(FakeQuantize(2 ** min(bits, 32) - is_narrow, holds_zero=True), data, *bounds)
