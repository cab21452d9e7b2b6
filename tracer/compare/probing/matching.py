"""Walks after's ops between the anchors, and finds for each tensor its equal in before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from tracer.compare.arrays.arrangements import closest
from tracer.compare.probing.equality import Judge, Link, Question
from tracer.compare.record import Arrangement, Match
from tracer.compare.regions.ledger import Ledger, Piece
from tracer.compare.steps.flow import Flow, Op
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Ref

_NEAR = 0.1  # on a sample; what is further apart is not worth a full comparison
_WINDOW = 24  # candidates on either side of the last match, in a long run of equal sizes


class Matcher:
    def __init__(self, judge: Judge, ledger: Ledger) -> None:
        self.judge, self.ledger = judge, ledger
        self.matches: dict[Ref, Match] = {}
        # The sources that each tensor depends on, as bits. Equal tensors have equal ones.
        self.support: dict[Ref, int] = {}
        # Layers whose results differ by a factor: they belong with whatever makes up for it.
        self.unsettled: dict[Ref, Piece] = {}
        self._offered: defaultdict[Hashable, list[Ref]] = defaultdict(list)
        self._cursors: dict[Hashable, int] = {}
        self._sources = 0

    def add_source(self, ref: Ref) -> None:
        self.judge.before.sources.add(ref)
        self.judge.before.cuts.add(ref)
        self.support[ref] = 1 << self._sources
        self._sources += 1
        self._offered[ref.fact.size, self.support[ref]].append(ref)

    def tie(self, ref: Ref, link: Link, way: Arrangement | None = None) -> None:
        """From here on, after's tensor is made from before's."""
        self.judge.link(ref, link)
        self.support[ref] = self.support[link.before]
        if way or link.before.fact.size is None:
            self.matches[ref] = Match(link.before, ref, way)

    def advance(self, before: Ref | None, after: Ref | None) -> None:
        """Matches what can be, of all that the two tensors are made from."""
        judge, support = self.judge, self.support
        for side, top in ((judge.before, before), (judge.after, after)):
            for op in side.cone(top, support.__contains__).ops if top else ():
                bits = 0
                for ref in op.operands:
                    bits |= support.get(ref, 0)
                support.update({ref: support.get(ref, bits) for ref in op.results})
                for ref in () if op.is_move else op.results:
                    if side is judge.before:
                        self._offered[ref.fact.size, bits].append(ref)
                    elif self._match(ref) or self._is_implied(op):
                        self.take_clamp(ref)

    def resume(self, ops: Sequence[Op]) -> None:
        """Matches some of after's ops again, now that a tensor ahead of them has been repaired."""
        self.judge.after.forget(ops)
        for op in ops:
            for ref in () if op.is_move or op in self.ledger.owner else op.results:
                self._match(ref)

    def claim(self, before: Ref, after: Ref) -> Piece:
        """Makes one piece of what the two tensors are made of, back to the last matches."""
        ours, theirs = self.judge.before.cone(before), self.judge.after.cone(after)
        piece = self.ledger.claim(ours.ops, theirs.ops)
        for leaf in theirs.leaves:
            self.ledger.join(piece, self.unsettled.get(leaf))
        return piece

    def _match(self, ref: Ref) -> bool:
        judge, key = self.judge, (ref.fact.size, self.support[ref])
        offered, cursor = self._offered.get(key, []), self._cursors.get(key, 0)
        if not offered or (theirs := judge.after.value(ref)) is None:
            return False
        ranked = []
        for place in range(max(cursor - _WINDOW, 0), min(cursor + _WINDOW, len(offered))):
            if (ours := judge.before.value(offered[place])) is not None:
                ((gap, way),) = closest(ours, theirs)
                is_taken = offered[place] in judge.before.cuts
                ranked += [(round(gap, 4), is_taken, place, way)] if gap < _NEAR else []
                if not gap and not is_taken:
                    break
        for _, _, place, way in sorted(ranked)[:3]:
            other = offered[place]
            if judge.answer(Question(other, ref, way.apply)).status == "same":
                self._cursors[key] = place
                self.accept(other, ref, way)
                return True
        return False

    def accept(self, before: Ref, after: Ref, way: Arrangement) -> Piece:
        makers = self.judge.before.flow.maker, self.judge.after.flow.maker
        piece = self.claim(before, after)
        if not piece.before or not piece.after:  # a no-op, or a second copy
            self.ledger.join(piece, self.ledger.owner.get(makers[0].get(before)))  # type: ignore[arg-type]
        self.tie(after, Link(before, way.apply), way)
        return piece

    def take_clamp(self, ref: Ref) -> None:
        """Lets a tensor's quantised range stand for the clamp that follows its match in before."""
        judge, match = self.judge, self.matches.get(ref)
        held = judge.after.flow.ranges.get(ref)
        if held is None or match is None or match.arrangement is None:
            return
        flow, way = judge.before.flow, match.arrangement
        users = flow.users[match.before]
        if (
            len(users) == 1
            and match.before not in flow.outputs
            and _is_within(flow, users[0], held)
        ):
            mine = judge.after.flow.users[ref]
            if not all(_is_within(judge.after.flow, op, held) for op in mine) or not mine:
                (clamped,) = users[0].results
                self.support.setdefault(clamped, self.support[ref])
                piece = self.ledger.claim(users)
                piece.rewrites.append("activation-in-range")
                self.ledger.join(piece, self.ledger.owner.get(judge.after.flow.maker[ref]))
                self.tie(ref, Link(clamped, way.apply), way)

    def _is_implied(self, op: Op) -> bool:
        """Whether after's op is a clamp that before's quantised range makes."""
        match = self.matches.get(op.operands[0]) if op.operands else None
        held = self.judge.before.flow.ranges.get(match.before) if match else None
        if not (
            match and match.arrangement and held and _is_within(self.judge.after.flow, op, held)
        ):
            return False
        self.accept(match.before, op.results[0], match.arrangement)
        return True


def _is_within(flow: Flow, op: Op, held: tuple[float, float]) -> bool:
    """Whether an op is a clamp that leaves a range alone, but for one step at each end."""
    match op.meaning:
        case Pointwise("relu"):
            low, high = 0.0, float("inf")
        case Pointwise("relu6"):
            low, high = 0.0, 6.0
        case Pointwise("clip", params) if flow.data.isdisjoint(op.operands[1:]):
            arrays = [flow.constants[ref].array for ref in op.operands[1:]]
            bounds = [*[a.item() for a in arrays if a is not None and a.size == 1], *params]
            if len(bounds) != 2:
                return False
            low, high = bounds
        case _:
            return False
    step = (held[1] - held[0]) / 200
    return low - step <= held[0] and held[1] <= high + step
