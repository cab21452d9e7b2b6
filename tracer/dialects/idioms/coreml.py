"""Lowerings that Core ML's two dialects share: MIL ops and the older NeuralNetwork layers."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, scaled
from tracer.dialects.idioms.movement import reshaped, stacked
from tracer.dialects.idioms.results import sizes_around
from tracer.dialects.idioms.slicing import strided_slice
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.indexing import ScatterND, TopK
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.reduce import Norm, Reduce
from tracer.meanings.reshaping import Flatten, InsertAxes, Transpose
from tracer.meanings.resize import Resize, scaled_size
from tracer.meanings.response_norm import ResponseNorm
from tracer.steps.record import Ref

_NEGLIGIBLE = 1e-7  # an epsilon this small only guards against 0, and is dropped
_USUAL_L2_EPSILON = 1.01e-6  # the default, however it was rounded
_GELU_SLOPE = 1.702


def with_epsilon(op: Lowering, function: str, data: Ref, epsilon: float) -> Ref:
    """function(data + epsilon), as in Core ML's log, rsqrt and inverse."""
    shifted = applied(op, "add", data, epsilon) if epsilon > _NEGLIGIBLE else data
    return op.emit(Pointwise(function), shifted)


def l2_normalized(op: Lowering, data: Ref, epsilon: float) -> Ref:
    """Core ML adds the epsilon to the sum of squares, where Norm takes the larger."""
    axes = [-3, -2, -1]
    if epsilon <= _USUAL_L2_EPSILON:
        return op.emit(Norm("l2", axes, epsilon), data)
    squares = op.emit(Reduce("sum_square", axes, True), data)
    return op.emit(Pointwise("mul"), data, with_epsilon(op, "rsqrt", squares, epsilon))


