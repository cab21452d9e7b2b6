"""What an op could not do, as the rest of a sentence that begins with the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy

from msgspec.structs import replace

from tracer.dims import product
from tracer.engine.naming import value_name
from tracer.facts.details import (
    GroupSizes,
    ModelAssertion,
    ReshapeSizes,
    SizeClash,
    WindowSizes,
    WrongAxis,
    WrongRank,
)
from tracer.facts.fact import Fact
from tracer.facts.scope import Relation
from tracer.ir.graph import Node
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import InsertAxes
from tracer.render.style import safe
from tracer.render.words import contents_text, count_text, dim_text, fact_text, joined, shape_text
from tracer.steps.finding import Finding, OpCycle, TypeFinding, UnmadeInput
from tracer.steps.record import Ref

_OF_IMAGES = ("channels", "window", "divisibility")  # their axis is one of the first operand's


def failure_text(finding: Finding) -> str | None:
    """None if the finding is not a failed check."""
    if isinstance(finding, TypeFinding):
        from tracer.render.findings.element_types import type_error_text

        return safe(type_error_text(finding))
    match details := finding.details:
        case SizeClash(context=ModelAssertion(message=message)) | ModelAssertion(message=message):
            text = f"fails: {message or 'its condition is false'}"
        case SizeClash():
            text = _clash_text(finding, details)
        case WrongRank(shape=shape):
            found = f"{shape_text(shape)} has rank {len(shape)}"
            text = f"needs rank {details.rank} for its {details.what}, and {found}"
        case WrongAxis():
            data = next((fact_text(ref.fact) for ref in _operands(finding)), "?")
            text = (
                f"uses axis {details.axis}, and there are only {details.rank}: its input is {data}"
            )
        case OpCycle():
            text = _cycle_text(details.ops)
        case UnmadeInput():
            text = f"reads {value_name(details.value)}, which no earlier op makes"
        case str() if finding.code == "invalid-op":
            text = f"is not valid: {details}"
        case _:
            return None
    return safe(text)


def _operands(finding: Finding) -> Sequence[Ref]:
    return finding.step.operands if finding.step else [ref for ref in finding.visit.inputs if ref]


def _clash_text(finding: Finding, clash: SizeClash) -> str:
    step, operands = finding.step, _operands(finding)
    facts = [ref.fact for ref in operands]
    if finding.code in _OF_IMAGES and (axis := clash.axis) and _has_added_batch(operands[0]):
        facts[0] = replace(facts[0], shape=(facts[0].shape or ())[1:])
        clash = copy(clash)
        clash.axis = axis - 1
    if finding.code == "broadcast" and len(facts) > 2:
        facts = _clashing(facts, clash)
    is_expansion = step is not None and isinstance(step.meaning, BroadcastTo)
    has_sizes = is_expansion or finding.code in ("size-mismatch", "divisibility")
    texts = [
        _sizes_text(fact) if place and has_sizes else fact_text(fact)
        for place, fact in enumerate(facts)
    ]
    return _SENTENCES.get(finding.code, _mismatch)(clash, texts or ["?"])


def _has_added_batch(ref: Ref) -> bool:
    """Whether an op's own lowering put a batch of 1 before a tensor that has none, as in ncnn."""
    rank = len(ref.fact.shape or ())
    while ref.value is None and ref.step and ref.step.operands:
        meaning = ref.step.meaning
        if isinstance(meaning, InsertAxes):
            return list(meaning.axes) == [0] and len(ref.fact.shape or ()) == rank
        ref = ref.step.operands[0]
    return False


def _clashing(facts: Sequence[Fact], clash: SizeClash) -> list[Fact]:
    """The two of an op's many operands that do not broadcast; all, if those cannot be found."""
    from_end = (clash.axis or 0) - max(len(fact.shape or ()) for fact in facts)
    sizes = [
        fact.shape[from_end] if fact.shape and -len(fact.shape) <= from_end < 0 else None
        for fact in facts
    ]
    if all(size in sizes for size in clash.quoted):
        return [facts[sizes.index(size)] for size in clash.quoted]
    return list(facts)


def _sizes_text(fact: Fact) -> str:
    """A tensor's shape; but for a list of pads, block sizes or the like, its values."""
    is_list = fact.dtype in ("int32", "int64") and len(fact.shape or ()) == 1
    return (is_list and contents_text(fact)) or fact_text(fact)


def _comparison(clash: SizeClash) -> str:
    """Such as "3 is not 4"."""
    left, right = dim_text(clash.left), dim_text(clash.right)
    if clash.relation is Relation.DIVIDES:
        return f"{right} is not a multiple of {left}"
    return f"{left} is {'not' if clash.relation is Relation.EQUAL else 'more than'} {right}"


