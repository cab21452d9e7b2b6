"""Reports a model that cannot be loaded or run. It is never the same as another."""

from __future__ import annotations

from tracer.analyses.stored_shapes import stored_shapes
from tracer.compare.checks.interface import entry_at
from tracer.compare.details import ModelError
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.steps.finding import Finding, errors_in
from tracer.steps.record import Visit

_MOST_OPS = 24  # that are listed with an error


def check_errors(ledger: Ledger) -> None:
    """An error in AFTER alone is a fault. With one in BEFORE, there is nothing to differ from."""
    ours, theirs = map(_first_error, ledger.flows)
    if ours:
        doubt = Reason("shape-error", ModelError(ours, 0, theirs is not None), before=ours.site)
        ledger.make_undecided(doubt)
        entry_at(ledger, 0, ours.site).doubts.insert(0, doubt)
    elif theirs:
        fault = Reason("shape-error", ModelError(theirs, 1), after=theirs.site)
        _entry_for(ledger, theirs.site).faults.insert(0, fault)


def _entry_for(ledger: Ledger, site: Visit | None) -> LedgerEntry:
    """The entry of a broken op. It gets one of its own if that would list too many ops.

    Nothing after a broken op can be matched, so its entry may hold the rest of the model.
    """
    entry = entry_at(ledger, 1, site)
    ops = [op for one in ledger.entries if one.group is entry.group for op in one.after]
    if len({op.site for op in ops}) <= _MOST_OPS:
        return entry
    own = [op for op in ops if op.site is site]
    for op in own:
        ledger.owner.pop(op).after.remove(op)
    return ledger.claim(after=own)


def _first_error(flow: DataFlow) -> Finding | None:
    trace = flow.trace
    errors = [*flow.errors, *errors_in(stored_shapes(trace))]
    errors += [one for one in trace.findings if one.code == "missing-function"]
    return errors[0] if errors else None
