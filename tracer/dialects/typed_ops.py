"""Checks a node's operand types against its schema, and caches the combinations that pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.loaders import LOADERS, PROBED_TYPES, Loader
from tracer.ir.graph import Model, Node
from tracer.schemas.lookup import overloads
from tracer.schemas.record import Schema
from tracer.schemas.type_groups import DTypes, TypeGroup, stated_type_group, type_groups
from tracer.steps.record import Ref


class TypedOp:
    """The type rules of one version of one op, with a cache of the result types of valid nodes."""

    __slots__ = ("_cache", "keys", "lists", "loader", "schemas")

    def __init__(self, loader: Loader, schemas: Sequence[Schema]) -> None:
        self.loader, self.schemas = loader, schemas
        # The attributes that state a type or a list's length, which are part of the cache's key.
        # Those in `lists` are not hashable.
        self.keys: list[str] = []
        self.lists = [loader.names[0]] if loader.names and schemas else []
        self.lists += ["_operand_types"] * loader.repeats_types
        for schema in schemas:
            counters = [port.counter for port in (*schema.inputs, *schema.outputs)]
            for key in schema.attributes.keys() & {*schema.types, *counters}:
                (self.lists if schema.attributes[key].kind == "types" else self.keys).append(key)
        self._cache: dict[tuple[Any, ...], DTypes] = {}

    def type_groups(self, node: Node, operands: Sequence[Ref | None]) -> list[TypeGroup]:
        loader, dtypes = self.loader, [ref.fact.dtype if ref else None for ref in operands]
        if loader.is_probed and not PROBED_TYPES.issuperset(filter(None, dtypes)):
            return []
        restated = node.attributes.get("_operand_types", {}) if loader.repeats_types else {}
        return [*self._schema_groups(node, dtypes), *map(stated_type_group, restated.items())]

    def _schema_groups(self, node: Node, dtypes: DTypes) -> list[TypeGroup]:
        loader = self.loader
        given: int | Sequence[str] = len(dtypes)
        if loader.names:
            given = loader.names[1](node.attributes.get(loader.names[0], {}))
        for schema in self.schemas:
            found = type_groups(schema, node.attributes, given, len(node.outputs))
            # With several overloads, the first operand's type picks one.
            if len(self.schemas) == 1 or (dtypes and dtypes[0] and found[0].allows(dtypes[0])):
                return found
        return []

    def results(self, node: Node, operands: Sequence[Ref | None]) -> DTypes | None:
        """The types that the schema gives the results, or None if the operands do not fit it."""
        parts: list[Any] = [len(node.outputs)]
        for ref in operands:
            parts.append(ref and ref.fact.dtype)
        if self.keys:
            parts += map(node.attributes.get, self.keys)
        if self.lists:
            parts += map(str, map(node.attributes.get, self.lists))
        try:
            results = self._cache.get(key := tuple(parts))
        except TypeError:  # an attribute is of the wrong kind
            return [None] * len(node.outputs)
        if results is None:
            found, dtypes = self.type_groups(node, operands), parts[1 : len(operands) + 1]
            if all(group.holds(dtypes) for group in found):
                made = {place: group.result(dtypes) for group in found for place in group.results}
                results = self._cache[key] = list(map(made.get, range(len(node.outputs))))
        return results


class TypedOps(dict[tuple[str, str, int], TypedOp | None]):
    """TypedOps by (dialect, name, version), made on demand. None if the format has no types."""

    def __init__(self, model: Model) -> None:
        self._format = model.format

    def __missing__(self, key: tuple[str, str, int]) -> TypedOp | None:
        loader = LOADERS.get((self._format, key[0]))
        op = self[key] = TypedOp(loader, overloads(*key)) if loader else None
        return op
