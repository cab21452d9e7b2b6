"""Pointwise functions, activations and reductions."""

from __future__ import annotations

from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import Arguments, dialect, rule
from tracer.dims import Expr, least
from tracer.facts.fact import Fact
from tracer.ir.dtypes import integer_range
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.reduce import Cumulative, Reduce, Softmax
from tracer.steps.record import Ref

_SAME_NAME = (
    "abs acos asin atan atanh ceil cos cosh erf exp exp2 floor round sign sin sinh sqrt square tan "
    "tanh relu relu6 sigmoid softplus softsign add sub mul pow mod equal not_equal greater "
    "greater_equal less less_equal"
)
# The reader puts x before y, and cond before a and b.
dialect.pointwise(
    **{name: name for name in _SAME_NAME.split()},
    **{f"logical_{name}": name for name in ("and", "or", "xor", "not")},
    silu="swish",
    real_div="div",
    floor_div="floordiv",
    maximum="max",
    minimum="min",
    select="where",
)

_SHORT = ("int16", "uint16")
_EPSILONS = {"inverse": ("reciprocal", 1e-4), "log": ("log", 1e-45), "rsqrt": ("rsqrt", 1e-12)}
_REDUCTIONS = {
    **{name: name for name in ("sum", "prod", "min", "max", "mean", "sum_square")},
    **{name: name for name in ("log_sum", "log_sum_exp")},
    "l1_norm": "l1",
    "l2_norm": "l2",
}


@rule("identity")
def identity(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Copy(), given["x"])


@rule("cast")
def cast(op: Lowering, given: Arguments) -> Ref:
    """coremltools casts shapes to 16 bits, and casts the sizes that it uses back again.

    Symbolic sizes are kept through the first cast. The second then requires that they fitted.
    """
    dtype, data = given.dtype("dtype"), op.fact(given["x"])
    result = op.emit(Cast(dtype), given["x"])
    sizes = [one for one in data.contents or () if isinstance(one, Expr) and least(one) >= 0]
    if sizes and dtype in _SHORT and data.dtype == "int32":
        pairs = zip(data.contents or (), result.fact.contents or ())
        kept = tuple([old if old in sizes else new for old, new in pairs])
        result.fact = Fact(dtype, data.shape, kept)
    elif data.dtype in _SHORT:
        for size in sizes:
            op.scope.at_most(size, integer_range(data.dtype)[1], what=f"size and {data.dtype}")
    return result


@rule(*_EPSILONS)
def guarded(op: Lowering, given: Arguments) -> Ref:
    function, epsilon = _EPSILONS[op.name]
    return idioms.with_epsilon(op, function, given["x"], given.number("epsilon", epsilon))


@rule("clip")
def clip(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Pointwise("clip"), given["x"], given["alpha"], given["beta"])


@rule("threshold")
def threshold(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Pointwise("max"), given["x"], given["alpha"])


@rule("elu", "leaky_relu", "thresholded_relu")
def with_alpha(op: Lowering, given: Arguments) -> Ref:
    # unlike ONNX's, it keeps x == alpha
    function = "relu_from" if op.name == "thresholded_relu" else op.name
    return op.emit(Pointwise(function, (given.number("alpha"),)), given["x"])


@rule("sigmoid_hard")
def hard_sigmoid(op: Lowering, given: Arguments) -> Ref:
    line = (given.number("alpha", 0.2), given.number("beta", 0.5))
    return op.emit(Pointwise("hard_sigmoid", line), given["x"])


@rule("linear_activation", "clamped_relu", "scaled_tanh")
def with_alpha_and_beta(op: Lowering, given: Arguments) -> Ref:
    lower = {"clamped_relu": idioms.clamped_relu, "scaled_tanh": idioms.scaled_tanh}
    numbers = given.number("alpha"), given.number("beta")
    return lower.get(op.name, scaled)(op, given["x"], *numbers)


@rule("gelu")
def gelu(op: Lowering, given: Arguments) -> Ref:
    return idioms.gelu(op, given["x"], given.text("mode", "EXACT"))


@rule("prelu")
def prelu(op: Lowering, given: Arguments) -> Ref:
    return idioms.per_channel(op, "prelu", 1, "slope", given["x"], given["alpha"])


@rule("softplus_parametric")
def parametric_softplus(op: Lowering, given: Arguments) -> Ref:
    return idioms.parametric_softplus(op, given["x"], 1, given["alpha"], given["beta"])


@rule("softmax")
def softmax(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Softmax([given.integer("axis", -1)]), given["x"])


@rule("cumsum")
def cumsum(op: Lowering, given: Arguments) -> Ref:
    how = given.integer("axis", 0), given.flag("exclusive"), given.flag("reverse")
    return op.emit(Cumulative("sum", *how), given["x"])


@rule(*[f"reduce_{name}" for name in _REDUCTIONS])
def reduce(op: Lowering, given: Arguments) -> Ref:
    function = _REDUCTIONS[op.name.removeprefix("reduce_")]
    axes = given.ints("axes") if given.get("axes") else None
    return op.emit(Reduce(function, axes, given.flag("keep_dims")), given["x"])


@rule("reduce_argmax", "reduce_argmin")
def reduce_to_index(op: Lowering, given: Arguments) -> Ref:
    function, axes = op.name.removeprefix("reduce_"), [given.integer("axis", -1)]
    dtype = given.dtype("output_dtype", "int32")
    return op.emit(Reduce(function, axes, given.flag("keep_dims"), dtype), given["x"])
