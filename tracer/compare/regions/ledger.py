"""The ledger records which steps of the two models correspond, and what is wrong with them.

Each check adds an entry for the steps that it compared, and joins entries that belong together. A
group of joined entries becomes a region of the report.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from tracer.compare.conditions import Condition
from tracer.compare.record import Reason
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Step


class LedgerEntry(Struct, eq=False):
    """Some steps of each model that were compared with each other."""

    before: list[Step]
    after: list[Step]
    faults: list[Reason] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    rewrites: list[str] = field(default_factory=list)
    is_proved: bool = False
    parent: LedgerEntry | None = None

    @property
    def group(self) -> LedgerEntry:
        """The entry that stands for all those that this one was joined with."""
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
        self.entries: list[LedgerEntry] = []
        self.conditions: list[Condition] = []
        self._joined: dict[LedgerEntry, list[LedgerEntry]] = {}  # the groups that each took in

    def claim(self, before: Iterable[Step] = (), after: Iterable[Step] = ()) -> LedgerEntry:
        """A new entry, with those of the ops that are in no entry yet."""
        owner = self.owner
        entry = LedgerEntry(
            [op for op in before if op not in owner], [op for op in after if op not in owner]
        )
        owner.update(dict.fromkeys((*entry.before, *entry.after), entry))
        self.entries.append(entry)
        return entry

    def owner_of(self, ref: Ref) -> LedgerEntry | None:
        """The entry of the op that makes a tensor of either model."""
        op = self.flows[0].maker.get(ref) or self.flows[1].maker.get(ref)
        return self.owner.get(op) if op else None

    def join(self, entry: LedgerEntry, other: LedgerEntry | None) -> None:
        if other and other.group is not entry.group:
            self._joined.setdefault(entry.group, []).append(other.group)
            other.group.parent = entry.group

    def report(
        self, reason: Reason, ref: Ref | None, is_sure: bool = True, explains: bool = False
    ) -> None:
        """Adds a fault, or a doubt if not `is_sure`, to the region of one of AFTER's tensors.

        `reason.after` may be a cast, for which the flow has no step. With `explains`, it replaces
        the faults of other kinds that probes found in that region.
        """
        after = self.flows[1]
        ref = ref and after.graph.current(ref)
        near = ref and (after.maker.get(ref) or next(iter(after.users(ref)), None))
        entry = self.claim(after=[Step(Copy(), (), reason.after)] if reason.after else ())
        if known := self.owner.get(near) if near else None:
            self.join(known, entry)
            members = [known.group] if explains else []
            for other in members:
                members += self._joined.get(other, ())
                other.faults[:] = [one for one in other.faults if one.kind == reason.kind]
        (entry.faults if is_sure else entry.doubts).append(reason)

    @property
    def faults(self) -> list[Reason]:
        return [reason for entry in self.entries for reason in entry.faults]

    def make_undecided(self, doubt: Reason) -> None:
        """Turns every fault into a doubt."""
        for entry in self.entries:
            if entry.faults:
                entry.doubts.append(doubt)
                entry.faults.clear()


def has_absent(flow: DataFlow, ops: Iterable[Step]) -> bool:
    """Whether some of the ops read a constant whose bytes are missing."""
    constants = (ref for op in ops for ref in op.operands if ref not in flow.data)
    return flow.lacks_bytes and any(flow.constants[ref].is_absent for ref in constants)
