"""What ONNX Runtime's CPU kernels refuse in convolutions, pools and resizes."""

from __future__ import annotations

from collections.abc import Iterator

from tracer import dims
from tracer.dims import Dim
from tracer.targets import measures
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    either,
    every,
    none_of,
    one_of,
    rank,
    same,
    such_that,
    types,
    when,
    within,
)
from tracer.targets.measures import dim, extremes, has_attribute, size
from tracer.targets.ops import TargetOp
from tracer.targets.tables._onnxruntime_checks import (
    distinct_axes,
    elements_within,
    index_range,
    int_of,
    known_rule,
    list_of,
    shape_of,
    size_on,
    vectors,
)
from tracer.targets.target import rule


def _keeps_axes(length: int, *axes: int) -> Limit:
    """The resize has this rank, and does not change the size of these axes."""
    return every(rank(length, 0, length), *[same(dim(0, axis), dim("out0", axis)) for axis in axes])


def _mode(*names: str) -> Limit:
    return attribute("mode", *names, default="default")


def _shrinks(op: TargetOp) -> bool | None:
    data, result = op.tensor(0), op.tensor("out0")
    if not (data and result and data.shape and result.shape):
        return None
    growth = [after - before for before, after in zip(data.shape, result.shape)]
    if any(dims.greatest(one) < 0 for one in growth):
        return True
    return False if all(dims.least(one) >= 0 for one in growth) else None


def _has_narrow_pads(op: TargetOp) -> bool:
    pads, kernel = list_of(op, "pads"), list_of(op, "kernel_shape")
    return all(pad < width for pad, width in zip(pads, [*kernel, *kernel]))


def _unpooled_range(op: TargetOp) -> tuple[Dim | None, Dim | None]:
    shape = shape_of(op, "out0")
    return 0, dims.product(tuple(shape)) - 1 if shape else None


def _output_paddings(op: TargetOp) -> Iterator[tuple[int, int, int]]:
    """For each spatial axis of a ConvTranspose: its output padding, stride and dilation."""
    paddings = list_of(op, "output_padding")
    ones = [1] * len(paddings)
    return zip(paddings, list_of(op, "strides") or ones, list_of(op, "dilations") or ones)


def _has_reachable_output_shape(op: TargetOp) -> bool:
    """A ConvTranspose's result may be longer than its kernels reach by less than a stride."""
    wanted = list_of(op, "output_shape")
    ones = [1] * len(wanted)
    steps = list_of(op, "strides") or ones, list_of(op, "dilations") or ones
    axes = zip(wanted, shape_of(op, 0)[2:], shape_of(op, 1)[2:], *steps)
    return not any(
        dims.least(result - length * stride - (taps - 1) * dilation) > 0
        for result, length, taps, stride, dilation in axes
    )


def _has_whole_region(op: TargetOp) -> bool:
    """The roi of a Resize has a start and an end for each axis that is resized."""
    region, axes = op.tensor(1), len(list_of(op, "axes") or shape_of(op, 0))
    return not region or not axes or region.ref.fact.size in (None, 2 * axes)


