"""Detection, sampling and patch layers. The detection layers have no values."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.patches import folded
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.activations import activated
from tracer.dialects.ncnn.table import (
    UNSET,
    at_rank,
    batched,
    blob,
    blobs,
    dialect,
    unbatched,
    with_bias,
)
from tracer.dialects.ncnn.windows import kernel_of, per_axis, window_of
from tracer.dims import Dim, product
from tracer.facts.fact import Shape
from tracer.meanings.detection import RoiAlign, box_peaks
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.grid_sampling import GridSample
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import DropAxes, InsertAxes, Transpose
from tracer.meanings.window import Window
from tracer.steps.record import Ref


def _places(op: Lowering, space: Shape) -> Shape:
    window, taps = window_of(op), per_axis(op, "kernel", 0)
    if min(taps) < 1:
        op.invalid(f"its kernel is {taps}")
    return tuple([window.positions(op.scope, i, space[i], taps[i], i + 1) for i in range(2)])


@dialect.op("DeformableConv2D")
def deformable_convolution(op: Lowering) -> Ref:
    data, offsets, *mask = [at_rank(op, one, 3) for one in blobs(op, 2)]
    sizes = {"out": _places(op, op.shape(data)[1:])}
    signature = "C, _, _; M, C, *taps; 2*taps, *out; taps, *out -> M, *out"
    operands = data, kernel_of(op), offsets, *mask
    values, cost = partial(_deformed, window_of(op)), "M*out*C*taps"
    (result,) = op.shaped(
        "deform_conv", signature, *operands, sizes=sizes, cost=cost, values=values
    )
    return activated(op, with_bias(op, result, 0))


def _deformed(window: Window, data: Array, kernel: Array, offsets: Array, *mask: Array) -> Array:
    from tracer.meanings.kernels.patches import convolve_deformable

    slides, weights = (
        window.slides_over(data.shape[1:], kernel.shape[2:]),
        mask[0] if mask else None,
    )
    made: Array = convolve_deformable(data[None], kernel, offsets, weights, slides)[0]
    return made


@dialect.op("Unfold")
def unfold(op: Lowering) -> list[Ref]:
    data = at_rank(op, blob(op), 3)
    places, taps = _places(op, op.shape(data)[1:]), per_axis(op, "kernel", 0)
    sizes = {"taps": product(taps), "places": product(places)}
    values = partial(_unfolded, window_of(op), taps, op.attr("pad_value", 0.0))
    return op.shaped("unfold", "C, _, _ -> C*taps, places", data, sizes=sizes, values=values)


def _unfolded(window: Window, taps: list[int], filler: float, data: Array) -> Array:
    from tracer.meanings.kernels.patches import patches

    held = patches(data[None], window.slides_over(data.shape[1:], taps), filler)
    return held.reshape(len(data) * held.shape[2], -1)


@dialect.op("Fold")
def fold(op: Lowering) -> list[Ref]:
    out = tuple(per_axis(op, "output", 0))
    sizes: dict[str, Dim | Shape] = {"out": out, "places": product(_places(op, out))}
    data, taps = at_rank(op, blob(op), 2), per_axis(op, "kernel", 0)
    sizes["taps"], values = product(taps), partial(_folded, window_of(op), out, taps)
    return op.shaped("fold", "C*taps, places -> C, *out", data, sizes=sizes, values=values)


def _folded(window: Window, space: tuple[int, ...], taps: list[int], columns: Array) -> Array:
    import numpy as np

    return folded(window, columns, np.array(space), np.array(taps))


@dialect.op("GridSample")
def grid_sample(op: Lowering) -> Ref:
    count = 3 if op.rank(blobs(op, 2)[0]) == 4 else 2
    data, grid = (batched(op, one, count + 1) for one in blobs(op, 2)[:2])
    if op.attr("permute_fusion", 0):
        grid = op.emit(Transpose([0, *range(2, count + 2), 1]), grid)
    mode = {1: "linear", 2: "nearest"}.get(op.attr("sample_type", 1), "cubic")
    outside = {1: "zeros", 2: "border"}.get(op.attr("padding_mode", 1), "one_reflection")
    meaning = GridSample(mode, outside, bool(op.attr("align_corner", 0)), halves_to_even=False)
    return unbatched(op, op.emit(meaning, data, grid))


@dialect.op("ROIPooling", "ROIAlign", "PSROIPooling")
def roi_pooling(op: Lowering) -> list[Ref]:
    data, box = blobs(op, 2)[:2]
    default, channels = (7, "C*h*w") if op.name == "PSROIPooling" else (0, "C")
    sizes = {
        "h": positive_attr(op, "pooled_height", default),
        "w": positive_attr(op, "pooled_width", default),
    }
    sizes |= {"C": positive_attr(op, "output_dim", 0)} if default else {}
    if op.name == "ROIAlign" and op.attr("version", 0) == 1:  # version 0 clips each cell first
        is_aligned = bool(op.attr("aligned", 0))
        settings = op.attr("spatial_scale", 1.0), max(op.attr("sampling_ratio", 0), 0)
        shifts = 0.0, -0.5 if is_aligned else 0.0
        meaning = RoiAlign((sizes["h"], sizes["w"]), *settings, shifts, not is_aligned)
        corners = op.emit(Gather(0), reshaped(op, box, [-1]), op.literal([0, 1, 2, 3]))
        operands = [op.emit(InsertAxes([0]), one) for one in (at_rank(op, data, 3), corners)]
        return [op.emit(DropAxes([0]), op.emit(meaning, *operands, op.literal([0])))]
    name = {"ROIAlign": "roi_align", "ROIPooling": "roi_pool"}.get(op.name, "ps_roi_pool")
    signature = f"{channels}, _, _; * -> C, h, w"
    values = None
    if op.name == "ROIPooling":
        values = partial(_box_peaks, (sizes["h"], sizes["w"]), op.attr("spatial_scale", 1.0))
    return op.shaped(name, signature, at_rank(op, data, 3), box, sizes=sizes, values=values)


def _box_peaks(counts: tuple[int, int], scale: float, data: Array, box: Array) -> Array:
    import numpy as np

    made: Array = box_peaks(counts, scale, data[None], np.insert(box.ravel()[:4], 0, 0)[None])[0]
    return made


@dialect.op("PriorBox")
def prior_box(op: Lowering) -> list[Ref]:
    given = blobs(op)
    least, most, ratios = (
        len(op.attr(name, [])) for name in ("min_sizes", "max_sizes", "aspect_ratios")
    )
    is_unsized = op.attr("image_width", 0) == op.attr("image_height", 0) == UNSET
    if len(given) == 1 and is_unsized and not most:  # MXNet's form, which has no variances
        each, result = least - 1 + ratios, "numbers"
    else:
        each, result = least * (1 + ratios * (2 if op.attr("flip", 1) else 1)) + most, "2, numbers"
    cells = product(op.shape(at_rank(op, given[0], 3))[1:])
    return op.shaped("prior_box", f"* -> {result}", sizes={"numbers": 4 * cells * each})


@dialect.op("DetectionOutput")
def detection_output(op: Lowering) -> list[Ref]:
    blobs(op, 3)
    most = op.attr("keep_top_k", 100)
    found = f"detections <= {most}" if most > 0 else "detections?"
    return op.shaped("detection_output", f"*; *; * -> {found}, 6")


@dialect.op("YoloDetectionOutput", "Yolov3DetectionOutput")
def yolo_detection_output(op: Lowering) -> list[Ref]:
    boxes, wanted = positive_attr(op, "num_box", 5), op.attr("num_class", 20) + 5
    for data in blobs(op):
        each = op.shape(at_rank(op, data, 3))[0] // boxes
        op.scope.equal(each, wanted, what="channels for each box and 5 + num_class", axis=0)
    return op.shaped("yolo_detection_output", "* -> detections?, 6")


@dialect.op("Proposal")
def proposal(op: Lowering) -> list[Ref]:
    blobs(op, 3)
    kept = f"proposals <= {positive_attr(op, 'after_nms_topN', 300)}"
    return op.shaped("proposal", f"*; *; * -> {kept}, 1, 4; proposals, 1, 1")


@dialect.op("ArgMax")
def arg_max(op: Lowering) -> list[Ref]:
    sizes = {"rows": 2 if op.attr("out_max_val", 0) else 1, "k": positive_attr(op, "topk", 1)}
    return op.shaped("arg_max", "* -> rows, k", blob(op), sizes=sizes)


@dialect.op("SPP")
def spatial_pyramid_pooling(op: Lowering) -> list[Ref]:
    bins = (4 ** min(positive_attr(op, "pyramid_height", 1), 15) - 1) // 3
    return op.shaped("pyramid_pool", "* -> 2, 1, bins", blob(op), sizes={"bins": bins})


@dialect.op("StatisticsPooling")
def statistics_pooling(op: Lowering) -> Ref:
    data = at_rank(op, blob(op), max(op.rank(blob(op)), 3))
    axes = range(1, op.rank(data))
    means = op.emit(Reduce("mean", axes), data)
    if not op.attr("include_stddev", 0):
        return means
    centred = op.emit(PerChannel("sub", 0, "mean"), data, means)
    variances = op.emit(Reduce("mean", axes), applied(op, "square", centred))
    return op.emit(Concat(0), means, applied(op, "sqrt", variances))
