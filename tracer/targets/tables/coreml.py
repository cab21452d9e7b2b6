"""Whether coremltools can convert a PyTorch program or a TensorFlow graph."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.kernels import generated
from tracer.targets.limits import either, foldable, one_of, rank, undecided
from tracer.targets.ops import OUTPUTS
from tracer.targets.target import Kind, Target, rule

TARGET = Target(
    name="coreml",
    formats=["torch", "tensorflow"],
    releases=["9.0"],
    source="the op registries of coremltools; for PyTorch, after run_decompositions({})",
    rows=generated("coreml"),
    rules=[
        rule(
            "*",
            either(
                rank(5, OUTPUTS),
                undecided("Core ML stops at rank 5, unless a pass of the converter lowers this"),
            ),
        )
    ],
    at_load=(Kind.OP, Kind.CUSTOM),
    skips=[
        # TensorFlow itself works these out for the converter.
        rule(
            "*",
            one_of(measures.of_op("its dialect", lambda op: op.node.dialect), "tensorflow"),
            foldable(OUTPUTS),
        )
    ],
    caveat="by the converter's lists of ops, which do not show what arguments it refuses",
)
