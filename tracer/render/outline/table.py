"""Lays out the outline's table. Where it is too wide, names are shortened before descriptions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracer.render.style import TextStyle, elided

WIDEST = 120  # where there is no terminal
_NARROWEST = 30
_LEAST_TEXT = 24  # "conv 3x3, stride 2, ..."


class Cells(NamedTuple):
    """The texts of one row."""

    lanes: str
    name: str  # indented
    text: str
    shape: str
    weights: str
    macs: str
    below: str = ""  # the lanes of a second line, for a text that is not to be cut
    is_layer: bool = False


def table_lines(table: Sequence[Cells], style: TextStyle) -> Iterator[str]:
    """The table's lines. The first row is the heading. A text may run into a blank shape."""
    gutter, names, _, _, weights, macs = (
        max(map(len, column)) for column in zip(*[row[:6] for row in table])
    )
    most = max((style.width or WIDEST) - gutter - weights - macs - 5, _NARROWEST)
    names = min(names, most // 3)
    wanted = max([max(names, len(row.name)) + len(row.text + row.shape) + 4 for row in table])
    room = min(most, wanted)
    comma = ", " if wanted <= most else ","
    shapes = [elided(row.shape.replace(", ", comma), room // 2) for row in table]
    lefts = [room - len(shape) - 2 * bool(shape) for shape in shapes]
    kept = [*map(_name, table, lefts)]
    if wanted > most:
        names = min(names, sorted(map(len, kept))[len(kept) * 2 // 3])
    for number, (row, name, shape, left) in enumerate(zip(table, kept, shapes, lefts)):
        least = len(name) + 2 * bool(name.strip())
        start = max(min(names + 2, left - min(len(row.text), _LEAST_TEXT + 8)), least)
        text, more = row.text, ""
        if row.below and len(text) > left - start:
            text = text[: text.rfind(", ", 0, left - start) + 1]
            more = cut(row.text[len(text) :].strip(), room - start + weights + macs + 4)
        elif len(text) > left - start:
            start = max(left - len(text), least)
        text = " " * (start - len(name)) + cut(text, left - start)
        rest = f"{text:{max(left - len(name), 0)}}{shape:>{room - left}}"
        rest = f"{rest}  {row.weights:>{weights}}  {row.macs:>{macs}}".rstrip()
        if number:
            yield f"{style('faint', row.lanes)} {style('op', name)}{rest}".rstrip()
        else:
            yield style("strong", f"{'':{gutter}} {name}{rest}")
        if more:
            yield f"{style('faint', row.below)} {'':{start}}{more}"


def _name(row: Cells, left: int) -> str:
    """A row's name, shortened to fit. A layer keeps the last parts of its name, perhaps none."""
    name = row.name.lstrip()
    indent = row.name[: min(len(row.name) - len(name), left // 3)]
    room = left - len(indent) - min(len(row.text), _LEAST_TEXT) - 2
    while row.is_layer and len(name) > room and name:
        name = name.partition(".")[2]
    return indent + elided(name, max(room, 12))


def cut(text: str, width: int) -> str:
    """The text within `width`, cut after the last whole phrase that fits."""
    if len(text) <= width:
        return text
    end = text.rfind(", ", 0, max(width - 3, 0))
    return (text[: end + 2] if end > 0 else text[: max(width - 3, 0)]) + "..."
