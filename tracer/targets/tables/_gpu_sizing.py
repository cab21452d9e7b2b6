"""Which tensors LiteRT can size before the first run. The GPU refuses a model with any other.

A builtin kernel sizes its result when it is prepared, if the operands that decide the size are
constant or precomputed. Otherwise the result is a dynamic tensor. Few ops are precomputed, so one
PACK between a SHAPE and a RESHAPE makes a dynamic tensor, even if every size is a number.
"""

from __future__ import annotations

from tracer.targets.limits import (
    Limit,
    Violation,
    attribute,
    because,
    constant,
    either,
    every,
    never,
    precomputed,
    rank,
    static,
    such_that,
    within,
)
from tracer.targets.ops import INPUTS, OUTPUTS, Place, TargetOp, TargetTensor
from tracer.targets.tables._delegates import stored_rank
from tracer.targets.target import Rule, rule

PRECOMPUTED = [
    rule("SHAPE RANK"),
    rule(
        "BROADCAST_ARGS CONCATENATION GATHER MUL RANGE REDUCE_PROD RESHAPE STRIDED_SLICE TILE",
        precomputed(INPUTS),
    ),
]


def _has_no_free_dim(place: Place) -> Limit:
    """The file's signature of the tensor has no free dim. An export at fixed sizes has none."""

    def is_open(tensor: TargetTensor) -> bool:
        shape = tensor.value.declared.shape if tensor.value.declared else None
        return bool(tensor.context.demands.sizes) and None in (shape or ())

    return such_that(lambda op: not any(map(is_open, op.tensors(place))), "it has a free dim")


def _keeps_shapes(op: TargetOp) -> Violation | None:
    """A loop keeps the shapes of its operands, and all branches give the same shapes."""
    if op.key == "WHILE":
        groups = [op.visit.inputs, *[body.outputs for body in op.visit.bodies[-1:]]]
    else:
        groups = [body.outputs for body in op.visit.bodies]
    for refs in zip(*groups):
        sizes = {ref.fact.sizes for ref in refs if ref and ref.fact.size is not None}
        if len(sizes) > 1:
            return Violation("its results change their shapes")
    return static(OUTPUTS)(op)


def _sizes(ops: str, *limits: Limit) -> Rule:
    all_of_them = every(*limits)

    def limit(op: TargetOp) -> Violation | None:
        violation = all_of_them(op)
        if violation and violation.is_certain:
            return Violation(f"{violation.reason}, so a result is sized only in a run")
        return violation

    return rule(ops, limit)


SIZED = [
    _sizes(
        "CONV_3D_TRANSPOSE FILL MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM SPLIT WHERE",
        precomputed(0),
    ),
    _sizes(
        """ARG_MAX ARG_MIN BROADCAST_TO EXPAND_DIMS MEAN MIRROR_PAD MULTINOMIAL ONE_HOT PAD PADV2
        REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR RFFT2D SPARSE_TO_DENSE SUM TILE TOPK_V2 TRANSPOSE""",
        precomputed(1),
    ),
    _sizes("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND", precomputed(2)),
    _sizes(
        """BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND SPLIT_V UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
        UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""",
        precomputed(1),
        precomputed(2),
    ),
    _sizes("RANGE SEGMENT_SUM", precomputed(INPUTS)),
    _sizes("TRANSPOSE_CONV", constant(0)),
    _sizes("DILATE", constant(1)),
    _sizes("PAD PADV2", because("it pads a scalar", rank(of=0, least=1))),
    _sizes("TOPK_V2", _has_no_free_dim(0)),
    _sizes("READ_VARIABLE", because("it reads a scalar", within(stored_rank("out0"), least=1))),
    _sizes(
        "STRIDED_SLICE",
        precomputed(3),
        either(attribute("offset", True), every(precomputed(1), precomputed(2))),
    ),
    _sizes(
        "SLICE",
        either(
            every(_has_no_free_dim("out0"), within(stored_rank("out0"), least=1)),
            every(_has_no_free_dim(0), precomputed(1), precomputed(2)),
        ),
    ),
    _sizes("IF STABLEHLO_CASE WHILE", _keeps_shapes),
    _sizes("EMBEDDING_LOOKUP_SPARSE HASHTABLE UNIQUE", never("its size depends on its data")),
]
