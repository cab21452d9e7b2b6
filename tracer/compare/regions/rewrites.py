"""Names what a converter did to a region whose two sides compute the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import PRODUCTS, is_activation, is_affine
from tracer.meanings.blocks import SpaceToBatch
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Pad
from tracer.meanings.reduce import BatchNorm, Norm, Softmax
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Step


def rewrites(
    before: DataFlow, ours: Sequence[Step], after: DataFlow, theirs: Sequence[Step]
) -> list[str]:
    def lost(kind: type) -> int:
        return sum(isinstance(op.meaning, kind) for op in ours) - sum(
            isinstance(op.meaning, kind) for op in theirs
        )

    has_layer = any(isinstance(op.meaning, PRODUCTS) for op in theirs)
    affines = [sum(is_affine(f, op) for op in ops) for f, ops in ((before, ours), (after, theirs))]
    found = []
    if lost(BatchNorm) > 0:
        found.append(
            "batch-norm-folded" if has_layer and affines[1] < 2 else "batch-norm-decomposed"
        )
    elif has_layer and affines[0] > max(affines[1], 1):
        # A batch norm that was frozen is a product and a sum, each with a vector.
        vectors = [
            op for op in ours if any(r not in before.data and r.fact.size != 1 for r in op.operands)
        ]
        is_norm = {"mul", "add"} <= {op.function for op in vectors}
        found.append("batch-norm-folded" if is_norm else "scale-folded")
    for kind, fewer, more in (
        (Pad, "pad-absorbed", "pad-split-off"),
        (Transpose, "transpose-removed", "transpose-added"),
        (SpaceToBatch, "dilation-fused", "dilation-decomposed"),
    ):
        if count := lost(kind):
            found += [fewer if count > 0 else more] * (abs(count) if kind is Transpose else 1)
    fused = [{*_fused(flow, ops)} for flow, ops in ((before, ours), (after, theirs))]
    kept = [{*_parts(flow, ops)} for flow, ops in ((before, ours), (after, theirs))]
    found += [
        f"{part}-fused"
        for part in sorted(fused[1] - fused[0] & kept[0])
        if part != "bias" or not found[:1] or "folded" not in found[0]
    ]
    found += [f"{part}-split-off" for part in sorted(fused[0] - fused[1] & kept[1])]
    composites = [{*_composites(ops)} for ops in (ours, theirs)]
    found += [f"{name}-decomposed" for name in sorted(composites[0] - composites[1])]
    found += [f"{name}-fused" for name in sorted(composites[1] - composites[0])]
    return found


def _parts(flow: DataFlow, ops: Sequence[Step]) -> Iterator[str]:
    for op in ops:
        if is_activation(flow, op) or is_affine(flow, op):
            yield "activation" if is_activation(flow, op) else "bias"


def _fused(flow: DataFlow, ops: Sequence[Step]) -> Iterator[str]:
    """The parts that share their native op with a layer, or for an activation with a sum."""
    layers = {op.site for op in ops if isinstance(op.meaning, PRODUCTS)}
    sums = {op.site for op in ops if op.function == "add"}
    yield from _parts(flow, [op for op in ops if op.site in layers])
    yield from _parts(flow, [op for op in ops if op.site in sums and is_activation(flow, op)])


def _composites(ops: Sequence[Step]) -> Iterator[str]:
    """The functions that converters take apart and put together."""
    for op in ops:
        match op.meaning:
            case Norm():
                yield "norm"
            case Softmax():
                yield "softmax"
            case Pointwise("gelu" | "gelu_tanh"):
                yield "gelu"
            case Pointwise("swish" | "hard_swish" | "mish" | "hard_sigmoid" | "prelu" as name):
                yield name.replace("_", "-")
