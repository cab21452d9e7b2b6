"""Meanings that make a tensor from sizes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Element, Fact, Ratio
from tracer.facts.scope import Scope
from tracer.meanings import arithmetic, floats
from tracer.meanings.meaning import Array, Meaning, comparing_without
from tracer.meanings.resize import float_rounding
from tracer.meanings.rounding import PRECISION


class ShapeOf(Meaning):
    """The operand's "shape" (from `start` to `end`, as in Python), "size" or "rank"."""

    part: str = "shape"
    dtype: str | None = "int64"
    start: int = 0
    end: int | None = None

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = data.shape
        if shape is None and self.part == "shape":
            return Fact(self.dtype, scope.unknown_shape(1, scope.lost(data)))
        if shape is None:
            return Fact(self.dtype, (), scope.unknown_shape(1, scope.lost(data)))
        if self.part == "shape":
            sizes = shape[self.start : self.end]
            return Fact(self.dtype, (len(sizes),), sizes)
        return Fact(self.dtype, (), (len(shape) if self.part == "rank" else dims.product(shape),))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        sizes = self.infer(Scope(), Fact(None, operands[0].shape))
        return np.array(sizes.contents, np.int64).reshape(sizes.sizes)


class Sizes(Meaning):
    """A small tensor whose elements are formulas in symbolic sizes.

    Its operands are the tensors from which the symbols' values are read.
    """

    fact: Fact
    # For each operand, (symbol, index, is_held). The symbol is the operand's element at that index
    # if `is_held`, and otherwise its size on that axis.
    sources: Sequence[tuple[str, int, bool]]

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.fact

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        symbols = {
            name: int(array.flat[place] if is_held else _shape_of(array)[place])
            for (name, place, is_held), array in zip(self.sources, operands)
        }
        elements = self.fact.mapped(lambda dim: dims.substitute(dim, symbols)).contents or ()
        numbers = [_number(element) for element in elements]
        return np.array(numbers).reshape(self.fact.sizes)


def _shape_of(value: Array | tuple[object, ...]) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, tuple) else value.shape


def _number(element: Element) -> float:
    if isinstance(element, Ratio):
        return _number(element.top) / _number(element.bottom)
    if not isinstance(element, int | float):
        raise ValueError("no tensor fixes one of its sizes")
    return element


class Fill(Meaning):
    """A tensor filled with one value. Operands: the shape and the value."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        sizes, value = operands
        if sizes.size is None:
            cause = next(filter(None, map(dims.unknown_cause, sizes.shape or ())), None)
            return Fact(value.dtype, None, None, cause or scope.lost(sizes))
        result = Fact(value.dtype, tuple([scope.count(size) for size in scope.sizes(sizes)]))
        if value.contents and result.is_small:
            result.contents = value.contents[:1] * (result.size or 0)
        return result

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        return np.broadcast_to(operands[1].reshape(()), tuple(operands[0].ravel()))


class Range(Meaning):
    """NumPy's arange. Operands: start, limit and step.

    It is empty if the step has the wrong sign.
    """

    dtype: str | None = None  # the result's type, if it is not the start's
    # Whether the runtime is known to compute the element count in float64.
    divides_in_double: bool = False

    __eq__, __ne__ = comparing_without("divides_in_double")

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        dtype = self.dtype or operands[0].dtype
        start, limit, step = (fact.contents[0] if fact.contents else None for fact in operands)
        if step == 0:
            scope.fail_invalid("its step is 0")
        count = self._count(scope, start, limit, step, operands[0].dtype)
        if count is None:
            rounding = float_rounding(scope)
            count = scope.unknown(None if None in (start, limit, step) else rounding)
        result = Fact(dtype, (count,))
        if result.is_small and isinstance(start, int | dims.Expr) and isinstance(step, int):
            sizes = [start + index * step for index in range(result.size or 0)]
            result.contents = tuple(
                [arithmetic.cast(scope, size, "int64", dtype) for size in sizes]
            )
        return result

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        start, _, step = (one.item() for one in operands)
        # On Windows, NumPy 1 uses int32 by default.
        return np.asarray(start + step * np.arange(result.sizes[0], dtype="int64"))

    def _count(
        self, scope: Scope, start: Element, limit: Element, step: Element, dtype: str | None
    ) -> Dim | None:
        if isinstance(start, float) and isinstance(limit, float) and isinstance(step, float):
            # Runtimes divide in the tensors' type or in double.
            span = arithmetic.apply(scope, "sub", (limit, start), dtype)
            if self.divides_in_double and isinstance(span, float):
                quotients: list[Element] = [span / step]
            else:
                narrow = arithmetic.apply(scope, "div", (span, step), dtype)
                quotients = [(limit - start) / step, narrow]
            count, *others = [floats.to_size(scope, one, "ceil", dtype) for one in quotients]
            return max(count, 0) if isinstance(count, int) and others in ([], [count]) else None
        first, last, stride = map(floats.exact_ratio, (start, limit, step))
        if not (first and last and stride):
            return None
        top = (last.top * first.bottom - first.top * last.bottom) * stride.bottom
        limits = first.limits + last.limits + stride.limits
        if dtype in PRECISION:  # then the span is exact, and the quotient crosses no integer
            limits += floats.within(top, 2 ** PRECISION[dtype])
        count = dims.ceil_div(top, first.bottom * last.bottom * stride.top)
        return dims.maximum(count, 0) if scope.rely_on(limits) else None
