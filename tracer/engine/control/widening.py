"""Finds shapes for a loop's carried values that hold in every iteration.

It starts from the shapes on entry and *widens* them: a size that changes becomes a symbol.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from tracer import dims
from tracer.dims import CauseKind, Dim, Expr
from tracer.dims.expr import as_expr
from tracer.dims.logic import positive_factors
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES, joined
from tracer.steps.scope import TraceScope


class LoopCarried:
    """The carried values. A dim that changes becomes a symbol, once. Its bound may drop."""

    def __init__(self, scope: TraceScope, entry: Sequence[Fact]) -> None:
        self.facts = list(entry)
        self.starts: dict[Dim, Dim] = {}  # each symbol's value on entry
        self.nexts: dict[Dim, Dim] = {}  # and after one more iteration, in the last pass
        self._scope = scope
        self._cause = scope.cause(CauseKind.JOIN)
        self._no_rank = scope.cause(CauseKind.UNTRACKED, "the rank differs between its iterations")
        self._age = len(scope.knowledge.symbols)

    def varies(self, dim: Dim) -> bool:
        """Whether a dim can differ from one iteration to the next."""
        return self._scope.knowledge.is_newer(dim, self._age)

    def widen(self, after: Sequence[Fact]) -> bool:
        """Covers the facts after one more iteration too. True if they were covered already."""
        self.nexts = {}
        refreshed = [self._scope.knowledge.refresh(fact) for fact in after]
        facts = [
            joined(old, self._outside(old, new), self._cover, self._no_rank)
            for old, new in zip(self.facts, refreshed)
        ]
        is_stable, self.facts = facts == self.facts, facts
        return is_stable

    def _outside(self, old: Fact, fact: Fact) -> Fact:
        """A list's items outlive their iteration, so they cannot be stated in its symbols."""
        held = fact.held
        if isinstance(held, Items) and held.element:
            element = held.element.mapped(lambda dim: VARIES if self.varies(dim) else dim)
            before = old.held.element if isinstance(old.held, Items) else None
            is_same = before and self._scope.knowledge.refresh(before) == element
            held = Items(held.length, before if is_same else element, held.each)
        elif isinstance(held, tuple) and isinstance(old.held, tuple) and len(held) == len(old.held):
            held = tuple(map(self._outside, old.held, held))
        return Fact(fact.dtype, fact.shape, fact.contents, fact.cause, held)

    def _cover(self, old: Dim, new: Dim, floor: float) -> Dim:
        """A dim that stands for both the old size and the new one."""
        low = max(floor, min(dims.least(old), dims.least(new)))
        if old in self.starts:
            if low == dims.least(old):
                self.nexts[old] = new
                return old
            start, low = self.starts[old], 0 if low >= 0 else -inf
        elif self._scope.knowledge.resolve(old) == new:
            return old
        else:
            start = old
        cause = dims.unknown_cause(start) or self._cause
        made = self._scope.unknown(cause if floor == 0 else self._cause, min(low, 1))
        self.starts[made] = start
        return made

    def strides(self) -> dict[Dim, Dim]:
        """The symbols that grow by the same amount in each iteration, with that amount."""
        growth = {one: after - one for one, after in self.nexts.items()}
        return {one: amount for one, amount in growth.items() if not self.varies(amount)}

    def passes(self, condition: Dim) -> Dim | None:
        """For how many iterations a condition holds; None unless its symbols step evenly."""
        counts = []
        strides = self.strides()
        for test in positive_factors(condition):
            margin = test.args[0]
            first = dims.substitute(margin, _by_name({s: self.starts[s] for s in strides}))
            drop = margin - dims.substitute(
                margin, _by_name({s: s + k for s, k in strides.items()})
            )
            is_linear = isinstance(margin, Expr) and not any(
                atom.args and self.varies(as_expr(atom)) for atom in margin.atoms()
            )
            if not is_linear or self.varies(first) or self.varies(drop) or dims.least(drop) < 1:
                return None
            counts.append(dims.maximum(dims.ceil_div(first, drop), 0))
        return dims.minimum(*counts) if counts else None

    def _peak(self, one: Dim, after: Dim, strides: dict[Dim, Dim], trips: Dim) -> Dim | None:
        """For a running maximum of a rising size, that size in the last iteration.

        A list that is written at the loop's counter, and grows to fit, has such a length.
        """
        if (low := dims.least(one)) < 0:
            return None
        rising = dims.substitute(after, _by_name({one: int(low)}))
        later = dims.substitute(rising, _by_name({s: s + k for s, k in strides.items()}))
        ends = {s: self.starts[s] + k * (trips - 1) for s, k in strides.items()}
        first = dims.substitute(rising, _by_name({s: self.starts[s] for s in strides}))
        is_running = after == dims.maximum(one, rising) and dims.least(later - rising) >= 0
        if not is_running or self.varies(first):
            return None
        return dims.substitute(rising, _by_name(ends))

    def finals(self, trips: Dim) -> list[Fact]:
        """The facts after `trips` iterations."""
        strides, ends = self.strides(), {}
        for one, after in self.nexts.items():
            start = self.starts[one]
            if one in strides:
                ends[one] = start + strides[one] * trips
            elif (peak := self._peak(one, after, strides, trips)) is not None:
                ends[one] = dims.select(dims.positive(trips), dims.maximum(start, peak), start)
            elif not self.varies(after) and (dims.least(trips) > 0 or _by_inputs(trips)):
                ends[one] = dims.select(dims.positive(trips), after, start)
            else:
                cause = dims.unknown_cause(after) or dims.unknown_cause(one) or self._cause
                ends[one] = self._scope.unknown(cause, dims.least(one))
        return [fact.mapped(lambda dim: ends.get(dim, dim)) for fact in self.facts]


def _by_name(values: dict[Dim, Dim]) -> dict[str, Dim]:
    return {name: value for one, value in values.items() for name in dims.symbols(one)}


def _by_inputs(dim: Dim) -> bool:
    return all(one.cause.kind is CauseKind.INPUT for one in dims.symbols(dim))
