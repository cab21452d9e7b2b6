"""The outline as a table that fits a screen."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.outline.block import HOLDERS, Block
from tracer.analyses.outline.record import Outline
from tracer.render.ink import Ink
from tracer.render.outline.words import description, label


def opened(outline: Outline, most: int | None = None) -> set[Block]:
    """The blocks to show open at first, so that there are about `most` rows."""
    return {block for block in outline.root.walk() if block.kind in HOLDERS}


def outline_lines(outline: Outline, ink: Ink, most: int | None = None) -> Iterator[str]:
    for block in outline.root.blocks[: most or 40]:
        yield f"{label(block)}  {description(block)}"
