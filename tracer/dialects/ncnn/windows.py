"""Convolutions and pools, in one, two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.patches import adaptively_pooled, even_pool
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.activations import activated
from tracer.dialects.ncnn.products import dense
from tracer.dialects.ncnn.table import (
    UNSET,
    at_rank,
    batched,
    blob,
    blobs,
    dialect,
    enum_attr,
    quantized,
    real_input,
    stored,
    unbatched,
    weight,
    with_bias,
)
from tracer.dims import Dim, trunc_div
from tracer.facts.details import WindowSizes
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.layout import channels_first, spatial_letters
from tracer.meanings.movement import Pad
from tracer.meanings.reduce import Reduce
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window, halves
from tracer.steps.record import Ref

_SAME = {UNSET: "same", -234: "same_lower"}
_KINDS = [f"{kind}{count}" for kind in ("", "DepthWise") for count in ("", "1D", "3D")]


def axis_count(op: Lowering) -> int:
    return {"1D": 1, "3D": 3}.get(op.name[-2:], 2)


def per_axis(op: Lowering, stem: str, default: int) -> list[int]:
    """The attributes `stem_d`, `stem_h` and `stem_w`. The width is the default for the others."""
    width = op.attr(f"{stem}_w", default)
    return [op.attr(f"{stem}_{letter}", width) for letter in "dhw"][-axis_count(op) :]


def stated_pads(op: Lowering) -> list[tuple[int, int]]:
    left = op.attr("pad_left", 0)
    front, top = op.attr("pad_front", left), op.attr("pad_top", left)
    pads = [(front, op.attr("pad_behind", front)), (top, op.attr("pad_bottom", top))]
    return [*pads, (left, op.attr("pad_right", left))][-axis_count(op) :]


def window_of(op: Lowering) -> Window:
    pads = stated_pads(op)
    amounts = {amount for pair in pads for amount in pair}
    window = Window(per_axis(op, "stride", 1), per_axis(op, "dilation", 1))
    if max(amounts) > 0:
        if min(amounts) < 0:
            op.invalid(f"its pads {pads} are partly negative")
        window.padding = pads
    elif len(amounts) == 1:
        window.padding = _SAME.get(min(amounts), "valid")
    window.check(op.scope, len(pads))
    return window


def kernel_of(op: Lowering) -> Ref:
    count, taps, outputs = axis_count(op), per_axis(op, "kernel", 0), op.attr("num_output", 0)
    if op.attr("dynamic_weight", 0):
        return at_rank(op, blobs(op, 2)[1], count + 2)
    kernel = weight(op, "weight")
    if op.rank(kernel) == 1:
        op.invalid(f"its {kernel.fact.size} weights do not make {outputs} kernels of size {taps}")
    return kernel


def _groups(op: Lowering) -> int:
    op.ignore("group")
    groups = positive_attr(op, "group", 1) if "DepthWise" in op.name else 1
    if op.attr("num_output", 0) % groups:
        op.invalid(f"its {op.attr('num_output')} outputs do not make {groups} groups")
    return groups


def _with_fused_ops(op: Lowering, result: Ref) -> Ref:
    if op.attr("dynamic_weight", 0) and op.attr("bias_term", 0):
        result = op.emit(PerChannel("add", 1), result, blobs(op, 3)[2])
    return _requantized(op, unbatched(op, activated(op, with_bias(op, result, 1))))


def _requantized(op: Lowering, result: Ref) -> Ref:
    scale = stored(op, "output_scale")
    return quantized(op, result, scale) if scale else result


@dialect.op(*[f"Convolution{kind}" for kind in _KINDS])
def convolution(op: Lowering) -> Ref:
    count, data, kernel, window = axis_count(op), real_input(op), kernel_of(op), window_of(op)
    taps, value = op.shape(kernel)[2:], op.attr("pad_value", 0.0)
    if op.name == "Convolution" and taps == (1, 1) and len(data.fact.shape or ()) == 1:
        return _requantized(op, activated(op, with_bias(op, dense(op, data, kernel), 0)))
    data = batched(op, data, count + 1)
    if value and window.padding != "valid":
        space = enumerate(zip(op.shape(data)[2:], taps))
        before, after = zip(*[window.pads(index, size, tap) for index, (size, tap) in space])
        amounts = op.literal([0, 0, *before]), op.literal([0, 0, *after])
        data = op.emit(Pad(), data, *amounts, op.literal(value, data.fact.dtype))
        window.padding = "valid"
    layouts = channels_first(count), f"OI{spatial_letters(count)}"
    return _with_fused_ops(op, op.emit(Conv(window, *layouts, _groups(op)), data, kernel))


@dialect.op(*[f"Deconvolution{kind}" for kind in _KINDS])
def deconvolution(op: Lowering) -> Ref:
    count, kernel, groups = axis_count(op), kernel_of(op), _groups(op)
    data, window = batched(op, blob(op), count + 1), window_of(op)
    right = op.attr("output_pad_right", 0)
    extra = [op.attr(f"output_pad_{side}", right) for side in ("behind", "bottom", "right")]
    extra, wanted = extra[-count:], per_axis(op, "output", 0)
    if isinstance(window.padding, str):
        window.padding = "valid"
        if min(wanted) > 0:
            axes = enumerate(zip(op.shape(data)[2:], op.shape(kernel)[-count:]))
            full = [window.span(i, n, k) + extra[i] for i, (n, k) in axes]
            window.padding = [_crop_amounts(op, size - goal) for size, goal in zip(full, wanted)]
    channels = "IO" if op.attr("dynamic_weight", 0) else "GOI" if groups > 1 else "OI"
    layouts = channels_first(count), channels + spatial_letters(count)
    return _with_fused_ops(
        op, op.emit(ConvTranspose(window, *layouts, groups, extra), data, kernel)
    )


def _crop_amounts(op: Lowering, total: Dim) -> tuple[Dim, Dim]:
    amounts = {amount for pair in stated_pads(op) for amount in pair}
    if amounts.isdisjoint(_SAME):
        op.invalid("it states an output size, and its pads are not -233 or -234")
    return halves(op.scope.count(total, "amount to cut"), UNSET in amounts)


@dialect.op("Pooling", "Pooling1D", "Pooling3D")
def pooling(op: Lowering) -> Ref:
    count, function = axis_count(op), enum_attr(op, "pooling_type", ("max", "mean"))
    is_global = op.attr("global_pooling", 0)
    if is_global or op.attr("adaptive_pooling", 0):
        data = at_rank(op, blob(op), count + 1)
        op.ignore(*[name for name in op.node.attributes if not name.isdecimal()])
        if is_global:
            return op.emit(Reduce(function, list(range(1, count + 1))), data)
        return _adaptive(op, function, data)
    op.ignore("out_w", "out_h", "out_d")
    data, taps = batched(op, blob(op), count + 1), per_axis(op, "kernel", 0)
    mode = enum_attr(op, "pad_mode", ("full", "valid", "same", "same_lower"))
    pads, window = stated_pads(op), Window(per_axis(op, "stride", 1), (), mode)
    window.check(op.scope, count)
    if min(taps) < 1:
        op.invalid(f"its kernel is {taps}")
    counts_pads = bool(op.attr("avgpool_count_include_pad", 0))
    if mode in ("full", "valid"):
        window.padding = pads
        window = _pool_window(op, window, op.shape(data)[2:], taps, mode, counts_pads)
    elif function == "mean" and not counts_pads:
        # ncnn leaves the stated pads out of the count, although it applies other pads here.
        counts_pads = True
        function = f"mean_less_{pads}" if any(map(any, pads)) else function
    if mode == "same_lower" and count == 3:  # on the depth axis the extra pad still goes after
        axes = enumerate(zip(op.shape(data)[2:], taps))
        depth, *rest = [window.pads(index, size, tap) for index, (size, tap) in axes]
        window.padding = [(depth[1], depth[0]), *rest]
    meaning = Pool(function, taps, window, channels_first(count), counts_pads)
    return unbatched(op, op.emit(meaning, data))


def _pool_window(
    op: Lowering, window: Window, sizes: Sequence[Dim], taps: list[int], mode: str, counts: bool
) -> Window:
    """The Window for ncnn's "full" and "valid" modes.

    It uses explicit pads if the window is larger than the input, where C's division rounds toward
    zero, or if a mean counts the extra padding that "full" adds at the end.
    """
    pads, is_plain = [], True
    for index, (size, tap) in enumerate(zip(sizes, taps)):
        (before, after), stride = window.pads(index, size, tap), window.stride(index)
        room = size + before + after - tap
        tail = -room % stride if mode == "full" else 0
        if not isinstance(room, int):
            context = WindowSizes(size=size, padded=room + tap, reach=tap)
            op.scope.at_most(0, room, "window", axis=index + 2, context=context)
        elif room < 0 and room % stride:
            tail = tail + stride if mode == "full" else trunc_div(room, stride) * stride - room
            is_plain = False
        elif counts and tail:
            is_plain = False
        pads.append((before, after + tail))
    if is_plain:
        return replace(window, rounding="ceil" if mode == "full" else "floor")
    return replace(window, padding=pads)


def _adaptive(op: Lowering, function: str, data: Ref) -> Ref:
    space = op.shape(data)[1:]
    wanted = [
        size if n == UNSET and len(space) > 1 else n
        for n, size in zip(per_axis(op, "out", 0), space)
    ]
    if any(isinstance(size, int) and size < 1 for size in wanted):
        op.invalid(f"its output size is {wanted}")
    if all(goal in (1, size) for goal, size in zip(wanted, space)):
        axes = [axis for axis, goal in enumerate(wanted, 1) if goal == 1]
        return op.emit(Reduce(function, axes, True), data)
    if even := even_pool(function, space, wanted):
        return unbatched(op, op.emit(even, batched(op, data, len(space) + 1)))
    return adaptively_pooled(op, function, data, wanted)
