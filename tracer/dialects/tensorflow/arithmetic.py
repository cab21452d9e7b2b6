"""Pointwise ops, reductions and matrix products."""

from __future__ import annotations

from itertools import zip_longest

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, conjugated, shifted
from tracer.dialects.idioms.operands import is_unknown, rank_of, require_min_rank, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, emit_results, result_like
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Bitcast, Cast, Pointwise
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Cumulative, Reduce, Softmax
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

_SAME_NAME = """
    Abs Acos Acosh Add Asin Asinh Atan Atan2 Atanh Ceil Conj Cos Cosh Elu Erf Erfc Exp Expm1 Floor
    FloorDiv Greater IsFinite IsInf IsNan Less Log Log1p Mul Neg Pow Prelu Reciprocal Relu Relu6
    Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Sub Tan Tanh Div
    BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e
    BesselY0 BesselY1 Betainc Dawsn Digamma Erfinv Expint FresnelCos FresnelSin Igamma Igammac
    Lgamma Ndtri NextAfter Polygamma Spence Xdivy Xlog1py Xlogy Zeta
"""
dialect.pointwise(**{name: name.lower() for name in _SAME_NAME.split()})
dialect.pointwise(
    AddV2="add",
    BitwiseAnd="bit_and",
    BitwiseOr="bit_or",
    BitwiseXor="bit_xor",
    DivNoNan="div_no_nan",
    FloorMod="mod",
    GreaterEqual="greater_equal",
    HardSwish="hard_swish",
    Inv="reciprocal",
    Invert="bit_not",
    LessEqual="less_equal",
    LogicalAnd="and",
    LogicalNot="not",
    LogicalOr="or",
    Maximum="max",
    _MklFusedMish="mish",
    _MklSwish="swish",
    Minimum="min",
    Mod="rem",
    MulNoNan="mul_no_nan",
    RealDiv="div",
    Rint="round",
    SelectV2="where",
    SquaredDifference="squared_difference",
    TruncateMod="rem",
)

_REDUCTIONS = {name: name.lower() for name in ("Sum", "Prod", "Min", "Max", "Mean", "All", "Any")}
_REDUCTIONS["EuclideanNorm"] = "l2"
_SCANS = {"Cumsum": "sum", "Cumprod": "prod", "CumulativeLogsumexp": "log_sum_exp"}
_REAL_PARTS = {"Real": "real", "Imag": "imag", "Angle": "angle", "ComplexAbs": "abs"}


@dialect.op("LeakyRelu")
def leaky_relu(op: Lowering) -> Ref:
    return op.emit(Pointwise("leaky_relu", (op.attr("alpha", 0.2),)), op.input(0))


@dialect.op("ClipByValue")
def clip(op: Lowering) -> Ref:
    """If the lower bound is above the upper one, the lower one wins."""
    data, low, high = op.inputs(3)
    if not all(op.is_known(bound) and bound.fact.size == 1 for bound in (low, high)) or (
        op.numbers(low) > op.numbers(high)
    ):
        high = op.emit(Pointwise("max"), low, high)
    return op.emit(Pointwise("clip"), data, low, high)


@dialect.op("LeftShift", "RightShift")
def shift(op: Lowering) -> Ref:
    return shifted(op, "shift_left" if op.name == "LeftShift" else "shift_right", *op.inputs(2))


@dialect.op("TruncateDiv")
def truncate_div(op: Lowering) -> Ref:
    quotient = op.emit(Pointwise("div"), *op.inputs(2))
    is_float = "float" in (quotient.fact.dtype or "")
    return op.emit(Pointwise("trunc"), quotient) if is_float else quotient


@dialect.op("AddN", "AccumulateNV2")
def add_n(op: Lowering) -> Ref:
    first, *others = op.inputs()
    op.ignore("shape")
    if first.fact.dtype == "variant":
        return op.stated(first.fact)[0]
    for other in others:
        if first.fact.shape is not None and other.fact.shape is not None:
            op.scope.same_shape(op.shape(first), op.shape(other))
    return op.emit(Pointwise("add", broadcasts=False), first, *others) if others else first


@dialect.op("Equal", "NotEqual")
def equal(op: Lowering) -> Ref:
    left, right = op.inputs(2)
    function = "equal" if op.name == "Equal" else "not_equal"
    if not op.attr("incompatible_shape_error", True):
        # Operands that do not broadcast then give a scalar, and no error.
        shapes = [(op.fact(one).shape or ())[::-1] for one in (left, right)]
        pairs = [(a, b) for a, b in zip_longest(*shapes, fillvalue=1) if 1 not in (a, b) and a != b]
        if any(isinstance(a, int) and isinstance(b, int) for a, b in pairs):
            return op.literal(int(function == "not_equal"), "bool")
        if pairs:
            detail = "it gives a scalar where its operands do not broadcast"
            cause = op.scope.cause(dims.CauseKind.UNTRACKED, detail)
            return op.stated(Fact("bool", None, None, cause))[0]
    return op.emit(Pointwise(function), left, right)


@dialect.op("ApproximateEqual")
def approximate_equal(op: Lowering) -> Ref:
    gap = op.emit(Pointwise("abs"), op.emit(Pointwise("sub", broadcasts=False), *op.inputs(2)))
    return applied(op, "less_equal", gap, op.attr("tolerance", 1e-5))


