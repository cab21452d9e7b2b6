"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects.idioms.patches import adaptively_pooled, emit_max_indices, even_pool
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, integer, integers, word
from tracer.dialects.openvino.table import dialect
from tracer.dims import Dim
from tracer.facts.details import WindowSizes
from tracer.meanings.layout import channels_first, spatial_letters
from tracer.meanings.meaning import Array
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window, halves
from tracer.steps.record import Ref

_AUTO_PADS = {"same_upper": "same", "same_lower": "same_lower", "valid": "valid"}
_ROUNDINGS = {"ceil": "ceil", "ceil_torch": "ceil_inside"}


def read_window(op: Lowering) -> Window:
    before, after = integers(op, "pads_begin"), integers(op, "pads_end")
    padding: str | Sequence[tuple[Dim, Dim]] | None = _AUTO_PADS.get(word(op, "auto_pad", ""))
    if padding is None:
        is_checked = not op.node.rule and op.node.op != "Col2Im"  # by the runtime
        if is_checked and before and after and len(before) != len(after):
            op.invalid(f"its pads_begin {before} and pads_end {after} differ in length")
        padding = list(zip(before or [0] * len(after), after or [0] * len(before)))
    return Window(integers(op, "strides"), integers(op, "dilations"), padding)


def _spatial_rank(op: Lowering, window: Window) -> int:
    return len(window.strides) or op.rank(op.input(0)) - 2


def output_sizes(
    op: Lowering, window: Window, sizes: Sequence[Dim], kernel: Sequence[Dim]
) -> list[Dim]:
    window.check(op.scope, len(sizes))
    if len(kernel) != len(sizes):
        op.invalid(f"its kernel {list(kernel)} must have {len(sizes)} sizes, one per spatial axis")
    return [
        window.positions(op.scope, index, size, taps, index + 2)
        for index, (size, taps) in enumerate(zip(sizes, kernel))
    ]


@dialect.op("Convolution", "GroupConvolution")
def convolution(op: Lowering) -> Ref:
    op.ignore("output_padding")  # early converters wrote it here too
    window = read_window(op)
    rank = _spatial_rank(op, window)
    kernel = ("GOI" if op.node.op.startswith("Group") else "OI") + spatial_letters(rank)
    return op.emit(Conv(window, channels_first(rank), kernel), *op.inputs(2))


@dialect.op("ConvolutionBackpropData", "GroupConvolutionBackpropData")
def transposed_convolution(op: Lowering) -> Ref:
    window, operands = read_window(op), [*op.inputs(2), *filter(None, [op.optional(2)])]
    if isinstance(window.padding, str) and len(operands) == 2:
        window.padding = "valid"  # with no stated size, there is nothing for "same" to keep
    rank = _spatial_rank(op, window)
    kernel = ("GIO" if op.node.op.startswith("Group") else "IO") + spatial_letters(rank)
    extra = integers(op, "output_padding")
    if extra and len(extra) != rank:
        op.invalid(f"it has output padding for {len(extra)} of {rank} spatial axes")
    if window.padding in ("same", "same_lower"):
        window.padding = _same_padding(op, window, rank, extra)
    meaning = ConvTranspose(window, channels_first(rank), kernel, 1, extra, checked=False)
    return op.emit(meaning, *operands)


def _same_padding(
    op: Lowering, window: Window, rank: int, extra: Sequence[int]
) -> str | list[tuple[Dim, Dim]]:
    """The pads that crop the full result to its stated size. "Upper" crops more at the start."""
    data, kernel, target = op.inputs(3)
    is_upper = window.padding == "same"
    if not (data.fact.shape and kernel.fact.shape and op.is_known(target)):
        return "same_lower" if is_upper else "same"
    window.check(op.scope, rank)
    axes = zip(op.shape(data)[2:], op.shape(kernel)[-rank:], op.ints(target), extra or [0] * rank)
    totals = [
        dims.maximum(window.span(index, size, taps) + more - wanted, 0)
        for index, (size, taps, wanted, more) in enumerate(axes)
    ]
    return [halves(total, odd_after=not is_upper) for total in totals]


@dialect.op("BinaryConvolution")
def binary_convolution(op: Lowering) -> list[Ref]:
    (batch, channels, *space), (outputs, inputs, *kernel) = (op.shape(x, 4) for x in op.inputs(2))
    op.scope.equal(channels, inputs, "channels", what="kernel", axis=1)
    return with_shapes(
        op,
        "binary_conv",
        [batch, outputs, *output_sizes(op, read_window(op), space, kernel)],
        cost="?",
    )


