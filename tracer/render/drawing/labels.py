"""The text and colours of a box, escaped so that Graphviz finds no markup in them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator

from tracer.analyses.browsing.weights import weights_of
from tracer.analyses.outline.block import CONTAINERS, Block
from tracer.analyses.outline.record import Outline
from tracer.analyses.parameters import is_parameter
from tracer.engine.record import Trace
from tracer.render.drawing.boxes import Boxes, DrawnBox
from tracer.render.drawing.marks import PROBLEMS, BoxMark
from tracer.render.legend import basis_mark
from tracer.render.outline.words import description, label
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import fact_text, shape_text, si_text
from tracer.steps.record import Ref, Visit

# Red and amber are kept for problems.
_KINDS = {
    "#8b5cd6": ("attention", "mask"),
    "#2f7de1": ("mlp", "dense", "experts"),
    "#0e9aa7": ("conv",),
    "#b0693a": ("lookup",),
    "#c455a8": ("recurrent",),
    "#3f9b4b": ("norm",),
    "#8a9a1f": ("activation", "softmax"),
    "#4aa3d8": ("pool", "resize"),
    "#5566b5": tuple(sorted(CONTAINERS)),
    "#8791a1": ("op", "input", "output"),
    "#c41e3a": ("error", "different"),
    "#c98a00": ("warning", "undecided"),
    "#4d8f41": ("same",),
    "#3b78c9": ("rewritten",),
}
HUES = {kind: hue for hue, kinds in _KINDS.items() for kind in kinds}
TEXT_COLOURS = {"faint": "#5d6675", "error": "#c41e3a", "warning": "#8f6200", "fix": "#1d7a3a"}
_ROLES = {"error": "error", "different": "error", "warning": "warning", "undecided": "warning"}
WIDEST, _MOST_LINES = 44, 8  # of a label
_ENTITY = re.compile(r"&(?=#?\w*;)")

Line = tuple[str, str]  # a role, which is "strong", "" or one of INKS, and a text


def titles(block: Block, is_open: bool = False) -> tuple[str, str]:
    """A block's title and its description."""
    name, text = label(block), description(block, is_open)
    if block.op:
        op = safe(block.op.node.op)
        return op, "" if text.lower() in (op.lower(), block.kind) else text
    if name and not block.name:  # a bare count
        return f"{name} ({text})" if text[:1].isdigit() else f"{name} {text}".strip(), ""
    return (name, text) if name else (text, "")


def kind_of(block: Block) -> str:
    """The kind that decides a block's colour."""
    return block.kind if block.kind in HUES else "op"


def box_lines(box: DrawnBox, boxes: Boxes) -> Iterator[Line]:
    block = box.block
    if block.op and block.kind == "input":
        yield from end_lines("input", boxes.names.op(block.op))
        return
    title, text = titles(block)
    yield from _wrapped("strong", title, 3)
    if block.op:
        yield "", elided(boxes.names.in_log(block.op.node), WIDEST)
    yield from _wrapped("", text, 3)
    if block.op:
        yield "faint", elided(weight_text(block.op), WIDEST)
        return
    weights, macs = cost_texts(box, boxes.outline)
    in_all = f" in all {box.copies:,}" * (box.copies > 1)
    costs = [weights and f"{weights} weights", macs and f"{macs} of MACs{in_all}"]
    yield "faint", ", ".join(filter(None, costs))


def end_lines(word: str, name: str) -> list[Line]:
    return [("faint", word), ("strong", elided(safe(name), WIDEST))]


def weight_text(visit: Visit) -> str:
    constants = [weight.constant for weight in weights_of(visit)]
    weights = [one for one in constants if len(one.shape) > 1 and is_parameter(one)]
    return f"weight {shape_text(weights[0].shape)}" if weights else ""


def cost_texts(box: DrawnBox, outline: Outline) -> tuple[str, str]:
    """The parameters of one copy and the share of the MACs of all, or nothing for none."""
    count, share = outline.parameters(box.block), outline.fraction(box.block) * box.copies
    percent = f"{share:.0%}" if share >= 0.005 else "<1%"
    return si_text(count) if count > 1 else "", percent if share else ""


def mark_lines(mark: BoxMark, is_own: bool) -> Iterator[Line]:
    """The lines for a mark. `is_own` is False if the box is a block around the marked op."""
    number = f"[{mark.number}] " if mark.number and is_own else ""
    text = f"{number}{mark.kind}{': ' * bool(mark.text)}{mark.text}"
    if not is_own and mark.kind in PROBLEMS:
        text = f"{mark.kind} inside{f': {mark.text}' * bool(mark.is_first and mark.text)}"
    yield from _wrapped(_ROLES.get(mark.kind, "faint"), text, _MOST_LINES if is_own else 3)
    if is_own and mark.cause:
        yield from _wrapped("", f"likely cause: {mark.cause}", _MOST_LINES)
    if is_own and mark.fix:
        yield from _wrapped("fix", f"fix: {mark.fix}", _MOST_LINES)


def _wrapped(role: str, text: str, most: int) -> list[Line]:
    lines = [
        elided(line.strip(), WIDEST + 8) for line in TextStyle(width=WIDEST).wrapped(safe(text))
    ]
    if len(lines) > most:
        lines[most - 1 :] = [f"{lines[most - 1]} ..."]
    return [(role, line) for line in lines]


def tensor_text(trace: Trace, ref: Ref) -> str:
    """A tensor's shape, with the log's mark if it is assumed or taken from the file."""
    return basis_mark(trace, ref) + fact_text(ref.fact)


def tint(hue: str) -> str:
    """A pale version of a colour."""
    return "#" + "".join([f"{255 - (255 - one) // 8:02x}" for one in bytes.fromhex(hue[1:])])


def plain_label(*lines: str) -> str:
    """A plain label or tooltip with these lines."""
    return "\\n".join([_escaped(line) for line in lines if line])


def html_label(lines: Iterable[Line]) -> str:
    """An HTML label, in which each line has its own weight and colour."""
    cells = []
    for role, text in lines:
        if text.strip():
            text = f"<b>{_escaped(text)}</b>" if role == "strong" else _escaped(text)
            text = (
                f'<font color="{TEXT_COLOURS[role]}">{text}</font>'
                if role in TEXT_COLOURS
                else text
            )
            cells.append(f'<tr><td align="left">{text}</td></tr>')
    rows = "".join(cells) or "<tr><td></td></tr>"
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _escaped(text: str) -> str:
    # Graphviz's SVG writer passes on whatever looks like an entity, even one that XML lacks.
    text = _ENTITY.sub("&\N{ZERO WIDTH SPACE}", safe(text))
    return html.escape(text, quote=False).replace("\\", "\\\\")
