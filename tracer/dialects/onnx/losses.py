"""The losses of classifiers."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref


@dialect.op("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(op: Lowering) -> list[Ref]:
    scores, labels = op.inputs(2)
    if op.name == "SoftmaxCrossEntropyLoss":
        scores = op.emit(Softmax([1], log=True), scores)
    reduction = op.attr("reduction", "mean")
    signature = f"N, C, ...; N, ...; C -> {'N, ...' if reduction == 'none' else '()'}"
    values = partial(_log_likelihood_loss, reduction, op.attr("ignore_index", None))
    operands = scores, labels, op.optional(2)
    return [*op.shaped("log_likelihood_loss", signature, *operands, values=values), scores]


def _log_likelihood_loss(
    reduction: str, ignored: int | None, scores: Array, labels: Array, by_class: Array | None = None
) -> Any:
    import numpy as np

    counts = labels != ignored
    classes = np.where(counts, labels, 0)
    if classes.min(initial=0) < 0:
        raise IndexError("a label is negative")
    weights = counts * (1 if by_class is None else by_class[classes])
    picked = np.take_along_axis(scores, classes[:, None], 1)[:, 0]
    losses = np.where(counts, -picked * weights, 0)
    if reduction == "none":
        return losses
    return losses.sum() / (weights.sum() if reduction == "mean" else 1)
