"""Arithmetic, casts and quantisation."""

from __future__ import annotations

from math import prod

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, scaled
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.activations import activated
from tracer.dialects.ncnn.table import (
    UNSET,
    at_rank,
    blob,
    blobs,
    dialect,
    enum_attr,
    first_of,
    quantized,
    stored,
    weight,
    with_bias,
)
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Cast, Copy, PerChannel, Pointwise
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

# Indexed by op_type. A leading ~ swaps the operands.
_UNARY = (
    "abs neg floor ceil square sqrt rsqrt exp log sin cos tan asin acos atan reciprocal tanh log10 "
    "round trunc sign expm1 sinh asinh cosh acosh atanh log1p"
)
_BINARY = (
    "add sub mul div max min pow ~sub ~div ~pow atan2 ~atan2 rem ~rem logaddexp floordiv ~floordiv "
    "ieee_remainder ~ieee_remainder"
)
_TYPES = (None, "float32", "float16", "int8", "bfloat16")


@dialect.op("Dropout")
def dropout(op: Lowering) -> Ref:
    return scaled(op, blob(op), op.attr("scale", 1.0))


@dialect.op("Exp", "Log", "Power")
def exponential(op: Lowering) -> Ref:
    data = scaled(op, blob(op), op.attr("scale", 1.0), op.attr("shift", 0.0))
    if op.name == "Power":
        power = op.attr("power", 1.0)
        return data if power == 1 else applied(op, "pow", data, power)
    base = op.attr("base", -1.0)
    if base == -1:
        return applied(op, op.name.lower(), data)
    if op.name == "Exp":
        return op.emit(Pointwise("pow"), op.literal(base, data.fact.dtype), data)
    divisor = applied(op, "log", op.literal(base, data.fact.dtype))
    return op.emit(Pointwise("div"), applied(op, "log", data), divisor)


@dialect.op("UnaryOp")
def unary(op: Lowering) -> Ref:
    return applied(op, enum_attr(op, "op_type", _UNARY.split()), blob(op))


@dialect.op("BinaryOp")
def binary(op: Lowering) -> Ref:
    function = enum_attr(op, "op_type", _BINARY.split())
    if op.attr("with_scalar", 0):
        pair = [blob(op), op.literal(op.attr("b", 0.0), blob(op).fact.dtype)]
    else:
        op.ignore("b")
        pair = blobs(op, 2)[:2]
        low = int(op.rank(pair[1]) < op.rank(pair[0]))
        small, large = op.shape(pair[low]), op.shape(pair[1 - low])
        is_outer = len(small) < len(large) and (len(small) > 1 or _is_outer(small[0], large))
        if is_outer is None:
            is_fixed = small[0] == large[-1] or dims.is_never_one(large[-1])
            last = large[-1] if is_fixed else op.scope.unknown()
            return op.stated(Fact(pair[0].fact.dtype, (*large[:-1], last)))[0]
        if is_outer:  # unlike NumPy, ncnn aligns the outermost axes
            pair[low] = op.emit(InsertAxes(list(range(len(small), len(large)))), pair[low])
    return _combined(op, function.lstrip("~"), *(pair[::-1] if "~" in function else pair))


def _combined(op: Lowering, function: str, left: Ref, right: Ref) -> Ref:
    if function == "ieee_remainder":  # to the nearest multiple, unlike torch.remainder
        count = applied(op, "round", op.emit(Pointwise("div"), left, right))
        return op.emit(Pointwise("sub"), left, op.emit(Pointwise("mul"), count, right))
    if function == "pow" and _uses_vector_code(left, right):
        function = "pow_by_log"
    return op.emit(Pointwise(function), left, right)


def _uses_vector_code(*operands: Ref) -> bool:
    """Whether ncnn works on four elements at once: those of one channel, or of four channels."""
    facts = [operand.fact for operand in operands]
    if any(fact.size is None for fact in facts):
        return True
    shapes = [fact.sizes for fact in facts if fact.shape]
    return any(shape[0] % 4 == 0 or prod(shape[len(shape) > 2 :]) >= 4 for shape in shapes)


def _is_outer(size: Dim, shape: tuple[Dim, ...]) -> bool | None:
    """Whether a vector broadcasts along the first axis and not the last. None if that is unknown.

    ncnn uses the first axis whenever the sizes match.
    """
    if size == shape[0]:
        return True
    if size == 1 or always_differ(size, shape[0]):
        return False
    cannot_be_last = (
        dims.is_never_one(size) and dims.is_never_one(shape[-1]) and always_differ(size, shape[-1])
    )
    return True if cannot_be_last else None


def always_differ(left: Dim, right: Dim) -> bool:
    """Whether two sizes are certain to differ."""
    return dims.least(left - right) > 0 or dims.greatest(left - right) < 0


@dialect.op("Eltwise")
def eltwise(op: Lowering) -> Ref:
    function, parts = enum_attr(op, "op_type", ("mul", "add", "max")), blobs(op, 2)
    if parts[0].fact.shape is not None:
        parts = [at_rank(op, part, op.rank(parts[0])) for part in parts]
    if (factors := op.attr("coeffs", [])) and function == "add":
        if len(factors) < len(parts):
            op.invalid(f"it has {len(factors)} coeffs for {len(parts)} inputs")
        parts = [scaled(op, part, factor) for part, factor in zip(parts, factors)]
    return op.emit(Pointwise(function, broadcasts=False), *parts)


def per_channel(op: Lowering, function: str, data: Ref, vector: Ref, what: str) -> Ref:
    """Applies a function with a vector along the outermost axis, or with a single number."""
    if vector.fact.size == 1:
        return op.emit(Pointwise(function), data, vector)
    return op.emit(PerChannel(function, 0, what), data, vector)


@dialect.op("PReLU")
def prelu(op: Lowering) -> Ref:
    return per_channel(op, "prelu", blob(op), weight(op, "slope"), "slope")


@dialect.op("Scale")
def scale(op: Lowering) -> Ref:
    factors = blobs(op, 2)[1] if op.attr("scale_data_size", 0) == UNSET else weight(op, "scale")
    return with_bias(op, op.emit(PerChannel("mul", 0, "scale"), blob(op), factors), 0)


@dialect.op("Bias")
def bias(op: Lowering) -> Ref:
    data, values = blob(op), weight(op, "bias")
    if op.rank(data) > 2:
        return with_bias(op, data, 0)
    # A vector or a matrix counts as one channel.
    return op.emit(Pointwise("add"), data, first_of(op, values))


@dialect.op("Cast")
def cast(op: Lowering) -> Ref:
    dtype = enum_attr(op, "type_to", _TYPES)
    is_same = dtype is None or dtype == enum_attr(op, "type_from", _TYPES)
    return op.emit(Copy() if is_same else Cast(dtype), blob(op))


@dialect.op("Quantize")
def quantize(op: Lowering) -> Ref:
    return quantized(op, blob(op), weight(op, "scale"))


@dialect.op("Dequantize", "Requantize")
def dequantize(op: Lowering) -> Ref:
    steps = weight(op, "scale")
    data = op.emit(Dequantize("float32", None if steps.fact.size == 1 else 0), blob(op), steps)
    if shift := stored(op, "bias"):
        data = per_channel(op, "add", data, shift, "bias")
    if op.name == "Dequantize":
        return data
    return quantized(op, activated(op, data), weight(op, "output_scale"))
