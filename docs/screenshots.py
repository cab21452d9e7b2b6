"""Makes the pictures in docs/images: python docs/screenshots.py

They are written here and not by Textual, whose SVG is larger and fetches a font.
"""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import onnx
from decoder import export_decoder
from rich.color import Color
from rich.segment import Segment
from tracer.tui.app import Browser
from tracer.tui.subjects import OneModel, TwoModels

import tracer
from tracer.compare.models import compare
from tracer.engine.record import Options
from tracer.render.diff.alignment import Alignment

ROOT = Path(__file__).resolve().parent.parent
WIDE, HIGH = 9, 18  # pixels of a cell
FONTS = "ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace"
# Fonts leave gaps between box characters, so they are drawn: up, down, left, right.
THIN = dict(
    zip("│─╭╮╰╯├┤┬┴┼", ["ud", "lr", "dr", "dl", "ur", "ul", "udr", "udl", "dlr", "ulr", "udlr"])
)
THICK = dict(zip("┃━┏┓┗┛┯", ["ud", "lr", "dr", "dl", "ur", "ul", "dlr"]))


def svg(rows: Sequence[Iterable[Segment]], width: int, ground: str) -> str:
    fills: list[str] = []
    texts: list[str] = []
    strokes: dict[tuple[str, int], list[str]] = {}
    for y, row in enumerate(rows):
        x = 0
        for segment in Segment.simplify(row):
            text, style = segment.text, segment.style
            style, paper = (
                _hex(style and style.color, "#d5dae3"),
                _hex(style and style.bgcolor, ground),
            )
            style, paper = (paper, style) if style and style.reverse else (style, paper)
            if paper != ground:
                size = f'width="{len(text) * WIDE}" height="{HIGH}"'
                fills.append(f'<rect x="{x * WIDE}" y="{y * HIGH}" {size} fill="{paper}"/>')
            for at, character in enumerate(text, x):
                if arms := THIN.get(character) or THICK.get(character):
                    weight = 1 + (character in THICK)
                    strokes.setdefault((style, weight), []).append(_arms(arms, at, y))
            words = "".join(" " if one in THIN or one in THICK else one for one in text)
            for found in re.finditer(r"\S+(?: \S+)*", words):  # a viewer would join more spaces
                run = found[0]
                place = f'x="{(x + found.start()) * WIDE}" y="{y * HIGH + 14}"'
                bold = ' font-weight="bold"' if style and style.bold else ""
                length = f'textLength="{len(run) * WIDE}"'
                texts.append(f'<text {place} {length} fill="{style}"{bold}>{escape(run)}</text>')
            x += segment.cell_length
    paths = [
        f'<path stroke="{style}" stroke-width="{weight}" d="{_merged(moves)}"/>'
        for (style, weight), moves in strokes.items()
    ]
    box = f'width="{width * WIDE + 16}" height="{len(rows) * HIGH + 16}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {box} font-family="{FONTS}" font-size="15">',
        f'<rect {box} rx="8" fill="{ground}"/><g transform="translate(8.5 8.5)">',
    ]
    return "\n".join([*head, *fills, *paths, *texts, "</g></svg>\n"])


def _hex(colour: Color | None, default: str) -> str:
    return colour.get_truecolor().hex if colour and not colour.is_default else default


def _arms(arms: str, x: int, y: int) -> str:
    if arms == "lr":
        return f"M{x * WIDE} {y * HIGH + 9}h9"
    if arms == "ud":
        return f"M{x * WIDE + 4} {y * HIGH}v18"
    moves = {"u": "v-9", "d": "v9", "l": "h-4", "r": "h5"}
    return "".join(f"M{x * WIDE + 4} {y * HIGH + 9}{moves[arm]}" for arm in arms)


def _merged(moves: Sequence[str]) -> str:
    """One path, in which a level stroke that continues the last is part of it."""
    kept: list[str] = []
    for move in moves:
        if move.endswith("h9") and kept and kept[-1].count("M") == 1 and "h" in kept[-1]:
            start, _, length = kept[-1].partition("h")
            x, y = start[1:].split()
            if move == f"M{int(x) + int(length)} {y}h9":
                kept[-1] = f"{start}h{int(length) + 9}"
                continue
        kept.append(move)
    return "".join(kept)


async def shoot(subject: OneModel | TwoModels, size: tuple[int, int], name: str) -> None:
    app = Browser(subject)
    async with app.run_test(size=size) as pilot:
        for _ in range(3):  # reading, then the causes of errors
            await app.workers.wait_for_complete()
            await pilot.pause()
        update = app.screen._compositor.render_strips()
        picture = svg(update, size[0], app.current_theme.background or "#000")
    (ROOT / "docs" / "images" / name).write_text(picture, encoding="utf-8")


def convert_wrongly(source: str, target: str) -> None:
    """A conversion that renames its ops, and takes one layer's softmax along the wrong axis."""
    model = onnx.load(source)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
        del node.metadata_props[:]
    softmax = next(node for node in model.graph.node if node.op_type == "Softmax")
    softmax.attribute[0].i = 2
    onnx.save(model, target)


def one(path: str) -> OneModel:
    return OneModel(lambda: tracer.load(path), Options())


def main() -> None:
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    os.chdir(ROOT)
    asyncio.run(shoot(one("samples/broken_head.onnx"), (80, 24), "browse-error.svg"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        export_decoder("decoder.onnx")
        asyncio.run(shoot(one("decoder.onnx"), (156, 34), "browse.svg"))
        convert_wrongly("decoder.onnx", "converted.onnx")
        models = [tracer.load(name) for name in ("decoder.onnx", "converted.onnx")]
        comparison = compare(*models, Options())
        assert comparison.verdict == "different"
        pair = TwoModels(lambda progress: Alignment(comparison))
        asyncio.run(shoot(pair, (140, 34), "browse-diff.svg"))
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
