"""Runs the traced body of a loop with NumPy, once for each iteration."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from tracer import dims
from tracer.compare.arrays import numerics
from tracer.facts.fact import Fact, Items
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.elementwise import Copy
from tracer.meanings.lists import ListGet, ListJoin, ListPut, MakeList, Unstack
from tracer.meanings.meaning import Array
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref, Step

Values: TypeAlias = MutableMapping[Ref, Any]  # arrays, and for a list its items by their places

# Of one run, in elements and multiply-accumulates. A comparison takes a dozen runs or more.
_MOST_WORK = 1 << 29
_LEAST_WORK = 1 << 14  # what a step costs however small it is
_LIST_MEANINGS = Copy | ListGet | ListJoin | ListPut | MakeList | Unstack
_LIST_NAMES = frozenset({"empty_list", "list_get", "list_stack"})


@dataclass(frozen=True)
class Loop:
    """The two steps that the engine states for a loop, and one of two ways to know its end."""

    start: Step  # gives the iteration's number, and then the carried values
    end: Step  # reads the carried values on entry, and then the body's results
    trips: int | None
    condition: Ref | None  # is true while the loop goes on

    @cached_property
    def _symbols(self) -> set[str]:
        dimensions = [dim for ref in self.start.results for dim in ref.fact.dims()]
        return {name for dim in dimensions for name in dims.symbols(dim)}

    def has_formula(self, ref: Ref) -> bool:
        """Whether the trace has a tensor's integers, in the symbols of the carried values."""
        contents = ref.fact.contents
        if contents is None or ref.step in (self.start, self.end):
            return False
        return all(
            isinstance(one, int | dims.Expr) and self._symbols.issuperset(dims.symbols(one))
            for one in contents
        )


def stated_name(step: Step | None) -> str | None:
    return step.meaning.name if step and isinstance(step.meaning, Stated) else None


def is_list(ref: Ref) -> bool:
    return isinstance(ref.fact.held, Items)


def can_run(step: Step) -> bool:
    if step.site.unread:
        return False
    if isinstance(step.meaning, Stated):
        return step.meaning.name in _LIST_NAMES
    return isinstance(step.meaning, _LIST_MEANINGS) or numerics.is_modelled(step.meaning)


class _Stuck(Exception):
    """A step gave no values, or the run has cost too much."""


class Run:
    def __init__(self, loop: Loop, given: Values) -> None:
        self._loop, self._outside, self._work = loop, given, 0

    def result(self, goal: Ref) -> Array | None:
        try:
            return np.asarray(self._value(goal, self._outside, {}))
        except (_Stuck, KeyError):  # also a place in a list, or a symbol, that has no value
            return None

    def _value(self, goal: Ref, values: Values, symbols: Mapping[str, int]) -> Any:
        pending = [goal]
        while pending:
            ref = pending[-1]
            if ref in values:
                pending.pop()
            elif (step := ref.step) is None or self._loop.has_formula(ref):
                fact: Any = _settled(ref.fact, symbols)
                values[ref] = np.array(fact.contents, numpy_dtype(fact.dtype)).reshape(fact.shape)
            elif step is self._loop.end:
                values.update(zip(step.results, self._iterated()))
            elif needed := [one for one in step.operands if one not in values]:
                pending += needed
            else:
                operands = [values[one] for one in step.operands]
                values.update(zip(step.results, self._step(step, operands, symbols), strict=True))
        return values[goal]

    def _iterated(self) -> list[Any]:
        """The last carried values, and then the body's other results stacked on a new axis."""
        loop, kept = self._loop, len(self._loop.start.operands)
        carried = [self._value(ref, self._outside, {}) for ref in loop.start.operands]
        if (loop.trips or 0) * _LEAST_WORK > _MOST_WORK:
            raise _Stuck
        rows = []
        for number in count() if loop.trips is None else range(loop.trips):
            given = dict(zip(loop.start.results, [np.array(number), *carried]))
            values, symbols = ChainMap(given, self._outside), _symbols(given)
            self._spend(0)
            if loop.condition and not self._value(loop.condition, values, symbols):
                break
            made = [self._value(ref, values, symbols) for ref in loop.end.operands[kept:]]
            carried = made[:kept]
            rows.append(made[kept:])
        return [*carried, *map(np.stack, zip(*rows))]

    def _step(self, step: Step, operands: list[Any], symbols: Mapping[str, int]) -> Sequence[Any]:
        if any(map(is_list, (*step.operands, *step.results))):
            return [_on_lists(step, operands)]
        result = step.results[0].fact
        result = _settled(Fact(result.dtype, result.shape), symbols)
        if result.size is None:
            raise _Stuck
        macs = step.meaning.macs(result, *[Fact(None, array.shape) for array in operands])
        self._spend(result.size + dims.evaluate(macs, symbols))
        made = numerics.run(step.meaning, result, operands)
        if len(made) != len(step.results):
            raise _Stuck
        return made

    def _spend(self, work: int) -> None:
        self._work += max(work, _LEAST_WORK)
        if self._work > _MOST_WORK:
            raise _Stuck


def _symbols(carried: Values) -> dict[str, int]:
    """The engine gave a symbol to each carried size and integer that changes."""
    found = {}
    for ref, value in carried.items():
        if not is_list(ref):
            sizes = zip(ref.fact.shape or (), value.shape)
            for dim, number in (*sizes, *zip(ref.fact.contents or (), value.flat)):
                if isinstance(dim, dims.Expr):
                    found[str(dim)] = int(number)
    return found


def _settled(fact: Fact, symbols: Mapping[str, int]) -> Fact:
    return fact.mapped(lambda dim: dims.evaluate(dim, symbols))


def _on_lists(step: Step, operands: list[Any]) -> Any:
    match step.meaning, operands:
        case Copy(), [items]:
            return items
        case Stated("empty_list"), _:
            return {}
        case MakeList(), _:
            return dict(enumerate(operands))
        case Unstack(axis), [array]:
            return dict(enumerate(np.moveaxis(array, axis, 0)))
        case ListGet() | Stated("list_get"), [items, place, *_]:
            return items[place.item()]
        case ListPut(replaces=True), [items, item, place]:
            return items | {place.item(): item}
        case ListPut(replaces=False), [items, item]:
            return items | {len(items): item}
        case Stated("list_stack"), [items, *_] if items:
            return np.stack([items[place] for place in range(len(items))])
        case ListJoin(axis, stacks), [items] if items:
            join = np.stack if stacks else np.concatenate
            return join([items[place] for place in range(len(items))], axis)
    raise _Stuck
