"""Object detection: prior boxes, proposals, regions of interest and non-maximum suppression."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.suppression import emit_nms
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import (
    count,
    element_type,
    flag,
    integer,
    integers,
    number,
    numbers,
    one_of,
    positive,
    word,
)
from tracer.dialects.openvino.table import dialect
from tracer.dims import Dim
from tracer.meanings.detection import NonMaxSuppression, RoiAlign
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


@dialect.op("NonMaxSuppression", "NMSRotated", "NonMaxSuppressionIEInternal")
def suppression(op: Lowering) -> list[Ref]:
    """The runtime gives only the kept boxes, though early opsets specify padding with -1."""
    width, index = 5 if op.node.op == "NMSRotated" else 4, element_type(op, "output_type")
    if op.node.op == "NonMaxSuppression" and op.optional(2):
        return _suppressed(op, index)
    kept = "kept <= N*C*min(B, K)" if op.optional(2) else "kept <= N*C*B"
    signature = f"N, B, {width}; N, C, B; [K] -> {kept}, 3; kept, 3; 1"
    return op.shaped("nms", signature, dtypes=[index, "float32", index])


def _suppressed(op: Lowering, index: str | None) -> list[Ref]:
    meaning = NonMaxSuppression(
        "centers" if word(op, "box_encoding", "corner") == "center" else "corners",
        index,
        drops_at_limit=True,
        soft_has_limit=False,  # opset 5 specifies one, but the runtime has none
        empty_pairs_are_nan=True,
        sorts_all=flag(op, "sort_result_descending", True),
    )
    settings = op.optional(3), op.optional(4) or op.literal(0, "float32"), op.optional(5)
    rows, scores, kept = emit_nms(op, meaning, op.input(0), op.input(1), op.input(2), *settings)
    if len(op.node.outputs) == 1:
        return [rows]
    owners = op.emit(Gather(1), rows, op.literal([0, 1]))
    columns = [cast(op, one, "float32") for one in (owners, op.emit(InsertAxes([1]), scores))]
    return [rows, op.emit(Concat(1), *columns), op.emit(InsertAxes([0]), kept)]


@dialect.op("MatrixNms", "MulticlassNms")
def suppression_by_class(op: Lowering) -> list[Ref]:
    index, most = element_type(op, "output_type"), integer(op, "keep_top_k", -1)
    given = "C, B, 4; C, B; N" if op.optional(2) else "N, B, 4; N, C, B"
    kept = f"kept <= N*min(C*B, {most})" if most >= 0 else "kept <= N*C*B"
    signature = f"{given} -> {kept}, 6; kept, 1; N"
    return op.shaped(op.node.op.lower(), signature, dtypes=[0, index])


@dialect.op("ROIAlign")
def roi_align(op: Lowering) -> Ref:
    mode = word(op, "aligned_mode", "asymmetric")
    meaning = RoiAlign(
        (count(op, "pooled_h", least=0), count(op, "pooled_w", least=0)),
        number(op, "spatial_scale", 1.0),
        max(integer(op, "sampling_ratio", 0), 0),
        {"half_pixel": (0.5, -0.5), "half_pixel_for_nn": (0.0, -0.5)}.get(mode, (0.0, 0.0)),
        least_size=mode == "asymmetric",
        pooling="max" if word(op, "mode", "avg") == "max" else "mean",
    )
    # The runtime divides by the count of samples, even if that is 0.
    meaning.refuses_empty = not (meaning.least_size or meaning.samples)
    return op.emit(meaning, *op.inputs(3))


@dialect.op("ROIAlignRotated")
def rotated_roi_align(op: Lowering) -> list[Ref]:
    sizes = {side: count(op, f"pooled_{side}", least=0) for side in "hw"}
    return op.shaped("rotated_roi_align", "_, C, _, _; R, 5; R -> R, C, h, w", sizes=sizes)


@dialect.op("ROIPooling")
def roi_pool(op: Lowering) -> list[Ref]:
    sizes = {"h": count(op, "pooled_h"), "w": count(op, "pooled_w")}
    is_bilinear = _pooling_method(op, "method", "max", "bilinear") == "bilinear"
    values = partial(_resized_regions, [*sizes.values()]) if is_bilinear else None
    return op.shaped("roi_pool", "_, C, _, _; R, 5 -> R, C, h, w", sizes=sizes, values=values)


def _pooling_method(op: Lowering, name: str, *methods: str) -> str:
    """Also checks the scale, as the runtime does. A legacy layer is held to neither rule."""
    if op.node.rule:
        return word(op, name, methods[0])
    positive(op, "spatial_scale", 1.0)
    return one_of(op, name, *methods)


def _resized_regions(size: list[int], data: Array, regions: Array) -> Array:
    """A region is its image's number and (left, top, right, bottom). No scale is applied."""
    import numpy as np

    from tracer.meanings.images import crop_and_resize

    boxes, owners = regions[:, [2, 1, 4, 3]], regions[:, 0].astype(int)
    made = crop_and_resize("bilinear", 0, np.moveaxis(data, 1, -1), boxes, owners, np.array(size))
    return np.moveaxis(made, -1, 1)


