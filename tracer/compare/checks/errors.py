"""A model that cannot be loaded or run is never the same as another."""

from __future__ import annotations

from tracer.compare.checks.interface import piece_at
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import Flow
from tracer.dialects.operand_types import type_errors
from tracer.steps.finding import Finding


def check_errors(ledger: Ledger) -> None:
    """An error in after alone is a fault. With one in before, there is nothing to differ from."""
    ours, theirs = map(_first_error, ledger.flows)
    if ours:
        details = {"error": ours, "side": 0, "in_both": theirs is not None}
        doubt = Reason("shape-error", details, before=ours.site)
        ledger.soften(doubt)
        piece_at(ledger, 0, ours.site).doubts.insert(0, doubt)
    elif theirs:
        fault = Reason("shape-error", {"error": theirs, "side": 1}, after=theirs.site)
        piece_at(ledger, 1, theirs.site).faults.insert(0, fault)


def _first_error(flow: Flow) -> Finding | None:
    trace = flow.trace
    errors = [
        Finding(notice.code, "error", None, {"message": notice.message})
        for notice in trace.model.notices
        if notice.is_fatal
    ]
    errors += flow.errors
    errors += [one for one in trace.findings if one.code == "missing-function"]
    return errors[0] if errors else next(type_errors(trace.model, trace.visits()), None)
