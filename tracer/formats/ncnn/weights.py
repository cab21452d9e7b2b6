"""The .bin beside a .param file. It has no index: each tensor starts where the last one ends.

Locating the tensors reads only their tags. The file is used whole or not at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

from msgspec import Struct

from tracer.formats.ncnn.slots import NcnnWeightSlot
from tracer.formats.source import Source
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Notice

# Any other tag means a table of 256 floats, and then an index into it for each element.
_TAGS = {
    0: "float32",
    0x0002C056: "float32",
    0x01306B47: "float16",
    0x01348B83: "bfloat16",
    0x000D4B38: "int8",
}
_TABLE_BYTES = 1024


class NcnnWeights(Struct, frozen=True):
    constants: Sequence[Constant]  # one for each slot
    files: Sequence[str] = ()
    missing: Sequence[str] = ()


def locate(
    source: Source, slots: Sequence[NcnnWeightSlot], custom: str | None, notices: list[Notice]
) -> NcnnWeights:
    """Finds each slot's tensor. `custom` is an unknown layer type, which may load any bytes."""
    if not slots:
        return NcnnWeights(())
    name = source.namesake(".bin")
    data = source.beside(name)
    if isinstance(data, str):
        problem = data
    else:
        constants, end, view = [], 0, memoryview(data)
        for slot in slots:
            constant, end = _tensor(view, end, slot)
            constants.append(constant)
        if end < len(data) and not custom:
            message = f"{name} has {len(data) - end:,} bytes that no layer loads"
            notices.append(Notice("spare-weights", "warning", f"{message}; is it another model's?"))
        if end == len(data) or (end < len(data) and not custom):
            return NcnnWeights(constants, [name])
        problem = f"has {len(data):,} bytes, too few for the layers"
        if custom:
            problem = f"cannot be divided among the layers without knowing what {custom} loads"
    message = f"{name} {problem}, so the values of the weights are unknown"
    notices.append(Notice("missing-weights", "warning", message))
    absent = Absent(name)
    constants = [Constant("int8" if s.bits else "float32", s.shape, absent) for s in slots]
    return NcnnWeights(constants, [name], [name])


def _tensor(data: memoryview, start: int, slot: NcnnWeightSlot) -> tuple[Constant, int]:
    """The tensor at `start`, and where the next one starts."""
    dtype: str | None = "float32"
    if slot.is_tagged:
        dtype = _TAGS.get(int.from_bytes(data[start : start + 4], "little"))
        start += 4
    constant = Constant("int8" if slot.bits else dtype or "float32", slot.shape, b"")
    if slot.bits:
        end = start + slot.shape[0] * ((slot.shape[1] * slot.bits + 7) // 8)
        constant.payload = partial(_unpacked, data[start:end], slot)
    elif dtype is None:
        end = start + _TABLE_BYTES + prod(slot.shape)
        constant.payload = partial(_looked_up, data[start:end])
    else:
        end = start + constant.byte_count
        constant.payload = data[start:end]
    constant.file_bytes = end - start
    return constant, end + -end % 4


def _looked_up(data: memoryview) -> bytes:
    import numpy as np

    table = np.frombuffer(data[:_TABLE_BYTES], "<f4")
    return table[np.frombuffer(data[_TABLE_BYTES:], np.uint8)].tobytes()


def _unpacked(data: memoryview, slot: NcnnWeightSlot) -> bytes:
    """Each row is a stream of signed integers, low bits first, padded to whole bytes."""
    import numpy as np

    rows, columns = slot.shape
    bits = np.unpackbits(np.frombuffer(data, np.uint8).reshape(rows, -1), 1, bitorder="little")
    fields = bits[:, : columns * slot.bits].reshape(rows, columns, slot.bits)
    lifted = np.packbits(fields, 2, bitorder="little") << (8 - slot.bits)
    return (lifted.view(np.int8) >> (8 - slot.bits)).tobytes()
