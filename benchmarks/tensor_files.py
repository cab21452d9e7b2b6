"""Writes safetensors and GGUF files of any size. Their tensors are holes, which take no room."""

from __future__ import annotations

import json
import struct
from pathlib import Path

_WORDS, _MERGES = 150_000, 150_000  # about Qwen's vocabulary
_Q8_0, _Q8_0_BYTES = 8, 34


def safetensors(path: Path, count: int, size: int = 64) -> None:
    entries = {
        f"layers.{n}.weight": {
            "dtype": "BF16",
            "shape": [size // 2],
            "data_offsets": [n * size, (n + 1) * size],
        }
        for n in range(count)
    }
    header = json.dumps(entries).encode()
    _write(path, struct.pack("<Q", len(header)) + header, count * size)


def gguf(path: Path, count: int, size: int = 0) -> None:
    """With a `size` for each tensor, it has a vocabulary too."""
    blocks = max(size // _Q8_0_BYTES // 16, 1) * 16
    parts = [b"GGUF", struct.pack("<IQQ", 3, count, 2 * bool(size))]
    for key, length in (("tokens", _WORDS), ("merges", _MERGES)) if size else ():
        parts += [_text(f"tokenizer.ggml.{key}"), struct.pack("<IIQ", 9, 8, length)]
        parts += [_text(f"word{n}") for n in range(length)]
    for n in range(count):
        place = struct.pack("<IQQIQ", 2, 32, blocks, _Q8_0, n * blocks * _Q8_0_BYTES)
        parts += [_text(f"blk.{n}.weight"), place]
    header = b"".join(parts)
    _write(path, header + bytes(-len(header) % 32), count * blocks * _Q8_0_BYTES)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _write(path: Path, header: bytes, size: int) -> None:
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)
