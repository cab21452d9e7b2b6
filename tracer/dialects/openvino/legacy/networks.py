"""Legacy layers with windows or weights, resampling, recurrences and detection."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, flag, integer, integers, number, word
from tracer.dialects.openvino.detection import detection_rows, priors_per_cell
from tracer.dialects.openvino.legacy.layer import (
    blob,
    layer,
    per_channel,
    port_inputs,
    size_from_port,
)
from tracer.dialects.openvino.windows import output_sizes, read_window
from tracer.dims import Dim
from tracer.meanings import floats
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.layout import channels_first, spatial_letters
from tracer.meanings.products import MatMul
from tracer.meanings.reshaping import Flatten
from tracer.meanings.resize import Resize
from tracer.meanings.rounding import rounded
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref


def _kernel_and_window(op: Lowering) -> tuple[list[int], Window]:
    window = read_window(op)
    if kernel := integers(op, "kernel"):
        window.dilations = [max(dilation, 1) for dilation in window.dilations]
        return kernel, window

    def pair(name: str, default: int | None) -> list[int]:  # versions 2 and 3 name each axis
        return [integer(op, f"{name}-{axis}", default) for axis in "yx"]

    window.strides, window.dilations = pair("stride", 1), pair("dilation", 1)
    if not isinstance(window.padding, str):
        top, left = pair("pad", 0)
        window.padding = [(top, integer(op, "pad-b", top)), (left, integer(op, "pad-r", left))]
    return pair("kernel", None), window


def _weights(op: Lowering, shape: Sequence[Dim]) -> Ref:
    return reshaped(op, blob(op, "weights", 1) or op.invalid("it has no weights"), shape)


@layer("Convolution", "Deconvolution")
def convolution(op: Lowering) -> Ref:
    (kernel, window), data = _kernel_and_window(op), op.input(0)
    outputs, groups = count(op, "output"), count(op, "group", 1)
    layout, taps = channels_first(len(kernel)), spatial_letters(len(kernel))
    if op.node.op == "Convolution":
        weights = _weights(op, [outputs, -1, *kernel])
        result = op.emit(Conv(window, layout, f"OI{taps}", groups), data, weights)
    else:
        weights = _weights(op, [-1, op.scope.divide(outputs, groups, what="group count"), *kernel])
        result = op.emit(ConvTranspose(window, layout, f"IO{taps}", groups), data, weights)
    return per_channel(op, "add", result, "biases", 2)


@layer("BinaryConvolution", "DeformableConvolution")
def other_convolution(op: Lowering) -> list[Ref]:
    kernel, window = _kernel_and_window(op)
    batch, _, *space = op.shape(op.input(0), len(kernel) + 2)
    shape = [batch, count(op, "output"), *output_sizes(op, window, space, kernel)]
    return with_shapes(op, op.node.op.lower(), shape, cost="?")


@layer("Pooling")
def pooling(op: Lowering) -> Ref:
    kernel, window = _kernel_and_window(op)
    rounding = word(op, "rounding_type", word(op, "rounding-type", "ceil"))
    if rounding != "floor" and not isinstance(window.padding, str):
        window.rounding = "ceil_inside"
    function = "max" if word(op, "pool-method", "max") == "max" else "mean"
    counts_pads = not flag(op, "exclude-pad") and function == "mean"
    meaning = Pool(function, kernel, window, channels_first(len(kernel)), counts_pads)
    return op.emit(meaning, op.input(0))


@layer("FullyConnected", "InnerProduct")
def fully_connected(op: Lowering) -> Ref:
    """It flattens all but the batch, except for a sequence whose result keeps three axes."""
    data = op.input(0)
    weights = _weights(op, [count(op, "out-size"), -1])
    if op.rank(data) != 2 and len(op.declared().shape or ()) != op.rank(data):
        data = op.emit(Flatten(), data)
    elif op.rank(data) > 3:  # a result padded with axes of 1
        return with_shapes(op, "dense", [op.shape(data)[0], op.shape(weights)[0], 1, 1], cost="?")[
            0
        ]
    product = op.emit(MatMul(transpose_right=True), data, weights)
    bias = blob(op, "biases", 2)
    return op.emit(Pointwise("add"), product, reshaped(op, bias, [-1])) if bias else product


@layer("GEMM", "Gemm")
def gemm(op: Lowering) -> Ref:
    meaning = MatMul(flag(op, "transpose_a"), flag(op, "transpose_b"))
    result = scaled(op, op.emit(meaning, *op.inputs(2)), number(op, "alpha", 1))
    if bias := op.optional(2):
        return op.emit(Pointwise("add"), result, scaled(op, bias, number(op, "beta", 1)))
    return result


def _target_sizes(op: Lowering, factor: float) -> Ref:
    """The spatial sizes that a layer states, or else those that its factor gives."""
    space = op.shape(op.input(0))[2:]
    given = [integer(op, name, 0) for name in ("depth", "height", "width")[-len(space) :]]
    scale = rounded(factor, "float32")
    sizes = [
        size or (floats.scaled(op.scope, old, scale) if factor > 0 else None)
        for size, old in zip(given, space)
    ]
    return op.literal([size_from_port(op) if size is None else size for size in sizes])


@layer("Interp")
def interp(op: Lowering) -> Ref:
    data, *like = port_inputs(op)
    zooms = {number(op, "zoom_factor", 0), number(op, "shrink_factor", 0)} - {0, 1}
    is_padded = integer(op, "pad_beg", 0) or integer(op, "pad_end", 0)
    factor = number(op, "factor", 0)
    if like and op.rank(like[0]) == 4:
        sizes = op.literal(op.shape(like[0])[2:])
    else:
        sizes = _target_sizes(op, 0 if zooms or is_padded or like or factor == 1 else factor)
    coordinates = "align_corners" if flag(op, "align_corners", True) else "asymmetric"
    return op.emit(Resize([2, 3], "linear", coordinates, data="NCHW"), data, sizes)


@layer("Resample", "Upsampling")
def resample(op: Lowering) -> Ref:
    data, *like = port_inputs(op)
    factor = number(op, "factor", number(op, "scale", 0))
    mode = word(op, "type", "nearest").rpartition(".")[2]  # as in caffe.ResampleParameter.NEAREST
    options = (("antialias", True),) if flag(op, "antialias") else ()
    coordinates = "asymmetric" if mode == "nearest" else "half_pixel"
    meaning = Resize(range(2, op.rank(data)), mode, coordinates, options=options)
    return op.emit(meaning, data, _target_sizes(op, 0 if like or factor == 1 else factor))


@layer("SpatialTransformer")
def spatial_transformer(op: Lowering) -> list[Ref]:
    return op.shaped("spatial_transformer", "... -> ...")


@layer("RNNCell", "GRUCell", "LSTMCell")
def cell(op: Lowering) -> list[Ref]:
    sizes = {"H": count(op, "hidden_size")}
    return op.shaped(op.node.op.lower(), "N, _; N, H -> N, H; N, H", sizes=sizes, cost="?")


@layer("RNNSequence", "GRUSequence", "LSTMSequence")
def sequence(op: Lowering) -> list[Ref]:
    axes = "N, T" if integer(op, "axis", 1) == 1 else "T, N"
    signature = f"{axes}, _ -> {axes}, H; N, H; N, H"
    return op.shaped(op.node.op.lower(), signature, sizes={"H": count(op, "hidden_size")}, cost="?")


@layer("CTCGreedyDecoder")
def greedy_decoder(op: Lowering) -> list[Ref]:
    return op.shaped("ctc_greedy_decoder", "T, N, _ -> N, T, 1, 1")


@layer("PriorBox", "PriorBoxClustered")
def prior_box(op: Lowering) -> list[Ref]:
    return op.shaped("prior_box", "_, _, H, W -> 1, 2, 4*P*H*W", sizes={"P": priors_per_cell(op)})


@layer("DetectionOutput")
def detection_output(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(1))
    batch = shape[op.scope.axis(0, len(shape))]
    return detection_rows(op, batch, dims.product(shape[1:]), count(op, "num_classes"))


@layer("SimplerNMS")
def simpler_nms(op: Lowering) -> list[Ref]:
    return with_shapes(op, "proposal", [count(op, "post_nms_topn"), 5])


@layer("NonMaxSuppression")
def suppression(op: Lowering) -> list[Ref]:
    return with_shapes(op, "nms", [size_from_port(op), 3], dtypes=["int32"])
