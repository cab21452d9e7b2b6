"""A NodeDef's attributes as plain Python.

Types become dtype names, shapes tuples (None for an unknown size or rank), tensors `Constant`s,
functions their names and bytes `str`. Defaults that the file leaves out are not filled in.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tracer.formats.faults import Faults
from tracer.formats.sharing import AttributePool
from tracer.formats.tensorflow.schema import DTYPES, SCHEMA
from tracer.formats.tensorflow.tensors import constant_of, length_fault, shape_of
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.types import Declared
from tracer.wire.protobuf import Document, WireError

_MEMO_LIMIT = 256  # bytes; longer attributes are weights, and do not recur


class NodeAttributes(NamedTuple):
    settings: dict[str, Any]  # shared by like nodes
    stored_types: list[Declared]  # of the results, from `_output_shapes`
    value: Any  # of a constant


class AttributeReader:
    """Decodes each distinct attribute of a file once."""

    def __init__(self, document: Document, elided: Absent | None = None) -> None:
        self._document, self._elided = document, elided
        self._memo: dict[bytes, tuple[str, Any] | None] = {}
        self._wrong_lengths: dict[Constant, tuple[int, int, str]] = {}
        self._by_entries: dict[tuple[bytes, ...], NodeAttributes] = {}
        self._pool = AttributePool()
        self.faults = Faults()

    def of_node(self, entries: Iterable[bytes], is_constant: bool) -> NodeAttributes:
        """As `read`, split into parts, and shared between like nodes. Raises WireError."""
        key = tuple(entries)
        if is_constant or (found := self._by_entries.get(key)) is None:
            stated = self.read(key)
            shapes = declared_shapes(stated.pop("_output_shapes", None))
            value = stated.pop("value", None) if is_constant else None
            # The attributes are a map, which TensorFlow writes in another order for each node.
            settings = self._pool.shared(dict(sorted(stated.items())))
            found = NodeAttributes(settings, [Declared(None, shape) for shape in shapes], value)
            if not is_constant:
                self._by_entries[key] = found
        return found

    def read(self, entries: Iterable[bytes]) -> dict[str, Any]:
        """Decodes serialised AttrEntry messages. Raises WireError."""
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
        if fault := self._wrong_lengths.get(constant):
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
                    self._wrong_lengths[constant] = fault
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


def declared_shapes(attribute: Any) -> list[tuple[int | None, ...] | None]:
    """The shapes in a list attribute; none if it holds anything else."""
    if type(attribute) is list and all(one is None or type(one) is tuple for one in attribute):
        return attribute
    return []
