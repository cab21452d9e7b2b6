"""The text of a .param file: a magic number, two counts, and a line for each layer."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from tracer.formats.faults import ReadableOps, truncated
from tracer.formats.ncnn.fields import fields_of
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice

_PARAMETER = re.compile(r'\s*(-?\d{1,6})=\s*("[^"]*"|\S+)')
_INTEGER = re.compile(r"[-+]?\d{1,18}")
_ARRAY = -23300  # the key of an array that starts with its length is this less the number
_HINTS, _FEATURE_MASK = 30, 31


class NcnnLayer(Struct):
    """One line. ncnn calls a tensor a blob, a layer's inputs its bottoms and its outputs tops."""

    type: str
    name: str
    bottoms: list[str]
    tops: list[str]
    parameters: dict[str, Any]  # shared by the layers whose lines end alike
    hints: list[int]  # the shapes of the tops, as ncnnoptimize stores them


class _Settings(NamedTuple):
    """What the NUMBER=VALUE pairs at the end of a line say."""

    parameters: dict[str, Any]
    hints: list[int]
    mistyped: list[str]  # float parameters that are written as integers


def parse(text: str, notices: list[Notice]) -> list[NcnnLayer]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()][1:]
    if not lines or not (counts := re.fullmatch(r"\s*(\d{1,9})\s+(\d{1,9})\s*", lines[0][1])):
        raise InputError("the second line of an ncnn .param file must count its layers and blobs")
    count, blobs = map(int, counts.groups())
    if len(lines) - 1 < count:
        extent = f"it states {count:,} layers and has {len(lines) - 1:,} (or its count is wrong)"
        last = lines[-1][1].split()[:2] if len(lines) > 1 else []
        raise truncated("the ncnn file", extent, ReadableOps(len(lines) - 1, *last))
    if "pnnx.Input" in text and any(line.split()[0] == "pnnx.Input" for _, line in lines):
        raise InputError(
            "this is pnnx's own .pnnx.param, which trace does not read: give the .ncnn.param that"
            " pnnx wrote beside it"
        )
    layers, settings_of = [], cache(_settings)
    for number, line in lines[1 : count + 1]:
        try:
            layers.append(_layer(line, settings_of, notices))
        except ValueError as error:
            hint = "; is the file truncated?" if number > text.count("\n") else ""
            raise InputError(f"line {number} is no ncnn layer: {error}{hint}") from None
    if extra := lines[count + 1 :]:
        message = f"the file states {count} layers, so ncnn ignores it from line {extra[0][0]} on"
        notices.append(Notice("miscounted", "warning", message))
    if (made := sum(len(layer.tops) for layer in layers)) > blobs:
        message = f"the file states {blobs} blobs and makes {made}, so ncnn cannot load it safely"
        notices.append(Notice("miscounted", "warning", message))
    return layers


def _layer(
    line: str, settings_of: Callable[[str, str], _Settings], notices: list[Notice]
) -> NcnnLayer:
    words = line.split()
    if len(words) < 4 or not (_is_count(words[2]) and _is_count(words[3])):
        raise ValueError("it must start with a type, a name, and counts of inputs and outputs")
    middle = 4 + int(words[2])
    end = middle + int(words[3])
    if len(words) < end:
        raise ValueError(f"it names {len(words) - 4} of its {end - 4} blobs")
    layer = NcnnLayer(words[0], words[1], words[4:middle], words[middle:end], {}, [])
    # pnnx leaves what it cannot convert under its own name: Tensor.reshape, aten::erfc.
    if "." in layer.type or "::" in layer.type:
        message = (
            f"{layer.name} is a {layer.type} that the converter could not turn into an ncnn layer,"
            " so ncnn cannot load the model without a custom layer of that name"
        )
        advice = "rewrite that op in the source model, and convert it again"
        notices.append(Notice("unconverted-op", "error", message, advice))
        return layer
    layer.parameters, layer.hints, mistyped = settings_of(layer.type, " ".join(words[end:]))
    for name in mistyped:
        message = (
            f"{layer.name} gives its {name} with no decimal point, and older versions of"
            " ncnn read an integer's bits as the float"
        )
        notices.append(Notice("mistyped-parameter", "warning", message))
    return layer


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 9


def _settings(layer_type: str, text: str) -> _Settings:
    parameters, hints, mistyped = {}, [], []
    fields, at = fields_of(layer_type), 0
    while at < len(text):
        if not (match := _PARAMETER.match(text, at)):
            raise ValueError(f"{text[at:].split()[0][:40]!r} is not NUMBER=VALUE")
        key, value, at = int(match[1]), _value(int(match[1]), match[2]), match.end()
        key = _ARRAY - key if key <= _ARRAY else key
        if key == _HINTS:
            hints = _typed(value, "[]", "its shape hint")
        elif key in fields:
            name, mark = fields[key]
            if mark == "[.]" and isinstance(value, list):
                value = list(map(_from_bits, value))
            parameters[name] = _typed(value, mark, f"its {name}")
            numbers = value if isinstance(value, list) else [value]
            if "." in mark and any(number and isinstance(number, int) for number in numbers):
                mistyped.append(name)
        elif key != _FEATURE_MASK:
            parameters[str(key)] = value
    return _Settings(parameters, hints, mistyped)


def _value(key: int, text: str) -> Any:
    if key <= _ARRAY:
        length, *elements = map(_number, text.rstrip(",").split(","))
        if length != len(elements):
            raise ValueError(f"an array states {length} elements and has {len(elements)}")
        return elements
    if text[0] == '"' or text[0].isalpha():
        return text.strip('"')
    return list(map(_number, text.rstrip(",").split(","))) if "," in text else _number(text)


def _number(text: str) -> int | float:
    if _is_count(text):
        return int(text)
    if _INTEGER.fullmatch(text):
        return max(-(2**31), min(int(text), 2**31 - 1))
    try:
        return float(text.removesuffix("f") if "." in text else text)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None


def _from_bits(number: int | float) -> int | float:
    """ncnnoptimize writes some float arrays, such as a YOLO mask, as their bits."""
    is_bits = isinstance(number, int) and abs(number) > 1 << 24
    return struct.unpack("<f", struct.pack("<i", number))[0] if is_bits else number


def _typed(value: Any, mark: str, what: str) -> Any:
    """The value as the type that `mark` stands for in fields.py. Raises ValueError."""
    if isinstance(value, str) != (mark == "$"):
        raise ValueError(f"{what} cannot be {value!r}")
    if mark.startswith("["):
        elements = value if isinstance(value, list) else [value]
        return [_typed(element, mark.strip("[]"), what) for element in elements]
    if isinstance(value, list):
        raise ValueError(f"{what} cannot be an array")
    if not mark and isinstance(value, float):
        raise ValueError(f"{what} must be an integer, not {value}")
    return float(value) if mark == "." else value
