"""Convolutions, pools and the other layers, as functions."""

from __future__ import annotations

from typing import Any

from tracer.dialects.idioms.arithmetic import scaled_and_biased
from tracer.dialects.idioms.batch_norm import inverse_deviation
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.keras import windows
from tracer.dialects.keras.ops.binding import function, shaped, sizes_of
from tracer.dialects.keras.table import give_up_as_custom, layout_of, per_axis
from tracer.dialects.lowering import Lowering
from tracer.meanings.blocks import DepthToSpace
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.layout import spatial_axes, spatial_letters
from tracer.meanings.reduce import BatchNorm
from tracer.meanings.response_norm import ResponseNorm
from tracer.meanings.window import ConvTranspose, Window
from tracer.steps.record import Ref

_WINDOW_PARAMETERS = 'strides=1 padding="valid" dilation_rate=1 data_format=null'

shaped("ops.CTCLoss(target output)", "N, _; N, T, classes -> N", 1)


def _window(op: Lowering, data: Ref, settings: tuple[Any, ...]) -> tuple[Window, str]:
    strides, padding, dilations, data_format = settings
    count = op.rank(data) - 2
    return windows.window_of(op, count, strides, padding, dilations), layout_of(data_format, count)


@function(f"ops.Conv(inputs! kernel! {_WINDOW_PARAMETERS})")
def conv(op: Lowering, data: Ref, kernel: Ref, *settings: Any) -> Ref:
    return windows.convolved(op, data, kernel, *_window(op, data, settings), None)


@function(f"ops.DepthwiseConv(inputs! kernel! {_WINDOW_PARAMETERS})")
def depthwise_conv(op: Lowering, data: Ref, kernel: Ref, *settings: Any) -> Ref:
    return windows.depthwise(op, data, kernel, *_window(op, data, settings))


@function(f"ops.SeparableConv(inputs! depthwise_kernel! pointwise_kernel! {_WINDOW_PARAMETERS})")
def separable_conv(op: Lowering, data: Ref, kernel: Ref, mixing: Ref, *settings: Any) -> Ref:
    window, order = _window(op, data, settings)
    spread = windows.depthwise(op, data, kernel, window, order)
    return windows.convolved(op, spread, mixing, Window(), order, 1)


@function(f"ops.ConvTranspose(inputs! kernel! output_padding=null {_WINDOW_PARAMETERS})")
def conv_transpose(op: Lowering, data: Ref, kernel: Ref, extra: Any, *settings: Any) -> Ref:
    return windows.transposed(op, data, kernel, *_window(op, data, settings), extra)


@function("ops.MaxPool ops.AveragePool(inputs! pool_size strides padding data_format)")
def pool(op: Lowering, data: Ref, size: Any, strides: Any, padding: str, data_format: Any) -> Ref:
    order = layout_of(data_format, op.rank(data) - 2)
    return windows.pooled(op, data, size, strides, padding, order)


@function("ops.AdaptiveMaxPool ops.AdaptiveAveragePool(inputs! output_size data_format)")
def adaptive_pool(op: Lowering, data: Ref, size: Any, data_format: Any) -> Ref:
    count = op.rank(data) - 2
    return windows.adaptively_pooled(
        op, data, per_axis(op, size, count), layout_of(data_format, count)
    )


def _spatial(values: Any, order: str) -> Any:
    """The spatial entries of strides or the like. TensorFlow also accepts one entry per axis."""
    is_whole = isinstance(values, list) and len(values) == len(order)
    return [values[axis] for axis in spatial_axes(order)] if is_whole else values


def _tf_layout(op: Lowering, data: Ref, data_format: str) -> str:
    is_first = data_format.startswith("NC")
    return layout_of("channels_first" if is_first else None, op.rank(data) - 2)


def _tf_window(op: Lowering, data: Ref, kernel: Ref, *settings: Any) -> tuple[Window, str]:
    strides, padding, data_format, dilations = settings
    if not isinstance(padding, str) or op.rank(data) != op.rank(kernel):
        give_up_as_custom(op)  # explicit pads, or several batch axes
    order = _tf_layout(op, data, data_format)
    steps, gaps = _spatial(strides, order), _spatial(dilations, order)
    return windows.window_of(op, len(order) - 2, steps, padding, gaps), order


