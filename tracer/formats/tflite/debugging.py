"""Reads the source lines of ops, which a converter stores with `serialize_debug_metadata`."""

from __future__ import annotations

from contextlib import suppress

from tracer.formats.locations import Locations
from tracer.formats.source import Bytes
from tracer.formats.tflite.metadata import entries_of
from tracer.ir.origin import Origin
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable, checked_item, slots
from tracer.wire.mlir.locations import Key, Location

# The parts of debug_metadata.fbs that are read.
SLOT = slots(
    {
        "Root": "kinds entries",
        "Conversion": "subgraphs kinds attributes",
        "Subgraph": "operators",
        "Operator": "attributes",
        "Location": "kind fields",
    }
)
_LOCATION = 1  # the kind of attribute
_CALL_SITE, _FILE, _FUSED, _NAME = range(1, 5)  # the kinds of location


class DebugMetadata:
    """A model's table of source locations. A damaged part is ignored."""

    def __init__(self, model: FlatTable, data: Bytes) -> None:
        self._operators: list[list[FlatTable]] = []
        self._attributes: dict[Key, FlatTable] = {}
        self._locations = Locations(self._location)
        with suppress(FlatBufferError, KeyError):
            root = FlatBuffer(entries_of(model, data)["debug_metadata"]).root()
            stored = checked_item(root.tables(SLOT["Root.entries"]), 0, "entry")
            kinds = stored.numbers(SLOT["Conversion.kinds"], "B")
            attributes = enumerate(zip(kinds, stored.tables(SLOT["Conversion.attributes"])))
            self._attributes = {at: one for at, (kind, one) in attributes if kind == _LOCATION}
            subgraphs = stored.tables(SLOT["Conversion.subgraphs"])
            self._operators = [one.tables(SLOT["Subgraph.operators"]) for one in subgraphs]

    def origin(self, subgraph: int, operator: int, named: Origin) -> Origin:
        """An op's origin. `named` is what the name of its result already tells."""
        with suppress(FlatBufferError):
            stored = checked_item(
                checked_item(self._operators, subgraph, "subgraph"), operator, "operator"
            )
            for index in stored.numbers(SLOT["Operator.attributes"], "I"):
                if found := self._locations.origin(index):
                    names = tuple(dict.fromkeys(found.names + named.names))
                    return Origin(named.modules, found.source, names)
        return named

    def _location(self, index: Key) -> Location:
        stored = self._attributes.get(index)
        if stored is None or (fields := stored.table(SLOT["Location.fields"])) is None:
            return Location()
        kind = stored.scalar(SLOT["Location.kind"], "B")
        if kind == _CALL_SITE:
            return Location(parts=[fields.scalar(0, "I"), fields.scalar(1, "I")])
        if kind == _FILE:
            return Location(position=(fields.text(0), fields.scalar(1, "I")))
        if kind == _FUSED:
            return Location(parts=list(fields.numbers(0, "I")), is_fused=True)
        if kind == _NAME:
            return Location(fields.text(0), parts=[fields.scalar(1, "I")])
        return Location()