def _on_axis(clash: SizeClash) -> str:
    return "" if clash.axis is None else f" on axis {clash.axis}"


def _reshape(clash: SizeClash, shapes: list[str]) -> str:
    if not isinstance(clash.context, ReshapeSizes):
        return _mismatch(clash, shapes)
    shape, target = clash.context.shape, clash.context.target
    start = f"cannot turn {shape_text(shape)} = {count_text(product(shape))} elements into"
    count = count_text(product([size for size in target if size != -1]))
    end = f": that is not a multiple of {count}" if -1 in target else f" = {count}"
    return f"{start} {shape_text(target)}{end}"


def _concat(clash: SizeClash, shapes: list[str]) -> str:
    other = shapes[min(1 if clash.operand is None else clash.operand, len(shapes) - 1)]
    return f"cannot join {shapes[0]} with {other}:{_on_axis(clash)}, {_comparison(clash)}"


def _broadcast(clash: SizeClash, shapes: list[str]) -> str:
    problem = f"{_on_axis(clash)}, {_comparison(clash)}".lstrip(", ")
    if len(shapes) == 2:
        return f"cannot broadcast {shapes[0]} with {shapes[1]}: {problem}"
    return f"cannot take {joined(shapes[:4])}: {problem}"


def _channels(clash: SizeClash, shapes: list[str]) -> str:
    what = clash.what or "weight"
    weight = f"{what} {shapes[1]}" if len(shapes) == 2 else what
    found, wanted = clash.quoted
    if clash.relation is Relation.DIVIDES:
        found, wanted = wanted, found
    channels = "1 channel" if found == 1 else f"{dim_text(found)} channels"
    text = f"gets {channels}{_on_axis(clash)} of {shapes[0]}"
    text += f", but its {weight} is for {dim_text(wanted)}"
    if isinstance(clash.context, GroupSizes):
        text += f", and {clash.left} groups cannot share {dim_text(clash.right)} outputs"
    return text


def _contraction(clash: SizeClash, shapes: list[str]) -> str:
    return f"cannot multiply {joined(shapes, 'by')}: on the axes that it sums, {_comparison(clash)}"


def _window(clash: SizeClash, shapes: list[str]) -> str:
    if not isinstance(window := clash.context, WindowSizes):
        return _mismatch(clash, shapes)
    size, reach = dim_text(window.size), dim_text(window.reach)
    if window.padded != window.size:
        size += f" ({dim_text(window.padded)} padded)"
    return f"has a window of {reach}{_on_axis(clash)} of {shapes[0]}, which is only {size}"


def _split(clash: SizeClash, shapes: list[str]) -> str:
    left, right = dim_text(clash.left), dim_text(clash.right)
    start = f"cannot split {shapes[0]}{_on_axis(clash)}"
    if clash.relation is Relation.DIVIDES:
        return f"{start} into {left} equal parts: {_comparison(clash)}"
    total, parts = (left, right) if clash.relation is Relation.EQUAL else (right, left)
    return f"{start}: it has {total}, and the parts add up to {parts}"


def _range(clash: SizeClash, shapes: list[str]) -> str:
    what = clash.what or "index"
    if clash.left == 0:
        return f"has a negative {what}, {dim_text(clash.right)}{_on_axis(clash)}"
    left, right = dim_text(clash.left), dim_text(clash.right)
    return f"needs a size of {left}{_on_axis(clash)} of {shapes[0]} for its {what}, and has {right}"


def _mismatch(clash: SizeClash, shapes: list[str]) -> str:
    place = clash.operand
    where = f" of input {place}" if place is not None and clash.axis is not None else ""
    what = f" ({clash.what})" if clash.what else ""
    problem = f"{_comparison(clash)}{_on_axis(clash)}{where}{what}"
    return f"cannot take {joined(shapes[:4])}: {problem}"


def _cycle_text(nodes: Sequence[Node]) -> str:
    ops = [f"{node.name} ({node.op})" for node in nodes]
    if len(ops) > 12:
        ops[8:-3] = [f"{len(ops) - 11:,} more"]
    return f"is in a cycle, so it can never run: {' -> '.join([*ops, nodes[0].name])}"


def _squeeze(clash: SizeClash, shapes: list[str]) -> str:
    return f"cannot drop axis {clash.axis} of {shapes[0]}: {_comparison(clash)}"


def _negative(clash: SizeClash, shapes: list[str]) -> str:
    return f"on {shapes[0]} gives a {clash.what or 'size'} of {dim_text(clash.right)}"


_SENTENCES: dict[str, Callable[[SizeClash, list[str]], str]] = {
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
}
