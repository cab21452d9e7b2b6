"""The notation for the shapes of ops that have no meaning of their own.

    N, C, H, W; R, 4; [h, w] -> R, C, h, w; kept <= R

Semicolons part the tensors. A name is bound where it first stands alone and checked everywhere
else; any dim may be an expression.

    ()          a scalar              *           anything; as a result, an unknown rank
    _           any size              *batch      a run of axes ("..." is one too); one per operand
    [h, w]      an integer tensor that holds these values, such as [k] or [*shape]
    kept <= R   in a result: a size that depends on data, with its bound; `kept?` has none
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from tracer.dims.parsing import split_dims


@dataclass(frozen=True, slots=True)
class ShapePattern:
    """One tensor of a signature. With `of_contents`, `dims` are its values and not its shape."""

    dims: tuple[str, ...] | None  # None: anything
    of_contents: bool = False

    @property
    def run(self) -> int | None:
        """The index of the `*name` entry among the dims, if there is one."""
        return next((i for i, dim in enumerate(self.dims or ()) if dim.startswith("*")), None)


@cache
def patterns(signature: str) -> tuple[tuple[ShapePattern, ...], tuple[ShapePattern, ...]]:
    """Parses a signature into the operands' patterns and the results' patterns."""
    operands, _, results = signature.replace("...", "*rest").partition("->")
    return _side(operands), _side(results)


def _side(text: str) -> tuple[ShapePattern, ...]:
    return tuple([_pattern(part.strip()) for part in text.split(";")]) if text.strip() else ()


def _pattern(text: str) -> ShapePattern:
    if text == "*":
        return ShapePattern(None)
    if text == "()":
        return ShapePattern(())
    return ShapePattern(tuple(split_dims(text.strip("[]"))), text.startswith("["))
