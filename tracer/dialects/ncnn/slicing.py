"""Layers that cut a blob."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.expressions import evaluated
from tracer.dialects.ncnn.movement import letters_of
from tracer.dialects.ncnn.table import UNSET, axis_of, blob, blobs, dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Split
from tracer.meanings.slicing import Crop, Paste
from tracer.steps.record import Ref

_Box = dict[int, tuple[Dim, Dim]]  # a start and a size, by axis
_TO_THE_END = 2**31 - 1


def _cut(op: Lowering, data: Ref, box: _Box) -> Ref:
    shape = op.shape(data)
    box = {axis: part for axis, part in box.items() if part != (0, shape[axis])}
    if not box:
        return data
    starts, sizes = zip(*box.values())
    if not all(op.scope.at_most(1, n, "negative-size", what="cropped size") for n in sizes):
        unknown = op.scope.unknown_shape(len(shape), op.scope.cause(dims.CauseKind.ERROR))
        return op.stated(Fact(data.fact.dtype, unknown))[0]
    return op.emit(Crop(list(box)), data, op.literal(starts), op.literal(sizes))


@dialect.op("Slice")
def slice_(op: Lowering) -> list[Ref]:
    data, count = blob(op), len(op.node.outputs)
    axis, sizes, ends = axis_of(op, data), op.attr("slices", []), op.attr("indices", [])
    whole = op.shape(data)[axis]
    if len(ends) + 1 < count if ends else len(sizes) < count:
        op.invalid(f"it has {count} outputs and {len(ends or sizes)} slices")
    start: Dim = 0
    parts: list[tuple[Dim, Dim]] = []
    for index in range(count):
        if ends:
            end = whole if index == count - 1 else ends[index] + whole * (ends[index] < 0)
            size = end - start
        else:
            size = (whole - start) // (count - index) if sizes[index] == UNSET else sizes[index]
        parts.append((start, size))
        start += size
    if start == whole and all(dims.least(size) > 0 for _, size in parts):
        return op.emit_all(Split(axis, count), data, op.literal([size for _, size in parts]))
    return [_cut(op, data, {axis: part}) for part in parts]


@dialect.op("GLU")
def glu(op: Lowering) -> Ref:
    data = blob(op)
    axis = axis_of(op, data)
    half = op.shape(data)[axis] // 2
    value, gate = (_cut(op, data, {axis: (start, half)}) for start in (0, half))
    return op.emit(Pointwise("mul"), value, applied(op, "sigmoid", gate))


@dialect.op("Crop")
def crop(op: Lowering) -> Ref:
    data = blob(op)
    op.ignore(*[name for name in op.node.attributes if not name.isdecimal()])
    if op.attr("starts_expr", "") and op.attr("ends_expr", ""):
        lists = [evaluated(op, op.attr(f"{name}_expr", "")) for name in ("starts", "ends", "axes")]
        return _cut(op, data, _by_bounds(op, data, *lists))
    if op.attr("starts", []) and op.attr("ends", []):
        lists = [op.attr(name, []) for name in ("starts", "ends", "axes")]
        return _cut(op, data, _by_bounds(op, data, *lists))
    letters, box = letters_of(op, data), {}
    if any(op.attr(f"out{one}", 0) or op.attr(f"{one}offset2", 0) for one in "whdc"):
        for axis, (letter, size) in enumerate(zip(letters, op.shape(data))):
            start, most = op.attr(f"{letter}offset", 0), op.attr(f"out{letter}", 0)
            left = size - start - op.attr(f"{letter}offset2", 0)
            box[axis] = start, left if most == UNSET else dims.minimum(most, left)
        return _cut(op, data, box)
    reference = blobs(op, 2)[1]
    if op.attr("woffset", 0) == UNSET:  # the second blob's elements give the box
        result = ", ".join([f"{letter.upper()}_kept <= {letter}" for letter in letters])
        return op.shaped("crop_by_blob", f"{', '.join(letters)}; * -> {result}")[0]
    wanted = dict(zip(letters_of(op, reference), op.shape(reference)))
    if op.rank(reference) != op.rank(data):
        wanted["c"] = op.shape(data)[0]
    for axis, letter in enumerate(letters):
        box[axis] = op.attr(f"{letter}offset", 0), wanted.get(letter, 1)
    return _cut(op, data, box)


def _by_bounds(
    op: Lowering, data: Ref, starts: Sequence[Dim], ends: Sequence[Dim], axes: Sequence[Dim]
) -> _Box:
    """Slicing as in NumPy, except that an end of 0 is the axis's end and a start is not clamped."""
    shape, box = op.shape(data), {}
    places = [axis for axis in axes if isinstance(axis, int)] or list(range(len(shape)))
    if min(len(starts), len(ends)) < len(places) or len(places) < len(axes):
        op.invalid(f"it has {len(starts)} starts and {len(ends)} ends for {len(places)} axes")
    for place, start, end in zip(places, starts, ends):
        if len(shape) > 1 and not -len(shape) <= place < len(shape):
            continue
        size = shape[place % len(shape)]
        start = 0 if start == UNSET else dims.select(dims.is_less(start, 0), size + start, start)
        if end in (UNSET, _TO_THE_END):
            end = size
        else:
            end = dims.select(dims.is_less(0, end), dims.minimum(size, end), size + end)
        box[place % len(shape)] = start, end - start
    return box


@dialect.op("CopyTo")
def copy_to(op: Lowering) -> Ref:
    data, box = blobs(op, 2)[:2]
    if data.fact.shape is None or rank_of(box) != op.rank(data):
        return op.shaped("copy_to", "...; * -> ...")[0]
    shape = op.shape(data)
    op.ignore(*[f"{letter}offset" for letter in "whdc"])
    firsts: list[Dim] = [op.attr(f"{letter}offset", 0) for letter in letters_of(op, data)]
    axes = op.attr("axes", []) or range(len(shape))
    if starts := op.attr("starts", []):
        firsts = [0] * len(shape)
        for axis, start in zip(axes, starts):
            axis = 0 if len(shape) == 1 else op.scope.axis(axis, len(shape))
            firsts[axis] = 0 if start == UNSET else start + shape[axis] * (start < 0)
    return op.emit(Paste(), data, box, op.literal(firsts))


@dialect.op("Diag")
def diag(op: Lowering) -> list[Ref]:
    shape, offset = op.shape(blob(op)), op.attr("diagonal", 0)
    values = partial(_diagonal, offset)
    if len(shape) == 1:
        return op.shaped("diag", "N -> N + k, N + k", sizes={"k": abs(offset)}, values=values)
    rows, columns = op.shape(blob(op), 2)
    length = dims.minimum(rows + min(offset, 0), columns - max(offset, 0))
    return op.shaped("diagonal", "_, _ -> L", sizes={"L": dims.maximum(length, 0)}, values=values)


def _diagonal(offset: int, data: Array) -> Array:
    import numpy as np

    return np.diag(data, offset)
