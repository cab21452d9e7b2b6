"""Inputs and outputs that hold quantised integers (*codes*), and the real numbers that they mean.

The diff holds a tensor that carries its own scale, as TFLite's do, as real numbers. It holds a
plain integer tensor as integers, and an op next to it states the scale. Where one of each kind is
paired, the values have to be converted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracer.compare.record import PortPair
from tracer.compare.steps.constant_values import NARROW
from tracer.compare.steps.constants import own_coding
from tracer.compare.steps.flow import DataFlow
from tracer.ir.dtypes import FLOATS, integer_range
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.steps.record import Ref, Step


class PortCoding(NamedTuple):
    """The quantisation of an input or an output: real = (code - zero) * scale."""

    dtype: str
    scale: float
    zero: int

    @property
    def limits(self) -> tuple[float, float]:
        low, high = integer_range(self.dtype)
        return (low - self.zero) * self.scale, (high - self.zero) * self.scale

    def reals(self, codes: Array) -> Array:
        return np.asarray((codes - np.float32(self.zero)) * np.float32(self.scale))

    def codes(self, reals: Array) -> Array:
        """The codes for some real numbers. They are not rounded, since probes never are."""
        return np.asarray(reals / np.float32(self.scale) + np.float32(self.zero))


def conversions(
    flows: Sequence[DataFlow], port: PortPair
) -> tuple[PortCoding | None, PortCoding | None]:
    """The coding of a side that holds codes where the other holds real numbers; else None.

    If both sides have the same integer type, a caller gives them the same bytes. So the coding that
    one of them carries then holds for both.
    """
    for side, (own, other) in enumerate(((port.before, port.after), (port.after, port.before))):
        if own is None or other is None or own.fact.dtype not in NARROW or own_coding(own):
            continue
        carried = _carried(other)
        if carried or other.fact.dtype in FLOATS:
            is_copied = carried and carried.dtype == own.fact.dtype
            coding = carried if is_copied else _stated(flows[side], own)
            return (None, coding) if side else (coding, None)
    return None, None


def codings(
    flows: Sequence[DataFlow], port: PortPair
) -> tuple[PortCoding | None, PortCoding | None]:
    """The coding of each side, whether its tensor carries it or an op states it."""
    before, after = conversions(flows, port)
    return before or _carried(port.before), after or _carried(port.after)


def _carried(ref: Ref | None) -> PortCoding | None:
    coding, dtype = (own_coding(ref), ref.fact.dtype) if ref else (None, None)
    if not (coding and dtype and dtype in NARROW and len(coding.scale) == 1 and coding.scale[0]):
        return None
    return PortCoding(dtype, coding.scale[0], (coding.zero_point or [0])[0])


def _stated(flow: DataFlow, ref: Ref) -> PortCoding | None:
    """The coding of the step that quantises an output, or of all steps that dequantise an input."""
    root = flow.root(flow.graph.current(ref))
    if maker := flow.maker.get(root):
        steps = [maker] if type(maker.meaning) is Quantize else []
    else:
        refs, steps = [root], []
        for one in refs:
            refs += [result for op in flow.users(one) if op.is_move for result in op.results]
            steps += [op for op in flow.users(one) if not op.is_move]
        steps = steps if all(type(op.meaning) is Dequantize for op in steps) else []
    found = {_of_step(flow, step, ref.fact.dtype or "") for step in steps}
    return found.pop() if len(found) == 1 else None


def _of_step(flow: DataFlow, step: Step, dtype: str) -> PortCoding | None:
    arrays = [None if ref in flow.data else flow.constants[ref].array for ref in step.operands[1:]]
    numbers = [array.item() for array in arrays if array is not None and array.size == 1]
    if not numbers or len(numbers) < len(arrays) or not numbers[0]:
        return None
    return PortCoding(dtype, numbers[0], int([*numbers, 0][1]))
