"""Meanings that join, cut, pad or repeat tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tracer import dims
from tracer.dims import Dim, add_up
from tracer.dims.division import halves_merged
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.elementwise import broadcast_contents
from tracer.meanings.meaning import Array, Meaning


def with_size(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


class Concat(Meaning):
    """Joins tensors along one axis; all other axes must agree."""

    axis: int

    keeps_dtype = True
    moves = -1

    def infer(self, scope: Scope, /, *parts: Fact) -> Fact:
        rank = len(scope.shape(next((p for p in parts if p.shape is not None), parts[0])))
        joint = scope.axis(self.axis, rank)
        shape, *others = [list(scope.shape(part, rank)) for part in parts]
        for index, other in enumerate(others, 1):
            for axis, size in enumerate(other):
                if axis != joint and size != shape[axis]:
                    shape[axis] = scope.equal(
                        shape[axis], size, "concat-size", axis=axis, operand=index
                    )
        shape[joint] = add_up([sizes[joint] for sizes in (shape, *others)])
        result = Fact(next((part.dtype for part in parts if part.dtype), None), tuple(shape))
        if rank == 1 and result.is_small and any(part.contents for part in parts):
            pieces = (part.contents or (None,) * (part.size or 0) for part in parts)
            result.contents = tuple([element for piece in pieces for element in piece])
        return result

    def compute(self, result: Fact, /, *parts: Array) -> Array:
        import numpy as np

        return np.concatenate(parts, self.axis)


class Split(Meaning):
    """Cuts one axis into `count` equal parts, or by a second operand's sizes (one may be -1)."""

    axis: int
    count: int
    uneven: bool = False  # the part size is rounded up, and the last part takes what is left

    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        data = operands[0]
        if data.shape is None:
            return [Fact(data.dtype, None, None, scope.lost(data))] * self.count
        axis = scope.axis(self.axis, len(data.shape))
        total = data.shape[axis]
        if len(operands) > 1:
            sizes = _given_parts(scope, scope.sizes(operands[1], self.count), total, axis)
        elif self.uneven:
            part = dims.ceil_div(total, self.count)
            last = scope.count(total - part * (self.count - 1), "last part")
            sizes = [*[part] * (self.count - 1), last]
        else:
            sizes = [scope.divide(total, self.count, "split-size", axis=axis)] * self.count
        results = [Fact(data.dtype, with_size(data.shape, axis, size)) for size in sizes]
        counts = [size for size in sizes if isinstance(size, int)]
        if data.contents and len(data.shape) == 1 and counts == sizes and sum(counts) == total:
            for result, end, count in zip(results, accumulate(counts), counts):
                result.contents = data.contents[end - count : end]
        return results

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        data = operands[0]
        total = data.shape[self.axis]
        sizes = operands[1].ravel() if len(operands) > 1 else [-(-total // self.count)] * self.count
        ends = np.cumsum([total - sum(sizes) - 1 if size == -1 else size for size in sizes])
        return np.split(data, ends[:-1], self.axis)


def _given_parts(scope: Scope, given: Shape, total: Dim, axis: int) -> list[Dim]:
    """The sizes of a split's parts, with a -1 worked out. They must add up to `total`."""
    if given.count(-1) == 1:
        sizes = [size if size == -1 else scope.count(size, "part") for size in given]
        taken = sum(sizes) + 1
        fits = scope.at_most(taken, total, "split-size", axis=axis)
        rest = total - taken if fits else scope.unknown(scope.cause(dims.CauseKind.ERROR))
        return [rest if size == -1 else size for size in sizes]
    # A part that may turn out to be -1 is only known to lie within the axis.
    sizes = [
        size
        if dims.least(size) >= 0 or dims.greatest(size) < 0
        else scope.unknown(dims.unknown_cause(size), 0, total)
        for size in given
    ]
    scope.equal(total, sum([scope.count(size, "part") for size in sizes]), "split-size", axis=axis)
    return [scope.knowledge.resolve(size) for size in sizes]


class Pad(Meaning):
    """Pads each axis. A negative amount crops.

    Operands: data, the amounts before, the amounts after, and optionally the value, by default 0.
    """

    mode: str = "constant"  # or "reflect", "symmetric", "edge", "wrap"
    interior: Sequence[Dim] = ()  # for each axis, how many elements go between neighbours
    strict: bool = False  # mirror padding that is wider than the data is an error

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data = operands[0]
        before = scope.sizes(operands[1], (data.shape and len(data.shape)) or None, "pad amounts")
        after = scope.sizes(operands[2], len(before), "pad amounts")
        shape = []
        for axis, size in enumerate(scope.shape(data, len(before))):
            if self.strict and self.mode in ("reflect", "symmetric"):
                room = size - 1 if self.mode == "reflect" else size
                for amount in (before[axis], after[axis]):
                    if amount != 0:
                        scope.at_most(amount, room, what="mirror padding and its axis", axis=axis)
            if self.interior:
                size += dims.maximum(size - 1, 0) * self.interior[axis]
            shape.append(
                scope.count(halves_merged(size + before[axis] + after[axis]), "padded size")
            )
        return Fact(data.dtype, tuple(shape))

    @property
    def has_values(self) -> bool:
        return self.mode in ("constant", "reflect", "symmetric", "edge", "wrap")

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.windows import pad_or_crop, spread_out

        data, before, after, *given = operands
        amounts = list(zip(before.ravel().tolist(), after.ravel().tolist()))
        if not amounts:
            return data
        if self.mode == "constant":
            value = given[0].item() if given else 0.0 if "float" in (result.dtype or "") else 0
            gaps = [gap + 1 for gap in Fact(None, tuple(self.interior)).sizes]
            return pad_or_crop(spread_out(data, gaps, value), amounts, value)
        mode: Any = self.mode
        cropped = pad_or_crop(data, [(min(a, 0), min(b, 0)) for a, b in amounts])
        return np.asarray(np.pad(cropped, np.maximum(amounts, 0), mode))


class Tile(Meaning):
    """NumPy's tile. Operands: data, and the number of repeats along each axis."""

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, given = operands
        repeats = scope.sizes(given, None if data.shape is None else len(data.shape), "repeats")
        pairs = zip(scope.shape(data, len(repeats)), repeats)
        return Fact(data.dtype, tuple([size * scope.count(n, "repeat") for size, n in pairs]))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        return np.tile(operands[0], operands[1].ravel())


class BroadcastTo(Meaning):
    """Broadcasts a tensor to a shape. Operands: data and the target shape."""

    both_ways: bool = False  # the target also broadcasts to the data, as in ONNX's Expand

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data = operands[0]
        shape = tuple([scope.count(size) for size in scope.sizes(operands[1])])
        if self.both_ways:
            shape = scope.broadcast([scope.shape(data), shape])
        elif data.shape is not None:
            shape = scope.broadcast_to(data.shape, shape)
        result = Fact(data.dtype, shape)
        if data.contents is not None and result.is_small:
            result.contents = tuple(broadcast_contents(data, shape))
        return result

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, target = operands
        return np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(target.ravel())))


class Reverse(Meaning):
    """Reverses the order of the elements along each of `axes`."""

    axes: Sequence[int]

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        shape = scope.shape(operands[0])
        scope.axes(self.axes, len(shape))
        return Fact(operands[0].dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        return np.flip(operands[0], tuple(self.axes))
