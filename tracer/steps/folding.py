"""Works out values with NumPy, for the few shapes that rules on tuples cannot follow."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from math import prod

import numpy as np

from tracer.facts.fact import MOST_CONTENTS, Element, Fact
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.record import Ref, Step

MOST_ELEMENTS = 1 << 22  # over all the tensors of one evaluation
_MOST_NUMPY_AXES = 32  # in NumPy 1, and for `flat` in NumPy 2

# What NumPy raises for operands that the model's own runtime would refuse too.
_REFUSALS = (ValueError, IndexError, ArithmeticError)


def evaluate(ref: Ref, budget: int = MOST_ELEMENTS) -> Array | None:
    """The value of a tensor that constants alone fix, if it can be had within the budget."""
    arrays: dict[Ref, Array] = {}
    pending = [ref]
    while pending:
        current = pending[-1]
        if current in arrays:
            pending.pop()
            continue
        step = current.step
        is_leaf = step is None or current.constant is not None or current.fact.is_concrete
        if current.origin is not None and not current.fact.is_concrete:
            return None
        if step and not is_leaf and (needed := [r for r in step.operands if r not in arrays]):
            pending += needed
            continue
        # An empty tensor costs as if it were full, since NumPy may still loop over its other axes.
        if (budget := budget - 1000 - prod(filter(None, _sizes(current.fact)))) < 0:
            return None
        if len(current.fact.shape or ()) > _MOST_NUMPY_AXES:
            return None
        if step is None or is_leaf:
            made = {current: _stored(current)}
        else:
            made = dict(zip(step.results, run(step, [arrays[r] for r in step.operands])))
        if made.get(current) is None:
            return None
        arrays.update({result: array for result, array in made.items() if array is not None})
    return arrays[ref]


def run(step: Step, operands: Sequence[Array]) -> Sequence[Array]:
    """A step's results on given operands; none where its meaning does not compute."""
    results = _computed(step.meaning, step.results[0].fact, operands)
    with warnings.catch_warnings(action="ignore"):
        return [
            array.astype(numpy_dtype(ref.fact.dtype), copy=False) if ref.fact.dtype else array
            for ref, array in zip(step.results, results)
        ]


def fact_of(array: Array, dtype: str | None) -> Fact:
    is_kept = array.size <= MOST_CONTENTS and array.dtype.kind in "biuf"
    return Fact(dtype, array.shape, _contents(array) if is_kept else None)


def moved(meaning: Meaning, operands: Sequence[Fact], results: Sequence[Fact]) -> Sequence[Fact]:
    """The results of a pure movement, with the operands' symbolic contents carried along."""
    count = len(operands) if meaning.moves < 0 else meaning.moves
    carried, fixed = operands[:count], operands[count:]
    if not all(fact.is_small for fact in carried) or not all(fact.is_concrete for fact in fixed):
        return results
    if any(len(fact.shape or ()) > _MOST_NUMPY_AXES for fact in operands):
        return results
    arrays = [_objects(fact) for fact in carried] + [_numbers(fact) for fact in fixed]
    computed = _computed(meaning, results[0], arrays)
    if [array.shape for array in computed] != [fact.shape for fact in results]:
        return results
    return [Fact(f.dtype, f.shape, _contents(array)) for f, array in zip(results, computed)]


def _computed(meaning: Meaning, result: Fact, operands: Sequence[Array]) -> list[Array]:
    try:
        with warnings.catch_warnings(action="ignore"):
            made = meaning.compute(result, *operands)
    except _REFUSALS:
        return []
    if made is None and not (result.shape == () and meaning.moves):
        return []
    return [np.asarray(one) for one in (made if isinstance(made, list | tuple) else [made])]


def _stored(ref: Ref) -> Array | None:
    if ref.fact.is_concrete:
        return _numbers(ref.fact)
    return ref.constant.read() if ref.constant else None


def _sizes(fact: Fact) -> list[int]:
    return [dim for dim in fact.shape or () if isinstance(dim, int)]


def _numbers(fact: Fact) -> Array:
    dtype = numpy_dtype(fact.dtype) if fact.dtype else None
    return np.array(fact.contents, dtype).reshape(_sizes(fact))


def _objects(fact: Fact) -> Array:
    array = np.empty(prod(_sizes(fact)), object)
    array[:] = fact.contents
    return array.reshape(_sizes(fact))


def _contents(array: Array) -> tuple[Element, ...]:
    elements = [one.item() if isinstance(one, np.generic) else one for one in array.flat]
    return tuple([int(one) if isinstance(one, bool) else one for one in elements])
