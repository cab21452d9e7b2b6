"""LiteRT for Microcontrollers: its reference kernels, with the Signal ops."""

from __future__ import annotations

from math import prod

from tracer.targets import measures
from tracer.targets.kernels import read_table
from tracer.targets.limits import (
    Limit,
    Violation,
    attribute,
    because,
    constant,
    dense,
    either,
    every,
    left_out,
    one_of,
    rank,
    same,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import elements, scale_count, scales, zero_points
from tracer.targets.ops import INPUTS, OPERANDS, OUTPUTS, TargetOp
from tracer.targets.tables import _lite_kernels
from tracer.targets.tables._lite_kernels import QUANTIZED
from tracer.targets.target import ProblemKind, Target, rule

# The resolver's methods that are not an op's name in camel case.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "TFLM_DECODE": "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def _registration(op: str) -> str:
    usual = op.title().replace("_", "") if op.isupper() else op.removeprefix("Signal")
    return f"Add{_METHODS.get(op, usual)}()"


def _is_stored(place: int) -> Limit:
    reason = f"input {place} is empty, and an empty tensor does not count as a constant"
    return every(constant(place), because(reason, within(measures.size(place), least=1)))


def _has_stored_results(op: TargetOp) -> Violation | None:
    """Each result has the size that the file stores. Micro infers no shape, and seldom checks."""
    for result in () if op.visit.parent else op.tensors(OUTPUTS):
        stored, shape = op.context.demands.sizes.get(result.value.id), result.shape
        if stored == shape:
            continue
        sizes = [one for one in shape or () if isinstance(one, int)]
        if (
            stored is not None
            and shape
            and len(sizes) == len(shape)
            and prod(sizes) != prod(stored)
        ):
            return Violation(
                f"it would write {tuple(sizes)} into a tensor stored as {stored}", False
            )
    return None


_SLICES_EVERY_AXIS = every(
    attribute("new_axis_mask", 0),
    either(
        every(attribute("ellipsis_mask", 0), same(measures.size(1), measures.rank(0))),
        undecided("it needs bounds for every axis, and reads no ellipsis"),
    ),
)
_NAMES_NO_ABSENT_INPUT = same(
    measures.count(INPUTS), measures.of_op("its number of slots", lambda op: len(op.node.inputs))
)

_RULES = [
    *_lite_kernels.RULES,
    rule("FILL SPLIT", _is_stored(0)),
    rule(
        "BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE",
        _is_stored(1),
    ),
    rule("SPLIT_V", constant(2)),
    rule("DYNAMIC_UPDATE_SLICE", rank(of=0, least=1)),
    rule("REVERSE_V2", _lite_kernels.NEIGHBOURING_AXES),
    rule("PADV2", when(types(0, "qint8"), _lite_kernels.one_scale(2, "out0"))),
    rule("TRANSPOSE", within(elements(1), least=0)),
    rule("STRIDED_SLICE", _is_stored(1), constant(2), constant(3), _SLICES_EVERY_AXIS),
    rule("DEPTHWISE_CONV_2D", because("its bias is marked as left out", _NAMES_NO_ABSENT_INPUT)),
    rule("CONCATENATION", within(measures.count(INPUTS), most=10)),
    rule("QUANTIZE", within(scale_count("out0"), most=1)),
    rule("ADD_N", when(types(0, QUANTIZED), _lite_kernels.one_scale(INPUTS))),
    rule("AVERAGE_POOL_2D MAX_POOL_2D", same(zero_points(OPERANDS)), same(scales(OPERANDS))),
    rule("LOGISTIC", when(types(0, "qint8"), one_of(zero_points("out0"), -128))),
    rule("SQUARED_DIFFERENCE", when(types(0, "qint16"), one_of(zero_points(OPERANDS), 0))),
    rule(
        "SVDF UNIDIRECTIONAL_SEQUENCE_LSTM",
        when(
            types(0, "float32"),
            because("it has float data and quantised weights", types(1, "float32")),
        ),
    ),
    rule(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        because(
            "it has peepholes, a projection or layer norms",
            every(*map(left_out, (9, 10, 11, 16, 17, 20, 21, 22, 23))),
        ),
    ),
    rule("*", either(rank(6), undecided("past rank 6, its kernels overrun their shapes"))),
    rule("*", either(dense(INPUTS), undecided("it reads sparse weights as if they were dense"))),
    rule("*", _has_stored_results),
]

TARGET = Target(
    name="litert-micro",
    formats=["tflite"],
    releases=["2026.10"],
    source="probes of the reference kernels in the tflite-micro wheel, and their sources",
    rows=read_table("litert_micro"),
    rules=_RULES,
    at_load=(ProblemKind.OP, ProblemKind.CUSTOM),
    has_stored_sizes=True,
    infers_shapes=False,
    registration=_registration,
    arena_alignment=16,
)
