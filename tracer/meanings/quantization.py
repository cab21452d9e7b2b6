"""Meanings between real numbers and codes: real = scale * (code - zero point)."""

from __future__ import annotations

from dataclasses import dataclass

from tracer import dims
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.ir.constant import Quantization
from tracer.meanings.elementwise import along, lying_along
from tracer.meanings.meaning import Array, Meaning


@dataclass(slots=True)
class Rescaling(Meaning):
    """Operands: data, then a scale and a zero point, unless the file gives them as `coding`."""

    dtype: str | None
    axis: int | None = None  # along which a scale with several elements lies
    block: int = 0  # elements of that axis per scale
    coding: Quantization | None = None

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, scale = operands[0], operands[1].shape if len(operands) > 1 else None
        shape = data.shape
        if shape is not None and scale and self.axis is not None:
            if self.block:
                axis = scope.axis(self.axis, len(shape))
                blocks = dims.ceil_div(shape[axis], self.block)
                whole = (*shape[:axis], blocks, *shape[axis + 1 :])
                scope.same_shape(whole, scale, "blocks and scales")
            elif len(scale) == 1 and dims.never_one(scale[0]):
                shape = along(scope, data, self.axis, {"scale": operands[1]})
        return Fact(self.dtype, shape, None, data.cause)

    def factors(self, data: Array, *given: Array) -> list[Array]:
        """The scale and the zero point as floats, shaped to broadcast against the data."""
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
        if axis is not None and self.block:
            blocks = np.arange(data.shape[axis]) // self.block
            return [one.take(blocks, axis) if one.ndim else one for one in found]
        return [
            one.reshape(())
            if one.size == 1
            else one
            if axis is None
            else lying_along(one, axis, data)
            for one in found
        ]


@dataclass(slots=True)
class Quantize(Rescaling):
    """Codes are rounded to the nearest, halves to even, and kept within their type."""

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.ir.arrays import finite_range

        scale, zero = self.factors(*operands)
        codes = operands[0] / scale
        codes = codes if "float" in (self.dtype or "") else np.rint(codes)
        return np.asarray(np.clip(codes + zero, *finite_range(self.dtype)))

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        if len(operands) == 1:
            return operands[0]  # a tensor that carries its own scale is held as reals
        scale, zero = self.factors(*operands)
        codes: Array = operands[0] / scale + zero
        return codes


@dataclass(slots=True)
class Dequantize(Rescaling):
    def compute(self, result: Fact, /, *operands: Array) -> Array:
        scale, zero = self.factors(*operands)
        reals: Array = (operands[0] - zero) * scale
        return reals

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        return self.compute(result, *operands) if len(operands) > 1 else operands[0]


@dataclass(slots=True)
class DynamicQuantize(Meaning):
    """Results: the data as uint8, and the scale and zero point that make its range fit, with 0."""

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


@dataclass(slots=True)
class FakeQuantize(Meaning):
    """Rounds floats to evenly spaced levels.

    Operands: data, its lowest and highest level, and the result's two if they are others.
    """

    levels: int
    holds_zero: bool = False  # the levels are shifted so that 0 is one of them, as in TensorFlow

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(operands[0].dtype, operands[0].shape, None, operands[0].cause)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, low, high, *others = operands
        last = self.levels - 1
        step = np.where(high == low, 1, high - low) / last
        if self.holds_zero:
            zero = np.floor(np.clip(-low / step, 0, last) + 0.5)
            low, high = -zero * step, (last - zero) * step
            return np.asarray(np.floor((np.clip(data, low, high) - low) / step + 0.5) * step + low)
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
