"""Whether coremltools can convert a PyTorch program or a TensorFlow graph."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.kernels import read_table
from tracer.targets.limits import (
    either,
    foldable,
    none_of,
    one_of,
    rank,
    such_that,
    undecided,
    when,
)
from tracer.targets.ops import INPUTS, OUTPUTS, TargetOp
from tracer.targets.target import ProblemKind, Target, rule


def _reads_no_bfloat16_input(op: TargetOp) -> bool:
    if op.visit.parent:
        return True
    return all(
        one.producer or one.is_constant or one.dtype != "bfloat16" for one in op.tensors(INPUTS)
    )


def _is_not_training(op: TargetOp) -> bool:
    """In training mode, `run_decompositions({})` turns the op into ones with no converter."""
    attributes = op.node.attributes
    if "dropout" in op.key:
        return not (attributes.get("train") and attributes.get("p"))
    return not (attributes.get("training") and "running_mean" in attributes.get("_operands", ()))


_IN_TORCH = one_of(measures.of_op("its dialect", lambda op: op.node.dialect), "aten")
_MASKED_DROPOUTS = "alpha_dropout feature_alpha_dropout feature_dropout"

TARGET = Target(
    name="coreml",
    formats=["torch", "tensorflow"],
    releases=["9.0"],
    source="the op registries of coremltools; for PyTorch, after run_decompositions({})",
    rows=read_table("coreml"),
    rules=[
        rule(
            "*",
            either(
                rank(5, OUTPUTS),
                undecided("Core ML stops at rank 5, unless a pass of the converter lowers this"),
            ),
        ),
        rule(
            "*",
            when(
                _IN_TORCH,
                such_that(_reads_no_bfloat16_input, "it reads an input of bfloat16"),
                either(
                    none_of(measures.dtype(), "bfloat16"),
                    undecided("Core ML has no bfloat16, and the converter may not cast this"),
                ),
            ),
        ),
        rule(
            " ".join(f"aten.{name}.default" for name in ("batch_norm", *_MASKED_DROPOUTS.split())),
            such_that(_is_not_training, "it is in training mode"),
        ),
    ],
    at_load=(ProblemKind.OP, ProblemKind.CUSTOM),
    skips=[
        # The converter has TensorFlow compute these constants.
        rule(
            "*",
            one_of(measures.of_op("its dialect", lambda op: op.node.dialect), "tensorflow"),
            foldable(OUTPUTS),
        )
    ],
    can_confirm=False,
    caveat="the table lists the ops that have a converter, which may still refuse an argument",
)
