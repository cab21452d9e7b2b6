"""The remaining tensor ops. Many are early versions of standard ops."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.coreml import sliding_windows
from tracer.dialects.idioms.movement import copy_input, reshaped
from tracer.dialects.idioms.operands import expand_dims, positive_attr
from tracer.dialects.idioms.results import as_declared
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import combined, dialect, standard
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref


@dialect.op("GatherND", "Trilu", "GridSample")
def standardized(op: Lowering) -> Ref:
    return standard(op, op.node.op, *op.operands, opset=16)


@dialect.op("Pad")
def pad(op: Lowering) -> Ref:
    data, amounts = op.inputs(2)
    return standard(op, "Pad", data, reshaped(op, amounts, [-1]), op.optional(2))


@dialect.op("Range")
def arange(op: Lowering) -> Ref:
    start, limit = op.inputs(2)
    return op.emit(Range(), start, limit, op.optional(2) or op.literal(1, start.fact.dtype))


dialect.op("ExpandDims")(expand_dims)
dialect.op("SampleOp")(copy_input)


@dialect.op("TorchEmbedding")
def embedding(op: Lowering) -> Ref:
    return op.emit(Gather(), *op.inputs(2))


@dialect.op("UnfoldTensor")
def unfold(op: Lowering) -> Ref:
    data, rank = op.input(0), op.rank(op.input(0))
    axis = op.scope.axis(op.attr("dim", -1), rank)
    (windows,) = sliding_windows(
        op, data, axis, positive_attr(op, "size"), positive_attr(op, "step", 1)
    )
    return op.emit(Transpose([*range(axis + 1), *range(axis + 2, rank + 1), axis + 1]), windows)


@dialect.op("CDist")
def distances(op: Lowering) -> list[Ref]:
    values = partial(_distances, op.attr("metric", "sqeuclidean") == "euclidean")
    return op.shaped("CDist", "M,K; N,K -> M,N", cost="M*N*K", values=values)


def _distances(takes_root: bool, left: Array, right: Array) -> Array:
    squares: Array = ((left[:, None] - right) ** 2).sum(-1)
    return squares**0.5 if takes_root else squares


@dialect.op("MurmurHash3")
def murmur_hash(op: Lowering) -> list[Ref]:
    dtype = "uint32" if op.attr("positive", 1) else "int32"
    return op.shaped("murmur_hash", "... -> ...", dtypes=[dtype])


@dialect.op("BiasDropout", "BitmaskBiasDropout", "BitmaskDropout")
def dropout(op: Lowering) -> list[Ref]:
    data, name = op.input(0), op.node.op
    has_bias = "Bias" in name
    summed = biased(op, data, op.optional(1)) if has_bias else data
    mask, dtype = ("(rest+31)//32", "uint32") if "Bitmask" in name else ("...", "bool")
    switches = op.operands[3 if has_bias else 1 :]
    kept, chosen = op.shaped(
        "dropout", f"... -> ...; {mask}", summed, *switches, dtypes=[0, dtype], random=True
    )
    return [combined(op, kept, op.optional(2)) if has_bias else kept, chosen]


@dialect.op("ComplexMul", "ComplexMulConj")
def complex_product(op: Lowering) -> Ref:
    """The last axis holds the real and the imaginary part."""
    name = "paired_complex_mul" + "_conj" * op.node.op.endswith("Conj")
    return op.emit(Pointwise(name), *op.inputs(2))


@dialect.op("EPContext", "Snpe")
def compiled(op: Lowering) -> list[Ref]:
    """We cannot read a compiled subgraph, so its results are as the file declares them."""
    return as_declared(op)


dialect.shaped("BiasSoftmax", "... -> ...")
dialect.shaped("CropAndResize", "_,C,_,_; R,4; R; [h,w] -> R,C,h,w")
dialect.shaped("Inverse", "..., M, M -> ..., M, M")
dialect.shaped("Irfft", "..., N, 2 -> ..., 2*(N-1)")
dialect.shaped("IsAllFinite", "-> ()", "bool")
dialect.shaped("Rfft", "..., N -> ..., N//2+1, 2")
dialect.shaped("Tokenizer", "... -> ..., tokens?")
dialect.shaped("Unique", "N -> unique <= N; N; unique", 0, "int64")
dialect.shaped("WordConvEmbedding", "S,_; F,1,_,E; *; _,E -> S,F", 1, cost="?")
