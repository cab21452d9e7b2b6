"""A NodeDef's attributes as plain Python.

Types become dtype names, shapes tuples (None for an unknown size or rank), tensors `Constant`s,
functions their names and bytes `str`. Defaults that the file leaves out are not filled in.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tracer.formats.faults import Faults
from tracer.formats.tensorflow.schema import DTYPES, SCHEMA
from tracer.formats.tensorflow.tensors import constant_of, length_fault, shape_of
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.wire.protobuf import Document, WireError

_MEMO_LIMIT = 256  # bytes; longer attributes are weights, and do not recur


class AttributeReader:
    """Decodes each distinct attribute of a file once."""

    def __init__(self, document: Document, elided: Absent | None = None) -> None:
        self._document, self._elided = document, elided
        self._memo: dict[bytes, tuple[str, Any] | None] = {}
        self._misfits: dict[Constant, tuple[int, int, str]] = {}
        self.faults = Faults()

    def read(self, entries: Iterable[bytes]) -> dict[str, Any]:
        """Raises WireError."""
        attributes, memo = {}, self._memo
        for raw in entries:
            if len(raw) > _MEMO_LIMIT:
                entry = self._entry(raw)
            elif raw in memo:
                entry = memo[raw]
            else:
                entry = memo[raw] = self._entry(raw)
            if entry:
                attributes[entry[0]] = entry[1]
        return attributes

    def check_length(self, name: str, constant: Constant) -> None:
        """Reports a constant from `read` under its node's name, if its length is wrong."""
        if fault := self._misfits.get(constant):
            severity = "error" if fault[2] == "bytes" else "warning"  # spare numbers are dropped
            self.faults.wrong_length(name, constant, *fault, severity)

    def _entry(self, raw: bytes) -> tuple[str, Any] | None:
        entry = self._document.decode("AttrEntry", raw)
        kind = entry.value.WhichOneof("value")
        if kind is None:  # unset, or a generic function's placeholder
            return None
        given = getattr(entry.value, kind)
        if kind != "list":
            return entry.key, self._plain(kind, given)
        fields = given.ListFields()
        return entry.key, [self._plain(f.name, item) for f, items in fields for item in items]

    def _plain(self, kind: str, given: Any) -> Any:
        match kind:
            case "s":
                return given.decode(errors="surrogateescape")
            case "type":
                return DTYPES.get(given)
            case "shape":
                return shape_of(given)
            case "tensor":
                constant = constant_of(self._document, given, self._elided)
                if fault := length_fault(self._document, given, constant):
                    self._misfits[constant] = fault
                return constant
            case "func":
                return given.name
        return given


def decode_node(data: bytes) -> tuple[str, dict[str, Any]]:
    """The op and the attributes of one serialized NodeDef, such as a TFLite Flex op holds."""
    document = Document(SCHEMA, data)
    try:
        node = document.parse("NodeDef")
        attributes = AttributeReader(document).read(node.attr)
    except WireError as error:
        raise InputError(f"a TensorFlow node {error}") from None
    attributes.pop("_output_shapes", None)
    return node.op, attributes
