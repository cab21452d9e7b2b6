"""Ops that treat one layout as the other, and that run because the counts agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.layout import Roles, other_layout, spelled
from tracer.dims import product
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import Regrouping
from tracer.steps.finding import Finding, MixedLayout
from tracer.steps.record import Ref

# A detector regroups its channels into rows of 4 or so, which a small map's pixels can equal.
_FEW_PIXELS = 16


def mixed_axes(trace: Trace, roles: dict[Ref, Roles]) -> Iterator[Finding]:
    """A warning for each such Reshape or reduction."""
    if not roles:
        return
    for step in trace.steps():
        meaning = step.meaning
        if not isinstance(meaning, Regrouping | Reduce) or not step.results:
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
    """The transpose after which a reshape would not mix channels with pixels, as it does."""
    channel = roles.index("C")
    if len(before) < 3 or channel not in (1, len(before) - 1) or roles[0] != "N":
        return None
    order = other_layout(len(before), channel != 1)
    swapped = tuple([before[axis] for axis in order])
    if _parts_channels(before, channel, after):
        return None
    if not _parts_channels(swapped, order.index(channel), after):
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


def _parts_channels(shape: Shape, channel: int, after: Shape) -> bool:
    """Whether a reshape to `after` cuts where the channels meet the space."""
    edge = product(shape[: 2 if channel == 1 else channel])
    cuts = [product(after[:axis]) for axis in range(len(after) + 1)]
    return edge in cuts and (product(shape[:1]) in cuts or shape[0] == 1)
