"""Ops that resample images or rearrange their pixels."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from tracer import dims
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown, rank_of, with_rank
from tracer.dialects.idioms.patches import folded
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, flag, integer, integers, number, word
from tracer.dialects.openvino.results import with_unknown_sizes
from tracer.dialects.openvino.table import dialect
from tracer.dialects.openvino.windows import output_sizes, read_window
from tracer.dims import Dim
from tracer.facts.fact import Element, Limit, Ratio
from tracer.meanings import floats
from tracer.meanings.blocks import DepthToSpace, SpaceToBatch
from tracer.meanings.grid_sampling import GridSample
from tracer.meanings.layout import channels_first
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Pad
from tracer.meanings.reshaping import Transpose
from tracer.meanings.resize import Resize, float_rounding
from tracer.meanings.rounding import largest_agreeing_size, rounded
from tracer.meanings.selections import rolled
from tracer.meanings.window import Window
from tracer.steps.record import Ref

_SCALE_EPSILON = 1e-6  # the runtime adds this to a scale before it multiplies
_LARGEST_DENOMINATOR = 32


@dialect.op("Interpolate")
def interpolate_1(op: Lowering) -> Ref:
    """Opset 1's Interpolate, as the runtime upgrades it to that of opset 4."""
    data, sizes = op.inputs(2)
    named, padded = integers(op, "axes", None), _padded(op, data)
    axes = sorted(set(named))  # it keeps them as a set, and the sizes go by that order
    if len(axes) < len(named):
        sizes = op.literal(op.sizes(sizes)[: len(axes)])
    coordinates = "align_corners" if flag(op, "align_corners", True) else "asymmetric"
    is_plain = padded is data and coordinates == "asymmetric" and "linear" in word(op, "mode")
    if is_plain and rank_of(data) not in (None, len(axes) + 2):
        coordinates = "half_pixel"
    return op.emit(_resize_meaning(op, axes, coordinates, "simple"), padded, sizes)


@dialect.op("Interpolate", since=4)
def interpolate(op: Lowering) -> Ref:
    by_scale, is_merged = word(op, "shape_calculation_mode") == "scales", op.node.version >= 11
    given = op.input(2 if by_scale and not is_merged else 1)
    named = op.optional(2 if is_merged else 3)
    if named and is_unknown(op, named):
        return with_unknown_sizes(op, named)
    data = _padded(op, op.input(0))
    coordinates = word(op, "coordinate_transformation_mode", "half_pixel")
    nearest = word(op, "nearest_mode", "round_prefer_floor")
    meaning = _resize_meaning(op, op.ints(named) if named else None, coordinates, nearest)
    scales = op.fact(given).contents if by_scale else None
    is_simple = all(map(_is_simple_scale, scales or ()))
    meaning.maps_by_sizes = word(op, "mode").endswith("pillow") and by_scale
    if scales is None or (is_simple and op.fact(data).shape is None):
        meaning.by_scale = by_scale
        return op.emit(meaning, data, given)
    shape = op.shape(data)
    axes = op.scope.axes(range(len(shape)) if meaning.axes is None else meaning.axes, len(shape))
    if len(scales) != len(axes):
        op.invalid(f"it needs {len(axes)} scales and has {len(scales)}")
    olds = [shape[axis] for axis in axes]
    grown = list(shape)
    for axis, scale in zip(axes, scales):  # an axis that is named twice is scaled twice
        grown[axis] = _scaled_size(op, grown[axis], scale, given)
    sizes = [grown[axis] for axis in axes]
    if is_simple and sizes == [floats.scaled(op.scope, *pair) for pair in zip(olds, scales)]:
        meaning.by_scale = True
        return op.emit(meaning, data, given)
    meaning.options += (("scales", scales),)
    return op.emit(meaning, data, op.literal(sizes))


