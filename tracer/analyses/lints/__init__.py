"""Warnings for `trace check`: faults of an export that runs, and what hinders a conversion."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.lints.effects import outside_effects
from tracer.analyses.lints.portability import HIGHEST_RANK, extensions, high_ranks
from tracer.analyses.lints.training import training_mode
from tracer.analyses.lints.transposes import needless_transposes
from tracer.analyses.lints.unrolled import unrolled_loops
from tracer.analyses.lints.unused import unused
from tracer.engine.record import Trace
from tracer.steps.finding import Finding

__all__ = ["HIGHEST_RANK", "lints"]


def lints(trace: Trace, *, reads_weights: bool = False) -> Iterator[Finding]:
    yield from outside_effects(trace)
    yield from training_mode(trace.graph)
    yield from unrolled_loops(trace)
    yield from needless_transposes(trace.graph)
    yield from extensions(trace)
    yield from high_ranks(trace)
    yield from unused(trace.graph)
    if reads_weights:
        from tracer.analyses.lints.weights import weight_lints

        yield from weight_lints(trace)
