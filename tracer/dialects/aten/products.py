"""Matrix products, distances and embeddings."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.promotion import apply, result_type, scaled, widened
from tracer.dialects.aten.reductions import reduced, vector_norm
from tracer.dialects.aten.table import Scalar, cast, rule
from tracer.dialects.aten.views import broadcast_all, unsqueeze
from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.indexing import Gather
from tracer.meanings.products import Einsum, MatMul, tensordot_equation
from tracer.steps.record import Ref

# The ranks of the two factors, for the ops that require certain ones.
_RANKS = {
    **dict.fromkeys(("mm", "addmm", "_int_mm"), (2, 2)),
    **dict.fromkeys(("bmm", "baddbmm", "addbmm"), (3, 3)),
    **dict.fromkeys(("mv", "addmv"), (2, 1)),
    "dot": (1, 1),
}


def _product(op: Lowering, left: Ref, right: Ref, dtype: str | None = None) -> Ref:
    if op.name in _RANKS:
        first, second = map(op.shape, (left, right), _RANKS[op.name])
        op.scope.same_shape(first[:-2], second[:-2], "batches")
    return op.emit(MatMul(dtype=dtype), left, right)


@rule("matmul linalg_matmul mm bmm mv dot _int_mm")
def matmul(op: Lowering, out_dtype: str | None = None) -> Ref:
    left, right = op.inputs(2)
    return _product(op, left, right, "int32" if op.name == "_int_mm" else out_dtype)


@rule("addmm baddbmm addbmm addmv addr")
def add_product(
    op: Lowering, beta: Scalar = 1, alpha: Scalar = 1, out_dtype: str | None = None
) -> Ref:
    bias, left, right = op.inputs(3)
    product = outer(op, left, right) if op.name == "addr" else _product(op, left, right, out_dtype)
    product = scaled(op, reduced(op, "sum", product, 0) if op.name == "addbmm" else product, alpha)
    if bias.fact.shape is not None and product.fact.shape is not None:
        op.scope.broadcast_to(op.shape(bias), op.shape(product), "bias")
    return product if beta == 0 else apply(op, "add", product, scaled(op, bias, beta))


@rule("linear")
def linear(op: Lowering, x: Ref, weight: Ref, bias: Ref | None = None) -> Ref:
    product = op.emit(MatMul(transpose_right=True), x, weight)
    if bias and len(bias.fact.shape or ()) == 1 and bias.fact.size != 1:
        return op.emit(PerChannel("add", -1), product, bias)
    return apply(op, "add", product, bias) if bias else product


@rule("bilinear")
def bilinear(op: Lowering, input1: Ref, input2: Ref, weight: Ref, bias: Ref | None = None) -> Ref:
    product = op.emit(Einsum("...i,oij,...j->...o", broadcasts=False), input1, weight, input2)
    return biased(op, product, bias)


@rule("outer ger")
def outer(op: Lowering, x: Ref, vec2: Ref) -> Ref:
    op.shape(x, 1)
    op.shape(vec2, 1)
    return apply(op, "mul", unsqueeze(op, x, 1), vec2)


@rule("einsum")
def einsum(op: Lowering, equation: str, tensors: Sequence[Ref]) -> Ref:
    op.ignore("path")
    inputs, arrow, output = equation.partition("->")
    if len(tensors) == 1 and arrow and any(c.isalpha() for c in {*inputs} - {*output}):
        tensors = [cast(op, tensors[0], widened(tensors[0].fact.dtype))]
    if not arrow or "..." in output or "..." not in inputs:
        return op.emit(Einsum(equation), *tensors)
    # Unlike NumPy, PyTorch sums over an ellipsis that the result leaves out.
    kept = op.emit(Einsum(f"{inputs}->...{output}"), *tensors)
    extra = op.rank(kept) - len(output.replace(" ", ""))
    return reduced(op, "sum", kept, list(range(extra))) if extra else kept


@rule("tensordot")
def tensordot(
    op: Lowering, x: Ref, other: Ref, dims_self: Sequence[int], dims_other: Sequence[int]
) -> Ref:
    ranks = op.rank(x), op.rank(other)
    summed = map(op.scope.axes, (dims_self, dims_other), ranks)
    return op.emit(Einsum(tensordot_equation(ranks, *summed)), x, other)


@rule("inner")
def inner(op: Lowering, x: Ref, other: Ref) -> Ref:
    if not op.rank(x) or not op.rank(other):
        return apply(op, "mul", x, other)
    return tensordot(op, x, other, [-1], [-1])


@rule("cosine_similarity")
def cosine_similarity(op: Lowering, x1: Ref, x2: Ref, dim: int = 1, eps: float = 1e-8) -> Ref:
    units = [
        apply(op, "div", one, apply(op, "max", reduced(op, "l2", one, dim, True), eps))
        for one in broadcast_all(op, [cast(op, ref, result_type([x1, x2])) for ref in (x1, x2)])
    ]
    return reduced(op, "sum", apply(op, "mul", *units), dim)


@rule("pairwise_distance")
def pairwise_distance(
    op: Lowering, x1: Ref, x2: Ref, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> Ref:
    return vector_norm(op, apply(op, "add", apply(op, "sub", x1, x2), eps), p, -1, keepdim)


@rule("cdist _cdist_forward _euclidean_dist")
def distances(op: Lowering, x1: Ref, x2: Ref, p: float = 2) -> Ref:
    op.ignore("compute_mode")
    op.scope.equal(op.shape(x1)[-1], op.shape(x2)[-1], "contraction")
    return vector_norm(op, apply(op, "sub", unsqueeze(op, x1, -2), unsqueeze(op, x2, -3)), p, -1)


@rule("embedding")
def embedding(op: Lowering, weight: Ref, indices: Ref) -> Ref:
    op.ignore("padding_idx")
    op.shape(weight, 2)
    return op.emit(Gather(), weight, indices)
