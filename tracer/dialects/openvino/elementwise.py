"""Arithmetic, activations and conversions."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.movement import copy_input, filled_like
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import element_type, flag, integer, number, word
from tracer.dialects.openvino.results import shaped_like_input
from tracer.dialects.openvino.table import dialect
from tracer.dims import CauseKind, Expr
from tracer.facts.fact import Fact
from tracer.ir.dtypes import INTEGERS, bit_width
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.quantization import FakeQuantize
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.storage import NORMAL_FLOATS, Palette
from tracer.steps.record import Ref

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf ErfInv Exp Floor IsFinite IsNaN Log"
_SAME_NAME += " Mish ReLU Relu Sigmoid Sign Sin Sinh SoftPlus SoftSign Sqrt Tan Tanh"
dialect.pointwise(**{name: name.lower() for name in _SAME_NAME.split()})
dialect.pointwise(
    BitwiseNot="bit_not", Ceiling="ceil", HSwish="hard_swish", LogicalNot="not", Negative="neg"
)

BINARY = {
    "Add": "add",
    "BitwiseAnd": "bit_and",
    "BitwiseLeftShift": "shift_left",
    "BitwiseOr": "bit_or",
    "BitwiseRightShift": "shift_right",
    "BitwiseXor": "bit_xor",
    "Equal": "equal",
    "FloorMod": "mod",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "Less": "less",
    "LessEqual": "less_equal",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalXor": "xor",
    "Maximum": "max",
    "Minimum": "min",
    "Mod": "rem",
    "Multiply": "mul",
    "NotEqual": "not_equal",
    "Power": "pow",
    "SquaredDifference": "squared_difference",
    "Subtract": "sub",
    "Xor": "xor",
}
_FLOAT8_LIMITS = {"float8_e4m3fn": 448.0, "float8_e5m2": 57344.0}
# The CPU plugin computes on wider numbers, and then clamps the result to its type.
_BYTE_FUNCTIONS = {name: f"{name}_saturating" for name in ("add", "sub", "mul")}
_BYTE_FUNCTIONS["squared_difference"] = "squared_difference_of_bytes"  # it has no values


def _broadcast_pointwise(op: Lowering, function: str, *operands: Ref) -> Ref:
    """Applies a function to operands that broadcast as the attribute `auto_broadcast` says."""
    mode = word(op, "auto_broadcast", "numpy")
    if mode == "pdpd":
        *others, last = operands
        # The last operand lines up with the others from an axis on, and not from the end.
        axis = integer(op, "auto_broadcast.axis", -1)
        if axis >= 0 and (missing := op.rank(others[-1]) - axis - op.rank(last)) > 0:
            operands = (*others, op.emit(InsertAxes(range(-missing, 0)), last))
    return op.emit(Pointwise(function, broadcasts=mode not in ("none", "explicit")), *operands)


@dialect.op(*BINARY)
def binary(op: Lowering) -> Ref:
    function, operands = BINARY[op.node.op], op.inputs(2)
    if operands[0].fact.dtype in ("int8", "uint8"):
        function = _BYTE_FUNCTIONS.get(function, function)
    return _broadcast_pointwise(op, function, *operands)


@dialect.op("Divide")
def divide(op: Lowering) -> Ref:
    top, bottom = op.inputs(2)
    floors = flag(op, "m_pythondiv", True) and top.fact.dtype in INTEGERS
    # Whatever the attribute says, the CPU plugin truncates what it computes from dynamic shapes.
    elements = [one for ref in (top, bottom) for one in op.fact(ref).contents or ()]
    sizes = [one for one in elements if isinstance(one, Expr)]
    if sizes and all(
        one.cause.kind is CauseKind.INPUT for size in sizes for one in dims.symbols(size)
    ):
        floors = False
    return _broadcast_pointwise(op, "floordiv" if floors else "div", top, bottom)


@dialect.op("Select")
def select(op: Lowering) -> Ref:
    return _broadcast_pointwise(op, "where", *op.inputs(3))


dialect.op("Identity")(copy_input)


@dialect.op("Clamp")
def clamp(op: Lowering) -> Ref:
    data, limits = op.input(0), (number(op, "min"), number(op, "max"))
    if limits[0] > limits[1]:
        op.invalid(f"its min {limits[0]:g} is greater than its max {limits[1]:g}")
    if data.fact.dtype in INTEGERS:
        low, high = (min(max(limit, -(2.0**63)), 2.0**63) for limit in limits)
        return op.emit(Pointwise("clip", (-int(-low // 1), int(high // 1))), data)
    return op.emit(Pointwise("clip", limits), data)


@dialect.op("Elu")
def elu(op: Lowering) -> Ref:
    return op.emit(Pointwise("elu", (number(op, "alpha", 1),)), op.input(0))


@dialect.op("Gelu")
def gelu(op: Lowering) -> Ref:
    is_exact = word(op, "approximation_mode", "erf") == "erf"
    return op.emit(Pointwise("gelu" if is_exact else "gelu_tanh"), op.input(0))


@dialect.op("HSigmoid")
def h_sigmoid(op: Lowering) -> Ref:
    return op.emit(Pointwise("hard_sigmoid", (1 / 6, 0.5)), op.input(0))


@dialect.op("HardSigmoid", "Selu", "Swish")
def activation_with_coefficients(op: Lowering) -> Ref:
    """The operands after the first hold one number each."""
    function = op.node.op.lower().replace("hard", "hard_")
    data, *coefficients = op.inputs()
    if not all(map(op.is_known, coefficients)):
        return shaped_like_input(op, function)
    values = tuple([value for ref in coefficients for value in op.numbers(ref)])
    return op.emit(Pointwise(function, values), data)


@dialect.op("IsInf")
def is_inf(op: Lowering) -> Ref:
    signs = flag(op, "detect_negative", True), flag(op, "detect_positive", True)
    if not any(signs):
        return filled_like(op, op.input(0), 0, "bool")
    one_sign = Pointwise("isneginf" if signs[0] else "isposinf", dtype="bool")
    return op.emit(Pointwise("isinf") if all(signs) else one_sign, op.input(0))


@dialect.op("Round")
def round_(op: Lowering) -> Ref:
    to_even = word(op, "mode", "half_to_even") == "half_to_even"
    return op.emit(Pointwise("round" if to_even else "round_away"), op.input(0))


@dialect.op("PReLU", "PRelu")
def prelu(op: Lowering) -> Ref:
    """A slope that is a vector of the size of axis 1 is per channel. Any other broadcasts."""
    data, slope = op.inputs(2)
    shape, slopes = op.fact(data).shape, op.fact(slope).shape
    if shape is None or slopes is None or len(slopes) > len(shape):
        return shaped_like_input(op, "prelu")
    is_vector = len(slopes) == 1 and len(shape) > 1 and slopes != (1,)
    if is_vector and slopes[0] == shape[1]:
        return op.emit(PerChannel("prelu", 1, "slope"), data, slope)
    if is_vector and not dims.is_never_zero(shape[1] - slopes[0]):
        return shaped_like_input(op, "prelu")
    if op.scope.broadcast([shape, slopes]) != shape:
        return shaped_like_input(op, "prelu")
    return op.emit(Pointwise("prelu"), data, slope)


@dialect.op("FakeQuantize", "FakeConvert")
def fake_quantize(op: Lowering) -> Ref:
    data, *limits = (op.fact(ref).shape for ref in op.inputs())
    for shape in limits:
        if data is not None and shape and op.node.op == "FakeConvert":
            op.scope.broadcast_to(shape, data, "scale")
        elif data is not None and shape:
            op.scope.broadcast([data, shape])
    if op.node.op == "FakeConvert":
        return _through_float8(op, op.input(0), op.input(1), op.optional(2))
    op.ignore("auto_broadcast")
    return op.emit(FakeQuantize(int(op.attr("levels"))), *op.inputs(5))


def _through_float8(op: Lowering, data: Ref, scale: Ref, shift: Ref | None) -> Ref:
    dtype, narrow = data.fact.dtype, element_type(op, "destination_type", "float8_e4m3fn")
    if (most := _FLOAT8_LIMITS.get(narrow or "")) is None:
        return shaped_like_input(op, "fake_convert")
    data = op.emit(Pointwise("mul"), data, scale)
    data = op.emit(Pointwise("sub"), data, shift) if shift else data
    data = op.emit(Pointwise("clip", (-most, most)), data)
    for each in ("float16", narrow, dtype):
        data = op.emit(Cast(each), data)
    data = op.emit(Pointwise("add"), data, shift) if shift else data
    return op.emit(Pointwise("div"), data, scale)


@dialect.op("Convert")
def convert(op: Lowering) -> Ref:
    return _converted(op, op.input(0), element_type(op, "destination_type", None))


@dialect.op("ConvertLike")
def convert_like(op: Lowering) -> Ref:
    data, like = op.inputs(2)
    return _converted(op, data, like.fact.dtype)


def _converted(op: Lowering, data: Ref, dtype: str | None) -> Ref:
    if dtype == "nf4":
        return op.shaped("nearest_normal_float", "... -> ...", data, dtypes=[dtype])[0]
    if data.fact.dtype == "nf4":
        data = op.emit(Palette(), data, op.literal(NORMAL_FLOATS, "float32"))
    return op.emit(Cast(dtype), data)


@dialect.op("ConvertPromoteTypes")
def promote(op: Lowering) -> list[Ref]:
    op.ignore("promote_unsafe")
    operands = op.inputs(2)
    dtype = _common_type(
        operands[0].fact,
        operands[1].fact,
        flag(op, "pytorch_scalar_promotion"),
        element_type(op, "u64_integer_promotion_target", "float32"),
    )
    return [op.emit(Cast(dtype), ref) for ref in operands]


def _common_type(first: Fact, second: Fact, scalars_yield: bool, widest: str | None) -> str | None:
    one, other = first.dtype, second.dtype
    if one is None or other is None:
        return None
    if one == other or "bool" in (one, other):
        return other if one == "bool" else one
    if ("float" in one) != ("float" in other):
        return one if "float" in one else other
    if scalars_yield:
        if first.shape is None or second.shape is None:
            return None
        if bool(first.shape) != bool(second.shape):
            return one if first.shape else other
    bits = {dtype: bit_width(dtype) or 0 for dtype in (one, other)}
    if one.startswith("u") != other.startswith("u"):
        needed = max([2 * n if dtype.startswith("u") else n for dtype, n in bits.items()])
        return f"int{needed}" if needed <= 64 else widest
    if bits[one] == bits[other]:
        return f"float{2 * bits[one]}"
    return one if bits[one] > bits[other] else other
