"""Decodes a builtin's options to attributes, with defaults filled in and enums by name."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from tracer.formats.tflite.enums import ENUMS, WIDE_ENUMS
from tracer.formats.tflite.fields import FIRST_UNION, SECOND_UNION
from tracer.formats.tflite.schema import SLOT
from tracer.wire.flatbuffer import FlatTable

_UNIONS = {
    SLOT["Operator.builtin_options_type"]: FIRST_UNION,
    SLOT["Operator.builtin_options2_type"]: SECOND_UNION,
}


class OptionField(NamedTuple):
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


def read_options(op: str, operator: FlatTable) -> dict[str, Any]:
    options = options_of(op)
    # LiteRT takes another op's options as none at all.
    if options is None or operator.scalar(options.slot, "B") != options.code:
        return {}
    table = operator.table(options.slot + 1)
    return {} if table is None else {field.name: _read(table, field) for field in options.fields}


def _read(table: FlatTable, field: OptionField) -> Any:
    slot, _, code, is_vector, names, default = field
    if is_vector:
        numbers = table.numbers(slot, code)
        return [_member(names, number) for number in numbers] if names else list(numbers)
    if code == "s":
        return table.text(slot)
    if code == "blob":
        return bytes(table.numbers(slot, "B"))
    number = table.scalar(slot, code, default)
    return _member(names, number) if names else number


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
