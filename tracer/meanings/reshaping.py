"""Meanings that give the same elements another shape or another order of axes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import CauseKind, Dim, Expr, least, product
from tracer.facts.details import ReshapeSizes
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class Regrouping(Meaning):
    """The base of the meanings that change the shape and keep the row-major order."""

    keeps_dtype = True
    rearranges = True

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        return operands[0].reshape(result.sizes)


class Reshape(Regrouping):
    """Operands: data and the target shape, in which one -1 stands for the remaining size."""

    zero_copies: bool = False  # a 0 in the target stands for the input's size on that axis

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, written = operands[0], scope.sizes(operands[1])
        literal = [size for size in written if isinstance(size, int) and size < 0]
        if literal not in ([], [-1]):
            scope.fail_invalid(f"its target {list(written)} may hold only one -1")
        target = [self._entry(scope, data, written, axis) for axis in range(len(written))]
        free = [axis for axis, size in enumerate(target) if size is None]
        sizes = [size for size in target if size is not None]
        if data.shape is not None and len(free) <= 1:
            rest = _free_size(scope, data.shape, sizes, target)
            shape = tuple([rest if size is None else size for size in target])
        else:
            causes = [data.cause, *map(dims.unknown_cause, written), _non_input_cause(written)]
            cause = next(filter(None, causes), None)
            shape = tuple([scope.unknown(cause) if size is None else size for size in target])
        result = Fact(data.dtype, shape)
        if data.contents is not None and result.size == len(data.contents):
            result.contents = data.contents
        return result

    def _entry(self, scope: Scope, data: Fact, written: Shape, axis: int) -> Dim | None:
        """The size that one entry of the target stands for. None if the element count decides."""
        size, shape = written[axis], data.shape
        if size == -1:
            return None
        if least(size) < 0 and size not in (shape or ()):
            if -1 not in written:
                return None  # it may turn out to be -1
            size = scope.count(size)
        if not self.zero_copies or least(size) >= 1:
            return size
        if shape is None:
            return None
        if axis >= len(shape):
            what = "a 0 in its target copies an axis that the input lacks"
            return size if isinstance(size, Expr) else scope.fail_invalid(what)
        if size == 0 or size == shape[axis]:
            return shape[axis]
        if -1 not in written and sum(least(other) < 1 for other in written) == 1:
            # The element count decides this size. It equals the entry whenever that is not 0.
            others = product(written[:axis] + written[axis + 1 :])
            return size if size * others == product(shape) else None
        if dims.unknown_cause(size):
            return None
        return dims.select(dims.positive(size), size, shape[axis])


def _non_input_cause(sizes: Shape) -> dims.Cause | None:
    """The cause of the first symbol in `sizes` that is not an input's size."""
    causes = (one.cause for size in sizes for one in dims.symbols(size))
    return next((cause for cause in causes if cause.kind is not CauseKind.INPUT), None)


def _free_size(scope: Scope, shape: Shape, sizes: list[Dim], target: Sequence[Dim | None]) -> Dim:
    """Checks the element counts, and gives the size of the free axis if there is one."""
    before, after = list(shape), []
    for size in sizes:
        if size in before:
            before.remove(size)
        else:
            after.append(size)
    context = ReshapeSizes(shape=shape, target=tuple([-1 if s is None else s for s in target]))
    if len(sizes) < len(target):
        return scope.divide(product(before), product(after), "reshape-size", context=context)
    if 0 not in shape or 0 not in sizes:
        scope.equal(product(before), product(after), "reshape-size", context=context)
    return 1


class Flatten(Regrouping):
    """Merges the axes from `start` to `end`, both included."""

    start: int = 1
    end: int = -1

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = scope.shape(data) or (1,)
        start, end = scope.axes((self.start, self.end), len(shape))
        merged = product(shape[start : end + 1])
        return Fact(data.dtype, (*shape[:start], merged, *shape[end + 1 :]), data.contents)


class InsertAxes(Regrouping):
    """Adds axes of size 1, at places counted in the result."""

    axes: Sequence[int]

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = list(scope.shape(data))
        axes = sorted(scope.axes(self.axes, len(shape) + len(self.axes)))
        if len(set(axes)) < len(axes):
            scope.fail_invalid(f"its axes {list(self.axes)} repeat")
        for axis in axes:
            shape.insert(axis, 1)
        return Fact(data.dtype, tuple(shape), data.contents)


class DropAxes(Regrouping):
    """Removes axes of size 1: the given ones, or with None all that there are."""

    axes: Sequence[int] | None
    lenient: bool = False  # a given axis whose size is not 1 is kept, with no error

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = scope.shape(data)
        axes = range(len(shape)) if self.axes is None else scope.axes(self.axes, len(shape))
        if self.axes is None or self.lenient:
            for size in (shape[axis] for axis in axes):
                if size != 1 and not dims.is_never_one(size):
                    open_rank = scope.cause(
                        CauseKind.UNTRACKED, f"its rank drops where {size} is 1"
                    )
                    return Fact(data.dtype, None, None, dims.unknown_cause(size) or open_rank)
            axes = [axis for axis in axes if shape[axis] == 1]
        for axis in axes:
            scope.equal(shape[axis], 1, "squeeze-size", axis=axis)
        kept = tuple([size for axis, size in enumerate(shape) if axis not in axes])
        result = Fact(data.dtype, kept)
        if data.contents is not None and result.size == len(data.contents):
            result.contents = data.contents
        return result


class Transpose(Meaning):
    """Result axis i is the operand's axis `order[i]`. None reverses the axes."""

    order: Sequence[int] | None

    keeps_dtype = True
    moves = 1
    rearranges = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        if self.order is None:
            return Fact(data.dtype, scope.shape(data)[::-1])
        shape = scope.shape(data, len(self.order))
        order = scope.axes(self.order, len(shape))
        if len(set(order)) < len(order):
            scope.fail_invalid(f"{list(self.order)} is not a permutation")
        return Fact(data.dtype, tuple([shape[axis] for axis in order]))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        return operands[0].transpose(self.order)
