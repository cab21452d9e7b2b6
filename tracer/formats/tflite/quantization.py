"""A tensor's scales and zero points: for the whole tensor, for each channel, or for each block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod

from msgspec.structs import replace

from tracer.formats.faults import UNREADABLE
from tracer.formats.tflite.schema import SLOT
from tracer.ir.constant import Coding, Constant, Quantization
from tracer.ir.graph import Value
from tracer.wire.flatbuffer import checked_item
from tracer.wire.flatcolumns import FlatColumns

_BLOCKWISE, _MULTI_AXIS = 2, 3  # in the union QuantizationDetails


class QuantizationReader:
    """Reads the quantisation of all the tensors of one subgraph."""

    def __init__(self, tensors: FlatColumns, shapes: list[tuple[int, ...]]) -> None:
        self.tables = tables = tensors.tables(SLOT["Tensor.quantization"])
        self._shapes = shapes
        self._scales = tables.arrays(SLOT["QuantizationParameters.scale"], "f")
        self._zero_points = tables.shared_numbers(SLOT["QuantizationParameters.zero_point"], "q")
        self._axes = tables.scalars(SLOT["QuantizationParameters.quantized_dimension"], "i")
        self._details = tables.scalars(SLOT["QuantizationParameters.details_type"], "B")

    def quantizations(self) -> list[Quantization | None]:
        each = zip(self._scales, self._zero_points, self._axes, self._shapes)
        return [_quantization(*row) if row[0] else None for row in each]

    def faults(self) -> Iterator[tuple[int, str]]:
        """The tensors whose scales LiteRT refuses, each with what is wrong."""
        if any(self._scales):
            counts = map(len, self._scales), map(len, self._zero_points)
            for index, fault in enumerate(map(cache(_fault), *counts, self._axes, self._shapes)):
                if fault and not self._details[index]:
                    yield index, fault

    def blockwise(self) -> list[int]:
        """The tensors whose scales and zero points are other tensors, which no operator reads."""
        return [at for at, kind in enumerate(self._details) if kind in (_BLOCKWISE, _MULTI_AXIS)]

    def coding(self, index: int, values: Sequence[Value]) -> Coding:
        """For a blockwise tensor. If its scales are missing or do not fit, it gets no values."""
        shape = self._shapes[index]
        unknown = Coding((0,) * len(shape), Constant("float32", (), UNREADABLE))
        details = self.tables.row(index).table(SLOT["QuantizationParameters.details"])
        if details is None or self._details[index] != _BLOCKWISE:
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
        parts = [checked_item(values, index, "tensor").constant for index in indices]
        if not all(part and part.size == count for part in parts):
            return unknown
        # Copies, since a damaged file can make a tensor its own scale.
        return Coding(block, *[replace(part) for part in parts if part])


def _quantization(
    scale: Sequence[float], zero_point: Sequence[int], axis: int, shape: tuple[int, ...]
) -> Quantization:
    if len(scale) == 1:
        return Quantization(scale, zero_point[:1] or (0,))
    if len(zero_point) != len(scale):  # writers store one zero point where all are equal
        zero_point = (zero_point[0] if zero_point else 0,) * len(scale)
    # The old converter, TOCO, gives a depthwise conv's bias the axis of its kernel.
    return Quantization(scale, zero_point, 0 if len(shape) == 1 else axis)


def _fault(scales: int, zero_points: int, axis: int, shape: tuple[int, ...]) -> str | None:
    if not scales:
        return None
    if scales != zero_points:
        return f"has {scales} scales and {zero_points} zero points"
    if axis < 0:
        return f"has the quantised axis {axis}"
    if shape and axis >= len(shape):
        return f"is quantised along axis {axis}, and has the shape {list(shape)}"
    if shape and scales not in (1, shape[axis]):
        return f"has {scales} scales for the {shape[axis]} channels of axis {axis}"
    return None
