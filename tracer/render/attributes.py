"""An op's attributes and origin, and a tensor's quantisation, as JSON.

A large value is only counted. Unless `is_whole`, nothing here reads the mapped file, which may have
changed since the trace.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf, isfinite
from typing import Any

from tracer.ir.constant import Constant, Quantization
from tracer.ir.graph import Graph, Node
from tracer.ir.origin import Origin
from tracer.ir.types import Declared, DeclaredFormula

_MOST_ITEMS = 64  # in one attribute, at all depths; readers leave only longer lists in the file
_LONGEST_TEXT = 256
_DEEPEST = 16


def stated_attributes(node: Node) -> dict[str, Any]:
    """The attributes to show. Those that start with an underscore are internal notes."""
    return {key: value for key, value in node.attributes.items() if not key.startswith("_")}


def attributes_json(node: Node, is_whole: bool) -> dict[str, Any]:
    return {
        key: _AttributeWriter(is_whole).json(one) for key, one in stated_attributes(node).items()
    }


def value_json(value: object) -> Any:
    return _AttributeWriter(True).json(value)


def quantization_json(held: Quantization, is_whole: bool) -> dict[str, Any]:
    scale, zero_point = (
        _AttributeWriter(is_whole).items(one) for one in (held.scale, held.zero_point)
    )
    return {"scale": scale, "zero_point": zero_point, "axis": held.axis}


def type_json(declared: Declared) -> dict[str, Any]:
    sizes = [
        size.text if isinstance(size, DeclaredFormula) else size for size in declared.shape or ()
    ]
    shape = [size if isinstance(size, int | str) else None for size in sizes]
    return {"dtype": declared.dtype, "shape": None if declared.shape is None else shape}


class _AttributeWriter:
    """Writes one attribute as JSON, up to a limit on its items at all depths."""

    def __init__(self, is_whole: bool) -> None:
        self._is_whole, self._room = is_whole, inf if is_whole else _MOST_ITEMS

    def json(self, value: object, depth: int = 0) -> Any:
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else str(value)  # JSON has no NaN and no infinity
        if isinstance(value, list | tuple):
            return self.items(value, depth)
        if isinstance(value, Mapping):
            items = self.items(list(value.values()), depth)
            return dict(zip(map(str, value), items)) if isinstance(items, list) else items
        if isinstance(value, Constant):
            return self._tensor(value)
        if isinstance(value, Graph):
            return {"graph": value.name}
        if isinstance(value, Declared):
            return type_json(value)
        if isinstance(value, bytes | memoryview):
            return {"omitted": len(value), "of": "bytes"}
        text = str(value)
        is_kept = self._is_whole or len(text) <= _LONGEST_TEXT
        return text if is_kept else {"omitted": len(text), "of": "characters"}

    def items(self, items: Sequence[object], depth: int = 0) -> Any:
        if len(items) > self._room or depth == _DEEPEST:
            return {"omitted": len(items), "of": "items"}
        self._room -= len(items)
        return [self.json(one, depth + 1) for one in items]

    def _tensor(self, constant: Constant) -> dict[str, Any]:
        tensor: dict[str, Any] = {"dtype": constant.dtype, "shape": list(constant.shape)}
        is_at_hand = isinstance(constant.payload, bytes | list | tuple)
        is_small = constant.size <= min(self._room, _MOST_ITEMS)
        if is_at_hand and is_small and (elements := constant.elements()) is not None:
            tensor["values"] = self.items(elements)
        return tensor


def origin_json(origin: Origin) -> dict[str, object]:
    """Only the fields that the file has."""
    if not origin:
        return {}
    fields = {
        "module": origin.module,
        "module_class": origin.kind,
        "source": origin.source,
        "source_names": list(origin.names),
    }
    return {key: value for key, value in fields.items() if value}
