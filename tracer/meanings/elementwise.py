"""Elementwise meanings: each result element depends only on the operands at the same position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer import dims
from tracer.facts.fact import Element, Fact, Shape
from tracer.facts.scope import Scope
from tracer.ir.dtypes import bit_width, integer_range
from tracer.meanings import arithmetic
from tracer.meanings.meaning import Array, Meaning

_SUB_BYTE_INTEGERS = ("int2", "uint2", "int4", "uint4")
_GIVES_BOOL = frozenset(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    | {"and", "or", "xor", "not", "isnan", "isinf", "isfinite"}
)


class Copy(Meaning):
    """Gives its operand unchanged."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return operands[0]

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        return operands[0]


class Pointwise(Meaning):
    """Applies a function of tracer.meanings.functions to operands that broadcast as in NumPy."""

    function: str
    params: tuple[Any, ...] = ()
    dtype: str | None = None  # the result's type, if the function does not imply it
    broadcasts: bool = True  # if false, all operands except scalars must have the same shape

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        function = self.function
        given = None
        for fact in operands[1:] if function == "where" else operands:
            if given := fact.dtype:
                break
            if function == "pow":
                break  # the exponent has a type of its own
        dtype = self.dtype or ("bool" if function in _GIVES_BOOL else given)
        shapes = [fact.shape for fact in operands if fact.shape is not None]
        if not self.broadcasts and any(shapes):
            shape, *others = filter(None, shapes)
            for other in others:
                shape = scope.same_shape(shape, other)
        elif len(shapes) == len(operands):
            shape = scope.broadcast(shapes)
        else:
            return Fact(dtype, None, None, next(scope.lost(f) for f in operands if f.shape is None))
        result = Fact(dtype, shape)
        for fact in operands:
            if fact.contents is not None:
                if result.is_small and self.dtype in (None, given, "bool"):
                    result.contents = self._contents(scope, operands, shape, given)
                break
        return result

    def _contents(
        self, scope: Scope, operands: Sequence[Fact], shape: Shape, dtype: str | None
    ) -> tuple[Element, ...] | None:
        is_partial = self.function in ("where", "and", "or")
        if not is_partial and any(fact.contents is None for fact in operands):
            return None
        if self.params and self.function != "clip":
            return None
        columns = [broadcast_contents(fact, shape) for fact in operands]
        rows = ((*row, *self.params) for row in zip(*columns))
        return tuple([arithmetic.apply(scope, self.function, row, dtype) for row in rows])

    @property
    def has_values(self) -> bool:
        from tracer.meanings.functions import FUNCTIONS

        return self.function in FUNCTIONS

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.meanings.functions import FUNCTIONS

        made: Array = FUNCTIONS[self.function](*operands, *self.params)
        return made


