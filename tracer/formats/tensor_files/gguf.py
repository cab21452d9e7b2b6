"""GGUF, versions 2 and 3: typed metadata, a table of tensors, and their aligned bytes.

The `gguf` package's own reader makes an array of each entry of a vocabulary, which takes seconds.
"""

from __future__ import annotations

import os
import re
import struct
from typing import Any, NamedTuple

from tracer.formats.source import Bytes, Choices, Source
from tracer.formats.tensor_files import (
    Tensors,
    check_count,
    check_shape,
    model_of,
    read_parts,
    truncated_tensors,
)
from tracer.formats.tensor_files.blocks import BLOCKED, NEEDS_PACKAGE, PLAIN, block_quantized
from tracer.formats.usage import about_of, text_or_size
from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Notice

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd"))
_TEXT, _ARRAY = 8, 9
_MOST_AXES, _USUAL_ALIGNMENT = 4, 32  # of ggml
_MOST_LISTED = 256  # entries of an array; a longer one is a vocabulary
_MOST_KEYS, _MOST_TEXTS = 100_000, 10_000_000
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf\Z)")


class _GgufFile(NamedTuple):
    version: int
    metadata: dict[str, Any]
    tensors: Tensors


def read(source: Source, choices: Choices) -> Model:
    files, notices = WeightFiles(source, "part"), []
    parts = [given := _part(source.data, "the GGUF file")]
    count, name = given.metadata.get("split.count"), os.path.basename(source.name)
    is_split = type(count) is int and count > 1
    # llama.cpp finds the other parts by their names too.
    if is_split and (place := _PART.search(name)) and int(place[2]) == count:
        names = [_PART.sub(rf"-{n:05}-of-\2", name) for n in range(1, int(place[2]) + 1)]
        found = read_parts(files, [one for one in names if one != name], _part) | {name: given}
        parts = [found[one] for one in names if one in found]
    tensors, metadata = [one for part in parts for one in part.tensors], parts[0].metadata
    if any(constant.payload is NEEDS_PACKAGE for _, constant in tensors):
        message = "its quantised values are not read: `pip install gguf` decodes them"
        notices.append(Notice("missing-weights", "note", message))
    description = f"GGUF in {count:,} parts" if is_split else "GGUF file"
    model = model_of("gguf", description, tensors, files)
    if is_split and not files.files:
        message = (
            f"this is one of {count:,} parts, whose names must end in -00001-of-{count:05}.gguf"
        )
        notices.append(Notice("missing-weights", "warning", f"{message} and so on"))
        model.missing_files = ["the other parts"]
    model.notices = [*model.notices, *notices]
    versions = {"GGUF": given.version, "quantisation": metadata.get("general.quantization_version")}
    model.about = lambda: about_of([metadata.get("general.quantized_by")], versions, metadata)
    return model


def _part(data: Bytes | memoryview, subject: str) -> _GgufFile:
    header = _Header(memoryview(data), subject)
    version = header.version()
    tensor_count, key_count = header.numbers("Q", 2)
    check_count(tensor_count)
    if key_count > _MOST_KEYS:
        raise InputError(f"{subject} has {key_count:,} keys, and the limit is {_MOST_KEYS:,}")
    metadata = {header.text(): header.value(*header.numbers("I")) for _ in range(key_count)}
    entries = [header.tensor() for _ in range(tensor_count)]
    alignment = metadata.get("general.alignment", _USUAL_ALIGNMENT)
    if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
        raise header.damaged(f"its alignment, {alignment}, is no power of 2")
    start = header.position + -header.position % alignment
    tensors, ends, reached = [], [], 0
    for name, shape, code, offset in entries:
        if offset < reached or offset % alignment:
            fault = "overlaps another" if offset < reached else "is not aligned"
            raise header.damaged(f"the tensor {name!r} {fault}")
        if code in BLOCKED and (shape or (1,))[-1] % BLOCKED[code][1]:
            raise header.damaged(f"the rows of {name!r} are no whole blocks of {BLOCKED[code][0]}")
        constant = _constant(code, shape, header.data[start + offset :])
        reached = offset + (constant.file_bytes or constant.byte_count)
        tensors.append((name, constant))
        ends.append(start + reached)
    if ends and ends[-1] > len(data):
        raise truncated_tensors(subject, len(data), ends[-1], ends)
    return _GgufFile(version, metadata, tensors)


