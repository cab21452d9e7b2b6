"""A plan's table of values. Instructions write to it, so one index can hold several tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tracer.formats.executorch.schema import DTYPES, SLOT, VALUE_KINDS
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.torch.weights import strided
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Value
from tracer.ir.types import Declared, Interval
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, listed

_SCALARS = {"Int": ("q", "int64"), "Bool": ("?", "bool"), "Double": ("d", "float64")}
_ITEMS = {"IntList": "q", "DoubleList": "d", "BoolList": "?"}
_ITEMS |= {"TensorList": "i", "OptionalTensorList": "i"}
_EXTERNAL = 1


@dataclass(slots=True)
class ValueEntry:
    kind: str  # one of VALUE_KINDS
    content: Any = None  # a number, text or list; the items of some lists are indices of entries
    declared: Declared | None = None
    constant: Constant | None = None
    name: str | None = None
    # Planned memory: the arena, the offset, and the type and count of the elements.
    place: tuple[Any, ...] | None = None
    initial: Constant | None = None  # what that memory is filled with when the method is loaded
    order: list[int] | None = (
        None  # its axes from the outermost in memory, if not as they are listed
    )

    def value(self, index: int) -> Value:
        return Value(str(index), self.declared, self.constant, self.name)


def entry_of(stored: FlatTable, storage: SegmentStorage) -> ValueEntry:
    kind = listed(["Null", *VALUE_KINDS], stored.scalar(SLOT["EValue.val_type"], "B"), "value kind")
    table = stored.table(SLOT["EValue.val"])
    if table is None or kind == "Null":
        return ValueEntry("Null")
    if kind in _SCALARS:
        code, dtype = _SCALARS[kind]
        zero = {"Int": 0, "Bool": False, "Double": 0.0}[kind]
        return ValueEntry(kind, table.scalar(0, code, zero), Declared(dtype, ()))
    if kind in _ITEMS:
        return ValueEntry(kind, list(table.numbers(0, _ITEMS[kind])))
    return ValueEntry(kind, table.text(0)) if kind == "String" else _tensor(table, storage)


def _tensor(table: FlatTable, storage: SegmentStorage) -> ValueEntry:
    dtype = DTYPES.get(table.scalar(SLOT["Tensor.scalar_type"], "b"))
    sizes = table.numbers(SLOT["Tensor.sizes"], "i")
    if min(sizes, default=0) < 0 or len(sizes) > 64:
        raise FlatBufferError(f"a tensor has the sizes {list(sizes[:64])}")
    entry = ValueEntry("Tensor", declared=Declared(dtype, sizes))
    if table.scalar(SLOT["Tensor.shape_dynamism"], "b"):
        # The sizes are upper bounds, and the file does not say which of them vary.
        shape = tuple([size if size <= 1 else Interval(0, size) for size in sizes])
        entry.declared = Declared(dtype, shape)
    if (order := list(table.numbers(SLOT["Tensor.dim_order"], "B"))) != sorted(order):
        entry.order = order
    extra = table.table(SLOT["Tensor.extra_tensor_info"])
    entry.name = (extra and extra.text(SLOT["ExtraTensorInfo.fully_qualified_name"])) or None
    is_external = extra and extra.scalar(SLOT["ExtraTensorInfo.location"], "b") == _EXTERNAL
    index = table.scalar(SLOT["Tensor.data_buffer_idx"], "I")
    if memory := table.table(SLOT["Tensor.allocation_info"]):
        entry.place = (*[memory.scalar(slot, "I") for slot in range(3)], dtype, prod(sizes))
        if dtype and index:
            segment = extra and extra.scalar(SLOT["ExtraTensorInfo.mutable_data_segments_idx"], "Q")
            entry.initial = _laid_out(storage.mutable(segment or 0, index), table, dtype, sizes)
    elif dtype and (index or is_external):
        data = storage.external(entry.name or "") if is_external else storage.stored(index)
        entry.constant = _laid_out(data, table, dtype, sizes)
        if entry.constant is None:
            storage.lacking += 1
            entry.constant = Constant(dtype, sizes, Absent("the program's constants"))
    return entry


def _laid_out(
    data: memoryview, table: FlatTable, dtype: str, sizes: tuple[int, ...]
) -> Constant | None:
    order = table.numbers(SLOT["Tensor.dim_order"], "B") or range(len(sizes))
    return strided(data, dtype, sizes, _strides(sizes, order))


def _strides(sizes: Sequence[int], order: Sequence[int]) -> list[int]:
    """`order` lists the axes from the outermost in memory."""
    if sorted(order) != list(range(len(sizes))):
        raise FlatBufferError(f"{list(order)} is no order for {len(sizes)} axes")
    strides, stride = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * sizes[axis]
    return strides
