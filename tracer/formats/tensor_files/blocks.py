"""GGUF's element types. The `gguf` package decodes those that are quantised in blocks.

Their sizes are listed here so that a file can be listed without it; a test compares the two.
"""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from math import prod
from typing import TYPE_CHECKING, Any

from tracer.formats.faults import UNREADABLE
from tracer.ir.constant import Absent, Blocks, Constant, release_behind

if TYPE_CHECKING:
    from numpy.typing import NDArray

PLAIN = {
    0: "float32",
    1: "float16",
    24: "int8",
    25: "int16",
    26: "int32",
    27: "int64",
    28: "float64",
    30: "bfloat16",
}
# The name, the elements and the bytes of a block, and the bits of a code.
BLOCKED = {
    2: ("Q4_0", 32, 18, 4),
    3: ("Q4_1", 32, 20, 4),
    6: ("Q5_0", 32, 22, 5),
    7: ("Q5_1", 32, 24, 5),
    8: ("Q8_0", 32, 34, 8),
    9: ("Q8_1", 32, 40, 8),
    10: ("Q2_K", 256, 84, 2),
    11: ("Q3_K", 256, 110, 3),
    12: ("Q4_K", 256, 144, 4),
    13: ("Q5_K", 256, 176, 5),
    14: ("Q6_K", 256, 210, 6),
    15: ("Q8_K", 256, 292, 8),
    16: ("IQ2_XXS", 256, 66, 2),
    17: ("IQ2_XS", 256, 74, 2),
    18: ("IQ3_XXS", 256, 98, 3),
    19: ("IQ1_S", 256, 50, 1),
    20: ("IQ4_NL", 32, 18, 4),
    21: ("IQ3_S", 256, 110, 3),
    22: ("IQ2_S", 256, 82, 2),
    23: ("IQ4_XS", 256, 136, 4),
    29: ("IQ1_M", 256, 56, 1),
    34: ("TQ1_0", 256, 54, 2),
    35: ("TQ2_0", 256, 66, 2),
    39: ("MXFP4", 32, 17, 4),
    40: ("NVFP4", 64, 36, 4),
    41: ("Q1_0", 128, 18, 1),
}
NEEDS_PACKAGE = Absent("the values of quantised blocks, which `pip install gguf` decodes")


@cache
def _has_decoder() -> bool:
    return find_spec("gguf") is not None


def block_quantized(code: int, shape: tuple[int, ...], data: memoryview) -> Constant:
    """A tensor that is quantised in blocks. `data` starts with its bytes."""
    name, length, size, bits = BLOCKED[code]
    count = prod(shape)
    stored = data[: count // length * size]
    blocks = Blocks(name, length, bits, partial(_decoded, code, stored))

    def whole() -> bytes | memoryview:
        values = blocks.decode(0, count)
        return UNREADABLE if values is None else values.data.cast("B")

    payload = whole if _has_decoder() else NEEDS_PACKAGE
    return Constant("float32", shape, payload, file_bytes=count // length * size, blocks=blocks)


def _decoded(code: int, data: memoryview, start: int, stop: int) -> NDArray[Any] | None:
    if not _has_decoder() or start == stop:
        return None
    import numpy as np

    gguf, (name, length, size, _) = import_module("gguf"), BLOCKED[code]
    first, last = start // length * size, stop // length * size
    release_behind(data, first, last)
    try:
        with np.errstate(all="ignore"):
            stored = np.frombuffer(data[first:last], np.uint8)
            return np.asarray(gguf.dequantize(stored, gguf.GGMLQuantizationType[name]), "<f4")
    except (KeyError, NotImplementedError):  # the package lacks a few types
        return None
