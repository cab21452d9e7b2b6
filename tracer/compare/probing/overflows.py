"""Runs one model with its real weights, to see whether an overflow in some tensors does harm.

Nothing else is rounded. What an overflow reaches is computed twice, with it and without it. It is
harmless if the two agree again, as after 1 / (1 + exp(-x)) or a softmax of masked scores.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import PRODUCTS
from tracer.compare.thresholds import HALF_TOLERANCE
from tracer.ir.arrays import as_dtype
from tracer.meanings.meaning import Array
from tracer.steps.evaluator import Evaluator, Held
from tracer.steps.record import Ref, Step

_MOST_WORK = 2e10  # multiply-accumulates and elements; about five ResNet-50s


class Overflow(NamedTuple):
    ref: Ref
    value: float  # the one that did not fit; NaN or infinite if the step itself gave that


class OverflowRun:
    """One such run. `limits` has the tensors that may overflow, with the largest number of each."""

    def __init__(
        self, flow: DataFlow, limits: Mapping[Ref, float], inputs: Mapping[Ref, Array]
    ) -> None:
        self.flow, self.limits, self.inputs = flow, limits, inputs
        self.reached: set[Ref] = set()  # those in `limits` that got a value
        self._evaluator = Evaluator(budget=_MOST_WORK, rounds=False)
        self._values: dict[Ref, Held] = {}
        self._affected: dict[Ref, tuple[Array, Overflow]] = {}  # values with the overflow

    def first_harmful(self) -> Overflow | None:
        """The first overflow whose effect reaches a layer, an output, or an op without values."""
        flow, affected = self.flow, self._affected
        uses = Counter([ref for op in flow.ops for ref in op.operands])
        uses.update(flow.outputs)
        for ref, array in self.inputs.items():
            self._keep(ref, array)
        for op in flow.ops:
            if not affected and len(self.reached) == len(self.limits):
                return None
            if harmful := self._run(op):
                return harmful
            uses.subtract(op.operands)
            for ref in op.operands:
                if not uses[ref]:
                    self._values.pop(ref, None)
                    affected.pop(ref, None)
        return next((affected[ref][1] for ref in flow.outputs if ref in affected), None)

    def _run(self, op: Step) -> Overflow | None:
        affected = self._affected
        cause = next((affected[ref][1] for ref in op.operands if ref in affected), None)
        operands = [*map(self._value, op.operands)]
        made = self._results(op, operands)
        for ref, value in zip(op.results, made):
            self._keep(ref, value)
        if cause is None:
            return None
        given = [affected[r][0] if r in affected else one for r, one in zip(op.operands, operands)]
        if not made or not (others := self._results(op, given)):
            return cause
        for ref, value, other in zip(op.results, made, others):
            if not _agree(value, other):
                affected[ref] = other, cause
        return cause if isinstance(op.meaning, PRODUCTS) and op.results[0] in affected else None

    def _results(self, op: Step, operands: Sequence[Held]) -> Sequence[Held]:
        is_ready = op.results and all(one is not None for one in operands)
        return self._evaluator.run(op, operands) if is_ready else ()

    def _value(self, ref: Ref) -> Held:
        if ref in self.flow.data:
            return self._values.get(ref)
        array = self.flow.constants[ref].array
        if array is not None and ref.fact.size == 1 and array.dtype.kind == "f":
            return np.where(as_dtype(array, ref.fact.dtype) == 0, 0, array)
        return array

    def _keep(self, ref: Ref, value: Held) -> None:
        self._values[ref] = value
        if ref in self.limits and isinstance(value, np.ndarray):
            self.reached.add(ref)
            if not (fits := abs(value) <= self.limits[ref]).all():
                worst = float(value.flat[np.argmax(abs(value))])
                self._affected[ref] = np.where(fits, value, value * np.inf), Overflow(ref, worst)
                self._values[ref] = np.nan_to_num(value)


def _agree(value: Held, other: Held) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return bool(np.array_equal(value, other))
    floor = HALF_TOLERANCE * float(np.median(abs(value[np.isfinite(value)]))) if value.size else 0
    return value.shape == other.shape and bool(
        np.isclose(other, value, HALF_TOLERANCE, max(0, floor), equal_nan=True).all()
    )
