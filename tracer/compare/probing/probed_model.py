"""The values of one model's tensors on the probes, computed when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from tracer.compare.probing.rounding import Perturbation
from tracer.compare.steps.bounds import Bounds
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.probe_evaluator import ProbeEvaluator
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import BatchNorm
from tracer.steps.evaluator import Held
from tracer.steps.record import Ref, Step

_MOST_KEPT = 1 << 29  # bytes of values
_CONSTANT = object()


class Cone(Struct):
    """The ops that compute the tensor `top` from some leaves, in running order."""

    top: Ref
    ops: list[Step]
    leaves: list[Ref]


class ProbedModel:
    """One model under test: its probes, the values computed from them, and where cones stop."""

    def __init__(self, flow: DataFlow, opaque: Container[Step]) -> None:
        self.flow, self.opaque = flow, opaque
        self.given: dict[Ref, Callable[[], Array | None]] = {}  # probes, and linked values
        self.sources: set[Ref] = set()  # inputs, and the results of paired anchors
        self.cuts: set[Ref] = set()  # where cones stop: the sources and all matched tensors
        self.bounds = Bounds(flow)
        self._evaluator = _OnProbes(self)
        self.values: dict[Ref, Array | None] = self._evaluator.values
        self._most_bytes = 0  # at least the size of `values`: what was dropped is not taken off

    def cone(self, top: Ref, stops: Callable[[Ref], bool] | None = None) -> Cone:
        """The cone of a tensor. By default it goes back to the nearest cuts."""
        maker, data, stops = self.flow.maker, self.flow.data, stops or self.cuts.__contains__
        ops: set[Step] = set()
        leaves: dict[Ref, None] = {}
        pending = [top] if top in data else []
        while pending:
            ref = pending.pop()
            if (op := maker.get(ref)) is None or stops(ref):
                leaves[ref] = None
            elif op not in ops:
                ops.add(op)
                pending += [one for one in reversed(op.operands) if one in data]
        return Cone(top, sorted(ops, key=self.flow.graph.place.__getitem__), list(leaves))

    def leaves_behind(self, cut: Ref) -> list[Ref]:
        """The nearest cuts that another cut is computed from."""
        return self.cone(cut, lambda ref: ref is not cut and ref in self.cuts).leaves

    def value(self, ref: Ref) -> Array | None:
        """A tensor's value on the first probe. None if an op on the way has no values."""
        if ref not in self.flow.data:
            array: Held = self.flow.constants[ref].array
            return None if isinstance(array, tuple) else array  # a list of tensors
        known = len(self.values)
        value: Array | None = self._evaluator.value(ref)
        if (count := len(self.values) - known) > 0:
            self._most_bytes += sum(map(_bytes, islice(reversed(self.values.values()), count)))
        return value

    def replay(
        self,
        cone: Cone,
        leaves: Mapping[Ref, Array | None],
        perturbation: Perturbation | None = None,
        is_strict: bool = False,
    ) -> Array | None:
        """A cone's value for other leaves.

        A perturbation also moves the constants by their rounding.
        """
        if not cone.ops and cone.top not in leaves:
            return self.value(cone.top)
        value: Array | None = self.evaluator(cone.ops, leaves, perturbation, is_strict).value(
            cone.top
        )
        return value

    def evaluator(
        self,
        ops: Sequence[Step],
        leaves: Mapping[Ref, Array | None],
        perturbation: Perturbation | None = None,
        is_strict: bool = False,
    ) -> ProbeEvaluator:
        again = _OnProbes(self, ops, perturbation)
        again.values.update(leaves)
        again.is_strict = is_strict
        return again

    def forget(self, ops: Sequence[Step]) -> None:
        for op in ops:
            for ref in op.results:
                self.values.pop(ref, None)

    def trim(self) -> None:
        """Drops the older values if too many are kept. They are computed again when needed."""
        if self._most_bytes > _MOST_KEPT:
            self._most_bytes = sum(map(_bytes, self.values.values()))
        if len(self.values) > 4096 or self._most_bytes > _MOST_KEPT:
            kept = list(self.values.items())[-min(len(self.values) // 2, 1024) :]
            self.values.clear()
            self.values.update(kept)


class _OnProbes(ProbeEvaluator):
    """Evaluates one model's ops on probes.

    Constants are looked up at each use, since the stand-in for an absent one depends on the op that
    reads it.
    """

    def __init__(
        self,
        side: ProbedModel,
        ops: Sequence[Step] | None = None,
        perturbation: Perturbation | None = None,
    ) -> None:
        maker = side.flow.maker if ops is None else {ref: op for op in ops for ref in op.results}
        super().__init__(None, maker.get)
        self._side, self._perturbation = side, perturbation
        self._given = side.given if ops is None else {}

    def is_leaf(self, ref: Ref) -> bool:
        side = self._side
        if ref not in side.flow.data or side.flow.maker.get(ref) in side.opaque:
            return True
        return ref in self._given

    def leaf(self, ref: Ref) -> Held:
        side = self._side
        if ref not in side.flow.data:
            return _CONSTANT
        return self._given[ref]() if ref in self._given else None

    def run(self, step: Step, operands: Sequence[Held]) -> Sequence[Held]:
        arrays = [
            self._constant(step, place) if one is _CONSTANT else one
            for place, one in enumerate(operands)
        ]
        return () if any(one is None for one in arrays) else super().run(step, arrays)

    def _constant(self, step: Step, place: int) -> Array | None:
        known = self._side.flow.constants[step.operands[place]]
        if known.array is None:
            return _neutral(step, place) if known.is_absent else None
        if self._perturbation is None:
            return known.array
        if (bound := known.bound) is None:
            return self._perturbation.perturbed(known.array)
        return np.asarray(known.array + bound * self._perturbation.signs(known.array.shape))


def _bytes(array: Array | None) -> int:
    return getattr(array, "nbytes", 0)


def _neutral(op: Step, place: int) -> Array | None:
    """A stand-in for an absent constant that leaves the data unchanged, such as 1 for a factor.

    Then it makes no difference whether a converter has folded that constant away.
    """
    fact, meaning = op.operands[place].fact, op.meaning
    if fact.size is None or "float" not in (fact.dtype or ""):
        return None
    value = 1.0
    if isinstance(meaning, BatchNorm):
        value = (1, 0, 0, 1 - meaning.epsilon)[place - 1]
    elif isinstance(meaning, Pointwise | PerChannel) and meaning.function in ("add", "sub"):
        value = 0
    shape: Any = fact.shape
    return np.broadcast_to(np.array(value, numpy_dtype("float32")), shape)
