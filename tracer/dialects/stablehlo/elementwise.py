"""Elementwise ops. StableHLO's do not broadcast; CHLO's `broadcast_` ops do."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import filled_like
from tracer.dialects.idioms.results import cast_to_declared, result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Rule
from tracer.dialects.stablehlo.arguments import axes_of, integer
from tracer.dialects.stablehlo.floor_division import match_floor_division
from tracer.dialects.stablehlo.table import dialect
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Bitcast, Pointwise
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


def _same_names(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


UNARY = {
    **_same_names("abs cbrt ceil floor imag log not popcnt real rsqrt sign sqrt tan tanh"),
    **_same_names("acos acosh asin asinh atanh cosh erf sinh"),  # MHLO's own
    "cosine": "cos",
    "count_leading_zeros": "count_leading_zeros",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "is_finite": "isfinite",
    "log_plus_one": "log1p",
    "logistic": "sigmoid",
    "negate": "neg",
    "round_nearest_afz": "round_away",
    "round_nearest_even": "round",
    "sine": "sin",
}
BINARY = {
    **_same_names("add and atan2 complex or shift_left shift_right_logical xor"),
    "divide": "div",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "power": "pow",
    "remainder": "rem",
    "shift_right_arithmetic": "shift_right",
    "subtract": "sub",
}
CHLO_UNARY = {
    **_same_names("acos acosh asin asinh atan atanh conj cosh erf erfc sinh square tan"),
    **_same_names("_asin_acos_kernel bessel_i1e digamma lgamma"),
    "erf_inv": "erfinv",
    "is_neg_inf": "isneginf",
    "is_pos_inf": "isposinf",
    "is_inf": "isinf",
}
CHLO_BINARY = {**_same_names("polygamma zeta"), "next_after": "nextafter"}
COMPARISONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
}
_WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")
_COMPLEX_PART_TYPES = {"complex64": "float32", "complex128": "float64"}


def pointwise(op: Lowering, function: str, operands: Sequence[Ref], broadcasts: bool) -> Ref:
    given = operands[0].fact.dtype or ""
    dtype = None
    if function in ("and", "or", "xor", "not"):
        function = function if given == "bool" else f"bit_{function}"
    elif function in ("abs", "real", "imag"):
        dtype = _COMPLEX_PART_TYPES.get(given)
    elif function == "complex":
        dtype = "complex128" if given == "float64" else "complex64"
    elif function in ("isneginf", "isposinf"):
        dtype = "bool"
    elif function == "add" and given == "bool":
        function = "or"
    elif function.startswith("shift_right") and given.startswith("u"):
        # The two shifts are told apart by name, whatever the type's sign.
        function = "shift_right" if function.endswith("logical") else "shift_right_arithmetic"
    # Codes are never floats of these types. The engine shares steps faster if we do not ask.
    result = op.node.outputs[0] if given not in _WIDE_FLOATS and op.node.outputs else None
    if result and result.quantization:
        dtype = result_dtype(op)
    if not broadcasts:
        _check_same_rank(op, operands)
    return op.emit(Pointwise(function, (), dtype, broadcasts), *operands)


def _check_same_rank(op: Lowering, operands: Sequence[Ref]) -> None:
    """Refuses a scalar beside a tensor, which Pointwise allows and StableHLO does not."""
    shapes = [ref.fact.shape for ref in operands]
    if () in shapes and any(shapes):
        op.scope.same_shape(next(filter(None, shapes)), ())


def pointwise_rule(function: str, count: int) -> Rule:
    return lambda op: pointwise(op, function, op.inputs(count), False)


def _broadcasting_rule(function: str) -> Rule:
    return lambda op: pointwise(op, function, _aligned(op), True)


for _name, _function in UNARY.items():
    dialect.op(_name)(pointwise_rule(_function, 1))
for _name, _function in CHLO_UNARY.items():
    dialect.op(f"chlo.{_name}")(pointwise_rule(_function, 1))
for _name, _function in (BINARY | CHLO_BINARY).items():
    dialect.op(_name if _name in BINARY else f"chlo.{_name}")(pointwise_rule(_function, 2))
    dialect.op(f"chlo.broadcast_{_name}")(_broadcasting_rule(_function))
dialect.op("mulhi", "chlo.mulhi")(pointwise_rule("mulhi", 2))
dialect.pointwise(**{"chlo.broadcast_select": "where"})


def _aligned(op: Lowering) -> list[Ref]:
    """The operands of a CHLO op, the one of lower rank placed on its `broadcast_dimensions`."""
    operands = op.inputs(2)
    if op.attr("broadcast_dimensions", None):
        ranks = [op.rank(ref) for ref in operands]
        axes = axes_of(op, "broadcast_dimensions", max(ranks))
        if ranks[0] != ranks[1] and len(axes) == min(ranks):
            lower = ranks.index(min(ranks))
            new = [axis for axis in range(max(ranks)) if axis not in axes]
            operands[lower] = op.emit(InsertAxes(new), operands[lower])
    return operands


def _comparison(op: Lowering) -> str:
    direction = str(op.attr("comparison_direction"))
    function = COMPARISONS.get(direction) or op.invalid(f"{direction} is no comparison")
    return f"{function}_total_order" if op.attr("compare_type", "") == "TOTALORDER" else function


@dialect.op("compare")
def compare(op: Lowering) -> Ref:
    _check_same_rank(op, op.inputs(2))
    return op.emit(Pointwise(_comparison(op), (), "bool", False), *op.inputs(2))


@dialect.op("chlo.broadcast_compare")
def broadcast_compare(op: Lowering) -> Ref:
    return op.emit(Pointwise(_comparison(op), (), "bool"), *_aligned(op))


@dialect.op("select", "arith.select")
def select(op: Lowering) -> Ref:
    condition, *choices = op.inputs(3)
    _check_same_rank(op, [condition, *choices] if condition.fact.shape else choices)
    if division := match_floor_division([condition, *choices]):
        return op.emit(Pointwise(division[0]), *division[1:])
    return op.emit(Pointwise("where", broadcasts=False), condition, *choices)


@dialect.op("clamp")
def clamp(op: Lowering) -> Ref:
    low, data, high = op.inputs(3)
    _check_same_rank(op, [data, *[bound for bound in (low, high) if bound.fact.shape]])
    return op.emit(Pointwise("clip", broadcasts=False), data, low, high)


dialect.op("convert")(cast_to_declared)


@dialect.op("stochastic_convert")
def stochastic_convert(op: Lowering) -> list[Ref]:
    return op.shaped("stochastic_convert", "...; ... -> ...", dtypes=[result_dtype(op)])


@dialect.op("bitcast_convert", "arith.bitcast")
def bitcast_convert(op: Lowering) -> Ref | list[Ref]:
    old, new = op.input(0).fact.dtype, result_dtype(op)
    if old == new or "bool" not in (old, new):
        return op.emit(Bitcast(new, op.input(0).fact.dtype), op.input(0))
    # A bool is one bit here, and a byte everywhere else.
    bits = bit_width(new if old == "bool" else old) or op.invalid("its types have no width")
    signature = f"..., {bits} -> ..." if old == "bool" else f"... -> ..., {bits}"
    return op.shaped("bitcast", signature, dtypes=[new])


@dialect.op("reduce_precision")
def reduce_precision(op: Lowering) -> Ref:
    bits = (integer(op, "exponent_bits"), integer(op, "mantissa_bits"))
    return op.emit(Pointwise("reduce_precision", bits), op.input(0))


@dialect.op("uniform_quantize", "quant.qcast")
def uniform_quantize(op: Lowering) -> Ref:
    return op.emit(Quantize(result_dtype(op)), op.input(0))


@dialect.op("uniform_dequantize", "quant.dcast")
def uniform_dequantize(op: Lowering) -> Ref:
    return op.emit(Dequantize(result_dtype(op)), op.input(0))


@dialect.op("chlo.constant_like")
def constant_like(op: Lowering) -> Ref | list[Ref]:
    value = op.attr("value")
    if isinstance(value, int | float):
        return filled_like(op, op.input(0), value)
    return op.shaped("constant_like", "... -> ...")
