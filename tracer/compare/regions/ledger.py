"""Keeps which steps correspond, in pieces that are joined as the checks learn more."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tracer.compare.conditions import Condition
from tracer.compare.record import Reason
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Step

# Kinds of fault that say little, and those that a later fault can make up for.
_VAGUE = frozenset({"values", "op", "added", "removed", "weight-shape"})
_UNDOABLE = (
    _VAGUE
    | {"weights", "weight-order", "scale", "bias", "constant", "layout", "flatten-order"}
    | {"wiring", "operands", "window", "padding", "axis", "slice"}
)


@dataclass(slots=True, eq=False)
class LedgerEntry:
    before: list[Step]
    after: list[Step]
    faults: list[Reason] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    rewrites: list[str] = field(default_factory=list)
    is_proved: bool = False
    parent: LedgerEntry | None = None

    @property
    def whole(self) -> LedgerEntry:
        """The piece that stands for all that this one was joined with."""
        top = self
        while top.parent:
            top = top.parent
        if self.parent:
            self.parent = top
        return top


class Ledger:
    def __init__(self, before: DataFlow, after: DataFlow) -> None:
        self.flows = before, after
        self.owner: dict[Step, LedgerEntry] = {}
        self.pieces: list[LedgerEntry] = []
        self.conditions: list[Condition] = []

    def claim(self, before: Iterable[Step] = (), after: Iterable[Step] = ()) -> LedgerEntry:
        """A new piece, of those of the ops that are in none yet."""
        owner = self.owner
        piece = LedgerEntry(
            [op for op in before if op not in owner], [op for op in after if op not in owner]
        )
        owner.update(dict.fromkeys((*piece.before, *piece.after), piece))
        self.pieces.append(piece)
        return piece

    def owner_of(self, ref: Ref) -> LedgerEntry | None:
        """The piece of the op that makes a tensor of either model."""
        op = self.flows[0].maker.get(ref) or self.flows[1].maker.get(ref)
        return self.owner.get(op) if op else None

    def join(self, piece: LedgerEntry, other: LedgerEntry | None) -> None:
        if other and other.whole is not piece.whole:
            other.whole.parent = piece.whole

    def blame(
        self, reason: Reason, ref: Ref | None, is_sure: bool = True, explains: bool = False
    ) -> None:
        """Adds a fault or a doubt at `reason.after`, in the region of one of after's tensors.

        That op may be a cast, of which the flow has no step. A fault that `explains` takes the
        place of those that probes found there.
        """
        after = self.flows[1]
        ref = ref and after.graph.current(ref)
        near = ref and (after.maker.get(ref) or next(iter(after.users(ref)), None))
        piece = self.claim(after=[Step(Copy(), (), reason.after)] if reason.after else ())
        if known := self.owner.get(near) if near else None:
            self.join(known, piece)
            for other in self.pieces if explains else ():
                if other.whole is known.whole:
                    other.faults[:] = [one for one in other.faults if one.kind == reason.kind]
        (piece.faults if is_sure else piece.doubts).append(reason)

    @property
    def faults(self) -> list[Reason]:
        return [reason for piece in self.pieces for reason in piece.faults]

    def is_uncertain(self) -> bool:
        """Whether the faults could undo each other, or the one fault has no plain name."""
        faults = self.faults
        kinds = {"" if reason.rare else reason.kind for reason in faults}
        return bool(faults) and kinds <= (_UNDOABLE if len(faults) > 1 else _VAGUE)

    def soften(self, doubt: Reason) -> None:
        """Turns every fault into a doubt."""
        for piece in self.pieces:
            if piece.faults:
                piece.doubts.append(doubt)
                piece.faults.clear()


def has_absent(flow: DataFlow, ops: Iterable[Step]) -> bool:
    constants = (ref for op in ops for ref in op.operands if ref not in flow.data)
    return flow.lacks_bytes and any(flow.constants[ref].is_absent for ref in constants)
