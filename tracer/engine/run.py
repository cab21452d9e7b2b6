"""Runs a trace, with values for absent constants where the user allows them."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tracer.dims import CauseKind
from tracer.engine.record import Options, Trace
from tracer.engine.walk import trace_once
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is many small objects that all stay alive, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run(model: Model, options: Options) -> Trace:
    trace = trace_once(model, options)
    if options.assume and any(one.cause.kind is CauseKind.ABSENT for one in trace.knowledge.made()):
        from tracer.engine.absent.search import with_assumptions

        trace = with_assumptions(trace)
    if options.inputs or options.dims:
        from tracer.engine.input_guards import refused_sizes

        trace.findings += refused_sizes(trace)
    return trace


def refuse_unused_rules(*idle: Mapping[str, str]) -> None:
    """Refuses a user's rule that no op used, in any of the models that it was given for."""
    for name in idle[0] if idle else ():
        if all(name in one for one in idle):
            raise InputError(f"the rule for {name} is not used: {idle[0][name]}")
