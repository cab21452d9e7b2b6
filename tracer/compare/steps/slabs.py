"""Reads a large constant a slab at a time, so that compressed weights are never decoded whole.

A *slab* is a range along one axis. For a step that decodes or moves weights, a slab of the result
is computed from slabs of its operands. The result of any other step is computed whole, and then
cut.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from math import lcm, prod
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tracer.compare.steps.constant_values import NARROW, ConstantValue, folded, is_codebook, joined
from tracer.compare.steps.constants import (
    ConstantEvaluator,
    dequantizes_own_scale,
    own_coding,
    stored_value,
    was_half,
)
from tracer.facts.fact import Fact
from tracer.ir.arrays import from_bytes, numpy_dtype
from tracer.ir.constant import release_behind
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.meanings.quantization import FakeQuantize, Rescaling
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.storage import Palette, Unpack
from tracer.meanings.views import View
from tracer.steps.record import Ref, Step

SLAB = 1 << 17  # elements at a time, to stay in the cache
_FEWEST_ROWS = 64  # of a slab that cuts across the stored rows, so that it reads whole cache lines
_DEEPEST = 16  # steps that are followed back


class SlabReader(NamedTuple):
    """Reads slabs of one constant along one axis."""

    read: Callable[[int, int], ConstantValue]  # from a start to a stop
    unit: int = 1  # a start or a stop must be a multiple of this, or the end of the axis
    is_across: bool = False  # a slab is not in one piece in the file


def slabs_of(constants: ConstantEvaluator, ref: Ref, axis: int, depth: int = 0) -> SlabReader:
    found, is_held = None, ref in constants.values or ref in constants.fixed
    if (ref.fact.size or 0) > SLAB and not is_held and depth < _DEEPEST:
        step = constants.step_of(ref)
        if step is None or constants.is_leaf(ref):
            found = None if ref.value in constants.assumed else _of_stored(ref, axis)
        elif len(step.results) == 1 and all(one.fact.size for one in step.operands):
            found = _SlabDecoder(constants, step, depth + 1).slabs(axis)
    if found:
        return found
    whole = cache(lambda: constants[ref])
    return SlabReader(lambda *ends: whole().moved(lambda array: _cut(array, axis, *ends)))


def slab_ranges(length: int, size: int, *all_slabs: SlabReader) -> Iterator[tuple[int, int]]:
    """The start and stop of each slab, along an axis of `length` in tensors of `size` elements."""
    unit = lcm(*[slabs.unit for slabs in all_slabs])
    fewest = _FEWEST_ROWS if any(slabs.is_across for slabs in all_slabs) else 1
    rows = -(-max(SLAB * length // size, fewest) // unit) * unit
    return ((start, min(start + rows, length)) for start in range(0, length, rows))


def long_axis(ref: Ref) -> int:
    """The first axis that has more than one element."""
    return next((axis for axis, size in enumerate(ref.fact.sizes) if size > 1), 0)


def first_rows(constants: ConstantEvaluator, ref: Ref) -> ConstantValue:
    """Enough of a constant to tell whether it can be read, and how it is stored."""
    if (ref.fact.size or 0) <= SLAB:
        return constants[ref]
    slabs = slabs_of(constants, ref, axis := long_axis(ref))
    return slabs.read(0, min(slabs.unit, ref.fact.sizes[axis]))


def _cut(array: Array, axis: int, start: int, stop: int) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def _with_size(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _of_stored(ref: Ref, axis: int) -> SlabReader | None:
    constant, shape, coding = ref.constant, ref.fact.sizes, own_coding(ref)
    data, bits = constant and constant.load(), bit_width(ref.fact.dtype)
    if not (constant and bits and isinstance(data, bytes | memoryview)):
        return None
    outer, row_bits = prod(shape[:axis]), prod(shape[axis + 1 :]) * bits
    if len(data) != constant.byte_count or (outer > 1 and shape[axis] * row_bits % 8):
        return None
    rows, dtype = np.frombuffer(data, np.uint8).reshape(outer, -1), constant.dtype
    mapped = from_bytes(data, dtype, shape) if numpy_dtype(dtype).name == dtype else None
    is_half = mapped is not None and was_half(ref, mapped)
    if coding and len(coding.scale) > 1 and len(coding.scale) != shape[coding.axis or 0]:
        return None

    def read(start: int, stop: int) -> ConstantValue:
        if outer == 1 or start == 0:  # a slab across the rows needs every page again
            release_behind(data, start * row_bits // 8, stop * row_bits // 8)
        if mapped is None:
            part = rows[:, start * row_bits // 8 : -(-stop * row_bits // 8)].tobytes()
            sizes = _with_size(shape, axis, stop - start)
            array = from_bytes(part, dtype, sizes, constant.high_first)
        else:  # gathered in the file's order, after which a transpose stays within the cache
            array = np.ascontiguousarray(_cut(mapped, axis, start, stop))
        own = coding
        if own and len(own.scale) > 1 and (own.axis or 0) % len(shape) == axis:
            zeros = own.zero_point[start:stop] if len(own.zero_point) > 1 else own.zero_point
            own = replace(own, scale=own.scale[start:stop], zero_point=zeros)
        return ConstantValue(None) if array is None else stored_value(ref, array, own, is_half)

    return SlabReader(read, Fraction(row_bits, 8).denominator, outer > 1)


class _SlabDecoder:
    """Makes a reader for a step's result from readers for its operands."""

    def __init__(self, constants: ConstantEvaluator, step: Step, depth: int) -> None:
        self.constants, self.step, self.depth = constants, step, depth
        self.shape = step.results[0].fact.sizes

    def slabs(self, axis: int) -> SlabReader | None:
        meaning, operands, rank = self.step.meaning, self.step.operands, len(self.shape)
        if isinstance(meaning, Regrouping | Transpose | View):
            return self._moved(axis)
        if isinstance(meaning, Concat):
            return self._joined(axis, meaning.axis % rank)
        if dequantizes_own_scale(self.step):
            is_real = own_coding(operands[0]) and operands[0].fact.dtype in NARROW
            return self._operand(0, axis) if is_real and operands[0].constant else None
        if isinstance(meaning, Unpack):
            share = Fraction(meaning.bits, 8) if axis == rank - 1 else Fraction(1)
            return self._applied(axis, [(axis, share)])
        ways: list[tuple[int, Fraction] | None] = []
        for ref in operands:  # as they broadcast
            own = axis - rank + len(ref.fact.sizes)
            ways.append((own, Fraction(1)) if own >= 0 and ref.fact.sizes[own] > 1 else None)
        if is_codebook(self.step):
            return self._applied(axis, [None, ways[1]])
        if isinstance(meaning, Palette):
            counts = operands[1].fact.sizes[:-2] or (1,) * rank
            table = (axis, Fraction(counts[axis], self.shape[axis])) if counts[axis] > 1 else None
            is_plain = operands[0].fact.sizes == self.shape
            return self._applied(axis, [ways[0], table]) if is_plain else None
        if isinstance(meaning, Rescaling):
            for place, ref in enumerate(operands[1:], 1):
                if meaning.block and ways[place]:
                    ways[place] = axis, Fraction(1, meaning.block[axis] or 1)
                elif meaning.axis is not None and not meaning.block and ref.fact.size != 1:
                    if len(ref.fact.sizes) > 1:
                        return None
                    ways[place] = (0, Fraction(1)) if meaning.axis % rank == axis else None
        elif not isinstance(meaning, Cast | Copy | FakeQuantize | Pointwise):
            return None
        return self._applied(axis, ways)

    def _operand(self, place: int, axis: int) -> SlabReader:
        return slabs_of(self.constants, self.step.operands[place], axis, self.depth)

    def _applied(self, axis: int, ways: Sequence[tuple[int, Fraction] | None]) -> SlabReader:
        """Evaluates the step slab by slab.

        `ways` has, for each operand, the axis to cut and its rows per row of the result. None reads
        that operand whole.
        """
        step = self.step
        parts = [way and _scaled(self._operand(at, way[0]), way[1]) for at, way in enumerate(ways)]
        whole = [None if way else self.constants[ref] for way, ref in zip(ways, step.operands)]

        def read(start: int, stop: int) -> ConstantValue:
            given = [
                part.read(start, stop) if part else own or ConstantValue(None)
                for part, own in zip(parts, whole)
            ]
            fact = Fact(step.results[0].fact.dtype, _with_size(self.shape, axis, stop - start))
            (made,) = folded(step, given, [fact]) or [ConstantValue(None)]
            made.is_absent = any(one.is_absent for one in given)
            return made

        cut = [part for part in parts if part]
        return SlabReader(
            read, lcm(*[part.unit for part in cut]), any(p.is_across for p in cut[:1])
        )

    def _moved(self, axis: int) -> SlabReader | None:
        """The reader for a rearrangement, seen as: reshape to `split`, transpose, reshape."""
        meaning, operands = self.step.meaning, self.step.operands
        split = source = operands[0].fact.sizes
        order = [*range(len(source))]
        if isinstance(meaning, Transpose):
            order = [one % len(source) for one in meaning.order or order[::-1]]
        elif isinstance(meaning, View):
            split, order = Fact(None, operands[1].fact.contents).sizes, [*meaning.order]  # type: ignore[arg-type]
        outer = _regrouped([split[one] for one in order], self.shape, axis)
        inner = outer and _regrouped(source, split, order[outer[0]])
        if not (outer and inner):
            return None
        slabs = _scaled(_scaled(self._operand(0, inner[0]), inner[1]), outer[1])
        first, last = _with_size(split, order[outer[0]], -1), _with_size(self.shape, axis, -1)

        def move(array: Array) -> Array:
            return array.reshape(first).transpose(order).reshape(last)

        return slabs._replace(read=lambda *ends: slabs.read(*ends).moved(move))

    def _joined(self, axis: int, joint: int) -> SlabReader | None:
        parts = [self._operand(place, axis) for place in range(len(self.step.operands))]
        lengths = [ref.fact.sizes[axis] for ref in self.step.operands]
        unit = lcm(*[part.unit for part in parts])
        if axis == joint and any(length % unit for length in lengths):
            return None

        def read(start: int, stop: int) -> ConstantValue:
            pieces = []
            for part, length in zip(parts, lengths):
                if start < length and stop > 0:
                    pieces.append(part.read(max(start, 0), min(stop, length)))
                start, stop = (start - length, stop - length) if axis == joint else (start, stop)
            lost = next((piece for piece in pieces if piece.array is None), None)
            return lost or (joined(pieces, joint) if len(pieces) > 1 else pieces[0])

        return SlabReader(read, unit, any(part.is_across for part in parts))


def _regrouped(
    source: Sequence[int], shape: Sequence[int], axis: int
) -> tuple[int, Fraction] | None:
    """The axis of `source` that begins where `axis` of its reshape does, and its rows per row of
    that.
    """
    for own, size in enumerate(source):
        if size > 1 and prod(source[:own]) == prod(shape[:axis]):
            return own, Fraction(size, shape[axis])
    return None


def _scaled(slabs: SlabReader, share: Fraction) -> SlabReader:
    """The same reader, with rows counted in another unit: one new row is `share` old rows."""
    if share == 1:
        return slabs
    top, bottom = share.as_integer_ratio()

    def read(start: int, stop: int) -> ConstantValue:
        return slabs.read(start * top // bottom, -(-stop * top // bottom))

    return SlabReader(read, (share / slabs.unit).denominator, slabs.is_across)
