"""The long tail: ops with no meaning of their own. A rule may give one its values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

from tracer import dims
from tracer.dims import Cause, CauseKind, Dim
from tracer.dims.parsing import names_in, parse
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.signature import ShapePattern, patterns


@dataclass(slots=True, eq=False, repr=False)
class ShapeOnly(Meaning):
    """`signature` is in the notation of tracer.meanings.signature."""

    name: str  # the same in every format for the same op: "lstm", "nms", "roi_align"
    signature: str
    dtypes: Sequence[str | int | None] = (0,)  # a name or an operand's index; the last repeats
    sizes: Mapping[str, Dim | Shape] = field(default_factory=dict)  # names that attributes bind
    left_out: Sequence[int] = ()  # places in the signature of optional operands not given
    attributes: Mapping[str, Any] = field(default_factory=dict)  # all that affects its values
    random: bool = False
    # Multiply-accumulates in the signature's names, where a run is its product; "?" if not known.
    cost: str = "0"
    values: Callable[..., Any] | None = None  # with NumPy, from the operands that are given

    @property
    def varies(self) -> bool:
        return self.random

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        names, placed = self._bound(scope, operands)
        results = []
        for index, pattern in enumerate(patterns(self.signature)[1]):
            dtype = self.dtypes[min(index, len(self.dtypes) - 1)]
            if isinstance(dtype, int):
                dtype = placed[dtype].dtype if dtype in placed else None
            shape = names.shape(pattern)
            cause = None if shape is not None else names.lost or scope.cause(CauseKind.DATA)
            results.append(Fact(dtype, shape, None, cause))
        return results

    def _bound(
        self, scope: Scope, operands: Sequence[Fact]
    ) -> tuple[_SignatureBindings, dict[int, Fact]]:
        wanted = patterns(self.signature)[0]
        places = [i for i in range(len(operands) + len(self.left_out)) if i not in self.left_out]
        placed = dict(zip(places, operands))
        names = _SignatureBindings(scope, self.sizes)
        for place, operand in placed.items():
            if place < len(wanted):
                names.match(wanted[place], operand, place)
        names.settle()
        return names, placed

    @property
    def has_values(self) -> bool:
        return self.values is not None and not self.random

    def compute(self, result: Fact, /, *operands: Array) -> Any:
        return called(self.values, operands)

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        return 0 if self.cost in ("0", "?") else self._bound(Scope(), operands)[0].value(self.cost)


def called(values: Callable[..., Any] | None, operands: Sequence[Any]) -> Any:
    """No shape rule counts the operands, so a broken file can get here with too few or many."""
    from inspect import signature

    assert values
    try:
        signature(values).bind(*operands)
    except TypeError as error:
        raise ValueError("the op has the wrong number of operands") from error
    return values(*operands)


class _SignatureBindings:
    """What the names of a signature stand for, at one op."""

    def __init__(self, scope: Scope, given: Mapping[str, Dim | Shape]) -> None:
        self.scope = scope
        self.sizes = {name: size for name, size in given.items() if not isinstance(size, tuple)}
        self.runs = {name: run for name, run in given.items() if isinstance(run, tuple)}
        self.lost: Cause | None = None
        self._pending: list[tuple[str, Dim, int, int | None]] = []  # text, size, operand, axis

    def match(self, pattern: ShapePattern, operand: Fact, place: int) -> None:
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

    def settle(self) -> None:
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


@dataclass(slots=True, eq=False, repr=False)
class Stated(Meaning):
    """Results whose facts the lowering knows by other means, such as those of a custom call."""

    name: str
    facts: Sequence[Fact]
    values: Callable[..., Any] | None = None  # with NumPy; without it, they may be anything
    hides_work: bool = False  # it runs a program that the trace cannot see, at a cost not known
    shows_operands: bool = False  # its results hold them, so other operands give other results

    @property
    def varies(self) -> bool:
        return self.values is None

    def infer(self, scope: Scope, /, *operands: Fact) -> Sequence[Fact]:
        return self.facts

    @property
    def has_values(self) -> bool:
        return self.values is not None

    def compute(self, result: Fact, /, *operands: Array) -> Any:
        return called(self.values, operands)


@dataclass(slots=True, eq=False, repr=False)
class Opaque(Meaning):
    """In a step graph, stands for a native op that has no rule, or whose rule could not finish."""

    @property
    def varies(self) -> bool:
        return True
