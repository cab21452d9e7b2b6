"""Keeps which ops correspond, and turns that into regions of native ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tracer.compare.pairing.identical import unread
from tracer.compare.record import Reason, Region, Status
from tracer.compare.regions.rewrites import rewrites
from tracer.compare.steps.flow import Flow, Op
from tracer.engine.record import Visit
from tracer.meanings.creation import ShapeOf
from tracer.meanings.meaning import Ref

_VAGUE = frozenset({"values", "op", "added", "removed", "weight-shape"})
_UNDOABLE = (
    _VAGUE
    | {"weights", "weight-order", "scale", "bias", "constant", "layout", "flatten-order"}
    | {"wiring", "operands", "window", "padding", "axis", "slice"}
)
_MOST_BLAMED = 16  # ops; a fault that has fewer is given those that make its constants too


@dataclass(slots=True, eq=False)
class Piece:
    before: list[Op]
    after: list[Op]
    faults: list[Reason] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    rewrites: list[str] = field(default_factory=list)
    is_identical: bool = False
    parent: Piece | None = None

    @property
    def whole(self) -> Piece:
        top = self
        while top.parent:
            top = top.parent
        if self.parent:
            self.parent = top
        return top


class Ledger:
    def __init__(self, before: Flow, after: Flow) -> None:
        self.flows = before, after
        self.owner: dict[Op, Piece] = {}
        self._pieces: list[Piece] = []

    def claim(self, before: Iterable[Op] = (), after: Iterable[Op] = ()) -> Piece:
        """A new piece, of those of the ops that are in none yet."""
        owner = self.owner
        piece = Piece(
            [op for op in before if op not in owner], [op for op in after if op not in owner]
        )
        owner.update(dict.fromkeys((*piece.before, *piece.after), piece))
        self._pieces.append(piece)
        return piece

    def owner_of(self, ref: Ref) -> Piece | None:
        """The piece of the op that makes a tensor of either model."""
        op = self.flows[0].maker.get(ref) or self.flows[1].maker.get(ref)
        return self.owner.get(op) if op else None

    def join(self, piece: Piece, other: Piece | None) -> None:
        if other and other.whole is not piece.whole:
            other.whole.parent = piece.whole

    @property
    def faults(self) -> list[Reason]:
        return [reason for piece in self._pieces for reason in piece.faults]

    def is_uncertain(self) -> bool:
        """Whether the faults could undo each other, or the one fault has no plain name."""
        faults = self.faults
        kinds = {"" if reason.details.get("scale") else reason.kind for reason in faults}
        return bool(faults) and kinds <= (_UNDOABLE if len(faults) > 1 else _VAGUE)

    def soften(self) -> None:
        for piece in self._pieces:
            piece.doubts += [Reason("no-effect")] * bool(piece.faults)
            piece.faults.clear()

    def regions(self) -> list[Region]:
        """Pieces that share a native op become one region."""
        homes: dict[Visit, Piece] = {}
        # A move goes with what reads it, so one inside a larger op would chain two regions.
        for op, piece in sorted(self.owner.items(), key=lambda item: item[0].is_move):
            if (home := homes.setdefault(op.visit, piece)) is not piece and not op.is_move:
                self.join(home, piece)
        groups: defaultdict[Piece, list[Piece]] = defaultdict(list)
        for piece in self._pieces:
            groups[piece.whole].append(piece)
        for whole, pieces in groups.items():
            if any(piece.faults for piece in pieces):
                ops = [op for piece in pieces for op in piece.after]
                room = _MOST_BLAMED - len({op.visit for op in ops})
                homes |= {
                    v: whole for v in _feeders(self.flows[1], ops)[: max(room, 0)] if v not in homes
                }
        members = [self._members(flow, homes) for flow in self.flows]
        places = [{v: at for at, v in enumerate(flow.trace.visits())} for flow in self.flows]
        regions = [
            self._region(pieces, members[0][whole], members[1][whole])
            for whole, pieces in groups.items()
            if members[0][whole] or members[1][whole] or any(p.faults or p.doubts for p in pieces)
        ]
        return _in_running_order(regions, *places)

    def _members(self, flow: Flow, homes: dict[Visit, Piece]) -> defaultdict[Piece, list[Visit]]:
        """Each piece's native ops. One that only copies or casts goes with what it reads."""
        for ref, steps in flow.skipped.items():
            near = flow.maker.get(ref) or next(iter(flow.users[ref]), None)
            for step in steps:
                if near in self.owner and not step.site.bodies:
                    homes.setdefault(step.site, self.owner[near])
        members: defaultdict[Piece, list[Visit]] = defaultdict(list)
        for visit in flow.trace.visits():
            if visit in homes:
                members[homes[visit].whole].append(visit)
        return members

    def _region(self, pieces: Sequence[Piece], before: list[Visit], after: list[Visit]) -> Region:
        faults = [reason for piece in pieces for reason in piece.faults]
        doubts = [reason for piece in pieces for reason in piece.doubts]
        seen = [name for piece in pieces for name in piece.rewrites]
        if not all(piece.is_identical for piece in pieces):
            ours = [op for piece in pieces for op in piece.before]
            theirs = [op for piece in pieces for op in piece.after]
            doubts += _unread(ours, theirs) or self._absent(ours, theirs)
            if not faults and not any(doubt.kind != "absent" for doubt in doubts):
                seen += rewrites(self.flows[0], ours, self.flows[1], theirs)
        status: Status = "different" if faults else "undecided" if doubts else "same"
        reasons = faults or list({doubt.kind: doubt for doubt in doubts[::-1]}.values())[::-1]
        return Region(before, after, status, reasons, seen)

    def _absent(self, ours: Sequence[Op], theirs: Sequence[Op]) -> list[Reason]:
        is_absent = any(map(has_absent, self.flows, (ours, theirs)))
        return [Reason("absent")] * is_absent


