"""Checks a pair of ops whose values are not modelled: they must be one op, on equal operands."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.details import ChangedSetting
from tracer.compare.faults.blame import FaultFinder
from tracer.compare.faults.layout import is_shuffle
from tracer.compare.faults.rare_values import changed_elements
from tracer.compare.pairing.keys import STATED, StepKeys, hashable, meaning_key, without_bodies
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.compare.record import Arrangement, Reason
from tracer.compare.regions.ledger import LedgerEntry
from tracer.compare.steps.closeness import are_equal
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import fixed_shape
from tracer.meanings.control import LoopEnd, LoopStart
from tracer.meanings.indexing import NonZero
from tracer.meanings.shape_only import Opaque, ShapeOnly, Stated
from tracer.steps.record import Step


def check_opaque(finder: FaultFinder, keys: StepKeys, ours: Step, theirs: Step) -> None:
    before, after = finder.ledger.flows
    places = (
        [ref in before.data for ref in ours.operands],
        [r in after.data for r in theirs.operands],
    )
    is_equal = meaning_key(before.trace, ours) == meaning_key(after.trace, theirs)
    is_equal |= type(ours.meaning) is type(theirs.meaning) is NonZero
    is_equal &= places[0] == places[1]
    entry = finder.ledger.claim([ours], [theirs])
    if not is_equal:
        if _are_one_op(ours, theirs) and (
            changed := _changed_attribute(finder.ledger.flows, ours, theirs)
        ):
            entry.faults.append(changed)
        else:
            entry.doubts.append(_doubt(ours, theirs))
    data = compress(ours.operands, places[0]), compress(theirs.operands, places[1])
    for left, right in zip(*data):
        found = _checked_operand(finder, Question(left, right), ours, theirs, is_equal)
        finder.ledger.join(entry, found)
    for left, right in zip(ours.operands, theirs.operands) if is_equal else ():
        if left not in before.data and keys.constant(before, left) != keys.constant(after, right):
            is_same = are_equal((before.constants, after.constants), left, right)
            if is_same is False and _are_one_op(ours, theirs):
                changed = changed_elements((before, after), ours, theirs)
                entry.faults.append(changed or Reason.between("constant", ours, theirs))
            elif not is_same:
                entry.doubts.append(_doubt(ours, theirs))
    _tie_results(finder, ours, theirs)


def _doubt(ours: Step, theirs: Step, differs: bool = False) -> Reason:
    return Reason.between("not-modelled", ours, theirs, "differs" if differs else None)


def _are_one_op(ours: Step, theirs: Step) -> bool:
    """Whether they are one native op, with a rule that reads its settings."""
    names = {(node.dialect, node.rule or node.op) for node in (ours.site.node, theirs.site.node)}
    return len(names) == 1 and not isinstance(ours.meaning, STATED)


def _checked_operand(
    finder: FaultFinder, question: Question, ours: Step, theirs: Step, is_equal: bool
) -> LedgerEntry:
    finder.matcher.advance(question.before, question.after)
    answer = finder.tester.answer(question)
    differs = is_equal and answer.status == "different" and not _may_be_reordered(ours, theirs)
    if answer.status == "same" or (differs and _shows_operands(ours) and _is_unrelated(answer)):
        return finder.account_for(question, answer, [ours, theirs])
    # Nothing is repaired, so another reader of this tensor can still show the fault.
    entry = finder.account_for(question, EqualityResult("undecided"), [ours, theirs])
    entry.doubts[:] = [
        one
        if one.before or one.after or one.kind == "absent"
        else _doubt(ours, theirs, differs=differs)
        for one in entry.doubts
    ]
    return entry


def _may_be_reordered(ours: Step, theirs: Step) -> bool:
    """Loops of two formats may carry tensors of one shape in another order."""
    is_across = ours.site.node.dialect != theirs.site.node.dialect
    kinds = {(ref.fact.dtype, ref.fact.shape) for ref in ours.results}
    is_loop = isinstance(ours.meaning, LoopStart | LoopEnd)
    return is_across and is_loop and len(kinds) < len(ours.results)


def _shows_operands(op: Step) -> bool:
    """Whether different operands are sure to give different results.

    An unknown op may hide a change: a ranking hides a scale, and a determinant two negated rows.
    """
    if isinstance(op.meaning, Stated) and op.meaning.shows_operands:
        return True
    is_unknown = isinstance(op.meaning, ShapeOnly | Stated | Opaque)
    return op.meaning.has_values or not is_unknown


def _tie_results(finder: FaultFinder, ours: Step, theirs: Step) -> None:
    for left, right in zip(ours.results, theirs.results):
        if left.fact.size == right.fact.size:
            way = None if left.fact.size is None else as_is(fixed_shape(left), fixed_shape(right))
            if way and _is_turned(ours, theirs):
                way = Arrangement(way.split, (1, 0), way.shape)
            finder.matcher.tie(right, TensorLink(left, way.apply) if way else TensorLink(left), way)
            finder.tester.after.sources.add(right)


def _is_turned(ours: Step, theirs: Step) -> bool:
    """Whether one NonZero gives a row for each element, and the other a row for each axis."""
    return len({op.meaning.count_first for op in (ours, theirs) if type(op.meaning) is NonZero}) > 1


def _is_unrelated(answer: EqualityResult) -> bool:
    """Whether two operands differ by more than their layout."""
    if answer.arrays is None or answer.arrays[0].shape != answer.arrays[1].shape:
        return False
    return not is_shuffle(*answer.arrays)


def _changed_attribute(flows: Sequence[DataFlow], ours: Step, theirs: Step) -> Reason | None:
    left, right = (
        without_bodies(
            flow.trace.model, {**op.site.node.attributes, **getattr(op.meaning, "attributes", {})}
        )
        for flow, op in zip(flows, (ours, theirs))
    )
    shapes = [[ref.fact.shape for ref in op.operands[:1]] for op in (ours, theirs)]
    # Another version of an op may spell the same setting in another way.
    is_same_version = ours.site.node.version == theirs.site.node.version
    if not is_same_version or shapes[0] != shapes[1]:
        return None
    for name, value in left.items():
        is_read = name[:1] != "_" and name not in ours.site.unread
        if is_read and name in right and hashable(value) != hashable(right[name]):
            return Reason.between(
                "attribute", ours, theirs, ChangedSetting(name, value, right[name])
            )
    return None
