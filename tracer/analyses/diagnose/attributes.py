"""Fixes for attributes that converters drop or get wrong, at the failing step or shortly before.

Each function's docstring gives the fault that it proposes fixes for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from msgspec.structs import replace

from tracer.analyses.diagnose.edits import NewField, NewWindow, ReorderedAmounts, with_field
from tracer.analyses.diagnose.record import Fix, layout_mismatch
from tracer.analyses.diagnose.trials import fits
from tracer.analyses.layout import other_layout
from tracer.dims import exact_div
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.indexing import Gather, TopK
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Concat, Pad, Split
from tracer.meanings.reduce import BatchNorm, Cumulative, Reduce, Softmax
from tracer.meanings.reshaping import DropAxes, InsertAxes, Transpose
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.finding import Finding
from tracer.steps.record import Step

JOIN_ERRORS = ("broadcast", "concat-size")  # the errors where two branches meet


def squeezes_without_axes(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A squeeze without axes takes a batch of 1 as well."""
    for step in upstream:
        if isinstance(step.meaning, DropAxes) and step.meaning.axes is None:
            shape = step.operands[0].fact.shape or ()
            ones = [axis for axis, size in enumerate(shape) if size == 1]
            for kept in ones[:3] if len(ones) > 1 else ():
                yield _new_field("squeeze", step, "axes", [axis for axis in ones if axis != kept])


