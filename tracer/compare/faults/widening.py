"""Adds to a fault's region the earlier ops of AFTER that passed their check and may still be the
cause.
"""

from __future__ import annotations

from collections.abc import Iterator

from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import is_affine
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref, Step

_MOST_TENSORS = 8  # that are looked at, going back from a cone
_MOST_PASSED = 6  # ops between a wrong move and the op at which it shows


def widen(matcher: Matcher, entry: LedgerEntry, reason: Reason, cones: tuple[Cone, Cone]) -> None:
    tester, ledger, cone = matcher.tester, matcher.ledger, cones[1]
    flow = tester.after.flow
    refs = [*_fused_into(tester, reason, cones), *_matched_transposed(matcher, cone)]
    if reason.kind in ("values", "wiring", "bias", "constant") and len(cone.leaves) <= 3:
        # Two layers that exchanged their weights are paired crosswise, and differ only here.
        refs += [leaf for leaf in cone.leaves if leaf in tester.after.sources]
    if reason.kind in ("removed", "slice", "wiring"):
        refs += duplicates(tester, cone)
    ops = [flow.maker[ref] for ref in refs if ref in flow.maker]
    if reason.kind in ("layout", "flatten-order", "axis"):
        ops += [op for leaf in cone.leaves for op in _earlier_moves(flow, leaf)]
    elif reason.kind in ("values", "constant"):
        # Equal elements in another shape broadcast in another way, as a mask over the queries.
        matches = filter(None, map(matcher.matches.get, cone.leaves))
        bent = [one.after for one in matches if one.before.fact.shape != one.after.fact.shape]
        ops += [op for leaf in bent for op in _earlier_moves(flow, leaf)]
    ops += [op for op in cone.ops if op.site is reason.after or not entry.after]
    for op in ops:
        # All layers read one mask, which belongs with the first of them.
        if not (_attends(entry) and _attends(ledger.owner.get(op))):
            ledger.join(entry, ledger.owner.get(op))


def _attends(entry: LedgerEntry | None) -> bool:
    return (
        any(isinstance(op.meaning, Attention | Softmax) for op in entry.after) if entry else False
    )


def is_affine_cone(flow: DataFlow, cone: Cone) -> bool:
    return all(op.is_move or is_affine(flow, op) for op in cone.ops)


def duplicates(tester: EqualityTester, cone: Cone) -> Iterator[Ref]:
    """The leaves that equal another tensor of AFTER. A wrong index or axis can make such a copy."""
    links, side, pending = tester.links, tester.after, list(cone.leaves)
    counts = tester.link_counts
    for ref in pending:
        if ref in links and counts[links[ref].before] > 1 and len(pending) < _MOST_TENSORS:
            yield ref
            if ref in side.flow.maker and ref not in side.sources:
                pending += side.leaves_behind(ref)


def _fused_into(tester: EqualityTester, reason: Reason, cones: tuple[Cone, Cone]) -> list[Ref]:
    """The tensors into whose ops a factor or a shift that AFTER lacks would have been fused."""
    ours, theirs = (sum(not op.is_move for op in cone.ops) for cone in cones)
    is_lacking = theirs < ours and reason.kind not in ("padding", "window")
    is_line = all(map(is_affine_cone, (tester.before.flow, tester.after.flow), cones))
    if not is_lacking and not (is_line and theirs):
        return []
    leaves = cones[1].leaves
    return [leaf for leaf in leaves if len(leaves) == 1 or leaf in tester.after.sources]


def _matched_transposed(matcher: Matcher, cone: Cone) -> Iterator[Ref]:
    """The tensors that have the same shape as their match, and matched only when transposed."""
    side, pending = matcher.tester.after, list(cone.leaves)
    for ref in pending:
        match = matcher.matches.get(ref)
        way = match and match.arrangement
        is_turned = way and way.split == way.shape and not way.keeps_order
        is_made = ref in side.flow.maker and ref not in side.sources
        if is_turned and is_made and len(pending) < _MOST_TENSORS:
            yield ref
            pending += side.leaves_behind(ref)


def _earlier_moves(flow: DataFlow, ref: Ref) -> list[Step]:
    """The reshapes and transposes ahead of a tensor. A wrong one shows only where order matters."""
    passed: list[Step] = []
    while len(passed) < _MOST_PASSED and (op := flow.maker.get(ref)) and _ignores_order(flow, op):
        passed.append(op)
        ref = next(one for one in op.operands if one in flow.data)
    while passed and not passed[-1].is_move:
        passed.pop()
    return passed


def _ignores_order(flow: DataFlow, op: Step) -> bool:
    others = [ref for ref in op.operands if ref in flow.data or ref.fact.size != 1]
    return op.is_move or (isinstance(op.meaning, Pointwise | Cast) and len(others) == 1)
