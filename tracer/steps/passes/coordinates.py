"""Linear formulas in an element's coordinates. They describe counters, and where tensors are read.

Axes count from the end, so that a formula stays the same when its tensor is broadcast. An axis of
size 1 is in no formula.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracer import dims
from tracer.dims import Dim, product
from tracer.facts.fact import Fact, Shape
from tracer.meanings.slicing import Slice
from tracer.meanings.views import Digits, digits
from tracer.steps.passes.rewriting import Rewriter
from tracer.steps.passes.views import integers, viewed
from tracer.steps.record import Ref


class Line(NamedTuple):
    """The offset, plus each coordinate times its slope."""

    slopes: tuple[tuple[int, Dim], ...] = ()
    offset: Dim = 0

    def plus(self, other: Line, times: Dim = 1) -> Line:
        slopes = dict(self.slopes)
        for axis, slope in other.slopes:
            slopes[axis] = slopes.get(axis, 0) + slope * times
        kept = [(axis, slopes[axis]) for axis in sorted(slopes) if slopes[axis] != 0]
        return Line(tuple(kept), self.offset + other.offset * times)

    def at(self, places: Mapping[int, Line]) -> Line | None:
        """Substitutes a formula for each coordinate. None if one of them has no formula."""
        line = Line((), self.offset)
        for axis, slope in self.slopes:
            if axis not in places:
                return None
            line = line.plus(places[axis], slope)
        return line

    def least(self, shape: Shape) -> float:
        """A lower bound on the formula, over a tensor of this shape."""
        total = self.offset
        for axis, slope in self.slopes:
            if dims.least(slope) < 0:
                total += dims.minimum(slope, 0) * (shape[axis] - 1)
        return dims.least(total)


class ElementAt(NamedTuple):
    """The element of a tensor at these coordinates."""

    ref: Ref
    lines: tuple[Line, ...]

    def at(self, places: Mapping[int, Line]) -> ElementAt | None:
        lines = [moved for line in self.lines if (moved := line.at(places))]
        return ElementAt(self.ref, tuple(lines)) if len(lines) == len(self.lines) else None

    def runs(self, shape: Shape) -> list[list[int]] | None:
        """For each axis of the tensor, the reader's axes that count through it, slowest first."""
        runs = []
        for line in self.lines:
            slopes, run = dict(line.slopes), list[int]()
            while slopes:
                stride = product([shape[axis] for axis in run])
                if not (found := [axis for axis in slopes if slopes[axis] == stride]):
                    return None
                del slopes[found[0]]
                run.insert(0, found[0])
            runs.append(run)
        axes = [axis for run in runs for axis in run]
        is_inside = all(dims.least(line.offset) >= 0 for line in self.lines)
        return runs if is_inside and len({*axes}) == len(axes) else None


def coordinates(shape: Shape) -> dict[int, Line]:
    return {at: Line(((at, 1),) if shape[at] != 1 else ()) for at in range(-len(shape), 0)}


def whole(ref: Ref) -> ElementAt:
    return ElementAt(ref, tuple(coordinates(ref.fact.shape or ()).values()))


def through(view: Digits, source: Shape) -> dict[int, Line]:
    """The coordinates in a view's source, as formulas in those of its result.

    Merged axes have none.
    """
    if (pieces := view.pieces(source)) is None:
        return {}
    places = dict.fromkeys(range(-len(source), 0), Line())
    for piece in sorted(pieces, key=lambda one: one.place):
        axis = piece.source_axis - len(source)
        if piece.size != view.shape[piece.result_axis]:
            places.pop(axis, None)
        elif axis in places:
            digit = Line(((piece.result_axis - len(view.shape), 1),))
            places[axis] = digit.plus(places[axis], piece.size)
    return places


def regrouping(shape: Shape, stored: Sequence[int], groups: Sequence[Sequence[int]]) -> Digits:
    """The view with an axis for each group, of a tensor that holds some axes of a shape."""
    groups = [[axis for axis in group if axis in stored] for group in groups]
    order = [stored.index(axis) for group in groups for axis in group]
    merged = [product([shape[axis] for axis in group]) for group in groups]
    return digits([shape[axis] for axis in stored], order, merged)


def emit_read(
    graph: Rewriter, read: ElementAt, shape: Shape, groups: Sequence[Sequence[int]]
) -> Ref:
    """Emits the part of a tensor that is read, with an axis for each group of the reader's."""
    ref, runs = read.ref, read.runs(shape)
    assert runs is not None
    part = tuple([product([shape[axis] for axis in run]) for run in runs])
    if axes := [at for at, size in enumerate(ref.fact.shape or ()) if size != part[at]]:
        starts = [read.lines[at].offset for at in axes]
        bounds = integers(starts), integers([one + part[at] for at, one in zip(axes, starts)])
        cut = Slice(tuple(axes), (1,) * len(axes))
        ref = graph.emit(cut, ref, *bounds, fact=Fact(ref.fact.dtype, part))
    return viewed(graph, ref, regrouping(shape, [axis for run in runs for axis in run], groups))
