"""Lines made of spans, for the browser. A span has a role and no colour, and is never markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, set_cell_size

from tracer.steps.record import Visit


class Span(NamedTuple):
    text: str
    role: str = ""  # one of a TextStyle's, or "changed"
    link: Visit | None = None  # where a click on it leads


Line: TypeAlias = list[Span]

_SIZES = re.compile(r"[(\[][\w, ?-]{1,30}[)\]]")  # a shape is not broken across lines
_LONG_SYMBOL = re.compile(r"\b([A-Za-z]\w\w)\w{3,}?(\d*)\b(?!\()")
SEVERITY_MARKS = {"error": "✗", "warning": "!", "note": "i"}


def width_of(line: Iterable[Span]) -> int:
    return sum([cell_len(span.text) for span in line])


def shortened(text: str, width: int) -> str:
    """The text within `width` cells. More of its end is kept, where names differ."""
    if cell_len(text) <= width:
        return text
    if width < 2:
        return "…" * width
    head = (width - 1) // 3 if width > 12 else 0
    tail = set_cell_size(text[: -width - 1 : -1], width - 1 - head)[::-1]
    return f"{set_cell_size(text, head)}…{tail}"


def abbreviated(shapes: Line) -> Line:
    """Shapes with their long symbols cut, as (bat…, seq…, 384). A dtype after them stays."""
    return [
        span._replace(text=_LONG_SYMBOL.sub(r"\1…\2", span.text)) if "(" in span.text else span
        for span in shapes
    ]


def fitted(line: Iterable[Span], width: int) -> Line:
    """The line at exactly this width: padded, or cut with a mark."""
    spans = list(line)
    if (room := width - width_of(spans)) >= 0:
        return [*spans, Span(" " * room)]
    kept: Line = []
    room = width - 1
    for span in spans:
        if (size := cell_len(span.text)) > room:
            cut = set_cell_size(span.text, max(room, 0)) + "…" * (width > 0)
            return [*kept, span._replace(text=cut)]
        kept.append(span)
        room -= size
    return kept


def cropped(line: Iterable[Span], start: int, width: int | None = None) -> Line:
    """The cells from `start` on, and at most `width` of them. Half a wide character is a space."""
    kept: Line = []
    x = 0
    for span in line:
        text, size = span.text, cell_len(span.text)
        first, last = max(start - x, 0), size if width is None else min(start + width - x, size)
        if first < last:
            if last - first < size:
                text = set_cell_size(set_cell_size(text, last)[::-1], last - first)[::-1]
            kept.append(span._replace(text=text))
        x += size
    return kept


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """The line broken at spaces where it can be, with its rest indented under its start."""
    if width_of(line) <= width or width < 8:
        yield line
        return
    whole = "".join([span.text for span in line])
    indent = min(len(whole) - len(whole.lstrip(" ")) + 2, width // 2)
    current: Line = []
    room = width
    for span in line:
        text = span.text
        while cell_len(text[: 2 * width]) > room:
            head = set_cell_size(text[: 2 * width], room)
            head = head if text.startswith(head) else head[:-1]  # half of a wide character
            glued = _SIZES.sub(lambda found: found[0].replace(" ", "_"), text[: 2 * width])
            if (space := glued.rfind(" ", 0, len(head) + 1)) > 0:
                head = text[:space]
            elif room < width - indent and cell_len(glued.split(" ", 1)[0]) <= width - indent:
                head = ""
            yield [*current, span._replace(text=head)]
            text, current, room = (
                text[len(head) :].lstrip(" "),
                [Span(" " * indent)],
                width - indent,
            )
        current.append(span._replace(text=text))
        room -= cell_len(text[: 2 * width])
    yield current


def side_by_side(left: list[Line], right: list[Line], width: int) -> Iterator[Line]:
    half = (width - 3) // 2
    columns = [[part for line in side for part in wrapped(line, half)] for side in (left, right)]
    for row in range(max(map(len, columns))):
        one, other = (column[row] if row < len(column) else [] for column in columns)
        yield [*fitted(one, half), Span(" │ ", "faint"), *other]