_HAS_ANTIALIAS = attribute("antialias", 1, default=0)
_SCALES_ONLY_HEIGHT_AND_WIDTH = either(_keeps_axes(2), _keeps_axes(4, 0, 1))
_CUBIC = "a cubic resize must have rank 2, or scale only the height and width of an image"
_GROWS = one_of(measures.of_op("whether it shrinks", _shrinks), False)
_FUSED = ("Clip", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
_POOLS = "AveragePool LpPool MaxPool"
_IS_BATCH_EMPTY = one_of(dim(0, 0), 0)

_RESIZING = [
    rule(
        "Resize Upsample",
        when(
            _mode("linear"),
            because(
                "a linear resize must have rank 2 or 3, or scale only 2 or 3 spatial axes",
                either(
                    rank(3, 0, 2), _keeps_axes(4, 0, 1), _keeps_axes(4, 0, 3), _keeps_axes(5, 0, 1)
                ),
            ),
        ),
    ),
    rule(
        "Resize",
        when(
            _mode("cubic"),
            because(
                _CUBIC,
                either(_SCALES_ONLY_HEIGHT_AND_WIDTH, every(_keeps_axes(4, 0, 3), _HAS_ANTIALIAS)),
            ),
        ),
        releases="-1.21",
    ),
    rule(
        "Resize",
        when(
            _mode("cubic"),
            because(_CUBIC, either(_SCALES_ONLY_HEIGHT_AND_WIDTH, _keeps_axes(4, 0, 3))),
        ),
        when(
            every(_mode("cubic"), attribute("antialias", 0)),
            because(
                "a cubic resize in NHWC shrinks only with antialias",
                either(_SCALES_ONLY_HEIGHT_AND_WIDTH, _GROWS),
            ),
        ),
        releases="1.22-",
    ),
    rule(
        "Resize",
        when(
            every(_mode("cubic"), attribute("antialias", 0), _SCALES_ONLY_HEIGHT_AND_WIDTH),
            because("a cubic resize takes only floats", types(0, "float32 float16")),
        ),
        when(
            _HAS_ANTIALIAS,
            because("antialias needs a linear or cubic mode", _mode("linear", "cubic")),
        ),
        when(
            attribute("exclude_outside", 1, default=0),
            because(
                "exclude_outside needs antialias or a cubic mode",
                either(_mode("cubic"), _HAS_ANTIALIAS),
            ),
        ),
    ),
    rule("GridSample", rank(5, 0, 4), when(_mode("cubic"), rank(4, 0))),
]

_WINDOWS = [
    rule(
        "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool MaxUnpool",
        rank(5, 0, 3),
    ),
    rule(
        "AveragePool LpPool MaxPool",
        such_that(_has_narrow_pads, "a pad is as wide as its kernel"),
    ),
    rule(
        "Conv ConvInteger QLinearConv com.microsoft:FusedConv",
        when(
            attribute("auto_pad", "SAME_UPPER", "SAME_LOWER", default="NOTSET"),
            because("it has both SAME padding and dilations", attribute("dilations", 1)),
        ),
    ),
    rule(
        "Conv ConvInteger ConvTranspose QLinearConv",
        because(
            "it has both auto_pad and pads",
            either(attribute("auto_pad", "NOTSET"), one_of(has_attribute("pads"), False)),
        ),
    ),
    rule(
        "AveragePool Conv ConvTranspose LpPool MaxPool",
        because("a pad is negative", within(measures.attribute("pads", 0), least=0)),
        releases="1.28-",
    ),
    rule("DeformConv", rank(4, 0, 4)),
    rule("LRN", rank(4, 0, 4), because("its size is even", attribute("size", *range(1, 256, 2)))),
]

_MALFORMED = [
    known_rule(f"{_POOLS} MaxUnpool", within(measures.attribute("kernel_shape"), least=1)),
    known_rule("MaxPool", attribute("storage_order", 0, 1), releases="1.29-"),
    known_rule(
        f"{_POOLS} GlobalAveragePool GlobalLpPool GlobalMaxPool",
        because("its input is empty", either(_IS_BATCH_EMPTY, none_of(size(0), 0))),
    ),
    known_rule(
        "MaxUnpool",
        vectors(2),
        same(size(2), measures.rank(0)),
        elements_within(1, _unpooled_range),
    ),
    known_rule("Conv com.microsoft:FusedConv", vectors(2), releases="1.30-"),
    known_rule(
        "ConvTranspose",
        such_that(
            lambda op: (
                not isinstance(channels := size_on(op, 1), int)
                or channels % (int_of(op, "group", 1) or 1) == 0
            ),
            "its channels do not divide into its groups",
        ),
    ),
    known_rule(
        "ConvTranspose",
        within(measures.attribute("output_padding"), least=0),
        such_that(
            lambda op: all(pad < max(steps) for pad, *steps in _output_paddings(op)),
            "output_padding is not less than its stride or its dilation",
        ),
        because("its kernel is empty", none_of(dim(1, -1), 0)),
        releases="1.27-",
    ),
    known_rule(
        "ConvTranspose",
        such_that(
            lambda op: all(pad < stride for pad, stride, _ in _output_paddings(op)),
            "output_padding is not less than its stride",
        ),
        such_that(
            lambda op: (
                len(list_of(op, "output_shape")) in (0, len(shape_of(op, 0)) - 2)
                or not shape_of(op, 0)
            ),
            "output_shape must list only the spatial axes",
        ),
        such_that(_has_reachable_output_shape, "output_shape is too large for its input"),
        releases="1.28-",
    ),
    known_rule(
        "Resize",
        distinct_axes(),
        when(
            attribute("coordinate_transformation_mode", "tf_crop_and_resize", default=""),
            such_that(_has_whole_region, "its roi lacks a start and an end for each axis"),
        ),
    ),
    known_rule(
        "Resize",
        because("it takes no negative axes yet", within(measures.attribute("axes"), least=0)),
        releases="-1.26",
    ),
    known_rule(
        "Upsample",
        attribute("mode", "nearest", "linear", "cubic"),
        within(extremes(1), least=1),
        within(measures.attribute("scales"), least=1),
    ),
    known_rule("AffineGrid", vectors(1), one_of(size(1), 4, 5)),
    known_rule("SpaceToDepth", attribute("mode", "CRD", "DCR")),
    known_rule("AffineGrid", when(one_of(size(1), 5), one_of(dim(0, 1), 3)), releases="1.25-"),
    known_rule("RoiAlign", within(measures.attribute("sampling_ratio"), least=0)),
    known_rule(
        "RoiAlign",
        elements_within(2, lambda op: (0, index_range(size_on(op, 0))[1])),
        releases="1.24-",
    ),
    known_rule("NonMaxSuppression", attribute("center_point_box", 0, 1), within(extremes(3), 0, 1)),
    known_rule("com.microsoft:FusedConv", attribute("activation", *_FUSED), releases="-1.29"),
    known_rule("com.microsoft:FusedConv", attribute("activation", *_FUSED, "HardSwish")),
]

RULES = [*_RESIZING, *_WINDOWS, *_MALFORMED]
