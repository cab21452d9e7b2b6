"""Losses, and the gradients that Core ATen has ops for."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.promotion import apply, floating, real_of, result_type, where
from tracer.dialects.aten.reductions import reduced
from tracer.dialects.aten.table import Scalar, Sizes, rule, shaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

_NONE, _MEAN = 0, 1  # reductions; any other is a sum

shaped(
    "avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward "
    "max_pool2d_with_indices_backward _softmax_backward_data _log_softmax_backward_data",
    "*; ... -> ...",
)


@rule("threshold_backward")
def threshold_gradient(op: Lowering, grad_output: Ref, x: Ref, threshold: Scalar) -> Ref:
    is_cut = apply(op, "less_equal", x, threshold)
    return where(op, is_cut, 0, grad_output, result_type([grad_output, x]))


@rule("mse_loss l1_loss")
def distance_loss(op: Lowering, x: Ref, target: Ref, reduction: int = _MEAN) -> Ref:
    gaps, function = apply(op, "sub", x, target), "square" if op.name == "mse_loss" else "abs"
    losses = op.emit(Pointwise(function, dtype=real_of(gaps.fact.dtype)), gaps)
    if reduction == _NONE:
        return losses
    return reduced(op, "mean" if reduction == _MEAN else "sum", losses, None)


@rule(
    "smooth_l1_loss huber_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits "
    "soft_margin_loss hinge_embedding_loss poisson_nll_loss"
)
def pointwise_loss(op: Lowering, x: Ref, target: Ref, reduction: int = _MEAN) -> list[Ref]:
    shape = op.scope.broadcast([op.shape(x), op.shape(target)])
    dtype = x.fact.dtype if "hinge" in op.name else floating(result_type([x, target]))
    return with_shapes(op, op.name, shape if reduction == _NONE else (), dtypes=[dtype])


@rule("cross_entropy_loss nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward")
def class_loss(op: Lowering, x: Ref, target: Ref, reduction: int = _MEAN) -> list[Ref]:
    scores = op.shape(x)
    shape = scores[:1] + scores[2:] if len(scores) > 1 else ()
    if len(scores) > 1:
        wanted = scores if op.rank(target) == len(scores) else shape
        op.scope.same_shape(wanted, op.shape(target), "scores and targets")
    return with_shapes(op, op.name, shape if reduction == _NONE else (), ())


def _gradients(op: Lowering, shapes: Sequence[Shape], mask: Sequence[bool]) -> list[Ref | None]:
    return [ref if wanted else None for ref, wanted in zip(with_shapes(op, op.name, *shapes), mask)]


@rule("convolution_backward")
def convolution_gradients(
    op: Lowering, grad_output: Ref, x: Ref, weight: Ref, output_mask: Sequence[bool]
) -> list[Ref | None]:
    return _gradients(op, [op.shape(x), op.shape(weight), op.shape(grad_output)[1:2]], output_mask)


@rule("native_layer_norm_backward native_group_norm_backward")
def norm_gradients(
    op: Lowering, x: Ref, output_mask: Sequence[bool], normalized_shape: Sizes = ()
) -> list[Ref | None]:
    weights = tuple(normalized_shape) or op.shape(x)[1:2]
    return _gradients(op, [op.shape(x), weights, weights], output_mask)


@rule("embedding_dense_backward")
def embedding_gradient(op: Lowering, grad_output: Ref, num_weights: Dim) -> list[Ref]:
    return with_shapes(op, op.name, (num_weights, *op.shape(grad_output)[-1:]))
