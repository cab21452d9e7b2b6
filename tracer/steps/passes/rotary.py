"""Recognises a rotary embedding that is spelt out, and makes it one step.

It runs after `spelling`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracer.facts.fact import Shape
from tracer.meanings.attention import Rotary
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat
from tracer.meanings.slicing import Slice
from tracer.meanings.views import reshaping
from tracer.steps.passes.angles import ANGLE_ROWS, unmoved
from tracer.steps.passes.idioms import operands_of, unscaled
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import viewed
from tracer.steps.record import Ref, Step


class _Half(NamedTuple):
    """The first or the second element of each pair."""

    data: Ref
    is_interleaved: bool
    is_second: bool


def _cut(graph: Rewriter, ref: Ref) -> tuple[Ref, int, int, int] | None:
    """The data, and the start, the step and the length of a slice of its last axis."""
    step, shape = graph.maker(ref), graph.shape(ref)
    if not (step and shape and type(meaning := step.meaning) is Slice):
        return None
    (start, *_), length = graph.formulas(step.operands[1]) or (None,), shape[-1]
    if [*meaning.axes] != [len(shape) - 1] or not isinstance(start, int):
        return None
    return (step.operands[0], start, meaning.steps[0], length) if isinstance(length, int) else None


def _half(graph: Rewriter, ref: Ref, shape: Shape) -> _Half | None:
    """Which half a tensor is of a tensor that has this shape, if it is one."""
    if not (found := _cut(graph, unmoved(graph, ref))):
        return None
    data, start, gap, length = found
    own = data.fact.shape or ()
    if own == shape and 2 * length == shape[-1] and (start, gap) in ((0, 1), (length, 1)):
        return _Half(unmoved(graph, data), False, start > 0)
    is_strided = own == shape and 2 * length == shape[-1] and gap == 2
    is_paired = (own[-1], length) == (2, 1) and own[:-2] == shape[:-1] and 2 * own[-2] == shape[-1]
    return _Half(unmoved(graph, data), True, start > 0) if is_strided or is_paired else None


def _joined(graph: Rewriter, step: Step | None) -> tuple[Sequence[Ref], Shape, bool] | None:
    """For a Concat of two halves: the halves, the shape that they make, and if they are
    interleaved.
    """
    shape = step and graph.shape(step.results[0])
    if not (step and shape and step.meaning == Concat(len(shape) - 1) and len(step.operands) == 2):
        return None
    if step.operands[0].fact.shape != step.operands[1].fact.shape:
        return None
    if shape[-1] == 2 and len(shape) > 2:
        return step.operands, (*shape[:-2], 2 * shape[-2]), True
    return step.operands, shape, False


def _products(graph: Rewriter, first: Ref, second: Ref) -> Iterator[tuple[Ref, Ref, Ref, Ref]]:
    """The factors of two products, in each order within a product."""
    left, right = (operands_of(graph, ref, "mul") for ref in (first, second))
    for i, j in ((0, 0), (0, 1), (1, 0), (1, 1)) if len(left) == len(right) == 2 else ():
        yield left[i], left[1 - i], right[j], right[1 - j]


def _by_quarter_turn(graph: Rewriter, step: Step) -> Ref | None:
    """x*cos + join(-second(x), first(x))*sin"""
    fact = step.results[0].fact
    if step.meaning != Pointwise("add") or len(step.operands) != 2 or not fact.shape:
        return None
    for terms in (step.operands, step.operands[::-1]):
        for data, cos, turned, sin in _products(graph, *terms):
            found = _joined(graph, graph.maker(unmoved(graph, turned)))
            if not found or not found[1] == data.fact.shape == turned.fact.shape == fact.shape:
                continue
            (negated, kept), shape, is_interleaved = found
            second, sign = unscaled(graph, unmoved(graph, negated))
            halves = [_half(graph, ref, shape) for ref in (kept, second)]
            wanted = [_Half(unmoved(graph, data), is_interleaved, one) for one in (False, True)]
            if sign == -1 and halves == wanted and _fit(graph, cos, sin, shape[-1]):
                return graph.emit(Rotary(is_interleaved, True), data, cos, sin, fact=fact)
    return None


def _by_halves(graph: Rewriter, step: Step) -> Ref | None:
    """join(first(x)*cos - second(x)*sin, second(x)*cos + first(x)*sin)"""
    if not (found := _joined(graph, step)):
        return None
    parts, shape, is_interleaved = found
    real, imaginary = (unmoved(graph, ref) for ref in parts)
    less, more = operands_of(graph, real, "sub"), operands_of(graph, imaginary, "add")
    if len(less) != 2 or len(more) != 2:
        return None
    for first, cos, second, sin in _products(graph, *less):
        ours, theirs = (_half(graph, ref, shape) for ref in (first, second))
        if not ours or ours[1:] != (is_interleaved, False) or theirs != (*ours[:2], True):
            continue
        own = graph.shape(first) or ()
        shapes = {ref.fact.shape for ref in (first, second, real, imaginary)}
        if len(shapes) > 1 or own[:-1] != shape[:-1] or not _fit(graph, cos, sin, own[-1]):
            continue
        for terms in (more, more[::-1]):
            for one, same_cos, other, same_sin in _products(graph, *terms):
                halves = [_half(graph, ref, shape) for ref in (other, one)]
                is_whole = one.fact.shape == other.fact.shape == own
                if (same_cos, same_sin) == (cos, sin) and halves == [ours, theirs] and is_whole:
                    data = viewed(graph, ours.data, reshaping(shape))
                    made = graph.emit(Rotary(is_interleaved), data, cos, sin, fact=data.fact)
                    return viewed(graph, made, reshaping(step.results[0].fact.shape or ()))
    return None


def _fit(graph: Rewriter, cos: Ref, sin: Ref, columns: object) -> bool:
    shape = graph.shape(cos)
    return bool(shape) and shape == graph.shape(sin) and (shape or ())[-1] == columns


def _in_part(graph: Rewriter, step: Step) -> Ref | None:
    """join(rotary(x[:n]), x[n:]) = rotary(x), with the same tables"""
    fact = step.results[0].fact
    if not fact.shape or step.meaning != Concat(len(fact.shape) - 1) or len(step.operands) != 2:
        return None
    rotary, rest = graph.maker(step.operands[0]), _cut(graph, step.operands[1])
    if not (rotary and isinstance(rotary.meaning, Rotary) and rest):
        return None
    data, start, gap, _ = rest
    if _cut(graph, rotary.operands[0]) != (data, 0, 1, start) or gap != 1:
        return None
    is_whole = data.fact.shape == fact.shape
    return graph.emit(rotary.meaning, data, *rotary.operands[1:], fact=fact) if is_whole else None


rotary = Pass(
    "rotary",
    [(Pointwise, _by_quarter_turn), (Concat, _by_halves), (Concat, _in_part), *ANGLE_ROWS],
)
