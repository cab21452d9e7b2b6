"""The symbols of one trace, and what its requirements have shown about them.

All that is learned is a substitution: a symbol by a number, by another symbol, or by itself
within tighter bounds.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import TypeAlias

from tracer.dims import (
    Cause,
    CauseKind,
    Dim,
    Expr,
    Symbol,
    exact_div,
    greatest,
    least,
    substitute,
    symbol,
    symbols,
    unknown_cause,
)
from tracer.dims.expr import Max, Min, as_expr, linear_in
from tracer.dims.substitution import all_atoms, implied_bounds
from tracer.facts.fact import Fact

Checkpoint: TypeAlias = tuple[int, int, dict[str, int]]


class Knowledge:
    """The symbols, and what each has been learned to be."""

    def __init__(self) -> None:
        self.symbols: dict[str, Expr] = {}  # each as it was made
        self.learned: dict[str, Dim] = {}
        self.limits: dict[Dim, int] = {}  # the most that a size can be, for the formulas to hold
        self.version = 0  # changes whenever `learned` does
        self._history: list[tuple[str, Dim | None]] = []  # each change, with the value before it
        self._mentions: dict[str, set[str]] = {}  # for each atom, the names whose values had it
        self._age: dict[str, int] = {}
        self._counts: dict[str, int] = {}
        self._resolved: dict[Expr, Dim] = {}

    def new(self, stem: str, cause: Cause, low: float, high: float | Expr = inf) -> Dim:
        """A symbol that is unique in this trace, named `stem` or `stem` with a number."""
        if not isinstance(high, Expr) and high <= low:
            return int(high)
        name = stem
        while name in self.symbols:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._counts[stem]}"
        self._age[name] = len(self.symbols)
        made = self.symbols[name] = symbol(name, cause, low, high)
        return made

    def unlearned(self) -> Knowledge:
        """A copy that knows the same symbols, and has learned nothing."""
        copy = Knowledge()
        copy.symbols, copy._age = dict(self.symbols), dict(self._age)
        copy._counts = dict(self._counts)
        return copy

    def made(self) -> Iterator[Symbol]:
        """Every symbol as it was made, oldest first."""
        return (one for dim in self.symbols.values() for one in symbols(dim))

    def forget(self) -> None:
        self.learned, self._history, self._mentions = {}, [], {}
        self._changed()

    def is_newer(self, dim: Dim, age: int) -> bool:
        """Whether `dim` has a symbol that was made after the first `age` symbols."""
        return any(self._age.get(one, age) >= age for one in symbols(dim))

    def resolve(self, dim: Dim) -> Dim:
        """The dim with all that has been learned put in."""
        if isinstance(dim, int) or not self.learned:
            return dim
        if (known := self._resolved.get(dim)) is None:
            known = self._resolved[dim] = substitute(dim, self.learned)
        return known

    def refresh(self, fact: Fact) -> Fact:
        """The fact with all that has been learned since it was made."""
        if not self.learned:
            return fact
        # Neither None nor a stand-in's hidden floats (engine/stand_ins.py) can change.
        if type(fact.contents) is not tuple and fact.held is None:
            resolved = self._resolved
            for dim in fact.shape or ():
                if type(dim) is Expr and resolved.get(dim) is not dim:
                    break
            else:
                return fact
        return fact.mapped(self.resolve)

    def learn_nonnegative(self, slack: Dim) -> None:
        self.learn(implied_bounds(self.resolve(slack)))

    def learn_zero(self, gap: Dim) -> None:
        """Learns that `gap` is 0, by solving for one of its symbols where that is possible."""
        if isinstance(gap, int):
            return
        for atom in dict.fromkeys(gap.atoms()):
            while atom.low >= 1 and isinstance(rest := exact_div(gap, as_expr(atom)), Expr):
                gap = rest
        candidates = [atom for atom in gap.atoms() if isinstance(atom, Symbol)]
        for one in sorted(candidates, key=self._replacement_order, reverse=True):
            if (value := _solved(gap, one)) is not None:
                self.learn({one: value})
                if least(value) < one.low:
                    self.learn_nonnegative(value - int(one.low))
                if greatest(value) > one.high:
                    self.learn_nonnegative(int(one.high) - value)
                return
        for atom in gap.atoms():
            # min(a, b) == a says which side wins, where no bound on a single symbol could.
            for arg in atom.args if type(atom) in (Min, Max) else ():
                if isinstance(arg, Expr) and gap in (as_expr(atom) - arg, arg - as_expr(atom)):
                    self.learn_nonnegative(gap)
                    self.learn_nonnegative(-gap)
                    self.learn({atom: self.resolve(arg)})
                    return
        self.learn_nonnegative(gap)
        self.learn_nonnegative(-gap)

    def learn(self, news: dict[str, Dim]) -> None:
        """Records new values for some atoms, and updates only the values that mention them."""
        if not news:
            return
        learned = self.learned
        stale = {name for atom in news for name in self._mentions.get(atom, ()) if name in learned}
        updates = {name: substitute(learned[name], news) for name in stale} | news
        for name, value in updates.items():
            self._history.append((name, learned.get(name)))
            learned[name] = value
            for atom in all_atoms(value):
                self._mentions.setdefault(atom, set()).add(name)
        self._changed()

    def mark(self) -> int:
        """The present, for `rewind`."""
        return len(self._history)

    def rewind(self, mark: int) -> None:
        """Forgets what was learned since. Narrowed symbols that live on get their bounds back."""
        if len(self._history) > mark:
            self._changed()
        while len(self._history) > mark:
            name, earlier = self._history.pop()
            if earlier is None and name not in self.symbols:
                del self.learned[name]
            else:
                self.learned[name] = self.symbols[name] if earlier is None else earlier

    def checkpoint(self) -> Checkpoint:
        return len(self._history), len(self.symbols), dict(self._counts)

    def restore(self, checkpoint: Checkpoint) -> None:
        """As `rewind`, and the symbols that were made since are gone too."""
        mark, count, counts = checkpoint
        while len(self.symbols) > count:
            name, _ = self.symbols.popitem()
            del self._age[name]
            self.learned.pop(name, None)
        self._counts = dict(counts)
        while len(self._history) > mark:
            name, earlier = self._history.pop()
            self.learned.pop(name, None)
            self.learned.update({} if earlier is None else {name: earlier})
        self._changed()

    def _changed(self) -> None:
        self.version += 1
        self._resolved = {}

    def _replacement_order(self, one: Symbol) -> tuple[bool, bool, int]:
        """A sort key. The symbol that tells the user least is the first to be replaced."""
        return not one.cause.named, one.cause.kind is not CauseKind.INPUT, self._age.get(one, 0)


def _solved(gap: Expr, one: Symbol) -> Dim | None:
    """The value of a symbol for which `gap` is 0, if it is a better way to say that symbol."""
    parts = linear_in(gap, one)
    if parts is None or not isinstance(parts[0], int):
        return None
    value = exact_div(-parts[1], parts[0])
    if not isinstance(value, Expr):
        return value
    if one in symbols(value) or (one.cause.named and unknown_cause(value)):
        return None
    if one.cause.kind is CauseKind.INPUT:
        other = value.atom
        return value if isinstance(other, Symbol) and other.cause.kind is CauseKind.INPUT else None
    return value
