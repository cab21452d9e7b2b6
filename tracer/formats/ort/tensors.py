"""Stored tensors as lazy constants, and the types that the file states."""

from __future__ import annotations

from functools import partial

from tracer.formats.faults import UNREADABLE, Faults
from tracer.formats.limits import check_rank
from tracer.formats.ort.schema import SLOT
from tracer.ir.constant import Absent, Constant
from tracer.ir.type_codes import ONNX_DTYPES
from tracer.ir.types import Declared, DeclaredDim
from tracer.wire.flatbuffer import FlatBufferError, FlatTable

_TENSOR, _VALUE, _PARAM = 1, 1, 2
_HOLDERS = {2: ("sequence", "SequenceType.elem_type"), 3: ("map", "MapType.value_type")}
_MOST_HOLDING = 32  # sequences and maps within each other


def needed(table: FlatTable, field: str) -> FlatTable:
    found = table.table(SLOT[field])
    if found is None:
        raise FlatBufferError(f"its {field} is missing")
    return found


def dense(tensor: FlatTable, faults: Faults) -> Constant:
    code, shape = tensor.scalar(SLOT["Tensor.data_type"], "i"), _shape(tensor, "Tensor.dims")
    dtype = ONNX_DTYPES.get(code)
    if dtype is None:
        return Constant(f"onnx_type_{code}", shape, UNREADABLE)
    if tensor.scalar(SLOT["Tensor.external_data_offset"], "q", -1) >= 0:
        return Constant(dtype, shape, Absent("the data that only a checkpoint can keep apart"))
    if dtype == "string":
        texts = tensor.texts(SLOT["Tensor.string_data"])
        constant = Constant(dtype, shape, texts)
        found, wanted, unit = len(texts), constant.size, "strings"
    else:
        constant = Constant(dtype, shape, data := tensor.blob(SLOT["Tensor.raw_data"]))
        found, wanted, unit = len(data), constant.byte_count, "bytes"
    if found != wanted:
        name = tensor.text(SLOT["Tensor.name"]) or "value"
        faults.wrong_length(name, constant, found, wanted, unit)
    return constant


def sparse(tensor: FlatTable, faults: Faults) -> Constant:
    from tracer.formats.onnx.tensors import densified

    shape = _shape(tensor, "SparseTensor.dims")
    values, indices = (
        dense(needed(tensor, f"SparseTensor.{part}"), faults) for part in ("values", "indices")
    )
    if indices.dtype in ("int8", "int16", "int32"):  # onnxruntime picks the narrowest that fits
        indices = Constant("int64", indices.shape, indices.elements() or UNREADABLE)
    return Constant(values.dtype, shape, partial(densified, values, indices, shape))


def _shape(tensor: FlatTable, field: str) -> tuple[int, ...]:
    shape = tensor.numbers(SLOT[field], "q")
    check_rank(shape)
    if min(shape, default=0) < 0:
        raise FlatBufferError(f"a tensor has a negative dim: {list(shape)}")
    return shape


def declared(info: FlatTable | None, depth: int = 0) -> Declared | None:
    """From a TypeInfo."""
    inner = info and info.table(SLOT["TypeInfo.value"])
    if info is None or inner is None or depth > _MOST_HOLDING:
        return None
    kind = info.scalar(SLOT["TypeInfo.value_type"], "B")
    if kind in _HOLDERS:
        name, field = _HOLDERS[kind]
        held = declared(inner.table(SLOT[field]), depth + 1)
        return Declared(name, None, (held,) if held else ())
    if kind != _TENSOR:
        return None
    dtype = ONNX_DTYPES.get(inner.scalar(SLOT["TensorTypeAndShape.elem_type"], "i"))
    shape = inner.table(SLOT["TensorTypeAndShape.shape"])
    return Declared(dtype, tuple(map(_dim, shape.tables(SLOT["Shape.dim"]))) if shape else None)


def _dim(dimension: FlatTable) -> DeclaredDim:
    table = dimension.table(SLOT["Dimension.value"])
    kind = table and table.scalar(SLOT["DimensionValue.dim_type"], "b")
    if table and kind == _VALUE:
        size: int = table.scalar(SLOT["DimensionValue.dim_value"], "q")
        return size if size >= 0 else None
    return (
        table.text(SLOT["DimensionValue.dim_param"]) or None if table and kind == _PARAM else None
    )
