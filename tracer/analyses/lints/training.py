"""Finds batch norm and dropout that an export left in training mode, as one op or as several."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tracer.analyses.lints.record import TrainingMode, lint
from tracer.dims import CauseKind
from tracer.ir.order import reach
from tracer.meanings.control import Choose
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Norm, Reduce
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.finding import Finding
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

_UNIFORM = re.compile("uniform|^rand(_like)?$", re.IGNORECASE)
_THRESHOLDS = ("less", "less_equal", "greater", "greater_equal", "floor")
_LAYERS = (Conv, ConvTranspose, MatMul, Einsum)
_MOVES = (Copy, Cast, Regrouping, Transpose, BroadcastTo)
_LONGEST_NORM = 12  # steps from a mean to its use


def training_mode(graph: StepGraph) -> Iterator[Finding]:
    if _has_switch(graph):
        return
    after_layer: set[Ref] = set()  # the tensors that come after a layer
    for step in graph.steps:
        if isinstance(step.meaning, _LAYERS) or not after_layer.isdisjoint(step.operands):
            after_layer.update(step.results)
    norms = [step for step in graph.steps if _is_batch_norm(graph, step, after_layer)]
    drops = [step for step in graph.steps if _is_dropout(graph, step)]
    live = reach(graph.outputs, graph.sources) if norms or drops else set()
    for steps, details in (
        (norms, TrainingMode(layer="batch norm")),
        (drops, TrainingMode(layer="dropout")),
    ):
        sites = [step.site for step in steps if not live.isdisjoint(step.results)]
        yield from lint("training-mode", sites, details)


def _has_switch(graph: StepGraph) -> bool:
    """Whether the caller chooses the mode: by a flag, or in TensorFlow 1 by a variable too."""
    flags = [ref for ref in graph.inputs if ref.fact.dtype == "bool" and not ref.fact.shape]
    choices = (step for step in graph.steps if isinstance(step.meaning, Choose))
    return any(map(graph.users, flags)) or (graph.main.graph.is_gated and any(choices))


def _is_batch_norm(graph: StepGraph, step: Step, after_layer: set[Ref]) -> bool:
    """Whether a step takes a norm's statistics over the batch."""
    meaning = step.meaning
    if isinstance(meaning, Norm) and meaning.function == "standard" and meaning.groups == 1:
        return _is_over_batch(graph, step.operands[0], meaning.axes)
    if not isinstance(meaning, Reduce) or meaning.function not in ("mean", "sum"):
        return False
    # Preprocessing may centre features over time in the same way.
    data = step.operands[0]
    if data not in after_layer or not _is_over_batch(graph, data, meaning.axes or ()):
        return False

    def mixing(ref: Ref) -> list[Step]:
        return [one for one in graph.users(ref) if isinstance(one.meaning, (Pointwise, *_MOVES))]

    def made(ref: Ref) -> list[Ref]:
        return [one.results[0] for one in mixing(ref)]

    # The statistic is applied to the very tensor that it was taken of.
    steps = [one for ref in reach(step.results, made, _LONGEST_NORM) for one in mixing(ref)]
    return _uncast(graph, data) in {_uncast(graph, ref) for one in steps for ref in one.operands}


def _is_over_batch(graph: StepGraph, data: Ref, axes: Sequence[int]) -> bool:
    """Whether these are all the axes but the channels', and the first is the model's batch."""
    shape = data.fact.shape or ()
    reduced = {axis % len(shape) for axis in axes} if shape else set()
    if 0 not in reduced or len(reduced) != len(shape) - 1 or not _is_data(data):
        return False
    # Layer and instance norms are often written as a batch norm of one reshaped sample.
    step = graph.step_of(data)
    while step and isinstance(step.meaning, Copy | Cast | Transpose):
        step = graph.step_of(step.operands[0])
    return not (shape[0] == 1 and step and isinstance(step.meaning, Regrouping))


def _is_dropout(graph: StepGraph, step: Step) -> bool:
    meaning = step.meaning
    if not isinstance(meaning, ShapeOnly):
        return False
    if "dropout" in meaning.name or meaning.attributes.get("dropout"):
        return meaning.random
    if "bernoulli" in meaning.name.lower():
        masks = list(step.results)
    elif _UNIFORM.search(meaning.name):
        draws = reach(step.results, lambda ref: _same_numbers(graph, ref))
        tests = [one for ref in draws for one in _sole_data_uses(graph, ref)]
        masks = [one.results[0] for one in tests if _drops_some(graph, one)]
    else:
        return False
    spread = reach(masks, lambda ref: _same_numbers(graph, ref))
    uses = [one for ref in spread for one in graph.users(ref) if _function(one) in ("mul", "where")]
    return any(_is_data(ref) and ref not in spread for one in uses for ref in one.operands)


def _drops_some(graph: StepGraph, step: Step) -> bool:
    """Whether a step compares random numbers with a rate. A rate of 0 or 1 is a dropout that is
    off.
    """
    if _function(step) not in _THRESHOLDS:
        return False
    test = graph.step_of(step.operands[0]) if _function(step) == "floor" else step
    return not any(ref.fact.contents in ((0,), (1,)) for ref in (test or step).operands)


def _same_numbers(graph: StepGraph, ref: Ref) -> Iterator[Ref]:
    """What a tensor becomes by being moved, cast, shifted or scaled."""
    for step in _sole_data_uses(graph, ref):
        if isinstance(step.meaning, _MOVES) or _function(step) in ("add", "sub", "mul", "div"):
            yield from step.results


def _sole_data_uses(graph: StepGraph, ref: Ref) -> Iterator[Step]:
    """The steps that read a tensor, and no other data."""
    for step in graph.users(ref):
        if not any(one is not ref and _is_data(one) for one in step.operands):
            yield step


def _uncast(graph: StepGraph, ref: Ref) -> Ref:
    while (step := graph.step_of(ref)) and isinstance(step.meaning, Copy | Cast):
        ref = step.operands[0]
    return ref


def _function(step: Step) -> str | None:
    return step.meaning.function if isinstance(step.meaning, Pointwise) else None


def _is_data(ref: Ref) -> bool:
    """Whether a tensor is data: not a constant, and not a size."""
    is_open = ref.origin is not None and ref.origin.kind in (CauseKind.DATA, CauseKind.UNKNOWN_OP)
    return is_open and ref.fact.contents is None
