"""Interpolation, sampling on grids, and moving between images and their patches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tracer import dims
from tracer.dialects.aten.creation import filled
from tracer.dialects.aten.table import ComputedNumber, Sizes, cast, per_axis, rule, shaped
from tracer.dialects.aten.views import flatten
from tracer.dialects.aten.windows import spatial_count, window_of
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.patches import folded, unfolded
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.suppression import emit_single_nms
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings import floats
from tracer.meanings.detection import NonMaxSuppression, RoiAlign
from tracer.meanings.grid_sampling import AffineGrid, GridSample
from tracer.meanings.indexing import ScatterElements
from tracer.meanings.layout import channels_first
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Split
from tracer.meanings.reshaping import DropAxes
from tracer.meanings.resize import Resize, scaled_size
from tracer.meanings.window import Window
from tracer.steps.record import Ref


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(
    op: Lowering, interpolation_mode: int = 0, padding_mode: int = 0, align_corners: bool = False
) -> list[Ref]:
    mode = {0: "linear", 1: "nearest"}.get(interpolation_mode, "cubic")
    outside = {0: "zeros", 1: "border"}.get(padding_mode, "reflection")
    return [op.emit(GridSample(mode, outside, align_corners), *op.inputs(2))]


@rule(
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
    "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d "
    "upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)
def upsample(
    op: Lowering,
    x: Ref,
    output_size: Sizes | None,
    align_corners: bool = False,
    scale_factors: Sequence[float | ComputedNumber] | None = None,
) -> Ref:
    count = spatial_count(op)
    old = op.shape(x, count + 2)[2:]
    names = {1: ["scales"], 2: ["scales_h", "scales_w"], 3: ["scales_d", "scales_h", "scales_w"]}
    scales = [
        (op.fact(one.ref).contents or [None])[0] if isinstance(one, ComputedNumber) else one
        for one in scale_factors or [op.attr(name, None) for name in names[count]]
    ]
    if output_size is None:
        output_size = [scaled_size(op.scope, *pair, "float64") for pair in zip(old, scales)]
    meaning = _resize(op.name, count, align_corners)
    # A given scale decides the source positions, even if the sizes have another ratio.
    ratios = [floats.exact_ratio(scale) for scale in scales]
    is_plain = all(
        scale is None or (ratio is not None and size * ratio.top == new * ratio.bottom)
        for scale, ratio, size, new in zip(scales, ratios, old, output_size)
    )
    if not is_plain and not align_corners:
        meaning.options += (("scales", tuple(scales)),)
        if meaning.mode == "nearest" and any(b in (a, 2 * a) for a, b in zip(old, output_size)):
            # PyTorch then has two kernels, chosen by the memory layout, and one ignores the scale.
            # An unknown option leaves the step without values.
            meaning.options += (("depends_on_kernel", True),)
    return op.emit(meaning, x, op.literal(output_size))


def _resize(name: str, count: int, align_corners: bool) -> Resize:
    mode = next(mode for mode in ("nearest", "linear", "cubic") if mode in name)
    meaning = Resize(list(range(2, count + 2)), mode, data=channels_first(count))
    if "exact" in name:
        meaning.nearest = "round_prefer_ceil"
    elif mode == "nearest":
        meaning.coordinates = "asymmetric"
    elif align_corners:
        meaning.coordinates = "align_corners"
    if mode == "nearest":
        meaning.arithmetic = "float32_product"
    meaning.copies_equal_axes = mode == "linear" and not name.endswith("_aa")
    if name.endswith("_aa"):
        cubic = (("cubic_coeff_a", -0.5),) if mode == "cubic" else ()
        # With align_corners, PyTorch changes only the scale, and still maps pixel centres.
        meaning.options = (("antialias", 1), *cubic, ("exclude_outside", 1))
        meaning.options += (("corner_scale", 1),) * align_corners
    return meaning


@rule("affine_grid_generator")
def affine_grid(op: Lowering, theta: Ref, size: Sizes, align_corners: bool = False) -> Ref:
    count = len(size) - 2
    op.scope.same_shape((size[0], count, count + 1), op.shape(theta, 3), "matrices")
    return op.emit(AffineGrid(align_corners), theta, op.literal(size))


@rule("im2col col2im")
def patches(
    op: Lowering,
    x: Ref,
    kernel_size: Sizes,
    dilation: Sizes,
    padding: Sizes,
    stride: Sizes,
    output_size: Sizes = (),
) -> list[Ref]:
    is_folding = op.name == "col2im"
    rank = 2 if is_folding else 3
    shape = op.shape(x, rank if op.rank(x) == rank else rank + 1)
    window, taps = window_of(op, 2, stride, padding, dilation), per_axis(op, kernel_size, 2)
    window.check(op.scope, 2)
    image = per_axis(op, output_size, 2) if is_folding else shape[-2:]
    count: Dim = 1
    for index in range(2):
        count *= window.positions(
            op.scope, index, image[index], taps[index], len(shape) - 2 + index
        )
    if not is_folding:
        columns = (*shape[:-3], shape[-3] * dims.product(taps), count)
        operands, values = [x, op.literal(taps)], partial(unfolded, window)
        return with_shapes(
            op, "im2col", columns, operands=operands, values=_if_fixed(window, values)
        )
    op.scope.equal(shape[-1], count, what="columns and the window's positions")
    channels = op.scope.divide(shape[-2], dims.product(taps), what="window size")
    operands = [x, op.literal(image), op.literal(taps)]
    images, adding = (*shape[:-2], channels, *image), _if_fixed(window, partial(folded, window))
    return with_shapes(op, "col2im", images, operands=operands, values=adding)


def _if_fixed(window: Window, values: Callable[..., Array]) -> Callable[..., Array] | None:
    """Gives `values` only if the pads are numbers: it cannot evaluate symbolic ones."""
    return values if all(isinstance(pair[0], int) for pair in window.padding) else None


@rule("max_unpool2d max_unpool3d")
def unpool(op: Lowering, x: Ref, indices: Ref, output_size: Sizes) -> Ref:
    op.ignore("stride", "padding")
    outer, count = op.shape(x)[: -spatial_count(op)], dims.product(output_size)
    blank = filled(op, x, [*outer, count], fill_value=0)
    rows = [flatten(op, one, len(outer)) for one in (indices, x)]
    return reshaped(op, op.emit(ScatterElements(-1), blank, *rows), [*outer, *output_size])


@rule("fractional_max_pool2d fractional_max_pool3d")
def fractional_max_pool(op: Lowering, x: Ref, output_size: Sizes) -> list[Ref]:
    shape = (*op.shape(x)[: -spatial_count(op)], *output_size)
    return with_shapes(op, op.name[:-2], *[shape] * len(op.node.outputs), dtypes=(0, "int64"))


@rule("torchvision.roi_align")
def roi_align(
    op: Lowering,
    x: Ref,
    rois: Ref,
    spatial_scale: float,
    pooled_height: Dim,
    pooled_width: Dim,
    sampling_ratio: int,
    aligned: bool,
) -> Ref:
    op.scope.equal(5, op.shape(rois, 2)[1], what="5", operand=1, axis=1)
    owners, boxes = op.emit_all(Split(1, 2), rois, op.literal([1, 4]))
    owners = cast(op, op.emit(DropAxes([1]), owners), "int64")
    size, shifts = (pooled_height, pooled_width), (0.0, -0.5 if aligned else 0.0)
    meaning = RoiAlign(size, spatial_scale, max(sampling_ratio, 0), shifts, not aligned)
    return op.emit(meaning, x, boxes, owners)


@rule("torchvision.nms")
def suppression(op: Lowering, dets: Ref, scores: Ref, iou_threshold: float) -> Ref:
    most, limit = op.literal(op.shape(dets, 2)[0]), op.literal(iou_threshold, "float64")
    return emit_single_nms(op, NonMaxSuppression("ordered"), dets, scores, most, limit)[0]


@rule("torchvision.roi_pool")
def roi_pool(op: Lowering, pooled_height: Dim, pooled_width: Dim) -> list[Ref]:
    signature, name = "N, C, H, W; R, 5 -> R, C, h, w; R, C, h, w", op.name.partition(".")[2]
    sizes = {"h": pooled_height, "w": pooled_width}
    return op.shaped(name, signature, dtypes=(0, "int32"), sizes=sizes)


shaped("torchvision.deform_conv2d", "N, C, _, _; O, _, _, _; N, _, h, w -> N, O, h, w", cost="?")
