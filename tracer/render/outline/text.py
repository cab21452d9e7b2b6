"""Which blocks of an outline fit a screen, and the row of each."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from tracer.analyses.outline.block import AUXILIARY, CONTAINERS, Block
from tracer.analyses.outline.record import Outline
from tracer.render.outline.lanes import lanes
from tracer.render.outline.table import WIDEST, Cells, cut, table_lines
from tracer.render.outline.words import description, label
from tracer.render.style import TextStyle
from tracer.render.words import fact_text, first_few, si_text

_ROWS, _ROWS_OF_A_LARGE_ONE = 37, 90
_FIRST = 3.0  # the most that a block can cost: all MACs, all weights and all ops
_LARGE = 200  # rows, with all open


class _OutlineRow(NamedTuple):
    block: Block
    depth: int
    is_open: bool


def opened(outline: Outline, most: int | None = None, top: Block | None = None) -> set[Block]:
    """The blocks to show open at first, so that there are about `most` rows.

    Those with attention are opened first, and then the outer and costly ones. Blocks with like
    names, such as "stage1" and "stage2", are opened all or none. So are the simple blocks that one
    line describes in full. `top` is the block in view, if that is not the model.
    """
    top = top or outline.root
    if most is None:
        every = {block for block in outline.root.walk() if block.kind in CONTAINERS}
        most = _ROWS if len(_rows(outline.root, every)) < _LARGE else _ROWS_OF_A_LARGE_ONE
    weights, size = outline.parameters(outline.root) or 1, outline.root.size or 1
    found, room = {top}, most - len(_inner(top))
    pending: list[tuple[float, int, int, list[Block]]] = []
    plain: list[Block] = []
    attentions = [block for block in top.walk() if block.kind == "attention"]
    attending = {around for block in attentions for around in block.ancestors()}

    def offer(around: Block, depth: int) -> None:
        alike: dict[str | Block, list[Block]] = {}
        for one in filter(_can_open, _inner(around)):
            key = re.sub(r"[\d{}.]+", "", one.name) or one
            (plain if _is_simple(one) else alike.setdefault(key, [])).append(one)
        for blocks in alike.values():
            cost = max(
                outline.fraction(one) + outline.parameters(one) / weights + one.size / size
                for one in blocks
            )
            cost += _FIRST * any(one in attending for one in blocks)
            heappush(pending, (-cost / 2**depth, blocks[0].start, depth, blocks))

    offer(top, 0)
    while pending:
        *_, depth, blocks = heappop(pending)
        if (more := sum(map(_more_rows, blocks))) <= room:
            found.update(blocks)
            room -= more
            for block in blocks:
                offer(block, depth + 1)
    if sum(map(_more_rows, plain)) <= room:
        found.update(plain)
    return found | {block.blocks[0] for block in found if block.kind == "repeat"}


def _inner(block: Block) -> list[Block]:
    """The blocks that get rows when a block is opened."""
    shown = block.shown
    if len(shown) > 1 and _is_body_owner(shown[-1]):
        shown = shown[:-1]
    return [one for one in shown if one.kind not in AUXILIARY] or [*shown]


def _is_body_owner(block: Block) -> bool:
    """Whether a block is the op of a loop, a branch or a call, which follows its body's blocks."""
    if block.kind == "ops" and block.blocks and block.blocks[0].op:
        block = block.blocks[0]  # with the copies that name its results
    return block.op is not None and bool(block.op.bodies)


def _can_open(block: Block) -> bool:
    return (block.blocks[0] if block.kind == "repeat" else block).kind in CONTAINERS


def _is_simple(block: Block) -> bool:
    """Whether a block is so simple that its one line says all."""
    inner = _inner(block)
    is_light = all(one.kind in ("op", "ops", "add", "concat", "activation") for one in inner)
    is_flat = not any(one.kind in (*CONTAINERS, "attention", "mlp", "recurrent") for one in inner)
    kind = (block.blocks[0] if block.kind == "repeat" else block).kind
    return is_light or (kind == "residual" and is_flat and len(inner) < 6)


def _more_rows(block: Block) -> int:
    return len(_inner(block)) - (not block.has_heading)


def _rows(root: Block, open_blocks: Collection[Block]) -> list[_OutlineRow]:
    rows, pending = [], [(one, 0) for one in reversed(_inner(root))]
    while pending:
        block, depth = pending.pop()
        is_open = block in open_blocks and _can_open(block)
        if not is_open or block.has_heading:
            rows.append(_OutlineRow(block, depth, is_open))
        if is_open:
            pending += [(one, depth + block.has_heading) for one in reversed(_inner(block))]
    return rows


def outline_lines(outline: Outline, style: TextStyle, most: int | None = None) -> Iterator[str]:
    """A heading, and a line for each block. A shape is shown only where it changes."""
    rows = _rows(outline.root, opened(outline, most))
    if not rows:
        return
    sources = outline.sources([None if row.is_open else row.block for row in rows])
    edges = [None if row.is_open else first_few for row, first_few in zip(rows, sources)]
    # Each row is followed by one that a long text can go on in.
    spaced = [[2 * one for one in first_few] if first_few else first_few for first_few in edges]
    gutters = lanes(
        [one for first_few in spaced for one in (first_few, None)], (style.width or WIDEST) // 20
    )
    table = [Cells("", "block", "", "out", "weights", "MACs")]
    last = ""
    for (block, depth, is_open), gutter, below in zip(rows, gutters[::2], gutters[1::2]):
        result = None if is_open else outline.result(block)
        shape = fact_text(result.fact) if result else last
        parameters, fraction = outline.parameters(block), outline.fraction(block)
        for around in block.ancestors():
            fraction *= around.repeat
        name, text = "  " * depth + label(block), description(block, is_open)
        macs = _percent(fraction) + "?" * bool(outline.uncounted(block))
        figures = si_text(parameters) if parameters else "", macs
        cells = Cells(gutter, name, text, "" if shape == last else shape, *figures)
        below = below if block.kind == "attention" else ""
        table.append(cells._replace(below=below, is_layer=block.kind not in CONTAINERS))
        last = shape
    yield from table_lines(table, style)
    if sizes := [f"{name} = {size}" for name, size in outline.probe.items()]:
        yield style(
            "faint", cut(f"shares of the MACs at {first_few(sizes, 4)}", style.width or WIDEST)
        )


def _percent(fraction: float) -> str:
    return "" if not fraction else "<1%" if fraction < 0.005 else f"{fraction:.0%}"
