"""The types and the constants of MIL, the language of an ML Program."""

from __future__ import annotations

import mmap
import struct
from functools import partial
from typing import Any

from tracer.formats.faults import UNREADABLE, Faults
from tracer.formats.limits import check_rank
from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.types import Declared
from tracer.wire.paging import Pages
from tracer.wire.protobuf import Document, WireError

_HEADER = struct.Struct("<IIQQ40x")  # sentinel, type, size in bytes, where the data starts
_SENTINEL = 0xDEADBEEF
DTYPES = {
    1: "bool",
    2: "string",
    10: "float16",
    11: "float32",
    12: "float64",
    13: "bfloat16",
    21: "int8",
    22: "int16",
    23: "int32",
    24: "int64",
    25: "int4",
    31: "uint8",
    32: "uint16",
    33: "uint32",
    34: "uint64",
    35: "uint4",
    36: "uint2",
    37: "uint1",
    38: "uint6",
    39: "uint3",
    40: "float8_e4m3fn",
    41: "float8_e5m2",
}


class BlobFiles:
    """The weight files of an ML Program, in which a 64-byte header stands before each tensor."""

    def __init__(self, files: WeightFiles) -> None:
        self._files = files
        self._pages: dict[str, Pages] = {}

    def stored(self, path: str, offset: int) -> memoryview | Absent:
        """The bytes that the header at `offset` describes."""
        name = path.removeprefix("@model_path/")
        data = self._files.reaching(name, offset + _HEADER.size)
        if isinstance(data, Absent):
            return data
        sentinel, _, size, start = _HEADER.unpack_from(data, offset)
        if isinstance(data.obj, mmap.mmap):  # touching a header maps the weights around it
            self._pages.setdefault(name, Pages(data.obj)).passed(offset)
        if sentinel != _SENTINEL:
            self._files.faults[name] = "is damaged, or is another model's"
            return Absent(name)
        data = self._files.reaching(name, start + size)
        return data if isinstance(data, Absent) else data[start : start + size]


class MilValueReader:
    """Decodes MIL's types and constants, whether they are in the program or in a weight file."""

    def __init__(self, document: Document, files: WeightFiles) -> None:
        self._document, self._blobs = document, BlobFiles(files)
        self._types: dict[bytes, Declared] = {}
        self.faults = Faults()

    def declared(self, raw: bytes) -> Declared:
        if raw not in self._types:
            self._types[raw] = _declared(self._document.decode("Type", raw))
        return self._types[raw]

    def constant(self, name: str, value: Any) -> Constant:
        """A value as a constant. A list of scalars, such as class labels, becomes a vector."""
        declared = self.declared(value.type)
        if declared.dtype == "sequence":
            items = [self.constant(name, item) for item in value.immediateValue.list.values]
            elements = [one for item in items if item.size == 1 for one in item.elements() or ()]
            return Constant(declared.held[0].dtype or "string", (len(elements),), elements)
        dtype = declared.dtype or "unknown"
        shape = tuple([size for size in declared.shape or () if isinstance(size, int)])
        if declared.shape is not None and shape != declared.shape:
            raise WireError("is damaged: it holds a constant whose shape is not fixed")
        check_rank(shape)
        constant = Constant(dtype, shape, UNREADABLE)
        if value.HasField("blobFileValue"):
            place = value.blobFileValue
            constant.payload = data = self._blobs.stored(place.fileName, place.offset)
            if isinstance(data, memoryview) and constant.byte_count not in (0, len(data)):
                self.faults.wrong_length(name, constant, len(data), constant.byte_count, "bytes")
        else:
            constant.payload = partial(self._immediate, value.immediateValue.tensor, constant.size)
            self._check_length(name, value.immediateValue.tensor, constant)
        return constant

    def _check_length(self, name: str, tensor: Any, constant: Constant) -> None:
        """Reports a tensor inside the program whose data does not fit its shape."""
        if (kind := tensor.WhichOneof("kind")) is None:
            return
        holder = getattr(tensor, kind)
        found, wanted, unit = len(holder.values), constant.size, "elements"
        if kind in ("bytes", "floats") and holder.skimmed:
            found = self._document.skimmed_lengths(holder).get("values", 0)
            found //= 4 if kind == "floats" else 1
        if kind == "bytes":
            wanted, unit = constant.byte_count, "bytes"
        if found != wanted:
            self.faults.wrong_length(name, constant, found, wanted, unit)

    def _immediate(self, tensor: Any, size: int) -> Payload:
        kind = tensor.WhichOneof("kind")
        if kind is None:
            return UNREADABLE
        holder = getattr(tensor, kind)
        try:
            if kind == "bytes":
                return self._document.payload(holder, "values")
            elements = list((self._document.whole(holder) if kind == "floats" else holder).values)
        except WireError:
            return UNREADABLE
        return elements if len(elements) == size else UNREADABLE


def _declared(stated: Any) -> Declared:
    match stated.WhichOneof("kind"):
        case "tensorType":
            tensor = stated.tensorType
            sizes = tensor.dimensions
            shape = tuple(
                [one.constant.size if one.HasField("constant") else None for one in sizes]
            )
            is_ranked = tensor.rank == len(shape) and not any(n.unknown.variadic for n in sizes)
            return Declared(DTYPES.get(tensor.dataType), shape if is_ranked else None)
        case "stateType":  # shown as the tensor that it holds
            return _declared(stated.stateType.wrappedType)
        case "listType":
            return Declared("sequence", None, (_declared(stated.listType.type),))
        case "dictionaryType":
            return Declared("map", None, (_declared(stated.dictionaryType.valueType),))
        case "tupleType":
            return Declared("tuple", None, tuple(map(_declared, stated.tupleType.types)))
    return Declared(None, None)
