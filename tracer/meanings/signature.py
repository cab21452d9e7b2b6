"""The notation for the shapes of ops that have no meaning of their own.

    N, C, H, W; R, 4; [h, w] -> R, C, h, w; kept <= R

The operands come before the arrow and the results after it, separated by semicolons. A name gets
its size where it first stands alone, and is checked everywhere else. Any dim may be an expression.

    ()          a scalar              *           anything; as a result, an unknown rank
    _           any size              *batch      a run of axes ("..." is one too); one per operand
    [h, w]      an integer tensor that holds these values, such as [k] or [*shape]
    kept <= R   in a result: a size that depends on data, with its bound; `kept?` has none
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import inf

from msgspec import Struct

from tracer import dims
from tracer.dims import Cause, Dim
from tracer.dims.parsing import names_in, parse, split_dims
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope


class ShapePattern(Struct, frozen=True):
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


class SignatureBindings:
    """The sizes that the names of a signature stand for, at one op."""

    def __init__(self, scope: Scope, given: Mapping[str, Dim | Shape]) -> None:
        self.scope = scope
        self.sizes = {name: size for name, size in given.items() if not isinstance(size, tuple)}
        self.runs = {name: run for name, run in given.items() if isinstance(run, tuple)}
        self.lost: Cause | None = None
        self._pending: list[tuple[str, Dim, int, int | None]] = []  # text, size, operand, axis

    def match(self, pattern: ShapePattern, operand: Fact, place: int) -> None:
        """Binds the names that stand alone in a pattern, and keeps its other dims for later."""
        scope, wanted, run = self.scope, pattern.dims, pattern.run
        if wanted is None:
            return
        if operand.size is None if pattern.of_contents else operand.shape is None:
            self.lost = self.lost or operand.cause or scope.origin
            return
        found = scope.sizes(operand) if pattern.of_contents else scope.shape(operand)
        extra = len(found) - len(wanted)
        if extra < -1 if run is not None else extra:
            if pattern.of_contents:
                scope.fail_invalid(f"input {place} has {len(found)} values")
            scope.fail_rank(f"input {place}", found, len(wanted) - bool(run))
        axes = list(range(len(found)))
        if run is not None:
            name, sizes = wanted[run][1:], found[run : run + extra + 1]
            self.runs[name] = scope.same_shape(self.runs.get(name, sizes), sizes, f"input {place}")
            del axes[run : run + extra + 1]
            wanted = wanted[:run] + wanted[run + 1 :]
        for text, axis in zip(wanted, axes):
            if text.isidentifier() and text not in self.sizes and text not in self.runs:
                self.sizes |= {} if text == "_" else {text: found[axis]}
            else:
                shown_axis = None if pattern.of_contents else axis
                self._pending.append((text, found[axis], place, shown_axis))

    def check_pending(self) -> None:
        """Checks the dims that `match` kept, and solves a product that has one unbound name."""
        for text, size, operand, axis in self._pending:
            if text.isidentifier() and text not in self.runs:
                self.sizes[text] = self.scope.equal(
                    self.sizes[text], size, what=text, operand=operand, axis=axis
                )
                continue
            free = [name for name in names_in(text) if name not in self.sizes | self.runs]
            factors = [part.strip() for part in text.split("*")]
            if not free:
                self.scope.equal(self.value(text), size, what=text, operand=operand, axis=axis)
            elif len(free) == 1 and free[0] in factors and not set(text) & set("+-/%("):
                rest = "*".join(["1", *[part for part in factors if part != free[0]]])
                self.sizes[free[0]] = self.scope.divide(
                    size, self.value(rest), what=text, operand=operand, axis=axis
                )

    def value(self, text: str) -> Dim:
        return parse(text, self._lookup)

    def _lookup(self, name: str) -> Dim:
        if name in self.runs:
            return dims.product(self.runs[name])
        if name not in self.sizes:
            self.sizes[name] = self.scope.unknown(self.lost)
        return self.scope.knowledge.resolve(self.sizes[name])

    def shape(self, pattern: ShapePattern) -> Shape | None:
        """A result's shape, or None if its rank is not known."""
        if pattern.dims is None:
            return None
        shape: list[Dim] = []
        for text in pattern.dims:
            name, bounded, bound = (part.strip(" ?") for part in text.partition("<="))
            if text.startswith("*"):
                if text[1:] not in self.runs:
                    return None
                shape += self.runs[text[1:]]
            elif bounded or text.endswith("?"):
                if name not in self.sizes:
                    high = dims.maximum(self.value(bound), 0) if bounded else inf
                    self.sizes[name] = self.scope.data_size(name, high)
                shape.append(self.sizes[name])
            else:
                shape.append(self.value(text))
        return tuple([self.scope.count(size) for size in shape])
