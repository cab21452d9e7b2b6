"""Fixes for an input that was given in the wrong shape: another layout, rank or order of axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from tracer.analyses.diagnose.edits import NewInput
from tracer.analyses.diagnose.record import Fix, LayoutMismatch, layout_mismatch
from tracer.analyses.layout import Roles, other_layout
from tracer.dims import Dim, product
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.ir.types import DeclaredDim
from tracer.steps.finding import Finding
from tracer.steps.record import Ref


def stated_shape(ref: Ref) -> Sequence[DeclaredDim]:
    """The shape that the file gives an input; empty if it gives none."""
    declared = ref.native.declared
    return (declared and declared.shape) or ()


def input_layouts(trace: Trace, error: Finding, roles: dict[Ref, Roles]) -> Iterator[Fix]:
    """An image was given channels first to a model that takes them last, or the reverse."""
    for ref in trace.main.inputs:
        shape, taken = ref.fact.shape or (), roles.get(ref, ())
        for layouts, transposed in _other_layouts(ref):
            if "C" in taken:
                channel = taken.index("C")
                is_likely = (
                    channel == layouts.wanted.index("C") and shape[channel] != transposed[channel]
                )
            else:
                is_image = len(shape) == 4 and shape[layouts.has.index("C")] in (1, 3, 4)
                is_likely = error.code == "channels" or (is_image and bool(trace.changed))
            if is_likely and _has_stated_channels(ref, transposed, layouts.wanted.index("C")):
                yield Fix("input-layout", [NewInput(ref, transposed)], layouts)


def _has_stated_channels(ref: Ref, shape: Shape, axis: int) -> bool:
    """Whether a new shape has the channel count that the file states.

    Some convolutions take any multiple of their channels, so a trace without errors is not proof
    enough.
    """
    stated = stated_shape(ref)
    # If the input has the file's own shape, then the file itself has the wrong layout.
    if len(stated) != len(shape) or _has_stated_sizes(ref.fact.shape or (), stated):
        return True
    return not isinstance(stated[axis], int) or stated[axis] == shape[axis]


def _other_layouts(ref: Ref) -> Iterator[tuple[LayoutMismatch, Shape]]:
    """Each layout that an input may have been given in, and its shape in the other."""
    shape = ref.fact.shape or ()
    if not 3 <= len(shape) <= 5:
        return
    for has_batch in (True, False) if len(shape) == 3 else (True,):
        whole = shape if has_batch else (1, *shape)
        for is_last in (False, True):
            transposed = tuple([whole[axis] for axis in other_layout(len(whole), is_last)])
            transposed = transposed if has_batch else transposed[1:]
            if transposed != shape:
                yield layout_mismatch(ref, is_last, has_batch=has_batch), transposed


def input_ranks(trace: Trace, error: Finding) -> Iterator[Fix]:
    """An input lacks its batch axis or its one channel, or has axes too many."""
    for ref in trace.main.inputs:
        shape, stated = ref.fact.shape, stated_shape(ref)
        is_rank_wrong = len(stated) != len(shape or ()) if stated else error.code == "rank"
        if not shape or not is_rank_wrong:
            continue
        first, *rest = shape
        tries: dict[str, list[Shape]] = {
            "input-no-batch": [
                *[(batch, *shape) for batch in _batches(trace, ref)],
                *[(1, shape[-1], *shape[:-1]), (1, *rest, first)],
            ],
            "input-no-channel": [(*shape, 1), (first, 1, *rest), (1, *shape, 1), (1, 1, *shape)],
            "input-extra-batch": [tuple(rest)] if first == 1 else [],
            "input-not-flat": [(first, product(rest)), (1, product(shape))] if rest else [],
        }
        for cause, shapes in tries.items():
            for new in dict.fromkeys(shapes):
                if not stated or len(stated) == len(new):
                    yield Fix(cause, [NewInput(ref, new)])


def _batches(trace: Trace, ref: Ref) -> list[Dim]:
    """The batch sizes to try for an input: 1, the file's own, and that of the other inputs."""
    stated = stated_shape(ref)
    # The first of three axes may well be an image's channels.
    own = [stated[0]] if len(stated) not in (0, 3) and isinstance(stated[0], int) else []
    others = (one.fact.shape for one in trace.main.inputs if one is not ref and not one.constant)
    return [1, *own, *[shape[0] for shape in others if shape][:1]]


def swapped_axes(trace: Trace) -> Iterator[Fix]:
    """An input has the file's fixed sizes on other axes, as a cache with heads and time swapped."""
    for ref in trace.main.inputs:
        shape, stated = ref.fact.shape or (), stated_shape(ref)
        if len(stated) != len(shape) or _has_stated_sizes(shape, stated):
            continue
        for layouts, transposed in _other_layouts(ref):
            if _has_stated_sizes(transposed, stated):
                yield Fix("input-layout", [NewInput(ref, transposed)], layouts)
        # An image's batch of 1 would pass for one grey channel.
        for first, second in combinations(range(1 if len(shape) > 3 else 0, len(shape)), 2):
            new = list(shape)
            new[first], new[second] = new[second], new[first]
            if _has_stated_sizes(tuple(new), stated):
                yield Fix("input-swapped", [NewInput(ref, tuple(new))])


def _has_stated_sizes(shape: Shape, stated: Sequence[DeclaredDim]) -> bool:
    return all(size == claim for size, claim in zip(shape, stated) if isinstance(claim, int))
