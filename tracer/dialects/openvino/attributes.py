"""Reads attributes by type. The XML states no types: "2" may be a number or a list."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.lowering import Lowering


def _attribute(op: Lowering, name: str, default: object) -> Any:
    return op.attr(name) if default is None else op.attr(name, default)


def numbers(op: Lowering, name: str, default: Sequence[float] | None = ()) -> list[Any]:
    value = _attribute(op, name, default)
    items = list(value) if isinstance(value, list | tuple) else [] if value == "" else [value]
    if not all(isinstance(item, int | float) for item in items):
        op.invalid(f"its attribute {name} is not made of numbers")
    return items


def integers(op: Lowering, name: str, default: Sequence[int] | None = ()) -> list[int]:
    items = numbers(op, name, default)
    if any(item % 1 for item in items):
        op.invalid(f"its attribute {name} is not made of integers")
    return [int(item) for item in items]


def number(op: Lowering, name: str, default: float | None = None) -> float:
    items = numbers(op, name, None if default is None else [default])
    return float(items[0]) if items else op.invalid(f"its attribute {name} is empty")


def positive(op: Lowering, name: str, default: float | None = None) -> float:
    value = number(op, name, default)
    return value if value > 0 else op.invalid(f"its {name} is {value:g}, and must be positive")


def integer(op: Lowering, name: str, default: int | None = None) -> int:
    items = integers(op, name, None if default is None else [default])
    return items[0] if items else op.invalid(f"its attribute {name} is empty")


def count(op: Lowering, name: str, default: int | None = None, least: int = 1) -> int:
    """An integer that must be at least `least`."""
    value = integer(op, name, default)
    return value if value >= least else op.invalid(f"its {name} is {value}")


def flag(op: Lowering, name: str, default: bool = False) -> bool:
    return bool(op.attr(name, default))


def word(op: Lowering, name: str, default: str | None = None) -> str:
    """An enum's value. The runtime reads these in any case."""
    return str(_attribute(op, name, default)).lower()


def one_of(op: Lowering, name: str, *words: str) -> str:
    """A word that the runtime takes in lower case only. The first of `words` is the default."""
    if (given := str(op.attr(name, words[0]))) not in words:
        op.invalid(f"its {name} is {given}, and must be {' or '.join(words)}")
    return given


def element_type(op: Lowering, name: str, default: str | None = "int64") -> str | None:
    found = op.attr(name, default)
    return default if found in ("dynamic", "undefined", None) else str(found)