def broadcast_contents(fact: Fact, shape: Shape) -> Sequence[Element]:
    """A fact's contents, broadcast to a small shape whose sizes are all numbers."""
    sizes = [size for size in shape if isinstance(size, int)]
    count = Fact(None, shape).size or 0
    if fact.contents is None or fact.shape is None or not count:
        return [None] * count
    if any(own not in (1, size) for own, size in zip(fact.shape[::-1], shape[::-1])):
        return [None] * count  # the broadcast was an error
    if len(fact.contents) in (1, count):
        return fact.contents * (count // len(fact.contents))
    offsets = [0]
    for size, own in zip(sizes, (1,) * (len(sizes) - len(fact.shape)) + fact.shape):
        step = int(own != 1)
        offsets = [at * (size if step else 1) + i * step for at in offsets for i in range(size)]
    return [fact.contents[at] for at in offsets]


class PerChannel(Meaning):
    """A pointwise function of a tensor and a vector that lies along one axis, such as a bias."""

    function: str
    axis: int
    what: str = "bias"

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, vector = operands
        return Fact(data.dtype, match_channels(scope, data, self.axis, {self.what: vector}))

    @property
    def has_values(self) -> bool:
        return Pointwise(self.function).has_values

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, vector = operands
        return Pointwise(self.function).compute(
            result, data, aligned_to_axis(vector, self.axis, data)
        )


def match_channels(scope: Scope, data: Fact, axis: int, vectors: dict[str, Fact]) -> Shape:
    """Requires each vector to have one element per index of `axis`, and gives the data's shape."""
    shape = scope.shape(data)
    axis = scope.axis(axis, len(shape))
    size = shape[axis]
    for what, vector in vectors.items():
        if vector.shape is not None:
            size = scope.equal(size, dims.product(vector.shape), "channels", what=what, axis=axis)
    return shape if size is shape[axis] else (*shape[:axis], size, *shape[axis + 1 :])


def aligned_to_axis(vector: Array, axis: int, data: Array) -> Array:
    """Reshapes a vector so that it broadcasts along one axis of `data`."""
    return vector.reshape(-1, *[1] * (data.ndim - 1 - axis % data.ndim))


class Cast(Meaning):
    """Converts the elements to another type."""

    dtype: str | None
    # A float out of the type's range gives the nearest value in range. NaN gives the integer 0.
    saturates: bool = False
    rounding: str = "nearest"  # or "up" or "down", for a type that has only an exponent

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data = operands[0]
        contents = data.contents and tuple(
            [arithmetic.cast(scope, one, data.dtype, self.dtype) for one in data.contents]
        )
        return Fact(self.dtype, data.shape, contents, data.cause)

    @property
    def has_values(self) -> bool:
        return self.dtype == "bool" or bit_width(self.dtype) is not None

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.ir.arrays import finite_range, numpy_dtype

        (data,) = operands
        if "float" in (self.dtype or ""):
            data = np.clip(data, *finite_range(self.dtype)) if self.saturates else data
            if self.rounding != "nearest":
                whole = np.ceil if self.rounding == "up" else np.floor
                data = np.exp2(whole(np.log2(data.astype(float))))
        elif self.saturates and data.dtype.kind == "f":
            low, high = np.array(integer_range(self.dtype or ""), numpy_dtype(self.dtype))
            inside = np.nan_to_num(data).astype(low.dtype)
            data = np.where(data <= low, low, np.where(data >= high, high, inside))
        elif self.dtype in _SUB_BYTE_INTEGERS and data.dtype.kind == "f":
            held = np.rint(data).clip(*finite_range(self.dtype))
            if (held != data).any():
                raise ValueError("runtimes differ on a float that such a type does not hold")
        return data  # the evaluator converts every result to its type

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.ir.arrays import as_dtype

        if "float" not in (self.dtype or ""):
            return as_dtype(self.compute(result, *operands), self.dtype)
        return operands[0] if operands[0].dtype.kind == "f" else as_dtype(operands[0], "float32")


class Bitcast(Meaning):
    """Reads the same bits as another type.

    If the widths differ, a last axis is added or removed.
    """

    dtype: str | None
    source: str | None  # the operand's type

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        old, new = bit_width(data.dtype), bit_width(self.dtype)
        if data.shape is None or not old or not new:
            return Fact(self.dtype, None, None, scope.lost(data))
        if old >= new:
            return Fact(self.dtype, data.shape + (old // new,) * (old > new))
        last = data.shape[scope.axis(-1, len(data.shape))]
        scope.equal(last, new // old, what="last axis and the ratio of the types' widths")
        return Fact(self.dtype, data.shape[:-1])

    @property
    def has_values(self) -> bool:
        return all((bit_width(one) or 1) % 8 == 0 for one in (self.source, self.dtype))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.ir.arrays import from_bytes, to_bytes

        assert self.source and self.dtype
        array = from_bytes(to_bytes(operands[0], self.source), self.dtype, result.sizes)
        if array is None:
            raise ValueError(f"NumPy cannot hold {self.dtype}")
        return array
