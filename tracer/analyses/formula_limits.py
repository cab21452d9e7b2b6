"""The input sizes up to which the traced formulas are exact.

A model may compute a size in float32 or int32. At a large size that rounds or overflows, and the
true size is no longer what the formula gives. A trace assumes that no size and no tensor's element
count is above MOST_ELEMENTS, so a limit that follows from this assumption is left out.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property

from tracer import dims
from tracer.dims import CauseKind, Dim, Expr, Symbol, greatest, least
from tracer.dims.bounds import product_range
from tracer.dims.expr import as_expr
from tracer.dims.substitution import narrowed
from tracer.engine.record import Trace
from tracer.facts.fact import Limit

MOST_ELEMENTS = 2_000_000_000  # leaves room below 2**31 for padding and rounding up
_MOST_COMPARED = 4  # of the largest tensors, which a limit on several symbols is tried against


def formula_limits(trace: Trace) -> list[Limit]:
    """The tightest limit on each symbol, and then the limits on several symbols together."""
    tensors = _TracedShapes(trace)
    highs: dict[Symbol, int] = {}
    others = []
    for size, most in trace.knowledge.limits.items():
        if dims.unknown_cause(size) or _holds(Limit(size, most), highs):
            continue
        limit = Limit(trace.knowledge.resolve(size), most)
        if _holds(limit, highs) or (size in tensors.axes and most >= MOST_ELEMENTS):
            continue
        if isinstance(limit.size, int):  # the model pins the size, beyond the limit
            limit = Limit(size, most)
        symbols = set(dims.symbols(limit.size))
        if not all(one.cause.kind is CauseKind.INPUT or one in tensors.symbols for one in symbols):
            continue  # no shape depends on it
        if len(symbols) == 1 and (high := _highest(limit, one := symbols.pop())) is not None:
            highs[one] = min(high, highs.get(one, high))
        else:
            others.append(limit)
    own = [
        Limit(as_expr(one), high) for one, high in highs.items() if tensors.allow_above(one, high)
    ]
    others = [one for one in others if not _holds(one, highs) and not tensors.imply(one)]
    return own + _tightest(others)


def _holds(limit: Limit, highs: Mapping[Symbol, int]) -> bool:
    """Whether a limit is met while each symbol is at most its entry in `highs`."""
    if greatest(limit.size) <= limit.most:
        return True
    bounded = {
        str(one): narrowed(one, -MOST_ELEMENTS, max(highs.get(one, MOST_ELEMENTS), one.low))
        for one in dims.symbols(limit.size)
    }
    size = dims.substitute(limit.size, bounded)
    ranges = ((least(factor), greatest(factor)) for factor in dims.factored(size))
    return greatest(size) <= limit.most or product_range(*ranges)[1] <= limit.most


def _highest(limit: Limit, symbol: Symbol) -> int | None:
    """The largest size that meets a limit on one symbol; None if no size does."""
    sizes = range(int(max(symbol.low, 0)), MOST_ELEMENTS + 1)
    count = bisect_left(sizes, True, key=lambda size: not _holds(limit, {symbol: size}))
    return sizes[count - 1] if count else None


def _tightest(limits: Iterable[Limit]) -> list[Limit]:
    """The limits without those that another one implies."""

    def implies(one: Limit, other: Limit) -> bool:
        if one.most <= 0 or other.most <= 0:
            return dims.at_most(other.size - other.most, one.size - one.most)
        return dims.at_most(other.size * one.most, one.size * other.most)

    kept: list[Limit] = []
    for limit in limits:
        if not any(implies(one, limit) for one in kept):
            kept = [*[one for one in kept if not implies(limit, one)], limit]
    return kept


class _TracedShapes:
    """All the shapes of a trace. Few traces need them, so they are gathered on first use."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @cached_property
    def _shapes(self) -> list[tuple[Dim, ...]]:
        refs = [ref for visit in self._trace.visits() for ref in visit.outputs if ref]
        by_id = {id(ref.fact.shape): ref.fact.shape for ref in (*self._trace.main.inputs, *refs)}
        return list(dict.fromkeys(filter(None, by_id.values())))

    @cached_property
    def axes(self) -> set[Dim]:
        return {size for shape in self._shapes for size in shape}

    @cached_property
    def symbols(self) -> set[Symbol]:
        return {one for size in self.axes for one in dims.symbols(size)}

    @cached_property
    def _counts(self) -> list[Expr]:
        """The element counts that are formulas, the fastest-growing first."""
        counts = (self._trace.knowledge.resolve(dims.product(shape)) for shape in self._shapes)
        stated = [one for one in counts if isinstance(one, Expr) and not dims.unknown_cause(one)]

        def at_large_sizes(count: Expr) -> float:
            return least(dims.substitute(count, dict.fromkeys(dims.symbols(count), 1 << 16)))

        return sorted(dict.fromkeys(stated), key=at_large_sizes, reverse=True)

    def allow_above(self, symbol: Symbol, high: int) -> bool:
        """Whether a symbol can be above `high` while no tensor is above MOST_ELEMENTS."""
        if high >= symbol.high:
            return False
        beyond = {str(symbol): narrowed(symbol, high + 1, symbol.high)}
        return all(least(dims.substitute(n, beyond)) <= MOST_ELEMENTS for n in self._counts)

    def imply(self, limit: Limit) -> bool:
        """Whether the limit follows from some tensor having at most MOST_ELEMENTS."""
        slack, symbols = limit.most // 16, set(dims.symbols(limit.size))
        counts = [count for count in self._counts if symbols <= set(dims.symbols(count))]
        multiples = (count for count in counts if dims.exact_div(count, limit.size) is not None)
        return limit.most > 0 and any(
            dims.at_most((limit.size - slack) * MOST_ELEMENTS, count * (limit.most - slack))
            for some in (counts[:_MOST_COMPARED], multiples)
            for count in some
        )
