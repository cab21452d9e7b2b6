"""Checks the element types of an op's operands against its schema, for any format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct, field

from tracer.schemas.record import Schema, SchemaPort

DTypes: TypeAlias = Sequence[str | None]  # None: left out, or not known


class TypeGroup(Struct, eq=False):
    """A group of one node's operands and results that must all have the same type."""

    allowed: frozenset[str] | None  # None allows any type
    operands: list[int] = field(default_factory=list)
    ports: list[str] = field(default_factory=list)  # the operands' names
    results: list[int] = field(default_factory=list)
    attribute: str | None = None  # the one that states the type, like TensorFlow's `T`
    stated: str | None = None

    def types(self, operands: DTypes) -> list[str]:
        """The distinct types of its operands and its attribute. A valid node has at most one."""
        given = [*[operands[place] for place in self.operands], self.stated]
        return list(dict.fromkeys(filter(None, given)))

    def allows(self, dtype: str) -> bool:
        return self.allowed is None or dtype in self.allowed

    def holds(self, operands: DTypes) -> bool:
        """Whether the operands have one type, and the schema allows it."""
        types = self.types(operands)
        return len(types) < 2 and all(map(self.allows, types))

    @property
    def fixed(self) -> str | None:
        """The group's type, if an attribute states it or the schema allows only one."""
        allowed = self.allowed or ()
        return self.stated or (next(iter(allowed)) if len(allowed) == 1 else None)

    def result(self, operands: DTypes) -> str | None:
        """The type of the group's results, or None if it is not known."""
        return self.fixed or next(iter(self.types(operands)), None)


def type_groups(
    schema: Schema,
    attributes: Mapping[str, Any],
    operands: int | Sequence[str],
    results: int,
) -> list[TypeGroup]:
    """Groups a node's operands and results by the type variables of its schema.

    `operands` is their number, or their names in a format that passes them by name.
    """
    found: dict[object, TypeGroup] = {}

    def group_of(port: SchemaPort, item: int) -> TypeGroup:
        is_shared = port.type in schema.types and not port.is_mixed
        key = port.type if is_shared else (port.type, id(port), item)
        if key not in found:
            made = found[key] = TypeGroup(schema.types.get(port.type, frozenset([port.type])))
            if port.type in schema.types and (attribute := schema.attributes.get(port.type)):
                stated = attributes.get(port.type, attribute.default_type)
                if port.is_mixed:
                    stated = stated[item] if type(stated) is list and item < len(stated) else None
                if type(stated) is str:
                    made.attribute, made.stated = port.type, stated
        return found[key]

    if isinstance(operands, int):
        placed = _match_ports(schema.inputs, attributes, operands)
    else:
        named = {port.name: port for port in schema.inputs}
        placed = ((n, named[name], n) for n, name in enumerate(operands) if name in named)
    for place, port, item in placed:
        group_of(port, item).operands.append(place)
        group_of(port, item).ports.append(port.name)
    for place, port, item in _match_ports(schema.outputs, attributes, results):
        group_of(port, item).results.append(place)
    return list(found.values())


def stated_type_group(stated: tuple[int, str]) -> TypeGroup:
    """A group for one operand whose type the op itself states, given as (index, type)."""
    group = TypeGroup(None)
    group.operands, group.ports, group.stated = [stated[0]], [""], stated[1]
    return group


def _match_ports(
    ports: Sequence[SchemaPort], attributes: Mapping[str, Any], count: int
) -> Iterator[tuple[int, SchemaPort, int]]:
    """Matches a node's tensors to ports. Gives (index, port, index within the port's list)."""
    start, lists = 0, sum(port.is_list for port in ports)
    for port in ports:
        length = 1
        if port.is_list and lists == 1:
            length = max(count - len(ports) + 1, 0)
        elif port.is_list:
            stated = attributes.get(port.counter)
            stated = len(stated) if type(stated) is list else stated
            if type(stated) is not int or stated < 0:
                return  # without this length, the later tensors cannot be matched
            length = stated
        for item in range(min(length, count - start)):
            yield start + item, port, item
        start += length
