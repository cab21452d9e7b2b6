"""Names the kind of a fault that is already certain, from the ops and the values around it.

The tests run from the most specific to the most general, and the first that fits gives the name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations

from msgspec.structs import replace

from tracer.compare.arrays.arrangements import closest
from tracer.compare.arrays.tolerance import excess_of, typical_magnitude
from tracer.compare.details import LoneOps, ScaleShift, SwappedOperands, WrongSlice, WrongWiring
from tracer.compare.faults.control import changed_branch, changed_padding, changed_recurrence
from tracer.compare.faults.layout import wrong_layout
from tracer.compare.faults.rare_values import changed_elements, changed_number, changed_rule
from tracer.compare.faults.scaling import (
    as_preprocessing,
    line_between,
    line_through_zero,
    preprocessing,
)
from tracer.compare.faults.settings import (
    changed_axes,
    changed_setting,
    changed_window,
    is_cut,
    label,
)
from tracer.compare.faults.spectra import changed_spectrum
from tracer.compare.faults.weights import part_fault, weight_fault, width_fault
from tracer.compare.pairing.fused_layers import misfit_part, part_relation
from tracer.compare.pairing.keys import hashable
from tracer.compare.pairing.weights import weight_relation
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.questions import EqualityResult, Question
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.branches import Branch
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import layers_of
from tracer.compare.steps.op_kinds import is_activation, is_affine, is_clamp_within
from tracer.compare.thresholds import TOLERANCE
from tracer.meanings.blocks import SpaceToBatch
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.products import MatMul
from tracer.steps.record import Step

_MOST_OPS, _MOST_OPERANDS = 32, 6  # that are tried for a swap


def diagnosis(
    matcher: Matcher,
    question: Question,
    answer: EqualityResult,
    cones: tuple[Cone, Cone],
    readers: Sequence[Step],
) -> Reason:
    flows = matcher.ledger.flows
    ours, theirs = ([op for op in cone.ops if not op.is_move] for cone in cones)
    ours = _without_implied_clamps(flows, ours, cones[1])
    reason = (
        _swapped(matcher, question, cones)
        or changed_branch(ours, theirs)
        or changed_recurrence(matcher.tester, question, cones)
        or changed_padding(matcher.tester, cones)
        or changed_spectrum(flows, ours, theirs, answer)
        or _by_weights(flows, ours, theirs)
        or _by_part_factor(matcher, question, cones)
        or preprocessing(flows, cones, answer)
        or changed_window(ours, theirs, readers)
        or changed_axes(matcher, ours, theirs)
        or changed_rule(flows, ours, theirs)
        or _by_ops(flows, ours, theirs)
        or wrong_layout(matcher, question, answer, cones)
        or _by_wiring(matcher, cones)
        or as_preprocessing(matcher, cones[1], _by_values(matcher, question, answer, cones))
        or _by_constants(flows, ours, theirs)
        or Reason("values")
    )
    reason.witness = reason.witness or answer.witness
    reason.rare = answer.rare
    return reason


def _without_implied_clamps(flows: Sequence[DataFlow], ours: list[Step], cone: Cone) -> list[Step]:
    """BEFORE's ops, without any clamp that AFTER leaves to a quantised range. That is no fault."""
    before, after = flows
    refs = [*cone.leaves, *[ref for op in cone.ops for ref in op.results]]
    ranges = [after.ranges[ref] for ref in refs if ref in after.ranges]
    kept = [*map(label, cone.ops)]
    return [
        op
        for op in ours
        if label(op) in kept or not any(is_clamp_within(before, op, held) for held in ranges)
    ]


