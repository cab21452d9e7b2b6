"""The checks that `ExportedProgram.module()` makes of its inputs' sizes. Nothing is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracer.ir.graph import Guard, Value
from tracer.ir.types import DeclaredFormula, Interval

# L['batch'][0].size()[1] is axis 1 of the input that export has named batch_0.
_AXIS = re.compile(r"L((?:\['\w+'\]|\[\d+\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
_COMPARISON = re.compile(r"([^<>=!]+) ([<>=!]=|[<>]) ([^<>=!]+)")
_LONGEST = 2000  # characters; a longer guard would be too long to parse as dims


def guards_of(document: Any, inputs: Sequence[Value]) -> list[Guard]:
    """The checks that `ExportedProgram.module()` makes of its inputs' sizes.

    First come those that the inputs' dims imply, then the stored ones that are plain comparisons.
    """
    codes = [code for code in document.get("guards_code") or () if len(code) <= _LONGEST]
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
