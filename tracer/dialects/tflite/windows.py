"""Convolutions, pools and resizes. Channels always come last."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.idioms.resizing import image_resize
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import activated, biased, numeric
from tracer.dims import Dim
from tracer.facts.details import WindowSizes
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.response_norm import ResponseNorm
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref

_POOLS = {"AVERAGE_POOL_2D": "mean", "MAX_POOL_2D": "max", "L2_POOL_2D": "mean"}


def _window(op: Lowering, axes: str) -> Window:
    strides = [op.attr(f"stride_{axis}") for axis in axes]
    dilations = [op.attr(f"dilation_{axis}_factor", 1) for axis in axes]
    return Window(strides, dilations, op.attr("padding").lower(), may_be_empty=True)


def _fitted_window(op: Lowering, axes: str, kernel: Sequence[Dim]) -> Window:
    """The window that slides over operand 0. If it is larger than that, the result is empty.

    Kernels work out the count of window positions and round it toward 0. If it is still negative,
    a 2-D convolution fails, and a 2-D pool whose width is negative sets its height to 0 too.
    """
    window, shape = _window(op, axes), op.shape(op.input(0), len(axes) + 2)
    if window.padding != "valid":
        return window
    reaches = [window.reach(index, kernel[index]) for index in range(len(axes))]
    gaps = [reach - size for reach, size in zip(reaches, shape[1:])]
    if all(dims.least(gap) <= 0 for gap in gaps):
        return window
    is_negative = [dims.least(gap) >= 2 * step for gap, step in zip(gaps, window.strides)]
    if any(is_negative) and op.node.op.endswith("CONV_2D"):
        return window
    extent, space = (" x ".join(map(str, sizes)) for sizes in (reaches, shape[1:-1]))
    message = f"its window of {extent} does not fit in its input of {space}: the result is empty"
    op.scope.report("empty-result", "warning", message)
    empties_all = is_negative[-1] and len(axes) == 2
    # With these pads the input is one stride too short for the window, so the size is 0.
    pads = [
        (0, gap - step if empties_all or dims.least(gap) > 0 else 0)
        for gap, step in zip(gaps, window.strides)
    ]
    return Window(window.strides, window.dilations, pads, may_be_empty=True)


@numeric("CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(op: Lowering) -> Ref:
    image, kernel = op.inputs(2)
    taps = op.scope.shape(op.fact(kernel), 4, "kernel")
    for axis, size in enumerate(op.shape(image, 4)[1:3], 1):  # whatever its padding
        if dims.least(size) < 1:
            context = WindowSizes(size=size, padded=size, reach=taps[axis])
            op.scope.at_most(1, size, "window", axis=axis, context=context)
    window = _fitted_window(op, "hw", taps[1:3])
    if op.node.op == "CONV_2D":  # it is grouped if the kernel has fewer channels than the image
        is_plain = op.shape(image, 4)[3] == taps[3]
        conv = Conv(window, "NHWC", "OHWI", 1 if is_plain else None)
    else:
        op.scope.equal(taps[0], 1, what="kernel's first axis and 1")
        conv = Conv(window, "NHWC", "IHWO", op.shape(image, 4)[3])
    return activated(op, biased(op, op.emit(conv, image, kernel), 2))


@numeric("CONV_3D")
def conv_3d(op: Lowering) -> Ref:
    volume, kernel = op.inputs(2)
    window = _fitted_window(op, "dhw", op.scope.shape(op.fact(kernel), 5, "kernel"))
    result = op.emit(Conv(window, "NDHWC", "DHWIO"), volume, kernel)
    return activated(op, biased(op, result, 2))


@numeric("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transpose_conv(op: Lowering) -> Ref:
    stated, kernel, data = op.inputs(3)
    if op.node.op == "TRANSPOSE_CONV":
        conv = ConvTranspose(_window(op, "hw"), "NHWC", "OHWI")
    else:
        conv = ConvTranspose(_window(op, "dhw"), "NDHWC", "DHWOI")
    batch, *space, channels = op.sizes(stated, len(conv.data))
    result = op.emit(conv, data, kernel, op.literal(space))
    shape = op.shape(result)
    op.scope.equal(shape[0], batch, what="batch and the stated one", axis=0)
    op.scope.equal(shape[-1], channels, what="filters and the stated channels", axis=len(space) + 1)
    return activated(op, biased(op, result, 3))


@numeric(*_POOLS, rescales=())
def pool(op: Lowering) -> Ref:
    size = op.attr("filter_height"), op.attr("filter_width")
    meaning = Pool(_POOLS[op.node.op], size, _fitted_window(op, "hw", size), "NHWC")
    if op.node.op != "L2_POOL_2D":
        return activated(op, op.emit(meaning, op.input(0)))
    squares = op.emit(Pointwise("square"), op.input(0))
    return activated(op, op.emit(Pointwise("sqrt"), op.emit(meaning, squares)))


@numeric("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", rescales=())
def resize(op: Lowering) -> Ref:
    corners, centers = op.attr("align_corners", False), op.attr("half_pixel_centers", False)
    mode = "linear" if op.node.op == "RESIZE_BILINEAR" else "nearest"
    return op.emit(image_resize(mode, corners, centers), *op.inputs(2))


@numeric("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(op: Lowering) -> Ref:
    radius, *constants = (op.attr(name, 0) for name in ("radius", "bias", "alpha", "beta"))
    meaning = ResponseNorm([3], (radius, radius), *constants)
    return op.emit(meaning, with_rank(op, op.input(0), 4))
