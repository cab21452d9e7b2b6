"""Gathers, scatters and selections."""

from __future__ import annotations

from functools import partial
from math import inf

from tracer.dialects.coreml.table import FLOAT, LayerInputs, rule
from tracer.dialects.idioms.coreml import banded, scattered_slices, sorting_order
from tracer.dialects.lowering import Lowering
from tracer.meanings.indexing import (
    Gather,
    GatherElements,
    GatherND,
    NonZero,
    OneHot,
    ScatterElements,
    ScatterND,
    TopK,
)
from tracer.meanings.recurrent import reversed_sequences
from tracer.steps.record import Ref


@rule("argSort")
def argsort(op: Lowering, layer: LayerInputs) -> Ref:
    return sorting_order(op, layer[0], op.attr("axis", 0), op.attr("descending", False))


@rule("reverseSeq")
def reverse_sequence(op: Lowering, layer: LayerInputs) -> list[Ref]:
    values = partial(reversed_sequences, op.attr("batchAxis", 0), op.attr("sequenceAxis", 0))
    return op.shaped("reverse_sequence", "... -> ...", layer[0], layer.indices(1), values=values)


@rule("gather", "gatherAlongAxis", "gatherND")
def gather(op: Lowering, layer: LayerInputs) -> Ref:
    axis = op.attr("axis", 0)
    meanings = {"gather": Gather(axis, checked=False), "gatherAlongAxis": GatherElements(axis)}
    return op.emit(meanings.get(op.name, GatherND()), layer[0], layer.indices(1))


@rule("scatter", "scatterAlongAxis", "scatterND")
def scatter(op: Lowering, layer: LayerInputs) -> Ref:
    axis, mode = op.attr("axis", 0), str(op.attr("mode", "SCATTER_UPDATE"))
    reduction = mode.removeprefix("SCATTER_").lower().replace("update", "none")
    operands = layer[0], layer.indices(1), layer[2]
    if op.name == "scatter":
        return scattered_slices(op, *operands, axis, reduction)
    meaning = ScatterND(reduction) if op.name == "scatterND" else ScatterElements(axis, reduction)
    return op.emit(meaning, *operands)


@rule("topK")
def top_k(op: Lowering, layer: LayerInputs) -> list[Ref]:
    meaning = TopK(op.attr("axis", 0), not op.attr("useBottomK", False))
    return op.emit_all(meaning, layer[0], op.literal(layer.sizes(1, "K")))


@rule("oneHot")
def one_hot(op: Lowering, layer: LayerInputs) -> Ref:
    depth = op.literal(layer.sizes(1, "oneHotVectorSize"))
    values = [op.literal(op.attr(name, 0.0), FLOAT) for name in ("onValue", "offValue")]
    return op.emit(OneHot(op.attr("axis", 0)), layer.indices(0), depth, *values)


@rule("matrixBandPart")
def band_part(op: Lowering, layer: LayerInputs) -> list[Ref]:
    below, above = (
        n if (n := op.attr(f"num{side}", 0)) >= 0 else inf for side in ("Lower", "Upper")
    )
    return banded(op, layer[0], -below, above)


@rule("lowerTriangular", "upperTriangular")
def triangle(op: Lowering, layer: LayerInputs) -> list[Ref]:
    edge = op.attr("k", 0)
    return banded(op, layer[0], *((-inf, edge) if op.name == "lowerTriangular" else (edge, inf)))


@rule("whereNonZero")
def non_zero(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(NonZero(count_first=True), layer[0])


@rule("NonMaximumSuppression")
def suppression(op: Lowering, layer: LayerInputs) -> list[Ref]:
    """The results are padded to maxBoxes, which a fifth input may override."""
    signature = "N, B, 4; N, B, C -> N, most, 4; N, most, C; N, most; N"
    sizes = {"most": (layer.sizes(4, "maxBoxes") or (0,))[0]}
    return op.shaped("nms", signature, dtypes=[FLOAT], sizes=sizes)
