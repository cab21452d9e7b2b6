"""Meanings that read or write a tensor at indices that another tensor holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracer import dims
from tracer.facts.fact import Element, Fact, Shape
from tracer.facts.scope import Scope, Unknowable
from tracer.ir.dtypes import INTEGERS
from tracer.meanings import arithmetic
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import with_size

SCATTER_REDUCTIONS = ("none", "add", "mul", "min", "max")  # the reductions that have values


class Gather(Meaning):
    """NumPy's take. Operands: data, and indices whose axes replace `axis` in the result."""

    axis: int = 0
    batch_dims: int = 0
    checked: bool = True  # the runtime refuses an index that is out of range
    outside: str | None = None  # the result of such an index, if known: "zero" or "nearest"
    wraps: bool = True  # a negative index counts from the end; otherwise it is out of range

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices = operands
        shape, picks = scope.shape(data), scope.shape(indices)
        axis = scope.axis(self.axis, len(shape))
        shared = self.batch_dims + (len(picks) if self.batch_dims < 0 else 0)
        if not 0 <= shared <= min(axis, len(picks)):
            scope.fail_invalid(f"it cannot have {self.batch_dims} batch dims")
        batch = scope.same_shape(shape[:shared], picks[:shared], "batch dims")
        result = Fact(data.dtype, batch + shape[shared:axis] + picks[shared:] + shape[axis + 1 :])
        known = [index for index in indices.contents or () if isinstance(index, int)]
        reach = max([index + 1 if index >= 0 else -index for index in known], default=0)
        if self.checked and reach and result.size != 0:
            scope.at_most(reach, shape[axis], "out-of-range", what="index", axis=axis)
        elements = data.contents
        is_inside = reach <= len(elements or ()) and (self.wraps or min(known, default=0) >= 0)
        if elements and len(shape) == 1 and indices.is_concrete and is_inside:
            result.contents = tuple([elements[index] for index in known]) if known else None
        return result

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, indices = operands
        shared = self.batch_dims + (indices.ndim if self.batch_dims < 0 else 0)
        axis, size = self.axis % data.ndim - shared, data.shape[self.axis]
        lowest, indices = -size if self.wraps else 0, indices.astype(np.int64)
        is_outside = (indices < lowest) | (indices >= size)
        if is_outside.any():
            if self.outside == "nearest":
                indices = np.asarray(indices.clip(lowest, size - 1))
            elif self.outside == "zero":
                data = np.insert(data, size, 0, self.axis)
                indices = np.where(is_outside, size, indices + size * (indices < 0))
            elif result.size:
                raise IndexError("an index is out of range")
        return _per_batch(shared, result, lambda at: data[at].take(indices[at], axis))


def _per_batch(shared: int, result: Fact, part: Callable[[tuple[Any, ...]], Array]) -> Array:
    """Calls `part` for each index of the first `shared` axes, and stacks the results."""
    import numpy as np

    if not shared:
        return part((...,))
    return np.reshape([part(at) for at in np.ndindex(result.sizes[:shared])], result.sizes)


class GatherElements(Meaning):
    """NumPy's take_along_axis. Operands: data, and indices of the same rank."""

    axis: int = 0

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices = operands
        picks = scope.shape(indices, None if data.shape is None else len(data.shape), "indices")
        _check_other_axes(scope, picks, scope.shape(data, len(picks)), self.axis)
        return Fact(data.dtype, picks)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, indices = operands
        picked: Array = data[_places(indices, self.axis)]
        return picked


