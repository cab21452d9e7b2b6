"""Compares the constants of corresponding ops directly, where that tells more than their results.

With quantised constants, the results are allowed as much error as half a step in every number can
cause. A slight fault would be lost in that.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from itertools import islice

from tracer.compare.steps.closeness import closeness
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.steps.flow import DataFlow
from tracer.compare.thresholds import LIKE_CONSTANTS, TOLERANCE
from tracer.meanings.recurrent import Recurrent
from tracer.steps.record import Ref, Step

_MOST_RIVALS = 64


def share_equal_weights(flows: Sequence[DataFlow], proved_ops: Container[Step]) -> None:
    """Makes AFTER's recurrent layers run with BEFORE's weights, if those differ only by rounding.

    A recurrence amplifies rounding errors, by more than a few perturbed runs would measure.
    """
    ours, theirs = (_recurrent_weights(flow, proved_ops) for flow in flows)
    before, after = sides = flows[0].constants, flows[1].constants
    for shape, refs in theirs.items():
        for right in refs:
            for left in islice(ours.get(shape, ()), _MOST_RIVALS):
                found = closeness(sides, left, right, TOLERANCE)
                if found and found.holds and found.coarsest:
                    array = before[left].array
                    before.fixed[left] = ConstantValue(array, found.storages[0])
                    after.fixed[right] = ConstantValue(array, found.storages[1])
                    break


def _recurrent_weights(
    flow: DataFlow, proved_ops: Container[Step]
) -> dict[Hashable, dict[Ref, None]]:
    found: dict[Hashable, dict[Ref, None]] = {}
    for op in flow.ops:
        for ref in op.operands if type(op.meaning) is Recurrent and op not in proved_ops else ():
            if ref not in flow.data and ref.fact.size:
                found.setdefault(ref.fact.shape, {})[ref] = None
    return found


def have_unequal_constants(flows: Sequence[DataFlow], cones: Sequence[Sequence[Step]]) -> bool:
    """Whether two cones with the same ops have constants that differ by more than rounding.

    If their ops differ, a factor may have been folded into a constant. Then only recurrent layers
    are compared, where that hardly happens.
    """
    ours, theirs = ([op for op in ops if not op.is_move] for ops in cones)
    if [*map(_kind, ours)] != [*map(_kind, theirs)]:
        ours, theirs = ([op for op in ops if type(op.meaning) is Recurrent] for ops in cones)
    if [*map(_kind, ours)] != [*map(_kind, theirs)]:
        return False
    sides = flows[0].constants, flows[1].constants
    for before, after in zip(ours, theirs):
        for left, right in zip(before.operands, after.operands):
            is_stored = left not in flows[0].data and right not in flows[1].data
            if is_stored and (left.fact.size or 0) > 1 and left.fact.shape == right.fact.shape:
                found = closeness(sides, left, right, TOLERANCE)
                is_off = found and not (found.holds or found.may_be_tuned)
                if found and is_off and 0 < found.error < LIKE_CONSTANTS:
                    return True
    return False


def _kind(op: Step) -> Hashable:
    meaning = op.meaning
    return (
        type(meaning).__name__,
        getattr(meaning, "function", None),
        getattr(meaning, "reverse", None),
    )
