"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown, nonnegative_sizes
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import Dim, product
from tracer.meanings.layout import channels_first, channels_last, spatial_axes, spatial_letters
from tracer.meanings.reshaping import Transpose
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref

VECTOR_LAYOUT = "NCHW_VECT_C"  # N, C/4, H, W, 4


def layout_of(op: Lowering, spatial: int | None = None) -> str:
    """The op's layout. Ops with three spatial axes have "3D" in their names."""
    spatial = spatial or (3 if "3D" in op.name else 2)
    given = op.attr("data_format", "NHWC").upper()
    if given in ("NCW", "NCHW", "NCDHW", "CHANNELS_FIRST", VECTOR_LAYOUT):
        return channels_first(spatial)
    if given in ("NWC", "NHWC", "NDHWC", "CHANNELS_LAST"):
        return channels_last(spatial)
    return op.invalid(f"its data format {given!r} is unknown")


def from_vector_layout(op: Lowering, data: Ref) -> Ref:
    """Converts NCHW_VECT_C data to NCHW. Data in any other layout is unchanged."""
    if op.attr("data_format", "") != VECTOR_LAYOUT:
        return data
    batch, vectors, height, width, lanes = op.shape(data, 5)
    moved = op.emit(Transpose([0, 1, 4, 2, 3]), data)
    return reshaped(op, moved, [batch, vectors * lanes, height, width])


def to_vector_layout(op: Lowering, data: Ref) -> Ref:
    """Converts an NCHW result back to NCHW_VECT_C, if that is the op's layout."""
    if op.attr("data_format", "") != VECTOR_LAYOUT:
        return data
    batch, channels, height, width = op.shape(data, 4)
    lanes = op.shape(op.input(0), 5)[4]
    vectors = op.scope.divide(channels, lanes, what="channels per vector", axis=1)
    split = reshaped(op, data, [batch, vectors, lanes, height, width])
    return op.emit(Transpose([0, 1, 3, 4, 2]), split)


def spatial_entries(op: Lowering, given: Sequence[int], layout: str, what: str) -> list[int]:
    """The spatial entries of a list that has one for every axis."""
    if len(given) != len(layout):
        op.invalid(f"it needs {len(layout)} {what} and has {len(given)}")
    if given[layout.index("N")] != 1 or given[layout.index("C")] != 1:
        op.invalid(f"its {what} {list(given)} are not 1 for the batch and the channels")
    return [given[axis] for axis in spatial_axes(layout)]


def padding_of(op: Lowering, layout: str) -> str | list[tuple[Dim, Dim]]:
    kind = op.attr("padding").lower()
    # The quantised ops and the fused 3-D ops call the amounts padding_list.
    amounts, listed = op.attr("explicit_paddings", ()), op.attr("padding_list", ())
    if kind in ("same", "valid") and not listed:
        return str(kind)
    amounts = amounts or listed
    if len(amounts) != 2 * len(layout) or min(amounts) < 0:
        op.invalid(f"its padding is {kind.upper()} with the amounts {list(amounts)}")
    return [(amounts[2 * axis], amounts[2 * axis + 1]) for axis in spatial_axes(layout)]


def window_of(op: Lowering, layout: str, rates: str = "dilations") -> Window:
    strides = spatial_entries(op, op.attr("strides"), layout, "strides")
    dilations = spatial_entries(op, op.attr(rates, ()) or [1] * len(layout), layout, rates)
    return Window(strides, dilations, padding_of(op, layout), may_be_empty=True)


def _rounds_up_to_empty(op: Lowering, meaning: Conv | Pool, data: Ref, *kernel: Ref) -> bool:
    """Whether the window is too large by between one and two strides.

    TensorFlow's division rounds toward zero, so it then gives size 0 where the formula is negative.
    """
    window, shape = meaning.window, op.fact(data).shape or ()
    if window.padding == "same" or len(shape) != len(meaning.data):
        return False
    if isinstance(meaning, Pool):
        taps = meaning.size
    else:
        weights = op.scope.shape(op.fact(kernel[0]), len(meaning.kernel), "kernel")
        taps = [weights[axis] for axis in spatial_axes(meaning.kernel)]
    forgiven = []
    for index, (axis, tap) in enumerate(zip(spatial_axes(meaning.data), taps)):
        size, stride = shape[axis], window.stride(index)
        short = window.reach(index, tap) - size - sum(window.pads(index, size, tap))
        if isinstance(short, int) and short > stride:
            forgiven.append(short < 2 * stride)
    return bool(forgiven) and all(forgiven)


def emit_window(op: Lowering, meaning: Conv | Pool, data: Ref, *others: Ref) -> Ref:
    """Emits a Conv or a Pool. A window that only just fails to fit gives an empty tensor."""
    meaning.window.clamps = _rounds_up_to_empty(op, meaning, data, *others)
    made = op.emit(meaning, data, *others)
    if 0 in (made.fact.shape or ()) and 0 not in (op.fact(data).shape or (0,)):
        message = (
            "The window is larger than its input, so the result is empty. TensorFlow runs this"
            " with dynamic sizes, and refuses to build it with static ones."
        )
        if isinstance(meaning, Conv):
            message += " With oneDNN on, it gives a tensor of the input's shape instead."
        op.scope.report("empty-result", "warning", message)
    return made


