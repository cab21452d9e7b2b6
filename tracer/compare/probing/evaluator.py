"""The values of one model's tensors on probes, worked out when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracer.compare.arrays import numerics
from tracer.compare.steps.flow import Flow, Op
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import BatchNorm
from tracer.steps.record import Ref

_MOST_KEPT = 1 << 29  # bytes of values; the oldest go, and are worked out again if need be


@dataclass(slots=True)
class Cone:
    """The ops that make a tensor from some leaves, in running order."""

    top: Ref
    ops: list[Op]
    leaves: list[Ref]


class Evaluator:
    def __init__(self, flow: Flow, opaque: Container[Op]) -> None:
        self.flow, self.opaque = flow, opaque
        self.given: dict[Ref, Callable[[], Array | None]] = {}  # what is not made by its op
        self.sources: set[Ref] = set()  # inputs, and the results of paired anchors
        self.cuts: set[Ref] = set()  # those, and every tensor that has a match
        self.values: dict[Ref, Array | None] = {}

    def cone(self, top: Ref, stops: Callable[[Ref], bool] | None = None) -> Cone:
        maker, data, stops = self.flow.maker, self.flow.data, stops or self.cuts.__contains__
        ops: set[Op] = set()
        leaves: dict[Ref, None] = {}
        pending = [top] if top in data else []
        while pending:
            ref = pending.pop()
            if (op := maker.get(ref)) is None or stops(ref):
                leaves[ref] = None
            elif op not in ops:
                ops.add(op)
                pending += [one for one in reversed(op.operands) if one in data]
        return Cone(top, sorted(ops, key=lambda op: op.index), list(leaves))

    def leaves_behind(self, cut: Ref) -> list[Ref]:
        """The cuts that another one is made from."""
        return self.cone(cut, lambda ref: ref is not cut and ref in self.cuts).leaves

    def value(self, ref: Ref) -> Array | None:
        """None if an op on the way has no values that we know."""
        values = self.values
        if ref not in self.flow.data:
            return self.flow.constants[ref].array
        if ref not in values:
            cone = self.cone(ref, lambda one: one in values or one in self.given)
            for leaf in cone.leaves:
                if leaf not in values:
                    values[leaf] = self.given[leaf]() if leaf in self.given else None
            for op in cone.ops:
                made = zip(op.results, self.run(op, values))
                values.update({one: array for one, array in made if one not in self.given})
        return values[ref]

    def replay(
        self,
        cone: Cone,
        leaves: Mapping[Ref, Array | None],
        shake: np.random.Generator | None = None,
    ) -> Array | None:
        """A cone's value on other leaves; with `shake`, and constants moved by their rounding."""
        values = dict(leaves)
        for op in cone.ops:
            made = zip(op.results, self.run(op, values, shake))
            values.update({one: array for one, array in made if one not in leaves})
        return values[cone.top] if cone.top in values else self.value(cone.top)

    def run(
        self, op: Op, values: Mapping[Ref, Array | None], shake: np.random.Generator | None = None
    ) -> Sequence[Array | None]:
        operands = [
            values[ref] if ref in self.flow.data else self._constant(op, place, shake)
            for place, ref in enumerate(op.operands)
        ]
        arrays = [one for one in operands if one is not None]
        made: Sequence[Array] = ()
        if op.meaning and op not in self.opaque and len(arrays) == len(operands):
            made = numerics.run(op.meaning, op.results[0].fact, arrays)
        return made if len(made) == len(op.results) else [None] * len(op.results)

    def _constant(self, op: Op, place: int, shake: np.random.Generator | None) -> Array | None:
        known = self.flow.constants[op.operands[place]]
        if known.array is None:
            return _neutral(op, place) if known.is_absent else None
        if shake is None or (bound := known.bound) is None:
            return known.array
        return np.asarray(known.array + bound * signs(shake, known.array.shape))

    def forget(self, ops: Sequence[Op]) -> None:
        for op in ops:
            for ref in op.results:
                self.values.pop(ref, None)

    def trim(self) -> None:
        if len(self.values) > 4096 or sum(map(_bytes, self.values.values())) > _MOST_KEPT:
            kept = list(self.values.items())[-min(len(self.values) // 2, 1024) :]
            self.values = dict(kept)


def _bytes(array: Array | None) -> int:
    return 0 if array is None else array.nbytes


def signs(random: np.random.Generator, shape: Sequence[int]) -> Array:
    return np.asarray(random.integers(0, 2, shape, np.int8) * np.float32(2) - np.float32(1))


def _neutral(op: Op, place: int) -> Array | None:
    """A stand-in for an absent constant that leaves the data alone, so folding is no change."""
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
