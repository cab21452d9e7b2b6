"""Chooses test values for sizes that depend on data, such as the count of a NonZero."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from tracer import dims
from tracer.compare.conditions import UntestedCase
from tracer.compare.sizes.given import (
    GivenSizes,
    SizeSubstitution,
    counts,
    is_from_data,
    nearest_allowed,
    open_sizes,
)
from tracer.compare.thresholds import DATA_SIZES, ENDLESS_SIZE, LONGEST_DATA_SIZE
from tracer.dims import Dim, Expr
from tracer.dims.expr import Atom, Max, Min, Positive, as_expr
from tracer.dims.substitution import all_atoms
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.steps.record import Ref

_MOST_TESTS = 4  # the most comparisons with a size that get tests of their own


class DataSizes:
    """The sizes in two traces that data decides. It is false if there are none."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self._traces = traces
        self._open = [open_sizes(trace) for trace in traces]
        if self:
            self._open = [sizes | counts(trace) for sizes, trace in zip(self._open, traces)]

    def __bool__(self) -> bool:
        return any(self._open)

    def least(self) -> GivenSizes | None:
        """The traces at the first of the usual test sizes at which both models run."""
        return next(filter(None, map(self._at, DATA_SIZES)), None)

    def at_turning_points(self, tried: int) -> Iterator[GivenSizes]:
        """The traces at the other sizes that need a test.

        `boxes[:100]` and `boxes[:50]` are equal until there are more than 50 boxes. So one size
        lies past every clamp. Two more lie on either side of each comparison with a size that only
        one model makes.
        """
        sides = [*zip(self._traces, self._open)]
        atoms = [atom for side in sides for atom in _atoms(*side, (Min, Max))]
        clamps = [_turning_point(atom, LONGEST_DATA_SIZE) for atom in atoms]
        turns = [turn for turn in self.lone_turning_points() if turn <= LONGEST_DATA_SIZE][
            :_MOST_TESTS
        ]
        sizes = {max(*clamps, tried - 1, 0) + 1, *turns, *[turn - 1 for turn in turns]}
        return filter(None, map(self._at, sorted(sizes - {0, tried})))

    def lone_turning_points(self) -> list[int]:
        """The sizes at which a comparison changes its result, if only one model makes it."""
        ours, theirs = (
            {_turning_point(atom, ENDLESS_SIZE) for atom in _atoms(trace, sizes, (Positive,))}
            for trace, sizes in zip(self._traces, self._open)
        )
        return sorted((ours ^ theirs) - {0})

    def lone_cuts(self) -> tuple[list[int], list[int]]:
        """The lengths to which only BEFORE cuts a size, and those to which only AFTER does."""
        ours, theirs = (
            {arg for atom in _atoms(trace, sizes, (Min,)) for arg in atom.args if _is_cut(arg)}
            for trace, sizes in zip(self._traces, self._open)
        )
        return sorted(ours - theirs), sorted(theirs - ours)

    def untested_cases(self) -> Iterator[UntestedCase]:
        """The cases that may matter and that tests miss, since they give all sizes one number."""
        for trace, sizes in zip(self._traces, self._open):
            names = {name for size in sizes for name in dims.symbols(size) if is_from_data(name)}
            may_be_zero = {name for name in names if name.low <= 0}
            for step in trace.graph.steps if may_be_zero else ():
                # As long as a size stays in the shapes, both models give an empty tensor.
                if may_be_zero & _shape_symbols(step.operands) - _shape_symbols(step.results):
                    yield "empty-selection"
                    break
            if len(names) > 1:
                yield "unequal-selections"

    def _at(self, size: int) -> GivenSizes | None:
        given = GivenSizes(size)
        for trace, sizes in zip(self._traces, self._open):
            if sizes:  # the facts are changed in place, so the trace must be a new one
                trace = run(trace.model, trace.options)
                if not SizeSubstitution(trace, size, given).succeeds():
                    return None
            given.traces.append(trace)
        return given


def _shape_symbols(refs: Sequence[Ref]) -> set[str]:
    return {name for ref in refs for size in ref.fact.shape or () for name in dims.symbols(size)}


def _is_cut(limit: Dim) -> TypeGuard[int]:
    return isinstance(limit, int) and limit < ENDLESS_SIZE


def _atoms(trace: Trace, sizes: set[Expr], kinds: Sequence[type]) -> list[Atom]:
    """The atoms of some kinds in the sizes, and in the formulas of them that tensors hold."""
    names = {name for size in sizes for name in dims.symbols(size)}
    refs = [ref for step in trace.graph.steps for ref in step.results] if names else ()
    held = {one for ref in refs for one in ref.fact.contents or () if isinstance(one, Expr)}
    atoms = {atom for size in sizes | held for atom in all_atoms(size) if type(atom) in kinds}
    return [atom for atom in atoms if names.issuperset(dims.symbols(as_expr(atom)))]


def _turning_point(atom: Atom, longest: int) -> int:
    """The least size from which a comparison or a clamp acts as it does at size `longest`."""

    def side(size: int) -> int:
        value = _value_at(atom, size)
        at = _all_at(atom, size)
        values = [dims.evaluate(arg, at) for arg in atom.args]
        return value if type(atom) is Positive else values.index(value)

    last = side(longest)
    return bisect_left(range(longest), True, key=lambda size: side(size) == last)


def _value_at(atom: Atom, size: int) -> int:
    return dims.evaluate(as_expr(atom), _all_at(atom, size))


def _all_at(atom: Atom, size: int) -> dict[str, int]:
    return {str(name): nearest_allowed(name, size) for name in dims.symbols(as_expr(atom))}
