"""Lists the pairs of tensors at which two cones may begin to differ, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tracer.compare.arrays.arrangements import as_is, closest, transposing
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone
from tracer.compare.record import Arrangement
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref

_MOST_TENSORS = 200  # of one cone
# A leaf ranks between a cone's first op and its second: a changed op is likelier than a missing
# one.
_LEAF_RANK = 1.5


class Suspect(NamedTuple):
    """AFTER's tensor should have been BEFORE's, arranged in this way."""

    before: Ref
    after: Ref
    way: Arrangement


def suspects(matcher: Matcher, cones: tuple[Cone, Cone], is_rare: bool) -> Iterator[Suspect]:
    """The earliest come first, and those made from the same sources before all others.

    If the cones differ only on rare values, the suspects must agree on ordinary ones.
    """
    support = matcher.support
    ranked = []
    theirs = _by_depth(cones[1])
    ours = _by_depth(cones[0])
    for i, before in [*ours, *_split_up(matcher, cones[0], ours)]:
        for j, after in theirs:
            # A layer's result that is linked by a factor may be wrong by that factor.
            is_linked = is_linked_to(matcher, before, after) and after not in matcher.off_by_factor
            if before.fact.size == after.fact.size is not None and not is_linked:
                is_foreign = support.get(before) != support.get(after) and i + j > 0
                ranked.append(((is_foreign, (i or _LEAF_RANK) + (j or _LEAF_RANK)), before, after))
    for _, before, after in sorted(ranked, key=lambda one: one[0]):
        for way in likely_ways(matcher.tester, before, after, is_rare):
            yield Suspect(before, after, way)


def is_linked_to(matcher: Matcher, before: Ref, after: Ref) -> bool:
    link = matcher.tester.links.get(after)
    return link is not None and link.before in (before, matcher.tester.before.flow.root(before))


def _split_up(
    matcher: Matcher, cone: Cone, tensors: list[tuple[int, Ref]]
) -> Iterator[tuple[int, Ref]]:
    """Tensors that were both reshaped and transposed, as when they are split into heads."""
    flow, depths = matcher.tester.before.flow, {ref: depth for depth, ref in tensors}
    for op in cone.ops[:_MOST_TENSORS]:
        root = flow.root(moved := op.results[0])
        is_split = len(moved.fact.shape or ()) > len(root.fact.shape or ())
        if isinstance(op.meaning, Transpose) and root in depths and is_split:
            yield depths[root], moved


def _by_depth(cone: Cone) -> list[tuple[int, Ref]]:
    """The leaves at 0, and then the results of each op that does more than move elements."""
    ops = [op for op in cone.ops if not op.is_move]
    made = [(depth, ref) for depth, op in enumerate(ops, 1) for ref in op.results]
    return [*[(0, ref) for ref in cone.leaves], *made][:_MOST_TENSORS]


def likely_ways(
    tester: EqualityTester, before: Ref, after: Ref, must_agree: bool = False
) -> list[Arrangement]:
    """How two tensors that differ may be arranged in each other, the likeliest first."""
    left, right = tester.before.value(before), tester.after.value(after)
    if left is None or right is None or left.size != right.size:
        return []
    if must_agree:
        return [way for gap, way in closest(left, right, 2) if gap < 0.01]
    near = [way for gap, way in closest(left, right, 2) if gap < 0.5]
    plain = transposing(left.shape, right.shape)[:4] or [as_is(left.shape, right.shape)]
    return list(dict.fromkeys([*near, *plain]))
