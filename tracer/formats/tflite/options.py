"""Decodes a builtin's options to attributes, with defaults filled in and enums by name."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tracer.formats.tflite.enums import ENUMS, WIDE_ENUMS
from tracer.formats.tflite.fields import FIRST_UNION, SECOND_UNION
from tracer.formats.tflite.schema import SLOT
from tracer.wire.flatcolumns import FlatColumns

_UNIONS = {
    SLOT["Operator.builtin_options_type"]: FIRST_UNION,
    SLOT["Operator.builtin_options2_type"]: SECOND_UNION,
}


class OptionField(NamedTuple):
    """One field of a builtin's options, parsed from its row in `fields`."""

    slot: int
    name: str
    code: str  # of `struct`, or "blob"
    is_vector: bool
    names: tuple[str, ...]  # an enum's members
    default: Any


class OptionsTable(NamedTuple):
    slot: int  # where an Operator keeps the union's code; the table is in the next slot
    code: int
    fields: tuple[OptionField, ...]


class OptionsReader:
    """Gives operators with equal options one dict, so that the engine sees that they are alike."""

    def __init__(self) -> None:
        self._known: dict[str, dict[tuple[Any, ...], dict[str, Any]]] = {}

    def attributes(self, op: str, operators: FlatColumns) -> list[dict[str, Any]]:
        """The attributes of each of `operators`, which are all of the builtin `op`."""
        options = options_of(op)
        if options is None:
            return [{}] * len(operators)
        # LiteRT takes another op's options as none at all.
        is_own = [code == options.code for code in operators.scalars(options.slot, "B")]
        tables = operators.where(is_own).tables(options.slot + 1)
        rows = list(zip(tables.are_given(), *[_column(tables, one) for one in options.fields]))
        known = self._known.setdefault(op, {})
        for row in set(rows).difference(known):
            fields = zip(options.fields, row[1:]) if row[0] else ()
            known[row] = {field.name: _decoded(field, stored) for field, stored in fields}
        return [known[row] for row in rows]


def _column(tables: FlatColumns, field: OptionField) -> Sequence[Any]:
    if field.code == "s":
        return tables.texts(field.slot)
    if field.is_vector or field.code == "blob":
        return tables.numbers(field.slot, field.code.replace("blob", "B"))
    return tables.scalars(field.slot, field.code, field.default)


def _decoded(field: OptionField, stored: Any) -> Any:
    names = field.names
    if field.is_vector:
        return [_member(names, number) for number in stored] if names else list(stored)
    if field.code == "blob":
        return bytes(stored)
    return _member(names, stored) if names else stored


def _member(names: tuple[str, ...], number: int) -> str:
    return names[number] if 0 <= number < len(names) else f"code {number}"


@cache
def options_of(op: str) -> OptionsTable | None:
    for slot, union in _UNIONS.items():
        for row in union.split(";"):
            head, _, fields = row.partition("|")
            if f" {op} " in head:
                parsed = (_field(*field) for field in enumerate(fields.split()) if field[1] != "-")
                return OptionsTable(slot, int(head.split()[0]), tuple(parsed))
    return None


def _field(slot: int, text: str) -> OptionField:
    text, _, default = text.partition("=")
    name, _, written = text.partition(":")
    kind = written.strip("[]") or "i"
    code = "i" if kind in WIDE_ENUMS else "b" if kind in ENUMS else kind
    convert = {"?": bool, "f": float}.get(code, int)
    return OptionField(
        slot, name, code, "[" in written, ENUMS.get(kind, ()), convert(int(default or "0"))
    )
