"""What an op could not do, as the rest of a sentence that begins with the op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracer.dims import product
from tracer.engine.naming import title
from tracer.facts.fact import Fact
from tracer.facts.finding import Finding, Relation
from tracer.meanings.movement import BroadcastTo
from tracer.render.ink import safe
from tracer.render.words import contents_text, count_text, dim_text, fact_text, joined, shape_text

Details = dict[str, Any]


def failure_text(finding: Finding) -> str | None:
    """None if the finding is not a failed check."""
    sentence = _SENTENCES.get(finding.code)
    if sentence is None:
        return None
    operands = finding.step.operands if finding.step else filter(None, finding.site.inputs)
    is_expansion = finding.step is not None and isinstance(finding.step.meaning, BroadcastTo)
    has_sizes = is_expansion or finding.code in ("size-mismatch", "divisibility")
    texts = [
        _sizes_text(ref.fact) if place and has_sizes else fact_text(ref.fact)
        for place, ref in enumerate(operands)
    ]
    return safe(sentence(finding.details, texts or ["?"]))


def _sizes_text(fact: Fact) -> str:
    """Pads, block sizes and the like say more by their values than by their length."""
    is_list = fact.dtype in ("int32", "int64") and len(fact.shape or ()) == 1
    return (is_list and contents_text(fact)) or fact_text(fact)


def _clash(details: Details) -> str:
    left, right = dim_text(details["left"]), dim_text(details["right"])
    if details["relation"] is Relation.DIVIDES:
        return f"{right} is not a multiple of {left}"
    return f"{left} is {'not' if details['relation'] is Relation.EQUAL else 'more than'} {right}"


def _on_axis(details: Details) -> str:
    return "" if details.get("axis") is None else f" on axis {details['axis']}"


def _reshape(details: Details, shapes: list[str]) -> str:
    shape, target = details["shape"], details["target"]
    start = f"cannot turn {shape_text(shape)} = {count_text(product(shape))} elements into"
    count = count_text(product([size for size in target if size != -1]))
    end = f": that is not a multiple of {count}" if -1 in target else f" = {count}"
    return f"{start} {shape_text(target)}{end}"


def _concat(details: Details, shapes: list[str]) -> str:
    other = shapes[min(details.get("operand", 1), len(shapes) - 1)]
    return f"cannot join {shapes[0]} with {other}:{_on_axis(details)}, {_clash(details)}"


def _channels(details: Details, shapes: list[str]) -> str:
    what = f"{details.get('what', 'weight')} {shapes[-1] if len(shapes) == 2 else ''}".strip()
    found, wanted = details["left"], details["right"]
    if details["relation"] is Relation.DIVIDES:
        found, wanted = wanted, found
    start = f"gets {dim_text(found)} channel{'s' * (found != 1)}{_on_axis(details)} of {shapes[0]}"
    if "groups" in details:
        shared = f"{details['groups']} groups cannot share {dim_text(details['outputs'])} outputs"
        return f"{start}, but its {what} is for {dim_text(wanted)}, and {shared}"
    return f"{start}, but its {what} is for {dim_text(wanted)}"


def _window(details: Details, shapes: list[str]) -> str:
    padded = details["padded"]
    size = dim_text(details["size"]) + f" ({dim_text(padded)} padded)" * (padded != details["size"])
    reach = dim_text(details["reach"])
    return f"has a window of {reach}{_on_axis(details)} of {shapes[0]}, which is only {size}"


def _split(details: Details, shapes: list[str]) -> str:
    left, right = dim_text(details["left"]), dim_text(details["right"])
    start = f"cannot split {shapes[0]}{_on_axis(details)}"
    if details["relation"] is Relation.DIVIDES:
        return f"{start} into {left} equal parts: {_clash(details)}"
    total, parts = (left, right) if details["relation"] is Relation.EQUAL else (right, left)
    return f"{start}: it has {total}, and the parts add up to {parts}"


def _range(details: Details, shapes: list[str]) -> str:
    what = details.get("what", "index")
    if details["left"] == 0:
        return f"has a negative {what}, {dim_text(details['right'])}{_on_axis(details)}"
    left, right = dim_text(details["left"]), dim_text(details["right"])
    return (
        f"needs a size of {left}{_on_axis(details)} of {shapes[0]} for its {what}, and has {right}"
    )


def _mismatch(details: Details, shapes: list[str]) -> str:
    if "message" in details:
        return f"fails: {details['message']}"
    place = details.get("operand")
    where = f" of input {place}" if place is not None and details.get("axis") is not None else ""
    what = f" ({details['what']})" if "what" in details else ""
    problem = f"{_clash(details)}{_on_axis(details)}{where}{what}"
    return f"cannot take {joined(shapes[:4])}: {problem}"


def _rank(details: Details, shapes: list[str]) -> str:
    shape = details["shape"]
    found = f"{shape_text(shape)} has rank {len(shape)}"
    return f"needs rank {details['rank']} for its {details.get('what', 'input')}, and {found}"


def _cycle(details: Details, shapes: list[str]) -> str:
    ops = [f"{node.name} ({node.op})" for node in details["ops"]]
    if len(ops) > 12:
        ops[8:-3] = [f"{len(ops) - 11:,} more"]
    return f"is in a cycle, so it can never run: {' -> '.join([*ops, details['ops'][0].name])}"


_SENTENCES: dict[str, Callable[[Details, list[str]], str]] = {
    "reshape-size": lambda d, s: _reshape(d, s) if "target" in d else _mismatch(d, s),
    "concat-size": _concat,
    "broadcast": lambda d, s: (
        f"cannot broadcast {joined(s[:4], 'with')}:{_on_axis(d)}, {_clash(d)}"
    ),
    "channels": _channels,
    "contraction": lambda d, s: (
        f"cannot multiply {joined(s, 'by')}: it sums over both, and {_clash(d)}"
    ),
    "window": lambda d, s: _window(d, s) if "reach" in d else _mismatch(d, s),
    "split-size": _split,
    "squeeze-size": lambda d, s: f"cannot drop axis {d.get('axis')} of {s[0]}: {_clash(d)}",
    "out-of-range": _range,
    "negative-size": lambda d, s: (
        f"on {s[0]} gives a {d.get('what', 'size')} of {dim_text(d['right'])}"
    ),
    "divisibility": _mismatch,
    "size-mismatch": _mismatch,
    "rank": _rank,
    "axis": lambda d, s: (
        f"uses axis {d['axis']}, and there are only {d['rank']}: its input is {s[0]}"
    ),
    "invalid-op": lambda d, s: f"is not valid: {d['what']}",
    "assertion": lambda d, s: f"fails: {d.get('message') or 'its condition is false'}",
    "cycle": _cycle,
    "unmade-input": lambda d, s: f"reads {title(d['value'])}, which no earlier op makes",
}
