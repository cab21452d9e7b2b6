"""The remaining builtins: detection, segments, sparse lookups, text, random numbers, FFT."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast, fake_quantized
from tracer.dialects.idioms.operands import (
    depends_on_data,
    nonnegative_sizes,
    require_min_rank,
    with_rank,
)
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.idioms.shape_vectors import sizes_by_segment, sizes_made_dense
from tracer.dialects.idioms.signals import emit_fourier
from tracer.dialects.idioms.suppression import emit_single_nms
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect, index_dtype
from tracer.meanings import selections
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.recurrent import reversed_sequences
from tracer.meanings.window import Window
from tracer.steps.record import Ref

dialect.shaped("MATRIX_DIAG", "..., N -> ..., N, N", values=selections.diagonal_matrix)
dialect.shaped(
    "MATRIX_SET_DIAG", "..., M, N; * -> ..., M, N", values=partial(selections.with_diagonals, "")
)
dialect.shaped("HASHTABLE_LOOKUP", "N; K; K, ... -> N, ...; N", 2, "uint8")
dialect.shaped("SKIP_GRAM", "* -> grams?", "string")


@dialect.op("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(op: Lowering) -> list[Ref]:
    """Unlike TensorFlow's, the results are always padded to the greatest count allowed."""
    meaning = NonMaxSuppression("corners", "int32", drops_at_limit=True, padded=True, requeues=True)
    boxes, scores, given, *settings = op.inputs(5)
    most, sigma = op.literal(nonnegative_sizes(op, given, 1)[0]), op.optional(5)
    places, kept, count = emit_single_nms(op, meaning, boxes, scores, most, *settings, sigma)
    return [places, kept, count] if sigma else [places, count]


@dialect.op("FAKE_QUANT")
def fake_quant(op: Lowering) -> Ref:
    bounds = [op.literal(op.attr(name, 0.0), "float32") for name in ("min", "max")]
    bits, is_narrow = max(op.attr("num_bits", 0), 1), op.attr("narrow_range", False)
    return fake_quantized(op, op.input(0), bounds, bits, is_narrow)


@dialect.op("BUCKETIZE")
def bucketize(op: Lowering) -> list[Ref]:
    values = partial(selections.bucket_numbers, tuple(op.attr("boundaries", None) or ()))
    return op.shaped("bucketize", "... -> ...", dtypes=["int32"], values=values)


@dialect.op("UNIQUE")
def unique(op: Lowering) -> list[Ref]:
    found, _, places, _ = op.emit_all(selections.Unique(0, False), with_rank(op, op.input(0), 1))
    return [found, cast(op, places, index_dtype(op, "idx_out_type", 1))]


@dialect.op("REVERSE_SEQUENCE")
def reverse_sequence(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    batch, steps = op.scope.axes([op.attr("batch_dim", 0), op.attr("seq_dim", 0)], len(shape))
    values = partial(reversed_sequences, batch, steps)
    return op.shaped("reverse_sequence", "...; B -> ...", sizes={"B": shape[batch]}, values=values)


@dialect.op("SEGMENT_SUM")
def segment_sum(op: Lowering) -> list[Ref]:
    ids, values = op.input(1), partial(selections.sorted_segments, "sum")
    if depends_on_data(op, ids):
        return op.shaped("segment_sum", "N, ...; N -> segments <= N, ...", values=values)
    count = max(op.ints(ids), default=-1) + 1
    return op.shaped("segment_sum", "N, ...; N -> S, ...", sizes={"S": count}, values=values)


@dialect.op(*[f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")])
def unsorted_segment(op: Lowering) -> list[Ref]:
    data, ids, count = op.inputs(3)
    shape, leading = op.shape(data), op.shape(ids)
    op.scope.same_shape(shape[: len(leading)], leading, "data and segment ids")
    function = op.node.op.rpartition("_")[2].lower()
    if merged := sizes_by_segment(op, function, data, ids, op.sizes(count, 1)[0]):
        return [merged]
    sizes = {"item": shape[len(leading) :]}
    values = partial(selections.unsorted_segments, function)
    return op.shaped(op.node.op.lower(), "*; *; [S] -> S, *item", sizes=sizes, values=values)


@dialect.op("SPARSE_TO_DENSE")
def sparse_to_dense(op: Lowering) -> list[Ref]:
    indices, sizes, values, rest = op.inputs(4)
    shape = op.sizes(sizes)
    if len(indices.fact.shape or ()) == 2:
        count, depth = op.shape(indices)
        op.scope.equal(depth, len(shape), what="coordinates and the result's axes")
        if values.fact.shape:
            op.scope.equal(count, op.shape(values, 1)[0], what="indices and values")
    if dense := sizes_made_dense(op, indices, sizes, values, rest):
        return [dense]
    return op.shaped(
        "sparse_to_dense", "*; [...] -> ...", dtypes=[2], values=selections.dense_from_sparse
    )


@dialect.op("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(op: Lowering) -> list[Ref]:
    signature = "N; N, R; R; N; _, *item -> *bags, *item"
    bags = op.sizes(op.input(2))[:-1]
    return op.shaped("embedding_bag", signature, dtypes=["float32"], sizes={"bags": bags})


@dialect.op("LSH_PROJECTION")
def lsh_projection(op: Lowering) -> list[Ref]:
    size = "H*bits" if op.attr("type") == "DENSE" else "H"
    return op.shaped("lsh_projection", f"H, bits; N, ...; N -> {size}", dtypes=["int32"])


@dialect.op("RANDOM_UNIFORM", "RandomUniform", "RandomUniformInt")
def random_uniform(op: Lowering) -> list[Ref]:
    return op.shaped("random_uniform", "[...] -> ...", dtypes=[result_dtype(op)], random=True)


@dialect.op("RANDOM_STANDARD_NORMAL", "RandomStandardNormal")
def random_normal(op: Lowering) -> list[Ref]:
    return op.shaped("random_normal", "[...] -> ...", dtypes=[result_dtype(op)], random=True)


@dialect.op("MULTINOMIAL", "Multinomial")
def multinomial(op: Lowering) -> list[Ref]:
    return op.shaped("multinomial", "B, _; [n] -> B, n", dtypes=[result_dtype(op)], random=True)


@dialect.op("RFFT2D", "IRFFT2D")
def fft(op: Lowering) -> list[Ref]:
    for length in op.sizes(op.input(1), 2):
        if isinstance(length, int) and length.bit_count() != 1:
            op.invalid(f"its length {length} is not a power of 2")
    function, data = op.node.op.removesuffix("2D").lower(), op.input(0)
    require_min_rank(op, data, 2)
    return [emit_fourier(op, function, data, [-2, -1], op.sizes(op.input(1), 2))]


@dialect.op("REDUCE_WINDOW")
def reduce_window(op: Lowering) -> list[Ref]:
    """Operands: data, the initial value, and the window's sizes, strides and dilations."""
    data, _, size, strides, dilations = op.inputs(5)
    window = Window(op.ints(strides), op.ints(dilations))
    window.check(op.scope, op.rank(data))
    shape = [
        dims.maximum((whole - window.reach(axis, taps)) // window.stride(axis) + 1, 0)
        for axis, (whole, taps) in enumerate(zip(op.shape(data), op.sizes(size, op.rank(data))))
    ]
    return op.shaped("reduce_window", "* -> *result", sizes={"result": tuple(shape)})
