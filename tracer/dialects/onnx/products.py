"""Matrix products."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import apply_one_way, dialect
from tracer.meanings.meaning import Array
from tracer.meanings.products import Einsum, MatMul
from tracer.steps.record import Ref

_PLAIN = MatMul()


def _determinant(matrices: Array) -> Any:
    import numpy as np

    return np.linalg.det(matrices)


dialect.shaped("Det", "..., M, M -> ...", values=_determinant)


@dialect.op("MatMul")
def matmul(op: Lowering) -> Ref:
    return op.emit(_PLAIN, *op.inputs(2))


@dialect.op("Gemm")
def gemm(op: Lowering) -> Ref:
    left, right = op.input(0), with_rank(op, op.input(1), 2)
    if op.node.version < 29:  # later versions take any batch axes, as a dense layer does
        left = with_rank(op, left, 2)
    meaning = MatMul(bool(op.attr("transA", 0)), bool(op.attr("transB", 0)))
    result = scaled(op, op.emit(meaning, left, right), op.attr("alpha", 1.0))
    bias, beta = op.optional(2), op.attr("beta", 1.0)
    op.ignore("broadcast")
    if bias is None or beta == 0:
        return result
    return apply_one_way(op, "add", "bias", result, scaled(op, bias, beta))


@dialect.op("Einsum")
def einsum(op: Lowering) -> Ref:
    return op.emit(Einsum(op.attr("equation")), *op.inputs())


@dialect.op("GroupedMatMul")
def grouped_matmul(op: Lowering) -> list[Ref]:
    weights = "G, N, K" if op.attr("transB", 0) else "G, K, N"
    signature = f"M, K; {weights}; M, S; G, N -> M, S, N"
    values = partial(_grouped_matmul_values, bool(op.attr("transB", 0)))
    return op.shaped("grouped_matmul", signature, cost="M*S*K*N", values=values)


def _grouped_matmul_values(
    is_transposed: bool, rows: Array, matrices: Array, chosen: Array, bias: Array | None = None
) -> Array:
    import numpy as np

    matrices = matrices.swapaxes(1, 2) if is_transposed else matrices
    made = np.zeros((*chosen.shape, matrices.shape[2]), rows.dtype)
    for group in np.unique(chosen):
        row, place = np.nonzero(chosen == group)
        made[row, place] = rows[row] @ matrices[group] + (0 if bias is None else bias[group])
    return made
