"""Turns the ledger's entries, which hold steps, into regions of native ops in running order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracer.compare.record import Reason, Region, Status
from tracer.compare.regions.gaps import Gaps, doubts_of
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.regions.rewrites import rewrites
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.creation import ShapeOf
from tracer.steps.record import Step, Visit

_MOST_BLAMED = 16  # ops; up to this count, a fault also lists those that make its constants
_MOST_FOLLOWED = 64  # constants, in the search for those ops
_AT_ONE_OP = ("shape-error", "pinned-dim", "size-limit")  # which may have no steps on data


def regions(ledger: Ledger) -> list[Region]:
    """Entries that share a native op become one region."""
    entry_of: dict[Visit, LedgerEntry] = {}
    # A move goes with what reads it, so one inside a larger op would chain two regions.
    for op, entry in sorted(ledger.owner.items(), key=lambda item: item[0].is_move):
        if (home := entry_of.setdefault(op.site, entry)) is not entry and not op.is_move:
            ledger.join(home, entry)
    for entry in ledger.entries:
        for reason in (*entry.faults, *entry.doubts):  # a read or a write is no step on data
            if reason.kind.startswith("state") or reason.variable is not None:
                for visit in filter(None, (reason.before, reason.after)):
                    ledger.join(entry, entry_of.setdefault(visit, entry))
    groups: defaultdict[LedgerEntry, list[LedgerEntry]] = defaultdict(list)
    for entry in ledger.entries:
        groups[entry.group].append(entry)
    for group, entries in groups.items():
        if any(entry.faults for entry in entries):
            ops = [op for entry in entries for op in entry.after]
            room = max(_MOST_BLAMED - len({op.site for op in ops}), 0)
            for visit in _feeders(ledger.flows[1], ops)[:room]:
                entry_of.setdefault(visit, group)
    for entry in ledger.entries:
        for reason in entry.faults:
            if reason.kind in _AT_ONE_OP and reason.after:
                entry_of.setdefault(reason.after, entry)
        if not (entry.before or entry.after):  # as for an output that is a constant
            for reason in (*entry.faults, *entry.doubts):
                for visit in filter(None, (reason.before, reason.after)):
                    entry_of.setdefault(visit, entry)
    ours, theirs = (_members(ledger, flow, entry_of) for flow in ledger.flows)
    gaps = [Gaps(flow, entry_of) for flow in ledger.flows]
    found = [
        _region(ledger.flows, gaps, entries, ours[group], theirs[group])
        for group, entries in groups.items()
        if ours[group] or theirs[group] or any(map(_has_reasons, entries))
    ]
    kinds = {reason.kind for region in found for reason in region.reasons}
    if rest := [one for one in doubts_of(gaps[0].rest, gaps[1].rest) if one.kind not in kinds]:
        found.append(Region((), (), "undecided", rest))
    if all(region.status == "same" for region in found):
        found += _unchecked(ledger)
    places = [{v: at for at, v in enumerate(flow.trace.visits())} for flow in ledger.flows]
    return _in_running_order(found, *places)


def _has_reasons(entry: LedgerEntry) -> bool:
    return bool(entry.faults) or any(doubt.kind != "follows" for doubt in entry.doubts)


def _unchecked(ledger: Ledger) -> list[Region]:
    """An undecided region for the steps that no check reached, if there are any."""
    before, after = (
        list(dict.fromkeys([op.site for op in flow.ops if op not in ledger.owner]))
        for flow in ledger.flows
    )
    return [Region(before, after, "undecided", [Reason("unchecked")])] if before or after else []


def _feeders(flow: DataFlow, ops: Sequence[Step]) -> list[Visit]:
    """The native ops that work out the constants of some ops, the nearest first."""
    refs = [ref for op in ops for ref in op.operands if ref not in flow.data]
    for ref in refs:
        if ref.step and len(refs) < _MOST_FOLLOWED and not isinstance(ref.step.meaning, ShapeOf):
            refs += ref.step.operands
    sites = [ref.step.site for ref in refs if ref.step]
    return [site for site in dict.fromkeys(sites) if not site.bodies]


def _members(
    ledger: Ledger, flow: DataFlow, entry_of: dict[Visit, LedgerEntry]
) -> defaultdict[LedgerEntry, list[Visit]]:
    """Each entry's native ops. One that only copies or casts goes with what it reads."""
    for ref, steps in flow.skipped.items():
        near = flow.maker.get(ref) or next(iter(flow.users(ref)), None)
        for step in steps:
            if near in ledger.owner and not step.site.bodies:
                entry_of.setdefault(step.site, ledger.owner[near])
    members: defaultdict[LedgerEntry, list[Visit]] = defaultdict(list)
    for visit in flow.trace.visits():
        if visit in entry_of:
            members[entry_of[visit].group].append(visit)
    return members


def _region(
    flows: Sequence[DataFlow],
    gaps: Sequence[Gaps],
    entries: Sequence[LedgerEntry],
    before: list[Visit],
    after: list[Visit],
) -> Region:
    faults = [reason for entry in entries for reason in entry.faults]
    doubts = [reason for entry in entries for reason in entry.doubts]
    seen = [name for entry in entries for name in entry.rewrites]
    ours = [op for entry in entries for op in entry.before]
    theirs = [op for entry in entries for op in entry.after]
    doubts += doubts_of(gaps[0].of(before), gaps[1].of(after))
    if not faults and all(doubt.kind == "absent" for doubt in doubts):
        seen += rewrites(flows[0], ours, flows[1], theirs)
    firsts: dict[str, Reason] = {}
    for doubt in doubts:
        firsts.setdefault(doubt.kind, doubt)
    status: Status = "different" if faults else "undecided" if doubts else "same"
    is_proved = status == "same" and all(p.is_proved for p in entries if p.before or p.after)
    return Region(before, after, status, faults or list(firsts.values()), seen, is_proved)


def _in_running_order(
    found: list[Region], before: Mapping[Visit, int], after: Mapping[Visit, int]
) -> list[Region]:
    """By AFTER's ops. A region without any follows the one that it follows in BEFORE."""
    keys: dict[Region, tuple[int, int]] = {}
    last = -1
    for region in sorted(
        found, key=lambda one: before[one.before[-1]] if one.before else len(before)
    ):
        if region.after:
            last = after[region.after[-1]]
            keys[region] = last, 0
        elif region.before:
            keys[region] = last, 1
        elif region.reasons[0].kind == "input-shape":
            keys[region] = -1, 0
        else:
            keys[region] = len(after), 1
    return sorted(keys, key=keys.__getitem__)
