"""Matrix products and look-ups."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.activations import activated
from tracer.dialects.ncnn.table import (
    at_rank,
    blob,
    blobs,
    dialect,
    real_input,
    stored,
    weight,
    with_bias,
)
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes, Transpose
from tracer.steps.record import Ref


def dense(op: Lowering, data: Ref, kernel: Ref) -> Ref:
    """Flattens the data, and multiplies it by a kernel that has a row for each output."""
    kernel = kernel if op.rank(kernel) == 2 else op.emit(Flatten(1), kernel)
    row = reshaped(op, data, [1, -1])
    return op.emit(DropAxes([0]), op.emit(MatMul(transpose_right=True), row, kernel))


@dialect.op("InnerProduct")
def inner_product(op: Lowering) -> Ref:
    data, kernel, outputs = real_input(op), weight(op, "weight"), op.attr("num_output")
    if op.rank(kernel) == 1:
        op.invalid(f"its {kernel.fact.size} weights do not make {outputs} rows")
    shape, width = op.shape(data), op.shape(kernel)[1]
    # A matrix whose width matches the kernel is multiplied row by row. Anything else is flattened.
    gap = shape[-1] - width
    if len(shape) == 2 and (gap == 0 or (shape[0] == 1 and not isinstance(gap, int))):
        result = op.emit(MatMul(transpose_right=True), data, kernel)
    elif len(shape) == 2 and dims.least(gap) <= 0 <= dims.greatest(gap):
        cause = op.scope.cause(dims.CauseKind.UNTRACKED, "its rank depends on the input's width")
        return op.stated(Fact("float32", None, None, cause))[0]
    elif (size := op.fact(data).size) and isinstance(width, int) and size < width:
        message = (
            f"its input has {size:,} elements and its weights are for {width:,}; "
            "ncnn silently ignores the other weights"
        )
        op.scope.report("dropped-elements", "warning", message)
        (result,) = with_shapes(op, "partial_dense", [outputs], dtypes=["float32"], cost="?")
    else:
        result = dense(op, data, kernel)
    return activated(op, with_bias(op, result, -1))


@dialect.op("Gemm")
def gemm(op: Lowering) -> Ref:
    op.ignore(*[f"constant{name}" for name in (*"ABMNK", "_broadcast_type_C")])
    is_fixed = [bool(stored(op, name)) for name in "AB"]
    given = iter(blobs(op, is_fixed.count(False)))
    swaps = bool(op.attr("transA", 0)), bool(op.attr("transB", 0))
    left = weight(op, "A", int(swaps[0])) if is_fixed[0] else _matrix(op, next(given))
    right = weight(op, "B") if is_fixed[1] else _matrix(op, next(given))
    result = op.emit(MatMul(*swaps), left, right)
    addend = (stored(op, "C") and weight(op, "C")) if op.attr("constantC", 0) else next(given, None)
    beta = op.attr("beta", 1.0)
    if addend:
        result = _added(op, result, scaled(op, addend, beta))
    result = scaled(op, result, op.attr("alpha", 1.0))  # unlike BLAS, it scales C too
    if op.attr("output_transpose", 0):
        result = op.emit(Transpose([1, 0]), result)
    op.ignore("output_elemtype")
    return op.emit(InsertAxes([1]), result) if op.attr("output_N1M", 0) else result


def _matrix(op: Lowering, data: Ref) -> Ref:
    """A blob as a matrix. With three axes, Gemm uses the channels as the rows."""
    if len(data.fact.shape or ()) == 3:
        return op.emit(DropAxes([1]), data)
    return at_rank(op, data, 2)


def _added(op: Lowering, result: Ref, addend: Ref) -> Ref:
    (rows, columns), shape = op.shape(result), op.shape(addend)
    if shape == (columns,) or shape == (rows,):
        return op.emit(PerChannel("add", int(shape == (columns,))), result, addend)
    if len(shape) == 1 and shape != (1,) and not isinstance(rows + columns + shape[0], int):
        return op.shaped("gemm_bias", "...; * -> ...", result, addend)[0]
    op.scope.broadcast_to(shape, (rows, columns), "C")
    return op.emit(Pointwise("add"), result, addend)


@dialect.op("MatMul")
def matmul(op: Lowering) -> Ref:
    left, right = blobs(op, 2)[:2]
    is_swapped = bool(op.attr("transB", 0)) and op.rank(right) > 1
    result = op.emit(MatMul(transpose_right=is_swapped), left, right)
    return reshaped(op, result, [1]) if result.fact.shape == () else result


@dialect.op("Einsum")
def einsum(op: Lowering) -> Ref:
    equation = "".join([chr(code) if 0 < code < 128 else "?" for code in op.attr("equation")])
    if equation == "ii":
        return reshaped(op, op.emit(Einsum("ii->"), blob(op)), [1])
    operands, arrow, result = equation.partition("->")
    if not arrow or not result or not set(operands + result) <= set("ijklmnopqrstuvwx,"):
        op.invalid(f"its equation {equation!r} is not in the letters i to x, with a result")
    # ncnn takes the result's axes to be i, j, k and l in this order, whatever is written.
    return op.emit(Einsum(f"{operands}->{'ijkl'[: len(result)]}"), *blobs(op))


@dialect.op("Embed")
def embed(op: Lowering) -> Ref:
    table = weight(op, "weight")
    op.ignore("num_output", "input_dim")
    op.shape(table, 2)
    words = at_rank(op, blob(op), 1)
    return with_bias(op, op.emit(Gather(0, checked=False), table, words), 1)
