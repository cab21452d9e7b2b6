"""All the passes at once. The diff runs them in two halves."""

from tracer.steps.passes.normal_form import EARLY_PASSES, LATE_PASSES, finished, respelt

PASSES = (*EARLY_PASSES, *LATE_PASSES)


def in_normal_form(graph):
    return finished(respelt(graph), unpacks=True)
