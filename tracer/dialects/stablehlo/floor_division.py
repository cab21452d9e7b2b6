"""Recognises how JAX builds Python's `//` and `%` from StableHLO's truncating division.

If each op is traced by itself, a size is right but hard to read: H - H//2 for (H + 1)//2.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tracer.meanings.elementwise import Copy, Pointwise
from tracer.steps.record import Ref

# A name for any tensor, a constant, or a pointwise function and the patterns of its operands.
Pattern: TypeAlias = "str | int | tuple[Pattern, ...]"

_QUOTIENT = ("div", "a", "b")
_REMAINDER = ("rem", "a", "b")
_IS_INEXACT = ("not_equal", _REMAINDER, 0)
# The condition and the two choices of the last op, a select.
_SELECTS: dict[str, tuple[Pattern, ...]] = {
    "floordiv": (
        ("and", ("not_equal", ("sign", "a"), ("sign", "b")), _IS_INEXACT),
        ("sub", _QUOTIENT, 1),
        _QUOTIENT,
    ),
    "mod": (
        ("and", ("not_equal", ("less", _REMAINDER, 0), ("less", "b", 0)), _IS_INEXACT),
        ("add", _REMAINDER, "b"),
        _REMAINDER,
    ),
}


def match_floor_division(operands: Sequence[Ref]) -> tuple[str, Ref, Ref] | None:
    """The function, dividend and divisor, if a select with these operands ends such a division."""
    if operands[1].fact.dtype not in ("int32", "int64"):
        return None
    for function, patterns in _SELECTS.items():
        names: dict[str, Ref] = {}
        if all(_matches(ref, pattern, names) for ref, pattern in zip(operands, patterns)):
            return function, names["a"], names["b"]
    return None


def _matches(ref: Ref, pattern: Pattern, names: dict[str, Ref]) -> bool:
    while ref.step and type(ref.step.meaning) is Copy:
        ref = ref.step.operands[0]
    if isinstance(pattern, str):
        return names.setdefault(pattern, ref) is ref
    if isinstance(pattern, int):
        return set(ref.fact.contents or ()) == {pattern}
    step = ref.step
    return (
        step is not None
        and isinstance(step.meaning, Pointwise)
        and step.meaning.function == pattern[0]
        and all(_matches(one, part, names) for one, part in zip(step.operands, pattern[1:]))
    )
