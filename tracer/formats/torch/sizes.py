"""Sizes and the guards on them, which the file has as sympy and Python text. None is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from tracer.dims.parsing import is_name, names_in
from tracer.ir.graph import Guard, Value
from tracer.ir.types import DeclaredDim, DeclaredFormula, Interval

_LEAF = re.compile(r"Symbol\('(\w+)'[^()]*\)|Integer\((-?\d+)\)")
_CALL = re.compile(r"(\w+)\(([^()]*)\)")
_LONGEST_SIZE = 4000
_INFIX = {"Add": " + ", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//"}
_INFIX |= dict.fromkeys(("Mod", "PythonMod"), " % ")
# L['batch'][0].size()[1] is axis 1 of the input that export has named batch_0.
_AXIS = re.compile(r"L((?:\['\w+'\]|\[\d+\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
_COMPARISON = re.compile(r"([^<>=!]+) ([<>=!]=|[<>]) ([^<>=!]+)")
_LONGEST_GUARD = 2000  # characters; a longer guard would be too long to parse as dims


def stored_dim(size: Any) -> int | str | None:
    """A SymInt as a number or in the syntax of tracer.dims.parsing; None if that cannot say it."""
    if size.get("as_expr") is None:
        return int(size["as_int"])
    return _parsed_size(size["as_expr"]["expr_str"])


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
def _parsed_size(expression: str) -> int | str | None:
    """An expression in our syntax. Files hold `Add(Symbol('s0'), Integer(1))` or `s0 + 1`."""
    if len(expression) > _LONGEST_SIZE:
        return None
    text = _LEAF.sub(lambda leaf: leaf[1] or leaf[2], expression)
    count = 1
    while count and len(text) <= _LONGEST_SIZE:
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


def guards_of(document: Any, inputs: Sequence[Value]) -> list[Guard]:
    """The checks that `ExportedProgram.module()` makes of its inputs' sizes.

    First come those that the inputs' dims imply, then the stored ones that are plain comparisons.
    """
    codes = [code for code in document.get("guards_code") or () if len(code) <= _LONGEST_GUARD]
    stored = (_AXIS.sub(_axis_name, code) for code in codes)
    comparisons = filter(None, map(_COMPARISON.fullmatch, stored))
    return [*_implied(inputs), *[(one[1], one[2], one[3]) for one in comparisons]]


def _axis_name(axis: re.Match[str]) -> str:
    path = "_".join(re.findall(r"\w+", axis[1])).lower()
    return f"{path}_axis{axis[2]}"


def _implied(inputs: Sequence[Value]) -> Iterator[Guard]:
    """The guards that a fixed dim has its size, a free one is in range, and like names agree."""
    first: dict[str, str] = {}
    for value in inputs:
        shape = value.declared.shape if value.declared else None
        for axis, dim in enumerate(shape or ()):
            name = f"{value.id}_axis{axis}"
            if isinstance(dim, int):
                yield name, "==", str(dim)
            elif isinstance(dim, Interval) and dim.name:
                if first.setdefault(dim.name, name) != name:
                    yield name, "==", first[dim.name]
                if dim.low > 1:
                    yield name, ">=", str(dim.low)
                if dim.high:
                    yield name, "<=", str(dim.high)
            elif isinstance(dim, DeclaredFormula):
                yield from _derived(name, dim, first)


def _derived(name: str, dim: DeclaredFormula, first: dict[str, str]) -> Iterator[Guard]:
    """The guards on a dim such as 4*s0: it follows the axis that is s0, and has scaled bounds."""
    if len(dim.ranges) != 1:
        return
    (root,) = dim.ranges

    def at(size: object) -> str:
        return re.sub(r"[A-Za-z_]\w*", str(size), dim.text)

    if root.name in first:
        yield name, "==", at(first[root.name])
    if root.low > 1:
        yield name, ">=", at(root.low)
    if root.high:
        yield name, "<=", at(root.high)
