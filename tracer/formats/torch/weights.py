"""Parameters, buffers and constants, as views of the archive's members."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from tracer.formats.archive import Archive
from tracer.formats.torch.enums import DTYPES
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import bit_width
from tracer.ir.graph import Notice

_MOST_JSON = 1 << 26
_MOST_GROWTH = 1 << 28  # bytes; a stride of 0 lets a few stored bytes stand for any number


class TorchWeights:
    """Finds weights in the archive by name, and records why any cannot be read."""

    def __init__(self, archive: Archive, root: str, program: str) -> None:
        self._archive = archive
        self._members = set(archive.names)
        self._entries: dict[str, tuple[str, Any]] = {}
        self._lacking: dict[str, list[str]] = {}  # the weights' names, by what is wrong
        order = f"{root}byteorder"
        self._is_big = order in self._members and archive.read(order, 16) == b"big"
        for kind in ("weights", "constants"):
            folder = f"{root}data/{kind}/"
            if (config := f"{folder}{program}_{kind}_config.json") in self._members:
                entries = json.loads(archive.read(config, _MOST_JSON))["config"]
                self._entries |= {name: (folder, entry) for name, entry in entries.items()}

    def constant(self, name: str, dtype: str, shape: tuple[int, ...]) -> Constant:
        constant = Constant(dtype, shape, b"")
        found = self._stored(name, constant) if constant.size else constant
        if isinstance(found, str):
            self._lacking.setdefault(found, []).append(name)
            return Constant(dtype, shape, Absent("the archive's weights"))
        return found

    def _stored(self, name: str, wanted: Constant) -> Constant | str:
        """The tensor, or why it cannot be had."""
        folder, entry = self._entries.get(name, ("", None))
        if entry is None or entry["use_pickle"]:
            return "are pickled, and a pickle is never loaded"
        if self._is_big:
            return "are big-endian"
        member, meta = folder + entry["path_name"], entry["tensor_meta"]
        shape = tuple([size["as_int"] for size in meta["sizes"]])
        is_as_wanted = (DTYPES.get(meta["dtype"]), shape) == (wanted.dtype, wanted.shape)
        if not is_as_wanted or member not in self._members:
            return "are not stored in the archive"
        strides = [int(stride["as_int"]) for stride in meta["strides"]]
        offset = int(meta["storage_offset"]["as_int"])
        found = strided(self._archive.view(member), wanted.dtype, shape, strides, offset)
        return found or "are stored in too few bytes for their shape"

    def notices(self) -> list[Notice]:
        messages = (
            f"the values of {len(names)} of its weights {why}; the first is {names[0]!r}"
            for why, names in self._lacking.items()
        )
        return [Notice("missing-weights", "warning", message) for message in messages]


def strided(
    storage: memoryview, dtype: str, shape: tuple[int, ...], strides: Sequence[int], offset: int = 0
) -> Constant | None:
    """The tensor that these strides, in elements, find in `storage`; None if it does not fit."""
    constant, width = Constant(dtype, shape, b""), (bit_width(dtype) or 8) // 8
    if not constant.size:
        return constant
    if len(strides) != len(shape) or min((offset, *strides, *shape)) < 0:
        return None
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
    data = storage[offset * width : (offset + span) * width]
    if len(data) < span * width or constant.byte_count > len(data) + _MOST_GROWTH:
        return None
    packed, is_packed = 1, True
    for size, stride in zip(shape[::-1], strides[::-1]):
        is_packed &= size == 1 or stride == packed
        packed *= size
    constant.payload = data if is_packed else partial(_gathered, data, shape, strides, width)
    return constant


def _gathered(data: memoryview, shape: Sequence[int], strides: Sequence[int], width: int) -> bytes:
    import numpy as np

    steps = [stride * width if size > 1 else 0 for size, stride in zip(shape, strides)]
    return np.ndarray(shape, f"V{width}", data, 0, steps).tobytes()
