"""Reads an XNNPACK graph's tensors: types, scales, and weights that stay in the file."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from math import prod
from typing import Any, NamedTuple

from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.values import shapeless
from tracer.formats.executorch.xnnpack.schema import DTYPES, QUANTIZATIONS, SLOT, TABLES, NewerError
from tracer.formats.limits import check_rank
from tracer.ir.constant import Absent, Coding, Constant
from tracer.ir.graph import Value
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item

_PLAIN, _QUANTIZED = 1, 2
_INT4_ZERO_POINT = 8  # 4-bit codes are stored with half of their range added
_MISSING = Absent("the program's constants")


class XnnTensor(NamedTuple):
    value: Value
    id: int
    place: int  # among the arguments of the delegate's call, if `flags` make it one
    flags: int
    # For an activation: its scale and zero point, or how many last axes each run finds them over.
    coding: tuple[float, int] | int | None


def known_table(table: FlatTable | None, kind: str, count: int = 0) -> FlatTable:
    """Checks that a table is there, and has no field that our schema lacks (or past `count`)."""
    if table is None:
        raise FlatBufferError(f"one of its {kind} tables is missing")
    if table.has_more_than(count or len(TABLES[kind].split())):
        raise NewerError(f"a field of {kind}")
    return table


class XnnTensorReader:
    def __init__(
        self, graph: FlatTable, data: memoryview, storage: SegmentStorage, prefix: str
    ) -> None:
        """`data` is the bytes after the graph. Older programs keep the weights there."""
        self._data, self._storage, self._prefix = data, storage, prefix
        self._entries = graph.tables(SLOT["XNNGraph.constant_data"])
        self._buffers = graph.tables(SLOT["XNNGraph.constant_buffer"])

    def read(self, stored: FlatTable) -> XnnTensor:
        kind = stored.scalar(SLOT["XValue.xvalue_union_type"], "B")
        table, scheme, scales = stored.table(SLOT["XValue.xvalue_union"]), "", None
        if kind == _QUANTIZED:
            outer = known_table(table, "XNNQuantizedTensorValue")
            code = outer.scalar(SLOT["XNNQuantizedTensorValue.quant_params_type"], "B")
            if not 0 < code <= len(QUANTIZATIONS):
                raise NewerError(f"the kind of quantisation {code}")
            scheme = QUANTIZATIONS[code - 1]
            scales = known_table(outer.table(SLOT["XNNQuantizedTensorValue.quant_params"]), scheme)
            table = outer.table(SLOT["XNNQuantizedTensorValue.tensor_value"])
        elif kind != _PLAIN:
            raise NewerError(f"the kind of tensor {kind}")
        table = known_table(table, "XNNTensorValue")
        code = table.scalar(SLOT["XNNTensorValue.datatype"], "h")
        if code not in DTYPES:
            raise NewerError(f"the element type {code}")
        index, place, flags, number = (
            table.scalar(SLOT[f"XNNTensorValue.{field}"], "I")
            for field in ("constant_buffer_idx", "external_id", "flags", "id_out")
        )
        value, coding = Value(f"{self._prefix}{number}"), None
        if index:
            shape = table.numbers(SLOT["XNNTensorValue.dims"], "I")
            check_rank(shape)
            factors = self._coding(scheme, scales, DTYPES[code], shape) if scales else None
            value.constant = self._constant(index, DTYPES[code], shape, factors)
        elif scales and scheme == "PerTokenDynamicQuant":
            coding = scales.scalar(SLOT["PerTokenDynamicQuant.num_nonbatch_dims"], "i")
        elif scales and scheme != "PerTensorQuant":
            raise NewerError("a computed tensor with a scale for each channel")
        else:  # XNNPACK works the sizes out again on each run, whatever is stored
            value.declared, coding = shapeless(DTYPES[code]), scales and _per_tensor(scales)
        return XnnTensor(value, number, place, flags, coding)

    def _coding(self, scheme: str, table: FlatTable, dtype: str, shape: tuple[int, ...]) -> Coding:
        block = [0] * len(shape)
        if scheme == "PerTensorQuant":
            scale, zero = _per_tensor(table)
            return Coding(tuple(block), self._number("float32", scale), self._number("int32", zero))
        if scheme == "PerTokenDynamicQuant":
            raise FlatBufferError("a constant has no scale")
        axis, kind = table.scalar(SLOT[f"{scheme}.channel_dim"], "i"), "float32"
        counts: tuple[int, ...] = (checked_item(shape, axis, "axis"),)
        block[axis] = 1
        if scheme == "PerChannelGroupQuant":
            size = table.scalar(SLOT["PerChannelGroupQuant.group_size"], "i")
            if len(shape) != 2 or axis or size < 1 or shape[1] % size:
                raise FlatBufferError(f"weights of {list(shape)} have groups of {size}")
            if table.has(SLOT["PerChannelGroupQuant.scale_bf16"]):
                raise NewerError("a retired form of scales")
            block[1], counts, kind = size, (shape[0], shape[1] // size), "bfloat16"
        if index := table.scalar(SLOT[f"{scheme}.scale_buffer_idx"], "I"):
            scales = self._constant(index, kind, counts)
        else:
            scales = Constant(
                "float32", counts, numbers := table.numbers(SLOT[f"{scheme}.scale"], "f")
            )
            if len(numbers) != scales.size:
                raise FlatBufferError(f"weights of {list(shape)} have {len(numbers)} scales")
        return Coding(
            tuple(block), scales, self._number("int32", _INT4_ZERO_POINT * (dtype == "uint4"))
        )

    def _number(self, dtype: str, number: float) -> Constant:
        return self._storage.shared.setdefault((dtype, number), Constant(dtype, (), [number]))

    def _constant(
        self, index: int, dtype: str, shape: tuple[int, ...], coding: Coding | None = None
    ) -> Constant:
        """Named data is stored once, however many tensors and delegates read it."""
        name, data = self._bytes(index)
        key: Hashable = name or (self._prefix, index), dtype, shape, coding
        if key not in self._storage.shared:
            constant = self._storage.shared[key] = Constant(dtype, shape, _MISSING, coding=coding)
            is_padded = dtype == "uint4" and len(shape) == 2 and shape[1] % 2
            size = (prod(shape) + shape[0]) // 2 if is_padded else constant.byte_count
            if data is None:
                self._storage.missing_count += 1
            elif len(data) < size:
                raise FlatBufferError(f"{dtype} weights of {list(shape)} have {len(data):,} bytes")
            else:
                constant.payload = (
                    partial(_unpadded, data[:size], shape) if is_padded else data[:size]
                )
        return self._storage.shared[key]

    def _bytes(self, index: int) -> tuple[str, memoryview | None]:
        if not self._entries:
            return "", checked_item(self._buffers, index, "constant").blob(SLOT["Buffer.storage"])
        entry = known_table(checked_item(self._entries, index, "constant"), "ConstantDataOffset")
        if name := entry.text(SLOT["ConstantDataOffset.named_key"]):
            return name, self._storage.named(name)
        return "", self._data[entry.scalar(SLOT["ConstantDataOffset.offset"], "Q") :]


def _per_tensor(table: FlatTable) -> tuple[Any, Any]:
    scale = table.scalar(SLOT["PerTensorQuant.scale"], "f", 0.0)
    return scale, table.scalar(SLOT["PerTensorQuant.zero_point"], "i")


def _unpadded(data: memoryview, shape: tuple[int, ...]) -> bytes:
    """Takes out the padding that fills each odd row of 4-bit codes up to whole bytes."""
    import numpy as np

    rows = np.frombuffer(data, np.uint8).reshape(shape[0], shape[1] // 2 + 1)
    bits = np.unpackbits(rows, 1, 4 * shape[1], "little")
    return np.packbits(bits, bitorder="little").tobytes()
