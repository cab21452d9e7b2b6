"""The weights of one side as it stores them, and the ways to read each as a matrix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from math import prod

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracer.analyses.cost import is_opaque
from tracer.analyses.storage import constant_names
from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.pairing.weights import unit_rows
from tracer.compare.steps.constant_values import (
    HALF_FLOAT_STEPS,
    ConstantValue,
    StoredForm,
    is_codebook,
)
from tracer.compare.steps.constants import ConstantEvaluator
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import Matrix
from tracer.compare.steps.slabs import SlabReader, first_rows, slabs_of
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.constant import Blocks, Constant
from tracer.ir.dtypes import FLOATS
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Split
from tracer.meanings.reshaping import Transpose
from tracer.meanings.slicing import Slice
from tracer.steps.record import Ref

_FEWEST_COLUMNS = 4  # with fewer, a factor on each row makes any two matrices alike
_LARGEST_MULTIPLIER = 8
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 9, 61


class StoredWeight(Struct, eq=False, dict=True):
    name: str
    ref: Ref
    constants: ConstantEvaluator
    side: int  # 0 for the source, which is the file of tensors or else BEFORE
    is_packed: bool = False  # each element holds several codes, in a quantiser's own order

    __repr__ = object.__repr__

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ref.fact.sizes

    @cached_property
    def long(self) -> tuple[int, ...]:
        """The shape without its ones."""
        return tuple([size for size in self.shape if size != 1])

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_real(self) -> bool:
        """False for integers, such as a counter, a mask or a table of positions."""
        return self.ref.fact.dtype in FLOATS or self.first_weights.storage is not None

    @cached_property
    def is_idle(self) -> bool:
        """Whether it holds integers, or is all 0 or all 1 and so may have no effect."""
        if not self.is_real:
            return True
        if np.asarray(self.first_weights.array)[0] not in (0, 1):
            return False
        numbers = np.asarray(self.whole().array)
        return not numbers.any() or bool((numbers == 1).all())

    @cached_property
    def first_weights(self) -> ConstantValue:
        """One element, with how it is stored."""
        if self.is_packed:
            return ConstantValue(None)
        if blocks := self._blocks:
            found = _of_blocks(blocks, 0, blocks.length)
        else:
            found = first_rows(self.constants, self.ref) if self.size else ConstantValue(None)
        return found.moved(lambda array: array.flat[:1])

    @property
    def _blocks(self) -> Blocks | None:
        return self.ref.constant.blocks if self.ref.constant else None

    def whole(self) -> ConstantValue:
        """All its numbers, flat. Only for a weight that can be read."""
        if blocks := self._blocks:
            return _of_blocks(blocks, 0, self.size)
        return self.constants[self.ref].moved(np.ravel)

    def slabs(self, axis: int) -> SlabReader | None:
        """A reader of slices along one long axis, if they can be decoded one at a time."""
        if not (blocks := self._blocks):
            own = [place for place, size in enumerate(self.shape) if size != 1][axis]
            return slabs_of(self.constants, self.ref, own)
        row = self.size // self.long[0]
        if axis or row % blocks.length:
            return None
        return SlabReader(lambda start, stop: _of_blocks(blocks, start * row, stop * row))

    @cached_property
    def views(self) -> list[WeightView]:
        """The ways to read it as a matrix, with the output channels of each framework as rows.

        The first is the order of the file. A vector has none.
        """
        axes = tuple(range(len(self.long)))
        if len(axes) < 2:
            return []
        ways = [((axis, *axes[:axis], *axes[axis + 1 :]), 1) for axis in (0, 1, *axes[-2:])]
        if len(axes) > 2:
            # Kernels with their channels last; then heads or experts, which are more rows.
            ways += [((0, *axes[2:], 1), 1), ((1, *axes[2:], 0), 1)]
            ways += [(axes, len(axes) - 1), ((*axes[1:], 0), len(axes) - 1)]
        if len(axes) > 2 and self.long[-1] <= _LARGEST_MULTIPLIER:
            ways += [((*axes[-2:], *axes[:-2]), 2)]  # a depthwise kernel's (channels, multiplier)
        views = [WeightView(self, *way) for way in dict.fromkeys(ways)]
        return [view for view in views if view.columns >= _FEWEST_COLUMNS] or views


class WeightView(Matrix, eq=False, dict=True):
    """A weight's long axes in an `order`, of which the first `row_axes` count the rows."""

    weight: StoredWeight
    order: tuple[int, ...]
    row_axes: int
    picked: Array | None = None  # the rows that it has; None for all in their order

    __repr__ = object.__repr__

    @property
    def rows(self) -> int:
        return self.weight.size // self.columns if self.picked is None else len(self.picked)

    @property
    def columns(self) -> int:
        return prod([self.weight.long[axis] for axis in self.order[self.row_axes :]])

    @property
    def kind(self) -> str:
        return "table"  # whose codes may be scaled later on

    @property
    def first_weights(self) -> ConstantValue:
        return self.weight.first_weights

    def slabs(self) -> SlabReader:
        every, picked = self._every_row(), self.picked
        if picked is None:
            return every
        count = self.weight.size // self.columns

        def read(start: int, stop: int) -> ConstantValue:
            own = picked[start:stop]
            low, high = int(own.min()), int(own.max()) + 1
            low, high = low - low % every.unit, min(high + -high % every.unit, count)
            return every.read(low, high).moved(lambda rows: rows[own - low])

        return SlabReader(read, 1, every.is_across)

    def _every_row(self) -> SlabReader:
        long, order, columns = self.weight.long, self.order, self.columns

        def matrix(known: ConstantValue, shape: tuple[int, ...]) -> ConstantValue:
            return known.moved(lambda a: a.reshape(shape).transpose(order).reshape(-1, columns))

        if (stored := self.weight.slabs(order[0])) is None:
            whole = cache(lambda: matrix(self.weight.whole(), long))
            return SlabReader(lambda start, stop: whole().moved(lambda rows: rows[start:stop]))
        inner = self.weight.size // columns // long[order[0]]  # rows for each index of the axis
        shape = (*long[: order[0]], -1, *long[order[0] + 1 :])

        def read(start: int, stop: int) -> ConstantValue:
            return matrix(stored.read(start // inner, stop // inner), shape)

        return SlabReader(read, stored.unit * inner, stored.is_across)

    def place(self, row: int, column: int) -> tuple[int, ...]:
        """Where the weight has an element of the matrix."""
        long, own = self.weight.long, row if self.picked is None else int(self.picked[row])
        moved = np.unravel_index(own * self.columns + column, [long[axis] for axis in self.order])
        flat = np.ravel_multi_index([moved[at] for at in np.argsort(self.order)], long)
        return tuple(map(int, np.unravel_index(flat, self.weight.shape)))

    def of_rows(self, picked: Array) -> WeightView:
        return replace(self, picked=picked)

    @cached_property
    def few_rows(self) -> Array:
        """Some columns of a few rows, as unit vectors."""
        rows = some_rows(self.rows, _SAMPLED_ROWS)
        slabs, columns = self.of_rows(rows).slabs(), spread_indices(self.columns, _SAMPLED_COLUMNS)
        parts = [np.asarray(slabs.read(at, at + 1).array)[:, columns] for at in range(len(rows))]
        return self._directions(np.concatenate(parts))

    @cached_property
    def all_rows(self) -> Array:
        """The same columns of every row."""
        columns = spread_indices(self.columns, _SAMPLED_COLUMNS)
        return self._directions(self.sample(np.arange(self.rows), columns))

    def _directions(self, rows: Array) -> Array:
        """Rows as unit vectors, without their means, which a zero point moves."""
        rows = np.nan_to_num(rows.real.astype(np.float64), posinf=0, neginf=0)
        rows = rows - rows.mean(1, keepdims=True)
        return unit_rows(np.where(rows.any(1, keepdims=True), rows, 1)).astype(np.float32)


@cache
def some_rows(count: int, most: int) -> Array:
    """A random sample of rows. Even steps could meet only the first row of each head."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _of_blocks(blocks: Blocks, start: int, stop: int) -> ConstantValue:
    """Decodes some GGUF blocks. The step is estimated, since a block's codes reach its largest
    number.
    """
    if (array := blocks.decode(start, stop)) is None:
        return ConstantValue(None)
    peaks = abs(array.reshape(-1, blocks.length)).max(1)
    error = np.repeat(peaks / np.float32(max(2**blocks.bits - 2, 1)), blocks.length)
    return ConstantValue(
        array, StoredForm(blocks.name, blocks.bits), error, HALF_FLOAT_STEPS["float16"]
    )


class WeightList(Struct, eq=False):
    trace: Trace
    weights: list[StoredWeight]
    is_partial: bool  # it may hold more weights, in missing files or within a delegate


def stored_weights(trace: Trace, side: int) -> WeightList:
    """The tensors of a file, or the constants that a model's outputs need."""
    model = trace.model
    if not model.has_graph:
        constants = ConstantEvaluator()
        refs = [ref for visit in trace.main.visits for ref in visit.inputs if ref]
        weights = [StoredWeight(value_name(ref.native), ref, constants, side) for ref in refs]
        _mark_packed(weights)
        return WeightList(trace, weights, bool(model.missing_files) or _has_unread(weights))
    flow = DataFlow(trace)
    read = [*[ref for op in flow.ops for ref in op.operands], *flow.outputs]
    applied = [ref for ref in read if ref not in flow.data]
    names, found = constant_names(trace), {}
    for ref in _stored(flow.constants, applied):
        if source := _source(flow.constants, ref):
            found[ref.constant or ref] = StoredWeight(
                names.get(source, "a constant"), ref, flow.constants, side
            )
    is_partial = flow.lacks_bytes or bool(flow.errors) or any(map(is_opaque, trace.visits()))
    weights = list(found.values())
    return WeightList(trace, weights, is_partial or _has_unread(weights))


def _mark_packed(weights: list[StoredWeight]) -> None:
    """GPTQ, AWQ and MLX pack codes into 32-bit integers, and bitsandbytes into bytes."""
    names = {weight.name for weight in weights}
    for weight in weights:
        is_words = weight.ref.fact.dtype in ("int32", "uint32") and "weight" in weight.name
        weight.is_packed = (is_words and len(weight.long) > 1) or f"{weight.name}.absmax" in names


def _has_unread(weights: list[StoredWeight]) -> bool:
    return any(weight.size and weight.first_weights.array is None for weight in weights)


def _stored(constants: ConstantEvaluator, applied: list[Ref]) -> Iterator[Ref]:
    """What the file holds of these tensors: plain numbers as they lie, and codes decoded."""

    @cache
    def sources(ref: Ref) -> tuple[Ref, ...]:
        if ref.constant or (step := constants.step_of(ref)) is None:
            return ()
        moves = isinstance(step.meaning, Concat | Gather | Slice | Split | Transpose)
        is_decoder = is_codebook(step) or not moves
        if is_decoder and ref.fact.size and first_rows(constants, ref).error is not None:
            return ()
        return tuple(step.operands)

    pending = applied[::-1]
    seen: set[Ref] = set()
    while pending:  # in the order of their use
        if (ref := pending.pop()) not in seen:
            seen.add(ref)
            pending += sources(ref)[::-1]
            yield from [ref] * bool(ref.fact.size and not sources(ref))


def _source(constants: ConstantEvaluator, ref: Ref) -> Constant | None:
    """The constant that has its numbers or its codes. None for what a rule has made up."""
    while not ref.constant and (step := constants.step_of(ref)) and step.operands:
        ref = max(step.operands, key=lambda one: one.fact.size or 0)
    return ref.constant
