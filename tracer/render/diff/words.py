"""Ops and numbers, as the sentences of a diff have them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tracer.engine.naming import title
from tracer.render.ink import elided, safe
from tracer.render.names import DisplayNames
from tracer.steps.record import Ref, Visit

# What is wrong, and what to do about it if that is known.
Told: TypeAlias = tuple[str, str | None]
Details: TypeAlias = Mapping[str, Any]


def op_text(visit: Visit | None, names: DisplayNames | None = None) -> str:
    if visit is None:
        return "the op"
    name = (names or DisplayNames()).op(visit)
    return f"{name} {safe(visit.node.op)}" if name[:1] in "#%" else name


def number_text(value: Any) -> str:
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


def port_name(ref: Ref) -> str:
    """A signature's key is what the user calls a tensor; its own name is often a converter's."""
    value = ref.native
    return safe(value.aliases[0] if value.aliases else title(value))
