"""Cuts arrays into samples of the shapes that a model takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from math import prod
from typing import NamedTuple

import numpy as np

from tracer.dims import Dim
from tracer.engine.naming import by_name, value_name, value_named
from tracer.facts.fact import Shape
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.meanings.meaning import Array
from tracer.running.data.arrays import ArrayGroup, LazyArray, Sizes

_OF_BATCH = re.compile(r"batch|^[bn]$", re.IGNORECASE)
_OF_TIME = re.compile(r"seq|time|len|frame|step|^t$", re.IGNORECASE)


class CallInputs(NamedTuple):
    """The user's inputs for one call."""

    name: str
    arrays: Mapping[str, Array]  # by the inputs' ids
    filler: int = 0  # rows at the end of a fixed batch, which repeat the last true one
    rows: int = 1  # the true ones


class _CutArray(NamedTuple):
    value: Value
    stack: LazyArray
    shape: Sizes  # of a piece: a row of the batch, or else the whole input
    pieces: int


class SampleCutter:
    """Cuts the user's arrays into rows, and puts the rows into batches.

    `shapes` has every input that may be given, and `needed` those without a default. If the batch
    size is free, a call gets one row with `splits`, and otherwise all the rows of an array.
    """

    def __init__(
        self, shapes: Mapping[Value, Shape | None], needed: Sequence[Value], splits: bool
    ) -> None:
        self.shapes, self.needed, self._names = shapes, needed, by_name(list(shapes))
        self.batch, self._batched = _batch({one: shapes[one] for one in needed}, splits)

    def rows(self, group: ArrayGroup) -> int:
        """The number of rows in a group. Raises InputError if the group does not fit the model."""
        return sum(self._count(name, cuts) for name, cuts in self._parts(group))

    def samples(self, groups: Iterable[ArrayGroup]) -> Iterator[CallInputs]:
        rows = (row for group in groups for part in self._parts(group) for row in self._rows(*part))
        while batch := list(islice(rows, self.batch)):
            filler, name = self.batch - len(batch), batch[0].name
            arrays = dict(batch[0].arrays)
            for key in self._batched.intersection(arrays):
                parts = [row.arrays.get(key) for row in (*batch, *batch[-1:] * filler)]
                alike = [one for one in parts if one is not None and one.shape == arrays[key].shape]
                if len(alike) < len(parts):
                    cause = f"do not have one shape, and the model takes a batch of {self.batch}"
                    raise InputError(f"{name} and the samples after it {cause}")
                arrays[key] = np.stack(alike) if self.batch > 1 else alike[0][np.newaxis]
            yield CallInputs(name, arrays, filler, len(batch))

    def _rows(self, name: str, cuts: Sequence[_CutArray]) -> Iterator[CallInputs]:
        count = self._count(name, cuts)
        columns = {cut.value.id: self._column(cut) for cut in cuts}
        for index in range(count):
            arrays = {key: next(column) for key, column in columns.items()}
            yield CallInputs(f"{name}[{index}]" if count > 1 else name, arrays)

    def _column(self, cut: _CutArray) -> Iterator[Array]:
        """One input's array for each row. If it has only one piece, every row gets that."""
        for piece in cut.stack.pieces(cut.shape, cut.pieces):
            yield from repeat(piece) if cut.pieces == 1 else repeat(piece, self._rows_in_piece(cut))

    def _rows_in_piece(self, cut: _CutArray) -> int:
        return 1 if cut.value.id in self._batched else self.batch

    def _count(self, name: str, cuts: Sequence[_CutArray]) -> int:
        counts = {cut.pieces * self._rows_in_piece(cut): cut for cut in cuts if cut.pieces != 1}
        if 0 in counts:
            raise InputError(f"{name} has no samples for {value_name(counts[0].value)}")
        if len(counts) > 1:
            one, other, *_ = (
                f"{cut.pieces} for {value_name(cut.value)}" for cut in counts.values()
            )
            raise InputError(f"{name} has unequal numbers of samples: {one}, and {other}")
        return next(iter(counts), min(map(self._rows_in_piece, cuts)))

    def _parts(self, group: ArrayGroup) -> Iterator[tuple[str, list[_CutArray]]]:
        """Matches a group's arrays to the inputs.

        That gives one part, unless the model has one input and several arrays fit it.
        """
        name, stacks = group
        known = {self._names[key]: stack for key, stack in stacks.items() if key in self._names}
        if len(self.needed) == 1 and not known:
            value = self.needed[0]
            fit = {key: one for key, one in stacks.items() if self._piece(value, one) is not None}
            for key, stack in (fit or stacks).items():
                yield f"{name}[{key}]" if len(fit) > 1 else name, self._cuts(name, {value: stack})
            return
        if list(stacks) == [f"arr_{at}" for at in range(len(stacks))] and not known:
            known = dict(zip(self.needed, stacks.values()))  # np.savez was given no names
        elif not known.keys() >= set(self.needed):  # then a stray name may be a misspelling
            try:
                known = {value_named(key, self.shapes, "input"): one for key, one in stacks.items()}
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        if not known:
            raise InputError(f"{name} has nothing for the model's inputs")
        yield name, self._cuts(name, known)

    def _cuts(self, name: str, stacks: Mapping[Value, LazyArray]) -> list[_CutArray]:
        cuts: list[_CutArray] = []
        sizes: dict[Dim, tuple[int, Value]] = {}
        for value, stack in stacks.items():
            stated, shape = self.shapes[value] or (), self._piece(value, stack)
            has = f"{name} has {list(stack.shape)} for {value_name(value)}"
            if shape is None:
                raise InputError(f"{has}, which takes [{', '.join(map(str, stated))}]")
            for dim, size in zip(stated[::-1], shape[::-1]):
                first, other = sizes.setdefault(dim, (size, value))
                if first != size:
                    raise InputError(f"{has}, though {dim} is {first} for {value_name(other)}")
            count = prod(stack.shape[: len(stack.shape) - len(shape)])
            cuts.append(_CutArray(value, stack, shape, count))
        return cuts

    def _piece(self, value: Value, stack: LazyArray) -> Sizes | None:
        """The shape of one piece of an array, or None if the array does not fit the input.

        It may lack the batch axis, or have one more axis in front that counts samples.
        """
        if (stated := self.shapes[value]) is None:
            return stack.shape
        own = stated[1:] if value.id in self._batched else stated
        if not len(own) <= len(stack.shape) <= len(stated) + 1:
            return None
        shape = stack.shape[len(stack.shape) - len(own) :]
        return None if any(isinstance(a, int) and a != b for a, b in zip(own, shape)) else shape


