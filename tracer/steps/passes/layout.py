"""Makes a graph independent of the layout that it was written in.

Each layer gets one layout, with views around it. Every other step is then moved ahead of the view
that it reads, where that is possible. So the views between two layers meet, and cancel.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.movement import Concat, Pad, Reverse
from tracer.meanings.reduce import Cumulative, Norm, Reduce, Softmax
from tracer.meanings.resize import Resize
from tracer.meanings.slicing import Slice
from tracer.meanings.views import Digits, digits, of_pieces, reshaping, transposing
from tracer.steps.passes.layers import LAYER_ROWS
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import (
    VIEW_ROWS,
    ViewSource,
    integers,
    source_of,
    view_source,
    viewed,
)
from tracer.steps.record import Ref, Step

_MOST_PARTS = 64  # of a joined Concat, so that a long chain of them costs linear time


def _pointwise(graph: Rewriter, step: Step) -> Ref | None:
    """f(view(x), y) = view(f(x, inverse_view(y))), in the layout of the deepest whole operand"""
    (result,), shapes = step.results, [*map(graph.shape, step.operands)]
    shape = graph.shape(result)
    whole = [ref for ref, own in zip(step.operands, shapes) if own == shape and ref in graph.data]
    if shape is None or None in shapes or not whole:
        return None
    deepest = max(whole, key=graph.depth)
    is_moved = (maker := graph.maker(deepest)) is not None and maker.is_move
    if not is_moved and all(own == shape or not own or own[0] != 1 for own in shapes):
        return None
    source, view = source_of(graph, deepest)
    frame = source.fact.shape or ()
    backs = [graph.once(_backward, view, frame, own or ()) for own in shapes]
    if None in backs or (source in whole and [back and back.shape for back in backs] == shapes):
        return None
    operands = [viewed(graph, ref, back) for ref, back in zip(step.operands, backs) if back]
    return viewed(graph, graph.emit(step.meaning, *operands, fact=_with_shape(result, frame)), view)


def _backward(view: Digits, frame: Shape, shape: Shape) -> Digits | None:
    """The view that makes an operand broadcast against a view's source, as it did against its
    result.
    """
    if shape == view.shape:
        return view.inverse(frame)
    if all(size == 1 for size in shape):
        return reshaping(())
    aligned = (1,) * (len(view.shape) - len(shape)) + shape
    pieces = view.pieces(frame)
    if pieces is None or any(own not in (1, size) for own, size in zip(aligned, view.shape)):
        return None
    kept = [piece for piece in pieces if aligned[piece.result_axis] != 1]
    axes = {piece.source_axis for piece in kept}
    if any(piece.source_axis in axes and piece not in kept for piece in pieces):
        return None
    inner = tuple([size if axis in axes else 1 for axis, size in enumerate(frame)][min(axes) :])
    return of_pieces(kept, shape).inverse(inner)


def _behind(graph: Rewriter, ref: Ref, axes: Sequence[int]) -> ViewSource | None:
    frame = view_source(graph, ref, axes)
    return frame if frame and frame.source is not ref else None


def _with_shape(ref: Ref, shape: Shape) -> Fact:
    return Fact(ref.fact.dtype, shape)


def _moved_ahead(
    graph: Rewriter, step: Step, frame: ViewSource, *operands: Ref, **fields: Any
) -> Ref | None:
    """Emits a step on a view's source, and then the view."""
    (result,) = step.results
    if (shape := graph.shape(result)) is None:
        return None
    inner, view = frame.fitted(shape)
    meaning: Any = step.meaning
    made = graph.emit(replace(meaning, **fields), *operands, fact=_with_shape(result, inner))
    return viewed(graph, made, view)


def _along_axes(graph: Rewriter, step: Step) -> Ref | None:
    """f(view(x), axes) = view(f(x, the same axes of x))"""
    meaning: Any = step.meaning
    if getattr(meaning, "groups", 1) != 1 or not getattr(meaning, "keep", True):
        return None
    if meaning.axes is None or not (frame := _behind(graph, step.operands[0], meaning.axes)):
        return None
    return _moved_ahead(graph, step, frame, frame.source, axes=tuple(sorted(frame.axes.values())))


def _along_axis(graph: Rewriter, step: Step) -> Ref | None:
    """concat([view(x), y], axis) = view(concat([x, inverse_view(y)], the same axis of x))"""
    meaning: Any = step.meaning
    shapes = [*map(graph.shape, step.operands)]
    first = max(step.operands, key=graph.depth)
    if None in shapes or not (frame := _behind(graph, first, [meaning.axis])):
        return None
    (axis,), (shape,) = frame.axes, [ref.fact.shape or () for ref in step.results]
    if any(_without(own or (), axis) != _without(shape, axis) for own in shapes):
        return None
    parts = []
    for ref in step.operands:
        inner, view = frame.fitted(ref.fact.shape or ())
        parts.append(viewed(graph, ref, view.inverse(inner)))
    return _moved_ahead(graph, step, frame, *parts, axis=frame.axes[axis])


