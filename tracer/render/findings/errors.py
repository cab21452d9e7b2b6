"""What an op could not do, as the rest of a sentence that begins with the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tracer.dims import product
from tracer.engine.element_types import MISFITS
from tracer.engine.naming import title
from tracer.facts.fact import Fact
from tracer.facts.scope import Relation
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import InsertAxes
from tracer.render.ink import safe
from tracer.render.words import contents_text, count_text, dim_text, fact_text, joined, shape_text
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step

Details = dict[str, Any]

_OF_IMAGES = ("channels", "window", "divisibility")  # their axis is one of the first operand's


def failure_text(finding: Finding) -> str | None:
    """None if the finding is not a failed check."""
    if finding.code in MISFITS:
        from tracer.render.findings.element_types import misfit_text

        return safe(misfit_text(finding))
    sentence = _SENTENCES.get(finding.code)
    if sentence is None:
        return None
    step: Step | None = finding.step
    details = finding.details
    operands = step.operands if step else [ref for ref in finding.visit.inputs if ref]
    facts = [ref.fact for ref in operands]
    if finding.code in _OF_IMAGES and details.get("axis") and _has_added_batch(operands[0]):
        facts[0] = replace(facts[0], shape=(facts[0].shape or ())[1:])
        details = details | {"axis": details["axis"] - 1}
    if finding.code == "broadcast" and len(facts) > 2:
        facts = _clashing(facts, details)
    is_expansion = step is not None and isinstance(step.meaning, BroadcastTo)
    has_sizes = is_expansion or finding.code in ("size-mismatch", "divisibility")
    texts = [
        _sizes_text(fact) if place and has_sizes else fact_text(fact)
        for place, fact in enumerate(facts)
    ]
    return safe(sentence(details, texts or ["?"]))


def _has_added_batch(ref: Ref) -> bool:
    """Whether an op's own lowering put a batch of 1 before a tensor that has none, as in ncnn."""
    rank = len(ref.fact.shape or ())
    while ref.value is None and ref.step and ref.step.operands:
        meaning = ref.step.meaning
        if isinstance(meaning, InsertAxes):
            return list(meaning.axes) == [0] and len(ref.fact.shape or ()) == rank
        ref = ref.step.operands[0]
    return False


def _clashing(facts: Sequence[Fact], details: Details) -> list[Fact]:
    """Of an op's many operands, the two that do not broadcast; all, if those cannot be told."""
    from_end = details.get("axis", 0) - max(len(fact.shape or ()) for fact in facts)
    sizes = [
        fact.shape[from_end] if fact.shape and -len(fact.shape) <= from_end < 0 else None
        for fact in facts
    ]
    clash = details["left"], details["right"]
    if all(size in sizes for size in clash):
        return [facts[sizes.index(size)] for size in clash]
    return list(facts)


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
    if "target" not in details:
        return _mismatch(details, shapes)
    shape, target = details["shape"], details["target"]
    start = f"cannot turn {shape_text(shape)} = {count_text(product(shape))} elements into"
    count = count_text(product([size for size in target if size != -1]))
    end = f": that is not a multiple of {count}" if -1 in target else f" = {count}"
    return f"{start} {shape_text(target)}{end}"


def _concat(details: Details, shapes: list[str]) -> str:
    other = shapes[min(details.get("operand", 1), len(shapes) - 1)]
    return f"cannot join {shapes[0]} with {other}:{_on_axis(details)}, {_clash(details)}"


def _broadcast(details: Details, shapes: list[str]) -> str:
    problem = f"{_on_axis(details)}, {_clash(details)}".lstrip(", ")
    if len(shapes) == 2:
        return f"cannot broadcast {shapes[0]} with {shapes[1]}: {problem}"
    return f"cannot take {joined(shapes[:4])}: {problem}"


def _channels(details: Details, shapes: list[str]) -> str:
    what = details.get("what", "weight")
    weight = f"{what} {shapes[1]}" if len(shapes) == 2 else what
    found, wanted = details["left"], details["right"]
    if details["relation"] is Relation.DIVIDES:
        found, wanted = wanted, found
    channels = "1 channel" if found == 1 else f"{dim_text(found)} channels"
    text = f"gets {channels}{_on_axis(details)} of {shapes[0]}"
    text += f", but its {weight} is for {dim_text(wanted)}"
    if "groups" in details:
        outputs = dim_text(details["outputs"])
        text += f", and {details['groups']} groups cannot share {outputs} outputs"
    return text


def _contraction(details: Details, shapes: list[str]) -> str:
    return f"cannot multiply {joined(shapes, 'by')}: on the axes that it sums, {_clash(details)}"


def _window(details: Details, shapes: list[str]) -> str:
    if "reach" not in details:
        return _mismatch(details, shapes)
    size, reach = dim_text(details["size"]), dim_text(details["reach"])
    if details["padded"] != details["size"]:
        size += f" ({dim_text(details['padded'])} padded)"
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


def _squeeze(details: Details, shapes: list[str]) -> str:
    return f"cannot drop axis {details.get('axis')} of {shapes[0]}: {_clash(details)}"


def _negative(details: Details, shapes: list[str]) -> str:
    return f"on {shapes[0]} gives a {details.get('what', 'size')} of {dim_text(details['right'])}"


def _axis(details: Details, shapes: list[str]) -> str:
    axis, rank = details["axis"], details["rank"]
    return f"uses axis {axis}, and there are only {rank}: its input is {shapes[0]}"


def _invalid(details: Details, shapes: list[str]) -> str:
    return f"is not valid: {details['what']}"


def _assertion(details: Details, shapes: list[str]) -> str:
    return f"fails: {details.get('message') or 'its condition is false'}"


def _unmade(details: Details, shapes: list[str]) -> str:
    return f"reads {title(details['value'])}, which no earlier op makes"


_SENTENCES: dict[str, Callable[[Details, list[str]], str]] = {
    "reshape-size": _reshape,
    "concat-size": _concat,
    "broadcast": _broadcast,
    "channels": _channels,
    "contraction": _contraction,
    "window": _window,
    "split-size": _split,
    "squeeze-size": _squeeze,
    "out-of-range": _range,
    "negative-size": _negative,
    "divisibility": _mismatch,
    "size-mismatch": _mismatch,
    "rank": _rank,
    "axis": _axis,
    "invalid-op": _invalid,
    "assertion": _assertion,
    "cycle": _cycle,
    "unmade-input": _unmade,
}
