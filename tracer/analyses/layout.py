"""Works out which axis of each tensor is the batch, the channels or a spatial axis.

Convolutions, pools and resizes state their layout, and it is carried from them to the tensors
around. A reshape or a reduction that treats one layout as the other gets a warning.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeAlias

from tracer.dims import Dim, product
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.meanings import blocks, elementwise, movement, slicing
from tracer.meanings.quantization import Dequantize, FakeQuantize, Quantize
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.finding import Finding, MixedLayout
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

# A detector regroups its channels into rows of 4 or so, which a small map's pixels can equal.
_FEW_PIXELS = 16


def layouts(trace: Trace) -> dict[Ref, Roles]:
    """The roles of each tensor's axes, where any are known."""
    steps = trace.steps()
    roles: dict[Ref, Roles] = {}
    if _WINDOWED.isdisjoint(trace.kinds()):
        return roles
    unknown: list[tuple[Step, Ref]] = []  # operands that only a later step can tell about
    for step in steps:
        found, kind = None, type(step.meaning)
        rank = len(step.results[0].fact.shape or ()) if step.results else 0
        for ref in step.operands:
            if (known := roles.get(ref)) is None:
                if ref.origin:
                    unknown.append((step, ref))
            elif found is None and len(known) == rank:
                found = known  # which is the answer for most steps
        if kind in _WINDOWED or kind not in _KEEP_AXES:
            found = _forward(step, roles) or (found if kind in _KEEP_AXES else None)
        for ref in step.results if found else ():
            if found and len(ref.fact.shape or ()) == len(found):
                roles[ref] = found
    for step, ref in reversed(unknown):
        is_known = type(step.meaning) in _WINDOWED or (step.results and step.results[0] in roles)
        if is_known and ref not in roles and (found := _backward(step, ref, roles)):
            roles[ref] = found
    return roles


def spelled(roles: Roles | None) -> str:
    """Such as "NHWC", "N(HW)C" or "N?HW"; empty if nothing is known."""
    letters = [f"({role})" if len(role) > 1 else role or "?" for role in roles or ()]
    return "".join(letters) if roles and any(roles) else ""


def _stated_layout(step: Step) -> Roles | None:
    """The layout that a step's meaning states for its data."""
    layout: str | None = getattr(step.meaning, "data", None)
    if type(step.meaning) not in _WINDOWED or not layout or "C" not in layout:
        return None
    return _lettered(layout)


@cache
def _lettered(layout: str) -> Roles:
    """A layout with D, H and W in the place of the digits that number its spatial axes."""
    digits = sorted(filter(str.isdigit, layout))
    letters = dict(zip(digits, "DHW"[-len(digits) :])) if len(digits) <= 3 else {}
    return tuple([letters.get(letter, letter) for letter in layout])


def _forward(step: Step, roles: dict[Ref, Roles]) -> Roles | None:
    """The roles of a step's results, from its own layout or from how it moves its data's axes."""
    meaning = step.meaning
    if type(meaning) in _WINDOWED and (own := _stated_layout(step)):
        return _lettered(meaning.result) if isinstance(meaning, Conv) and meaning.result else own
    if not roles or not step.results or (shape := step.results[0].fact.shape) is None:
        return None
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
    """The roles of an operand, from the step's own layout or from its result."""
    meaning, rank = step.meaning, len(operand.fact.shape or ())
    if type(meaning) in _WINDOWED and operand is not step.operands[0]:
        return None
    found = _stated_layout(step) or (roles.get(step.results[0]) if step.results else None)
    if found is None or len(found) != rank:
        return None
    if isinstance(meaning, Transpose) and meaning.order is not None:
        return tuple([role for _, role in sorted(zip([i % rank for i in meaning.order], found))])
    return found if type(meaning) in _KEEP_AXES or type(meaning) in _WINDOWED else None


def groups(before: Shape, after: Shape) -> list[tuple[range, range]]:
    """Pairs the axes before and after a reshape, in the smallest groups of equal size."""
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
    """The roles after a reshape. A merged axis gets all the letters, and a split one gets none."""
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


def mixed_axes(trace: Trace, roles: dict[Ref, Roles]) -> Iterator[Finding]:
    """A warning for each reshape or reduction that runs, but treats one layout as the other."""
    if not roles:
        return
    kinds = {kind for kind in trace.kinds() if issubclass(kind, Regrouping | Reduce)}
    for step in trace.steps() if kinds else ():
        meaning = step.meaning
        if type(meaning) not in kinds or not step.results:
            continue
        source = roles.get(step.operands[0], ())
        before, after = step.operands[0].fact.shape, step.results[0].fact.shape
        if before is None or after is None or not all(source) or "C" not in source:
            continue
        details = MixedLayout(layout=spelled(source), shape=before, result=after)
        if isinstance(meaning, Reduce):
            if _reduces_other_space(before, source, meaning.axes or ()):
                details.axes = list(meaning.axes or ())
                yield Finding("layout-mixed", "warning", step.site, details, step)
        elif order := _missing_transpose(before, source, after):
            details.order = order
            yield Finding("layout-mixed", "warning", step.site, details, step)


def _reduces_other_space(shape: Shape, roles: Roles, axes: Sequence[int]) -> bool:
    """Whether the axes are the channels and part of the space."""
    taken = {roles[axis] for axis in axes if shape[axis] != 1}
    space = {role for role, size in zip(roles, shape) if role in "DHW" and size != 1}
    return "C" in taken and bool(taken & space) and bool(space - taken)


def _missing_transpose(before: Shape, roles: Roles, after: Shape) -> list[int] | None:
    """If a reshape mixes channels with pixels, the transpose that it needs ahead of it."""
    channel = roles.index("C")
    if len(before) < 3 or channel not in (1, len(before) - 1) or roles[0] != "N":
        return None
    order = other_layout(len(before), channel != 1)
    swapped = tuple([before[axis] for axis in order])
    if _separates_channels(before, channel, after):
        return None
    if not _separates_channels(swapped, order.index(channel), after):
        return None
    # Sizes can divide alike by chance, as in (N, groups, -1): the target must name a spatial size.
    space = [size for axis, size in enumerate(before) if axis not in (0, channel) and size != 1]
    if not space:
        return None
    if all(size in after for size in space):
        return order
    pixels = product(space)
    may_be_rows = channel != 1 and isinstance(pixels, int) and 0 < pixels <= _FEW_PIXELS
    if may_be_rows and before[channel] % pixels == 0:
        return None
    return order if before[channel] in after else None


def _separates_channels(shape: Shape, channel: int, after: Shape) -> bool:
    """Whether a reshape to `after` keeps the channels and the spatial axes in separate axes."""
    edge = product(shape[: 2 if channel == 1 else channel])
    cuts = [product(after[:axis]) for axis in range(len(after) + 1)]
    return edge in cuts and (product(shape[:1]) in cuts or shape[0] == 1)
