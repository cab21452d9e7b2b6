"""Tells what kind of tensor an output is, from its steps and its values and never from its name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tracer.analyses.layout import Roles
from tracer.ir.order import reach
from tracer.meanings.attention import Attention, WriteCache
from tracer.meanings.elementwise import Cast, Copy, PerChannel, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.quantization import FakeQuantize, Rescaling
from tracer.meanings.reduce import Norm, Reduce, Softmax
from tracer.meanings.reshaping import Transpose
from tracer.meanings.window import Conv, Pool
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

_ROUNDING = Cast | Copy | Rescaling | FakeQuantize
_LINEAR = ("add", "sub", "mul", "div", "affine")
_NEAR_ONE = 1e-2  # a sum of float16 probabilities is that close


class OutputKind(NamedTuple):
    name: str  # "logits", "probabilities", "labels", "embedding", "cache" or "values"
    axis: int  # of the classes, the features or the channels


class ConcatParts(NamedTuple):
    """The axis along which a tensor was concatenated, and where its parts begin and end."""

    axis: int
    edges: Sequence[int]  # from 0 to the axis's size


def function_of(step: Step | None) -> str:
    return (
        step.meaning.function if step and isinstance(step.meaning, Pointwise | PerChannel) else ""
    )


def computing_step(ref: Ref, graph: StepGraph) -> Step | None:
    """The step that gives a tensor its numbers, before they are rounded or rearranged."""
    while (step := graph.maker.get(ref)) and (step.is_move or isinstance(step.meaning, _ROUNDING)):
        ref = step.operands[0]
    return step


def channel_axis(ref: Ref, roles: Mapping[Ref, Roles], rank: int) -> int:
    letters = roles.get(ref, ())
    return letters.index("C") if "C" in letters and len(letters) == rank else max(rank - 1, 0)


def kind_of(ref: Ref, graph: StepGraph, roles: Mapping[Ref, Roles], values: Array) -> OutputKind:
    axis, last = channel_axis(ref, roles, values.ndim), computing_step(ref, graph)
    if values.dtype.kind in "biu" and last and _picks(last, graph):
        return OutputKind("labels", axis)
    if values.dtype.kind != "f" or values.size < 2:
        return OutputKind("values", axis)
    if last and _is_cache(last, graph):
        return OutputKind("cache", axis)
    is_softmax = last is not None and isinstance(last.meaning, Softmax)
    for tried in [n for n in (axis, *range(values.ndim)[::-1]) if values.shape[n] > 1]:
        slack = _NEAR_ONE if not is_softmax or last is graph.maker[ref] else 0.5  # it was rounded
        if values.min() >= 0 and np.abs(values.sum(tried) - 1).max() < slack:
            return OutputKind("probabilities", tried)
        if values.max() <= 0 and np.abs(np.exp(values).sum(tried) - 1).max() < slack:
            return OutputKind("logits", tried)
    is_flat = values.size == values.shape[0] * values.shape[axis] or values.ndim == 1
    return OutputKind(
        _by_last_layer(ref, graph, is_flat) if values.shape[axis] > 1 else "values", axis
    )


def _picks(step: Step, graph: StepGraph) -> bool:
    """Whether a step's integers are labels or indices, and not floats that were only cast."""
    return "float" not in (step.results[-1].fact.dtype or "") and step.results[0] in graph.data


def _is_cache(step: Step, graph: StepGraph) -> bool:
    if isinstance(step.meaning, Concat):
        return any(
            ref in graph.data and computing_step(ref, graph) is None for ref in step.operands
        )
    return isinstance(step.meaning, WriteCache)


def _by_last_layer(ref: Ref, graph: StepGraph, is_flat: bool) -> str:
    """A dense layer gives logits, and a norm or a pooled map an embedding."""
    found = "values"
    while step := computing_step(ref, graph):
        meaning = step.meaning
        data = [one for one in step.operands if one in graph.data and not _is_scale(one, graph)]
        if isinstance(meaning, MatMul | Einsum) or (isinstance(meaning, Conv) and is_flat):
            return "logits"
        if isinstance(meaning, Norm):
            return "embedding"
        if isinstance(meaning, Pool | Reduce) and is_flat:
            found = "embedding"
        elif function_of(step) in ("div", "mul") and len(data) == 2:  # by a statistic of each row
            return "embedding" if any(_is_statistic(one, graph) for one in data) else found
        elif not (meaning.moves == 1 or function_of(step) in _LINEAR) or len(data) != 1:
            break
        ref = data[0]
    return found


def _is_scale(ref: Ref, graph: StepGraph) -> bool:
    """Whether it is a size, or a scale that is chosen at run time."""
    steps = [step] if (step := graph.maker.get(ref)) and function_of(step) == "mul" else []
    operands = [one for step in steps for one in step.operands if one in graph.data] or [ref]
    return all(one.fact.shape == () or one.fact.is_concrete for one in operands)


def _is_statistic(ref: Ref, graph: StepGraph) -> bool:
    """Whether a tensor comes from a reduction, as a mean or a norm does."""
    while step := computing_step(ref, graph):
        data = [one for one in step.operands if one in graph.data and not one.fact.is_concrete]
        if isinstance(step.meaning, Reduce):
            return True
        if len(data) != 1 or not (function_of(step) or step.meaning.moves):
            break
        ref = data[0]
    return False


def concat_parts(ref: Ref, graph: StepGraph) -> ConcatParts | None:
    order = list(range(len(ref.fact.shape or ())))  # for each axis of the tensor, that of `ref`
    while order and (step := graph.maker.get(ref)):
        meaning = step.meaning
        if isinstance(meaning, Concat):
            sizes = [(one.fact.shape or [None] * len(order))[meaning.axis] for one in step.operands]
            known = [size for size in sizes if isinstance(size, int)]
            axis = order.index(meaning.axis % len(order))
            return ConcatParts(axis, [0, *accumulate(known)]) if len(known) == len(sizes) else None
        if isinstance(meaning, Transpose):
            moved = meaning.order or range(len(order))[::-1]
            order = [moved[axis] % len(order) for axis in order]
        elif not isinstance(meaning, _ROUNDING):
            break
        ref = step.operands[0]
    return None


def ahead_of_softmax(graph: StepGraph) -> set[Ref]:
    """The scores and masks that a softmax reads. Minus infinity is normal in them."""

    def sources(ref: Ref) -> Sequence[Ref]:
        step = graph.maker.get(ref)
        if step is None:
            return ()
        is_kept = step.meaning.moves or step.is_move or isinstance(step.meaning, _ROUNDING)
        is_sum = function_of(step) in (*_LINEAR, "where", "min", "max", "clip")
        return step.operands if is_kept or is_sum else ()

    starts: list[Ref] = []
    for step in graph.steps:
        if isinstance(step.meaning, Attention):
            starts += step.operands[3:4]
        elif isinstance(step.meaning, Softmax) or function_of(step) == "exp":
            starts += step.operands[:1]
    return set(reach(starts, sources))
