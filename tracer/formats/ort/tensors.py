"""Reads stored tensors as lazy constants, and the types that the file states for the others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial

from tracer.formats.faults import UNREADABLE, Faults
from tracer.formats.limits import check_rank
from tracer.formats.ort.schema import SLOT
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.types import Declared, DeclaredDim
from tracer.wire.flatbuffer import FlatBufferError
from tracer.wire.flatcolumns import FlatColumns, by_kind, grouped

_TENSOR = 1  # a kind of type
_HOLDERS = {2: ("sequence", "SequenceType.elem_type"), 3: ("map", "MapType.value_type")}
_NUMBER, _NAME = 1, 2  # the kinds of dim
_MOST_HOLDING = 32  # sequences and maps within each other
_IN_CHECKPOINT = Absent("the data that only a checkpoint can keep apart")


def required(tables: FlatColumns, field: str) -> FlatColumns:
    """The table that each of `tables` must have in a field."""
    found = tables.tables(SLOT[field])
    if not all(found.are_given()):
        raise FlatBufferError(f"its {field} is missing")
    return found


def dense_constants(tensors: FlatColumns, faults: Faults) -> list[Constant]:
    columns = zip(
        tensors.scalars(SLOT["Tensor.data_type"], "i"),
        _shapes(tensors, "Tensor.dims"),
        tensors.blobs(SLOT["Tensor.raw_data"]),
        tensors.scalars(SLOT["Tensor.external_data_offset"], "q", -1),
    )
    constants: list[Constant] = []
    for row, (code, shape, data, offset) in enumerate(columns):
        dtype = ONNX_DTYPES.get(code)
        constants.append(constant := Constant(dtype or f"onnx_type_{code}", shape, data or b""))
        if dtype is None or offset >= 0:
            constant.payload = _IN_CHECKPOINT if dtype else UNREADABLE
            continue
        found, wanted, unit = len(data or b""), constant.byte_count, "bytes"
        if dtype == "string":
            texts = tensors.row(row).texts(SLOT["Tensor.string_data"])
            constant.payload, found, wanted, unit = texts, len(texts), constant.size, "strings"
        if found != wanted:
            name = tensors.row(row).text(SLOT["Tensor.name"]) or "value"
            faults.wrong_length(name, constant, found, wanted, unit)
    return constants


def sparse_constants(tensors: FlatColumns, faults: Faults) -> list[Constant]:
    values = dense_constants(required(tensors, "SparseTensor.values"), faults)
    indices = dense_constants(required(tensors, "SparseTensor.indices"), faults)
    return list(map(_sparse, values, indices, _shapes(tensors, "SparseTensor.dims")))


def _sparse(values: Constant, indices: Constant, shape: tuple[int, ...]) -> Constant:
    from tracer.formats.onnx.tensors import densified

    if indices.dtype in ("int8", "int16", "int32"):  # onnxruntime picks the narrowest that fits
        indices = Constant("int64", indices.shape, indices.elements() or UNREADABLE)
    return Constant(values.dtype, shape, partial(densified, values, indices, shape))


def _shapes(tensors: FlatColumns, field: str) -> list[tuple[int, ...]]:
    shapes = tensors.numbers(SLOT[field], "q")
    for shape in dict.fromkeys(shapes):
        check_rank(shape)
        if min(shape, default=0) < 0:
            raise FlatBufferError(f"a tensor has a negative dim: {list(shape)}")
    return shapes


def declared_types(infos: FlatColumns, depth: int = 0) -> list[Declared | None]:
    """The type that each TypeInfo states. Equal types of tensors are one object."""
    inner = infos.tables(SLOT["TypeInfo.value"])
    kinds = infos.where(inner.are_given()).scalars(SLOT["TypeInfo.value_type"], "B")
    return by_kind(inner, kinds, partial(_types_of_kind, depth))


def _types_of_kind(depth: int, kind: int, tables: FlatColumns) -> Sequence[Declared | None]:
    if depth > _MOST_HOLDING or (kind != _TENSOR and kind not in _HOLDERS):
        return [None] * len(tables)
    if kind == _TENSOR:
        return _tensor_types(tables)
    name, field = _HOLDERS[kind]
    held = declared_types(tables.tables(SLOT[field]), depth + 1)
    return [Declared(name, None, (one,) if one else ()) for one in held]


def _tensor_types(tables: FlatColumns) -> list[Declared]:
    dtypes = map(ONNX_DTYPES.get, tables.scalars(SLOT["TensorTypeAndShape.elem_type"], "i"))
    stored = tables.tables(SLOT["TensorTypeAndShape.shape"])
    dims, ranks = stored.nested(SLOT["Shape.dim"])
    each = zip(grouped(_dims(dims.tables(SLOT["Dimension.value"])), ranks), stored.are_given())
    shapes = [tuple(shape) if has_rank else None for shape, has_rank in each]
    return list(map(cache(Declared), dtypes, shapes))


def _dims(tables: FlatColumns) -> list[DeclaredDim]:
    kinds = tables.scalars(SLOT["DimensionValue.dim_type"], "b")
    sizes = tables.scalars(SLOT["DimensionValue.dim_value"], "q")
    names = tables.texts(SLOT["DimensionValue.dim_param"])
    return [
        size if kind == _NUMBER and size >= 0 else name if kind == _NAME and name else None
        for kind, size, name in zip(kinds, sizes, names)
    ]
