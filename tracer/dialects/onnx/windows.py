"""Convolutions and pools. Data is channels-first, and kernels are (out, in, ...)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.idioms.patches import max_index_values
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, warn_if_spec_differs
from tracer.dims import Dim, ceil_div, maximum, trunc_div
from tracer.meanings.elementwise import aligned_to_axis
from tracer.meanings.layout import channels_first, spatial_axes, spatial_letters
from tracer.meanings.meaning import Array
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window, halves
from tracer.steps.record import Ref

_AUTO_PADS = {"VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
_POOLS = {"AveragePool": "mean", "MaxPool": "max"}


def window_of(op: Lowering) -> Window:
    """The Window for the attributes auto_pad, pads, strides, dilations and ceil_mode."""
    pads, automatic = op.attr("pads", ()), op.attr("auto_pad", "NOTSET") or "NOTSET"
    if automatic not in ("NOTSET", *_AUTO_PADS):
        op.invalid(f"its auto_pad {automatic!r} is not one that ONNX defines")
    if len(pads) % 2:
        op.invalid(f"its pads {pads} are not pairs")
    padding = _AUTO_PADS.get(automatic) or list(zip(pads, pads[len(pads) // 2 :])) or "valid"
    rounding = "ceil_inside" if op.attr("ceil_mode", 0) else "floor"
    return Window(op.attr("strides", ()), op.attr("dilations", ()), padding, rounding)


def kernel_size(op: Lowering, data: Ref, kernel: Ref) -> Sequence[Dim]:
    """The kernel's spatial sizes. They must agree with kernel_shape, if that is given."""
    stated = tuple(op.attr("kernel_shape", ()))
    if kernel.fact.shape is None:
        return stated or op.shape(kernel, op.rank(data))[2:]
    shape = op.shape(kernel)
    if len(shape) < 3:
        op.scope.fail_rank("kernel", shape, max(rank_of(data) or 0, 3))
    return op.scope.same_shape(shape[2:], stated or shape[2:], "kernel and kernel_shape")


def convolved(op: Lowering, data: Ref, kernel: Ref, layout: str | None = None) -> Ref:
    count, groups = len(kernel_size(op, data, kernel)), op.attr("group", 1)
    layout = layout or channels_first(count)
    return op.emit(Conv(window_of(op), layout, f"OI{spatial_letters(count)}", groups), data, kernel)


@dialect.op("Conv")
def conv(op: Lowering) -> Ref:
    return biased(op, convolved(op, op.input(0), op.input(1)), op.optional(2), 1)


@dialect.op("ConvTranspose")
def conv_transpose(op: Lowering) -> Ref:
    data, kernel = op.inputs(2)
    taps, window = kernel_size(op, data, kernel), window_of(op)
    count, stated = len(taps), op.attr("output_shape", ())
    extra = op.attr("output_padding", ()) or [0] * count
    if len(extra) != count:
        op.invalid(f"its output_padding {extra} is not for {count} axes")
    window.check(op.scope, count)
    is_same = window.padding in ("same", "same_lower") and not stated
    if is_same:
        # The pads crop the result to size * stride, but onnxruntime never extends it to that.
        totals = [window.reach(i, taps[i]) + extra[i] - window.stride(i) for i in range(count)]
        window.padding = [halves(maximum(total, 0), window.padding == "same") for total in totals]
    elif stated and window.padding != "same":  # with output_shape, the pads are ignored
        window.padding = "same_lower"
    layouts = channels_first(count), f"IO{spatial_letters(count)}"
    meaning = ConvTranspose(window, *layouts, op.attr("group", 1), extra, checked=False)
    meaning.trims_to_size = bool(stated)
    sizes = [op.literal(stated[-count:])] if stated else []  # some exporters state N and C too
    result = op.emit(meaning, data, kernel, *sizes)
    for size in op.shape(result)[2:]:
        op.scope.at_most(1, size, "negative-size", what="result size")
    if is_same:
        space = enumerate(op.shape(data, count + 2)[2:])
        specified = {index + 2: size * window.stride(index) for index, size in space}
        warn_if_spec_differs(op, result, specified, "the kernel is smaller than the stride")
    return biased(op, result, op.optional(2), 1)


def pooled(op: Lowering, function: str, data: Ref, layout: str | None = None) -> Ref:
    taps, specified = op.attr("kernel_shape"), window_of(op)
    layout = layout or channels_first(len(taps))
    axes, shape = spatial_axes(layout), op.shape(data, len(layout))
    specified.check(op.scope, len(taps))
    sizes = [shape[axis] for axis in axes]
    window, why = _runtime_window(specified, sizes, taps)
    counts_pads = bool(op.attr("count_include_pad", 0))
    result = op.emit(Pool(function, taps, window, layout, counts_pads), data)
    if window.padding in ("same", "same_lower"):
        _warn_of_dilated_same(op, result, window, dict(zip(axes, taps)))
    elif not why and window.rounding != "floor" and op.node.version < 22:
        specified = replace(specified, rounding="ceil")
        why = "the last window would start in the padding"
    if why:
        counts = {
            axis: _specified_size(specified, index, size, tap)
            for index, (axis, size, tap) in enumerate(zip(axes, sizes, taps))
            if isinstance(size, int)
        }
        warn_if_spec_differs(op, result, counts, why)
    if counts_pads and window.rounding != "floor" and max(window.dilations, default=1) > 1:
        # ONNX's own tests count taps that overhang the padding here, and onnxruntime does not. So
        # the result gets no values.
        return op.shaped("disputed_mean", "... -> ...", result)[0]
    return result