@function(
    "tf.nn.conv1d tf.nn.conv2d tf.nn.conv3d tf.nn.convolution tf.nn.depthwise_conv2d "
    "tf.nn.atrous_conv2d"
    '(input|value! filters|filter! strides|stride=1 padding="VALID" data_format="" '
    "dilations|dilation_rate|rate=1)"
)
def tf_conv(op: Lowering, data: Ref, kernel: Ref, *settings: Any) -> Ref:
    window, order = _tf_window(op, data, kernel, *settings)
    if "depthwise" in op.name:
        return windows.depthwise(op, data, kernel, window, order)
    return windows.convolved(op, data, kernel, window, order, None)


@function(
    "tf.nn.separable_conv2d(input! depthwise_filter! pointwise_filter! strides padding "
    'data_format="" dilations|rate=1)'
)
def tf_separable_conv(op: Lowering, data: Ref, kernel: Ref, mixing: Ref, *settings: Any) -> Ref:
    window, order = _tf_window(op, data, kernel, *settings)
    spread = windows.depthwise(op, data, kernel, window, order)
    return windows.convolved(op, spread, mixing, Window(), order, 1)


@function(
    "tf.nn.conv1d_transpose tf.nn.conv2d_transpose tf.nn.conv3d_transpose tf.nn.conv_transpose"
    '(input|value! filters|filter! output_shape strides padding="SAME" data_format="" dilations=1)'
)
def tf_conv_transpose(op: Lowering, data: Ref, kernel: Ref, shape: Any, *settings: Any) -> Ref:
    window, order = _tf_window(op, data, kernel, *settings)
    sizes = op.literal(_spatial(sizes_of(op, shape), order))
    meaning = ConvTranspose(window, order, spatial_letters(len(order) - 2) + "OI")
    return op.emit(meaning, data, kernel, sizes)


@function(
    " ".join(f"tf.nn.{kind}_pool{end}" for kind in ("max", "avg") for end in ("", "1d", "2d", "3d"))
    + '(input|value! ksize strides padding data_format="")'
)
def tf_pool(op: Lowering, data: Ref, size: Any, strides: Any, padding: Any, given: str) -> Ref:
    order = _tf_layout(op, data, given)
    if not isinstance(padding, str) or _spans_channels(size, order):
        give_up_as_custom(op)
    return windows.pooled(op, data, _spatial(size, order), _spatial(strides, order), padding, order)


@function('tf.nn.max_pool_with_argmax(input! ksize strides padding output_dtype|Targmax="int64")')
def pool_with_places(op: Lowering, data: Ref, size: Any, strides: Any, *rest: Any) -> list[Ref]:
    padding, dtype = rest
    pooled = tf_pool(op, data, size, strides, padding, "NHWC")
    return [pooled, *op.shaped("max_pool_indices", "*; ... -> ...", data, pooled, dtypes=[dtype])]


def _spans_channels(size: Any, order: str) -> bool:
    return isinstance(size, list) and len(size) == len(order) and size[order.index("C")] != 1


@function("ops.BatchNorm(x! mean! variance! offset!=null scale!=null axis epsilon=0.001)")
def batch_norm(op: Lowering, data: Ref, mean: Ref, variance: Ref, *rest: Any) -> Ref:
    bias, scale, axis, epsilon = rest
    if bias and scale:
        return op.emit(BatchNorm(axis, epsilon), data, scale, bias, mean, variance)
    centred = op.emit(PerChannel("sub", axis, "mean"), data, mean)
    factors = inverse_deviation(op, variance, epsilon)
    normed = op.emit(PerChannel("mul", axis, "variance"), centred, factors)
    return scaled_and_biased(op, normed, scale, bias, axis)


@function("tf.nn.local_response_normalization(input! depth_radius=5 bias=1 alpha=1 beta=0.5)")
def response_norm(op: Lowering, data: Ref, radius: int, *constants: float) -> Ref:
    return op.emit(ResponseNorm([3], (radius, radius), *constants), with_rank(op, data, 4))


@function('tf.nn.bias_add(value! bias! data_format="NHWC")')
def bias_add(op: Lowering, data: Ref, bias: Ref, data_format: str) -> Ref:
    return op.emit(PerChannel("add", 1 if data_format.startswith("NC") else -1), data, bias)


@function(
    "ops.DepthToSpace ops.SpaceToDepth tf.nn.depth_to_space tf.nn.space_to_depth"
    '(x|input! block_size data_format="NHWC")'
)
def blocks(op: Lowering, data: Ref, block: int, data_format: str) -> Ref:
    order = data_format if data_format.isupper() else layout_of(data_format, 2)
    is_inverse = op.name.lower().endswith("depth")
    return op.emit(DepthToSpace(block, order, inverse=is_inverse), data)
