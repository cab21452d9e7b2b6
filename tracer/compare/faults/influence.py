"""Follows marked elements of a tensor through a model's later ops, to see if they reach an output.

An op passes a mark on to the results that move when the marked elements are disturbed. Wherever
that cannot be worked out, all its results are marked.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tracer.compare.probing.probed_model import ProbedModel
from tracer.compare.probing.probes import Probes
from tracer.compare.steps.layers import fixed_shape, layer_of
from tracer.compare.thresholds import MASKED_SCORE
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import BatchNorm, Norm, Reduce
from tracer.steps.record import Ref, Step

_MOST_MACS = 1 << 28  # for following one set of marks
_MOST_REMEMBERED = 16  # sets of marks on one tensor
_ALL = np.array(True)  # the marks of a tensor in which every element may differ


class _Used(NamedTuple):
    """The tensors that surely reach an output."""

    some: set[Ref]  # with at least one element
    every: set[Ref]  # with all their elements


class Influence:
    def __init__(self, side: ProbedModel, probes: Probes, masks: Iterable[Ref]) -> None:
        """`masks` are the inputs that say which elements count. They keep the side's own values."""
        self._side, self._flow, self._probes, self._masks = side, side.flow, probes, {*masks}
        self._ends = {*self._flow.graph.outputs}
        # Marks that were followed from a tensor alone, and whether they reached an end.
        self._followed: defaultdict[Ref, deque[tuple[Array, bool]]] = defaultdict(
            partial(deque, maxlen=_MOST_REMEMBERED)
        )

    def reaches_an_end(self, start: Ref, marks: Array) -> bool:
        """Whether an output, a variable or an effect depends on the marked elements."""
        if start in self._ends or (start in self._used.some and marks.all()):
            return True
        alone: dict[Ref, Array] = {}
        reaches = self._follow(start, marks, alone)
        if reaches is None:
            return True
        for ref, made in alone.items():
            self._followed[ref].append((made, reaches))
        return reaches

    def _follow(self, start: Ref, marks: Array, alone: dict[Ref, Array]) -> bool | None:
        """Whether the marks reach an end. None if that takes too much work.

        `alone` gets each tensor that at some point has the only marks left, as a residual stream
        does. The next search can stop there, so a fault in every layer takes linear time.
        """
        flow, marked = self._flow, {start: marks}
        values, work = self._mild_values, 0
        values.trim()
        pending = sorted({flow.graph.place[op] for op in flow.users(start)})
        seen = {*pending}
        while pending:
            op = flow.ops[heappop(pending)]
            work += macs_of(op)
            if op in flow.effects:
                return True
            if work > _MOST_MACS:
                return None
            for ref, made in zip(op.results, self._passed_on(op, marked, values)):
                if not made.any():
                    continue
                # The next layer gets its turn first, since its weights may be 0 for these.
                is_used = ref in self._used.every and layer_of(flow, op)
                if ref in self._ends or is_used or (ref in self._used.some and made.all()):
                    return True
                if not pending and len(op.results) == 1:
                    for old, reached in self._followed.get(ref, ()):
                        if (made >= old if reached else made <= old).all():
                            return reached
                    alone[ref] = made
                marked[ref] = made
                for place in {flow.graph.place[user] for user in flow.users(ref)} - seen:
                    seen.add(place)
                    heappush(pending, place)
        return False

    def _passed_on(self, op: Step, marked: Mapping[Ref, Array], values: ProbedModel) -> list[Array]:
        """The marks of an op's results."""
        everything, facts = [_ALL] * len(op.results), [r.fact for r in (*op.operands, *op.results)]
        if not op.results or any(fact.size is None for fact in facts):
            return everything
        if isinstance(op.meaning, Pointwise | Cast):
            return [
                np.broadcast_to(self._by_element(op, marked, values), fixed_shape(op.results[0]))
            ]
        # An index or a choice can turn out otherwise on other data.
        indices = [r for r in op.operands if r.fact.dtype not in FLOATS and r in self._varying]
        is_real = all(ref.fact.dtype in FLOATS for ref in op.results) or op.meaning.moves
        if not is_real or any(ref not in marked for ref in indices):
            return everything
        usual = {ref: values.value(ref) for ref in op.operands if ref in self._flow.data}
        found = [np.array(False)] * len(op.results)
        first = values.evaluator([op], usual)
        for sign in (1, -1):  # a maximum passes one on, and a minimum the other
            moved = {r: _disturbed(usual[r], marked[r], sign) for r in usual if r in marked}
            second = values.evaluator([op], usual | moved)
            for at, ref in enumerate(op.results):
                old, new = first.value(ref), second.value(ref)
                if not (isinstance(old, np.ndarray) and isinstance(new, np.ndarray)):
                    return everything
                found[at] = found[at] | (old != new)
        return found

    def _by_element(self, op: Step, marked: Mapping[Ref, Array], values: ProbedModel) -> Array:
        """An elementwise op passes every mark on, unless a mask takes the element out."""
        marks = [marked.get(ref, ~_ALL) for ref in op.operands]
        masks = [
            None if ref in self._varying else partial(values.value, ref) for ref in op.operands
        ]
        if op.function == "where" and masks[0] and (chosen := masks[0]()) is not None:
            return np.asarray(marks[0] | np.where(chosen, marks[1], marks[2]))
        found = np.logical_or.reduce(np.broadcast_arrays(*marks))
        for ref, mask in zip(op.operands, masks) if op.function == "mul" else ():
            if mask and ref not in marked and (factor := mask()) is not None:
                found = found & (factor != 0)
        return np.asarray(found)

    @cached_property
    def _mild_values(self) -> ProbedModel:
        """The model's tensors on small numbers, on which no softmax is so sharp that it masks."""
        side, mild = self._side, ProbedModel(self._flow, self._side.opaque)
        for seed, ref in enumerate(self._sources):
            if ref.fact.dtype in FLOATS and ref not in self._masks and self._flow.can_probe(ref):
                mild.given[ref] = partial(self._small, ref, seed)
            elif ref in side.given:
                mild.given[ref] = side.given[ref]
        return mild

    def _small(self, ref: Ref, seed: int) -> Array:
        return self._probes.normal(fixed_shape(ref), seed) / 10

    @cached_property
    def _sources(self) -> list[Ref]:
        made = (ref for op in self._flow.ops for ref in op.results)
        return [*self._flow.inputs, *[ref for ref in made if ref in self._side.sources]]

    @cached_property
    def _varying(self) -> set[Ref]:
        """The tensors that depend on more than constants and masks."""
        found = {*self._sources} - self._masks
        for op in self._flow.ops:
            if not found.isdisjoint(op.operands):
                found.update(op.results)
        return found

    @cached_property
    def _used(self) -> _Used:
        """It only ends a search early, which keeps the time linear in a model with many faults."""
        some, every = {*self._ends}, {*self._ends}
        for op in reversed(self._flow.ops):
            is_masking = op.function == "where" or (
                op.function == "mul" and any(map(self._may_be_zero, op.operands))
            )
            is_joining = (
                op.meaning.moves and not op.is_move and len({*op.operands} & self._flow.data) > 1
            )
            if not every.isdisjoint(op.results) and not is_masking and self._reads_all(op):
                every.update(op.operands)
                some.update(op.operands)
            elif not some.isdisjoint(op.results) and not (is_masking or is_joining):
                some.update(op.operands)
        return _Used(some, every)

    def _may_be_zero(self, ref: Ref) -> bool:
        if ref in self._flow.data:
            return ref not in self._varying
        array = self._flow.constants[ref].array
        return array is not None and not array.all()

    def _reads_all(self, op: Step) -> bool:
        if layer := layer_of(self._flow, op):
            return all(way.stride == 1 for way in layer.slides)
        kinds = Pointwise | PerChannel | Cast | BatchNorm | Norm | Reduce | Concat
        return op.is_move or isinstance(op.meaning, kinds)


def _disturbed(array: Array | None, marks: Array, sign: int) -> Array | None:
    """Each marked number is moved past all the others, by an amount of its own."""
    if array is None or array.dtype.kind != "f":
        return None if array is None else np.where(marks, array == 0, array).astype(array.dtype)
    peak = np.abs(array).max(initial=1, where=np.isfinite(array) & (array > MASKED_SCORE))
    shifts = sign * peak * (2 + np.random.default_rng(0).random(array.shape, np.float32))
    return np.where(marks, array + shifts, array)


def macs_of(op: Step) -> int:
    """The multiply-adds of a step, or 0 if its sizes are unknown."""
    facts = [ref.fact for ref in (*op.results[:1], *op.operands)]
    is_sized = op.results and all(fact.size is not None for fact in facts)
    macs = op.meaning.macs(*facts) if is_sized else 0
    return macs if isinstance(macs, int) else 0
