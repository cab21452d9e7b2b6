"""Linear algebra beyond products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from tracer import dims
from tracer.dialects.aten.promotion import apply, real_of, widened
from tracer.dialects.aten.reductions import reduced, vector_norm
from tracer.dialects.aten.slicing import diagonal
from tracer.dialects.aten.table import cast, rule, shaped
from tracer.dialects.aten.views import with_leading_ones
from tracer.dialects.idioms.arithmetic import conjugated
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.meanings.algebra import linear_algebra
from tracer.meanings.meaning import Array
from tracer.meanings.products import MatMul
from tracer.steps.record import Ref


def _on_matrix(function: str, matrix: Array, *_outs: Array) -> Any:
    return linear_algebra(function, False, matrix)


shaped("inverse linalg_inv", "..., N, N -> ..., N, N", values=partial(_on_matrix, "inv"))
shaped("det linalg_det", "..., N, N -> ...", values=partial(_on_matrix, "det"))
shaped(
    "cholesky linalg_cholesky cholesky_inverse matrix_exp linalg_matrix_exp "
    "matrix_power linalg_matrix_power",
    "..., N, N -> ..., N, N",
)
shaped("linalg_inv_ex linalg_cholesky_ex", "..., N, N -> ..., N, N; ...", 0, "int32")
shaped("logdet", "..., N, N -> ...")
shaped("pinverse linalg_pinv", "..., M, N -> ..., N, M")
shaped("pdist _pdist_forward", "N, M -> N*(N - 1)//2")
shaped("renorm embedding_renorm", "... -> ...")
shaped("frexp", "... -> ...; ...", 0, "int32")
shaped("linalg_matrix_rank", "..., M, N -> ...", "int64")
shaped("linalg_lu_factor", "..., M, N -> ..., M, N; ..., min(M, N)", 0, "int32")


@rule("slogdet linalg_slogdet")
def signed_log_det(op: Lowering, x: Ref) -> list[Ref]:
    dtypes, values = (0, real_of(x.fact.dtype)), partial(_on_matrix, "slogdet")
    return op.shaped("slogdet", "..., N, N -> ...; ...", dtypes=dtypes, values=values)


@rule("linalg_eigh linalg_eigvalsh")
def eigen(op: Lowering, x: Ref) -> list[Ref]:
    return op.shaped("eigh", "..., N, N -> ..., N; ..., N, N", dtypes=(real_of(x.fact.dtype), 0))


@rule("linalg_svd linalg_svdvals")
def svd(op: Lowering, x: Ref, full_matrices: bool = True) -> list[Ref]:
    left, right = ("M", "N") if full_matrices else ("min(M, N)", "min(M, N)")
    signature = f"..., M, N -> ..., M, {left}; ..., min(M, N); ..., {right}, N"
    results = op.shaped("svd", signature, dtypes=(0, real_of(x.fact.dtype), 0))
    return results if op.name == "linalg_svd" else results[1:2]


@rule("linalg_qr")
def qr(op: Lowering, mode: str = "reduced") -> list[Ref]:
    inner = "M" if mode == "complete" else "min(M, N)"
    basis = "0" if mode == "r" else f"..., M, {inner}"
    return op.shaped("qr", f"..., M, N -> {basis}; ..., {inner}, N")


@rule("linalg_solve linalg_solve_triangular")
def solve(op: Lowering, x: Ref, B: Ref) -> list[Ref]:
    matrices, sides = op.shape(x, max(op.rank(x), 2)), op.shape(B)
    is_vector = op.name == "linalg_solve" and (len(sides) == 1 or sides == matrices[:-1])
    own = 1 if is_vector else 2
    return with_shapes(
        op, op.name, op.scope.broadcast([matrices[:-2], sides[:-own]]) + sides[-own:]
    )


@rule("cross linalg_cross")
def cross(op: Lowering, x: Ref, other: Ref, dim: int | None = None) -> list[Ref]:
    shape = op.scope.broadcast([op.shape(x), op.shape(other)])
    if dim is not None or op.name == "linalg_cross":
        axis = op.scope.axis(-1 if dim is None else dim, len(shape))
        op.scope.equal(shape[axis], 3, what="vectors and the three dimensions of space")
    return with_shapes(
        op, "cross", shape, operands=[x, other], values=partial(_cross, op.name, dim)
    )


def _cross(name: str, dim: int | None, left: Array, right: Array) -> Array:
    import numpy as np

    usual = -1 if name == "linalg_cross" else left.shape.index(3)
    return np.cross(left, right, axis=usual if dim is None else dim)


@rule("linalg_vecdot vdot")
def dot_along(op: Lowering, dim: int = -1) -> Ref:
    first, second = op.inputs(2)
    product = apply(op, "mul", conjugated(op, first), second)
    return reduced(op, "sum", product, dim if op.rank(product) > 1 else None)


@rule("linalg_multi_dot")
def multi_dot(op: Lowering, tensors: Sequence[Ref]) -> Ref:
    return reduce(lambda left, right: op.emit(MatMul(), left, right), tensors)


@rule("dist")
def distance(op: Lowering, x: Ref, other: Ref, p: float = 2) -> Ref:
    return vector_norm(op, apply(op, "sub", x, other), p)


@rule("trace")
def trace(op: Lowering, x: Ref) -> Ref:
    op.shape(x, 2)
    return reduced(op, "sum", cast(op, diagonal(op, x), widened(x.fact.dtype)), None)


@rule("kron")
def kronecker(op: Lowering, x: Ref, other: Ref) -> Ref:
    rank = max(op.rank(x), op.rank(other))
    outer, inner = (op.shape(with_leading_ones(op, one, rank)) for one in (x, other))
    coarse = reshaped(op, x, [n for size in outer for n in (size, 1)])
    fine = reshaped(op, other, [n for size in inner for n in (1, size)])
    shape = [dims.product(pair) for pair in zip(outer, inner)]
    return reshaped(op, apply(op, "mul", coarse, fine), shape)
