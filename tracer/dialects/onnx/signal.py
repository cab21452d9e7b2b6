"""Fourier transforms and their windows. A last axis of 1 or 2 holds real or complex numbers."""

from __future__ import annotations

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, dtype_attr, known_ints
from tracer.meanings.movement import with_size
from tracer.steps.record import Ref


@dialect.op("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix")
def window(op: Lowering) -> list[Ref]:
    is_matrix = op.node.op == "MelWeightMatrix"
    signature = "[bins]; [length] -> length//2 + 1, bins" if is_matrix else "[length] -> length"
    return op.shaped(op.node.op, signature, dtypes=[dtype_attr(op, "output_datatype", "float32")])


@dialect.op("DFT")
def dft(op: Lowering) -> Ref:
    data, length, given = op.input(0), op.optional(1), op.optional(2)
    if given and known_ints(op, given) is None:
        return op.vague(given, data.fact.dtype, rank_of(data))
    shape = op.shape(data)
    axis = op.integer(given) if given else op.attr("axis", 1 if op.node.version < 20 else -2)
    axis = op.scope.axis(axis, len(shape))
    is_half, is_inverse = op.attr("onesided", 0), op.attr("inverse", 0)
    is_real = is_half and is_inverse
    size = 2 * (shape[axis] - 1) if is_real else shape[axis]
    if length:
        (size,) = op.sizes(length, 1)
    if is_half and not is_inverse:
        size = size // 2 + 1
    # onnxruntime also takes a real signal as (batch, length).
    signal = shape if len(shape) == 2 and axis == 1 else shape[:-1]
    if axis == len(signal):
        op.invalid("its axis is the one that holds the real and imaginary parts")
    sizes = {"shape": (*with_size(signal, axis, size), 1 if is_real else 2)}
    return op.shaped("dft", "* -> *shape", sizes=sizes)[0]


@dialect.op("STFT")
def stft(op: Lowering) -> list[Ref]:
    data, step = op.inputs(2)
    # torch exports a real signal without its last axis, and onnxruntime takes that.
    batch, length, *_ = op.shape(data, 2 if rank_of(data) == 2 else 3)
    weights, given = op.optional(2), op.optional(3)
    frame = op.shape(weights, 1)[0] if weights else length
    if given:
        (stated,) = op.sizes(given, 1)
        frame = op.scope.equal(frame, stated, what="window and frame_length") if weights else stated
    (hop,) = op.sizes(step, 1)
    if hop == 0:
        op.invalid("its frame_step is 0")
    if not op.scope.at_most(frame, length, what="frame and signal", axis=1):
        length = frame
    bins = frame // 2 + 1 if op.attr("onesided", 1) else frame
    shape = (batch, (length - frame) // hop + 1, bins, 2)
    return op.shaped("stft", "* -> *shape", sizes={"shape": shape})
