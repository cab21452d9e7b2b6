"""Meanings for the many rare ops that have no meaning of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import field

from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.signature import SignatureBindings, patterns


class ShapeOnly(Meaning):
    """An op whose shapes follow from a signature, in the notation of tracer.meanings.signature.

    It has values only if its rule supplies a function for them.
    """

    name: str  # the same in every format for the same op: "lstm", "nms", "roi_align"
    signature: str
    # For each result: a dtype, or the index of the operand whose dtype it has. The last entry also
    # serves any further results.
    dtypes: Sequence[str | int | None] = (0,)
    # Values for some of the signature's names, usually from attributes.
    sizes: Mapping[str, Dim | Shape] = field(default_factory=dict)
    left_out: Sequence[int] = ()  # the signature's operands that this node leaves out
    attributes: Mapping[str, Any] = field(default_factory=dict)  # all that affect its values
    random: bool = False
    # The multiply-accumulates, as a formula in the signature's names. A run of axes stands for
    # their product. "?" if the cost is not known.
    cost: str = "0"
    values: Callable[..., Any] | None = None  # computes the results from the operands, with NumPy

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
    ) -> tuple[SignatureBindings, dict[int, Fact]]:
        wanted = patterns(self.signature)[0]
        places = [i for i in range(len(operands) + len(self.left_out)) if i not in self.left_out]
        placed = dict(zip(places, operands))
        names = SignatureBindings(scope, self.sizes)
        for place, operand in placed.items():
            if place < len(wanted):
                names.match(wanted[place], operand, place)
        names.check_pending()
        return names, placed

    @property
    def has_values(self) -> bool:
        return self.values is not None and not self.random

    def compute(self, result: Fact, /, *operands: Array) -> Any:
        return call_values(self.values, operands)

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        return 0 if self.cost in ("0", "?") else self._bound(Scope(), operands)[0].value(self.cost)


def call_values(values: Callable[..., Any] | None, operands: Sequence[Any]) -> Any:
    """Calls `values`, after checking the number of operands, which a broken file may get wrong."""
    from inspect import signature

    assert values
    try:
        signature(values).bind(*operands)
    except TypeError as error:
        raise ValueError("the op has the wrong number of operands") from error
    return values(*operands)


class Stated(Meaning):
    """An op whose results' facts the rule states outright, such as a custom call."""

    name: str
    facts: Sequence[Fact]
    # computes the results; without it, they may be anything
    values: Callable[..., Any] | None = None
    hides_work: bool = False  # it runs a program that the trace cannot see, so its cost is unknown
    shows_operands: bool = False  # its results contain its operands, so they differ if those do

    @property
    def varies(self) -> bool:
        return self.values is None

    def infer(self, scope: Scope, /, *operands: Fact) -> Sequence[Fact]:
        return self.facts

    @property
    def has_values(self) -> bool:
        return self.values is not None

    def compute(self, result: Fact, /, *operands: Array) -> Any:
        return call_values(self.values, operands)


class Opaque(Meaning):
    """In a step graph, stands for a native op that has no rule, or whose rule could not finish."""

    @property
    def varies(self) -> bool:
        return True