def _resize_meaning(
    op: Lowering, axes: Sequence[int] | None, coordinates: str, nearest: str
) -> Resize:
    """The CPU plugin heeds `antialias` only in the "linear" mode, and there only at rank 5."""
    mode, cubic = word(op, "mode"), number(op, "cube_coeff", -0.75)
    family = "nearest" if mode == "nearest" else "cubic" if "cubic" in mode else "linear"
    options: dict[str, float] = {}
    is_volume = (rank_of(op.input(0)) or 5) >= 5
    if mode.endswith("pillow"):
        options["antialias"] = options["exclude_outside"] = True
        coordinates, cubic = "half_pixel", cubic if is_volume else -0.5
    if flag(op, "antialias") and mode == "linear" and is_volume:
        options["antialias_on_every_axis"] = True
    if family == "cubic" and cubic != -0.75:
        options["cubic_coeff_a"] = cubic
    meaning = Resize(axes, family, coordinates, options=tuple(options.items()))
    meaning.nearest = nearest if family == "nearest" else "floor"
    meaning.arithmetic = "float32_product" if coordinates == "align_corners" else "float32_quotient"
    meaning.copies_equal_axes = True
    return meaning


def _padded(op: Lowering, data: Ref) -> Ref:
    sides = integers(op, "pads_begin"), integers(op, "pads_end")
    if not any(sides[0] + sides[1]):
        return data
    rank = op.rank(data)
    return op.emit(Pad(), data, *[op.literal((side + [0] * rank)[:rank]) for side in sides])


def _is_simple_scale(scale: Element) -> bool:
    """Whether _SCALE_EPSILON changes no result at usual sizes, as for a scale of 2 or 0.5."""
    return isinstance(scale, float) and (scale * _LARGEST_DENOMINATOR).is_integer()


def _scaled_size(op: Lowering, size: Dim, scale: Element, scales: Ref) -> Dim:
    if scale == 1:
        return size
    if isinstance(scale, Ratio):
        whole = dims.exact_div(size * scale.top, scale.bottom)
        if whole is not None and op.scope.rely_on(_limits_of_quotient(scale, size, whole)):
            return whole
    elif isinstance(scale, float) and 0 < scale < 2**24:
        raised = rounded(scale + _SCALE_EPSILON, "float32") or scale
        if isinstance(size, int) and (result := floats.scaled(op.scope, size, raised)) is not None:
            return result
        meant = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
        if abs(scale - meant) < _SCALE_EPSILON / 2:
            top, bottom = meant.as_integer_ratio()
            most = largest_agreeing_size(raised, top, bottom, "floor", "float32")
            if op.scope.rely_on([Limit(size, most)]):
                return size * top // bottom
    if scale is None:
        return op.scope.unknown(op.why_unknown(scales))
    return op.scope.unknown(float_rounding(op.scope))


def _limits_of_quotient(scale: Ratio, old: Dim, new: Dim) -> list[Limit]:
    """The limits within which old * (new/old + epsilon) is at least new, and less than new + 1.

    Within them, epsilon adds at most 1/2, and each of three roundings at most 1/8. Epsilon makes up
    for a scale that was rounded down, but it is too small to change a scale of 32 or more.
    """
    below_32 = [] if scale.exact else [Limit(scale.top - 32 * scale.bottom, 0)]
    return [*scale.limits, Limit(old, 500_000), Limit(new, 2**21), *below_32]


@dialect.op("DepthToSpace", "SpaceToDepth")
def depth_to_space(op: Lowering) -> Ref:
    data = op.input(0)
    layout = channels_first(max(op.rank(data) - 2, 1))
    blocks_first = word(op, "mode", "blocks_first") == "blocks_first"
    inverse = op.node.op == "SpaceToDepth"
    return op.emit(DepthToSpace(count(op, "block_size", 1), layout, blocks_first, inverse), data)


