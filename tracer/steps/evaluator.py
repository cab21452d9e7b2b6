"""The one evaluator. It computes the values of tensors with NumPy, on demand.

It folds constants during a trace, runs whole step graphs, and evaluates the diff's probes. Each of
those uses says what the leaves are. The order of steps, branches and loops is handled here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf, prod
from typing import Any, TypeAlias

import numpy as np

from tracer.dims import substitute
from tracer.facts.details import Details
from tracer.facts.fact import MOST_CONTENTS, Element, Fact
from tracer.facts.scope import Scope, Unknowable
from tracer.ir.arrays import as_dtype, from_elements
from tracer.meanings.control import Choose, LoopEnd
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.steps.record import Ref, Step

# An array, or a tuple for a list, an optional or a tuple; None where there is no value.
Held: TypeAlias = Any

MOST_ELEMENTS = 1 << 28  # of one tensor
MOST_AXES = 32  # in NumPy 1, and for `flat` in NumPy 2
# What NumPy raises for operands that the model's own runtime would refuse too.
REFUSALS = (ValueError, IndexError, ArithmeticError)

_STEP_WORK = 1000  # what a step costs however small it is, in elements


def traced_step(ref: Ref) -> Step | None:
    return ref.step


class Evaluator:
    """Computes tensors from those that are `given`, and keeps the values.

    `budget` limits the work, counted in elements and multiply-accumulates. Without `rounds`, real
    numbers keep float32's precision whatever their type, which a graph needs after the precision
    pass. `sizes` has a number for each input symbol, which a graph needs after the sizes pass.
    """

    def __init__(
        self,
        given: Mapping[Ref, Held] | None = None,
        step_of: Callable[[Ref], Step | None] = traced_step,
        *,
        budget: float = inf,
        rounds: bool = True,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        self.values: dict[Ref, Held] = dict(given or {})
        self.step_of, self.budget, self.rounds, self.sizes = step_of, budget, rounds, sizes
        self.stuck: Step | None = None  # the first step that had its operands and gave no values
        self._iterations: list[set[Ref]] = []  # for each open loop, what its iteration has made

    def is_leaf(self, ref: Ref) -> bool:
        """Whether a tensor's value can be read directly, without evaluating its step."""
        return ref.constant is not None or ref.fact.is_concrete

    def leaf(self, ref: Ref) -> Held:
        if (sizes := self.sizes) and ref.origin and ref.fact.contents:
            ref = Ref(ref.fact.mapped(lambda size: substitute(size, sizes)))
        return stored(ref) if self.affords(ref.fact) else None

    def run(self, step: Step, operands: Sequence[Held]) -> Sequence[Held]:
        """One step's results. Empty if they cannot be computed."""
        if not self.affords(step.results[0].fact, step):
            return ()
        return computed(step.meaning, [ref.fact for ref in step.results], operands, self.rounds)

    def value(self, goal: Ref) -> Held:
        """A tensor's value.

        None if a step on the way has no values, refuses its operands, or costs too much.
        """
        values, pending = self.values, [goal]
        while pending:
            ref = pending[-1]
            if ref in values:
                pending.pop()
            elif self.is_leaf(ref) or (step := self.step_of(ref)) is None:
                values[ref] = self.leaf(ref)
            elif type(step.meaning) is LoopEnd:
                self._keep(step, self._run_loop(step), self._iterations[-1:])
            else:
                needs = self._needs(step)
                if missing := [one for one in reversed(needs) if one not in values]:
                    pending += missing
                    continue
                changing = [made for made in self._iterations if not made.isdisjoint(needs)]
                self._keep(step, self._results(step, [values[one] for one in needs]), changing)
        return values[goal]

    def _needs(self, step: Step) -> Sequence[Ref]:
        """The operands that a step needs.

        A branch needs its condition, and then only the arm it picks.
        """
        meaning = step.meaning
        if type(meaning) is not Choose:
            return step.operands
        chooser, width = step.operands[0], len(step.results)
        picked = self.values.get(chooser)
        if picked is None or (arm := meaning.arm(picked)) is None:
            return [chooser]
        first = 1 + arm * width
        return [chooser, *step.operands[first : first + width]]

    def _results(self, step: Step, operands: list[Held]) -> Sequence[Held]:
        if type(step.meaning) is Choose:
            return operands[1:]
        if any(one is None for one in operands):
            return ()
        results = self.run(step, operands)
        if not results:
            self.stuck = self.stuck or step
        return results

    def _keep(self, step: Step, results: Sequence[Held], changing: Sequence[set[Ref]]) -> None:
        """Stores results.

        Those that depend on a loop's iteration are dropped when that iteration ends.
        """
        for place, ref in enumerate(step.results):
            if ref not in self.values:
                self.values[ref] = results[place] if place < len(results) else None
                if changing:
                    changing[-1].add(ref)

    def _run_loop(self, end: Step) -> Sequence[Held]:
        """Runs the loop that a step ends, and gives its results."""
        *results, counter, test, limit = end.operands
        start, most = self.step_of(counter), self.value(limit)
        if start is None or most is None:
            return ()
        carried, kept = [*map(self.value, start.operands)], len(start.operands)
        rows: list[list[Held]] = []
        while len(rows) < most.item():
            self._iterations.append({*start.results})
            self.values.update(zip(start.results, [np.array(len(rows), np.int64), *carried]))
            goes_on = self.value(test) if self.affords(counter.fact) else None
            made = [*map(self.value, results)] if goes_on is not None and goes_on.all() else None
            for ref in self._iterations.pop():
                del self.values[ref]
            if goes_on is None:
                return ()
            if made is None:
                break
            carried = made[:kept]
            rows.append(made[kept:])
        stacks = enumerate(end.results[kept:])
        return [*carried, *[_stacked([row[at] for row in rows], ref.fact) for at, ref in stacks]]

    def affords(self, fact: Fact, step: Step | None = None) -> bool:
        """Takes the work of making a tensor from the budget. False once that is spent."""
        if self.budget == inf:
            return True
        # An empty tensor costs as if it were full, since NumPy may still loop over its other axes.
        self.budget -= _STEP_WORK + prod([n for n in fact.shape or () if isinstance(n, int) and n])
        if step and type(step.meaning).macs is not Meaning.macs:
            facts = [fact, *[ref.fact for ref in step.operands]]
            if all(one.size is not None for one in facts):
                macs = step.meaning.macs(*facts)
                self.budget -= macs if isinstance(macs, int) else 0
        return self.budget >= 0


