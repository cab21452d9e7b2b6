"""Convolutions and pools. Most of them also take one image with no batch axis."""

from __future__ import annotations

from collections.abc import Callable

from tracer.dialects.aten.promotion import apply
from tracer.dialects.aten.table import Sizes, as_number, per_axis, rule
from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.patches import adaptively_pooled, emit_max_indices, even_pool
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.layout import channels_first, spatial_letters
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref


def for_each_rank(*patterns: str) -> str:
    return " ".join([pattern.format(count) for pattern in patterns for count in (1, 2, 3)])


def spatial_count(op: Lowering) -> int:
    """The digit in a name such as max_pool2d."""
    return int(next(letter for letter in op.name if letter.isdecimal()))


def window_of(
    op: Lowering, count: int, stride: Sizes, padding: Sizes | str, dilation: Sizes
) -> Window:
    strides, dilations = (
        [as_number(op, n) for n in per_axis(op, one, count)] for one in (stride, dilation)
    )
    if isinstance(padding, str):
        return Window(strides, dilations, padding)
    pads = [op.scope.count(pad, "padding") for pad in per_axis(op, padding, count)]
    return Window(strides, dilations, [(pad, pad) for pad in pads])


def _batched(op: Lowering, x: Ref, count: int, lower: Callable[[Ref], Ref]) -> Ref:
    """Applies `lower`, which needs a batch axis, to an input that may have none."""
    if x.fact.shape is None:
        op.shape(x)  # raises, since the result's rank depends on the input's
    if op.rank(x) != count + 1:
        return lower(x)
    return op.emit(DropAxes([0]), lower(op.emit(InsertAxes([0]), x)))


@rule("convolution _convolution " + for_each_rank("conv{}d", "conv_transpose{}d"))
def convolution(
    op: Lowering,
    x: Ref,
    weight: Ref,
    bias: Ref | None = None,
    stride: Sizes = (1,),
    padding: Sizes | str = (0,),
    dilation: Sizes = (1,),
    transposed: bool = False,
    output_padding: Sizes = (0,),
    groups: Dim = 1,
) -> Ref:
    op.ignore("benchmark", "deterministic", "allow_tf32")
    is_general = op.name.endswith("convolution")
    count = max(op.rank(weight) - 2, 1) if is_general else spatial_count(op)
    window = window_of(op, count, stride, padding, dilation)
    layout, taps = channels_first(count), spatial_letters(count)
    meaning: Conv | ConvTranspose = Conv(window, layout, f"OI{taps}", groups)
    if transposed or "transpose" in op.name:
        extra = per_axis(op, output_padding, count)
        for more, room in zip(extra, map(max, window.strides, window.dilations)):
            op.scope.at_most(more + 1, room, what="output padding plus 1, and stride or dilation")
        meaning = ConvTranspose(window, layout, f"IO{taps}", groups, extra)

    def lower(images: Ref) -> Ref:
        return biased(op, op.emit(meaning, images, weight), bias, 1)

    return lower(x) if is_general else _batched(op, x, count, lower)


@rule(for_each_rank("max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"))
def pool(
    op: Lowering,
    x: Ref,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> list[Ref]:
    count = spatial_count(op)
    size = per_axis(op, kernel_size, count)
    function = "max" if op.name.startswith("max") else "sum" if divisor_override else "mean"
    if not all(isinstance(step, int) for step in stride or size):
        return _pool_by_sizes(op, x, function, size, per_axis(op, stride or size, count))
    window = window_of(op, count, stride or size, padding, dilation)
    window.rounding = "ceil_inside" if ceil_mode else "floor"
    for pad, taps in zip(per_axis(op, padding, count), size):
        op.scope.at_most(2 * pad, taps, what="padding of both sides and the window")
    counts_pads = function == "mean" and count_include_pad
    meaning = Pool(function, size, window, channels_first(count), counts_pads)
    result = _batched(op, x, count, lambda images: op.emit(meaning, images))
    if divisor_override:
        result = apply(op, "div", result, divisor_override, dtype=x.fact.dtype)
    if len(op.node.outputs) < 2:
        return [result]
    return [result, emit_max_indices(op, meaning, x, result, -count)]


def _pool_by_sizes(op: Lowering, x: Ref, function: str, size: Sizes, stride: Sizes) -> list[Ref]:
    """A pool with a symbolic stride, as in avg_pool2d(x, x.shape[2:])."""
    shape, count = op.shape(x), len(size)
    pads = per_axis(op, op.attr("padding", 0), count)
    gaps = per_axis(op, op.attr("dilation", 1), count)
    if shape[-count:] == tuple(size) and pads == [0] * count and function != "sum":
        return _with_indices(op, op.emit(Reduce(function, list(range(-count, 0)), True), x))
    if op.attr("ceil_mode", False):
        as_number(op, next(step for step in stride if not isinstance(step, int)))
    sizes = [
        (whole + 2 * pad - (taps - 1) * gap - 1) // step + 1
        for whole, pad, taps, gap, step in zip(shape[-count:], pads, size, gaps, stride)
    ]
    return _with_indices(op, with_shapes(op, op.name, (*shape[:-count], *sizes))[0])


def _with_indices(op: Lowering, result: Ref) -> list[Ref]:
    if len(op.node.outputs) < 2:
        return [result]
    return [result, *with_shapes(op, "max_pool_indices", op.shape(result), dtypes=["int64"])]


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d")
@rule(for_each_rank("adaptive_avg_pool{}d", "adaptive_max_pool{}d"))
def adaptive_pool(op: Lowering, x: Ref, output_size: Sizes) -> list[Ref]:
    count, function = spatial_count(op), "max" if "max" in op.name else "mean"
    shape = op.shape(x, count + 1 if op.rank(x) == count + 1 else count + 2)
    wanted = per_axis(op, output_size, count)
    if wanted == [1] * count:
        result = op.emit(Reduce(function, list(range(len(shape) - count, len(shape))), True), x)
    elif even := even_pool(function, shape[-count:], wanted):
        result = _batched(op, x, count, lambda images: op.emit(even, images))
    else:
        result = adaptively_pooled(op, function, x, wanted)
    if len(op.node.outputs) < 2:
        return [result]
    return [result, adaptively_pooled(op, "argmax", x, wanted, "int64")]
