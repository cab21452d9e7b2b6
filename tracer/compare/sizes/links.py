"""Finds input sizes that follow from others, such as a mask that is as long as cache plus tokens.

A *link* is the simplest way to meet a requirement. Two sizes that must broadcast are taken to be
equal, and a size that must be at least a sum is taken to be that sum.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tracer import dims
from tracer.analyses.relations import without_common_factors
from tracer.analyses.sizes import input_symbols
from tracer.compare.sizes.requirements import names_in, substituted
from tracer.compare.steps.variables import variables
from tracer.dims import Dim, Expr, Symbol
from tracer.dims.expr import FloorDiv, Max, Min, as_expr, linear_in
from tracer.dims.substitution import all_atoms
from tracer.engine.record import Trace
from tracer.facts.scope import Relation
from tracer.ir.dtypes import FLOATS
from tracer.meanings.movement import Concat
from tracer.steps.finding import Requirement

_MOST_ROUNDS = 4  # one link can make another requirement simple enough to solve


class SymbolLinks:
    """Formulas for some symbols in terms of the others, which stay *free*."""

    def __init__(self, names: Sequence[str]) -> None:
        """Of two linked names, the earlier one in `names` stays free."""
        self.values: dict[str, Dim] = {}  # each in terms of the free symbols
        self.sources: dict[str, Requirement] = {}  # the requirement behind each link
        self._ages = {name: age for age, name in enumerate(names)}

    def learn(self, needs: Iterable[Requirement], may_pin: bool = False) -> None:
        """Adds the links that some requirements suggest.

        With `may_pin`, a symbol may become a number.
        """
        left = list(needs)
        for _ in range(_MOST_ROUNDS):
            count = len(left)
            left = [need for need in left if not self._take(need, may_pin)]
            if len(left) == count:
                return

    def _take(self, need: Requirement, may_pin: bool) -> bool:
        for gap in _gaps(without_common_factors(substituted(need, self.values))):
            if solution := self._solved(gap, may_pin and need.relation is Relation.EQUAL):
                name, value = solution
                news = {name: value}
                self.values = {k: dims.substitute(v, news) for k, v in self.values.items()} | news
                self.sources[name] = need
                return True
        return False

    def _solved(self, gap: Dim, may_pin: bool) -> tuple[str, Dim] | None:
        """Solves `gap == 0` for the latest symbol that it can."""
        if isinstance(gap, int) or any(type(a) not in (Symbol, FloorDiv) for a in all_atoms(gap)):
            return None
        symbols = [atom for atom in gap.atoms() if atom in self._ages]
        for symbol in sorted(symbols, key=self._ages.__getitem__, reverse=True):
            parts = linear_in(gap, symbol)
            value = dims.exact_div(-parts[1], parts[0]) if parts else None
            if value is None or symbol in names_in(value) or dims.least(value) < 1:
                continue
            if may_pin or isinstance(value, Expr):
                return str(symbol), value
        return None


def _gaps(need: Requirement) -> Iterator[Dim]:
    """Expressions that would meet a requirement by being 0."""
    left, right = need.left, need.right
    if need.relation is Relation.AT_MOST:
        yield from [left - right] if is_sum(left) else ()
    elif need.relation is not Relation.DIVIDES:
        for one, other in ((left, right), (right, left)):
            atom = one.atom if isinstance(one, Expr) else None
            args = atom.args if atom and type(atom) in (Min, Max) else (one,)
            if len(args) == 1 or other not in args or is_sum(other):
                yield from (arg - other for arg in args if len(args) == 1 or isinstance(arg, Expr))


def is_sum(size: Dim) -> bool:
    """Whether a size is the sum of two input sizes, such as the lengths of a cache and of new
    tokens.
    """
    symbols = input_symbols(size) or []
    return len(symbols) == 2 and size == as_expr(symbols[0]) + as_expr(symbols[1])


def joined_lengths(trace: Trace) -> list[Dim]:
    """The sums of input sizes along which the model joins tensors."""
    if Concat not in trace.kinds():
        return []
    joins = (step for step in trace.steps() if isinstance(step.meaning, Concat))
    sizes = {size: None for step in joins for r in step.results for size in r.fact.shape or ()}
    return [size for size in sizes if is_sum(size)]


def cache_lengths(trace: Trace, links: Mapping[str, Dim]) -> list[str]:
    """The input sizes that a run adds to and returns, as it does a cache's length.

    They may be 0.
    """
    shapes = [[dims.substitute(n, links) for n in r.fact.shape or ()] for r in trace.main.inputs]
    ends = [*trace.main.outputs, *[one.left for one in variables(trace)]]
    grown = {tuple([dims.substitute(n, links) for n in r.fact.shape or ()]) for r in ends}
    found = {
        str(old): None
        for ours in grown
        for axis, new in enumerate(ours)
        if is_sum(new)
        for shape in shapes
        if len(shape) == len(ours) and str(old := shape[axis]) in names_in(new)
        if (*shape[:axis], new, *shape[axis + 1 :]) == ours
    }
    # The other term of the sum is the count of new tokens, which is a size of the first input.
    return [name for name in found if name not in names_in(*shapes[0])]


def mask_lengths(trace: Trace, links: SymbolLinks) -> Iterator[Requirement]:
    """The requirement that a decoder's mask covers the cache and the new tokens.

    A decoder that only indexes its mask states no such requirement. So the mask is found by its
    shape: a matrix of integers or booleans whose length no other input and no output has.
    """
    sums = {dims.substitute(size, links.values) for size in joined_lengths(trace)}
    if len(sums) != 1:
        return
    ends = [*trace.main.inputs, *trace.main.outputs]
    shapes = [[dims.substitute(n, links.values) for n in ref.fact.shape or ()] for ref in ends]
    names = [name for shape in shapes for name in names_in(*shape)]
    for ref, shape in zip(trace.main.inputs, shapes):
        is_mask = len(shape) == 2 and ref.fact.dtype not in FLOATS
        if is_mask and [names.count(name) for name in names_in(shape[1])] == [1]:
            yield Requirement(Relation.AT_MOST, min(sums, key=str), shape[1], "mask-length", None)
