"""What ONNX Runtime's CPU kernels refuse in the ops that pick, pad or move elements."""

from __future__ import annotations

from tracer import dims
from tracer.targets import measures
from tracer.targets.limits import (
    attribute,
    computed,
    constant,
    either,
    every,
    one_of,
    rank,
    same,
    such_that,
    when,
    within,
)
from tracer.targets.measures import dim, extremes, size
from tracer.targets.ops import INPUTS, TargetOp
from tracer.targets.tables._onnxruntime_checks import (
    distinct_axes,
    elements_within,
    index_range,
    int_of,
    known_rule,
    scalars,
    shape_of,
    size_on,
    vectors,
)


def _has_tuples_inside(op: TargetOp) -> bool:
    """Each row of the indices of GatherND or ScatterND names an element of the data."""
    indices, shape = op.tensor(1), shape_of(op, 1)
    if not indices or not shape or not isinstance(width := shape[-1], int):
        return True
    lengths = shape_of(op, 0)[int_of(op, "batch_dims", 0) :]
    values = indices.all_elements()
    return all(
        -length <= index < length
        for column, length in enumerate(lengths[:width])
        for index in values[column::width]
        if isinstance(length, int) and isinstance(index, int)
    )


def _has_labels_inside(op: TargetOp) -> bool:
    labels, classes = op.tensor(1), size_on(op, 1)
    if not labels or not isinstance(classes, int):
        return True
    used = {*labels.all_elements()} - {int_of(op, "ignore_index", 0)}
    return all(-classes <= one < classes for one in used if isinstance(one, int))


def _pads_no_empty_axis(op: TargetOp) -> bool:
    sizes = zip(shape_of(op, 0), shape_of(op, "out0"))
    return not any(before == 0 and dims.least(after) > 0 for before, after in sizes)


RULES = [
    known_rule(
        "GatherElements Scatter ScatterElements",
        elements_within(1, lambda op: index_range(size_on(op, int_of(op, "axis", 0)))),
    ),
    known_rule(
        "GatherND ScatterND",
        rank(of=1, least=1),
        within(measures.attribute("batch_dims"), least=0),
        such_that(_has_tuples_inside, "an index is out of range"),
    ),
    known_rule(
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        such_that(_has_labels_inside, "a label is out of range"),
    ),
    known_rule("OneHot", within(extremes(1), least=1), vectors(2), one_of(size(2), 2)),
    known_rule(
        "Pad",
        rank(of=0, least=1),
        when(constant(1), vectors(1)),
        either(every(rank(2, 1, 2), one_of(dim(1, 0), 1)), vectors(1)),
        one_of(size(2), 1),
        distinct_axes(3),
        either(
            attribute("mode", "constant"), such_that(_pads_no_empty_axis, "it pads an empty axis")
        ),
    ),
    known_rule("Slice", distinct_axes(3), same(size(1), size(3), size(4))),
    known_rule("CenterCropPad", vectors(1), distinct_axes()),
    known_rule("TensorScatter", vectors(2), same(size(2), dim(0, 0)), within(extremes(2), least=0)),
    known_rule("Col2Im", vectors(1, 2)),
    known_rule("Range", when(constant(INPUTS), scalars(0, 1, 2))),
    known_rule("ConstantOfShape", when(computed(0), vectors(0))),
    known_rule(
        "ReverseSequence",
        within(measures.attribute("batch_axis"), most=1),
        within(measures.attribute("time_axis"), most=1),
        such_that(
            lambda op: int_of(op, "batch_axis", 1) != int_of(op, "time_axis", 0),
            "batch_axis and time_axis are the same",
        ),
        elements_within(1, lambda op: (0, size_on(op, int_of(op, "time_axis", 0)))),
    ),
]
