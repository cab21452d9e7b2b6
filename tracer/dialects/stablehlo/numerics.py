"""Batch norm, Fourier transforms, linear algebra and random numbers."""

from __future__ import annotations

from tracer.dialects.idioms.batch_norm import batch_statistics, normalized_by_batch
from tracer.dialects.idioms.results import result_dtype, results_if_mismatched
from tracer.dialects.idioms.signals import emit_fourier
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import (
    axis_of,
    integer,
    integers,
    result_type,
    shape_operand,
)
from tracer.dialects.stablehlo.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.reduce import BatchNorm
from tracer.steps.record import Ref

dialect.shaped("cholesky", "*batch, n, n -> *batch, n, n")


@dialect.op("batch_norm_inference")
def batch_norm_inference(op: Lowering) -> Ref:
    data, *vectors = op.inputs(5)
    for vector in vectors:
        op.shape(vector, 1)
    return op.emit(BatchNorm(integer(op, "feature_index"), op.attr("epsilon")), data, *vectors)


def _with_channels(op: Lowering) -> str:
    """A signature's pattern for the first operand, in which the feature axis is C."""
    rank = op.rank(op.input(0))
    feature = axis_of(op, "feature_index", rank)
    return ",".join(["C" if axis == feature else f"d{axis}" for axis in range(rank)])


@dialect.op("batch_norm_training")
def batch_norm_training(op: Lowering) -> list[Ref]:
    data = _with_channels(op)
    if results := results_if_mismatched(op, "batch_norm_training", f"{data}; C; C -> {data}; C; C"):
        return results
    (image, scale, bias), axis = op.inputs(3), integer(op, "feature_index")
    normed = normalized_by_batch(op, image, scale, bias, axis, op.attr("epsilon"))
    return [normed, *batch_statistics(op, image, axis, image.fact.dtype)]


@dialect.op("batch_norm_grad")
def batch_norm_grad(op: Lowering) -> list[Ref]:
    data = _with_channels(op)
    return op.shaped("batch_norm_grad", f"{data}; C; C; C; {data} -> {data}; C; C")


@dialect.op("triangular_solve")
def triangular_solve(op: Lowering) -> list[Ref]:
    solved = "*batch, n, k" if op.attr("left_side", False) else "*batch, k, n"
    return op.shaped("triangular_solve", f"*batch, n, n; {solved} -> {solved}", dtypes=[1])


@dialect.op("fft")
def fft(op: Lowering) -> list[Ref]:
    kind, lengths = op.attr("fft_type"), integers(op, "fft_length")
    if kind not in ("FFT", "IFFT", "RFFT", "IRFFT") or not 1 <= len(lengths) <= 3:
        op.invalid(f"there is no {kind} over {len(lengths)} axes")
    is_wide = op.input(0).fact.dtype in ("float64", "complex128")
    whole = ",".join(["...", *map(str, lengths)])
    half = ",".join(["...", *map(str, lengths[:-1]), str(lengths[-1] and lengths[-1] // 2 + 1)])
    axes = ",".join(["...", *"xyz"[: len(lengths)]])
    signature, dtype = {
        "RFFT": (f"{whole} -> {half}", f"complex{128 if is_wide else 64}"),
        "IRFFT": (f"{half} -> {whole}", f"float{64 if is_wide else 32}"),
    }.get(kind, (f"{axes} -> {axes}", op.input(0).fact.dtype))
    if results := results_if_mismatched(op, kind.lower(), signature, dtypes=[dtype]):
        return results
    stated = lengths if kind == "IRFFT" else None
    return [emit_fourier(op, kind.lower(), op.input(0), range(-len(lengths), 0), stated)]


@dialect.op("rng")
def rng(op: Lowering) -> list[Ref]:
    low, high, sizes = op.inputs(3)
    name = f"random_{str(op.attr('rng_distribution')).lower()}"
    return op.shaped(name, "(); (); [...] -> ...", low, high, shape_operand(op, sizes), random=True)


@dialect.op("rng_bit_generator")
def rng_bit_generator(op: Lowering) -> list[Ref]:
    state = op.fact(op.input(0))
    if len(op.node.outputs) != 2:  # old MHLO gives one tuple
        return op.stated(result_type(op))
    return op.stated(Fact(state.dtype, state.shape), op.declared(1))


@dialect.op("xla.rng_get_and_update_state")
def rng_state(op: Lowering) -> list[Ref]:
    return op.stated(Fact(result_dtype(op), (2,)))
