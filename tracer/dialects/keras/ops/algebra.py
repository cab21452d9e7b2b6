"""Products and factorisations."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer.dialects.idioms.arithmetic import conjugated
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.keras.ops.binding import function, ops, shaped
from tracer.dialects.keras.ops.shapes import flat
from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.keras.table import as_list, give_up_as_custom
from tracer.dialects.lowering import Lowering
from tracer.meanings.algebra import linear_algebra, numpy_values
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.products import Einsum, MatMul, tensordot_equation
from tracer.steps.record import Ref

_SQUARE = "..., n, n"

shaped(
    ops("Cholesky CholeskyInverse MatrixPower") + " tf.linalg.cholesky tf.linalg.inv(x|input)",
    f"{_SQUARE} -> {_SQUARE}",
)
shaped("ops.Inv(x)", f"{_SQUARE} -> {_SQUARE}", values=partial(linear_algebra, "inv", False))
shaped(
    "ops.Det tf.linalg.det(x|input)",
    f"{_SQUARE} -> ...",
    values=partial(linear_algebra, "det", False),
)
shaped("ops.Logdet(x)", f"{_SQUARE} -> ...")
shaped("ops.Slogdet(x)", f"{_SQUARE} -> ...; ...", values=partial(linear_algebra, "slogdet", False))
shaped("ops.Eigh(x)", f"{_SQUARE} -> ..., n; {_SQUARE}")
shaped("ops.Eig(x)", f"{_SQUARE} -> ..., n; {_SQUARE}", "complex64")
shaped("ops.LuFactor(x)", "..., m, n -> ..., m, n; ..., min(m, n)", 0, "int32")
shaped("ops.MatrixRank(x)", "..., m, n -> ...", "int32")
shaped("tf.linalg.trace(x)", "..., m, n -> ...")
shaped("ops.Pinv(x)", "..., m, n -> ..., n, m")
shaped("ops.Lstsq(a b)", "m, n; m, ... -> n, ...")
shaped("ops.Solve ops.SolveTriangular(a b)", "*; ... -> ...")
shaped("ops.CDist(x y)", "*batch, m, d; *batch, n, d -> *batch, m, n", floats=True)
shaped("ops.ViewAsReal(x)", "... -> ..., 2", "float32")
shaped("ops.ViewAsComplex(x)", "..., 2 -> ...", "complex64")


@function(
    "ops.Matmul tf.linalg.matmul(x1|a x2|b transpose_a=false transpose_b=false "
    "adjoint_a=false adjoint_b=false)"
)
def matmul(op: Lowering, left: Any, right: Any, *flags: bool) -> Ref:
    meaning = MatMul(flags[0] or flags[2], flags[1] or flags[3])
    factors = zip(promoted(op, [left, right]), flags[2:])
    return op.emit(meaning, *[conjugated(op, one) if adjoint else one for one, adjoint in factors])


@function("ops.Einsum(subscripts *operands)", "tf.einsum(equation *inputs)")
def einsum(op: Lowering, equation: str, operands: list[Any]) -> Ref:
    if not operands:  # Keras 2 writes only the first positional argument
        give_up_as_custom(op)
    return op.emit(Einsum(equation), *promoted(op, operands))


@function("ops.Tensordot tf.tensordot(x1|a x2|b axes=2)")
def tensordot(op: Lowering, left: Any, right: Any, axes: Any) -> Ref:
    parts = promoted(op, [left, right])
    ranks = [op.rank(part) for part in parts]
    if isinstance(axes, int):
        axes = [list(range(-axes, 0)), list(range(axes))]
    summed = [op.scope.axes(as_list(side), rank) for side, rank in zip(axes, ranks)]
    return op.emit(Einsum(tensordot_equation(ranks, *summed), broadcasts=False), *parts)


@function("ops.Dot ops.Inner(x1 x2)")
def dot(op: Lowering, *values: Any) -> Ref:
    left, right = promoted(op, values)
    if not op.rank(left) or not op.rank(right):
        return op.emit(Pointwise("mul"), left, right)
    axis = -2 if op.name == "ops.Dot" and op.rank(right) > 1 else -1
    return tensordot(op, left, right, [-1, axis])


@function("ops.Outer ops.Vdot(x1 x2)")
def flat_product(op: Lowering, *values: Any) -> Ref:
    left, right = (flat(op, part) for part in promoted(op, values))
    return tensordot(op, left, right, int(op.name == "ops.Vdot"))


@function("ops.Kron(x1 x2)")
def kron(op: Lowering, *values: Any) -> list[Ref]:
    parts = promoted(op, values)
    rank = max(map(op.rank, parts))
    left, right = ((1,) * (rank - op.rank(part)) + op.shape(part) for part in parts)
    shape = tuple([a * b for a, b in zip(left, right)])
    return with_shapes(op, "kron", shape, operands=parts, values=partial(numpy_values, "kron", ()))


@function('ops.Qr(x! mode="reduced")')
def qr(op: Lowering, data: Ref, mode: str) -> list[Ref]:
    inner = "min(m, n)" if mode == "reduced" else "m"
    return op.shaped("qr", f"..., m, n -> ..., m, {inner}; ..., {inner}, n", data)


@function("ops.SVD(x! full_matrices=true compute_uv=true)")
def svd(op: Lowering, data: Ref, is_full: bool, has_vectors: bool) -> list[Ref]:
    left, right = ("m", "n") if is_full else ("min(m, n)",) * 2
    values = "..., min(m, n)"
    results = f"..., m, {left}; {values}; ..., {right}, n" if has_vectors else values
    return op.shaped("svd", f"..., m, n -> {results}", data)


@function("ops.Vander(x! N=null)")
def vander(op: Lowering, data: Ref, columns: int | None) -> list[Ref]:
    return op.shaped("vander", f"n -> n, {'n' if columns is None else int(columns)}", data)


@function("ops.Histogram(x! bins=10)")
def histogram(op: Lowering, data: Ref, bins: Any) -> list[Ref]:
    sizes = {"bins": bins if isinstance(bins, int) else op.shape(tensor(op, bins), 1)[0] - 1}
    return op.shaped("histogram", "* -> bins; bins + 1", data, dtypes=[None], sizes=sizes)


@function("ops.Correlate(x1 x2 mode)")
def correlate(op: Lowering, first: Any, second: Any, mode: str) -> list[Ref]:
    length = {"full": "m + n - 1", "same": "max(m, n)"}.get(mode, "max(m, n) - min(m, n) + 1")
    return op.shaped("correlate", f"m; n -> {length}", *promoted(op, [first, second], "float32"))