def _swapped(matcher: Matcher, question: Question, cones: tuple[Cone, Cone]) -> Reason | None:
    """An op of AFTER's that would be right with two of its operands exchanged."""
    side, cone = matcher.tester.after, cones[1]
    ours, now = matcher.tester.before.value(question.before), side.value(question.after)
    if ours is None or now is None:
        return None
    wanted, leaves = question.read_before(ours), {ref: side.value(ref) for ref in cone.leaves}
    if _agree(wanted, question.read_after(now)):
        return None  # they differ only on other probes
    for op in cone.ops[:_MOST_OPS]:
        for first, second in combinations(
            _unmatched_places(matcher, op, cones[0])[:_MOST_OPERANDS], 2
        ):
            operands = list(op.operands)
            operands[first], operands[second] = operands[second], operands[first]
            ops = [replace(op, operands=operands) if one is op else one for one in cone.ops]
            theirs = side.replay(replace(cone, ops=ops), leaves)
            if theirs is not None and _agree(wanted, question.read_after(theirs)):
                counterpart = next((one for one in cones[0].ops if label(one) == label(op)), None)
                return Reason.between("operands", counterpart, op, SwappedOperands(first, second))
    return None


def _unmatched_places(matcher: Matcher, op: Step, ours: Cone) -> list[int]:
    """The positions of an op's operands that differ from those of the like op in BEFORE."""
    is_ordered = isinstance(op.meaning, Pointwise | Concat | Branch | MatMul)
    if not is_ordered or label(op) in ("add", "mul"):
        return []
    (before, after), links = matcher.ledger.flows, matcher.tester.links
    likes = [one for one in ours.ops if label(one) == label(op)]
    counterparts = [*map(before.root, likes[0].operands)] if len(likes) == 1 else []
    found = [link and link.before for link in map(links.get, map(after.root, op.operands))]
    return [at for at, ref in enumerate(found) if counterparts[at : at + 1] != [ref]]


