"""Elementwise ops, conversions, reductions and matrix products."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import shifted
from tracer.dialects.idioms.movement import filled_like, reshaped
from tracer.dialects.idioms.operands import depends_on_data, require_min_rank
from tracer.dialects.idioms.results import cast_to_declared, result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import (
    ACTIVATIONS,
    OneResult,
    activated,
    biased,
    dialect,
    index_dtype,
    numeric,
    quantized,
    read_as_reals,
    result_coding,
)
from tracer.dims import Dim
from tracer.meanings.elementwise import Bitcast, Cast, Copy, Pointwise
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reduce import Cumulative, Norm, Reduce, Softmax
from tracer.meanings.reshaping import Flatten, InsertAxes
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

_UNARY = {
    **{name: name.lower() for name in ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH")},
    **{name: name.lower() for name in ("LOG", "NEG", "ROUND", "RSQRT", "SIGN", "SIN", "SQRT")},
    "LOGICAL_NOT": "not",
    "LOGISTIC": "sigmoid",
    "SQUARE": "square",
    "TANH": "tanh",
}
_BINARY = {
    **{name: name.lower() for name in ("ADD", "SUB", "MUL", "DIV", "POW", "SQUARED_DIFFERENCE")},
    **{name: name.lower() for name in ("EQUAL", "NOT_EQUAL")},
    "BITWISE_XOR": "bit_xor",
    "FLOOR_DIV": "floordiv",
    "FLOOR_MOD": "mod",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
}
_REDUCTIONS = {
    "MEAN": "mean",
    "SUM": "sum",
    **{f"REDUCE_{name.upper()}": name for name in ("prod", "max", "min", "any", "all")},
}


def _applying(meaning: Pointwise, count: int) -> OneResult:
    return lambda op: activated(op, op.emit(meaning, *op.inputs(count)))


for _count, _functions in ((1, _UNARY), (2, _BINARY)):
    for _name, _function in _functions.items():
        numeric(_name)(_applying(Pointwise(_function), _count))
for _name, _activation in ACTIVATIONS.items():
    numeric(_name)(_applying(_activation, 1))
numeric("MAXIMUM", rescales=())(_applying(Pointwise("max"), 2))
numeric("MINIMUM", rescales=())(_applying(Pointwise("min"), 2))
numeric("SELECT_V2", rescales=())(_applying(Pointwise("where"), 3))
numeric("ATAN2")(_applying(Pointwise("atan2", broadcasts=False), 2))


@dialect.op("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def ordering(op: Lowering) -> Ref:
    """The int16 kernels compare the codes, as if both operands had the first one's scale."""
    read_as_reals(op, 0 if op.input(0).fact.dtype == "int16" else None)
    return op.emit(Pointwise(op.node.op.lower()), *op.inputs(2))


@dialect.op("RIGHT_SHIFT")
def right_shift(op: Lowering) -> Ref:
    return shifted(op, "shift_right", *op.inputs(2))


@numeric("GELU")
def gelu(op: Lowering) -> Ref:
    return op.emit(Pointwise("gelu_tanh" if op.attr("approximate", False) else "gelu"), op.input(0))


@numeric("LEAKY_RELU")
def leaky_relu(op: Lowering) -> Ref:
    return op.emit(Pointwise("leaky_relu", (op.attr("alpha", 0.0),)), op.input(0))


@numeric("PRELU")
def prelu(op: Lowering) -> Ref:
    data, slope = op.inputs(2)
    result = op.emit(Pointwise("prelu"), data, slope)
    if result.fact.shape is not None and result.fact.shape != op.shape(data):
        op.scope.same_shape(op.shape(data), op.shape(result), "input and its product with alpha")
    return result


@numeric("ADD_N")
def add_n(op: Lowering) -> Ref:
    _require_one_shape(op, op.inputs())
    return op.emit(Pointwise("add", broadcasts=False), *op.inputs())


def _require_one_shape(op: Lowering, refs: list[Ref]) -> None:
    """Refuses a scalar beside a tensor. `Pointwise` allows that, and these kernels do not."""
    shapes = [ref.fact.shape for ref in refs if ref.fact.shape is not None]
    if () in shapes:
        op.scope.same_shape(max(shapes, key=len), ())


@numeric("SELECT", rescales=())
def select(op: Lowering) -> Ref:
    """A condition that is a vector picks whole rows."""
    condition, yes, no = op.inputs(3)
    if all(ref.fact.size == 1 for ref in (condition, yes, no)):
        return op.emit(Pointwise("where"), condition, yes, no)
    _require_one_shape(op, [yes, no])
    if len(condition.fact.shape or ()) != 1 or op.rank(yes) < 2:
        return op.emit(Pointwise("where", broadcasts=False), condition, yes, no)
    shape = op.scope.same_shape(op.shape(yes), op.shape(no))
    op.scope.equal(shape[0], op.shape(condition)[0], what="rows and conditions", axis=0)
    column = op.emit(InsertAxes(range(1, len(shape))), condition)
    return op.emit(Pointwise("where"), column, yes, no)


@dialect.op("REAL", "IMAG", "COMPLEX_ABS")
def complex_part(op: Lowering) -> Ref:
    function = op.node.op.removeprefix("COMPLEX_").lower()
    return op.emit(Pointwise(function, dtype=result_dtype(op)), op.input(0))


