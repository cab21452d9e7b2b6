"""Convolution and pooling layers. The functions of keras.ops share their steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.keras.activations import activated
from tracer.dialects.keras.masks import mask_of, without_values
from tracer.dialects.keras.table import (
    dialect,
    float_input,
    layout,
    per_axis,
    setting,
    spatial_count,
)
from tracer.dialects.keras.weights import biased, built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.layout import spatial_axes, spatial_letters
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref


def for_each_rank(*names: str) -> list[str]:
    return [name.format(rank) for name in names for rank in (1, 2, 3)]


def window_of(op: Lowering, count: int, strides: Any, padding: str, dilations: Any = 1) -> Window:
    if padding.lower() not in ("valid", "same"):
        op.invalid(f"its padding {padding!r} is neither valid nor same")
    window = Window(per_axis(op, strides, count), per_axis(op, dilations, count), padding.lower())
    window.check(op.scope, count)
    return window


def layer_window(op: Lowering) -> tuple[list[int], Window]:
    """A convolution layer's kernel size and Window."""
    count, padding = spatial_count(op), op.attr("padding", "valid")
    size = per_axis(op, setting(op, "kernel_size"), count)
    strides, dilations = op.attr("strides", None) or 1, op.attr("dilation_rate", None) or 1
    window = window_of(op, count, strides, "valid" if padding == "causal" else padding, dilations)
    if padding == "causal":
        window.padding = [(window.reach(0, size[0]) - 1, 0)]
    return size, window


def _image(op: Lowering) -> tuple[Ref, str, Dim]:
    """The input, its layout, and the channels that the layer was built for."""
    data, order = float_input(op), layout(op)
    channels = op.shape(data, len(order))[order.index("C")]
    if data.fact.shape is not None:
        channels = built_size(op, data, order.index("C"))
    return data, order, channels


def convolved(op: Lowering, data: Ref, kernel: Ref, window: Window, order: str, groups: Any) -> Ref:
    return op.emit(
        Conv(window, order, spatial_letters(len(order) - 2) + "IO", groups), data, kernel
    )


def depthwise(op: Lowering, data: Ref, kernel: Ref, window: Window, order: str) -> Ref:
    return op.emit(Conv(window, order, spatial_letters(len(order) - 2) + "GO"), data, kernel)


def transposed(
    op: Lowering, data: Ref, kernel: Ref, window: Window, order: str, output_padding: Any
) -> Ref:
    """A transposed convolution. Keras computes the result's sizes, and the back end checks them."""
    shape, taps, count = op.shape(data, len(order)), op.shape(kernel, len(order)), len(order) - 2
    extras = None if output_padding is None else per_axis(op, output_padding, count)
    sizes = []
    for index, axis in enumerate(spatial_axes(order)):
        stride, reach = window.stride(index), window.reach(index, taps[index])
        if not isinstance(reach, int):
            op.invalid("its kernel has no fixed size")
        if extras is None:
            last = stride if window.padding == "same" else max(reach, stride)
        else:
            last = (reach % 2 if window.padding == "same" else reach) + extras[index]
        sizes.append((shape[axis] - 1) * stride + last)
    meaning = ConvTranspose(window, order, spatial_letters(count) + "OI")
    return op.emit(meaning, data, kernel, op.literal(sizes))


