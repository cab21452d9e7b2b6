"""Random numbers in the place of a model's weights. What decides a shape is left alone."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import numpy as np

from tracer.engine.naming import all_values
from tracer.engine.record import Trace
from tracer.facts.fact import MOST_CONTENTS
from tracer.ir.constant import Absent
from tracer.ir.dtypes import INTEGERS, bit_width, integer_range
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize
from tracer.meanings.resize import Resize
from tracer.steps.record import Ref

_SIZE_TYPES = ("int32", "int64", "bool")


class RandomWeights:
    """A Scrambler. It keeps scalars, short lists of integers, and floats that become sizes."""

    def __init__(self, trace: Trace) -> None:
        self._random = np.random.default_rng(0)
        self._kept = {_key(ref) for ref in _sizing_constants(trace)}
        steps = [step for visit in trace.visits() for step in visit.steps]
        packed = [step.operands[0] for step in steps if isinstance(step.meaning, Dequantize)]
        self._forced = {_key(ref) for ref in packed if ref.constant and ref.value}
        self._forced |= {
            (value.id, value.constant.shape)
            for value in all_values(trace.model)
            if value.constant and isinstance(value.constant.payload, Absent)
        }

    def __call__(self, name: str, dtype: str, shape: tuple[int, ...]) -> Array | None:
        size, plain = prod(shape), dtype.removeprefix("q")
        is_plain = size <= 1 or (dtype in _SIZE_TYPES and size <= MOST_CONTENTS)
        if (is_plain or (name, shape) in self._kept) and (name, shape) not in self._forced:
            return None
        if dtype == "string":
            return np.array([b"%d" % n for n in range(size)], object).reshape(shape)
        if dtype == "bool":
            return np.asarray(self._random.random(shape) < 0.5)
        if plain in INTEGERS:
            # Wide integers may be indices, of which 0 and 1 are the likeliest to be valid.
            low, high = integer_range(plain) if (bit_width(plain) or 0) <= 8 else (0, 1)
            return np.asarray(self._random.integers(low, high, shape, endpoint=True))
        if size == max(shape, default=1):  # a vector may be a variance or a scale
            return np.asarray(self._random.uniform(0.5, 1.5, shape))
        return self._random.normal(0, (max(shape) / size) ** 0.5, shape)


def _key(ref: Ref) -> tuple[str, tuple[int, ...]]:
    assert ref.constant is not None
    return ref.native.id, ref.constant.shape


def _sizing_constants(trace: Trace) -> Iterator[Ref]:
    pending: list[Ref] = []
    for step in (step for visit in trace.visits() for step in visit.steps):
        is_to_size = isinstance(step.meaning, Cast) and step.results[0].fact.dtype in _SIZE_TYPES
        if is_to_size or isinstance(step.meaning, Range):
            pending += step.operands
        elif isinstance(step.meaning, Resize):
            pending += step.operands[1:]
    known = set()
    while pending:
        if (ref := pending.pop()) not in known and ref.fact.contents:
            known.add(ref)
            pending += ref.step.operands if ref.step else ()
            if ref.constant and ref.value:
                yield ref