def _stack(graph: Rewriter, step: Step) -> Ref | None:
    """stack([view(x), view(y)], axis) = view(stack([x, y], -1))"""
    meaning, (result,) = step.meaning, step.results
    assert isinstance(meaning, Concat)
    source, view = source_of(graph, max(step.operands, key=graph.depth))
    shape, frame = graph.shape(result), source.fact.shape or ()
    if not shape or view.keeps_order or any(ref.fact.shape != view.shape for ref in step.operands):
        return None
    axis, count, last = meaning.axis % len(shape), len(step.operands), len(shape) - 1
    if view.shape[axis] != 1:
        return None
    behind = (*_without(shape, axis), count)
    first = digits((*view.split, count), (*view.order, len(view.order)), behind)
    if not (both := first.then(transposing(behind, [*range(axis), last, *range(axis, last)]))):
        return None
    parts = [viewed(graph, ref, view.inverse((*frame, 1))) for ref in step.operands]
    made = graph.emit(Concat(len(frame)), *parts, fact=_with_shape(result, (*frame, count)))
    return viewed(graph, made, both)


def _nested(graph: Rewriter, step: Step) -> Ref | None:
    """concat([x, concat([y, z])]) = concat([x, y, z]), along one axis"""
    parts: list[Ref] = []
    for ref in step.operands:
        inner = graph.maker(ref)
        is_nested = inner and inner.meaning == step.meaning and graph.has_one_user(ref)
        parts += inner.operands if inner and is_nested else [ref]
    if not len(step.operands) < len(parts) <= _MOST_PARTS:
        return None
    return graph.emit(step.meaning, *parts, fact=step.results[0].fact)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _slice(graph: Rewriter, step: Step) -> Ref | None:
    """view(x)[bounds] = view(x[bounds, on the same axes of x])"""
    meaning, (data, *bounds) = step.meaning, step.operands
    assert isinstance(meaning, Slice)
    if not (frame := _behind(graph, data, meaning.axes)):
        return None
    return _moved_ahead(graph, step, frame, frame.source, *bounds, axes=tuple(frame.axes.values()))


def _resize(graph: Rewriter, step: Step) -> Ref | None:
    """resize(view(x), sizes) = view(resize(x, sizes of the same axes of x))"""
    meaning, (data, given) = step.meaning, step.operands
    assert isinstance(meaning, Resize)
    is_plain = not (
        meaning.by_scale or meaning.data or {"roi", "scales"} & {*dict(meaning.options)}
    )
    sizes = graph.formulas(given)
    if not (is_plain and sizes and meaning.axes and (frame := _behind(graph, data, meaning.axes))):
        return None
    axes, sizes = zip(*sorted(zip(frame.axes.values(), sizes)))
    return _moved_ahead(graph, step, frame, frame.source, integers(sizes), axes=axes)


def _pad(graph: Rewriter, step: Step) -> Ref | None:
    """pad(view(x), amounts) = view(pad(x, amounts on the same axes of x))"""
    meaning, (data, *given) = step.meaning, step.operands
    assert isinstance(meaning, Pad)
    before, after = map(graph.formulas, given[:2])
    if before is None or after is None or meaning.interior:
        return None
    padded = [axis for axis, pair in enumerate(zip(before, after)) if pair != (0, 0)]
    if not (frame := _behind(graph, data, padded)):
        return None
    amounts = [_placed(one, frame.axes, len(frame.shape)) for one in (before, after)]
    return _moved_ahead(graph, step, frame, frame.source, *amounts, *given[2:])


def _placed(amounts: Shape, axes: Mapping[int, int], rank: int) -> Ref:
    moved: dict[int, Dim] = {own: amounts[axis] for axis, own in axes.items()}
    return integers([moved.get(axis, 0) for axis in range(rank)])


layout = Pass(
    "layout",
    [
        *VIEW_ROWS,
        *LAYER_ROWS,
        (Pointwise, _pointwise),
        (Cast, _pointwise),
        *[(kind, _along_axes) for kind in (Reduce, Softmax, Norm, Reverse)],
        *[(kind, _along_axis) for kind in (Concat, Cumulative)],
        (Concat, _stack),
        (Slice, _slice),
        (Resize, _resize),
        (Pad, _pad),
    ],
)
# It runs after `layout`, because only then are the views between two Concats gone.
joins = Pass("joins", [(Concat, _nested)])