def computed(
    meaning: Meaning, results: Sequence[Fact], operands: Sequence[Held], rounds: bool = True
) -> list[Held]:
    """The results of one meaning. Empty if it has no values, or refuses these operands."""
    if not meaning.has_values:
        return []
    is_traced = results[0].size is not None or results[0].held is not None
    first = results[0] if is_traced else _inferred(meaning, results[0], operands)
    if first is None or (first.size or 0) > MOST_ELEMENTS or len(first.shape or ()) > MOST_AXES:
        return []
    compute = meaning.compute if rounds else meaning.compute_unrounded
    try:
        with np.errstate(all="ignore"):
            made = compute(first, *map(_widened, operands))
            dtypes = [fact.dtype if rounds else None for fact in results]
            values = [*map(_typed, made if isinstance(made, list) else [made], dtypes)]
    except REFUSALS:
        return []
    # After a shape error the trace goes on with the intended shape, which the value may not have.
    is_checked = first.size is not None and not isinstance(values[0], tuple)
    return [] if is_checked and values[0].shape != first.shape else values


def _typed(value: Held, dtype: str | None) -> Held:
    return value if isinstance(value, tuple) else as_dtype(np.asarray(value), dtype)


class SilentScope(Scope):
    """A scope that only notes whether a shape rule has reported an error."""

    has_failed = False

    def report(self, code: str, severity: str, details: Details | str = "") -> None:
        self.has_failed |= severity == "error"


def _inferred(meaning: Meaning, traced: Fact, operands: Sequence[Held]) -> Fact | None:
    """Infers a result's shape from actual operands, where the trace had only symbols for it.

    None if the operands do not fit.
    """
    if isinstance(meaning, ShapeOnly | Stated) or any(isinstance(one, tuple) for one in operands):
        return traced
    scope, first = SilentScope(), traced
    with suppress(Unknowable):
        made = meaning.infer(scope, *[fact_of(one, one.dtype.name) for one in operands])
        first = made if isinstance(made, Fact) else made[0]
    return None if scope.has_failed else Fact(traced.dtype, first.shape)


def _widened(value: Held) -> Held:
    """float16 as float32. Runtimes compute in float32 too, and NumPy is much faster at it."""
    is_half = isinstance(value, np.ndarray) and value.dtype == np.float16
    return value.astype(np.float32) if is_half else value


def _stacked(items: list[Held], fact: Fact) -> Held:
    if not items:
        shape = [size if isinstance(size, int) else 0 for size in fact.shape or (0,)]
        return as_dtype(np.zeros((0, *shape[1:])), fact.dtype)
    is_even = all(isinstance(one, np.ndarray) and one.shape == items[0].shape for one in items)
    return np.stack(items) if is_even else None


def stored(ref: Ref) -> Array | None:
    """The value of a constant, or of a tensor whose elements the trace knows."""
    fact = ref.fact
    if len(fact.shape or ()) > MOST_AXES:
        return None
    if ref.constant and not fact.is_concrete:
        return ref.constant.read()
    return numbers_of(fact) if fact.is_concrete or fact.size == 0 else None


def numbers_of(fact: Fact) -> Array | None:
    """A fact's contents, all of which are numbers."""
    if fact.dtype is None:
        return np.array(fact.contents or ()).reshape(fact.sizes)
    with np.errstate(all="ignore"):
        return from_elements(fact.contents or (), fact.dtype, fact.sizes)


def fact_of(array: Array, dtype: str | None) -> Fact:
    is_kept = array.size <= MOST_CONTENTS and array.dtype.kind in "biuf"
    return Fact(dtype, array.shape, contents_of(array) if is_kept else None)


def contents_of(array: Array) -> tuple[Element, ...]:
    elements = [one.item() if isinstance(one, np.generic) else one for one in array.flat]
    return tuple([int(one) if isinstance(one, bool) else one for one in elements])