@dialect.op("Select")
def select(op: Lowering) -> Ref:
    """The condition is a scalar, has the operands' shape, or is a vector that picks whole rows."""
    condition, yes, no = op.inputs(3)
    shapes = [op.shape(one) for one in (yes, no) if one.fact.shape is not None]
    if not shapes:
        return op.emit(Pointwise("where"), condition, yes, no)
    shape = op.scope.same_shape(shapes[0], shapes[-1])
    rank = rank_of(condition)
    if rank is None or len(shapes) == 1:
        return emit_results(op, Fact(yes.fact.dtype or no.fact.dtype, shape))[0]
    if rank == 1 < len(shape):
        op.scope.equal(op.shape(condition)[0], shape[0], what="condition and operands", axis=0)
        condition = op.emit(InsertAxes(range(1, len(shape))), condition)
    elif rank:
        op.scope.same_shape(shape, op.shape(condition), "condition and operands")
    return op.emit(Pointwise("where"), condition, yes, no)


@dialect.op("Cast", "_HostCast")
def cast(op: Lowering) -> Ref:
    if not op.node.attributes.get("Truncate"):
        op.ignore("Truncate")
    return op.emit(Cast(op.attr("DstT")), op.input(0))


@dialect.op("ToBool")
def to_bool(op: Lowering) -> Ref:
    """A scalar is true unless it is zero. Any other tensor is true unless it is empty."""
    data = op.input(0)
    if data.fact.shape is None or (data.fact.dtype == "string" and not data.fact.shape):
        return emit_results(op, Fact("bool", ()))[0]
    if data.fact.shape:
        return op.literal(dims.is_less(0, dims.product(op.shape(data))), "bool")
    return op.emit(Cast("bool"), data)


@dialect.op("Bitcast")
def bitcast(op: Lowering) -> Ref:
    return op.emit(Bitcast(op.attr("type"), op.input(0).fact.dtype), op.input(0))


@dialect.op("Complex")
def complex_from_parts(op: Lowering) -> Ref:
    return op.emit(Pointwise("complex", dtype=op.attr("Tout", "complex64")), *op.inputs(2))


@dialect.op(*_REAL_PARTS)
def real_part(op: Lowering) -> Ref:
    return op.emit(Pointwise(_REAL_PARTS[op.name], (), op.attr("Tout", "float32")), op.input(0))


def reduced(op: Lowering, function: str, data: Ref, axes: Ref, dtype: str | None = None) -> Ref:
    keep = op.attr("keep_dims", False)
    if not is_unknown(op, axes):
        return op.emit(Reduce(function, op.ints(axes), keep, dtype), data)
    rank, count = rank_of(data), axes.fact.size
    if rank is not None and not keep:
        rank = None if count is None or count > rank else rank - count
    return op.vague(axes, dtype or data.fact.dtype, rank)


@dialect.op(*_REDUCTIONS)
def reduction(op: Lowering) -> Ref:
    return reduced(op, _REDUCTIONS[op.name], op.input(0), op.input(1))


@dialect.op("ArgMax", "ArgMin")
def arg_extreme(op: Lowering) -> Ref:
    data, axis = op.inputs(2)
    return reduced(op, op.name.lower(), data, axis, op.attr("output_type", "int64"))


@dialect.op(*_SCANS)
def scan(op: Lowering) -> Ref:
    data, axis = op.inputs(2)
    if is_unknown(op, axis):
        return result_like(op, data)
    flags = op.attr("exclusive", False), op.attr("reverse", False)
    return op.emit(Cumulative(_SCANS[op.name], op.integer(axis), *flags), data)


@dialect.op("Softmax", "LogSoftmax")
def softmax(op: Lowering) -> Ref:
    require_min_rank(op, op.input(0), 1)
    return op.emit(Softmax([-1], log=op.name == "LogSoftmax"), op.input(0))


def matrix_product(op: Lowering, dtype: str | None = None) -> Ref:
    flags = op.attr("transpose_a", False), op.attr("transpose_b", False)
    return op.emit(MatMul(*flags, dtype), *[with_rank(op, one, 2) for one in op.inputs(2)])


@dialect.op("MatMul")
def matmul(op: Lowering) -> Ref:
    return matrix_product(op)


@dialect.op("SparseMatMul")
def sparse_matmul(op: Lowering) -> Ref:
    op.ignore("a_is_sparse", "b_is_sparse", "Ta", "Tb")
    return matrix_product(op, "float32")


@dialect.op("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(op: Lowering) -> Ref:
    operands = op.inputs(2)
    adjoint = op.attr("adj_x", False), op.attr("adj_y", False)
    op.ignore("Ta", "Tb")
    for index, one in enumerate(operands):
        require_min_rank(op, one, 2, "operand")
        if adjoint[index]:
            operands[index] = conjugated(op, one)
    if op.name == "BatchMatMul" and None not in map(rank_of, operands):
        left, right = map(op.shape, operands)
        op.scope.same_shape(left[:-2], right[:-2], "batch dims")
    return op.emit(MatMul(*adjoint, op.attr("Tout", None)), *operands)


@dialect.op("Einsum", "XlaEinsum")
def einsum(op: Lowering) -> Ref:
    return op.emit(Einsum(op.attr("equation"), broadcasts=False), *op.inputs())
