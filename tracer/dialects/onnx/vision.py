"""Ops on images that are neither convolutions nor resizes."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.patches import folded
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.dialects.onnx.windows import window_counts, window_of
from tracer.meanings.blocks import DepthToSpace
from tracer.meanings.detection import RoiAlign, box_peaks
from tracer.meanings.grid_sampling import AffineGrid, GridSample
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref


@dialect.op("AffineGrid")
def affine_grid(op: Lowering) -> Ref:
    meaning, (matrices, sizes) = AffineGrid(bool(op.attr("align_corners", 0))), op.inputs(2)
    space = (op.fact(sizes).contents or (1, 1, 1))[2:]
    if meaning.align_corners and not all(isinstance(n, int) and n > 1 for n in space):
        meaning.lone_place = 1  # torch puts it in the middle
    return op.emit(meaning, matrices, sizes)


@dialect.op("DepthToSpace", "SpaceToDepth")
def blocks(op: Lowering) -> Ref:
    size, blocks_first = op.attr("blocksize"), op.attr("mode", "DCR") == "DCR"
    if size < 1:
        op.invalid(f"its blocksize is {size}")
    meaning = DepthToSpace(size, "NCHW", blocks_first, inverse=op.node.op == "SpaceToDepth")
    return op.emit(meaning, op.input(0))


@dialect.op("GridSample")
def grid_sample(op: Lowering) -> Ref:
    mode, outside = op.attr("mode", "linear").removeprefix("bi"), op.attr("padding_mode", "zeros")
    meaning = GridSample(mode, outside, bool(op.attr("align_corners", 0)))
    meaning.rounds_first = (mode, outside) == ("nearest", "reflection")
    return op.emit(meaning, *op.inputs(2))


@dialect.op("RoiAlign")
def roi_align(op: Lowering) -> Ref:
    default = "half_pixel" if op.node.version >= 16 else "output_half_pixel"
    is_shifted = op.attr("coordinate_transformation_mode", default) == "half_pixel"
    meaning = RoiAlign(
        (op.attr("output_height", 1), op.attr("output_width", 1)),
        op.attr("spatial_scale", 1.0),
        max(op.attr("sampling_ratio", 0), 0),
        (0.0, -0.5 if is_shifted else 0.0),
        least_size=not is_shifted,
        pooling="max_term" if op.attr("mode", "avg").lower() == "max" else "mean",
    )
    return op.emit(meaning, *op.inputs(3))


@dialect.op("MaxRoiPool")
def max_roi_pool(op: Lowering) -> list[Ref]:
    sizes = {"pooled": tuple(op.attr("pooled_shape"))}
    values = partial(box_peaks, sizes["pooled"], op.attr("spatial_scale", 1.0))
    signature = "_, C, _, _; rois, 5 -> rois, C, *pooled"
    return op.shaped("roi_pool", signature, sizes=sizes, values=values)


@dialect.op("Col2Im")
def col2im(op: Lowering) -> list[Ref]:
    _, image, block = op.inputs(3)
    space = tuple(map(op.scope.count, op.sizes(image, block.fact.size)))
    taps = tuple(map(op.scope.count, op.sizes(block, len(space))))
    sizes = {"space": space, "block": taps, "places": window_counts(op, space, taps)}
    signature, values = "N, C*block, 1*places -> N, C, *space", partial(folded, window_of(op))
    return op.shaped("col2im", signature, sizes=sizes, values=values)


@dialect.op("CenterCropPad")
def center_crop_pad(op: Lowering) -> list[Ref]:
    data, target = op.inputs(2)
    shape = list(op.shape(data))
    axes = op.scope.axes(op.attr("axes", None) or range(len(shape)), len(shape))
    for axis, size in zip(axes, op.sizes(target, len(axes))):
        shape[axis] = size
    sizes, values = {"shape": tuple(shape)}, partial(_center_crop_pad, axes)
    return op.shaped("center_crop_pad", "* -> *shape", sizes=sizes, values=values)


def _center_crop_pad(axes: list[int], data: Array, target: Array) -> Array:
    """Crops or pads about the centre. If the amount is odd, the extra element is at the end."""
    from tracer.meanings.kernels.windows import pad_or_crop

    amounts = [(0, 0)] * data.ndim
    for axis, size in zip(axes, target.tolist()):
        growth = size - data.shape[axis]
        amounts[axis] = int(growth / 2), growth - int(growth / 2)
    return pad_or_crop(data, amounts)


@dialect.op("ImageDecoder")
def image_decoder(op: Lowering) -> list[Ref]:
    channels = 1 if op.attr("pixel_format", "RGB") == "Grayscale" else 3
    return op.shaped("decode_image", f"_ -> height?, width?, {channels}", dtypes=["uint8"])
