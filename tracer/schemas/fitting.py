"""Holds the element types of an op's operands against its schema. It knows no format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tracer.schemas.record import Schema, SchemaPort

DTypes: TypeAlias = Sequence[str | None]  # None: left out, or not known


class Tie:
    """The operands and results of one node that must have one type."""

    __slots__ = ("allowed", "attribute", "operands", "ports", "results", "stated")

    def __init__(self, allowed: frozenset[str] | None) -> None:
        self.allowed = allowed  # None for any
        self.operands: list[int] = []
        self.ports: list[str] = []  # the operands' names
        self.results: list[int] = []
        self.attribute: str | None = None  # it states the type, as TensorFlow's `T` does
        self.stated: str | None = None

    def types(self, operands: DTypes) -> list[str]:
        """The types that it is given. A sound node gives at most one."""
        given = [*[operands[place] for place in self.operands], self.stated]
        return list(dict.fromkeys(filter(None, given)))

    def allows(self, dtype: str) -> bool:
        return self.allowed is None or dtype in self.allowed

    def holds(self, operands: DTypes) -> bool:
        types = self.types(operands)
        return len(types) < 2 and all(map(self.allows, types))

    @property
    def fixed(self) -> str | None:
        """Its type, where the node or the schema names one."""
        allowed = self.allowed or ()
        return self.stated or (next(iter(allowed)) if len(allowed) == 1 else None)

    def result(self, operands: DTypes) -> str | None:
        """The type of its results, if it holds and settles that."""
        return self.fixed or next(iter(self.types(operands)), None)


def ties(
    schema: Schema,
    attributes: Mapping[str, Any],
    operands: int | Sequence[str],
    results: int,
) -> list[Tie]:
    """`operands` is their number, or their names in a format that passes them by name."""
    found: dict[object, Tie] = {}

    def tie(port: SchemaPort, item: int) -> Tie:
        is_shared = port.type in schema.types and not port.is_mixed
        key = port.type if is_shared else (port.type, id(port), item)
        if key not in found:
            made = found[key] = Tie(schema.types.get(port.type, frozenset([port.type])))
            if port.type in schema.types and (attribute := schema.attributes.get(port.type)):
                stated = attributes.get(port.type, attribute.default_type)
                if port.is_mixed:
                    stated = stated[item] if type(stated) is list and item < len(stated) else None
                if type(stated) is str:
                    made.attribute, made.stated = port.type, stated
        return found[key]

    if isinstance(operands, int):
        placed = _placed(schema.inputs, attributes, operands)
    else:
        named = {port.name: port for port in schema.inputs}
        placed = ((n, named[name], n) for n, name in enumerate(operands) if name in named)
    for place, port, item in placed:
        tie(port, item).operands.append(place)
        tie(port, item).ports.append(port.name)
    for place, port, item in _placed(schema.outputs, attributes, results):
        tie(port, item).results.append(place)
    return list(found.values())


def restating(stated: tuple[int, str]) -> Tie:
    """For an operand, by its place, whose type the op's own signature states."""
    tie = Tie(None)
    tie.operands, tie.ports, tie.stated = [stated[0]], [""], stated[1]
    return tie


def _placed(
    ports: Sequence[SchemaPort], attributes: Mapping[str, Any], count: int
) -> Iterator[tuple[int, SchemaPort, int]]:
    """Each tensor's place, its port, and its place in that port's list."""
    start, lists = 0, sum(port.is_list for port in ports)
    for port in ports:
        length = 1
        if port.is_list and lists == 1:
            length = max(count - len(ports) + 1, 0)
        elif port.is_list:
            stated = attributes.get(port.counter)
            stated = len(stated) if type(stated) is list else stated
            if type(stated) is not int or stated < 0:
                return  # what follows cannot be placed
            length = stated
        for item in range(min(length, count - start)):
            yield start + item, port, item
        start += length
