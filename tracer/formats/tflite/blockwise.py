"""Blockwise quantisation, whose scales and zero points are tensors that no operator reads."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tracer.formats.faults import UNREADABLE
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.formats.tflite.tensors import read_tensor
from tracer.ir.constant import Coding, Constant
from tracer.wire.flatbuffer import FlatTable, listed

_BLOCKWISE, _MULTI_AXIS = 2, 3  # in the union QuantizationDetails


def read_coding(
    tensor: FlatTable, shape: tuple[int, ...], tensors: Sequence[FlatTable], storage: BufferStorage
) -> Coding | None:
    """Where the scales cannot be had, or do not fit the blocks, the weights have no values."""
    table = tensor.table(SLOT["Tensor.quantization"])
    kind = table.scalar(SLOT["QuantizationParameters.details_type"], "B") if table else 0
    if table is None or kind not in (_BLOCKWISE, _MULTI_AXIS):
        return None
    unknown = Coding((0,) * len(shape), Constant("float32", (), UNREADABLE))
    details = table.table(SLOT["QuantizationParameters.details"])
    if details is None or kind != _BLOCKWISE:
        return unknown
    block = details.numbers(SLOT["BlockwiseQuantization.block_shape"], "i") or (
        *[1] * (len(shape) - 1),
        details.scalar(SLOT["BlockwiseQuantization.block_size"], "i"),
    )
    if len(block) != len(shape) or min(block) < 1:
        return unknown
    count = prod([-(-size // each) for size, each in zip(shape, block)])
    indices = [details.scalar(SLOT["BlockwiseQuantization.scales"], "i")]
    # A writer that leaves the field out gives tensor 0, which is an input and no zero point.
    if details.has(slot := SLOT["BlockwiseQuantization.zero_points"]):
        indices += [index for index in [details.scalar(slot, "i")] if index >= 0]
    parts = [read_tensor(i, listed(tensors, i, "tensor"), storage).constant for i in indices]
    if not all(part and part.size == count for part in parts):
        return unknown
    return Coding(block, *parts)
