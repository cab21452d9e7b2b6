"""Meanings that read or write a rectangular part of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import CauseKind, Dim, Expr, greatest, least, maximum, minimum
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning

OPEN = 2**63 - 1  # a bound past the end of any axis; -OPEN is before its start
_FAR = 2**31 - 2  # a bound this far out is open: exporters write int32 or int64 extremes


class Slice(Meaning):
    """Python's slicing. Operands: data, and a start and an end for each of `axes`."""

    axes: Sequence[int]
    steps: Sequence[int]
    # ONNX clamps a backward slice's start to 0 where Python clamps to -1.
    backward_floor: int = -1

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data = operands[0]
        shape = list(scope.shape(data))
        starts, ends = (scope.sizes(one, len(self.axes), "bounds") for one in operands[1:])
        if 0 in self.steps or len(self.steps) != len(self.axes):
            scope.fail_invalid(f"its steps {list(self.steps)} are not valid")
        for axis, start, end, step in zip(
            scope.axes(self.axes, len(shape)), starts, ends, self.steps
        ):
            shape[axis] = self._length(scope, shape[axis], start, end, step)
        result = Fact(data.dtype, tuple(shape))
        if data.contents is not None and len(shape) == len(self.axes) == 1:
            start, end = starts[0], ends[0]
            if isinstance(start, int) and isinstance(end, int):
                part = self.python_slice(len(data.contents), start, end, self.steps[0])
                result.contents = data.contents[part]
        return result

    def python_slice(self, size: int, start: int, end: int, step: int) -> slice:
        return slice(max(start, self.backward_floor - size) if step < 0 else start, end, step)

    def _length(self, scope: Scope, size: Dim, start: Dim, end: Dim, step: int) -> Dim:
        if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
            return len(range(size)[self.python_slice(size, start, end, step)])
        for bound in (start, end):
            causes = [
                one.cause for one in dims.symbols(bound) if one.cause.kind is not CauseKind.INPUT
            ]
            if causes and least(bound) < 0 <= greatest(bound):
                return scope.unknown(dims.unknown_cause(bound) or causes[0], 0, size)
        if step > 0:
            span = _position(end, size, None, size) - _position(start, size, 0, None)
        else:
            first = _position(start, size, self.backward_floor, size - 1)
            span = first - _position(end, size, -1, None)
        return dims.ceil_div(dims.folded(maximum(span, 0)), abs(step))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, starts, ends = operands
        parts = [slice(None)] * data.ndim
        for axis, start, end, step in zip(self.axes, starts.flat, ends.flat, self.steps):
            parts[axis] = self.python_slice(data.shape[axis], int(start), int(end), step)
        return data[tuple(parts)]


def _position(bound: Dim, size: Dim, low: Dim | None, high: Dim | None) -> Dim:
    """A bound as an index from the start, clamped to `low` and `high`.

    Callers leave out a clamp that matters only when the slice is empty, to keep the formula short.
    """
    if isinstance(bound, int) and abs(bound) >= _FAR and isinstance(size, Expr):
        bound = size if bound > 0 else -1
    else:
        bound = dims.select(dims.is_less(bound, 0), bound + size, bound)
    bound = bound if low is None else maximum(bound, low)
    return bound if high is None else minimum(bound, high)


class Crop(Meaning):
    """Takes a box that must fit inside the data.

    Operands: data, and a start and a size for each of `axes`. A size of -1 takes the rest.
    """

    axes: Sequence[int] | None = None  # None: all
    shifts: bool = False  # a box that sticks out is moved inside, as in XLA's dynamic slice

    keeps_dtype = True
    moves = 1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data = operands[0]
        if self.axes is None:
            rank = None if data.shape is None else len(data.shape)
            axes = list(range(len(scope.sizes(operands[2], rank))))
            shape = list(scope.shape(data, len(axes)))
        else:
            shape = list(scope.shape(data))
            axes = scope.axes(self.axes, len(shape))
        starts, sizes = (scope.sizes(one, len(axes), "bounds") for one in operands[1:])
        for axis, start, size in zip(axes, starts, sizes):
            shape[axis] = self._length(scope, shape[axis], 0 if self.shifts else start, size, axis)
        result = Fact(data.dtype, tuple(shape))
        if data.contents and len(shape) == len(axes) == 1 and not self.shifts:
            start, size = starts[0], shape[0]
            if isinstance(start, int) and isinstance(size, int):
                part = data.contents[start : start + size]
                result.contents = part if len(part) == size else None
        return result

    def _length(self, scope: Scope, whole: Dim, start: Dim, size: Dim, axis: int) -> Dim:
        scope.at_most(0, start, "out-of-range", what="start", axis=axis)
        if not self.shifts and least(size) < 0 and greatest(size) >= -1:
            if any(one.cause.kind is not CauseKind.INPUT for one in dims.symbols(size)):
                return scope.unknown(dims.unknown_cause(size), 0, whole)
            size = dims.select(dims.is_less(size, 0), whole - start, size)
        size = scope.count(size)
        scope.at_most(start + size, whole, "out-of-range", what="end", axis=axis)
        return size

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, starts, sizes = operands
        parts = [slice(None)] * data.ndim
        axes = range(data.ndim) if self.axes is None else self.axes
        for axis, start, size in zip(axes, starts.ravel().tolist(), sizes.ravel().tolist()):
            start = max(0, min(start, data.shape[axis] - size)) if self.shifts else start
            parts[axis] = slice(start, None if size == -1 else start + size)
        return data[tuple(parts)]


class Paste(Meaning):
    """Writes a box into the data. One that sticks out is moved inside, as in XLA.

    Operands: data, the box, and where it starts: one vector, or one number for each axis.
    """

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, box = operands[:2]
        shape = scope.shape(data, None if box.shape is None else len(box.shape), "operand")
        for axis, size in enumerate(box.shape or ()):
            scope.at_most(size, shape[axis], "out-of-range", what="update", axis=axis)
        return Fact(data.dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, box, *starts = operands
        firsts = np.clip(
            [at for one in starts for at in one.flat], 0, np.subtract(data.shape, box.shape)
        )
        pasted = data.astype(np.result_type(data, box))
        pasted[tuple([slice(at, at + size) for at, size in zip(firsts, box.shape)])] = box
        return pasted