def _by_weights(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """A fault in the weights of two layers that were run, since they could not share a probe."""
    layers = [*map(layers_of, flows, (ours, theirs))]
    if part := misfit_part(*layers):
        return part_fault(*part)
    if [*map(len, layers)] != [1, 1] or any(one.first_weights.array is None for (one,) in layers):
        return None
    (before,), (after,) = layers
    shapes = [(layer.rows, layer.columns) for layer in (before, after)]
    if shapes[0] != shapes[1]:
        return None if part_relation(before, after) else width_fault(before, after)
    found = weight_relation(before, after)
    return None if found.holds else weight_fault(before, after, found)


def _by_part_factor(
    matcher: Matcher, question: Question, cones: tuple[Cone, Cone]
) -> Reason | None:
    if not (found := matcher.tester.pair(cones).uncorrected_factor(question)):
        return None
    return Reason.between("scale", found[0].op, found[1].op, ScaleShift([found[2]], [0]))


def _agree(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and excess_of(ours, theirs, 10 * TOLERANCE) is None


def _cut_settings(op: Step) -> Hashable:
    return hashable(
        [op.meaning, op.operands[0].fact.shape, *[r.fact.contents for r in op.operands]]
    )


def _by_ops(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """An op that only one side has, or the same op with another setting."""
    met: Counter[type] = Counter()
    for before in ours:
        alike = [op for op in theirs if type(op.meaning) is type(before.meaning)]
        met[type(before.meaning)] += 1
        for after in alike[: met[type(before.meaning)]][-1:]:
            if reason := changed_setting(before, after):
                return reason
    lone = _lone(flows[0], ours, theirs), _lone(flows[1], theirs, ours)
    names = LoneOps(*[list(dict.fromkeys(map(label, ops))) for ops in lone])
    old, new = (ops[0] if ops else None for ops in lone)
    if not any(lone):
        return None
    if any(map(is_cut, lone[0])) and "slice" not in map(label, theirs):
        return Reason.between("slice", old, None)
    if all(is_activation(flow, op) for flow, ops in zip(flows, lone) for op in ops):
        return Reason.between("activation", old, new, names)
    kind: ReasonKind = "op" if all(lone) else "removed" if lone[0] else "added"
    return Reason.between(kind, old, new, names)


def _lone(flow: DataFlow, ops: Sequence[Step], others: Sequence[Step]) -> list[Step]:
    """The ops of a kind that the other side has fewer of, unless converters absorb them."""
    extra = Counter(map(label, ops)) - Counter(map(label, others))
    kept = [op for op in ops if not isinstance(op.meaning, Pad | SpaceToBatch)]
    kept = [op for op in kept if not _turns_condition(flow, op)]
    return [op for op in kept if extra[label(op)] and not is_affine(flow, op)]


def _turns_condition(flow: DataFlow, op: Step) -> bool:
    """Whether it is a `not` ahead of a `where`, which optimisers drop by swapping choices."""
    users = flow.users(op.results[0]) if label(op) == "not" else ()
    return bool(users) and all(label(user) == "where" for user in users)


def _by_constants(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """Like ops with a constant of one shape and other values, such as a mask or a grid."""
    for before, after in zip(ours, theirs):
        if label(before) != label(after):
            break
        if reason := changed_elements(flows, before, after):
            return reason
    return None


def _by_wiring(matcher: Matcher, cones: tuple[Cone, Cone]) -> Reason | None:
    links = matcher.tester.links
    counterparts = {links[ref].before: ref for ref in cones[1].leaves if ref in links}
    missed = [ref for ref in cones[0].leaves if ref not in counterparts]
    wrong = [ref for counterpart, ref in counterparts.items() if counterpart not in cones[0].leaves]
    if not missed and not wrong:
        return None
    wanted = [next((a for a, link in links.items() if link.before is ref), ref) for ref in missed]
    return Reason("wiring", WrongWiring(wanted, wrong))


def _by_values(
    matcher: Matcher, question: Question, answer: EqualityResult, cones: tuple[Cone, Cone]
) -> Reason | None:
    """Names a fault by the numbers: another slice, another constant, or a factor and a shift."""
    flows = matcher.ledger.flows
    ours, theirs = ([op for op in cone.ops if not op.is_move] for cone in cones)
    if [*map(label, ours)] == [*map(label, theirs)]:
        for before, after in zip(ours, theirs):
            if is_cut(before) and _cut_settings(before) != _cut_settings(after):
                shapes = [[ref.fact.shape for ref in op.results] for op in (before, after)]
                return Reason.between("slice", before, after, WrongSlice(*shapes))
            if reason := changed_number(flows, before, after):
                return reason
    kept = _without_implied_clamps(flows, ours, cones[1])
    is_clamped, ours = len(kept) < len(ours), kept
    if not all(is_affine(flow, op) for flow, ops in zip(flows, (ours, theirs)) for op in ops):
        return None
    if not (ours or theirs) and cones[1].leaves and cones[1].leaves[0] in matcher.off_by_factor:
        # Nothing has made up for the factor between two layers' weights.
        ours, theirs = (
            [flow.maker[ref] for ref in cone.leaves[:1] if ref in flow.maker]
            for flow, cone in zip(flows, cones)
        )
    if (
        not (ours or theirs)
        or not answer.arrays
        or answer.arrays[0].shape != answer.arrays[1].shape
    ):
        return None
    left, right = answer.arrays
    if is_clamped:  # a line is fitted to what the clamp lets through, and not to 0
        is_inside = (left > left.min()) & (left < left.max())
        left, right = left * is_inside, right * is_inside
    if left.size > 8 and (found := closest(left, right)[0])[0] < 1e-3 and not found[1].keeps_order:
        return None
    axes = [None, *range(left.ndim)[::-1]]
    # A close fit comes first, or one line for all would hide a slight factor on one channel.
    fits = (line_between(left, right, axis, near) for near in (2e-5, 2e-3) for axis in axes)
    line = next(filter(None, fits), None)
    line = line or line_through_zero(matcher.tester, question, answer.arrays, cones)
    old, new = (ops[-1] if ops else None for ops in (ours, theirs))
    if not line:
        return _by_constants(flows, ours, theirs) or Reason.between("constant", old, new)
    line = line._replace(typical=typical_magnitude(left))
    return Reason.between("scale" if line.is_scaled else "bias", old, new, line)
