"""Reads a method's table of values: the tensors, numbers and lists that instructions refer to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from math import prod
from typing import Any

from msgspec import Struct

from tracer.formats.executorch.schema import DTYPES, SLOT, VALUE_KINDS
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.torch.weights import strided
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Value
from tracer.ir.types import Declared, Interval
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns, by_kind

# By kind: the type code of a number, its default, and its element type.
_SCALARS = {"Int": ("q", 0, "int64"), "Bool": ("?", False, "bool"), "Double": ("d", 0.0, "float64")}
_ITEMS = {"IntList": "q", "DoubleList": "d", "BoolList": "?"}
_ITEMS |= {"TensorList": "i", "OptionalTensorList": "i"}
_EXTERNAL = 1  # the location of a constant that is in a .ptd file


class ValueEntry(Struct):
    """One row of the table. Instructions write to it, so it may hold several tensors in turn."""

    kind: str  # one of VALUE_KINDS
    content: Any = None  # a number, text or list; the items of some lists are indices of entries
    declared: Declared | None = None
    constant: Constant | None = None
    name: str | None = None
    # Planned memory: the arena, the offset, and the type and count of the elements.
    place: tuple[Any, ...] | None = None
    initial: Constant | None = None  # what that memory is filled with when the method is loaded
    order: list[int] | None = None  # its axes from the outermost in memory, unless that is 0, 1 ...

    def value(self, index: int) -> Value:
        return Value(str(index), self.declared, self.constant, self.name)


def read_entries(values: FlatColumns, storage: SegmentStorage) -> list[ValueEntry]:
    tables = values.tables(SLOT["EValue.val"])
    codes = values.where(tables.are_given()).scalars(SLOT["EValue.val_type"], "B")
    return by_kind(tables, codes, partial(_entries_of_kind, storage))


def entry_of(value: FlatTable, storage: SegmentStorage) -> ValueEntry:
    return read_entries(FlatColumns.one(value), storage)[0]


def _entries_of_kind(
    storage: SegmentStorage, number: int, tables: FlatColumns
) -> Iterable[ValueEntry]:
    kind = checked_item(["Null", *VALUE_KINDS], number, "value kind")
    if kind == "Tensor":
        return _tensor_entries(tables, storage)
    if kind in _SCALARS:
        code, default, dtype = _SCALARS[kind]
        declared = Declared(dtype, ())
        return [ValueEntry(kind, one, declared) for one in tables.scalars(0, code, default)]
    if kind in _ITEMS:
        return [ValueEntry(kind, list(items)) for items in tables.numbers(0, _ITEMS[kind])]
    if kind == "String":
        return [ValueEntry(kind, text) for text in tables.texts(0)]
    return [ValueEntry("Null")] * len(tables)


def _tensor_entries(tables: FlatColumns, storage: SegmentStorage) -> Iterator[ValueEntry]:
    dtypes = list(map(DTYPES.get, tables.scalars(SLOT["Tensor.scalar_type"], "b")))
    shapes = tables.numbers(SLOT["Tensor.sizes"], "i")
    types = map(
        cache(_declared), dtypes, shapes, tables.scalars(SLOT["Tensor.shape_dynamism"], "b")
    )
    orders = tables.numbers(SLOT["Tensor.dim_order"], "B")
    unusual = {order: list(order) for order in set(orders) if list(order) != sorted(order)}
    memory = tables.tables(SLOT["Tensor.allocation_info"])
    addresses = zip(*[memory.scalars(slot, "I") for slot in range(3)])
    extra = tables.tables(SLOT["Tensor.extra_tensor_info"])
    names = extra.texts(SLOT["ExtraTensorInfo.fully_qualified_name"])
    locations = extra.scalars(SLOT["ExtraTensorInfo.location"], "b")
    segments = extra.scalars(SLOT["ExtraTensorInfo.mutable_data_segments_idx"], "Q")
    indices, are_planned = tables.scalars(SLOT["Tensor.data_buffer_idx"], "I"), memory.are_given()
    for row, (declared, address) in enumerate(zip(types, addresses)):
        dtype, sizes, order, index = dtypes[row], shapes[row], orders[row], indices[row]
        entry = ValueEntry("Tensor", None, declared, None, names[row] or None)
        entry.order = unusual.get(order)
        if are_planned[row]:
            entry.place = (*address, dtype, prod(sizes))
            if dtype and index:
                entry.initial = _laid_out(
                    storage.mutable(segments[row], index), dtype, sizes, order
                )
        elif dtype and (index or locations[row] == _EXTERNAL):
            is_external = locations[row] == _EXTERNAL
            data = storage.external(names[row]) if is_external else storage.stored(index)
            entry.constant = _laid_out(data, dtype, sizes, order)
            if entry.constant is None:
                storage.missing_count += 1
                entry.constant = Constant(dtype, sizes, Absent("the program's constants"))
        yield entry


@cache
def shapeless(dtype: str | None) -> Declared:
    """A type with no shape. It is one object, so that the engine sees which nodes are alike."""
    return Declared(dtype, None)


def _declared(dtype: str | None, sizes: tuple[int, ...], dynamism: int) -> Declared:
    if min(sizes, default=0) < 0 or len(sizes) > 64:
        raise FlatBufferError(f"a tensor has the sizes {list(sizes[:64])}")
    if not dynamism:
        return Declared(dtype, sizes)
    # The sizes are upper bounds, and the file does not say which of them vary.
    return Declared(dtype, tuple([size if size <= 1 else Interval(0, size) for size in sizes]))


def _laid_out(
    data: memoryview, dtype: str, sizes: tuple[int, ...], order: Sequence[int]
) -> Constant | None:
    """The constant at the start of `data`. `order` lists its axes from the outermost in memory."""
    order = order or range(len(sizes))
    if sorted(order) != list(range(len(sizes))):
        raise FlatBufferError(f"{list(order)} is no order for {len(sizes)} axes")
    strides, stride = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * sizes[axis]
    return strided(data, dtype, sizes, strides)
