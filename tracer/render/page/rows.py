"""The rows of the page's outline, and what its search looks through."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from tracer.render.drawing import labels
from tracer.render.drawing.boxes import Boxes, DrawnBox
from tracer.render.drawing.marks import PROBLEMS, BoxMark
from tracer.render.page.redaction import settings
from tracer.render.style import elided, safe
from tracer.render.words import fact_text, first_few
from tracer.steps.record import Visit

_WIDEST = 300  # of a name or a shape


class PageRow(NamedTuple):
    id: str
    kind: str
    title: str
    text: str
    notes: str
    shape: str
    weights: str
    macs: str
    mark: BoxMark | None
    is_open: bool
    inner: list[PageRow]


def rows(boxes: Boxes, around: DrawnBox, opened: Collection[DrawnBox]) -> list[PageRow]:
    found = []
    for box in around.inner:
        block, outline = box.block, boxes.outline
        title, text = labels.titles(block)
        notes = ["the first copy is shown"] * (block.kind == "repeat")
        if block.op:
            name, names = block.op.node.name, boxes.names
            notes = [text, *_op_notes(block.op)]
            text = names.text(name) if "/" in name else names.op(block.op)
        results = filter(None, block.op.outputs if block.op else [outline.result(block)])
        shapes = first_few([labels.tensor_text(outline.trace, ref) for ref in results])
        texts = title, text, " · ".join(filter(None, notes)), shapes
        title, text, note, shapes = (elided(safe(one), _WIDEST) for one in texts)
        kind = labels.kind_of(block)
        mark = box.mark if box.mark and box.mark.kind in PROBLEMS else None
        weights, macs = labels.cost_texts(box, outline)
        inner = rows(boxes, box, opened)
        found.append(
            PageRow(
                box.id, kind, title, text, note, shapes, weights, macs, mark, box in opened, inner
            )
        )
    return found


def _op_notes(op: Visit) -> Iterator[str]:
    origin = op.node.origin
    is_in_name = origin.path.replace("/", ".") in op.node.name.replace("/", ".")
    yield origin.source if is_in_name else str(origin)
    yield labels.weight_text(op)
    yield " ".join([f"{key}={_setting_text(one)}" for key, one in settings(op.node).items()])


def _setting_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def search_entries(boxes: Boxes, side: str) -> Iterator[list[str]]:
    """For each block and op, a row's id and the texts that find it. Later copies are included."""
    for box in boxes.root.walk():
        if box.inner and box.block.parent:
            yield [box.id, *labels.titles(box.block), box.block.path, side]
    for op in boxes.outline.ops:
        node, box = op.node, boxes.of[op]
        shapes = [fact_text(ref.fact) for ref in op.outputs[:1] if ref]
        tensors = [value.name or value.id for value in node.outputs[:1] if value]
        copy = "shown in the first copy" * boxes.is_in_later_copy(op)
        name, *others = node.spellings() or [""]
        yield [box.id, name, node.op, *others, *tensors, *shapes, side, copy]
