"""Non-maximum suppression, with defaults for its optional operands."""

from __future__ import annotations

from math import inf

from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.lowering import Lowering
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


def emit_nms(
    op: Lowering,
    meaning: NonMaxSuppression,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    *settings: Ref | None,
) -> list[Ref]:
    """Emits the suppression. `settings` are the overlap limit, the score threshold and sigma."""
    given = zip([*settings, None, None, None], (0.0, -inf, 0.0))
    numbers = [one or op.literal(default, "float32") for one, default in given]
    return op.emit_all(meaning, boxes, scores, most, *numbers)


def emit_single_nms(
    op: Lowering,
    meaning: NonMaxSuppression,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    *settings: Ref | None,
) -> list[Ref]:
    """Suppression for one image and one class. Results: the kept indices, scores and count."""
    boxes = op.emit(InsertAxes([0]), with_rank(op, boxes, 2))
    scores = op.emit(InsertAxes([0, 1]), with_rank(op, scores, 1))
    rows, *others = emit_nms(op, meaning, boxes, scores, most, *settings)
    return [op.emit(Gather(1), rows, op.literal(2)), *others]
