"""A diff as the two logs side by side, with the ops that correspond on the same lines."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from tracer.compare.record import Comparison
from tracer.render.diff.reasons import explained
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import fact_text
from tracer.steps.record import Visit

_MARKS = {"same": ("=", "faint"), "different": ("!", "error"), "undecided": ("?", "warning")}
_WIDEST = (24, 44, 32)  # an op's type, its name and its shape
_LEAST_NAME = 10
_GAPS = 9  # cells between the six columns

_Cells = tuple[str, str, str]


def column_lines(comparison: Comparison, style: TextStyle) -> Iterator[str]:
    names = DisplayNames(comparison.before), DisplayNames(comparison.after)
    lefts = [[_cells(visit, names[0]) for visit in one.before] for one in comparison.regions]
    rights = [[_cells(visit, names[1]) for visit in one.after] for one in comparison.regions]
    widths = [_widths(lefts), _widths(rights)]
    while style.width and sum(map(sum, widths)) + _GAPS > style.width:
        widest = max(widths, key=lambda side: side[1])
        if widest[1] <= _LEAST_NAME:
            break
        widest[1] -= 1
    titles = [safe(trace.model.name) for trace in (comparison.before, comparison.after)]
    left = sum(widths[0]) + 2
    yield style("strong", f"{elided(titles[0], max(left, 8)):{left}}     {titles[1]}")
    for region, ours, theirs in zip(comparison.regions, lefts, rights):
        mark, role = _MARKS[region.status]
        for row, pair in enumerate(zip_longest(ours, theirs, fillvalue=("", "", ""))):
            before, after = (_padded(cells, sizes) for cells, sizes in zip(pair, widths))
            yield f"{before}  {style(role, ':' if row else mark)}  {after}".rstrip()
        for reason in region.reasons:
            if reason.kind not in ("absent", "follows"):
                yield style(role, f"  ^ {explained(reason, region)[0]}")


def _cells(visit: Visit, names: DisplayNames) -> _Cells:
    shapes = " ".join(fact_text(ref.fact) for ref in visit.outputs if ref)
    return safe(visit.node.op), names.in_log(visit.node), shapes


def _widths(regions: list[list[_Cells]]) -> list[int]:
    rows = [cells for region in regions for cells in region]
    return [
        min(max([len(cells[column]) for cells in rows], default=0), most)
        for column, most in enumerate(_WIDEST)
    ]


def _padded(cells: _Cells, widths: list[int]) -> str:
    return " ".join(f"{elided(text, width):{width}}" for text, width in zip(cells, widths))
