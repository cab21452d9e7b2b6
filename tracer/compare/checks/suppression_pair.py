"""Checks a pair of non-maximum suppressions, which each runtime defines a little differently.

A random probe may have no two boxes whose overlap lies between two thresholds. So the settings are
compared directly, each as far as it can affect these operands.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import inf, isclose

import numpy as np

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.conditions import UsualBoxes
from tracer.compare.details import ChangedSetting
from tracer.compare.faults.blame import FaultFinder
from tracer.compare.probing.probes import with_rows
from tracer.compare.probing.questions import Question, TensorLink, unchanged
from tracer.compare.proof.sized_proof import SizedProof
from tracer.compare.record import Reason
from tracer.compare.thresholds import CONSTANT_TOLERANCE, ENDLESS_SIZE, HALF_TOLERANCE, NO_LIMIT
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

_NUMBERS = ("most", "overlap", "score", "sigma")  # the operands after the boxes and the scores


def check_suppression(finder: FaultFinder, proved: SizedProof, ours: Step, theirs: Step) -> None:
    ledger = finder.ledger
    entry = ledger.claim([ours], [theirs])
    questions = [_boxes(finder, ours, theirs), Question(ours.operands[1], theirs.operands[1])]
    numbers: dict[str, tuple[float, float]] = {}
    for name, *refs in zip(_NUMBERS, ours.operands[2:], theirs.operands[2:]):
        sides = [*zip(ledger.flows, refs)]
        arrays = [None if ref in flow.data else flow.constants[ref].array for flow, ref in sides]
        if arrays[0] is not None and arrays[1] is not None:
            numbers[name] = arrays[0].item(), arrays[1].item()
        elif any(ref in flow.data for flow, ref in sides):
            questions.append(Question(refs[0], refs[1], np.ravel, np.ravel))
        else:
            entry.doubts.append(Reason("absent"))
    for question in questions:
        finder.matcher.advance(question.before, question.after)
        ledger.join(
            entry, finder.account_for(question, finder.tester.answer(question), [ours, theirs])
        )
    for what, before, after in _changes(finder, proved, ours, theirs, numbers):
        changed = ChangedSetting(f"nms {what}", before, after)
        entry.faults.append(Reason.between("attribute", ours, theirs, changed))
    for left, right in zip(ours.results, theirs.results):
        _tie(finder, left, right)


def _suppression(op: Step) -> NonMaxSuppression:
    assert isinstance(op.meaning, NonMaxSuppression)
    return op.meaning


def _boxes(finder: FaultFinder, ours: Step, theirs: Step) -> Question:
    """The question whether both get the same boxes.

    Overlaps stay the same if x and y are swapped, or if a box is given by its centre.
    """
    refs = ours.operands[0], theirs.operands[0]
    forms = [_suppression(op).boxes for op in (ours, theirs)]
    old, new = (
        _corners if form == "centers" and len({*forms}) > 1 else unchanged for form in forms
    )
    plain = Question(*refs, old, new)
    swapped = Question(*refs, lambda boxes: old(boxes)[..., [1, 0, 3, 2]], new)
    finder.matcher.advance(*refs)
    if "overlaps" in forms or finder.tester.answer(plain).status == "same":
        return plain
    return swapped if finder.tester.answer(swapped).status == "same" else plain


def _corners(boxes: Array) -> Array:
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def _changes(
    finder: FaultFinder,
    proved: SizedProof,
    ours: Step,
    theirs: Step,
    numbers: dict[str, tuple[float, float]],
) -> Iterator[tuple[str, float, float]]:
    old, new = _suppression(ours), _suppression(theirs)
    conditions, scores = finder.ledger.conditions, ours.operands[1]
    images, classes, boxes = proved.stated(scores).shape or (None, None, None)
    is_half = "float16" in (scores.fact.dtype, theirs.operands[1].fact.dtype)
    for name, (before, after) in numbers.items():
        tolerance = 0 if name == "most" else HALF_TOLERANCE if is_half else CONSTANT_TOLERANCE
        least, most = sorted((before, after))
        if isclose(before, after, rel_tol=tolerance) or (name == "score" and most < -NO_LIMIT):
            continue
        if name == "most" and least >= (boxes if isinstance(boxes, int) else ENDLESS_SIZE):
            continue
        probe = finder.tester.before.value(scores) if name == "score" else None
        if probe is not None and most <= 0 <= probe.min(initial=inf):
            conditions.append(UsualBoxes("scores"))
        else:
            yield name, before, after
    if old.sorts_all != new.sorts_all and (images, classes) != (1, 1):
        yield "order", old.sorts_all, new.sorts_all
    has_soft_limit = numbers.get("sigma") != (0, 0) and numbers.get("overlap", (0,))[0] < 1
    if old.soft_has_limit != new.soft_has_limit and has_soft_limit:
        yield "soft", old.soft_has_limit, new.soft_has_limit
    if old.drops_at_limit != new.drops_at_limit and numbers.get("overlap") == (0, 0):
        yield "apart", old.drops_at_limit, new.drops_at_limit
    quirks = [
        (one.drops_at_limit, one.requeues, one.empty_pairs_are_nan, one.boxes == "ordered")
        for one in (old, new)
    ]
    if quirks[0] != quirks[1]:
        conditions.append(UsualBoxes("boxes"))


def _tie(finder: FaultFinder, ours: Ref, theirs: Ref) -> None:
    """Makes AFTER's result from BEFORE's. Either may be padded with zeros."""
    if ours.fact.size is None or theirs.fact.size is None:
        if ours.fact.size != theirs.fact.size:
            return
        finder.matcher.tie(theirs, TensorLink(ours))
    else:
        shape = theirs.fact.sizes
        way = as_is(shape, shape) if ours.fact.shape == shape else None
        finder.matcher.tie(theirs, TensorLink(ours, partial(_fitted, theirs)), way)
    finder.tester.after.sources.add(theirs)


def _fitted(ref: Ref, array: Array) -> Array:
    array = with_rows(array, ref.fact.sizes[0]) if array.ndim else array
    return array.astype(numpy_dtype(ref.fact.dtype)) if array.dtype.kind in "iu" else array
