"""Follows which axis is batch, channel and space, from the ops that have a layout."""

from __future__ import annotations

from typing import TypeAlias

from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.meanings import blocks, elementwise, movement, slicing
from tracer.meanings.quantization import Dequantize, FakeQuantize, Quantize
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.record import Ref, Step

# Per axis: its letter, the letters that are merged in it ("HW"), or "" where nothing is known.
Roles: TypeAlias = tuple[str, ...]

_WINDOWED = frozenset({Conv, ConvTranspose, Pool, Resize, blocks.DepthToSpace})
_KEEP_AXES = frozenset(
    {elementwise.Copy, elementwise.Pointwise, elementwise.PerChannel, elementwise.Cast}
    | {Quantize, Dequantize, FakeQuantize, slicing.Slice, slicing.Crop}
    | {movement.Concat, movement.Split, movement.Pad, movement.Tile, movement.Reverse}
    | {BatchNorm, Cumulative, Norm, Softmax, Resize, Pool, blocks.SpaceToBatch}
)


def layouts(trace: Trace) -> dict[Ref, Roles]:
    steps = trace.steps()
    roles: dict[Ref, Roles] = {}
    if _WINDOWED.isdisjoint(trace.kinds()):
        return roles
    for step in steps:
        if found := _forward(step, roles):
            for ref in step.results:
                if len(ref.fact.shape or ()) == len(found):
                    roles[ref] = found
    for step in reversed(steps):
        for ref in step.operands[:1] if type(step.meaning) in _WINDOWED else step.operands:
            if ref not in roles and ref.origin and (found := _backward(step, ref, roles)):
                roles[ref] = found
    return roles


def spelled(roles: Roles | None) -> str:
    """Such as "NHWC", "N(HW)C" or "N?HW"; empty if nothing is known."""
    letters = [f"({role})" if len(role) > 1 else role or "?" for role in roles or ()]
    return "".join(letters) if roles and any(roles) else ""


def _own(step: Step) -> Roles | None:
    """The layout that a step's meaning states for its data."""
    layout: str | None = getattr(step.meaning, "data", None)
    if type(step.meaning) not in _WINDOWED or not layout or "C" not in layout:
        return None
    return _lettered(layout)


def _lettered(layout: str) -> Roles:
    digits = sorted(filter(str.isdigit, layout))
    letters = dict(zip(digits, "DHW"[-len(digits) :])) if len(digits) <= 3 else {}
    return tuple([letters.get(letter, letter) for letter in layout])


def _forward(step: Step, roles: dict[Ref, Roles]) -> Roles | None:
    meaning = step.meaning
    if type(meaning) in _WINDOWED and (own := _own(step)):
        return _lettered(meaning.result) if isinstance(meaning, Conv) and meaning.result else own
    if not roles or not step.results or (shape := step.results[0].fact.shape) is None:
        return None
    if type(meaning) in _KEEP_AXES:
        known = (roles.get(ref) for ref in step.operands)
        return next((one for one in known if one and len(one) == len(shape)), None)
    source = roles.get(step.operands[0]) if step.operands else None
    if source is None:
        return None
    if isinstance(meaning, Transpose):
        return source[::-1] if meaning.order is None else tuple([source[i] for i in meaning.order])
    if isinstance(meaning, Reduce) and meaning.axes is not None:
        gone = () if meaning.keep else [axis % len(source) for axis in meaning.axes]
        return tuple([role for axis, role in enumerate(source) if axis not in gone])
    if isinstance(meaning, Regrouping):
        return _regrouped(step.operands[0].fact.shape or (), source, shape)
    return None


def _backward(step: Step, operand: Ref, roles: dict[Ref, Roles]) -> Roles | None:
    meaning, rank = step.meaning, len(operand.fact.shape or ())
    found = _own(step) or (roles.get(step.results[0]) if step.results else None)
    if found is None or len(found) != rank:
        return None
    if isinstance(meaning, Transpose) and meaning.order is not None:
        return tuple([role for _, role in sorted(zip([i % rank for i in meaning.order], found))])
    return found if type(meaning) in _KEEP_AXES or type(meaning) in _WINDOWED else None


def groups(before: Shape, after: Shape) -> list[tuple[range, range]]:
    """The finest runs of axes of two shapes that hold the same elements."""
    ends: dict[Dim, int] = {}
    count: Dim = 1
    for axis, size in enumerate(after):
        count *= size
        ends.setdefault(count, axis + 1)
    found, start, target, count = [], 0, 0, 1
    for axis, size in enumerate(before):
        count *= size
        if ends.get(count, 0) > target:
            found.append((range(start, axis + 1), range(target, ends[count])))
            start, target = axis + 1, ends[count]
    rest = range(start, len(before)), range(target, len(after))
    return [*found, rest] if any(rest) else found


def _regrouped(before: Shape, source: Roles, after: Shape) -> Roles | None:
    result = [""] * len(after)
    for old, new in groups(before, after):
        large = [axis for axis in new if after[axis] != 1] or list(new)
        parts = [source[axis] for axis in old if before[axis] != 1] or [source[i] for i in old]
        if len(large) == 1 and all(parts):
            result[large[0]] = "".join(parts)
    return tuple(result) if any(result) else None


def other_layout(rank: int, is_channels_last: bool) -> list[int]:
    """The permutation that moves the channels to the other end."""
    return [0, rank - 1, *range(1, rank - 1)] if is_channels_last else [0, *range(2, rank), 1]
