"""safetensors: the length of a JSON header, the header, and the tensors end to end.

A large model has several such shards, and an index that names the shard of each tensor.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tracer.formats.faults import TruncatedFileError
from tracer.formats.json_text import parse_object
from tracer.formats.source import Bytes, Choices, Source
from tracer.formats.tensor_files import (
    Tensors,
    check_count,
    check_shape,
    model_of,
    read_parts,
    truncated_tensors,
)
from tracer.formats.usage import about_of
from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Notice

DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F4": "float4_e2m1fn",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
LARGEST_HEADER = 100_000_000  # as in the official loader
_WRITERS = {"pt": "PyTorch", "tf": "TensorFlow", "flax": "Flax", "mlx": "MLX", "np": "NumPy"}
_SHARD = re.compile(r"-0*(\d+)-of-0*(\d+)\.safetensors\Z")
_ENTRY = rb'"(?P<type>dtype)"'


class _Shard(NamedTuple):
    tensors: Tensors
    metadata: dict[str, Any]


def read(source: Source, choices: Choices) -> Model:
    files = WeightFiles(source, "shard")
    if source.data[7:8] == b"\0":  # the end of the header's length, where an index has text
        tensors, metadata = _shard(source.data, "the safetensors file")
        model = model_of("safetensors", "safetensors file", tensors, files)
        if (shard := _SHARD.search(source.name)) and shard[2] != "1":
            message = (
                f"this is shard {shard[1]} of {shard[2]}; give the index or the folder for all"
            )
            model.notices = [*model.notices, Notice("missing-weights", "note", message)]
            model.missing_files = ["the other shards"]
    else:
        model, metadata = _indexed(source, files)
    model.about = lambda: about_of([_WRITERS.get(str(metadata.get("format")))], {}, metadata)
    return model


def _indexed(source: Source, files: WeightFiles) -> tuple[Model, dict[str, Any]]:
    index = _parsed(source.data, "the safetensors index")
    places = index.get("weight_map")
    if not isinstance(places, dict) or not all(type(one) is str for one in places.values()):
        raise InputError("the safetensors index is damaged: its weight_map names no files")
    check_count(len(places))
    shards = read_parts(files, sorted({*places.values()}), _shard)
    tensors = [tensor for shard in shards.values() for tensor in shard.tensors]
    held = {(name, file) for file, shard in shards.items() for name, _ in shard.tensors}
    for name, file in places.items():
        if file in shards and (name, file) not in held:
            raise InputError(
                f"the index puts {name!r} in {file}, which lacks it: "
                "they are of two versions of the model, so download all again"
            )
    metadata = {key: text for shard in shards.values() for key, text in shard.metadata.items()}
    if isinstance(index.get("metadata"), dict):
        metadata |= index["metadata"]
    count = len(files.files)
    description = f"safetensors in {count:,} shard{'s' * (count != 1)}"
    return model_of("safetensors", description, tensors, files), metadata


def _parsed(data: Bytes, subject: str) -> dict[str, Any]:
    try:
        return parse_object(data, subject, _ENTRY)
    except TruncatedFileError:  # which counts ops
        raise InputError(f"{subject} stops within its JSON. Copy or download it again") from None


def _shard(data: Bytes | memoryview, subject: str) -> _Shard:
    length = int.from_bytes(data[:8], "little")
    if length > LARGEST_HEADER:
        raise InputError(
            f"{subject} states a header of {length:,} bytes, and the limit is {LARGEST_HEADER:,}"
        )
    if len(data) < 8 + length:
        raise truncated_tensors(subject, len(data), 8 + length)
    header = _parsed(bytes(data[8 : 8 + length]), f"the header of {subject}")
    metadata, body = header.pop("__metadata__", None), memoryview(data)[8 + length :]
    check_count(len(header))
    entries = [(name, *_entry(name, entry, body)) for name, entry in header.items()]
    reached = 0
    for name, _, start, end in sorted(entries, key=lambda entry: entry[2:]):
        if start != reached:
            fault = "overlaps another" if start < reached else "follows a gap"
            raise InputError(f"{subject} is damaged: the tensor {name!r} {fault}")
        reached = end
    if reached > len(body):
        ends = [8 + length + entry[3] for entry in entries]
        raise truncated_tensors(subject, len(data), max(ends), ends)
    if reached < len(body):  # the official loader refuses this, and gaps too
        raise InputError(f"{subject} is damaged: {len(body) - reached:,} bytes follow its tensors")
    tensors = [(name, constant) for name, constant, _, _ in entries]
    return _Shard(tensors, metadata if isinstance(metadata, dict) else {})


def _entry(name: str, entry: object, body: memoryview) -> tuple[Constant, int, int]:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            check_shape(name, shape)
        case _:
            raise InputError(f"the tensor {name!r} lacks its dtype, shape or data_offsets")
    if code not in DTYPES:  # of a later release
        unknown = Absent(f"the values of the unknown type {code}")
        return (
            Constant("unknown", tuple(shape), unknown, file_bytes=max(end - start, 0)),
            start,
            end,
        )
    constant = Constant(DTYPES[code], tuple(shape), body[start:end])
    if constant.byte_count != end - start:
        raise InputError(
            f"the tensor {name!r} has {end - start:,} bytes, and {constant.dtype} {shape} "
            f"needs {constant.byte_count:,}"
        )
    return constant, start, end
