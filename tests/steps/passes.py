"""All the passes at once. The diff runs them in two halves."""

from tracer.steps.passes.normal_form import (
    EARLY_PASSES,
    LATE_PASSES,
    run_early_passes,
    run_late_passes,
)

PASSES = (*EARLY_PASSES, *LATE_PASSES)


def in_normal_form(graph):
    return run_late_passes(run_early_passes(graph), unpacks=True)
