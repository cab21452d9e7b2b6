"""Compares what the files say of how inputs are fed and outputs are read.

The graphs are compared on equal tensors. So another colour order with the same weights is a fault,
and with weights that were changed to match it is none.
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
_VAGUE = frozenset({"weights", "values", "op", "added", "removed", "constant"})
_REORDERING = _VAGUE | {"weight-order", "layout", "slice", "wiring", "operands"}
_RESCALING = _VAGUE | {"preprocessing", "scale", "bias"}


def check_usage(ledger: Ledger, inputs: Sequence[PortPair], outputs: Sequence[PortPair]) -> None:
    olds, news = (flow.trace.model.usage() for flow in ledger.flows)
    for is_input, ports in ((True, inputs), (False, outputs)) if olds or news else ():
        # What a file says of the whole model comes with every port, and is told once.
        told: set[tuple[str, int, int]] = set()
        for port in ports:
            if not (port.before and port.after) or any(port.is_state):
                continue
            ours, theirs = olds.get(port.before.native, {}), news.get(port.after.native, {})
            if _COLOURS in theirs and _COLOURS not in ours:
                ledger.conditions.append(ColourOrder(port.after, theirs[_COLOURS]))
            for what in [one for one in ours if one in theirs]:
                old, new = ours[what], theirs[what]
                if (what, id(ours), id(theirs)) not in told and not _are_alike(old, new):
                    _report(ledger, is_input, StatedUsage(what, port.after, old, new))
                told.add((what, id(ours), id(theirs)))


def check_entry_points(ledger: Ledger) -> None:
    """Two files of one format that both have other signatures are meant to agree in those too."""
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
    """Where two lists of labels part. OpenVINO has `_` for a space, which is its separator."""
    plain = [[str(one).strip().replace(" ", "_") for one in labels] for labels in (old, new)]
    return next((at for at, (a, b) in enumerate(zip_longest(*plain)) if a != b), None)


def _report(ledger: Ledger, is_input: bool, stated: StatedUsage) -> None:
    what, ref, old, new, _ = stated
    ops = [op for op in _near(ledger.flows[1], ref, is_input) if op in ledger.owner]
    home = ledger.owner[ops[0]] if ops else ledger.claim()
    if Absent in (type(old), type(new)):
        home.doubts.append(Reason("metadata", stated))
        return
    wholes = {ledger.owner[op].whole for op in ops}
    near = [piece for piece in ledger.pieces if piece.whole in wholes]
    cures = [(piece, one) for piece in near for one in piece.faults if _may_cure(stated, one)]
    for piece, fault in cures:
        piece.faults.remove(fault)
    if what == _COLOURS and len(cures) == 1 and _only_reverses(cures[0][1]) and _are_clean(near):
        ledger.conditions.append(ColourOrder(ref, new, old))
    elif cures:
        for piece in dict.fromkeys(piece for piece, _ in cures):
            piece.doubts.append(Reason("metadata", stated))
        if what == _COLOURS:  # the bias of each channel moves with it
            _soften(near, Reason("metadata", stated))
    else:
        if isinstance(old, tuple) and isinstance(new, tuple):
            stated = stated._replace(at=_first_other(old, new))
        kind: ReasonKind = (
            "feeding" if is_input else "labels" if what.startswith("labels") else "reading"
        )
        home.faults.insert(0, Reason(kind, stated, after=ops[0].site if ops else None))


def _may_cure(stated: StatedUsage, fault: Reason) -> bool:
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


def _are_clean(pieces: Sequence[LedgerEntry]) -> bool:
    return not any(piece.faults for piece in pieces)


def _soften(pieces: Sequence[LedgerEntry], doubt: Reason) -> None:
    for piece in pieces:
        if any(fault.kind in _RESCALING for fault in piece.faults):
            piece.faults[:] = [fault for fault in piece.faults if fault.kind not in _RESCALING]
            piece.doubts.append(doubt)


def _near(flow: DataFlow, port: Ref, is_input: bool) -> Iterator[Step]:
    """The steps from a port up to the second layer on each way, the nearest first."""
    pending, seen = [(flow.graph.current(port), 0)], set()
    for ref, layers in pending:
        makers = [flow.maker[ref]] if ref in flow.maker else []
        for op in flow.users(ref) if is_input else makers:
            count = layers + isinstance(op.meaning, PRODUCTS)
            if count < 2 and op not in seen:
                seen.add(op)
                yield op
                pending += [(one, count) for one in (op.results if is_input else op.operands)]
