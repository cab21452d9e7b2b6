"""The statistics of a constant. Nothing here runs until someone asks: it reads every byte."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, sqrt
from typing import NamedTuple

from msgspec import Struct

from tracer.engine.naming import value_name
from tracer.ir.constant import Constant, Quantization
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.steps.record import Visit

_CHUNK = 1 << 20  # elements widened to float64 at a time
_LONGEST_DECODING = 6  # ops between a stored weight and its reader: casts, scales and reshapes


class Weight(NamedTuple):
    name: str
    constant: Constant
    quantization: Quantization | None = None


class Statistics(Struct, frozen=True):
    """The statistics of a constant's stored numbers. Only the counts include NaN and infinities."""

    size: int
    zeros: int
    not_finite: int
    low: float
    high: float
    mean: float
    deviation: float
    histogram: Sequence[int]  # equal steps from low to high; empty if no number is finite


def weights_of(visit: Visit) -> list[Weight]:
    """The constants that an op reads, itself or through the ops that decode them."""
    found = [Weight(k, one) for k, one in visit.node.attributes.items() if type(one) is Constant]
    refs = [ref for ref in visit.inputs if ref]
    for _ in range(_LONGEST_DECODING + 1):
        for ref in refs:
            if ref.constant and ref.value:
                # The TFJS reader keeps a weight's scale, and has applied it already.
                coding = None if ref.constant.dtype in FLOATS else ref.value.quantization
                found.append(Weight(value_name(ref.value), ref.constant, coding))
        makers = [ref.visit for ref in refs if ref.visit and not ref.origin and not ref.constant]
        refs = [ref for maker in dict.fromkeys(makers) for ref in maker.inputs if ref]
    return list({weight.constant: weight for weight in found}.values())


def statistics(constant: Constant, bins: int) -> Statistics | None:
    """None if the bytes are absent, or are no real numbers."""
    import numpy as np

    array = constant.read()
    if array is None or array.dtype.kind not in "biuf":
        return None
    count, zeros, low, high = 0, 0, inf, -inf
    for part in _finite_parts(array):
        count, zeros = count + part.size, zeros + int((part == 0).sum())
        low, high = min(low, float(part.min())), max(high, float(part.max()))
    if not count:
        return Statistics(array.size, 0, array.size, 0, 0, 0, 0, ())
    # Scaled to at most 1 and shifted to start at 0, so that no sum overflows or cancels.
    scale = max(-low, high) or 1.0
    start, span = low / scale, high / scale - low / scale
    total, squares, histogram = 0.0, 0.0, np.zeros(bins, np.int64)
    for part in _finite_parts(array):
        unit = (part / scale - start) / (span or 1.0)
        total, squares = total + float(unit.sum()), squares + float((unit * unit).sum())
        histogram += np.bincount(np.minimum((unit * bins).astype(int), bins - 1), minlength=bins)
    middle = total / count
    deviation = sqrt(max(squares / count - middle * middle, 0)) * span * scale
    mean, counts = (start + middle * span) * scale, histogram.tolist()
    return Statistics(array.size, zeros, array.size - count, low, high, mean, deviation, counts)


def _finite_parts(array: Array) -> Iterator[Array]:
    import numpy as np

    for start in range(0, array.size, _CHUNK):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            part = array.flat[start : start + _CHUNK].astype(np.float64)
        if (part := part[np.isfinite(part)]).size:
            yield part
