"""Ops, numbers and inputs, as the sentences of a diff name them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tracer.compare.record import RareInput
from tracer.engine.naming import value_name
from tracer.render.names import DisplayNames
from tracer.render.style import elided, safe
from tracer.steps.record import Ref, Visit

# What is wrong, and what to do about it if that is known.
Explanation: TypeAlias = tuple[str, str | None]
SIDES = ("before", "after")
_INPUTS = {
    "scale": "on values near {value}",
    "value": "where {tensor} is {value}",
    "id": "where an id is {value}",
    "position": "at position {value}",
    "onward": "from position {value} on",
    "sizes": "on some values of {tensor} that lie within {value} of 0",
    "mask": "where {tensor} has zeros among its ones",
    "bounds": "where the data is at its largest or least",
    "ties": "where elements are equal",
    "peaks": "where one element outweighs the others",
    "constants": "where the data holds several of the numbers that these ops look for",
}


def op_text(visit: Visit | None, names: DisplayNames | None = None) -> str:
    if visit is None:
        return "the op"
    name = (names or DisplayNames()).op(visit)
    return f"{name} {safe(visit.node.op)}" if name[:1] in "#%" else name


def number_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 < abs(value) < 1e10 and value % 1 == 0 else f"{value:.6g}"
    if isinstance(value, list | tuple):
        inner = ", ".join(map(number_text, value))
        return (
            f"[{inner}]" if isinstance(value, list) else f"({inner})" if len(value) != 1 else inner
        )
    return elided(safe(str(value)), 60)


def numbers_text(values: Sequence[float]) -> str:
    if max(values) - min(values) <= 1e-3 * max(map(abs, values)):
        return f"{values[0]:.4g}"
    if len(values) <= 4:
        return f"[{', '.join(f'{value:.4g}' for value in values)}]"
    return f"{min(values):.4g} to {max(values):.4g}, by channel"


def input_text(rare: RareInput) -> str:
    tensor = DisplayNames().tensor(rare.tensor) if rare.tensor else "the data"
    return _INPUTS[rare.kind].format(tensor=tensor, value=number_text(rare.value))


def port_name(ref: Ref) -> str:
    """A signature's key is what the user calls a tensor; its own name is often a converter's."""
    value = ref.native
    return safe(value.aliases[0] if value.aliases else value_name(value))
