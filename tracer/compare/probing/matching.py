"""Walks AFTER's ops between the anchors, and finds for each tensor an equal one in BEFORE."""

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
from tracer.compare.steps.op_kinds import is_affine, is_clamp_within
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

_NEAR = 0.1  # on a sample; what is further apart is not worth a full comparison
_BITS = 1024  # further sources reuse these bits, which only adds candidates
_WINDOW = 24  # candidates on either side of the last match, in a long run of equal sizes

# How far it is off on a sample, its place among those offered, and its arrangement.
_Candidate: TypeAlias = tuple[float, int, Arrangement]


class Matcher:
    """Finds and records the matches. Each match also puts the ops that led to it in the ledger."""

    def __init__(self, tester: EqualityTester, ledger: Ledger) -> None:
        self.tester, self.ledger = tester, ledger
        self.matches: dict[Ref, Match] = {}
        # The sources that each tensor depends on, as bits. Equal tensors have equal ones.
        self.support: dict[Ref, int] = {}
        # Layers whose results differ by a factor. Each joins the ops that make up for it.
        self.off_by_factor: dict[Ref, LedgerEntry] = {}
        self._offered: defaultdict[Hashable, list[Ref]] = defaultdict(list)
        self._cursors: dict[Hashable, int] = {}
        self._sources = 0

    def add_source(self, ref: Ref) -> None:
        """Registers a tensor of BEFORE that gets a probe of its own: an input, or an anchor's
        result.
        """
        self.tester.before.sources.add(ref)
        self.tester.before.cuts.add(ref)
        self.support[ref] = 1 << self._sources % _BITS
        self._sources += 1
        self._offered[ref.fact.size, self.support[ref]].append(ref)

    def tie(self, ref: Ref, link: TensorLink, way: Arrangement | None = None) -> None:
        """From now on, AFTER's tensor gets its value from BEFORE's."""
        self.tester.link(ref, link)
        self.support[ref] = self.support[link.before]
        if way or link.before.fact.size is None:
            self.matches[ref] = Match(link.before, ref, way)

    def advance(self, before: Ref | None, after: Ref | None) -> None:
        """Matches as many as it can of the tensors that these two are computed from."""
        tester, support = self.tester, self.support
        for side, top in ((tester.before, before), (tester.after, after)):
            if top is None or top in support:
                continue
            for op in side.cone(top, support.__contains__).ops:
                bits = 0
                for ref in op.operands:
                    bits |= support.get(ref, 0)
                support.update({ref: support.get(ref, bits) for ref in op.results})
                for ref in () if op.is_move else op.results:
                    if side is tester.before:
                        self._offered[ref.fact.size, bits].append(ref)
                    elif self._match(ref) or self._is_implied(op):
                        self.take_clamp(ref)

    def take_proved(self, match: Match) -> LedgerEntry:
        """Records a match that is proved, and so needs no probe."""
        self.advance(match.before, None)
        entry = self.accept(match.before, match.after, match.arrangement)
        entry.is_proved = True
        self.take_clamp(match.after)
        return entry

    def resume(self, ops: Sequence[Step]) -> None:
        """Matches some of AFTER's ops again, now that a tensor ahead of them has been repaired."""
        self.tester.after.forget(ops)
        for op in ops:
            for ref in () if op.is_move or op in self.ledger.owner else op.results:
                self._match(ref)

    def claim(self, before: Ref, after: Ref) -> LedgerEntry:
        """Makes one ledger entry of the ops that compute two tensors, back to the last matches."""
        ours, theirs = self.tester.before.cone(before), self.tester.after.cone(after)
        entry = self.ledger.claim(ours.ops, theirs.ops)
        for leaf in theirs.leaves:
            self.ledger.join(entry, self.off_by_factor.get(leaf))
        return entry

    def cut_at(self, ops: Iterable[Step]) -> None:
        """Lets later cones stop at those of AFTER's ops that are in the ledger and have no match.

        Otherwise each cone along a residual stream would reach back to the first repaired fault.
        """
        for ref in [ref for op in ops if not op.is_move for ref in op.results]:
            found = None if ref in self.tester.links else self._equal_tensor(ref)
            if found and self.ledger.owner_of(found[0]):
                self.tie(ref, TensorLink(found[0], found[1].apply), found[1])

    def _match(self, ref: Ref) -> bool:
        if found := self._equal_tensor(ref):
            self.accept(found[0], ref, found[1])
        return found is not None

    def _equal_tensor(self, ref: Ref) -> tuple[Ref, Arrangement] | None:
        """A tensor of BEFORE that tests equal to one of AFTER, and how it is arranged in that."""
        tester, key = self.tester, (ref.fact.size, self.support[ref])
        offered, cursor = self._offered.get(key, []), self._cursors.get(key, 0)
        if not offered or key[0] is None or (theirs := tester.after.value(ref)) is None:
            return None
        if theirs.dtype == bool and not theirs.any():
            return None  # an all-false test for NaN would match any other such test
        places = range(max(cursor - _WINDOW, 0), min(cursor + _WINDOW, len(offered)))
        for _, place, way in islice(self._ranked(offered, places, theirs), 3):
            other = offered[place]
            if tester.answer(Question(other, ref, way.apply, is_inner=True)).status == "same":
                self._cursors[key] = place
                return other, way
        return None

    def _ranked(self, offered: Sequence[Ref], places: range, theirs: Array) -> Iterator[_Candidate]:
        """BEFORE's tensors that are near to an array on a sample, the nearest first.

        Of equally near ones, those without a match come first. The first of these is nearly
        always right, so the ones that have a match are only looked at if it is not.
        """
        before = self.tester.before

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
        """Records that two tensors are equal."""
        entry = self.claim(before, after)
        if not entry.before or not entry.after:  # a no-op, or a second copy
            self.ledger.join(entry, self.ledger.owner_of(before))
        self.tie(after, TensorLink(before, way.apply) if way else TensorLink(before), way)
        return entry

    def take_clamp(self, ref: Ref) -> None:
        """Lets the quantised range of AFTER's tensor stand for a clamp that follows its match.

        Quantisers drop a Relu or a Relu6 if the range already cuts off the same values.
        """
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
        entry = self.ledger.claim(ops)
        entry.rewrites.append("activation-in-range")
        self.ledger.join(entry, self.ledger.owner_of(ref))
        self.tie(ref, TensorLink(clamped, way.apply), way)
        self.take_clamp(ref)  # a relu and a minimum, say

    def _way_past_moves(self, before: Ref, after: Ref) -> Arrangement | None:
        ours, theirs = self.tester.before.value(before), self.tester.after.value(after)
        if ours is None or theirs is None:
            return None
        ((gap, way),) = closest(ours, theirs)
        return None if gap else way

    def _is_implied(self, op: Step) -> bool:
        """Matches a clamp of AFTER that BEFORE's quantised range makes needless.

        True if it is one.
        """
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
    """The reshapes and transposes after a tensor, and the next op. Empty if the path forks."""
    ops: list[Step] = []
    while len(readers := flow.users(ref)) == 1 and ref not in flow.outputs:
        ops += readers
        if not ops[-1].is_move and not _adds_zeros(flow, ops[-1]):
            return ops
        ref = ops[-1].results[0]
    return []


def _adds_zeros(flow: DataFlow, op: Step) -> bool:
    """Whether an op adds a bias of zeros, which converters insert and remove freely."""
    if op.function != "add" or not is_affine(flow, op):
        return False
    arrays = [flow.constants[ref].array for ref in op.operands if ref not in flow.data]
    return all(array is not None and not array.any() for array in arrays)
