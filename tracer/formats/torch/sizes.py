"""Sizes and the guards on them, which the file has as sympy and Python text. None is evaluated."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from tracer.dims.parsing import is_name, names_in
from tracer.ir.types import DeclaredDim, DeclaredFormula, Interval

_LEAF = re.compile(r"Symbol\('(\w+)'[^()]*\)|Integer\((-?\d+)\)")
_CALL = re.compile(r"(\w+)\(([^()]*)\)")
_LONGEST = 4000
_INFIX = {"Add": " + ", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//"}
_INFIX |= dict.fromkeys(("Mod", "PythonMod"), " % ")


def stored_dim(size: Any) -> int | str | None:
    """A SymInt as a number or in the syntax of tracer.dims.parsing; None if that cannot say it."""
    if size.get("as_expr") is None:
        return int(size["as_int"])
    return _spelled(size["as_expr"]["expr_str"])


def input_dim(size: Any, ranges: Any) -> DeclaredDim:
    """As `stored_dim`, with the ranges that the program holds its symbols to."""
    dim = stored_dim(size)
    if not isinstance(dim, str):
        return dim
    if is_name(dim):
        return _interval(dim, ranges)
    return DeclaredFormula(dim, tuple([_interval(name, ranges) for name in names_in(dim)]))


def _interval(name: str, ranges: Any) -> Interval:
    bounds = ranges.get(name) or {}
    low, high = int(bounds.get("min_val") or 0), int(bounds.get("max_val") or 0)
    # Export reasons as if no size were 0 or 1, but a program does not check a least size of 2.
    low = low if low > 2 else 1
    return Interval(low, high if low <= high < 2**62 else None, name)


@lru_cache(maxsize=4096)
def _spelled(expression: str) -> int | str | None:
    """An expression in our syntax. Files hold `Add(Symbol('s0'), Integer(1))` or `s0 + 1`."""
    if len(expression) > _LONGEST:
        return None
    text = _LEAF.sub(lambda leaf: leaf[1] or leaf[2], expression)
    count = 1
    while count and len(text) <= _LONGEST:
        text, count = _CALL.subn(_infix, text)
    text = text.translate(str.maketrans("[];", "(),"))
    try:
        return text if names_in(text) else int(text)
    except ValueError:
        return None


def _infix(call: re.Match[str]) -> str:
    """An innermost call, with brackets and semicolons so that it is not found again."""
    function, args = call[1], [arg.strip() for arg in call[2].split(",")]
    if function in ("Min", "Max"):
        return f"{function.lower()}[{'; '.join(args)}]"
    if function in ("Pow", "PowByNatural") and args[-1] in ("2", "3", "4"):
        function, args = "Mul", args[:1] * int(args[-1])
    if function not in _INFIX:
        return "?"
    if function != "Add":
        args = [arg if arg.isalnum() else f"[{arg}]" for arg in args]
    return _INFIX[function].join(args).replace("+ -", "- ")
