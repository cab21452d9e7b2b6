"""Finds the setting in which two ops of one kind differ: a window, an axis or an attribute."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.arrays.arrangements import closest, is_transposing
from tracer.compare.details import ChangedSetting, WrongAxes
from tracer.compare.pairing.keys import hashable
from tracer.compare.probing.matching import Matcher
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.layers import fixed_shape
from tracer.compare.steps.loops import WholeLoop, WholeSelection
from tracer.meanings.blocks import SpaceToBatch
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.fourier import Fourier
from tracer.meanings.indexing import Gather
from tracer.meanings.layout import Slide, spatial_axes
from tracer.meanings.movement import Concat, Pad, Reverse, Split
from tracer.meanings.recurrent import Recurrent
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.resize import Resize
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.slicing import Crop, Slice
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.record import Step


def label(op: Step) -> str:
    """What an op does, in a word that is the same in every format."""
    meaning = op.meaning
    if isinstance(meaning, Pointwise | PerChannel | Recurrent | Fourier):
        return meaning.function
    if is_cut(op):
        return "slice"
    if isinstance(meaning, Softmax) and meaning.log:
        return "log_softmax"
    if isinstance(meaning, ShapeOnly):
        return meaning.name
    if isinstance(meaning, WholeLoop):
        return "selection" if isinstance(meaning, WholeSelection) else "loop"
    name, function = type(meaning).__name__.lower(), getattr(meaning, "function", None)
    return f"{function} {name}" if function else name


def is_cut(op: Step) -> bool:
    """Whether an op takes a fixed part of its data. `x[:, 0]` is a Gather in some formats."""
    if isinstance(op.meaning, Gather):
        return op.operands[1].fact.size == 1 and op.operands[1].fact.is_concrete
    return isinstance(op.meaning, Slice | Crop | Split)


def _slides(op: Step) -> list[Slide]:
    meaning = op.meaning
    if not isinstance(meaning, Conv | ConvTranspose | Pool) or op.results[0].fact.size is None:
        return []
    result, data = fixed_shape(op.results[0]), fixed_shape(op.operands[0])
    if isinstance(meaning, Pool):
        return meaning.slides(result, data)
    return meaning.slides(result, data, fixed_shape(op.operands[1]))


def changed_window(
    ours: Sequence[Step], theirs: Sequence[Step], readers: Sequence[Step]
) -> Reason | None:
    """Two windows, each with any explicit pad before it, that do not slide alike."""
    first, second = _first_window([*ours, *readers[:1]]), _first_window([*theirs, *readers[1:]])
    if first is None or second is None:
        return None
    (before, old), (after, new) = first, second
    if isinstance(before.meaning, Pool) != isinstance(after.meaning, Pool):
        return None
    for what in old:
        if what in new and old[what] != new[what]:
            kind: ReasonKind = "padding" if what.startswith("pad") else "window"
            return Reason.between(kind, before, after, ChangedSetting(what, old[what], new[what]))
    return None


def _first_window(ops: Sequence[Step]) -> tuple[Step, dict[str, object]] | None:
    """The first op that slides a window, and its settings with those of the ops ahead of it."""
    place = next((at for at, op in enumerate(ops) if _slides(op)), None)
    if place is None:
        return None
    op, ahead = ops[place], ops[:place]
    ways = _slides(op)
    kept = [at for at, way in enumerate(ways) if (way.taps, way.size, way.places) != (1, 1, 1)]
    settings: dict[str, object] = {"kernel": [ways[at].taps for at in kept]}
    for one in ahead:
        if isinstance(one.meaning, SpaceToBatch):
            # This is a dilated window in another form, whose pads and strides are not its own.
            blocks = [*(one.operands[1].fact.contents or ())]
            is_plain = len(blocks) == len(kept) and not one.meaning.inverse
            return op, settings | ({"dilations": blocks} if is_plain else {})
    pads, mode = [way.pads for way in ways], "constant"
    for pad in ahead:
        if isinstance(pad.meaning, Pad) and (amounts := _amounts(pad)):
            layout = getattr(op.meaning, "data")  # noqa: B009
            extra = [amounts[axis] for axis in spatial_axes(layout) if axis < len(amounts)]
            if _total(extra) != _total(amounts):  # a transpose lies between the two
                extra = [pair for pair in amounts if any(pair)]
            if len(extra) == len(pads):
                pads = [(a + c, b + d) for (a, b), (c, d) in zip(pads, extra)]
            mode = pad.meaning.mode if mode == "constant" else mode
    return op, settings | {
        "strides": [ways[at].stride for at in kept],
        "dilations": [ways[at].dilation for at in kept],
        "pads": [pads[at] for at in kept],
        "pad mode": mode,
    }


def _amounts(pad: Step) -> list[tuple[int, int]]:
    """A Pad's amounts before and after the data, for each axis."""
    return list(zip(*[ref.fact.contents or () for ref in pad.operands[1:3]]))


