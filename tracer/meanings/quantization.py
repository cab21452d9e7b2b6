"""Quantisation. A *code* is the stored number: real = scale * (code - zero point)."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.ir.constant import Quantization
from tracer.meanings.elementwise import aligned_to_axis, match_channels
from tracer.meanings.meaning import Array, Meaning


def block_counts(shape: Shape, block: Sequence[int]) -> Shape:
    """How many blocks each axis has. A block size of 0 stands for the whole axis."""
    return tuple([dims.ceil_div(size, each) if each else 1 for size, each in zip(shape, block)])


def _is_per_channel(shape: Shape | None) -> bool:
    return shape is not None and len(shape) == 1 and dims.is_never_one(shape[0])


class Rescaling(Meaning):
    """What Quantize and Dequantize have in common.

    Operands: data, then a scale and a zero point, unless `coding` holds those.
    """

    dtype: str | None
    axis: int | None = None  # the channel axis, if there is a scale for each channel
    # For block quantisation: how many elements share a scale along each axis, with 0 for all. The
    # last block may be short, and the scale has the data's rank. Dialects choose between `axis` and
    # `block` through tracer.dialects.idioms.storage.
    block: tuple[int, ...] = ()
    coding: Quantization | None = None

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, scale = operands[0], operands[1].shape if len(operands) > 1 else None
        shape = data.shape
        if shape is not None and scale and self.block:
            counts = block_counts(scope.shape(data, len(self.block)), self.block)
            scope.same_shape(counts, scale, "blocks and scales")
        elif shape is not None and self.axis is not None and _is_per_channel(scale):
            shape = match_channels(scope, data, self.axis, {"scale": operands[1]})
        return Fact(self.dtype, shape, None, data.cause)

    def factors(self, data: Array, *given: Array) -> list[Array]:
        """The scale and the zero point as floats, shaped to broadcast against the data."""
        from tracer.meanings.kernels.storage import spread

        return [spread(one, self.block, data.shape) for one in self._per_block(data, *given)]

    def _per_block(self, data: Array, *given: Array) -> list[Array]:
        import numpy as np

        axis = self.axis
        if self.coding:
            given = np.array(self.coding.scale, np.float32), np.array(self.coding.zero_point or [0])
            # Some files give a bias its kernel's axis.
            axis = 0 if data.ndim == 1 else self.coding.axis
        if not given:
            raise ValueError("the file states no scale")
        wide = np.result_type(given[0], np.float32)
        found = [np.asarray(one, wide) for one in (*given, 0)[:2]]
        return [
            one.reshape(())
            if one.size == 1
            else one
            if axis is None
            else aligned_to_axis(one, axis, data)
            for one in found
        ]


class Quantize(Rescaling):
    """Turns real numbers into codes: rounds halves to even, and clamps to the type's range."""

    saturates: bool = True  # if not, what is beyond a float type becomes infinite or NaN
    is_symmetric: bool = False  # halves round away from 0, and the least code is not used

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.ir.arrays import finite_range

        scale, zero = self.factors(*operands)
        codes = operands[0] / scale
        if self.is_symmetric:
            most = finite_range(self.dtype)[1]
            codes = np.trunc(codes + np.copysign(0.5, codes)).clip(-most, most)
        codes = (codes if "float" in (self.dtype or "") else np.rint(codes)) + zero
        return np.asarray(np.clip(codes, *finite_range(self.dtype)) if self.saturates else codes)

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        if len(operands) == 1:
            return operands[0]  # a tensor that carries its own scale is evaluated as real numbers
        scale, zero = self.factors(*operands)
        codes: Array = operands[0] / scale + zero
        return codes


class Dequantize(Rescaling):
    """Turns codes into real numbers."""

    has_offset: bool = False  # the third operand is no zero point, but is added after scaling

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.storage import apply_by_block

        scale, zero = self._per_block(*operands)
        reals = operands[0].astype(np.result_type(operands[0], scale), order="C")
        if not self.has_offset and zero.any():
            apply_by_block(np.subtract, reals, zero, self.block)
        apply_by_block(np.multiply, reals, scale, self.block)
        if self.has_offset:
            apply_by_block(np.add, reals, zero, self.block)
        return reals

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        return self.compute(result, *operands) if len(operands) > 1 else operands[0]


class DynamicQuantize(Meaning):
    """Quantises by the data's own range, widened to hold 0. Results: uint8, scale, zero point."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        (data,) = operands
        return [Fact("uint8", data.shape, None, data.cause), Fact("float32", ()), Fact("uint8", ())]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        (data,) = operands
        low, high = data.min(initial=0), data.max(initial=0)
        scale = np.asarray((high - low) / 255 if high > low else 1, np.float32)
        zero = np.rint(np.clip(-low / scale, 0, 255))
        return [Quantize("uint8").compute(result, data, scale, zero), scale, zero]

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        return [operands[0], np.ones((), np.float32), np.zeros((), np.float32)]


class FakeQuantize(Meaning):
    """Rounds floats to evenly spaced levels.

    Operands: data, the lowest and the highest level, and optionally another such pair to which the
    result is rescaled.
    """

    levels: int
    holds_zero: bool = False  # the levels are shifted so that 0 is one of them, as in TensorFlow

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(operands[0].dtype, operands[0].shape, None, operands[0].cause)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, low, high, *others = operands
        last = self.levels - 1
        span = np.where(high == low, 1, high - low)
        step = span / last
        if self.holds_zero:
            zero = np.floor(np.clip(-low / step, 0, last) + 0.5)
            low, high = -zero * step, (last - zero) * step
            codes = np.floor((np.clip(data, low, high) - low) * (last / span) - zero + 0.5)
            return np.asarray(codes * step)
        new_low, new_high = others or (low, high)
        inside = np.rint((data - low) / step) * ((new_high - new_low) / last) + new_low
        beyond = np.where(data > np.maximum(low, high), new_high, inside)
        return np.where(data <= np.minimum(low, high), new_low, beyond)

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, low, high, *others = operands
        if not others:
            return data
        share = (data - low) / np.where(high == low, 1, high - low)
        return np.asarray(share * (others[1] - others[0]) + others[0])