class ScatterElements(Meaning):
    """Writes single elements along one axis: the inverse of GatherElements.

    Operands: data, indices, and updates of the indices' shape.
    """

    axis: int = 0
    reduction: str = "none"  # or "mean", or the function that combines old and new elements
    counts_old: bool = True  # the old element takes part in the reduction

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices, updates = operands
        shape = scope.shape(data)
        picks = scope.shape(indices, len(shape), "indices")
        scope.same_shape(picks, scope.shape(updates, len(shape), "updates"), "indices and updates")
        _check_other_axes(scope, picks, shape, self.axis)
        if not self.counts_old:
            return Fact(data.dtype, data.shape)
        return _scatter_result(scope, data, indices, updates, self.reduction)

    @property
    def has_values(self) -> bool:
        return self.reduction in (*SCATTER_REDUCTIONS, "mean")

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, indices, updates = operands
        places, is_mean = _places(indices, self.axis), self.reduction == "mean"
        if not self.counts_old:  # a minimum or a maximum may as well start from any update
            start = {"add": 0, "mean": 0, "mul": 1}.get(self.reduction, updates)
            data = scattered(data, places, np.asarray(start), "none")
        if is_mean:
            return _scatter_mean(data, places, updates, self.counts_old)
        return scattered(data, places, updates, self.reduction)


