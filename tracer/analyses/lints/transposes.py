"""Transposes that cost time and change nothing."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.lints.record import NeedlessTransposes, lint
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.reshaping import Transpose
from tracer.steps.finding import Finding
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step


def needless_transposes(graph: StepGraph) -> Iterator[Finding]:
    # A transpose that keeps the order is skipped: tf.tensordot writes one, and converters drop it.
    whole = filter(_is_whole_transpose, graph.steps)
    steps, outputs = [one for one in whole if _order(one) != sorted(_order(one))], {*graph.outputs}
    cancelling: set[Step] = set()
    idle: set[Step] = set()
    for step in steps:
        order, shape = _order(step), step.operands[0].fact.shape or ()
        earlier = _transpose_before(graph, step, outputs)
        undone = earlier and [_order(earlier)[axis] for axis in order] == sorted(order)
        if earlier and undone and earlier not in cancelling:
            cancelling |= {earlier, step}
        moved = [axis for axis in order if shape[axis] != 1]
        # Moving axes of size 1 is a reshape; with a free batch that is nobody's mistake.
        if moved == sorted(moved) and step.results[0].fact.size:
            idle.add(step)
    visits = [step.site for step in steps if step in cancelling or step in idle]
    counts = NeedlessTransposes(cancelling=len(cancelling), idle=len(idle - cancelling))
    yield from lint("needless-transpose", visits, counts)


def _is_whole_transpose(step: Step) -> bool:
    """Whether a step is a Transpose op of the file, and no part of some other op's lowering."""
    is_ranked = bool(step.operands) and step.operands[0].fact.shape is not None
    is_native = len(step.site.steps) == 1 and bool(step.results)
    return isinstance(step.meaning, Transpose) and is_ranked and is_native


def _order(step: Step) -> list[int]:
    rank = len(step.operands[0].fact.shape or ())
    order = step.meaning.order if isinstance(step.meaning, Transpose) else None
    return list(range(rank))[::-1] if order is None else [axis % rank for axis in order]


def _transpose_before(graph: StepGraph, step: Step, outputs: set[Ref]) -> Step | None:
    """The transpose that feeds this one, directly or through elementwise ops."""
    ref = step.operands[0]
    while (source := graph.step_of(ref)) is not None and not _is_whole_transpose(source):
        tensors = [one for one in source.operands if one.fact.size != 1]
        is_elementwise = isinstance(source.meaning, Copy | Cast | Pointwise) and len(tensors) == 1
        is_shared = ref in outputs or len(set(graph.users(ref))) > 1
        if not is_elementwise or (is_shared and not isinstance(source.meaning, Copy)):
            return None
        ref = tensors[0]
    return source