def _constant(code: int, shape: tuple[int, ...], data: memoryview) -> Constant:
    if code in BLOCKED:
        return block_quantized(code, shape, data)
    if code not in PLAIN:  # of a later release, or of a fork
        return Constant("unknown", shape, Absent(f"the values of the unknown type {code}"))
    constant = Constant(PLAIN[code], shape, data)
    constant.payload = data[: constant.byte_count]
    return constant


class _Header:
    """Reads the header's values one after another."""

    def __init__(self, data: memoryview, subject: str) -> None:
        self.data, self._subject, self.position = data, subject, 0
        self._texts_left = _MOST_TEXTS

    def damaged(self, how: str) -> InputError:
        return InputError(f"{self._subject} is damaged: {how}")

    def version(self) -> int:
        if bytes(self._take(4)) != b"GGUF":
            raise self.damaged("it does not start with GGUF")
        version: int = self.numbers("I")[0]
        if version in (2 << 24, 3 << 24):
            raise InputError(
                f"{self._subject} is big-endian, which trace does not read: "
                "give the little-endian file that it was converted from"
            )
        if version not in (2, 3):
            raise InputError(
                f"{self._subject} has the version {version}, and trace reads 2 and 3: "
                "convert the model again with llama.cpp"
            )
        return version

    def _take(self, size: int) -> memoryview:
        self.position += size
        if self.position > len(self.data):
            raise truncated_tensors(self._subject, len(self.data), self.position)
        return self.data[self.position - size : self.position]

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        data = self._take(count * struct.calcsize(code))
        found = struct.unpack(f"<{count}{code}", data)
        return tuple([float(f"{one:.7g}") for one in found]) if code == "f" else found

    def text(self) -> str:
        return text_or_size(self._take(*self.numbers("Q")))

    def value(self, kind: int) -> Any:
        if kind == _TEXT:
            return self.text()
        if kind != _ARRAY:
            return self.numbers(self._code(kind))[0]
        (kind,), (count,) = self.numbers("I"), self.numbers("Q")
        if kind != _TEXT and count <= _MOST_LISTED:
            return list(self.numbers(self._code(kind), count))
        if kind != _TEXT:
            self._take(count * struct.calcsize(self._code(kind)))
            return f"{count:,} numbers"
        if count <= _MOST_LISTED:
            return [self.text() for _ in range(count)]
        self._skip_texts(count)
        return f"{count:,} texts"

    def _code(self, kind: int) -> str:
        if kind not in _NUMBERS:  # llama.cpp refuses an array of arrays too
            raise self.damaged(f"a value before byte {self.position:,} has the type {kind}")
        return _NUMBERS[kind]

    def _skip_texts(self, count: int) -> None:
        self._texts_left -= count
        if self._texts_left < 0:
            raise InputError(f"{self._subject} lists more than the limit of {_MOST_TEXTS:,} texts")
        length_at, data, position = struct.Struct("<Q").unpack_from, self.data, self.position
        try:
            for _ in range(count):
                position += 8 + length_at(data, position)[0]
        except (struct.error, OverflowError):
            position += 8
        self._take(position - self.position)

    def tensor(self) -> tuple[str, tuple[int, ...], int, int]:
        """The name, the shape, the type and the offset. The file has the innermost size first."""
        name, (rank,) = self.text(), self.numbers("I")
        if rank > _MOST_AXES:
            raise self.damaged(f"the tensor {name!r} has {rank:,} axes, and GGUF allows 4")
        check_shape(name, shape := self.numbers("q", rank)[::-1])
        return name, shape, self.numbers("I")[0], self.numbers("Q")[0]