@dialect.op(*for_each_rank("Conv{}D"))
def conv(op: Lowering) -> Ref:
    (data, order, channels), (size, window) = _image(op), layer_window(op)
    filters, groups = setting(op, "filters"), op.attr("groups", None) or 1
    kernel = weight(op, "kernel", (*size, None, filters), channels // groups)
    result = convolved(op, data, kernel, window, order, groups)
    return activated(op, biased(op, result, order.index("C"), filters))


@dialect.op(*for_each_rank("Conv{}DTranspose"))
def conv_transpose(op: Lowering) -> Ref:
    (data, order, channels), (size, window) = _image(op), layer_window(op)
    filters = setting(op, "filters")
    op.ignore("groups")
    kernel = weight(op, "kernel", (*size, filters, None), channels)
    result = transposed(op, data, kernel, window, order, op.attr("output_padding", None))
    return activated(op, biased(op, result, order.index("C"), filters))


@dialect.op("DepthwiseConv1D", "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D")
def depthwise_conv(op: Lowering) -> Ref:
    (data, order, channels), (size, window) = _image(op), layer_window(op)
    multiplier, filters = op.attr("depth_multiplier", None) or 1, None
    op.ignore("groups", "filters")
    kernel = weight(op, "depthwise_kernel kernel", (*size, None, multiplier), channels)
    result = depthwise(op, data, kernel, window, order)
    if op.node.op.startswith("Separable"):
        filters = setting(op, "filters")
        template = (*[1] * len(size), None, filters)
        mixing = weight(op, "pointwise_kernel", template, channels * multiplier)
        result = convolved(op, result, mixing, Window(), order, 1)
    return activated(op, biased(op, result, order.index("C"), filters))


@dialect.op("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(op: Lowering) -> Ref:
    """A convolution with a separate kernel at each position. Only its shape is modelled."""
    (data, order, _), (size, window) = _image(op), layer_window(op)
    places = op.emit(Pool("locally_connected", size, window, order), data)
    shape = list(op.shape(places))
    shape[order.index("C")] = setting(op, "filters")
    return op.shaped("locally_connected", "* -> *out", places, sizes={"out": tuple(shape)})[0]


def _pooling(op: Lowering) -> str:
    return "max" if "max" in op.name.lower() else "mean"


def pooled(op: Lowering, data: Ref, size: Any, strides: Any, padding: str, order: str) -> Ref:
    count = len(order) - 2
    window = window_of(op, count, strides or size, padding)
    window.may_be_empty = True
    return op.emit(Pool(_pooling(op), per_axis(op, size, count), window, order), data)


def adaptively_pooled(op: Lowering, data: Ref, sizes: Sequence[int], order: str) -> Ref:
    shape = op.shape(data, len(order))
    pairs = [(shape[axis], new) for axis, new in zip(spatial_axes(order), sizes)]
    taps = [old // new for old, new in pairs if isinstance(old, int) and 0 < new <= old]
    if len(taps) == len(pairs) and all(old % new == 0 for old, new in pairs):
        return op.emit(Pool(_pooling(op), taps, Window(taps), order), data)
    axes, targets = spatial_axes(order), dict(zip(spatial_letters(len(sizes)), sizes))
    result = [letter.lower() if at in axes else letter for at, letter in enumerate(order)]
    signature = f"{','.join(order)} -> {','.join(result)}"
    bound = {letter.lower(): size for letter, size in targets.items()}
    return op.shaped(f"adaptive_{_pooling(op)}_pool", signature, data, sizes=bound)[0]


@dialect.op(*for_each_rank("MaxPooling{}D", "AveragePooling{}D"))
def pool(op: Lowering) -> Ref:
    size, strides = setting(op, "pool_size"), op.attr("strides", None)
    return pooled(op, float_input(op), size, strides, op.attr("padding", "valid"), layout(op))


@dialect.op(*for_each_rank("AdaptiveMaxPooling{}D", "AdaptiveAveragePooling{}D"))
def adaptive_pool(op: Lowering) -> Ref:
    sizes = per_axis(op, setting(op, "output_size"), spatial_count(op))
    return adaptively_pooled(op, float_input(op), sizes, layout(op))


@dialect.op(*for_each_rank("GlobalMaxPooling{}D", "GlobalAveragePooling{}D"))
def global_pool(op: Lowering) -> Ref:
    data, order = float_input(op), layout(op)
    reduce = Reduce(_pooling(op), spatial_axes(order), bool(op.attr("keepdims", False)))
    data = with_rank(op, data, len(order))
    mask = op.node.op == "GlobalAveragePooling1D" and mask_of(op)
    if isinstance(mask, Ref):  # the mean of the unmasked steps
        mask = op.emit(InsertAxes([order.index("C")]), cast(op, mask, "bool"))
        total = Reduce("sum", spatial_axes(order), bool(op.attr("keepdims", False)))
        present = op.emit(Pointwise("where"), mask, data, op.literal(0, data.fact.dtype))
        count = op.emit(total, cast(op, mask, data.fact.dtype))
        return op.emit(Pointwise("div"), op.emit(total, present), count)
    return without_values(op, op.emit(reduce, data)) if mask else op.emit(reduce, data)
