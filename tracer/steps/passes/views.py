"""Turns each chain of reshapes and transposes into one View, or into nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.views import Digits, Piece, View, of_pieces, reshaping, transposing
from tracer.steps.applying import literal
from tracer.steps.passes.rewriting import Pass, Rewriter, Row
from tracer.steps.record import Ref, Step


def integers(sizes: Sequence[Dim]) -> Ref:
    return literal(Fact("int64", (len(sizes),), tuple(sizes)))


def digits_of(graph: Rewriter, step: Step) -> Digits | None:
    """A step as a view, if it only rearranges elements and the sizes of the inputs fix how."""
    meaning = step.meaning
    if not step.is_move:
        return None
    source, shape = graph.shape(step.operands[0]), graph.shape(step.results[0])
    if source is None or shape is None:
        return None
    if isinstance(meaning, View):
        split: Any = step.operands[1].fact.contents
        return Digits(split, meaning.order, shape)
    if isinstance(meaning, Transpose):
        order = range(len(source))[::-1] if meaning.order is None else meaning.order
        view = graph.once(transposing, source, tuple([axis % len(source) for axis in order]))
        return view if view.shape == shape else None
    view = graph.once(reshaping, shape)
    is_sound = isinstance(meaning, Regrouping) and graph.once(reshaping, source).split == view.split
    return view if is_sound else None


def source_of(graph: Rewriter, ref: Ref) -> tuple[Ref, Digits]:
    """The tensor that another is a view of, and that view. Any other tensor is a view of itself."""
    if (step := graph.maker(ref)) and (view := digits_of(graph, step)):
        return step.operands[0], view
    return ref, graph.once(reshaping, ref.fact.shape or ())


def viewed(graph: Rewriter, ref: Ref, view: Digits) -> Ref:
    """Emits a view of a tensor. If that tensor is a view too, the two are merged."""
    step = graph.maker(ref)
    if (
        step
        and (first := digits_of(graph, step))
        and (both := graph.once(Digits.then, first, view))
    ):
        ref, view = step.operands[0], both
    if view.keeps_order and view.shape == ref.fact.shape:
        return ref
    operands = ref, graph.once(integers, view.split), graph.once(integers, view.shape)
    return graph.emit(View(view.order), *operands, fact=Fact(ref.fact.dtype, view.shape))


class ViewSource:
    """Translates a step that works along some axes of a view to the view's source."""

    def __init__(self, source: Ref, axes: dict[int, int], pieces: list[Piece]) -> None:
        self.source, self.shape = source, source.fact.shape or ()
        self.axes = axes  # the source's axis for each of the step's
        self._pieces = [piece for piece in pieces if piece.result_axis not in axes]

    def fitted(self, shape: Shape) -> tuple[Shape, Digits]:
        """For a tensor with other sizes on those axes: its shape in the source's layout, and the
        view.
        """
        inner, pieces = [*self.shape], [*self._pieces]
        for axis, own in self.axes.items():
            inner[own] = shape[axis]
            pieces.append(Piece(shape[axis], (0, 0), own, axis))
        pieces = [one._replace(place=(one.source_axis, *one.place)) for one in pieces]
        return tuple(inner), of_pieces(sorted(pieces, key=lambda one: one.result_axis), shape)


def view_source(graph: Rewriter, ref: Ref, axes: Sequence[int]) -> ViewSource | None:
    """The ViewSource for some axes of a tensor.

    None unless each is a whole axis of the view's source.
    """
    source, view = source_of(graph, ref)
    shape = source.fact.shape or ()
    if not graph.shape(ref) or (pieces := graph.once(Digits.pieces, view, shape)) is None:
        return None
    ours, theirs = ([at for at, n in enumerate(sizes) if n == 1] for sizes in (view.shape, shape))
    partners = dict(zip(ours, theirs)) if len(ours) == len(theirs) else {}
    for piece in pieces:
        if piece.size == shape[piece.source_axis] == view.shape[piece.result_axis]:
            partners[piece.result_axis] = piece.source_axis
    wanted = [axis % len(view.shape) for axis in axes]
    if not all(axis in partners for axis in wanted):
        return None
    return ViewSource(source, {axis: partners[axis] for axis in wanted}, pieces)


def _as_view(graph: Rewriter, step: Step) -> Ref | None:
    view = digits_of(graph, step)
    return view and viewed(graph, step.operands[0], view)


def _joined(graph: Rewriter, step: Step) -> Ref | None:
    """A view of a view is one view."""
    inner = graph.maker(step.operands[0])
    first = inner and digits_of(graph, inner)
    view = first and digits_of(graph, step)
    if first and view and graph.once(Digits.then, first, view):
        return viewed(graph, step.operands[0], view)
    return None


def _cancelled(graph: Rewriter, step: Step) -> Ref | None:
    """x.transpose(p).transpose(inverse of p) = x"""
    source, first = source_of(graph, step.operands[0])
    both = (view := digits_of(graph, step)) and first.then(view)
    return source if both and both.keeps_order and both.shape == source.fact.shape else None


VIEW_ROWS: list[Row] = [(Regrouping, _as_view), (Transpose, _as_view), (View, _joined)]
# For `--simplify`. It emits no new step, so each op that is left can be shown as the file has it.
transposes = Pass("transposes", [(Transpose, _cancelled)])
