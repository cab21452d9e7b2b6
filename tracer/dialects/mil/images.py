"""Resizing and sampling, and moves between space, depth and batch."""

from __future__ import annotations

from tracer.dialects.idioms.coreml import padded, resized, upsampled
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import IOS17, Arguments, rule, shaped
from tracer.meanings.blocks import DepthToSpace, SpaceToBatch
from tracer.meanings.grid_sampling import GridSample
from tracer.steps.record import Ref

_SAMPLING = {
    "DEFAULT": "asymmetric",
    "STRICT_ALIGN_CORNERS": "align_corners",
    "ALIGN_CORNERS": "centred_align_corners",
    "UNALIGN_CORNERS": "half_pixel",
}
# For each op: its block size argument, and DepthToSpace's `blocks_first` and `inverse`.
_BLOCKS = {
    "depth_to_space": ("block_size", True, False),
    "space_to_depth": ("block_size", True, True),
    "pixel_shuffle": ("upscale_factor", False, False),
    "pixel_unshuffle": ("downscale_factor", False, True),
}

shaped(
    "affine",
    "affine_sample",
    "N, C, _, _; _, 6; [H]; [W] -> N, C, H, W",
    *("x", "transform_matrix", "output_height", "output_width"),
)


@rule("resample")
def resample(op: Lowering, given: Arguments) -> list[Ref]:
    signature, outside = "N, C, _, _; _, H, W, 2 -> N, C, H, W", given.text("padding_mode")
    if given.number("padding_value", 0) == 0 and outside == "constant":
        outside = "zeros"
    corners = given.flag("align_corners")
    # mirrored at the outer pixels' centres, or at their edges
    if outside in ("reflection", "symmetric"):
        outside = "reflection" if corners == (outside == "reflection") else "other_reflection"
    mode = given.text("sampling_mode").removeprefix("bi")
    data, grid = given["x"], given["coordinates"]
    is_usual = given.text("coordinates_mode") == "normalized_minus_one_to_one"
    if is_usual and op.shape(data, 4)[0] == op.shape(grid, 4)[0]:
        return [op.emit(GridSample(mode, outside, corners), data, grid)]
    return given.shaped("grid_sample", signature, "x", "coordinates")


def _coordinates(given: Arguments) -> str:
    mode = given.text("sampling_mode", "DEFAULT")
    return _SAMPLING.get(mode, mode.lower())


@rule("upsample_nearest_neighbor", "upsample_bilinear")
def upsample(op: Lowering, given: Arguments) -> Ref:
    scales = [given.number(f"scale_factor_{side}", 1) for side in ("height", "width")]
    if op.name == "upsample_nearest_neighbor":
        return upsampled(op, given["x"], scales, "nearest", "asymmetric")
    corners = given.flag("align_corners", True)
    centres = given.flag("half_pixel_centers", not corners)
    coordinates = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    return upsampled(op, given["x"], scales, "linear", coordinates)


@rule("resize_nearest_neighbor", "resize_bilinear")
def resize_to(op: Lowering, given: Arguments) -> Ref:
    sizes = [given.integer(f"target_size_{side}", 1) for side in ("height", "width")]
    if op.name == "resize_nearest_neighbor":
        return resized(op, given["x"], sizes, "nearest", "half_pixel")
    return resized(op, given["x"], sizes, "linear", _coordinates(given))


@rule("resize")
def resize(op: Lowering, given: Arguments) -> Ref:
    data, count, wanted = given["x"], given.integer("resized_dims"), op.sizes(given["shape"])
    if not 1 <= count <= min(len(wanted), op.rank(data)):
        op.invalid(f"it cannot resize {count} axes")
    pairs = zip(wanted[-count:], op.shape(data)[-count:])
    sizes = [old if size == 0 else size for size, old in pairs]
    mode = "linear" if given.text("interpolation_mode", "LINEAR") == "LINEAR" else "nearest"
    return resized(op, data, sizes, mode, _coordinates(given))


@rule("crop")
def crop(op: Lowering, given: Arguments) -> Ref:
    amounts = [*op.sizes(given["crop_height"], 2), *op.sizes(given["crop_width"], 2)]
    return padded(op, given["x"], [-amount for amount in amounts], "constant")


@rule("crop_resize")
def crop_resize(op: Lowering, given: Arguments) -> list[Ref]:
    sizes = {"h": given.integer("target_height", 1), "w": given.integer("target_width", 1)}
    if op.node.version >= IOS17:
        signature = "_, C, _, _; R, 4; R -> R, C, h, w"
        return given.shaped("crop_and_resize", signature, "x", "boxes", "box_indices", sizes=sizes)
    # A box of five numbers starts with its image's index. One of four applies to every image.
    images = "1" if op.shape(given["roi"], 5)[2] == 5 else "N"
    signature = f"N, C, _, _; R, 1, _, 1, 1 -> R, {images}, C, h, w"
    return given.shaped("crop_and_resize", signature, "x", "roi", sizes=sizes)


@rule(*_BLOCKS)
def move_blocks(op: Lowering, given: Arguments) -> Ref:
    name, blocks_first, inverse = _BLOCKS[op.name]
    return op.emit(DepthToSpace(given.integer(name), "NCHW", blocks_first, inverse), given["x"])


@rule("space_to_batch", "batch_to_space")
def space_to_batch(op: Lowering, given: Arguments) -> Ref:
    inverse, blocks = op.name == "batch_to_space", op.sizes(given["block_shape"])
    amounts = op.sizes(given["crops" if inverse else "paddings"], 2 * len(blocks))
    # the channels are not blocked
    vectors = ([1, *blocks], [0, *amounts[0::2]], [0, *amounts[1::2]])
    return op.emit(SpaceToBatch(inverse), given["x"], *[op.literal(one) for one in vectors])
