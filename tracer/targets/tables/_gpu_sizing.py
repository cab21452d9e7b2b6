"""What LiteRT's builtin kernels know when they are prepared, ahead of the first run.

A kernel sizes its result then, if the operands that decide the size are constants or early.
Otherwise the result is a dynamic tensor. Most ops on sizes are not worked out early, so one PACK
between a SHAPE and a RESHAPE makes a dynamic tensor, even where every size is a number.
"""

from __future__ import annotations

from tracer.targets.limits import (
    Breach,
    Limit,
    attribute,
    because,
    constant,
    early,
    either,
    every,
    never,
    rank,
    static,
    such_that,
    within,
)
from tracer.targets.ops import INPUTS, OUTPUTS, Place, TargetOp, TargetTensor
from tracer.targets.tables._delegates import stored_rank
from tracer.targets.target import Rule, rule

EARLY = [
    rule("SHAPE RANK"),
    rule(
        "BROADCAST_ARGS CONCATENATION GATHER MUL RANGE REDUCE_PROD RESHAPE STRIDED_SLICE TILE",
        early(INPUTS),
    ),
]


def _is_closed(place: Place) -> Limit:
    """The file's signature of the tensor has no open dim. Without stored sizes, none has."""

    def is_open(tensor: TargetTensor) -> bool:
        shape = tensor.value.declared.shape if tensor.value.declared else None
        return bool(tensor.setting.demands.sizes) and None in (shape or ())

    return such_that(lambda op: not any(map(is_open, op.tensors(place))), "it has an open dim")


def _keeps_shapes(op: TargetOp) -> Breach | None:
    """A loop's results are shaped as its operands, and those of the arms of a branch are alike."""
    if op.key == "WHILE":
        groups = [op.visit.inputs, *[body.outputs for body in op.visit.bodies[-1:]]]
    else:
        groups = [body.outputs for body in op.visit.bodies]
    for refs in zip(*groups):
        sizes = {ref.fact.sizes for ref in refs if ref and ref.fact.size is not None}
        if len(sizes) > 1:
            return Breach("its results change their shapes")
    return static(OUTPUTS)(op)


def _sizes(ops: str, *limits: Limit) -> Rule:
    all_of_them = every(*limits)

    def limit(op: TargetOp) -> Breach | None:
        breach = all_of_them(op)
        if breach and breach.is_certain:
            return Breach(f"{breach.reason}, so a result is sized only in a run")
        return breach

    return rule(ops, limit)


SIZED = [
    _sizes(
        "CONV_3D_TRANSPOSE FILL MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM SPLIT WHERE",
        early(0),
    ),
    _sizes(
        """ARG_MAX ARG_MIN BROADCAST_TO EXPAND_DIMS MEAN MIRROR_PAD MULTINOMIAL ONE_HOT PAD PADV2
        REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR RFFT2D SPARSE_TO_DENSE SUM TILE TOPK_V2 TRANSPOSE""",
        early(1),
    ),
    _sizes("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND", early(2)),
    _sizes(
        """BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND SPLIT_V UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
        UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""",
        early(1),
        early(2),
    ),
    _sizes("RANGE SEGMENT_SUM", early(INPUTS)),
    _sizes("TRANSPOSE_CONV", constant(0)),
    _sizes("DILATE", constant(1)),
    _sizes("PAD PADV2", because("it pads a scalar", rank(of=0, least=1))),
    _sizes("TOPK_V2", _is_closed(0)),
    _sizes("READ_VARIABLE", because("it reads a scalar", within(stored_rank("out0"), least=1))),
    _sizes("STRIDED_SLICE", early(3), either(attribute("offset", True), every(early(1), early(2)))),
    _sizes(
        "SLICE",
        either(
            every(_is_closed("out0"), within(stored_rank("out0"), least=1)),
            every(_is_closed(0), early(1), early(2)),
        ),
    ),
    _sizes("IF STABLEHLO_CASE WHILE", _keeps_shapes),
    _sizes("EMBEDDING_LOOKUP_SPARSE HASHTABLE UNIQUE", never("its data decide")),
]