def misplaced_amounts(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A Pad's amounts or a Resize's scales are listed in the other layout's order."""
    for step in upstream:
        if not isinstance(step.meaning, Pad | Resize):
            continue
        data, *lists = step.operands[: 3 if isinstance(step.meaning, Pad) else 2]
        rank, rows = len(data.fact.shape or ()), [ref.fact.contents or () for ref in lists]
        if rank < 3 or any(len(row) != rank for row in rows):
            continue
        for is_last in (True, False):
            # What was meant for the channels leaves them as they are, as it does the batch.
            if all(row[-1 if is_last else 1] == row[0] for row in rows):
                order = other_layout(rank, is_last)
                edit = ReorderedAmounts(step.site, step.meaning, data, len(rows), order)
                yield Fix("amounts-layout", [edit], layout_mismatch(data, is_last))


def missing_groups(error: Finding) -> Iterator[Fix]:
    """A depthwise or grouped kernel is used in a plain convolution."""
    step = error.failed_step
    meaning, clash = step.meaning, error.clash
    if isinstance(meaning, Conv) and meaning.groups == 1 and error.code == "channels" and clash:
        groups = exact_div(clash.left, clash.right)
        outputs = (step.operands[1].fact.shape or ())[meaning.kernel.index("O")]
        # The model's own input is more likely to have the wrong number of channels.
        is_likely = step.operands[0].step is not None or outputs == clash.left
        if isinstance(groups, int) and is_likely and fits(replace(meaning, groups=groups), step):
            yield _new_field("groups", step, "groups", groups)


def wrong_keepdims(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A reduction drops axes that a later op needs, which formats default to differently."""
    for step in upstream:
        if isinstance(step.meaning, Reduce) and not step.meaning.keep:
            yield _new_field("dropped-axes", step, "keep", True)


def missing_padding(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A convolution with too little padding shrinks one of two branches that meet."""
    for step in upstream:
        if isinstance(step.meaning, Conv) and _shrinks(step, step.meaning):
            yield Fix("padding", [NewWindow(step.site, step.meaning, "padding", "same")])


def _shrinks(step: Step, conv: Conv) -> bool:
    data, kernel = (ref.fact.shape for ref in step.operands)
    if data is None or kernel is None or not step.results or "same" in conv.window.padding:
        return False
    axes = enumerate(zip(spatial_axes(conv.data), spatial_axes(conv.kernel)))
    return any(
        sum(conv.window.pads(index, data[axis], kernel[tap]))
        != conv.window.reach(index, kernel[tap]) - 1
        for index, (axis, tap) in axes
    )


def missing_strides(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A projection shortcut, which has a kernel of 1, lacks the stride of the other branch."""
    windowed = [(s, s.meaning) for s in upstream if isinstance(s.meaning, Conv | Pool)]
    used = [tuple(meaning.window.strides) for _, meaning in windowed]
    strided = [strides for strides in dict.fromkeys(used) if max(strides, default=1) > 1]
    for step, meaning in windowed:
        if isinstance(meaning, Conv) and max(meaning.window.strides, default=1) == 1:
            kernel = step.operands[1].fact.shape or ()
            taps = [size for size, letter in zip(kernel, meaning.kernel) if letter not in "IOG"]
            for strides in strided if set(taps) == {1} else ():
                yield Fix("stride", [NewWindow(step.site, meaning, "strides", list(strides))])


def wrong_rounding(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A pool's ceil mode, or a transposed convolution's output padding, was lost."""
    for step in upstream:
        meaning = step.meaning
        if not isinstance(meaning, Pool | ConvTranspose):
            continue
        window = meaning.window
        if "same" in window.padding or max(window.strides, default=1) == 1:
            continue
        if isinstance(meaning, Pool) and window.rounding == "floor":
            yield Fix("pool-rounding", [NewWindow(step.site, meaning, "rounding", "ceil")])
        elif isinstance(meaning, ConvTranspose) and not any(n != 0 for n in meaning.output_padding):
            amounts = [stride - 1 for stride in window.strides]
            yield _new_field("output-padding", step, "output_padding", amounts)


def wrong_axes(steps: Sequence[Step]) -> Iterator[Fix]:
    """One of these steps works along another axis than was meant."""
    for step in steps:
        for field, value in _other_axes(step):
            if fits(with_field(step.meaning, field, value), step):
                yield _new_field("axis", step, field, value)


def _other_axes(step: Step) -> Iterator[tuple[str, object]]:
    """Each other value that a step's axis, axes or permutation could have, by field."""
    meaning = step.meaning
    rank = len(step.operands[0].fact.shape or ()) if step.operands else 0
    # An image's batch is no channel and is not pooled, though its size may happen to fit.
    first = int(rank > 3 and isinstance(meaning, PerChannel | BatchNorm | Reduce))
    if isinstance(meaning, Concat | Split | PerChannel | BatchNorm | Gather | TopK | Cumulative):
        for axis in reversed(range(first, rank)):
            if axis not in (meaning.axis, meaning.axis + rank):
                yield "axis", axis
    elif isinstance(meaning, Reduce | DropAxes | InsertAxes | Softmax) and meaning.axes:
        if isinstance(meaning, InsertAxes):
            rank += len(meaning.axes)
        old = {axis + rank if axis < 0 else axis for axis in meaning.axes}
        sets = list(combinations(range(first, rank), len(old))) if rank <= 6 else []
        yield from (("axes", list(axes)) for axes in reversed(sets) if set(axes) != old)
    elif isinstance(meaning, Transpose) and meaning.order and 2 <= len(meaning.order) == rank <= 5:
        yield from (("order", list(order)) for order in _other_orders(meaning.order))


def _other_orders(order: Sequence[int]) -> list[tuple[int, ...]]:
    """Other permutations, the likeliest first: the inverse, the changes of layout, the identity."""
    rank = len(order)
    inverse = sorted(range(rank), key=lambda axis: order[axis] % rank)
    usual = [inverse, other_layout(rank, True), other_layout(rank, False), list(range(rank))]
    rest = [[0, *one] for one in permutations(range(1, rank))] if rank <= 4 else []
    return [one for one in dict.fromkeys(map(tuple, [*usual, *rest])) if one != tuple(order)]


def _new_field(cause: str, step: Step, field: str, value: object) -> Fix:
    return Fix(cause, [NewField(step.site, step.meaning, field, value)])
