"""Parses types: tensors with their bounds, tuples, quantised and other dialects' types."""

from __future__ import annotations

import re

from msgspec.structs import replace

from tracer.wire.mlir.scanner import Scanner, token
from tracer.wire.mlir.syntax import MlirError, Quantized, Signature, Type

TYPE_START = re.compile(
    r"(?:tensor|tuple|complex|memref|vector)\s*<|!|"
    r"(?:[su]?i\d+|b?f\d+(?:E\w+)?|tf32|index|none)\b(?!\.)"
)

_LONGEST_INNER_TYPES = 10_000  # characters; each level of wrapping scans them again
_PLAIN_TENSOR = token(r"(tensor<[\w?*]+(?:<\w+>)?>)")
_SHAPED = token(r"(?:tensor|memref|vector)\s*<\s*((?:(?:\d{1,19}|[?*])\s*x\s*)*)")
_NAME = token(r"(!?[A-Za-z_][\w$.]*)")
_ALIAS = re.compile(r"#[\w$.]+")
_BOUNDS = re.compile(r"bounds\s*(?:<|=\s*\[)([^\]>]*)")
_QUANTIZED = re.compile(
    r"\s*(\w+)\s*(?:<[^>]*>)?\s*:\s*\w+\s*(?::\s*(\d+|\{[^}]*\}))?\s*,?(.*)", re.S
)
_SCALE = re.compile(r"([-+]?\d[\d.]*(?:[eE][-+]?\d+)?)(?:\s*:\s*(-?\d+))?")


def parse_type(scanner: Scanner) -> Type:
    start = scanner.position
    plain = scanner.match(_PLAIN_TENSOR)
    if plain is None:
        return _any_type(scanner)
    known = scanner.types.get(plain[1])
    if known is None:
        scanner.position = start
        known = scanner.types[plain[1]] = _any_type(scanner)
    return known


def parse_types(scanner: Scanner) -> list[Type]:
    """One type, or several in parentheses. The attributes that results may carry are dropped."""
    if not scanner.take("("):
        return [parse_type(scanner)]
    types = []
    for _ in scanner.until(")"):
        types.append(parse_type(scanner))
        if scanner.peek() == "{":
            scanner.bracketed()
    return types


def parse_signature(scanner: Scanner) -> Signature:
    inputs = parse_types(scanner)
    scanner.expect("->")
    return Signature(inputs, parse_types(scanner))


def _any_type(scanner: Scanner) -> Type:
    start = scanner.position
    if shaped := scanner.match(_SHAPED):
        return _shaped(scanner, start, shaped[1])
    name = scanner.need(_NAME, "a type")[1]
    if scanner.peek() != "<":
        alias = scanner.aliases.get(name)
        return alias if isinstance(alias, Type) else Type(name)
    if name == "tuple":
        scanner.expect("<")
        return Type(name, None, members=tuple(parse_type(scanner) for _ in scanner.until(">")))
    body = scanner.bracketed()
    if name == "complex":
        return Type(f"complex<{body.strip()}>")
    if name == "!quant.uniform":
        return _quantized(body, start)
    return Type(name, None, members=_inner_types(body) if len(body) < _LONGEST_INNER_TYPES else ())


def _shaped(scanner: Scanner, start: int, dims: str) -> Type:
    sizes = dims.replace("x", " ").split()
    shape = None if "*" in sizes else tuple(None if size == "?" else int(size) for size in sizes)
    element = parse_type(scanner)
    if scanner.take(">"):
        return replace(element, shape=shape)
    if scanner.peek() != ",":
        raise scanner.error("'>'")
    scanner.position = scanner.text.index("<", start)
    body = _ALIAS.sub(lambda name: _alias_text(scanner, name[0]), scanner.bracketed())
    found = _BOUNDS.search(body)
    limits = [limit.strip() for limit in found[1].split(",")] if found else []
    bounds = tuple(int(limit) if limit.isdecimal() else None for limit in limits)
    return replace(element, shape=shape, bounds=bounds)


def _alias_text(scanner: Scanner, name: str) -> str:
    """What an alias in a tensor's encoding stands for, as text, if it states bounds."""
    value = scanner.aliases.get(name, name)
    value = value.get("bounds") if isinstance(value, dict) else value
    return f"bounds = {value}" if isinstance(value, list) else name


def _quantized(body: str, position: int) -> Type:
    found = _QUANTIZED.match(body)
    if found is None:
        raise MlirError("a quantised type lacks its storage or its expressed type", position)
    storage, axis, parameters = found.groups()
    storage = f"ui{storage[1:]}" if storage[0] == "u" and storage[1:].isdecimal() else storage
    if axis and not axis.isdecimal():  # scales per block, which one axis cannot describe
        return Type(storage)
    pairs = _SCALE.findall(parameters)
    scales = tuple(float(scale) for scale, _ in pairs)
    zero_points = tuple(int(zero or 0) for _, zero in pairs)
    return Type(storage, quantized=Quantized(scales, zero_points, int(axis) if axis else None))


def _inner_types(body: str) -> tuple[Type, ...]:
    """The types inside a future or a pointer."""
    inner, members = Scanner(body), []
    try:
        while inner.at(TYPE_START):
            members.append(parse_type(inner))
            inner.take(",")
    except MlirError:
        return ()
    return tuple(members)
