"""Decodes attributes and types to plain Python. Equal bytes are decoded once, and then shared."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from tracer.formats.onnx.tensors import TensorReader
from tracer.ir.constant import Constant
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.types import Declared, DeclaredDim
from tracer.wire.protobuf import Document

# The field that holds the value, by AttributeProto.type.
_FIELDS = {
    1: "f",
    2: "i",
    3: "s",
    4: "t",
    5: "g",
    6: "floats",
    7: "ints",
    8: "strings",
    9: "tensors",
    10: "graphs",
    11: "sparse_tensor",
    12: "sparse_tensors",
    13: "tp",
    14: "type_protos",
}
_LITERAL_DTYPES = {"value_float": "float32", "value_int": "int64", "value_string": "string"}


class Reference(Struct, frozen=True):
    """In a function's body: the value that the call gives to its attribute `name`."""

    name: str


class Bodies(Struct, frozen=True):
    """GraphProtos, which can be read only in the scope of their node."""

    graphs: list[Any]
    single: bool


class AttributeDecoder:
    def __init__(self, document: Document, tensors: TensorReader) -> None:
        self._document = document
        self._attributes: dict[bytes, tuple[str, Any]] = {}
        self.incomplete: list[str] = []  # the attributes that state no name or no type
        self._types: dict[bytes, Declared | None] = {}
        self._converters: dict[str, Callable[[Any], Any]] = {
            "s": _text,
            "t": tensors.dense,
            "g": lambda graph: Bodies([graph], single=True),
            "floats": list,
            "ints": list,
            "strings": lambda texts: list(map(_text, texts)),
            "tensors": lambda protos: list(map(tensors.dense, protos)),
            "graphs": lambda graphs: Bodies(list(graphs), single=False),
            "sparse_tensor": tensors.sparse,
            "sparse_tensors": lambda protos: list(map(tensors.sparse, protos)),
            "tp": _declared,
            "type_protos": lambda protos: list(map(_declared, protos)),
        }

    def attribute(self, raw: bytes) -> tuple[str, Any]:
        """The name and the value, which is None if the attribute holds none."""
        found = self._attributes.get(raw)
        if found is None:
            proto = self._document.decode("Attribute", raw)
            found = self._attributes[raw] = proto.name, self._value(proto)
            if not proto.name or not (proto.type or proto.ref_attr_name):
                self.incomplete.append(proto.name)
        return found

    def declared(self, raw: bytes) -> Declared | None:
        if raw not in self._types:
            self._types[raw] = _declared(self._document.decode("Type", raw))
        return self._types[raw]

    def _value(self, proto: Any) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name)
        field = _FIELDS.get(proto.type)
        if field is None:  # the first IR version did not state the type
            present = (descriptor.name for descriptor, _ in proto.ListFields())
            field = next((name for name in present if name in _FIELDS.values()), None)
            if field is None:
                return None
        convert = self._converters.get(field)
        return convert(getattr(proto, field)) if convert else getattr(proto, field)


def literal(attributes: Mapping[str, Any]) -> Constant | None:
    """The tensor that a Constant node holds, whichever attribute spells it."""
    for name, value in attributes.items():
        if type(value) is Constant:
            return value
        dtype = _LITERAL_DTYPES.get(name.removesuffix("s"))
        elements = value if type(value) is list else [value]
        kind = {"float32": float, "int64": int, "string": str}.get(dtype or "")
        if dtype and all(type(element) is kind for element in elements):
            return Constant(dtype, (len(value),) if type(value) is list else (), elements)
    return None


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")


def _declared(proto: Any) -> Declared | None:
    kind = proto.WhichOneof("value")
    if kind is None:
        return None
    inner = getattr(proto, kind)
    if kind.endswith("tensor_type"):
        shape = tuple(map(_dim, inner.shape.dim)) if inner.HasField("shape") else None
        return Declared(ONNX_DTYPES.get(inner.elem_type), shape)
    held = _declared(inner.value_type if kind == "map_type" else inner.elem_type)
    return Declared(kind.removesuffix("_type"), None, (held,) if held else ())


def _dim(proto: Any) -> DeclaredDim:
    # Paddle and others write -1 for a dynamic dim.
    if proto.HasField("dim_value") and proto.dim_value >= 0:
        return int(proto.dim_value)
    return proto.dim_param or None