def _scatter_mean(
    data: Array, places: tuple[Array, ...], updates: Array, counts_old: bool
) -> Array:
    import numpy as np

    wide = data.astype(np.int64) if data.dtype.kind in "biu" else data
    total = scattered(wide, places, updates, "add")
    counts = np.full(data.shape, int(counts_old))
    counts = np.maximum(scattered(counts, places, np.array(1), "add"), 1)
    return np.asarray(total / counts if data.dtype.kind == "f" else total // counts)


class GatherND(Meaning):
    """Reads slices by coordinates. Operands: data, and indices whose last axis holds them."""

    batch_dims: int = 0

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices = operands
        return Fact(data.dtype, _gather_nd_shape(scope, data, indices, self.batch_dims))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, indices = operands
        return _per_batch(self.batch_dims, result, lambda at: data[at][_coordinates(indices[at])])


class ScatterND(Meaning):
    """Writes slices by coordinates: the inverse of GatherND. Operands: data, indices, updates."""

    reduction: str = "none"

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, indices, updates = operands
        scope.shape(data)
        if indices.shape and isinstance(indices.shape[-1], int) and updates.shape is not None:
            scope.same_shape(_gather_nd_shape(scope, data, indices, 0), updates.shape, "updates")
        return _scatter_result(scope, data, indices, updates, self.reduction)

    @property
    def has_values(self) -> bool:
        return self.reduction in (*SCATTER_REDUCTIONS, "mean")

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, indices, updates = operands
        if self.reduction == "mean":
            return _scatter_mean(data, _coordinates(indices), updates, counts_old=True)
        return scattered(data, _coordinates(indices), updates, self.reduction)


def _check_other_axes(scope: Scope, picks: Shape, shape: Shape, axis: int) -> None:
    """Requires the indices to be no larger than the data on every axis but `axis`."""
    axis = scope.axis(axis, len(shape))
    for other, (count, size) in enumerate(zip(picks, shape)):
        if other != axis:
            scope.at_most(count, size, what="indices and data", axis=other)


def _gather_nd_shape(scope: Scope, data: Fact, indices: Fact, shared: int) -> Shape:
    """The shape of the slices that the indices pick, after `shared` batch axes."""
    shape, picks = scope.shape(data), scope.shape(indices)
    depth = picks[scope.axis(-1, len(picks))]
    if not isinstance(depth, int):
        raise Unknowable(dims.unknown_cause(depth) or scope.cause(dims.CauseKind.UNTRACKED))
    if shared + depth > len(shape) or shared >= len(picks):
        scope.fail_rank("data", shape, shared + depth)
    batch = scope.same_shape(picks[:shared], shape[:shared], "batch dims")
    return batch + picks[shared:-1] + shape[shared + depth :]


def _scatter_result(scope: Scope, data: Fact, indices: Fact, updates: Fact, reduction: str) -> Fact:
    """A scatter's result. Its contents are followed if the data is a short vector, like a shape."""
    result = Fact(data.dtype, data.shape)
    count = len(data.contents or ())
    places = [i for i in indices.contents or () if isinstance(i, int) and -count <= i < count]
    is_vector = data.contents and data.shape == (count,) and reduction in SCATTER_REDUCTIONS
    if is_vector and updates.contents and len(places) == len(updates.contents) == indices.size:
        elements = list(data.contents or ())
        for place, update in zip(places, updates.contents):
            if reduction == "none":
                elements[place] = update
            else:
                elements[place] = arithmetic.apply(
                    scope, reduction, (elements[place], update), data.dtype
                )
        result.contents = tuple(elements)
    return result


def _places(indices: Array, axis: int) -> tuple[Array, ...]:
    """NumPy index arrays that use `indices` on `axis`, and each element's own place elsewhere."""
    import numpy as np

    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple([indices[..., axis] for axis in range(indices.shape[-1])])


def scattered(data: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    """A copy of `data` with the updates written, or combined by `reduction`, at `places`."""
    import numpy as np

    result = data.copy()
    if reduction == "none":
        result[places] = updates
    elif data.dtype == object:
        raise ValueError("symbolic contents are only moved")
    else:
        meets = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
        meets[reduction].at(result, places, updates)
    return result


class TopK(Meaning):
    """The k largest or smallest elements. Operands: data and k. Results: values and indices."""

    axis: int = -1
    largest: bool = True
    index_dtype: str | None = "int64"
    orders_bits: bool = False  # IEEE 754's total order, in which -0 is less than 0

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        data = operands[0]
        shape = data.shape
        if shape is not None:
            axis = scope.axis(self.axis, len(shape))
            count = scope.count(scope.sizes(operands[1], 1, "k")[0], "k")
            scope.at_most(count, shape[axis], "out-of-range", what="k", axis=axis)
            shape = with_size(shape, axis, count)
        return [Fact(dtype, shape, None, data.cause) for dtype in (data.dtype, self.index_dtype)]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        """Of equal elements, the earlier comes first. NaN is the largest."""
        import numpy as np

        from tracer.meanings.kernels.bits import total_order

        data, axis = operands[0], self.axis
        keys = total_order(data) if self.orders_bits else data
        if self.largest:
            backward = np.argsort(np.flip(keys, axis), axis, "stable")
            order = data.shape[axis] - 1 - np.flip(backward, axis)
        else:
            order = np.argsort(keys, axis, "stable")
        indices = order.take(range(result.sizes[axis]), axis)
        return [np.take_along_axis(data, indices, axis), indices]


class OneHot(Meaning):
    """One-hot encoding. Operands: indices, the depth, and the values for on and for off."""

    axis: int = -1
    counts_from_end: bool = False  # a negative index counts from the end; otherwise it is all off

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        indices, depth, on, *off = operands
        if indices.shape is None:
            return Fact(on.dtype, None, None, scope.lost(indices))
        shape = list(indices.shape)
        size = scope.count(scope.sizes(depth, 1, "depth")[0], "depth")
        shape.insert(scope.axis(self.axis, len(shape) + 1), size)
        result = Fact(on.dtype, tuple(shape))
        if on.dtype in INTEGERS and off and result.is_small and isinstance(size, int):
            result.contents = _one_hot_contents(indices, size, on, off[0])
        return result

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        indices, depth, on, off = operands
        if self.counts_from_end:
            indices = np.where(indices < 0, indices + depth.item(), indices)
        is_hot = indices[..., None] == np.arange(depth.item())
        return np.moveaxis(np.where(is_hot, on.reshape(()), off.reshape(())), -1, self.axis)


def _one_hot_contents(indices: Fact, depth: int, on: Fact, off: Fact) -> tuple[Element, ...] | None:
    """The contents for a single known index, as when a model picks one axis of a shape."""
    match indices.contents, on.contents, off.contents:
        case (int(index),), (mark,), (rest,) if index >= 0:  # formats differ on a negative one
            return tuple([mark if place == index else rest for place in range(depth)])
    return None


class NonZero(Meaning):
    """The coordinates of the elements that are not 0: (rank, count), or (count, rank)."""

    dtype: str | None = "int64"
    count_first: bool = False

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        if data.shape is None:
            shape = (scope.unknown(scope.lost(data)), scope.data_size("nonzero"))
        else:
            shape = (len(data.shape), scope.data_size("nonzero", dims.product(data.shape)))
        return Fact(self.dtype, shape[::-1] if self.count_first else shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        found = np.argwhere(operands[0])
        return found if self.count_first else found.T
