"""Reads dense layers, convolutions and embedding tables alike: as a matrix with a row per output.

A *place* is one position in a layer's result: a token, or a pixel of one image in the batch.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct

from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.slabs import SlabReader, first_rows, slab_ranges, slabs_of
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.indexing import Gather
from tracer.meanings.kernels.windows import is_affordable, padded
from tracer.meanings.layout import Slide, channels_last_order
from tracer.meanings.meaning import Array
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.record import Ref, Step

_LAYERS = Conv | ConvTranspose | MatMul | Einsum | Gather


class Matrix(Struct, eq=False):
    """Weights with a row for each output channel, which are read a slab at a time."""

    @property
    def rows(self) -> int:
        raise NotImplementedError

    @property
    def columns(self) -> int:
        raise NotImplementedError

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def first_weights(self) -> ConstantValue:
        raise NotImplementedError

    def slabs(self) -> SlabReader:
        raise NotImplementedError

    def power(self) -> Array:
        """The sum of squares of each row."""
        slabs = self.slabs()
        ends = slab_ranges(self.rows, self.rows * self.columns, slabs)
        parts: Any = (slabs.read(*one).array for one in ends)
        return np.concatenate(
            [np.einsum("ij,ij->i", rows, rows) for rows in map(_as_floats, parts)]
        )

    def sample(self, rows: Array, columns: Array) -> Array:
        """The weights at some rows and columns. `rows` must be in ascending order."""
        slabs, parts = self.slabs(), []
        for start, stop in slab_ranges(self.rows, self.rows * self.columns, slabs):
            if len(own := rows[(start <= rows) & (rows < stop)]):
                array: Any = slabs.read(start, stop).array
                parts.append(array[np.ix_(own - start, columns)])
        return np.concatenate(parts)


class Layer(Matrix, eq=False):
    """A step that applies constant weights to data, with the layout of its tensors."""

    flow: DataFlow
    op: Step
    data: Ref
    weights: Ref
    # For the data and the result: the order of axes that puts the channels last, and how many
    # axes the channels have.
    data_order: Sequence[int]
    data_channels: int
    result_order: Sequence[int]
    result_channels: int
    weight_order: Sequence[int] = ()  # the outputs first; a convolution's meaning has its own
    slides: Sequence[Slide] = ()

    @property
    def result(self) -> Ref:
        return self.op.results[0]

    @property
    def known(self) -> ConstantValue:
        return self.flow.constants[self.weights]

    @property
    def first_weights(self) -> ConstantValue:
        """The first rows of the weights: enough to tell if they can be read, and how they are
        stored.
        """
        return first_rows(self.flow.constants, self.weights)

    def slabs(self) -> SlabReader:
        """A reader for the rows of the matrix."""
        shape, order = fixed_shape(self.weights), self.weight_order
        axis = next((axis for axis in order if shape[axis] > 1), None)
        if axis is None or shape[axis] != self.rows:
            whole = cache(lambda: self.known.moved(self.matrix))
            return SlabReader(lambda start, stop: whole().moved(lambda rows: rows[start:stop]))
        stored, columns = slabs_of(self.flow.constants, self.weights, axis), self.columns

        def read(start: int, stop: int) -> ConstantValue:
            return stored.read(start, stop).moved(lambda a: a.transpose(order).reshape(-1, columns))

        return SlabReader(read, stored.unit, prod(shape[:axis]) > 1)

    @property
    def places(self) -> tuple[int, ...]:
        shape = [fixed_shape(self.result)[axis] for axis in self.result_order]
        return tuple(shape[: len(shape) - self.result_channels])

    @property
    def rows(self) -> int:
        return prod(fixed_shape(self.result)) // prod(self.places)

    @property
    def columns(self) -> int:
        return prod(fixed_shape(self.weights)) // self.rows

    @property
    def taps(self) -> tuple[int, ...]:
        return tuple([way.taps for way in self.slides if way.taps > 1])

    @property
    def groups(self) -> int:
        if not self.slides:
            return 1
        return fixed_shape(self.data)[self.data_order[-1]] * prod(self.taps) // self.columns

    @property
    def kind(self) -> str:
        return {Gather: "table", ConvTranspose: "backward"}.get(type(self.op.meaning), "forward")

    @property
    def geometry(self) -> Hashable:
        """The settings that must agree for equal results, besides the weights and what `read`
        gives.
        """
        if self.kind == "backward":
            ways = [way for way in self.slides if (way.taps, way.size, way.places) != (1, 1, 1)]
            steps: Any = [(w.taps, w.stride, w.dilation, w.pads[0], w.size, w.places) for w in ways]
        else:
            long = [way for way in self.slides if way.taps > 1]
            steps = [(w.taps, w.stride if w.places > 1 else 1, w.dilation, w.places) for w in long]
        return self.kind, self.groups, tuple(steps)

    def ordered(self, weights: Any) -> Array:
        """The weights, or an array that broadcasts to them, with the axes of the outputs first."""
        whole, meaning = np.broadcast_to(weights, fixed_shape(self.weights)), self.op.meaning
        if isinstance(meaning, Conv | ConvTranspose):
            return meaning.grouped(whole, fixed_shape(self.data)[self.data_order[-1]])
        return whole.transpose(self.weight_order)

    def matrix(self, weights: Any) -> Array:
        """The same as `ordered`, in the shape (outputs, taps * inputs)."""
        return self.ordered(weights).reshape(self.rows, -1)

    def read(self, data: Array) -> Array:
        """The data that the layer really reads, as (*places, channels): padded, and without skipped
        pixels.
        """
        data = data.transpose(self.data_order)
        if self.kind == "forward" and self.slides:
            steps = [slice(None, None, way.stride if way.taps == 1 else 1) for way in self.slides]
            data = padded(data, self.slides)[:, *steps]
        return data.reshape(*data.shape[: data.ndim - self.data_channels], -1)

    def by_place(self, result: Array) -> Array:
        """A result in the shape (*places, outputs)."""
        return result.transpose(self.result_order).reshape(*self.places, self.rows)

    def native(self, result: Array) -> Array:
        """The inverse of `by_place`."""
        shape = [fixed_shape(self.result)[axis] for axis in self.result_order]
        return result.reshape(shape).transpose(np.argsort(self.result_order))


def _as_floats(array: Array) -> Array:
    return array.astype(np.result_type(array, np.float32), copy=False)


def fixed_shape(ref: Ref) -> tuple[int, ...]:
    """The shape of a tensor whose dims are known to be numbers."""
    return ref.fact.shape  # type: ignore[return-value]


def layers_of(flow: DataFlow, ops: Sequence[Step]) -> list[Layer]:
    return [layer for op in ops if (layer := layer_of(flow, op))]


def layer_of(flow: DataFlow, op: Step) -> Layer | None:
    """A step as a Layer. None unless it has constant weights, and sizes that can be probed."""
    meaning = op.meaning
    if not isinstance(meaning, _LAYERS):
        return None
    if op.site in flow.broken:
        return None
    given = op.operands[:2] if isinstance(meaning, ConvTranspose) else op.operands
    varies = [ref in flow.data for ref in given]
    is_sized = all(ref.fact.size for ref in (*op.operands, *op.results))
    if sorted(varies) != [False, True] or not is_sized or getattr(meaning, "batch_groups", 1) != 1:
        return None
    data, weights = given if varies[0] else given[::-1]
    if not flow.can_probe(data, op.results[0]):
        return None
    if isinstance(meaning, Conv | ConvTranspose):
        return _convolution(flow, op, meaning) if varies[0] else None
    if isinstance(meaning, Gather):
        is_table = varies[1] and not meaning.batch_dims and weights.fact.dtype != "string"
        return _table(flow, op, meaning) if is_table else None
    if data.fact.dtype in INTEGERS and weights.fact.dtype == "int64":
        return None
    letters = meaning.letters(*[len(fixed_shape(ref)) for ref in (*given, op.results[0])])
    ours, theirs, result = letters if varies[0] else (letters[1], letters[0], letters[2])
    long = [letter for letter, size in zip(theirs, fixed_shape(weights)) if size != 1]
    summed = [letter for letter in ours if letter not in result]
    made = [letter for letter in result if letter not in ours]
    is_plain = {*summed} <= {*theirs} and {*long} <= {*summed, *made}
    if not is_plain or len({*ours}) < len(ours) or len({*theirs}) < len(theirs):
        return None
    places = [letter for letter in result if letter in ours]
    idle = [letter for letter in theirs if letter not in (*made, *summed)]
    data_order = [ours.index(letter) for letter in (*places, *summed)]
    result_order = [result.index(letter) for letter in (*places, *made)]
    order = [theirs.index(letter) for letter in (*idle, *made, *summed)]
    return Layer(flow, op, data, weights, data_order, len(summed), result_order, len(made), order)


def _convolution(flow: DataFlow, op: Step, meaning: Conv | ConvTranspose) -> Layer | None:
    if any(gap != 1 for gap in meaning.window.input_dilations):
        return None
    data, weights = op.operands[:2]
    ways = meaning.slides(fixed_shape(op.results[0]), fixed_shape(data), fixed_shape(weights))
    if not all(isinstance(amount, int) for way in ways for amount in way.pads):
        return None
    first, second = map(channels_last_order, (meaning.data, meaning.result_layout))
    if isinstance(meaning, Conv):  # `read` pads its data
        count = prod(fixed_shape(data))
        spans = [max(way.pads[0], 0) + way.size + max(way.tail, 0) for way in ways]
        if not is_affordable([count // prod([way.size for way in ways]), *spans], count):
            return None
    return Layer(flow, op, data, weights, first, 1, second, 1, (), ways)


def _table(flow: DataFlow, op: Step, meaning: Gather) -> Layer:
    table, indices = op.operands
    rank, count = len(fixed_shape(table)), len(fixed_shape(indices))
    axis = meaning.axis % rank
    order = [*range(axis, axis + count), *range(axis), *range(axis + count, rank + count - 1)]
    others = [other for other in range(rank) if other != axis]
    return Layer(flow, op, indices, table, range(count), 0, order, rank - 1, [*others, axis])
