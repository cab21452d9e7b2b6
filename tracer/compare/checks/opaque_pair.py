"""Checks a pair of ops whose values we do not model: they must be one op, on equal operands."""

from __future__ import annotations

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.arrays.tolerance import TOLERANCE, excess_of
from tracer.compare.faults.blame import Blame
from tracer.compare.faults.layout import is_shuffle
from tracer.compare.pairing.identical import Keys, plain
from tracer.compare.probing.equality import Answer, Link, Question
from tracer.compare.record import Reason
from tracer.compare.steps.flow import Op
from tracer.compare.steps.layers import sizes
from tracer.meanings.meaning import Ref
from tracer.meanings.shape_only import Stated


def check_opaque(blame: Blame, keys: Keys, ours: Op, theirs: Op) -> None:
    matcher, ledger = blame.matcher, blame.ledger
    before, after = ledger.flows
    nodes = ours.visit.node, theirs.visit.node
    is_kin = len({(node.dialect, node.rule or node.op) for node in nodes}) == 1
    is_kin = is_kin and not isinstance(ours.meaning, Stated) and ours.meaning is not None
    doubt = Reason("not-modelled", {}, None, ours.visit, theirs.visit)
    varies = [
        [ref in flow.data for ref in op.operands] for flow, op in ((before, ours), (after, theirs))
    ]
    is_equal = keys.meaning(before, ours) == keys.meaning(after, theirs) and varies[0] == varies[1]
    piece = ledger.claim([ours], [theirs])
    if not is_equal:
        changed = _changed_attribute(ours, theirs) if is_kin else None
        (piece.faults if changed else piece.doubts).append(changed or doubt)
    data = [
        [ref for ref in op.operands if ref in f.data] for f, op in ((before, ours), (after, theirs))
    ]
    for left, right in zip(*data):
        matcher.advance(left, right)
        answer = matcher.judge.answer(Question(left, right))
        if answer.status == "different" and not (is_equal and _is_unrelated(answer)):
            answer = Answer("undecided")
        found = blame.settle(Question(left, right), answer, [ours, theirs])
        if answer.status == "undecided":
            found.doubts[:] = [
                r if r.before or r.after or r.kind == "absent" else doubt for r in found.doubts
            ]
        ledger.join(piece, found)
    for left, right in zip(ours.operands, theirs.operands) if is_equal else ():
        if left not in before.data and keys.constant(left) != keys.constant(right):
            is_same = _are_equal(blame, left, right)
            if is_same is False and is_kin:
                piece.faults.append(Reason("constant", {}, None, ours.visit, theirs.visit))
            elif not is_same:
                piece.doubts.append(doubt)
    _tie_results(blame, ours, theirs)


def _tie_results(blame: Blame, ours: Op, theirs: Op) -> None:
    for left, right in zip(ours.results, theirs.results):
        if left.fact.size == right.fact.size:
            way = None if left.fact.size is None else as_is(sizes(left), sizes(right))
            blame.matcher.tie(right, Link(left, way.apply) if way else Link(left), way)
            blame.judge.after.sources.add(right)


def _is_unrelated(answer: Answer) -> bool:
    """Whether two operands differ by more than their layout."""
    if answer.arrays is None or answer.arrays[0].shape != answer.arrays[1].shape:
        return False
    return not is_shuffle(*answer.arrays)


def _changed_attribute(ours: Op, theirs: Op) -> Reason | None:
    left, right = (op.visit.node.attributes for op in (ours, theirs))
    if ours.operands[0].fact.shape != theirs.operands[0].fact.shape:
        return None
    for name, value in left.items():
        is_read = name[:1] != "_" and name not in ours.visit.unread
        if is_read and name in right and plain(value) != plain(right[name]):
            details = {"what": name, "before": value, "after": right[name]}
            return Reason("attribute", details, None, ours.visit, theirs.visit)
    return None


def _are_equal(blame: Blame, left: Ref, right: Ref) -> bool | None:
    ours, theirs = (flow.constants[ref] for flow, ref in zip(blame.ledger.flows, (left, right)))
    if ours.array is None or theirs.array is None or ours.array.shape != theirs.array.shape:
        return None
    excess = excess_of(ours.array, theirs.array, TOLERANCE)
    bounds = [known.bound for known in (ours, theirs) if known.bound is not None]
    return excess is None or bool((excess <= sum(bounds)).all())
