"""Normalisations, with the sums and embeddings that are fused into them."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.arithmetic import biased, scaled_and_biased
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import as_vector, combined, dialect, has_output
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reduce import Norm, Reduce
from tracer.steps.record import Ref


def normalized(
    op: Lowering, function: str, data: Ref, scale: Ref, bias: Ref | None, epsilon: float
) -> Ref:
    """Normalises the last axis. `epsilon` is the default for that attribute."""
    unit = op.emit(Norm(function, [-1], op.attr("epsilon", epsilon)), data)
    return scaled_and_biased(op, unit, as_vector(op, scale), as_vector(op, bias), -1)


def _for_each_sample(op: Lowering, skip: Ref, data: Ref) -> Ref:
    """Matches the skip to the batch. The CPU kernel cycles through a skip of any batch size."""
    batch, given = op.shape(data)[:-2], op.shape(skip)[:-2]
    if given in ((), batch) or (batch and given == (1,)):
        return skip
    if batch and dims.is_never_one(given[0]) and dims.least(dims.absolute(given[0] - batch[0])) > 0:
        message = f"the skip has batch size {given[0]} and the input {batch[0]}"
        op.scope.report("skip-batch", "warning", f"{message}; only the CPU kernel runs this")
    return op.shaped("cycle_samples", "*; ... -> ...", skip, data)[0]


def _skip_norm(op: Lowering, function: str, beta: Ref | None, bias: Ref | None) -> list[Ref | None]:
    data, skip, gamma = op.inputs(3)
    shape, skipped = op.fact(data).shape, op.fact(skip).shape
    for found in (shape, skipped):
        if found is not None and len(found) not in (2, 3):
            op.scope.fail_rank("input", found, 3)
    if shape and skipped:
        op.scope.same_shape(shape[-2:], skipped[-2:], "input and skip")
        skip = _for_each_sample(op, skip, data)
    total = combined(op, biased(op, data, as_vector(op, bias)), skip)
    statistics: Sequence[Ref | None] = (None, None)
    if has_output(op, 1) or has_output(op, 2):
        signature = "..., H -> ..., 1; ..., 1"
        statistics = op.shaped("norm_statistics", signature, total, dtypes=["float32"])
    return [normalized(op, function, total, gamma, beta, 1e-12), *statistics, total]


@dialect.op("SkipLayerNormalization")
def skip_layer_norm(op: Lowering) -> list[Ref | None]:
    return _skip_norm(op, "standard", op.optional(3), op.optional(4))


@dialect.op("SkipSimplifiedLayerNormalization")
def skip_rms_norm(op: Lowering) -> list[Ref | None]:
    return _skip_norm(op, "rms", None, op.optional(3))


def _embedded(op: Lowering, operands: Sequence[Ref | None]) -> list[Ref]:
    """The results of EmbedLayerNormalization, from its nine operands."""
    ids, segment_ids, words, positions, segments, gamma, beta, mask, position_ids = operands
    if not (ids and words and positions and gamma):
        op.invalid("it lacks one of its ids, embeddings and scale")
    batch, length = op.shape(ids, 2)
    for what, other in (("segment ids", segment_ids), ("mask", mask)):
        if other:
            op.scope.same_shape((batch, length), op.shape(other, 2), f"ids and {what}")
    for table in filter(None, (positions, segments)):
        op.scope.equal(op.shape(words, 2)[1], op.shape(table, 2)[1], what="embedding widths")
    if position_ids:
        op.scope.equal(length, op.shape(position_ids, 2)[1], what="ids and position ids", axis=1)
    else:
        rows = op.shape(positions, 2)[0]
        op.scope.at_most(length, rows, "out-of-range", what="position", axis=0)
        position_ids = op.emit(Range(), *map(op.literal, (0, length, 1)))
    total = op.emit(Gather(), words, ids)
    if segment_ids and segments:
        total = combined(op, total, op.emit(Gather(), segments, segment_ids))
    # added last, as in BERT
    total = combined(op, total, op.emit(Gather(), positions, position_ids))
    if mask:
        counts = op.emit(Reduce("sum", [1]), mask)
    else:
        (counts,) = op.shaped("empty_mask_index", "B,S -> B", ids, dtypes=["int32"])
    return [normalized(op, "standard", total, gamma, beta, 1e-12), counts, total]


@dialect.op("EmbedLayerNormalization")
def embed_layer_norm(op: Lowering) -> list[Ref]:
    op.ignore("mask_index_type")
    return _embedded(op, [op.optional(index) for index in range(9)])


@dialect.op("QEmbedLayerNormalization")
def quantized_embed_layer_norm(op: Lowering) -> list[Ref]:
    def real(index: int) -> Ref | None:
        table = op.optional(index)
        return table and op.emit(
            Dequantize("float32"), table, *map(op.input, (index + 6, index + 11))
        )

    tables = map(real, range(2, 7))
    return _embedded(op, [op.input(0), op.optional(1), *tables, op.optional(7), None])[:2]


@dialect.op("GroupNorm", "SkipGroupNorm")
def group_norm(op: Lowering) -> list[Ref]:
    total, gamma, beta = op.inputs(3)
    axis = 3 if op.attr("channels_last", 1) else 1
    batch = op.shape(total, 4)[0]
    if skip := op.optional(3):
        if op.rank(skip) == 2:
            rows = [op.shape(skip)[1] if index == axis else 1 for index in (1, 2, 3)]
            skip = reshaped(op, skip, [batch, *rows])
        total = combined(op, biased(op, total, op.optional(4), axis), skip)
    norm = Norm("standard", [1, 2, 3], op.attr("epsilon", 1e-5), positive_attr(op, "groups"), axis)
    result = scaled_and_biased(op, op.emit(norm, total), gamma, beta, axis)
    return [op.emit(Pointwise("swish"), result) if op.attr("activation") else result, total]


dialect.shaped("BranchwiseRMSNorm", "... -> ...")
dialect.shaped("GatedRMSNorm", "..., H*C; C; ..., H*C -> ..., H*C")
dialect.shaped("EngramGate", "B,S,M,H; B,S,M,H; B,S,H; M,H; M,H; M,H -> B,S,M,H; B,S,M,H")


@dialect.op("RMSNormRotary")
def rms_norm_rotary(op: Lowering) -> list[Ref]:
    rows = "1,B*S" if op.attr("flatten_batch", 0) else "B,S"
    dtypes = ["float16" if op.attr("output_fp16", 0) else "bfloat16", "float32"]
    return op.shaped("rms_norm_rotary", f"B,S,N,_; W -> {rows},N*W; B,S,N,W", dtypes=dtypes)