@dialect.op("PSROIPooling", "DeformablePSROIPooling")
def position_sensitive_pool(op: Lowering) -> list[Ref]:
    channels, side = count(op, "output_dim"), count(op, "group_size", 1)
    is_plain = (
        op.node.op == "PSROIPooling"
        and _pooling_method(op, "mode", "average", "bilinear") == "average"
    )
    sizes = {"C": channels, "h": integer(op, "pooled_height", side)}
    sizes["w"] = integer(op, "pooled_width", side)
    region = "5" if op.node.op == "PSROIPooling" else "_"
    signature = f"_, {'C*h*w' if is_plain else '_'}, _, _; R, {region} -> R, C, h, w"
    return op.shaped("ps_roi_pool", signature, sizes=sizes)


def priors_per_cell(op: Lowering) -> int:
    if op.node.op == "PriorBoxClustered":
        return len(numbers(op, "width"))
    given = [ratio for ratio in numbers(op, "aspect_ratio") if ratio > 0]
    flipped = [1 / ratio for ratio in given] if flag(op, "flip") else []
    ratios = len({round(ratio, 6) for ratio in (1, *given, *flipped)})
    least, most, fixed = (len(numbers(op, f"{kind}_size")) for kind in ("min", "max", "fixed"))
    if fixed:
        priors = ratios * fixed
    else:
        priors = ratios * least + most if flag(op, "scale_all_sizes", True) else ratios + least - 1
    extra = sum([int(density) ** 2 - 1 for density in numbers(op, "density")])
    return priors + extra * (len(numbers(op, "fixed_ratio")) or ratios)


@dialect.op("PriorBox", "PriorBoxClustered")
def prior_box(op: Lowering) -> list[Ref]:
    widths, heights = numbers(op, "width"), numbers(op, "height")
    if len(widths) != len(heights):
        op.invalid(f"it has {len(widths)} widths and {len(heights)} heights")
    sizes = {"P": priors_per_cell(op)}
    return op.shaped("prior_box", "[H, W] -> 2, 4*P*H*W", dtypes=["float32"], sizes=sizes)


def detection_rows(op: Lowering, batch: Dim, scores: Dim, classes: Dim) -> list[Ref]:
    """A result with a row for each box that may be kept. `scores` counts those of one image."""
    kept, each = integer(op, "keep_top_k"), integer(op, "top_k", -1)
    rows = kept if kept > 0 else each * classes if each > 0 else scores
    return with_shapes(op, "detection_output", [1, 1, batch * rows, 7])


@dialect.op("DetectionOutput")
def detection_output(op: Lowering) -> list[Ref]:
    boxes, scores, priors = op.inputs(3)
    (batch, offsets), (images, total) = op.shape(boxes, 2), op.shape(scores, 2)
    scope, width = op.scope, 4 if flag(op, "normalized") else 5
    copies, rows, numbers_per_row = op.shape(priors, 3)
    scope.broadcast_to((copies,), (batch,), "priors")
    scope.equal(rows, 1 if flag(op, "variance_encoded_in_target") else 2, what="priors", axis=1)
    cells = scope.divide(numbers_per_row, width, what="priors", axis=2)
    stated = integer(op, "num_classes", 0) if op.node.version < 8 else 0
    classes = stated if stated > 0 else scope.divide(total, cells, what="scores", axis=1)
    scope.equal(cells * classes, total, what="priors and scores", axis=1)
    sets = 1 if flag(op, "share_location", True) else classes
    scope.equal(4 * cells * sets, offsets, what="priors and boxes", axis=1)
    return detection_rows(op, scope.equal(batch, images, what="batches", axis=0), total, classes)


