"""Lowers quantisation per tensor, per channel or per block to the same steps for every format."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer import dims
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim
from tracer.facts.scope import Unknowable
from tracer.ir.constant import Coding
from tracer.meanings.movement import with_size
from tracer.meanings.quantization import Dequantize, Rescaling, block_counts
from tracer.meanings.storage import Palette
from tracer.steps.record import Ref


def rescale_by_block(
    op: Lowering, meaning: Rescaling, block: Sequence[Dim], data: Ref, *factors: Ref | None
) -> Ref:
    """Applies a Quantize or Dequantize whose scale is shared by `block` elements along each axis.

    Each factor is a scalar, or has an element for each block, in any shape.
    """
    shape = op.shape(data, len(block))
    sizes = tuple([_block_size(op, each, size) for each, size in zip(block, shape)])
    counts = block_counts(shape, sizes)
    split_axes = [axis for axis, each in enumerate(sizes) if each]
    if len(split_axes) > 1 or max(sizes, default=0) > 1:
        meaning = replace(meaning, block=sizes)
    else:
        meaning = replace(meaning, axis=next(iter(split_axes), None))
        counts = tuple([counts[axis] for axis in split_axes])
    shaped = [
        ref if ref.fact.shape in (counts, ()) else reshaped(op, ref, counts)
        for ref in factors
        if ref
    ]
    return op.emit(meaning, data, *shaped)


def _block_size(op: Lowering, each: Dim, size: Dim) -> int:
    """A block size as a number, with 0 if one block covers the whole axis."""
    if each in (0, size) or (isinstance(each, int) and isinstance(size, int) and each > size):
        return 0
    if not isinstance(each, int):
        raise Unknowable(op.scope.cause(CauseKind.UNTRACKED, f"its blocks have the size {each}"))
    return each if each > 0 else op.invalid(f"its block size is {each}")


def rescale_along_axis(
    op: Lowering, meaning: Rescaling, axis: int, each: int, data: Ref, scale: Ref, zero: Ref | None
) -> Ref:
    """As `rescale_by_block`, for blocks that lie along one axis. The scale has the data's rank."""
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape))
    block = [each if place == axis else 1 for place in range(len(shape))]
    if each > 0 and scale.fact.shape:
        counts = with_size(shape, axis, dims.ceil_div(shape[axis], each))
        op.scope.same_shape(counts, op.shape(scale), "blocks and scales")
    return rescale_by_block(op, meaning, block, data, scale, zero)


def decoded(op: Lowering, codes: Ref, coding: Coding) -> Ref:
    """Decodes a constant that is stored with its own palette or scales."""
    factors = [op.constant(part) for part in coding.parts()]
    if coding.palette:
        return op.emit(Palette(), codes, *factors)
    meaning = Dequantize("float32", has_offset=coding.offset is not None)
    return rescale_by_block(op, meaning, coding.block, codes, *factors)