@dialect.op("ZEROS_LIKE")
def zeros_like(op: Lowering) -> Ref:
    return filled_like(op, op.input(0), 0)


dialect.op("CAST")(cast_to_declared)


@dialect.op("BITCAST")
def bitcast(op: Lowering) -> Ref:
    return op.emit(Bitcast(result_dtype(op), op.input(0).fact.dtype), op.input(0))


@numeric("QUANTIZE")
def quantize(op: Lowering) -> Ref:
    return quantized(op, op.input(0))


@numeric("DEQUANTIZE")
def dequantize(op: Lowering) -> Ref:
    data, dtype = op.input(0), result_dtype(op)
    if data.fact.dtype == dtype:
        return data
    return op.emit(Cast(dtype) if "float" in (data.fact.dtype or "") else Dequantize(dtype), data)


@dialect.op("DENSIFY")
def densify(op: Lowering) -> Ref:
    """A sparse constant is read as the dense one that it stands for."""
    return op.emit(Copy(), op.input(0))


@numeric(*_REDUCTIONS)
def reduce(op: Lowering) -> Ref:
    (data, axes), keep = op.inputs(2), op.attr("keep_dims", False)
    if depends_on_data(op, axes):
        return op.vague(axes, data.fact.dtype, op.rank(data) if keep else None)
    given = [] if data.fact.shape == () else op.ints(axes)  # LiteRT ignores a scalar's axes
    if data.fact.shape is not None:  # an axis may be named twice
        given = sorted(set(op.scope.axes(given, op.rank(data))))
    function = _REDUCTIONS[op.node.op]
    if function == "prod" and result_coding(op) and result_dtype(op) in ("int8", "int16"):
        function = "fixed_point_prod"  # it rounds at each factor, and wraps where that overflows
    return op.emit(Reduce(function, given, keep), data)


@dialect.op("ARG_MAX", "ARG_MIN")
def arg_extreme(op: Lowering) -> Ref:
    (data, axis), dtype = op.inputs(2), index_dtype(op, "output_type")
    if depends_on_data(op, axis):
        return op.vague(axis, dtype, max(op.rank(data) - 1, 0))
    function = op.node.op.replace("_", "").lower()
    return op.emit(Reduce(function, [op.integer(axis)], dtype=dtype), data)


@numeric("CUMSUM")
def cumsum(op: Lowering) -> Ref:
    data, axis = op.inputs(2)
    if depends_on_data(op, axis):
        return op.shaped("cumsum", "...; * -> ...")[0]
    exclusive, reverse = op.attr("exclusive", False), op.attr("reverse", False)
    return op.emit(Cumulative("sum", op.integer(axis), exclusive, reverse), data)


@numeric("SOFTMAX", "LOG_SOFTMAX")
def softmax(op: Lowering) -> Ref:
    data, beta = op.input(0), op.attr("beta", 1.0)
    if beta != 1:
        data = op.emit(Pointwise("mul"), data, op.literal(beta, "float32"))
    return op.emit(Softmax([-1], log=op.node.op == "LOG_SOFTMAX"), data)


@numeric("L2_NORMALIZATION")
def l2_normalization(op: Lowering) -> Ref:
    # The kernel keeps the norm itself from falling below 1e-6.
    return activated(op, op.emit(Norm("l2", [-1], 1e-12), op.input(0)))


@numeric("BATCH_MATMUL")
def batch_matmul(op: Lowering) -> Ref:
    operands = op.inputs(2)
    for operand in operands:
        require_min_rank(op, operand, 2, "operand")
    # Two int8 operands may give their int32 sums.
    dtype = "int32" if result_dtype(op) == "int32" else None
    return op.emit(MatMul(op.attr("adj_x", False), op.attr("adj_y", False), dtype), *operands)


@numeric("FULLY_CONNECTED")
def fully_connected(op: Lowering) -> Ref:
    data, weights = op.inputs(2)
    columns = op.scope.shape(op.fact(weights), 2, "weights")[1]
    if op.node.attributes.get("weights_format") == "DEFAULT":
        op.ignore("weights_format")
    if not op.attr("keep_num_dims", False):
        data = _in_rows(op, data, columns)
    product = op.emit(MatMul(transpose_right=True), data, weights)
    return activated(op, biased(op, product, 2))


def _in_rows(op: Lowering, data: Ref, columns: Dim) -> Ref:
    """The kernel cuts its input into rows whatever its shape, and drops what is left over."""
    shape = op.fact(data).shape
    if shape is not None and len(shape) > 1 and shape[-1] == columns:
        return data if len(shape) == 2 else op.emit(Flatten(0, -2), data)
    if shape is not None and dims.least(columns) > 0:
        size = dims.product(shape)
        if dims.least(spare := size % columns) > 0:
            message = (
                f"its input's {size} elements do not fill whole rows of {columns}, which its "
                f"weights take; LiteRT's own kernel silently drops the last {spare}"
            )
            op.scope.report("dropped-elements", "warning", message)
            flat = op.emit(Flatten(0, -1), data)
            data = op.emit(Crop(), flat, op.literal([0]), op.literal([size - spare]))
    return reshaped(op, data, [-1, columns])