@dialect.op("DeformableConvolution")
def deformable_convolution(op: Lowering) -> list[Ref]:
    data, _, kernel = (op.shape(ref, 4) for ref in op.inputs(3))
    height, width = output_sizes(op, read_window(op), data[2:], kernel[2:])
    sizes = {"G": count(op, "group", 1), "D": count(op, "deformable_group", 1)}
    op.scope.divide(kernel[0], sizes["G"], what="group count", axis=0)
    fades_out = flag(op, "bilinear_interpolation_pad") and op.node.version >= 8
    return op.shaped(
        "deform_conv",
        "N, G*C, _, _; N, 2*D*h*w, H, W; O, C, h, w; N, D*h*w, H, W -> N, O, H, W",
        sizes={**sizes, "H": height, "W": width},
        cost="N*O*H*W*C*h*w",
        values=partial(_deformable_values, read_window(op)) if fades_out else None,
    )


def _deformable_values(
    window: Window, data: Array, offsets: Array, kernel: Array, *mask: Array
) -> Array:
    from tracer.meanings.kernels.patches import convolve_deformable

    ways = window.slides_over(data.shape[2:], kernel.shape[2:])
    return convolve_deformable(data, kernel, offsets, mask[0] if mask else None, ways)


@dialect.op("MaxPool", "AvgPool")
def pool(op: Lowering) -> list[Ref]:
    data, kernel, window = op.input(0), integers(op, "kernel", None), read_window(op)
    if min(kernel, default=1) < 1:
        op.invalid(f"its kernel {kernel} has a size that is not positive")
    if op.node.version < (8 if op.node.op == "MaxPool" else 16):
        window.dilations = ()
    window.rounding = _ROUNDINGS.get(word(op, "rounding_type", "floor"), "floor")
    if window.rounding != "floor":
        _round_up(op, window, op.shape(data, len(kernel) + 2)[2:], kernel)
    function = "max" if op.node.op == "MaxPool" else "mean"
    counts_pads = not flag(op, "exclude-pad", flag(op, "exclude_pad", True)) and function == "mean"
    meaning = Pool(function, kernel, window, channels_first(len(kernel)), counts_pads)
    meaning.counts_overhang = counts_pads and window.rounding != "floor"
    pooled = op.emit(meaning, data)
    if len(op.node.outputs) == 1:
        return [pooled]
    first, dtype = integer(op, "axis", 0), element_type(op, "index_element_type")
    return [pooled, emit_max_indices(op, meaning, data, pooled, first, dtype)]


def _round_up(op: Lowering, window: Window, sizes: Sequence[Dim], kernel: Sequence[int]) -> None:
    """Adjusts a pool that rounds its sizes up.

    The runtime first chooses the pads for "same", and rounds afterwards. With other padding, at
    least one whole window must fit.
    """
    window.check(op.scope, len(kernel))
    pads = [window.pads(index, size, kernel[index]) for index, size in enumerate(sizes)]
    if window.padding in ("same", "same_lower"):
        if any(kernel[i] < window.stride(i) for i in range(len(kernel))):
            window.padding = pads
        return
    for index, (size, pair) in enumerate(zip(sizes, pads)):
        reach, padded = window.reach(index, kernel[index]), size + sum(pair)
        if dims.greatest(reach - padded) < window.stride(index) or not isinstance(size, int):
            context = WindowSizes(size=size, padded=padded, reach=reach)
            op.scope.at_most(reach, padded, "window", axis=index + 2, context=context)


@dialect.op("AdaptiveAvgPool", "AdaptiveMaxPool")
def adaptive_pool(op: Lowering) -> list[Ref]:
    data, given = op.inputs(2)
    target = op.sizes(given)
    shape = op.shape(data, len(target) + 2)
    function = "max" if op.node.op == "AdaptiveMaxPool" else "mean"
    even = even_pool(function, shape[2:], target)
    pooled = op.emit(even, data) if even else adaptively_pooled(op, function, data, target)
    if function == "mean":
        return [pooled]
    dtype = element_type(op, "index_element_type")
    return [pooled, adaptively_pooled(op, "argmax", data, target, dtype)]
