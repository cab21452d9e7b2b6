"""Constant folding during a trace, for the few shapes that need NumPy. It is imported only then."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from tracer.facts.fact import Fact
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.evaluator import MOST_AXES, REFUSALS, Evaluator, contents_of, numbers_of
from tracer.steps.record import Ref, Step

_BUDGET = 1 << 22  # elements, over all the tensors of one evaluation


def constant_value(ref: Ref, budget: int = _BUDGET) -> Array | None:
    """The value of a tensor that constants alone fix, if it can be had within the budget."""
    with warnings.catch_warnings(action="ignore"):
        value = Evaluator(None, _constant_step, budget=budget).value(ref)
    return value if isinstance(value, np.ndarray) else None


def _constant_step(ref: Ref) -> Step | None:
    return ref.step if ref.origin is None else None


def moved(meaning: Meaning, operands: Sequence[Fact], results: Sequence[Fact]) -> Sequence[Fact]:
    """The results of a step that only moves elements, with the operands' contents in them."""
    count = len(operands) if meaning.moves < 0 else meaning.moves
    carried, fixed = operands[:count], operands[count:]
    if not all(fact.is_small for fact in carried) or not all(fact.is_concrete for fact in fixed):
        return results
    if not meaning.has_values or any(len(fact.shape or ()) > MOST_AXES for fact in operands):
        return results
    arrays = [one for one in (*map(_objects, carried), *map(numbers_of, fixed)) if one is not None]
    try:
        made = meaning.compute(results[0], *arrays) if len(arrays) == len(operands) else []
    except REFUSALS:
        return results
    parts = [np.asarray(one) for one in (made if isinstance(made, list) else [made])]
    if [part.shape for part in parts] != [fact.shape for fact in results]:
        return results
    return [Fact(fact.dtype, fact.shape, contents_of(part)) for fact, part in zip(results, parts)]


def _objects(fact: Fact) -> Array:
    array = np.empty(fact.size or 0, object)
    array[:] = fact.contents
    return array.reshape(fact.sizes)
