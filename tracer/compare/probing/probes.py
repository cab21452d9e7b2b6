"""Random values for the inputs and for the results of anchors. They are the same on every run.

An anchor that selects, such as non-maximum suppression, gets random valid indices.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.steps.domains import Domain, domain_in_floats, domain_of
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import Layer, fixed_shape
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.indexing import NonZero
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

_POOL = 1 << 18


class Probes:
    """Draws the probes, and remembers which values are valid for each tensor."""

    def __init__(self, spans: Mapping[Ref, str] | None = None) -> None:
        self.spans = spans or {}  # see op_kinds.spans
        self.domains: dict[Ref, Domain | None] = {}  # None for real numbers
        self.fixed: set[Ref] = set()  # trials must not change these: no random value is valid
        self._pool = np.zeros(0, np.float32)  # a proved pair never needs it

    def normal(self, shape: Sequence[int], seed: int) -> Array:
        """Standard normal numbers.

        They are a slice of one pool, since drawing costs more than most ops.
        """
        size = prod(shape)
        if not len(self._pool):
            self._pool = np.random.default_rng(0).standard_normal(_POOL + 1, np.float32)
        if size + _POOL > len(self._pool):
            more = np.random.default_rng(len(self._pool)).standard_normal(size, np.float32)
            self._pool = np.concatenate([self._pool, more])
        start = seed * 40_503 % _POOL
        return self._pool[start : start + size].reshape(shape)

    def of_layer(self, layer: Layer, seed: int) -> Array:
        """A probe for a layer's result.

        Each channel is as large as it would be on data of variance 1.
        """
        made = self.normal((*layer.places, layer.rows), seed)
        if (array := layer.first_weights.array) is not None and array.dtype.kind == "f":
            power = layer.power() / (layer.columns if layer.kind == "table" else 1)
            made = made * np.sqrt(np.nan_to_num(power, nan=1, posinf=1))
        elif array is not None and layer.kind == "table":
            # Whole numbers that the table lacks might not fit a type that all of its own do.
            own = layer.sample(
                spread_indices(layer.rows, 64), spread_indices(layer.columns, 256)
            ).ravel()
            made = own[np.random.default_rng(seed).integers(len(own), size=made.shape)]
        elif array is not None:
            made = (made * 8).astype(array.dtype)
        return layer.native(made)

    def of_tensor(self, flow: DataFlow, ref: Ref, dtype: str | None, seed: int) -> Array | None:
        """A probe of valid values for a tensor.

        None if it is too large, or does not hold numbers.
        """
        if not flow.can_probe(ref):
            return None
        if (domain := self.domain(flow, ref, dtype)) is None:
            return (
                self.normal(fixed_shape(ref), seed)
                if dtype in FLOATS
                else self._complex(ref, dtype, seed)
            )
        low, high = _first_range(domain)
        drawn = np.random.default_rng(seed).integers(low, high + 1, fixed_shape(ref))
        if (low, high) == (0, 1) and drawn.ndim > 1:
            # A mask gets only one or two zeros, at its end. With more, a query with a window might
            # see no key at all, and what attention then gives is arbitrary.
            length = drawn.shape[-1]
            drawn = np.arange(length) < np.maximum(length - 1 - drawn[..., :1], 1)
        return np.asarray(drawn).astype(numpy_dtype("float32" if dtype in FLOATS else dtype))

    def _complex(self, ref: Ref, dtype: str | None, seed: int) -> Array | None:
        if "complex" not in (dtype or ""):
            return None
        return self.normal(fixed_shape(ref), seed) + np.complex64(1j) * self.normal(
            fixed_shape(ref), seed + 501
        )

    def domain(self, flow: DataFlow, ref: Ref, dtype: str | None) -> Domain | None:
        """The valid integers for a tensor, or None for real numbers.

        The first call's `dtype` decides.
        """
        if ref not in self.domains:
            is_whole = dtype == "bool" or dtype in INTEGERS
            self.domains[ref] = domain_of(flow, ref, dtype) if dtype and is_whole else None
            if dtype in FLOATS and ref in flow.inputs:
                self.domains[ref] = domain_in_floats(flow, ref)
        return self.domains[ref]


def _first_range(domain: Domain) -> tuple[int, int]:
    """The range of the first probe: a whole table or narrow type, or else small numbers."""
    least = max(domain.low, 0)
    is_whole = domain.role == "id" or domain.high < 256
    return (domain.low, domain.high) if is_whole else (least, min(domain.high, least + 9))


def is_selection(op: Step) -> bool:
    """Whether an op selects elements by their values, and its tensors have been given sizes."""
    is_sized = all(ref.fact.size is not None for ref in (*op.operands, *op.results))
    return is_sized and isinstance(op.meaning, NonZero | NonMaxSuppression)


def selection_probe(flow: DataFlow, op: Step, place: int, seed: int) -> Array:
    """A probe for one result of such an op: valid indices, with none of them twice."""
    meaning, fact = op.meaning, op.results[place].fact
    if isinstance(meaning, NonZero):
        rows = _random_indices(op.operands[0].fact.sizes, fact.sizes[not meaning.count_first], seed)
        made = rows if meaning.count_first else rows.T
    else:
        room, count = op.results[0].fact.sizes[0], kept_count(flow, op)
        rows = _random_indices(op.operands[1].fact.sizes, count, seed)
        scores = np.linspace(0.95, 0.05, count)
        made = np.array(count) if place == 2 else with_rows([rows, scores][place], room)
    return made.astype(numpy_dtype(fact.dtype))


def kept_count(flow: DataFlow, op: Step) -> int:
    """How many boxes a suppression keeps on the probes.

    If it pads its result, some rows stay empty.
    """
    room = op.results[0].fact.sizes[0]
    count = flow.reading.held.get(op.results[2], op.results[2]).fact
    number = count.contents[0] if count.contents else None
    return min(number, room) if isinstance(number, int) else room - room // 3


def with_rows(array: Array, count: int) -> Array:
    """An array cut to `count` rows, or padded to that many with zeros."""
    more = np.zeros((max(count - len(array), 0), *array.shape[1:]), array.dtype)
    return np.concatenate([array[:count], more])


def _random_indices(shape: tuple[int, ...], count: int, seed: int) -> Array:
    size = max(prod(shape), 1)
    flat = np.sort(np.random.default_rng(seed).choice(size, count, replace=count > size))
    if not shape or 0 in shape:
        return np.zeros((count, len(shape)), np.int64)
    return np.stack(np.unravel_index(flat, shape), 1)
