"""The checks that LiteRT's kernels and Micro's have in common."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    either,
    every,
    one_of,
    rank,
    same,
    such_that,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import scales, zero_points
from tracer.targets.ops import OPERANDS, OUTPUTS, Place, TargetOp, TargetTensor
from tracer.targets.target import rule

ACTIVATION = "fused_activation_function"
QUANTIZED = "qint8 quint8 qint16"


def one_scale(*places: Place) -> Limit:
    """The kernel copies quantised values, so these tensors need one scale and zero point."""
    both = same(*map(scales, places)), same(*map(zero_points, places))
    return because("its operands and results differ in scale or zero point", *both)


def result_scale(dtype: str, scale: float, zero_point: int | None = None) -> Limit:
    near = within(scales("out0"), scale * 0.999, scale * 1.001)
    limits = [because(f"its result must have a scale of 1/{1 / scale:g}", near)]
    limits += [] if zero_point is None else [one_of(zero_points("out0"), zero_point)]
    return when(every(types(0, dtype), types("out0", dtype)), *limits)


def _are_neighbours(op: TargetOp) -> bool | None:
    data, given = op.tensor(0), op.tensor(1)
    if not data or not given or given.ref.fact.size in (0, 1):
        return True
    axes = [one for one in given.elements or [None] if isinstance(one, int)]
    if not data.rank or len(axes) != given.ref.fact.size:
        return None
    axes = sorted(axis % data.rank for axis in axes)
    return axes == list(range(axes[0], axes[0] + len(axes)))


NEIGHBOURING_AXES = because(
    "its axes are not neighbours",
    one_of(measures.of_op("whether its axes are neighbours", _are_neighbours), True),
)


def _follows_its_producers(op: TargetOp) -> bool:
    """The op comes after those that produce its inputs. An op's name is its index in the file."""
    producers, place = op.context.producers, int(op.node.name)
    for value in op.node.inputs:
        if value and (producer := producers.get(value)) and int(producer.node.name) > place:
            return False
    return True


def _stored_type(tensor: TargetTensor) -> str | None:
    declared = tensor.value.declared
    return (declared and declared.dtype) or tensor.ref.fact.dtype


def _keeps_type(data: Place) -> Limit:
    both = [measures.of_tensor("the type of {}", one, _stored_type) for one in (data, OUTPUTS)]
    return either(same(*both), undecided("its result is stored in another type than its data"))


def reads_as_int32(place: Place) -> Limit:
    reason = f"it reads the bytes of input {place} as int32, which is not their type"
    return either(types(place, "int32"), undecided(reason))


# No kernel checks these types. With a wrong one, it may fail, or read or write the wrong bytes.
STORED_TYPES = [
    rule("ADD DIV MAXIMUM MINIMUM SUB AVERAGE_POOL_2D SPLIT_V", _keeps_type(0)),
    rule("MUL BATCH_MATMUL", when(types(0, "float16 float32"), _keeps_type(0))),
    rule("SPLIT", _keeps_type(1)),
    rule("TRANSPOSE", reads_as_int32(1)),
]

RULES = [
    *STORED_TYPES,
    rule(
        "*",
        either(
            such_that(_follows_its_producers, "it is out of order"),
            undecided("it comes before an op whose result it reads, and gets stale memory"),
        ),
    ),
    rule("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", reads_as_int32(1), reads_as_int32(2)),
    rule("SPLIT", reads_as_int32(0)),
    rule("SPLIT_V", reads_as_int32(2)),
    rule("PAD PADV2 MIRROR_PAD", rank(2, 1, 2)),
    rule("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", rank(4, 0, 3)),
    rule("BATCH_MATMUL", rank(of=0, least=2), rank(of=1, least=2)),
    rule("SOFTMAX", rank(of=0, least=1)),
    rule("CONCATENATION L2_NORMALIZATION", attribute(ACTIVATION, "NONE")),
    rule(
        "RESIZE_BILINEAR",
        because(
            "it has both align_corners and half_pixel_centers",
            either(attribute("align_corners", False), attribute("half_pixel_centers", False)),
        ),
    ),
    rule("CONCATENATION", when(types(0, "qint8"), one_scale(OPERANDS))),
    rule("REDUCE_MAX REDUCE_MIN", when(types(0, QUANTIZED), one_scale(0, "out0"))),
    rule("SOFTMAX", result_scale("qint8", 2**-8, -128), result_scale("qint16", 2**-15, 0)),
    rule("LOG_SOFTMAX", result_scale("qint8", 2**-4, 127)),
    rule("LOGISTIC TANH", result_scale("qint16", 2**-15, 0)),
    rule(
        "ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX TANH",
        when(types(0, "qint16"), one_of(zero_points(OPERANDS), 0)),
    ),
]