def _check_image_info(op: Lowering, info: Ref) -> None:
    """An image's info must hold a height, a width, and one scale or two."""
    for size in (op.fact(info).shape or ())[-1:]:
        op.scope.at_most(3, size, what="image info")
        op.scope.at_most(size, 4, what="image info")


@dialect.op("Proposal")
def proposal(op: Lowering) -> list[Ref]:
    if not op.node.rule:  # the legacy layer also takes the batch's infos in one row
        _check_image_info(op, op.input(2))
    sizes = {"K": count(op, "post_nms_topn")}
    return op.shaped("proposal", "N, A, _, _; N, 2*A, _, _ -> N*K, 5; N*K", sizes=sizes)


@dialect.op("GenerateProposals")
def generate_proposals(op: Lowering) -> list[Ref]:
    _check_image_info(op, op.input(0))
    count(op, "pre_nms_count", 1)
    return op.shaped(
        "generate_proposals",
        "N, _; H, W, A, 4; N, 4*A, H, W; N, A, H, W -> kept <= N*K, 4; kept; N",
        dtypes=[0, 0, element_type(op, "roi_num_type")],
        sizes={"K": count(op, "post_nms_count")},
    )


@dialect.op("RegionYolo")
def region_yolo(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0), 4)
    if not flag(op, "do_softmax", True):
        depth = (integer(op, "classes") + integer(op, "coords") + 1) * len(integers(op, "mask"))
        return with_shapes(op, "region_yolo", [shape[0], depth, *shape[2:]])
    first, last = op.scope.axes([integer(op, "axis", 1), integer(op, "end_axis", 3)], 4)
    merged = dims.product(shape[first : last + 1])
    return with_shapes(op, "region_yolo", [*shape[:first], merged, *shape[last + 1 :]])


@dialect.op("ReorgYolo")
def reorg_yolo(op: Lowering) -> list[Ref]:
    sizes = {"S": count(op, "stride")}
    return op.shaped("reorg_yolo", "N, C, S*H, S*W -> N, C*S*S, H, W", sizes=sizes)


@dialect.op("ExperimentalDetectronDetectionOutput")
def detectron_output(op: Lowering) -> list[Ref]:
    sizes = {"C": count(op, "num_classes"), "K": integer(op, "max_detections_per_image")}
    signature = "R, 4; R, 4*C; R, C; 1, 3 -> K, 4; K; K; K"  # legacy files have a fourth result
    return op.shaped("detectron_output", signature, dtypes=[0, "int32", 0, "int32"], sizes=sizes)


@dialect.op("ExperimentalDetectronGenerateProposalsSingleImage")
def detectron_proposals(op: Lowering) -> list[Ref]:
    sizes = {"K": integer(op, "post_nms_count")}
    return op.shaped("detectron_proposals", "3; _, 4; _, H, W; _, H, W -> K, 4; K", sizes=sizes)


@dialect.op("ExperimentalDetectronPriorGridGenerator")
def detectron_grid(op: Lowering) -> list[Ref]:
    grid = "H*W*P, 4" if flag(op, "flatten", True) else "H, W, P, 4"
    return op.shaped("detectron_grid", f"P, 4; N, _, H, W; N, _, _, _ -> {grid}")


@dialect.op("ExperimentalDetectronROIFeatureExtractor")
def detectron_features(op: Lowering) -> list[Ref]:
    levels = "; 1, C, _, _" * (len(op.inputs()) - 1)
    sizes = {"S": count(op, "output_size")}
    return op.shaped("detectron_features", f"R, 4{levels} -> R, C, S, S; R, 4", sizes=sizes)


@dialect.op("ExperimentalDetectronTopKROIs")
def detectron_top_regions(op: Lowering) -> list[Ref]:
    return op.shaped("detectron_top_rois", "R, 4; R -> K, 4", sizes={"K": integer(op, "max_rois")})