def _groups(channels: Dim, per_group: Dim) -> int | None:
    """The group count, which TensorFlow does not state: the channels divided by the kernel's."""
    if channels == per_group:
        return 1
    if isinstance(channels, int) and isinstance(per_group, int):
        return channels // per_group if channels and per_group and not channels % per_group else 1
    return None


def convolved(op: Lowering, data: Ref, kernel: Ref, dtype: str | None = None) -> Ref:
    """The convolution that the op's name and attributes describe."""
    layout = layout_of(op)
    window, letters = window_of(op, layout), spatial_letters(len(layout) - 2)
    if "Depthwise" in op.name:
        return emit_window(op, Conv(window, layout, "HWGO", dtype=dtype), data, kernel)
    order = op.attr("filter_format", f"{letters}IO")
    if order == "OIHW_VECT_I":
        kernel, order = from_vector_layout(op, kernel), "OIHW"
    if sorted(order) != sorted(f"{letters}IO"):
        op.invalid(f"its filter format {order!r} is unknown")
    groups = None
    if data.fact.shape is not None and kernel.fact.shape is not None:
        channels = op.shape(data, len(layout))[layout.index("C")]
        weights = op.scope.shape(op.fact(kernel), len(order), "kernel")
        groups = _groups(channels, weights[order.index("I")])
    return emit_window(op, Conv(window, layout, order, groups, dtype=dtype), data, kernel)


@dialect.op("Conv2D", "Conv3D", "DepthwiseConv2dNative", "DepthwiseConv2d")
def conv(op: Lowering) -> Ref:
    return convolved(op, op.input(0), op.input(1))


@dialect.op("Conv")
def conv_nd(op: Lowering) -> Ref:
    data, kernel = op.inputs(2)
    shape, batches = op.shape(data), op.attr("batch_dims", 1)
    spatial = len(shape) - batches - 1
    if batches < 0 or spatial not in (2, 3):
        op.scope.fail_rank("input", shape, max(batches, 0) + 3)
    layout = layout_of(op, spatial)
    if batches != 1:
        data = reshaped(op, data, [product(shape[:batches]), *shape[batches:]])
    groups = op.attr("groups", 1)
    meaning = Conv(window_of(op, layout), layout, f"{spatial_letters(spatial)}IO", groups)
    made = emit_window(op, meaning, data, kernel)
    return made if batches == 1 else reshaped(op, made, shape[:batches] + op.shape(made)[1:])


@dialect.op("Conv1D")
def conv_1d(op: Lowering) -> Ref:
    """Only TFJS has this op, and its attributes differ from Conv2D's."""
    padding = op.attr("padding").lower()
    if padding not in ("same", "valid"):
        op.invalid(f"its padding {padding!r} is unknown")
    window = Window([op.attr("stride")], [op.attr("dilation", 1)], padding, may_be_empty=True)
    return emit_window(op, Conv(window, layout_of(op, 1), "WIO"), *op.inputs(2))


@dialect.op(
    "Conv2DBackpropInput", "Conv2DBackpropInputV2", "Conv3DBackpropInput", "Conv3DBackpropInputV2"
)
def conv_transpose(op: Lowering) -> Ref:
    target, kernel, data = op.inputs(3)
    layout = layout_of(op)
    rank, space, channel = len(layout), spatial_axes(layout), layout.index("C")
    groups: Dim = 1
    if op.name in ("Conv2DBackpropInputV2", "Conv3DBackpropInput"):
        sizes = op.shape(target, rank)
    else:
        sizes = nonnegative_sizes(op, target, 2 if target.fact.size == 2 == len(space) else rank)
    if len(sizes) == rank:
        per_group = op.scope.shape(op.fact(kernel), rank, "kernel")[-2]
        op.scope.equal(sizes[0], op.shape(data, rank)[0], what="stated batch and input", axis=0)
        if (count := _groups(sizes[channel], per_group) or 1) == 1:
            op.scope.equal(sizes[channel], per_group, "channels", what="kernel", axis=channel)
        groups, sizes = count, tuple([sizes[axis] for axis in space])
    order = f"{spatial_letters(len(space))}OI"
    meaning = ConvTranspose(window_of(op, layout), layout, order, groups)
    return op.emit(meaning, data, kernel, op.literal(sizes))


def pooled(op: Lowering, function: str, data: Ref, *given: Ref) -> Ref:
    """The pool that the attributes describe. `given` may hold the window sizes and strides."""
    layout = layout_of(op)
    if unknown := [one for one in given if is_unknown(op, one)]:
        return op.vague(unknown[0], data.fact.dtype, len(layout))
    size, strides = map(op.ints, given) if given else (op.attr("ksize"), op.attr("strides"))
    if function == "max" and len(size) == len(layout) and size[layout.index("C")] != 1:
        layout = "N0123"[: len(layout)]  # the window also covers channels
        size, strides = size[1:], strides[1:]
    else:
        size = spatial_entries(op, size, layout, "window sizes")
        strides = spatial_entries(op, strides, layout, "strides")
    if min(size) < 1:
        op.invalid(f"its window sizes {list(size)} are not all positive")
    window = Window(strides, (), padding_of(op, layout), may_be_empty=True)
    return emit_window(op, Pool(function, size, window, layout), data)


@dialect.op("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
def pool(op: Lowering) -> Ref:
    data, *given = op.inputs(3 if op.name == "MaxPoolV2" else 1)
    function = "max" if op.name.startswith("Max") else "mean"
    return to_vector_layout(op, pooled(op, function, from_vector_layout(op, data), *given))
