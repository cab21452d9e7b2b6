"""Decodes numbers, and the elements of `dense<...>`."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

from tracer.wire.mlir.scanner import STRING, unquoted
from tracer.wire.mlir.syntax import MlirError

_LITERAL = re.compile(r"[^\s,\[\]()]+")
_STRING = re.compile(STRING)
_WIDTH = re.compile(r"\d{1,8}")
_FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}


def width(element: str) -> int:
    """The bits of one element."""
    digits = _WIDTH.search(element)
    return (int(digits[0]) if digits else 64) * (2 if element.startswith("complex") else 1)


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf", "tf"))


def number(literal: str, element: str) -> Any:
    if literal in ("true", "false"):
        return literal == "true"
    if is_float(element):
        return _from_bits(int(literal, 16), element) if "x" in literal else float(literal)
    value = int(literal, 16 if "x" in literal else 10)
    return bool(value) if element == "i1" else value


def _from_bits(bits: int, element: str) -> float:
    """Floats that decimals cannot spell, the infinities for instance, are written as bits."""
    if element == "bf16":
        bits, element = bits << 16, "f32"
    elif element == "f8E5M2":
        bits, element = bits << 8, "f16"
    code = _FLOAT_CODES.get(element)
    if code is None:
        return math.nan
    size = struct.calcsize(code)
    value: float = struct.unpack(code, (bits % 256**size).to_bytes(size, "little"))[0]
    return value


def decode_dense(body: str, element: str, count: int) -> bytes | list[Any]:
    """The elements as little-endian bytes or a flat list. A list of one element is a splat."""
    body = body.strip()
    try:
        if body.startswith('"0x') and not element.startswith("!"):
            return decode_bytes(bytes.fromhex(body[3:-1]), element, count)
        elements = _literals(body, element)
    except ValueError as error:
        raise MlirError(f"a constant of type {element} holds something else") from error
    if len(elements) not in (1, count):
        raise MlirError(f"a constant has {len(elements)} elements, and its type says {count}")
    return elements


def _literals(body: str, element: str) -> list[Any]:
    if element.startswith("!") and '"' in body:
        return [unquoted(literal).encode() for literal in _STRING.findall(body)]
    literals = _LITERAL.findall(body)
    if element.startswith("complex"):
        parts = [number(literal, element[8:-1]) for literal in literals]
        return [complex(*pair) for pair in zip(parts[::2], parts[1::2])]
    if is_float(element) and "x" not in body:  # decimals, as nearly always
        return list(map(float, literals))
    numbers = [number(literal, element) for literal in literals]
    return numbers if is_float(element) or element == "i1" else _in_type_range(numbers, element)


def _in_type_range(numbers: list[int], element: str) -> list[int]:
    """A signless integer may be written unsigned: 255 is an i8's -1."""
    half = 1 << min(max(width(element), 1), 64) - 1
    low = 0 if element.startswith("u") else -half
    if numbers and not low <= min(numbers) <= max(numbers) < 2 * half:
        raise ValueError("out of range")
    return [(value - low) % (2 * half) + low for value in numbers]


def decode_bytes(data: bytes, element: str, count: int) -> bytes | list[Any]:
    """As `decode_dense`, for bytes in MLIR's own layout."""
    bits = width(element)
    if bits == 1 and len(data) != count:  # older versions of MLIR pack eight to a byte
        if data in (b"\0", b"\1", b"\xff") and count > 8:
            return [data != b"\0"]
        return bytes(byte >> shift & 1 for byte in data for shift in range(8))[:count]
    if 1 < bits < 8 and not is_float(element):  # a byte for each element
        half = 0 if element.startswith("u") else 1 << bits - 1
        return [(byte + half) % (1 << bits) - half for byte in data]
    if len(data) * 8 == bits and count > 1:
        return _splat(data, element)
    return data


def _splat(data: bytes, element: str) -> list[Any]:
    if element.startswith("complex"):
        half, part = len(data) // 2, element[8:-1]
        return [complex(_splat(data[:half], part)[0], _splat(data[half:], part)[0])]
    if is_float(element):
        return [_from_bits(int.from_bytes(data, "little"), element)]
    return [int.from_bytes(data, "little", signed=not element.startswith("u"))]