def _batch(shapes: Mapping[Value, Shape | None], splits: bool) -> tuple[int, set[str]]:
    """The rows of one call, and the ids of the inputs whose first axis counts them."""
    tables = [shape for shape in shapes.values() if shape and len(shape) > 1]
    if not tables or not _has_batch(tables[0]):
        return 1, set()
    if isinstance(size := tables[0][0], int):
        return size or 1, {value.id for value, one in shapes.items() if one and one[0] == size}
    # A matrix without the batch in front, such as a graph's edges, may tie the rows together.
    if not splits or any(isinstance(shape[0], int) and shape[0] != 1 for shape in tables):
        return 1, set()
    free = {value: one for value, one in shapes.items() if one and not isinstance(one[0], int)}
    return 1, {value.id for value, one in free.items() if len(one) > 1 or _is_batch(one[0], size)}


def _has_batch(shape: Shape) -> bool:
    is_lone_image = len(shape) == 3 and shape[0] != 1 and 3 in (shape[0], shape[2])
    return bool(_OF_BATCH.search(str(shape[0]))) or not (
        is_lone_image or _OF_TIME.search(str(shape[0]))
    )


def _is_batch(dim: Dim, batch: Dim) -> bool:
    """Whether a vector's only axis is the batch. It might also count tokens."""
    return dim == batch or "batch" in str(dim).lower()
