"""Non-maximum suppression with its optional operands filled in, and for a plain list of boxes."""

from __future__ import annotations

from math import inf

from tracer.dialects.idioms.operands import ranked
from tracer.dialects.lowering import Lowering
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


def suppressed(
    op: Lowering,
    meaning: NonMaxSuppression,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    *settings: Ref | None,
) -> list[Ref]:
    """`settings` are the limit of overlap, the score to exceed, and sigma."""
    given = zip([*settings, None, None, None], (0.0, -inf, 0.0))
    numbers = [one or op.literal(default, "float32") for one, default in given]
    return op.emit_all(meaning, boxes, scores, most, *numbers)


def suppressed_list(
    op: Lowering,
    meaning: NonMaxSuppression,
    boxes: Ref,
    scores: Ref,
    most: Ref,
    *settings: Ref | None,
) -> list[Ref]:
    """Of one image and one class. Results: the places of the boxes, their scores and the count."""
    boxes = op.emit(InsertAxes([0]), ranked(op, boxes, 2))
    scores = op.emit(InsertAxes([0, 1]), ranked(op, scores, 1))
    rows, *others = suppressed(op, meaning, boxes, scores, most, *settings)
    return [op.emit(Gather(1), rows, op.literal(2)), *others]