def _feeders(flow: Flow, ops: Sequence[Op]) -> list[Visit]:
    """The native ops that work out the constants of some ops, the nearest first."""
    refs = [ref for op in ops for ref in op.operands if ref not in flow.data]
    for ref in refs:
        if ref.step and len(refs) < 64 and not isinstance(ref.step.meaning, ShapeOf):
            refs += ref.step.operands
    return list(
        dict.fromkeys(ref.step.site for ref in refs if ref.step and not ref.step.site.bodies)
    )


def has_absent(flow: Flow, ops: Iterable[Op]) -> bool:
    constants = (ref for op in ops for ref in op.operands if ref not in flow.data)
    return any(flow.constants[ref].is_absent for ref in constants)


def _unread(ours: Sequence[Op], theirs: Sequence[Op]) -> list[Reason]:
    left, right = (
        {unread(op): op.visit for op in ops if op.visit.unread} for ops in (ours, theirs)
    )
    odd = [
        next((one[key] for key in one if key not in other), None)
        for one, other in ((left, right), (right, left))
    ]
    names = [name for visit in odd if visit for name in visit.unread]
    return [Reason("attribute", {"names": sorted({*names})}, None, *odd)] if names else []


def _in_running_order(
    regions: list[Region], before: dict[Visit, int], after: dict[Visit, int]
) -> list[Region]:
    """By after's ops. A region without any follows the one that it follows in before."""
    keys: dict[Region, tuple[int, int]] = {}
    last = -1
    for region in sorted(
        regions, key=lambda one: before[one.before[-1]] if one.before else len(before)
    ):
        if region.after:
            last = after[region.after[-1]]
        is_early = (
            not region.before and not region.after and region.reasons[0].kind.startswith("input")
        )
        keys[region] = (
            (-2, 0)
            if is_early
            else (last, 0)
            if region.after
            else (last if region.before else len(after), 1)
        )
    return sorted(keys, key=keys.__getitem__)
