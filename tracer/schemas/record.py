"""An op's schema, parsed from one line of a table.

    Conv 11 | X:T W:T B:T? | Y:T | T=floats | auto_pad:string group:int kernel_shape:ints

The parts are the op with its first version and any flags, its operands, its results, the types
that each variable may stand for, and its attributes. A port ends in `?` if it may be left out, in
`*` if it is a list of tensors, and in `+` if that list cannot be empty; the mark is doubled if
their types may differ. A name after it is the attribute that holds the list's length. An attribute
is `name:kind`, then `!` if it is required, `>least`, `~default type` and `=allowed,values`.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

GROUPS = {
    "floats": ("float16", "float32", "float64"),
    "ints": ("int8", "int16", "int32", "int64"),
    "uints": ("uint8", "uint16", "uint32", "uint64"),
    "complexes": ("complex64", "complex128"),
    "float8s": ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    "qints": ("qint8", "qint16", "qint32", "quint8", "quint16"),
}
ANY = "any"


class SchemaPort:
    """An operand or a result. Its `type` is a variable of the schema, or else an element type."""

    __slots__ = ("counter", "is_list", "is_mixed", "is_optional", "name", "type")

    def __init__(self, text: str) -> None:
        self.name, _, rest = text.partition(":")
        self.type, mark, counter = rest.replace("+", "*").removesuffix("?").partition("*")
        self.is_list = bool(mark)
        self.is_mixed = counter.startswith("*")
        self.is_optional = "?" in rest or "*" in rest
        self.counter = counter.lstrip("*")


class Attribute:
    """The schema of one attribute.

    Its `kind` is int, float, string, bool, type, shape, tensor, sparse_tensor, graph, func or
    type_proto, with an `s` for a list. `least` is the minimum of an int, or of a list's length.
    """

    __slots__ = ("allowed", "default_type", "is_required", "kind", "least")

    def __init__(self, text: str) -> None:
        text, has_choices, choices = text.partition("=")
        text, _, default_type = text.partition("~")
        text, _, least = text.partition(">")
        self.kind, self.is_required = text.removesuffix("!"), text.endswith("!")
        self.least = int(least) if least else None
        self.default_type = default_type or None
        self.allowed = tuple(choices.split(",")) if has_choices else None


class Schema:
    """One version of an op.

    Its `flags` are `removed` (from this version on, the op is gone), `runtime-only` (the main
    runtime has it and the specification does not) and `spec-only` (the reverse).
    """

    __slots__ = ("attributes", "flags", "inputs", "op", "outputs", "since", "types")

    def __init__(self, line: str) -> None:
        head, inputs, outputs, types, attributes = [part.split() for part in line.split("|")]
        self.op, self.since, self.flags = head[0], int(head[1]), head[2:]
        self.inputs = list(map(SchemaPort, inputs))
        self.outputs = list(map(SchemaPort, outputs))
        # None for a variable that may be any type.
        self.types: Mapping[str, frozenset[str] | None] = {
            name: _types(listed) for name, _, listed in (one.partition("=") for one in types)
        }
        self.attributes: Mapping[str, Attribute] = {
            name: Attribute(rest) for name, _, rest in (one.partition(":") for one in attributes)
        }


def arity(ports: Sequence[SchemaPort]) -> tuple[int, int]:
    """The minimum and the maximum number of tensors that a node may list for these ports."""
    least = max((n + 1 for n, port in enumerate(ports) if not port.is_optional), default=0)
    return least, sys.maxsize if any(port.is_list for port in ports) else len(ports)


def _types(listed: str) -> frozenset[str] | None:
    if listed == ANY:
        return None
    return frozenset([one for name in listed.split(",") for one in GROUPS.get(name, (name,))])
