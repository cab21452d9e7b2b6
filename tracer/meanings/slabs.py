"""XLA's general gather and scatter. They move one *slab*, or box, of the data per index vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.indexing import SCATTER_REDUCTIONS, scattered
from tracer.meanings.meaning import Array, Meaning


class Slabs(Struct, frozen=True):
    """XLA's dimension numbers: how the axes of the data, the indices and the boxes correspond."""

    box_axes: Sequence[int]  # offset_dims: the axes within a box, in the tensor of all boxes
    collapsed: Sequence[int]  # axes of the data on which a box has size 1, and which it drops
    indexed: Sequence[int]  # the axis of the data for each element of an index vector
    vector_axis: int  # the indices' axis that holds the vectors; their rank if there is none
    data_batch: Sequence[int] = ()
    index_batch: Sequence[int] = ()

    def places(self, scope: Scope, shape: Shape, picks: Shape) -> Shape:
        """Checks the indices against the data, and gives their shape without the vectors."""
        rank, vector = len(shape), self.vector_axis
        kept = len(self.box_axes) + len(self.collapsed) + len(self.data_batch)
        if kept != rank:
            scope.fail_rank("data", shape, kept)
        scope.axis(vector, len(picks) + 1)
        for axes, count in (
            ([*self.collapsed, *self.data_batch], rank),
            ([*self.indexed, *self.data_batch], rank),
            (self.box_axes, len(self.box_axes) + len(picks) - (vector < len(picks))),
            (self.index_batch, len(picks)),
        ):
            if len(set(scope.axes(axes, count))) < len(axes):
                scope.fail_invalid(f"its axes {list(axes)} repeat")
        if len(self.data_batch) != len(self.index_batch):
            scope.fail_invalid("its data and its indices differ in their batch axes")
        depth = picks[vector] if vector < len(picks) else 1
        scope.equal(depth, len(self.indexed), what="index vectors and the axes that they index")
        sizes = list(picks)
        for axis, other in zip(self.data_batch, self.index_batch):
            sizes[other] = scope.equal(shape[axis], picks[other], what="batch dims", axis=axis)
        return (*sizes[:vector], *sizes[vector + 1 :])

    def spanned(self, rank: int) -> list[int]:
        """The axes of the data that a box has too."""
        return [axis for axis in range(rank) if axis not in (*self.collapsed, *self.data_batch)]

    def coordinates(
        self, rank: int, indices: Array, boxes: Sequence[int], last_starts: Sequence[int] = ()
    ) -> list[Array]:
        """The data coordinates of each element of the boxes. `last_starts` clamps the starts."""
        import numpy as np

        grid = np.indices(boxes, sparse=True)
        indices = indices[..., None] if self.vector_axis == indices.ndim else indices
        batch = tuple([grid[axis] for axis in range(len(boxes)) if axis not in self.box_axes])
        places: list[Any] = [0] * rank
        for axis, starts in zip(self.indexed, np.moveaxis(indices, self.vector_axis, 0)):
            start = starts[batch].astype(np.int64)
            places[axis] = np.clip(start, 0, last_starts[axis]) if last_starts else start
        for axis, other in zip(self.data_batch, self.index_batch):
            places[axis] = batch[other - (other > self.vector_axis)]
        for axis, place in zip(self.spanned(rank), self.box_axes):
            places[axis] = places[axis] + grid[place]
        return [np.broadcast_to(one, boxes) for one in places]


class GatherSlabs(Meaning):
    """Reads a box per index vector. One that sticks out is moved inside.

    Operands: data, indices and the box's sizes.
    """

    slabs: Slabs

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices, given = operands
        box = [scope.count(size, "slice size") for size in scope.sizes(given)]
        shape = scope.shape(data, len(box), "data")
        result = list(self.slabs.places(scope, shape, scope.shape(indices)))
        spanned = self.slabs.spanned(len(shape))
        for axis, size in enumerate(box):
            fits = scope.at_most(size, shape[axis], "out-of-range", what="slice size", axis=axis)
            if fits and axis not in spanned:
                scope.at_most(size, 1, what="slice size of a collapsed axis", axis=axis)
        for place, axis in sorted(zip(self.slabs.box_axes, spanned)):
            result.insert(place, box[axis])
        return Fact(data.dtype, tuple(result))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, indices, box = operands
        last_starts = (data.shape - box).tolist()
        places = self.slabs.coordinates(data.ndim, indices, result.sizes, last_starts)
        picked: Array = data[tuple(places)]
        return picked


class ScatterSlabs(Meaning):
    """Writes a box per index vector. One that sticks out is skipped.

    Operands: data, indices and the boxes.
    """

    slabs: Slabs
    reduction: str = "none"  # or the pointwise function that combines old and new elements
    dtype: str | None = None  # the result's type, if it is not the data's

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices, updates = operands
        shape, box_axes = scope.shape(data), self.slabs.box_axes
        if indices.shape is not None:
            places = self.slabs.places(scope, shape, indices.shape)
            boxes = scope.shape(updates, len(places) + len(box_axes), "updates")
            others = [axis for axis in range(len(boxes)) if axis not in box_axes]
            for axis, size in zip(others, places):
                scope.equal(boxes[axis], size, what="updates and indices", axis=axis)
            for place, axis in zip(box_axes, self.slabs.spanned(len(shape))):
                scope.at_most(boxes[place], shape[axis], "out-of-range", what="update", axis=axis)
        return Fact(self.dtype or data.dtype, shape)

    @property
    def has_values(self) -> bool:
        return self.reduction in SCATTER_REDUCTIONS

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, indices, updates = operands
        places = self.slabs.coordinates(data.ndim, indices, updates.shape)
        inside = np.all([(at >= 0) & (at < size) for at, size in zip(places, data.shape)], 0)
        is_kept = np.broadcast_to(
            inside.all(tuple(self.slabs.box_axes), keepdims=True), updates.shape
        )
        return scattered(
            data, tuple([at[is_kept] for at in places]), updates[is_kept], self.reduction
        )
