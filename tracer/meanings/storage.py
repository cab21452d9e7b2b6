"""Meanings that decode compressed weights. Scales and zero points are in `quantization.py`."""

from __future__ import annotations

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import with_size

# The name of a ShapeOnly that decodes weights from a packed layout which we do not model. Its first
# operand holds the packed weights, and the others are scales and the like.
PACKED_WEIGHTS = "packed_weights"

# The quantiles of a normal distribution that QLoRA's 4-bit NormalFloat codes stand for.
NORMAL_FLOATS = (
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
)


class Unpack(Meaning):
    """Reads `count` unsigned codes from each row of bytes. What follows them is padding."""

    bits: int
    count: Dim
    high_first: bool = False  # codes fill each byte from its high bits down

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        shape = scope.shape(operands[0])
        last = scope.axis(-1, len(shape))
        if not 1 <= self.bits <= 8:
            scope.fail_invalid(f"its codes have {self.bits} bits")
        if isinstance(self.count, int):
            needed = dims.ceil_div(self.count * self.bits, 8)
            scope.at_most(needed, shape[last], "out-of-range", what="packed code", axis=last)
        return Fact(f"uint{self.bits}", with_size(shape, last, self.count))

    @property
    def has_values(self) -> bool:
        return isinstance(self.count, int)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.ir.arrays import unpacked

        rows = operands[0].astype("uint8", copy=False)
        return unpacked(rows, self.bits, result.sizes[-1], self.high_first)


class Palette(Meaning):
    """Replaces each code by its entry in a table. Operands: the codes and the table.

    The table is a vector, or (*blocks, entries, length). In the second case the codes are cut into
    equal blocks, each with its own palette, and an entry is `length` neighbouring elements along
    `vector_axis`.
    """

    vector_axis: int = 0

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        codes, table = operands
        shape = scope.shape(codes)
        if len(scope.shape(table)) != 1:
            *counts, _, length = scope.shape(table, len(shape) + 2)
            for axis, (size, count) in enumerate(zip(shape, counts)):
                scope.divide(size, count, what="count of palettes", axis=axis)
            if length != 1:
                axis = scope.axis(self.vector_axis, len(shape))
                shape = with_size(shape, axis, shape[axis] * length)
        return Fact(table.dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.storage import looked_up

        codes, table = operands
        vectors = looked_up(codes, table[:, None] if table.ndim == 1 else table)
        if vectors.shape[-1] != 1:
            vectors = np.moveaxis(vectors, -1, self.vector_axis % codes.ndim + 1)
        return vectors.reshape(result.sizes)


class Densify(Meaning):
    """Expands a sparse tensor. Operands: its stored elements, and a mask of their positions."""

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        scope.shape(operands[0], 1)
        return Fact(operands[0].dtype, scope.shape(operands[1]))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        elements, mask = operands
        dense = np.zeros(mask.shape, elements.dtype)
        dense[mask != 0] = elements
        return dense


class Sparsify(Meaning):
    """The inverse of Densify. Operands: a tensor, and a mask of the `count` elements to keep."""

    count: Dim

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(operands[0].dtype, (self.count,))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        kept: Array = operands[0][operands[1] != 0]
        return kept
