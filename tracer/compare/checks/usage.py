"""Compares what the two files say about how to feed the inputs and read the outputs.

The graphs were compared on equal tensors. So another colour order is a fault if the weights are the
same, and none if the weights were changed to match it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import isclose

from tracer.compare.conditions import ColourOrder
from tracer.compare.details import Preprocessing, ScaleShift, StatedUsage
from tracer.compare.record import PortPair, Reason, ReasonKind
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import PRODUCTS
from tracer.compare.thresholds import CONSTANT_TOLERANCE
from tracer.ir.constant import Absent
from tracer.steps.record import Ref, Step

_COLOURS = "colour order"
# The kinds of fault that may make up for another order of channels or classes, or a scale.
_UNSPECIFIC = frozenset({"weights", "values", "op", "added", "removed", "constant"})
_REORDERING = _UNSPECIFIC | {"weight-order", "layout", "slice", "wiring", "operands"}
_RESCALING = _UNSPECIFIC | {"preprocessing", "scale", "bias"}


def check_usage(ledger: Ledger, inputs: Sequence[PortPair], outputs: Sequence[PortPair]) -> None:
    olds, news = (flow.trace.model.usage() for flow in ledger.flows)
    for is_input, ports in ((True, inputs), (False, outputs)) if olds or news else ():
        # What a file says of the whole model comes with every port, and is reported once.
        reported: set[tuple[str, int, int]] = set()
        for port in ports:
            if not (port.before and port.after) or any(port.is_state):
                continue
            ours, theirs = olds.get(port.before.native, {}), news.get(port.after.native, {})
            if _COLOURS in theirs and _COLOURS not in ours:
                ledger.conditions.append(ColourOrder(port.after, theirs[_COLOURS]))
            for what in [one for one in ours if one in theirs]:
                old, new = ours[what], theirs[what]
                if (what, id(ours), id(theirs)) not in reported and not _are_alike(old, new):
                    _report(ledger, is_input, StatedUsage(what, port.after, old, new))
                reported.add((what, id(ours), id(theirs)))


def check_entry_points(ledger: Ledger) -> None:
    """Only one signature was compared. If both files have others, that is a condition."""
    before, after = (flow.trace.model for flow in ledger.flows)
    has_others = [any(n.code == "other-signatures" for n in m.notices) for m in (before, after)]
    if before.format == after.format and all(has_others):
        ledger.conditions.append("signatures")


def _are_alike(old: object, new: object) -> bool:
    if not (isinstance(old, tuple) and isinstance(new, tuple) and old and new):
        return bool(old == new) and not isinstance(old, Absent)
    if isinstance(old[0], str) or isinstance(new[0], str):
        return _first_other(old, new) is None
    if 1 in (len(old), len(new)):  # one number stands for every channel
        old, new = old * len(new), new * len(old)
    pairs = zip(old, new)
    return len(old) == len(new) and all(
        isclose(*pair, rel_tol=CONSTANT_TOLERANCE) for pair in pairs
    )


def _first_other(old: Sequence[object], new: Sequence[object]) -> int | None:
    """The first place at which two lists of labels differ. OpenVINO writes `_` for a space."""
    plain = [[str(one).strip().replace(" ", "_") for one in labels] for labels in (old, new)]
    return next((at for at, (a, b) in enumerate(zip_longest(*plain)) if a != b), None)


def _report(ledger: Ledger, is_input: bool, stated: StatedUsage) -> None:
    what, ref, old, new, _ = stated
    ops = [op for op in _near(ledger.flows[1], ref, is_input) if op in ledger.owner]
    home = ledger.owner[ops[0]] if ops else ledger.claim()
    if Absent in (type(old), type(new)):
        home.doubts.append(Reason("metadata", stated))
        return
    groups = {ledger.owner[op].group for op in ops}
    near = [entry for entry in ledger.entries if entry.group in groups]
    making_up = [
        (entry, one) for entry in near for one in entry.faults if _may_make_up(stated, one)
    ]
    for entry, fault in making_up:
        entry.faults.remove(fault)
    if (
        what == _COLOURS
        and len(making_up) == 1
        and _only_reverses(making_up[0][1])
        and _are_clean(near)
    ):
        ledger.conditions.append(ColourOrder(ref, new, old))
    elif making_up:
        for entry in dict.fromkeys(entry for entry, _ in making_up):
            entry.doubts.append(Reason("metadata", stated))
        if what == _COLOURS:  # the bias of each channel moves with it
            _doubt_rescaling(near, Reason("metadata", stated))
    else:
        if isinstance(old, tuple) and isinstance(new, tuple):
            stated = stated._replace(at=_first_other(old, new))
        kind: ReasonKind = (
            "feeding" if is_input else "labels" if what.startswith("labels") else "reading"
        )
        home.faults.insert(0, Reason(kind, stated, after=ops[0].site if ops else None))


def _may_make_up(stated: StatedUsage, fault: Reason) -> bool:
    what, _, old, new, _ = stated
    if what in (_COLOURS, "reverse_input_channels"):
        is_reversed = isinstance(fault.detail, Preprocessing) and fault.detail.is_reversed
        return fault.kind in _REORDERING or is_reversed
    if what == "labels" and isinstance(old, tuple) and isinstance(new, tuple):
        is_shuffle = sorted(old) == sorted(new)
        return is_shuffle and fault.kind in _REORDERING | {"bias"}
    return what in ("mean", "standard deviation", "pixel range") and fault.kind in _RESCALING


def _only_reverses(fault: Reason) -> bool:
    if not isinstance(found := fault.detail, Preprocessing) or found.gains:
        return False
    factors, shifts, _ = found.line or ScaleShift((), ())
    return not any(shifts) and all(isclose(one, 1, rel_tol=CONSTANT_TOLERANCE) for one in factors)


def _are_clean(entries: Sequence[LedgerEntry]) -> bool:
    return not any(entry.faults for entry in entries)


def _doubt_rescaling(entries: Sequence[LedgerEntry], doubt: Reason) -> None:
    for entry in entries:
        if any(fault.kind in _RESCALING for fault in entry.faults):
            entry.faults[:] = [fault for fault in entry.faults if fault.kind not in _RESCALING]
            entry.doubts.append(doubt)


def _near(flow: DataFlow, port: Ref, is_input: bool) -> Iterator[Step]:
    """The steps between a port and the second layer on each path, the nearest first."""
    pending, seen = [(flow.graph.current(port), 0)], set()
    for ref, layers in pending:
        makers = [flow.maker[ref]] if ref in flow.maker else []
        for op in flow.users(ref) if is_input else makers:
            count = layers + isinstance(op.meaning, PRODUCTS)
            if count < 2 and op not in seen:
                seen.add(op)
                yield op
                pending += [(one, count) for one in (op.results if is_input else op.operands)]