def _total(pads: Sequence[tuple[int, int]]) -> int:
    return sum(abs(amount) for pair in pads for amount in pair)


def changed_setting(before: Step, after: Step) -> Reason | None:
    ours, theirs = before.meaning, after.meaning
    fields: Sequence[str] = ()
    kind: ReasonKind = "attribute"
    if isinstance(ours, Norm | BatchNorm):
        kind, fields = "epsilon", ["epsilon"]
    elif isinstance(ours, Resize):
        kind = "resize"
        fields = ["mode", "coordinates", *["nearest"] * (ours.mode == "nearest"), "options"]
    elif isinstance(ours, Pool) and before.function == after.function == "mean":
        kind, fields = "padding", ["counts_pads", "counts_overhang"]
    elif isinstance(ours, Pad):
        old, new = ([pair for pair in _amounts(op) if any(pair)] for op in (before, after))
        if old and new and sorted(old) != sorted(new):  # the layouts may differ
            return Reason.between("padding", before, after, ChangedSetting("pads", old, new))
        kind, fields = "padding", ["mode"]
    elif isinstance(ours, Pointwise) and ours.function == after.function:
        kind, fields = "activation", ["params"]
    elif not isinstance(ours, Pointwise):
        flags = "blocks_first", "exclusive", "reverse", "largest"
        fields = [name for name in flags if hasattr(ours, name)]
    for name in fields:
        left, right = getattr(ours, name), getattr(theirs, name)
        is_number = name in ("epsilon", "params") and np.shape(left) == np.shape(right)
        if not (
            np.allclose(left, right, 1e-3, 0) if is_number else hashable(left) == hashable(right)
        ):
            return Reason.between(kind, before, after, ChangedSetting(name, left, right))
    return None


def changed_axes(matcher: Matcher, ours: Sequence[Step], theirs: Sequence[Step]) -> Reason | None:
    """Finds like ops that read equal data and work along different axes."""
    kinds, tester = Reduce | Softmax | Norm | Cumulative | Concat | Reverse, matcher.tester
    for before in [op for op in ours if isinstance(op.meaning, kinds)]:
        for after in [op for op in theirs if label(op) == label(before)]:
            left, right = (
                tester.before.value(before.operands[0]),
                tester.after.value(after.operands[0]),
            )
            if left is None or right is None or left.size != right.size:
                continue
            ((gap, way),) = closest(left, right)
            if gap > 0.02 or way.split != left.shape or not is_transposing(way):
                continue
            long = [axis for axis, size in enumerate(right.shape) if size != 1]
            became = dict(zip([axis for axis in way.order if left.shape[axis] != 1], long))
            wanted = sorted(became[axis] for axis in _axes(before) if axis in became)
            if wanted != [axis for axis in _axes(after) if axis in long]:
                axes = WrongAxes(_axes(before), _axes(after), wanted, (left.shape, right.shape))
                return Reason.between("axis", before, after, axes)
    return None


def _axes(op: Step) -> list[int]:
    meaning, rank = op.meaning, len(fixed_shape(op.operands[0]))
    axes = [meaning.axis] if hasattr(meaning, "axis") else getattr(meaning, "axes", None)
    return sorted(axis % max(rank, 1) for axis in (range(rank) if axes is None else axes))
