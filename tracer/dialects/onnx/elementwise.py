"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

from tracer.dialects.idioms.movement import copy_input, filled_like
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, dtype_attr, scalar
from tracer.dialects.registry import Rule
from tracer.meanings.elementwise import Bitcast, Cast, PerChannel, Pointwise
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor IsNaN Log Log1p Mish "
    "Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"
)
_ARITIES = {
    1: {name: name.lower() for name in _SAME_NAME.split()}
    | {"BitwiseNot": "bit_not", "HardSwish": "hard_swish"},
    2: {f"Bitwise{name}": f"bit_{name.lower()}" for name in ("And", "Or", "Xor")}
    | {"GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal"},
    3: {"Where": "where"},
}
# Before opset 7, these broadcast by the attributes `broadcast` and `axis`.
_OLD_BINARY = "Add And Div Equal Greater Less Mul Or Pow Sub Xor"
# For each op: its pointwise function, and its attributes with their defaults.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Celu": ("celu", {"alpha": 1.0}),
    "Elu": ("elu", {"alpha": 1.0}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Selu": ("selu", {"alpha": 1.6732631921768188, "gamma": 1.0507010221481323}),
    "Shrink": ("shrink", {"bias": 0.0, "lambd": 0.5}),
    "Swish": ("swish", {"alpha": 1.0}),
    "ThresholdedRelu": ("thresholded_relu", {"alpha": 1.0}),
}
_TYPE_NAMES = {"FLOAT": "float32", "DOUBLE": "float64"}


def _applying(function: str, arity: int) -> Rule:
    meaning = Pointwise(function)
    return lambda op: op.emit(meaning, *op.inputs(arity))


for _arity, _functions in _ARITIES.items():
    for _name, _function in _functions.items():
        dialect.op(_name)(_applying(_function, _arity))
for _name in _OLD_BINARY.split():
    dialect.op(_name, since=7)(_applying(_name.lower(), 2))
dialect.pointwise(Max="max", Mean="mean", Min="min", Sum="add")


@dialect.op(*_OLD_BINARY.split())
def aligned_by_attribute(op: Lowering) -> Ref:
    left, right = op.inputs(2)
    axis = op.attr("axis", None)
    if op.attr("broadcast", 0) and axis is not None:
        trailing = op.rank(left) - op.scope.axis(axis, op.rank(left)) - op.rank(right)
        right = op.emit(InsertAxes(range(-trailing, 0)), right)
    return op.emit(Pointwise(op.node.op.lower()), left, right)


@dialect.op(*_ACTIVATIONS)
def activation(op: Lowering) -> Ref:
    function, defaults = _ACTIVATIONS[op.node.op]
    params = tuple([op.attr(name, default) for name, default in defaults.items()])
    return op.emit(Pointwise(function, params), op.input(0))


@dialect.op("Gelu")
def gelu(op: Lowering) -> Ref:
    is_exact = op.attr("approximate", "none") == "none"
    return op.emit(Pointwise("gelu" if is_exact else "gelu_tanh"), op.input(0))


@dialect.op("GeGLU")
def geglu(op: Lowering) -> Ref:
    return op.emit(Pointwise("mul", broadcasts=False), gelu(op), op.input(1))


@dialect.op("SwiGLU")
def swiglu(op: Lowering) -> Ref:
    gate = op.emit(Pointwise("swish", (op.attr("alpha", 1.0),)), op.input(0))
    return op.emit(Pointwise("mul", broadcasts=False), gate, op.input(1))


@dialect.op("PRelu")
def prelu(op: Lowering) -> Ref:
    data, slope = op.inputs(2)
    if op.node.version < 7 and rank_of(slope) == 1 != rank_of(data) and slope.fact.size != 1:
        return op.emit(PerChannel("prelu", 1, "slope"), data, slope)
    return op.emit(Pointwise("prelu"), data, slope)


@dialect.op("Mod")
def mod(op: Lowering) -> Ref:
    return op.emit(Pointwise("rem" if op.attr("fmod", 0) else "mod"), *op.inputs(2))


@dialect.op("BitShift")
def bit_shift(op: Lowering) -> Ref:
    function = "shift_left" if op.attr("direction") == "LEFT" else "shift_right"
    return op.emit(Pointwise(function), *op.inputs(2))


@dialect.op("IsInf")
def is_inf(op: Lowering) -> Ref:
    signs = op.attr("detect_negative", 1), op.attr("detect_positive", 1)
    meaning = Pointwise("isinf") if all(signs) else Pointwise("isinf_signed", signs, "bool")
    return op.emit(meaning, op.input(0))


@dialect.op("Clip")
def clip(op: Lowering) -> Ref:
    data = op.input(0)
    if op.node.version < 11:
        bounds = (op.attr(name, None) for name in ("min", "max"))
        low, high = (None if one is None else op.literal(one, data.fact.dtype) for one in bounds)
    else:
        low, high = (ref and scalar(op, ref) for ref in map(op.optional, (1, 2)))
    if low and high:
        return op.emit(Pointwise("clip"), data, low, high)
    if bound := low or high:
        return op.emit(Pointwise("max" if low else "min"), data, bound)
    return data


dialect.op("Identity", "MemcpyFromHost", "MemcpyToHost")(copy_input)


@dialect.op("Dropout")
def dropout(op: Lowering) -> list[Ref]:
    data, training = op.input(0), op.optional(2)
    dtypes = (0, "bool" if op.node.version >= 10 else 0)
    drops_nothing = (ratio := op.optional(1)) and op.fact(ratio).contents == (0,)
    if training and op.fact(training).contents != (0,) and not drops_nothing:
        return op.shaped("dropout", "... -> ...; ...", dtypes=dtypes, random=True)
    op.ignore("is_test", "ratio", "seed")
    if not any(op.node.outputs[1:]):
        return [data]
    return [data, filled_like(op, data, 1, "bool" if op.node.version >= 10 else None)]


def _cast(op: Lowering, dtype: str | None) -> Ref:
    saturates, rounding = bool(op.attr("saturate", 1)), op.attr("round_mode", "up")
    if not (dtype or "").startswith("float8"):
        return op.emit(Cast(dtype), op.input(0))
    rounding = rounding if "e8m0" in (dtype or "") else "nearest"
    return op.emit(Cast(dtype, saturates, rounding), op.input(0))


@dialect.op("Cast")
def cast(op: Lowering) -> Ref:
    target = op.attr("to")
    if isinstance(target, str):  # opset 1 names the type in a string
        return _cast(op, _TYPE_NAMES.get(target.upper(), target.lower()))
    return _cast(op, dtype_attr(op, "to"))


@dialect.op("CastLike")
def cast_like(op: Lowering) -> Ref:
    return _cast(op, op.input(1).fact.dtype)


@dialect.op("BitCast")
def bit_cast(op: Lowering) -> Ref:
    return op.emit(Bitcast(dtype_attr(op, "to"), op.input(0).fact.dtype), op.input(0))