@dialect.op("SpaceToBatch", "BatchToSpace")
def space_to_batch(op: Lowering) -> Ref:
    """The blocks and the amounts have an entry for the batch too, which does nothing."""
    data, *given = op.inputs(4)
    vectors = [op.literal(op.sizes(ref, op.rank(data))[1:]) for ref in given]
    return op.emit(SpaceToBatch(inverse=op.node.op == "BatchToSpace"), data, *vectors)


@dialect.op("ShuffleChannels")
def shuffle_channels(op: Lowering) -> Ref:
    data, groups = op.input(0), count(op, "group", 1)
    shape = op.shape(data)
    axis = op.scope.axis(integer(op, "axis", 1), len(shape))
    each = op.scope.divide(shape[axis], groups, what="group count", axis=axis)
    split = reshaped(op, data, (*shape[:axis], groups, each, *shape[axis + 1 :]))
    order = [*range(axis), axis + 1, axis, *range(axis + 2, len(shape) + 1)]
    return reshaped(op, op.emit(Transpose(order), split), shape)


@dialect.op("Roll")
def roll(op: Lowering) -> Ref:
    data, _, axes = op.inputs(3)
    if data.fact.shape is not None and op.is_known(axes):
        op.scope.axes(op.ints(axes), op.rank(data))
    return op.shaped("roll", "... -> ...", values=rolled)[0]


@dialect.op("ExtractImagePatches")
def image_patches(op: Lowering) -> list[Ref]:
    batch, channels, *space = op.shape(op.input(0), 4)
    window, kernel = read_window(op), integers(op, "sizes", None)
    window.dilations, window.may_be_empty = integers(op, "rates"), True
    depth = channels * dims.product(kernel)
    shape = [batch, depth, *output_sizes(op, window, space, kernel)]
    return with_shapes(op, "image_patches", shape, values=partial(_image_patches, window, kernel))


def _image_patches(window: Window, kernel: Sequence[int], data: Array) -> Array:
    from tracer.meanings.kernels.patches import patches

    by_tap = patches(data, window.slides_over(data.shape[2:], kernel)).swapaxes(1, 2)
    return by_tap.reshape(len(data), -1, *by_tap.shape[3:])


@dialect.op("Col2Im")
def columns_to_image(op: Lowering) -> list[Ref]:
    image, kernel = (op.sizes(ref, 2) for ref in op.inputs(3)[1:])
    blocks = dims.product(output_sizes(op, read_window(op), image, kernel))
    signature = "..., h*w*C, L; [H, W]; [h, w] -> ..., C, H, W"
    return op.shaped(
        "col2im", signature, sizes={"L": blocks}, values=partial(folded, read_window(op))
    )


@dialect.op("GridSample")
def grid_sample(op: Lowering) -> Ref:
    data, grid = op.inputs(2)
    mode, outside = word(op, "mode", "bilinear"), word(op, "padding_mode", "zeros")
    meaning = GridSample(mode.removeprefix("bi"), outside, flag(op, "align_corners"))
    return op.emit(meaning, with_rank(op, data, 5 if rank_of(data) == 5 else 4), grid)


@dialect.op("NV12toRGB", "NV12toBGR", "I420toRGB", "I420toBGR")
def from_yuv(op: Lowering) -> list[Ref]:
    """The chroma has half of the height and width, and lies below the luma or in other planes."""
    planes = {1: "N, 3*H, 2*W, 1", 2: "N, 2*H, 2*W, 1; N, H, W, 2"}
    given = planes.get(len(op.inputs()), "N, 2*H, 2*W, 1; N, H, W, 1; N, H, W, 1")
    return op.shaped(op.node.op.lower(), f"{given} -> N, 2*H, 2*W, 3")


@dialect.op("RGBtoNV12", "BGRtoNV12")
def to_yuv(op: Lowering) -> list[Ref]:
    made = "N, 3*H, 2*W, 1" if flag(op, "single_plane", True) else "N, 2*H, 2*W, 1; N, H, W, 2"
    return op.shaped(op.node.op.lower(), f"N, 2*H, 2*W, 3 -> {made}")
