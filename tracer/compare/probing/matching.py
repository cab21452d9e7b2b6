"""Walks after's ops between the anchors, and finds for each tensor its equal in before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from tracer.compare.arrays.arrangements import closest, closest_of_each
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.questions import Question, TensorLink
from tracer.compare.record import Arrangement, Match
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import function_of, is_affine, is_clamp_within
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

_NEAR = 0.1  # on a sample; what is further apart is not worth a full comparison
_BITS = 1024  # sources beyond so many share their bits, which only widens a search
_WINDOW = 24  # candidates on either side of the last match, in a long run of equal sizes

# How far it is off on a sample, its place among those offered, and its arrangement.
_Candidate: TypeAlias = tuple[float, int, Arrangement]


class Matcher:
    def __init__(self, judge: EqualityTester, ledger: Ledger) -> None:
        self.judge, self.ledger = judge, ledger
        self.matches: dict[Ref, Match] = {}
        # The sources that each tensor depends on, as bits. Equal tensors have equal ones.
        self.support: dict[Ref, int] = {}
        # Layers whose results differ by a factor: they belong with whatever makes up for it.
        self.unsettled: dict[Ref, LedgerEntry] = {}
        self._offered: defaultdict[Hashable, list[Ref]] = defaultdict(list)
        self._cursors: dict[Hashable, int] = {}
        self._sources = 0

    def add_source(self, ref: Ref) -> None:
        self.judge.before.sources.add(ref)
        self.judge.before.cuts.add(ref)
        self.support[ref] = 1 << self._sources % _BITS
        self._sources += 1
        self._offered[ref.fact.size, self.support[ref]].append(ref)

    def tie(self, ref: Ref, link: TensorLink, way: Arrangement | None = None) -> None:
        """From here on, after's tensor is made from before's."""
        self.judge.link(ref, link)
        self.support[ref] = self.support[link.before]
        if way or link.before.fact.size is None:
            self.matches[ref] = Match(link.before, ref, way)

    def advance(self, before: Ref | None, after: Ref | None) -> None:
        """Matches what can be, of all that the two tensors are made from."""
        judge, support = self.judge, self.support
        for side, top in ((judge.before, before), (judge.after, after)):
            if top is None or top in support:
                continue
            for op in side.cone(top, support.__contains__).ops:
                bits = 0
                for ref in op.operands:
                    bits |= support.get(ref, 0)
                support.update({ref: support.get(ref, bits) for ref in op.results})
                for ref in () if op.is_move else op.results:
                    if side is judge.before:
                        self._offered[ref.fact.size, bits].append(ref)
                    elif self._match(ref) or self._is_implied(op):
                        self.take_clamp(ref)

    def take_proved(self, match: Match) -> LedgerEntry:
        """As `accept`, for tensors that need no probe."""
        self.advance(match.before, None)
        piece = self.accept(match.before, match.after, match.arrangement)
        piece.is_proved = True
        self.take_clamp(match.after)
        return piece

    def resume(self, ops: Sequence[Step]) -> None:
        """Matches some of after's ops again, now that a tensor ahead of them has been repaired."""
        self.judge.after.forget(ops)
        for op in ops:
            for ref in () if op.is_move or op in self.ledger.owner else op.results:
                self._match(ref)

    def claim(self, before: Ref, after: Ref) -> LedgerEntry:
        """Makes one piece of what the two tensors are made of, back to the last matches."""
        ours, theirs = self.judge.before.cone(before), self.judge.after.cone(after)
        piece = self.ledger.claim(ours.ops, theirs.ops)
        for leaf in theirs.leaves:
            self.ledger.join(piece, self.unsettled.get(leaf))
        return piece

    def _match(self, ref: Ref) -> bool:
        judge, key = self.judge, (ref.fact.size, self.support[ref])
        offered, cursor = self._offered.get(key, []), self._cursors.get(key, 0)
        if not offered or key[0] is None or (theirs := judge.after.value(ref)) is None:
            return False
        if theirs.dtype == bool and not theirs.any():
            return False  # a test for NaN is equal whatever it reads, and would claim all of that
        places = range(max(cursor - _WINDOW, 0), min(cursor + _WINDOW, len(offered)))
        for _, place, way in islice(self._ranked(offered, places, theirs), 3):
            other = offered[place]
            if judge.answer(Question(other, ref, way.apply, is_inner=True)).status == "same":
                self._cursors[key] = place
                self.accept(other, ref, way)
                return True
        return False

    def _ranked(self, offered: Sequence[Ref], places: range, theirs: Array) -> Iterator[_Candidate]:
        """Before's tensors that are near to an array on a sample, the nearest first.

        Of equally near ones, those without a match come first. The first of these is nearly
        always right, so the ones that have a match are only looked at if it is not.
        """
        before = self.judge.before

        def near(some: Iterable[int]) -> list[_Candidate]:
            arrays = ((place, before.value(offered[place])) for place in some)
            found = closest_of_each(((at, one) for at, one in arrays if one is not None), theirs)
            return [(round(gap, 4), at, way) for at, gap, way in found if gap < _NEAR]

        free = near([place for place in places if offered[place] not in before.cuts])
        yield from (one for one in free if not one[0])
        end = free[-1][1] if free and not free[-1][0] else places.stop
        matched = near([at for at in range(places.start, end) if offered[at] in before.cuts])
        yield from sorted([one for one in free if one[0]] + matched, key=lambda one: one[0])

    def accept(self, before: Ref, after: Ref, way: Arrangement | None) -> LedgerEntry:
        piece = self.claim(before, after)
        if not piece.before or not piece.after:  # a no-op, or a second copy
            self.ledger.join(piece, self.ledger.owner_of(before))
        self.tie(after, TensorLink(before, way.apply) if way else TensorLink(before), way)
        return piece

    def take_clamp(self, ref: Ref) -> None:
        """Lets a tensor's quantised range stand for the clamp that follows its match in before."""
        before, after = self.ledger.flows
        match, held = self.matches.get(ref), after.range_of(ref)
        if held is None or match is None or (way := match.arrangement) is None:
            return
        ops, own = _moves_and_reader(before, match.before), after.users(ref)
        if not ops or not is_clamp_within(before, ops[-1], held):
            return
        if own and all(is_clamp_within(after, op, held) for op in own):
            return
        (clamped,) = ops[-1].results
        if len(ops) > 1 and (way := self._way_past_moves(ops[-1].operands[0], ref)) is None:
            return
        self.support.setdefault(clamped, self.support[ref])
        piece = self.ledger.claim(ops)
        piece.rewrites.append("activation-in-range")
        self.ledger.join(piece, self.ledger.owner_of(ref))
        self.tie(ref, TensorLink(clamped, way.apply), way)
        self.take_clamp(ref)  # a relu and a minimum, say

    def _way_past_moves(self, before: Ref, after: Ref) -> Arrangement | None:
        ours, theirs = self.judge.before.value(before), self.judge.after.value(after)
        if ours is None or theirs is None:
            return None
        ((gap, way),) = closest(ours, theirs)
        return None if gap else way

    def _is_implied(self, op: Step) -> bool:
        """Whether after's op is a clamp that before's quantised range makes."""
        match = self.matches.get(op.operands[0]) if op.operands else None
        if match is None or match.arrangement is None:
            return False
        before, after = self.ledger.flows
        held = before.range_of(match.before)
        if held is None or not is_clamp_within(after, op, held):
            return False
        self.accept(match.before, op.results[0], match.arrangement)
        return True


def _moves_and_reader(flow: DataFlow, ref: Ref) -> list[Step]:
    """The moves that follow a tensor and then one more op, if nothing else reads any of it."""
    ops: list[Step] = []
    while len(readers := flow.users(ref)) == 1 and ref not in flow.outputs:
        ops += readers
        if not ops[-1].is_move and not _adds_zeros(flow, ops[-1]):
            return ops
        ref = ops[-1].results[0]
    return []


def _adds_zeros(flow: DataFlow, op: Step) -> bool:
    """As a bias of zeros does, which converters add and drop freely."""
    if function_of(op) != "add" or not is_affine(flow, op):
        return False
    arrays = [flow.constants[ref].array for ref in op.operands if ref not in flow.data]
    return all(array is not None and not array.any() for array in arrays)