def response_normalized(
    op: Lowering, data: Ref, axis: int, size: int, bias: float, alpha: float, beta: float
) -> Ref:
    if size < 1 or size % 2 == 0:  # Core ML does not specify which side of an even window is longer
        return op.shaped("lrn", "... -> ...", data)[0]
    return op.emit(ResponseNorm([axis], (size // 2, size // 2), bias, alpha / size, beta), data)


def sorting_order(op: Lowering, data: Ref, axis: int, descends: bool) -> Ref:
    """The int32 indices that sort the data along an axis."""
    if data.fact.shape is None:
        return op.shaped("argsort", "... -> ...", data, dtypes=["int32"])[0]
    count = op.literal(op.shape(data)[op.scope.axis(axis, op.rank(data))])
    return op.emit_all(TopK(axis, descends, "int32"), data, count)[1]


def gelu(op: Lowering, data: Ref, mode: str) -> Ref:
    if mode == "SIGMOID_APPROXIMATION":
        return op.emit(Pointwise("swish", (_GELU_SLOPE,)), data)
    return op.emit(Pointwise("gelu_tanh" if mode == "TANH_APPROXIMATION" else "gelu"), data)


def clamped_relu(op: Lowering, data: Ref, slope: float, top: float) -> Ref:
    leaky = Pointwise("leaky_relu", (slope,)) if slope else Pointwise("relu")
    return applied(op, "min", op.emit(leaky, data), top)


def scaled_tanh(op: Lowering, data: Ref, outer: float, inner: float) -> Ref:
    return scaled(op, op.emit(Pointwise("tanh"), scaled(op, data, inner)), outer)


def per_channel(
    op: Lowering, function: str, axis: int, what: str, data: Ref, vector: Ref | None
) -> Ref:
    """Applies a function with an optional vector, which has one element per channel or just one."""
    if vector is None:
        return data
    shape = data.fact.shape
    if vector.fact.size == 1 and not (shape and -len(shape) <= axis and shape[axis:][:1] == (1,)):
        return op.emit(Pointwise(function), data, reshaped(op, vector, []))
    return op.emit(PerChannel(function, axis, what), data, vector)


def parametric_softplus(op: Lowering, data: Ref, axis: int, outer: Ref, inner: Ref) -> Ref:
    smooth = op.emit(Pointwise("softplus"), per_channel(op, "mul", axis, "beta", data, inner))
    return per_channel(op, "mul", axis, "alpha", smooth, outer)


def concat_or_interleave(op: Lowering, parts: Sequence[Ref], axis: int, interleave: bool) -> Ref:
    """Concatenates the parts, or interleaves their slices along `axis`."""
    if not interleave:
        return op.emit(Concat(axis), *parts)
    axis = op.scope.axis(axis, op.rank(parts[0]))
    return op.emit(Flatten(axis, axis + 1), stacked(op, parts, axis + 1))


def masked_slice(
    op: Lowering,
    data: Ref,
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    steps: Sequence[int],
    masks: Sequence[Sequence[int]],
) -> Ref:
    """A strided slice.

    `masks` has three lists of flags: open starts, open ends and dropped axes.
    """
    begin, end, squeeze = (sum(bool(flag) << i for i, flag in enumerate(mask)) for mask in masks)
    starts = [0 if (begin & squeeze) >> axis & 1 else start for axis, start in enumerate(starts)]
    steps = steps or [1] * len(starts)
    return strided_slice(
        op, data, starts, ends, steps, begin_mask=begin, end_mask=end, shrink_axis_mask=squeeze
    )


def padded(op: Lowering, data: Ref, amounts: Sequence[Dim], mode: str, *value: Ref) -> Ref:
    """Pads the last axes. `amounts` is flat: before, after, before, after and so on."""
    spare = 2 * op.rank(data) - len(amounts)
    if spare < 0 or spare % 2:
        op.invalid(f"it has {len(amounts)} pad amounts for {op.rank(data)} axes")
    amounts = [*[0] * spare, *amounts]
    before, after = op.literal(amounts[0::2]), op.literal(amounts[1::2])
    return op.emit(Pad(mode), data, before, after, *value)


def resized(op: Lowering, data: Ref, sizes: Sequence[Dim], mode: str, coordinates: str) -> Ref:
    """Resizes the last axes."""
    rank = op.rank(data)
    meaning = Resize(op.scope.axes(range(-len(sizes), 0), rank), mode, coordinates)
    if mode == "nearest" and coordinates != "asymmetric":
        meaning.nearest = "round_prefer_ceil"
    if coordinates == "centred_align_corners" and all(map(dims.is_never_one, sizes)):
        meaning.coordinates = "align_corners"  # they differ only where one sample is taken
    return op.emit(meaning, data, op.literal(sizes))


def upsampled(op: Lowering, data: Ref, scales: Sequence[float], mode: str, coordinates: str) -> Ref:
    """Resizes the last axes by scales. Samples are spaced by the ratio of the rounded sizes."""
    op.scope.axis(-len(scales), op.rank(data))
    sizes = []
    for size, scale in zip(op.shape(data)[-len(scales) :], scales):
        if not 0 < scale < float("inf"):
            op.invalid(f"its scales {list(scales)} are not all positive")
        is_whole = scale == int(scale)
        sizes.append(size * int(scale) if is_whole else scaled_size(op.scope, size, scale))
    return resized(op, data, sizes, mode, coordinates)


def sliding_windows(op: Lowering, data: Ref, axis: int, width: int, step: int) -> list[Ref]:
    """Replaces an axis by two: the windows, `step` apart, and the `width` elements of each."""
    if step < 1:
        op.invalid(f"its step is {step}")
    sizes = sizes_around(op, data, axis) | {"width": width, "step": step}
    op.scope.at_most(width, op.shape(data)[axis], what="window and its axis", axis=axis)
    signature = "* -> *before, (size - width)//step + 1, width, *after"

    def values(array: Array) -> Array:
        starts = range(0, array.shape[axis] - width + 1, step)
        return array.take([range(start, start + width) for start in starts], axis)

    return op.shaped("sliding_windows", signature, data, sizes=sizes, values=values)


def banded(op: Lowering, data: Ref, lowest: float, highest: float) -> list[Ref]:
    """Keeps the diagonals from `lowest` to `highest`.

    The main one is 0, and those above are > 0.
    """

    def values(array: Array) -> Array:
        import numpy as np

        rows, columns = np.indices(array.shape[-2:])
        kept = (lowest <= columns - rows) & (columns - rows <= highest)
        return np.where(kept, array, np.zeros((), array.dtype))

    return op.shaped("band_part", "... -> ...", data, values=values)


def scattered_slices(
    op: Lowering, data: Ref, indices: Ref, updates: Ref, axis: int, reduction: str
) -> Ref:
    """Scatters whole slices along an axis, by moving it to the front for a ScatterND."""
    rank, count = op.rank(data), op.rank(indices)
    axis = op.scope.axis(axis, rank)
    if axis:
        data = op.emit(Transpose([axis, *range(axis), *range(axis + 1, rank)]), data)
        order = [*range(axis, axis + count), *range(axis), *range(axis + count, rank + count - 1)]
        updates = op.emit(Transpose(order), updates)
    result = op.emit(ScatterND(reduction), data, op.emit(InsertAxes([-1]), indices), updates)
    back = [*range(1, axis + 1), 0, *range(axis + 1, rank)]
    return op.emit(Transpose(back), result) if axis else result
