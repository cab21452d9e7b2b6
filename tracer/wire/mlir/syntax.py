"""The syntax tree of MLIR text. A value is only a name here, and a weight is not yet decoded."""

from __future__ import annotations

import mmap
from typing import Any

from msgspec import Struct, field

from tracer.wire.paging import count


class MlirError(ValueError):
    """The text is not MLIR at `position`."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class LimitError(Exception):
    """The text is MLIR, but expands past a limit. No part of it is worth searching further."""


class Quantized(Struct, frozen=True):
    """The parameters of a `!quant.uniform` type."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None


class Type(Struct, frozen=True, eq=False):
    element: str  # "f32", "complex<f32>", "tuple", "!stablehlo.token"; storage if quantised
    shape: tuple[int | None, ...] | None = ()
    bounds: tuple[int | None, ...] = ()
    members: tuple[Type, ...] = ()  # of a tuple, or the types that a dialect's type wraps
    quantized: Quantized | None = None


class Signature(Struct, frozen=True):
    """A function type."""

    inputs: list[Type]
    results: list[Type]


class TextSpan(Struct, frozen=True):
    """A part of the text, which is not copied until it is needed."""

    text: str | bytes | mmap.mmap  # bytes for a weight, which stays in the file
    start: int
    end: int

    __repr__ = object.__repr__
    is_hexadecimal: bool = False  # noted for a weight, so that nobody need touch its pages

    def read(self) -> str:
        part = self.text[self.start : self.end]
        return part if isinstance(part, str) else part.decode(errors="replace")

    def count(self, character: str) -> int:
        if isinstance(self.text, str):
            return self.text.count(character, self.start, self.end)
        return count(self.text, character.encode(), self.start, self.end)

    def line_at(self, position: int) -> int:
        return TextSpan(self.text, 0, position).read().count("\n") + 1


class Dense(Struct, frozen=True):
    """An attribute that holds a tensor, such as `dense<[1, 2]> : tensor<2xi32>`."""

    kind: str  # "dense", "dense_resource", "sparse" or "opaque"
    body: TextSpan
    type: Type


class MlirBlock(Struct):
    label: str = ""
    arguments: list[tuple[str, Type]] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


class Operation(Struct, eq=False):
    """An op in the generic or the short form. The parts of a short form are sorted by syntax."""

    name: str
    position: int
    results: list[tuple[str, int]]  # `%3:2` is ("%3", 2)
    operands: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # in braces; properties too
    clauses: dict[str, Any] = field(default_factory=dict)  # `dims = [0]`
    words: list[Any] = field(default_factory=list)  # whatever stands alone: `GE`, `@f`, `[0:2]`
    bindings: list[str] = field(default_factory=list)  # the left sides of `(%x = %0)`
    types: list[Type] = field(default_factory=list)  # after the colon
    result_types: list[Type] | None = None  # after the arrow, if there is one
    regions: list[list[MlirBlock]] = field(default_factory=list)
    successors: list[tuple[str, list[str]]] = field(default_factory=list)
    location: str | None = None  # the text inside `loc(...)`
    # An earlier op that differs only in its values, its location and a constant's elements.
    original: Operation | None = None


class MlirModule(Struct):
    operations: list[Operation]  # one `module` op, or functions that stand in none
    span: TextSpan
    locations: dict[str, str]  # by alias
    resources: dict[str, TextSpan]  # hexadecimal blobs, by name
