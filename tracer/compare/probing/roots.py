"""Finds the *roots* of a cone, which can take any value, and values for them that hit a target.

A cone's leaves cannot be given just any value: a relu's result is never negative, and a mask
follows from the token ids. So a trial sets the roots, further back, and computes the leaves from
them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any

import numpy as np

from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.steps.loops import WholeLoop
from tracer.compare.steps.op_kinds import PRODUCTS, is_affine
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.recurrent import Recurrent
from tracer.meanings.reduce import BatchNorm, Reduce
from tracer.steps.record import Ref, Step

_MOST_OPS = 32  # between the roots and the leaves
_MOST_LINKS = 8  # the most ops between a layer and a tensor that counts as free through it
_FLAT = 40.0  # here a sigmoid is as near to its limit as any epsilon
_INVERSES: dict[str, Callable[[Array], Any]] = {
    "sigmoid": lambda y: np.log(y.clip(0, 1) / (1 - y.clip(0, 1))).clip(-_FLAT, _FLAT),
    "tanh": lambda y: np.arctanh(y.clip(-1, 1)).clip(-_FLAT, _FLAT),
    "exp": lambda y: np.log(y.clip(0)).clip(-_FLAT),
    "log": np.exp,
    "sqrt": np.square,
    "square": lambda y: np.sqrt(y.clip(0)),
    "rsqrt": lambda y: y**-2.0,
    "reciprocal": lambda y: 1 / y,
}


class Roots:
    """The roots behind some leaves of BEFORE, and the ops between them.

    `usual` has the value of each root on the first probe.
    """

    def __init__(self, side: ProbedModel, leaves: Collection[Ref]) -> None:
        self.side, self.leaves = side, leaves
        self.ops: list[Step] = []  # from the roots to the leaves
        found: list[Ref] = []
        flow, met = side.flow, set[Ref]()
        pending: list[tuple[int, int, Ref]] = []  # the latest first

        def add(ref: Ref) -> None:
            if ref in flow.data and ref not in met:
                met.add(ref)
                place = flow.graph.place[flow.maker[ref]] if ref in flow.maker else -1
                heappush(pending, (-place, len(met), ref))

        for ref in leaves:
            add(ref)
        while pending:
            *_, ref = heappop(pending)
            op = flow.maker.get(ref)
            if op in self.ops:
                continue
            if op is None or len(self.ops) == _MOST_OPS or self._stops_at(ref, op):
                found.append(ref)
                continue
            self.ops.insert(0, op)
            for one in op.operands:
                add(one)
        self.usual = {ref: array for ref in found if (array := side.value(ref)) is not None}

    @property
    def are_multiplied(self) -> bool:
        """Whether a leaf is a product of two tensors that grow with the roots."""
        products = [op for op in self.ops if isinstance(op.meaning, PRODUCTS)]
        return any(self.side.flow.data.issuperset(op.operands) for op in products)

    def _stops_at(self, ref: Ref, op: Step) -> bool:
        side = self.side
        is_costly = isinstance(op.meaning, WholeLoop | Recurrent)
        return (
            ref in side.sources or op in side.opaque or is_costly or self._can_take_any_value(ref)
        )

    def _can_take_any_value(self, ref: Ref) -> bool:
        """Whether a tensor can take any value.

        A layer's result can. So can a scaled copy of it or a sum with it, if nothing else reads
        that result.
        """
        flow, chain = self.side.flow, [ref]
        for place, one in enumerate(chain):
            if place == _MOST_LINKS or one.fact.dtype not in FLOATS or one not in flow.maker:
                continue
            op = flow.maker[one]
            data = [operand for operand in op.operands if operand in flow.data]
            if one in self.side.sources or (isinstance(op.meaning, PRODUCTS) and len(data) == 1):
                return True
            is_sum = type(op.meaning) is Pointwise and op.function in ("add", "sub")
            if place < _MOST_LINKS and (op.is_move or is_sum or is_affine(flow, op)):
                chain += [
                    operand
                    for operand in data
                    if operand.fact.size == one.fact.size and operand not in self.leaves
                    if len(flow.users(operand)) == data.count(operand) == 1
                ]
        return False

    def within_bounds(self, values: Mapping[Ref, Array]) -> dict[Ref, Array] | None:
        """The values clipped to the bounds of their roots. None if all are within them already."""
        bounds = {
            ref: self.side.bounds[ref] for ref, one in values.items() if one.dtype.kind == "f"
        }
        cut = {
            ref: values[ref].clip(low, high)
            for ref, (low, high) in bounds.items()
            if ((values[ref] < low) | (values[ref] > high)).any()
        }
        return {**values, **cut} if cut else None

    def leaves_on(self, values: Mapping[Ref, Array], is_strict: bool) -> dict[Ref, Array | None]:
        """The values of the leaves, when some roots are set to other values."""
        again = self.side.evaluator(self.ops, {**self.usual, **values}, is_strict=is_strict)
        return {ref: again.value(ref) for ref in self.leaves}


def carried_back(
    side: ProbedModel, ops: Collection[Step], ref: Ref, wanted: Array
) -> tuple[Ref, Array] | None:
    """Runs `ops` backwards: gives the tensor ahead of them, and a value that makes `ref` `wanted`.

    A value is one number for all elements, or an array with NaN where any number will do. The
    result is exact through reshapes, transposes and affine steps, and a guess through others. A
    miss does no harm, since any value is a fair probe.
    """
    while (op := side.flow.maker.get(ref)) and op in ops:
        data = [one for one in op.operands if one in side.flow.data]
        data = data[1:] if op.function == "where" and op.operands[0] in data else data
        if not data or data[0].fact.size is None:
            return None
        ref = max(data, key=lambda one: one.fact.size or 0)
        wanted = _operand_for(side, op, ref, wanted)
        if not np.isfinite(wanted).any():
            return None
    return ref, wanted


def _operand_for(side: ProbedModel, op: Step, operand: Ref, wanted: Array) -> Array:
    """A value for one operand of an op that makes its result `wanted`, or comes near."""
    meaning, function, result = op.meaning, op.function, op.results[0]
    is_square = function == "mul" and len({*op.operands}) == 1
    if is_square or function in _INVERSES:
        return np.asarray(_INVERSES["square" if is_square else function](wanted))
    is_line = function in ("add", "sub", "mul", "neg") or is_affine(side.flow, op)
    is_line &= isinstance(meaning, Pointwise | PerChannel | BatchNorm)
    if function == "div" and op.operands[0] is operand:
        is_line = True
    if is_line or (wanted.ndim and (op.is_move or meaning.moves) and len(op.results) == 1):
        held = {ref: side.value(ref) for ref in op.operands if ref in side.flow.data}
        cone = Cone(result, [op], [*held])
        return solved(lambda x: side.replay(cone, {**held, operand: x}), operand, wanted)
    if isinstance(meaning, Pointwise | Cast) and operand.fact.shape == result.fact.shape:
        return wanted
    number = np.asarray(wanted.flat[np.isfinite(wanted).argmax()])
    if isinstance(meaning, Reduce) and function == "sum":
        return np.asarray(number * (result.fact.size or 1) / (operand.fact.size or 1))
    return number


def solved(line: Callable[[Array], Array | None], operand: Ref, wanted: Array) -> Array:
    """Inverts a function that only moves, scales and shifts elements, by calling it three times."""
    shape: Any = operand.fact.shape
    shift, ones = line(np.zeros(shape)), line(np.ones(shape))
    if shift is None or ones is None or shift.dtype.kind != "f":
        return np.array(np.nan)
    slope = ones - shift
    found = np.asarray((wanted - shift) / slope)
    is_set = np.isfinite(found)
    if not is_set.any() or np.ptp(found[is_set]) == 0:
        return np.asarray(found.flat[is_set.argmax()] if found.size else np.nan)
    made = np.full(operand.fact.size or 0, np.nan)
    indices = line(np.arange(len(made), dtype=float).reshape(shape))
    if indices is not None:
        places = np.rint((indices - shift) / slope)[is_set]
        made[np.nan_to_num(places).clip(0, len(made) - 1).astype(int)] = found[is_set]
    return made.reshape(shape)


_FACTORS = np.geomspace(1e-6, 1e6, 7)
_HALVINGS = 32  # from a ratio of 100 to float32's last digit
MOST_RUNS = 4 * len(_FACTORS) + _HALVINGS


def found_by_bisection(
    made_from: Callable[[Array], Array | None], usual: Array, wanted: float
) -> Array | None:
    """A value for a root at which the largest or least element of a tensor is `wanted`.

    This is a bisection, for where the ops cannot be run backwards. It first tries one number for
    all elements, which moves sums and maxima. Then it tries multiples of the first probe, which
    move a softmax or a variance.
    """
    first = made_from(usual)
    if first is None or not first.size:
        return None
    extreme = np.max if wanted > np.median(first) else np.min

    def miss(value: Array) -> float:
        made = made_from(value)
        return np.nan if made is None else float(extreme(made)) - wanted

    for shape in (np.ones((), usual.dtype), usual):
        factors = [*-_FACTORS[::-1], *_FACTORS]
        misses = [miss(shape * shape.dtype.type(factor)) for factor in factors]
        for (low, under), (high, over) in pairwise(zip(factors, misses)):
            if not under * over <= 0:
                continue
            for _ in range(_HALVINGS):
                middle = shape.dtype.type((low + high) / 2)
                if not (now := miss(shape * middle)):
                    break
                low, high = (middle, high) if now * under > 0 else (low, middle)
            return np.asarray(shape * middle)
    return None