def _warn_of_dilated_same(op: Lowering, result: Ref, window: Window, taps: dict[int, int]) -> None:
    """Warns that onnxruntime may give other sizes for SAME padding with a dilation.

    This is the one place where we follow the specification, since ONNX's own tests require it.
    """
    shape = op.shape(result)
    real = list(shape)
    for index, (axis, tap) in enumerate(taps.items()):
        real[axis] += (tap - window.reach(index, tap)) // window.stride(index)
    if tuple(real) != shape:
        message = (
            f"onnxruntime leaves the dilation out of SAME padding, so it may give {tuple(real)};"
            f" the trace follows the ONNX specification, which gives {shape}"
        )
        op.scope.report("dilated-same-pool", "warning", message)


def _specified_size(window: Window, index: int, size: int, tap: int) -> Dim:
    """The result's size on one axis by the specification's formula. It may be negative."""
    before, after = window.pads(index, size, tap)
    room, stride = size + before + after - window.reach(index, tap), window.stride(index)
    return (room // stride if window.rounding == "floor" else ceil_div(room, stride)) + 1


def _runtime_window(
    window: Window, sizes: Sequence[Dim], taps: Sequence[int]
) -> tuple[Window, str]:
    """The window that gives onnxruntime's sizes, and why it differs from `window`, if it does."""
    pads = [window.pads(index, size, tap) for index, (size, tap) in enumerate(zip(sizes, taps))]
    why, may_be_empty = "", False
    for index, (size, tap) in enumerate(zip(sizes, taps)):
        stride, reach = window.stride(index), window.reach(index, tap)
        before, after = pads[index]
        room = size + before + after - reach
        if isinstance(room, int) and -2 * stride < room < 0:
            # C++ division rounds toward zero, so there is one window or none, and no error.
            pads[index] = before, after + trunc_div(room, stride) * stride - room
            why, may_be_empty = "the window is larger than the padded input", True
    return (replace(window, padding=pads, may_be_empty=may_be_empty) if why else window), why


@dialect.op(*_POOLS, "LpPool")
def pool(op: Lowering) -> list[Ref]:
    data = op.input(0)
    result = pooled(op, _POOLS.get(op.node.op) or f"l{op.attr('p', 2):g}", data)
    if not any(op.node.outputs[1:]):
        op.ignore("storage_order")
        return [result]
    meaning = op.steps[-1].meaning
    assert isinstance(meaning, Pool)
    values = partial(max_index_values, meaning, 0, bool(op.attr("storage_order", 0)))
    signature = "*; ... -> ..."
    return [
        result,
        *op.shaped("pool_indices", signature, data, result, dtypes=["int64"], values=values),
    ]


def _unpooled_space(window: Window, taps: Sequence[int], space: Sequence[Dim]) -> list[Dim]:
    return [
        (size - 1) * window.stride(index) + tap - sum(window.pads(index, size, tap))
        for index, (size, tap) in enumerate(zip(space, taps))
    ]


def _unpooled(
    window: Window, taps: Sequence[int], data: Array, indices: Array, *stated: Array
) -> Array:
    import numpy as np

    space: Any = _unpooled_space(window, taps, data.shape[2:])
    whole = np.zeros(stated[0].tolist() if stated else (*data.shape[:2], *space), data.dtype)
    whole.put(indices, data)
    return whole


@dialect.op("MaxUnpool")
def max_unpool(op: Lowering) -> list[Ref]:
    taps, window = op.attr("kernel_shape"), window_of(op)
    window.check(op.scope, len(taps))
    values = partial(_unpooled, window, taps)
    if op.optional(2):
        return op.shaped("max_unpool", "...; ...; [*shape] -> *shape", values=values)
    grown = _unpooled_space(window, taps, op.shape(op.input(0), len(taps) + 2)[2:])
    signature = "N, C, ...; N, C, ... -> N, C, *grown"
    return op.shaped("max_unpool", signature, sizes={"grown": tuple(grown)}, values=values)


def window_counts(op: Lowering, space: Sequence[Dim], taps: Sequence[Dim]) -> tuple[Dim, ...]:
    """How many positions the op's window takes along each spatial axis."""
    window = window_of(op)
    window.check(op.scope, len(taps))
    pairs = enumerate(zip(space, taps))
    return tuple([window.positions(op.scope, i, size, tap, i + 2) for i, (size, tap) in pairs])


@dialect.op("DeformConv")
def deform_conv(op: Lowering) -> list[Ref]:
    data, kernel, _ = op.inputs(3)
    taps = tuple(kernel_size(op, data, kernel))
    sizes = {
        "out": window_counts(op, op.shape(data, len(taps) + 2)[2:], taps),
        "taps": taps,
        "rank": len(taps),
        "G": op.attr("group", 1),
        "F": op.attr("offset_group", 1),
    }
    signature = "N, G*C, ...; M, C, *taps; N, F*taps*rank, *out; M; N, F*taps, *out -> N, M, *out"
    values = partial(_deform_conv_values, window_of(op), bool(op.optional(3)))
    return op.shaped("deform_conv", signature, sizes=sizes, cost="N*M*out*C*taps", values=values)


def _deform_conv_values(
    window: Window, has_bias: bool, data: Array, kernel: Array, *others: Array
) -> Array:
    from tracer.meanings.kernels.patches import convolve_deformable

    offsets, *mask = others[0], *others[1 + has_bias :]
    slides = window.slides_over(data.shape[2:], kernel.shape[2:])
    made = convolve_deformable(data, kernel, offsets, mask[0] if mask else None, slides)
    return made + aligned_to_axis(others[1], 1, made) if has_bias else made
