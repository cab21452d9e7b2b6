"""The page's drawings: laid out by one run of Graphviz, and written again without its colours."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from msgspec import Struct

from tracer.compare.record import Comparison
from tracer.ir.errors import InputError
from tracer.render.drawing.boxes import Boxes
from tracer.render.drawing.dot import DotWriter, DrawingStyle, model_drawing
from tracer.render.drawing.labels import TEXT_COLOURS, titles
from tracer.render.drawing.layout import INSTALL, has_graphviz, laid_out
from tracer.render.drawing.marks import faults
from tracer.render.drawing.pair import pair_drawing

_MOST_BOXES = 2500  # in all drawings of one model; each takes about 500 bytes
_MOST_NEAR = 40  # ops around a difference
_KEPT = ("transform", "class", "font-weight", "stroke-width", "stroke-dasharray")
_ROLES = {colour: role for role, colour in TEXT_COLOURS.items()}
_SVG, _LINK = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}href"


class Figure(Struct):
    """One drawing on the page."""

    id: str
    caption: str
    source: str  # in Graphviz's language; empty if it is not drawn
    up: str = ""  # the id of the figure that has it as a closed box
    svg: str = ""


def figures(boxes: Boxes, name: str) -> Iterator[Figure]:
    """The whole model, then each block that a drawing leaves closed, the outermost first."""
    waiting, room = deque([(boxes.root, "")]), _MOST_BOXES
    title = cache(lambda box: titles(box.block)[0])  # each looks at all the ops in its box
    while waiting:
        top, up = waiting.popleft()
        around = [title(box) for box in top.lineage() if box is top or box.block.name]
        caption = " / ".join([name, *reversed(around)] if up else [name])
        if room < len(top.inner):
            yield Figure(f"of-{top.id}", caption, "", up)
            continue
        writer = DotWriter(boxes, top, DrawingStyle(for_page=True))
        room -= writer.size
        yield Figure(f"of-{top.id}", caption, model_drawing(writer), up)
        waiting += [
            (box, f"of-{top.id}") for box in writer.shown if box.inner and box not in writer.opened
        ]


def pair_figures(comparison: Comparison, sides: Sequence[Boxes]) -> Iterator[Figure]:
    """The drawings of a pair.

    The first difference comes first: both models are too wide to read.
    """
    style = DrawingStyle(by_mark=True, for_page=True)
    if any(centres := [faults(boxes.marks)[:1] for boxes in sides]):
        writers = []
        for boxes, ops in zip(sides, centres):
            near = boxes.wiring.around(ops, 2)
            own = [op for op in near if not boxes.is_in_later_copy(op)]
            writers.append(
                DotWriter(boxes, boxes.root, style, {*own} if len(own) <= _MOST_NEAR else ops)
            )
        yield Figure("pair-near", "the first difference", pair_drawing(comparison, writers))
    writers = [DotWriter(boxes, boxes.root, style) for boxes in sides]
    yield Figure("pair", "both models", pair_drawing(comparison, writers))


def lay_out(wanted: Sequence[Figure], scrub: Callable[[str], str]) -> str | None:
    """Gives each figure its SVG, or else says why there are none."""
    if not has_graphviz():
        return f"The drawings need {INSTALL}."
    drawn = [figure for figure in wanted if figure.source]
    try:
        text = laid_out("".join([figure.source for figure in drawn]), "svg").decode(
            errors="replace"
        )
    except InputError as error:
        return f"There are no drawings: {error}."
    for figure, document in zip(drawn, re.findall(r"^<svg .*?^</svg>", text, re.M | re.S)):
        figure.svg = _rewritten(fromstring(document), scrub)
    return None


def _rewritten(svg: Element, scrub: Callable[[str], str]) -> str:
    """A smaller SVG, with only shapes, texts and links in the page. The style sheet colours it."""
    width = round(float(svg.attrib["width"].removesuffix("pt")) * 1.15)
    copy = Element("svg", viewBox=svg.attrib["viewBox"], width=str(width))
    pending = [(svg, copy)]
    while pending:
        old, parent = pending.pop()
        for child in old:
            tag, is_edge = child.tag.removeprefix(_SVG), parent.get("class") == "edge"
            kept = {key: child.attrib[key] for key in _KEPT if key in child.attrib}
            if tag == "a" and (link := child.get(_LINK)):
                pending.append((child, SubElement(parent, "a", href=link)))
            elif tag in ("g", "a"):
                pending.append((child, SubElement(parent, "g", kept) if kept else parent))
            elif tag == "text":
                text = scrub((child.text or "").replace("\N{ZERO WIDTH SPACE}", ""))
                SubElement(parent, tag, kept | _text_attributes(child)).text = text
            elif tag == "path" and not is_edge:
                SubElement(parent, "rect", kept | _bounds(child.attrib["d"]))
            elif tag in ("path", "polygon") and is_edge:
                key = "d" if tag == "path" else "points"
                SubElement(
                    parent, tag, kept | {key: re.sub(r"(\.\d)\d+", r"\1", child.attrib[key])}
                )
    return tostring(copy, encoding="unicode")


def _text_attributes(text: Element) -> dict[str, str]:
    found = {key: f"{float(text.attrib[key]):.0f}" for key in "xy"}
    if (anchor := text.get("text-anchor", "start")) != "start":
        found["text-anchor"] = anchor
    return found | ({"class": role} if (role := _ROLES.get(text.get("fill", ""))) else {})


def _bounds(path: str) -> dict[str, str]:
    """The rectangle around a path. Graphviz writes a rounded box as eight curves, which is long."""
    numbers = [round(float(one)) for one in re.findall(r"-?[\d.]+", path)]
    (left, *_, right), (top, *_, bottom) = sorted(numbers[::2]), sorted(numbers[1::2])
    sizes = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rx": 7}
    return {key: str(size) for key, size in sizes.items()}
