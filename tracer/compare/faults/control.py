"""Names a fault in a branch, a loop, a recurrent layer or the padding of boxes.

A recurrent layer is run again with each of the usual mistakes. The one that makes it agree with the
other model is the cause, whether that has a fused layer, a loop or unrolled steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.details import (
    ChangedSetting,
    Detail,
    PaddedBoxes,
    RecurrentMistake,
    RecurrentWeights,
)
from tracer.compare.faults.settings import label
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.questions import Question
from tracer.compare.record import Reason
from tracer.compare.steps.branches import Branch
from tracer.compare.steps.flow import DataFlow
from tracer.compare.thresholds import HALF_TOLERANCE, TOLERANCE
from tracer.facts.fact import Fact
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.recurrent import GATES, Recurrent
from tracer.steps.record import Step

Mistake: TypeAlias = Callable[
    [Recurrent, list[Array]], Recurrent
]  # it changes the operands in place

_WEIGHTS = ("kernel", "recurrent kernel", "bias")
_MOST_MACS = 1 << 26  # of one run; there are about sixty


def changed_branch(ours: Sequence[Step], theirs: Sequence[Step]) -> Reason | None:
    before, after = (
        next((op for op in ops if isinstance(op.meaning, Branch)), None) for ops in (ours, theirs)
    )
    if bool(before) == bool(after) or "where" in map(label, theirs if before else ours):
        return None
    return Reason.between("branch", before, after)


def changed_padding(tester: EqualityTester, cones: Sequence[Cone]) -> Reason | None:
    """The fault if only one non-maximum suppression pads its results, and no op cuts that off."""
    sides = tester.before, tester.after
    makers = (map(side.flow.maker.get, cone.leaves) for side, cone in zip(sides, cones))
    before, after = (
        next((op for op in ops if op and type(op.meaning) is NonMaxSuppression), None)
        for ops in makers
    )
    if not before or not after or cones[0].top.fact.size == cones[1].top.fact.size:
        return None
    old, new = (getattr(op.meaning, "padded") for op in (before, after))  # noqa: B009
    return Reason.between("padded", before, after, PaddedBoxes(int(new))) if old != new else None


def changed_recurrence(
    tester: EqualityTester, question: Question, cones: Sequence[Cone]
) -> Reason | None:
    before, after = (
        next((op for op in cone.ops if label(op) in ("loop", *GATES)), None) for cone in cones
    )
    if not before and not after:
        return None
    detail: Detail | None = _found_mistake(tester, question, cones)
    if not detail and before and after and label(before) == label(after) != "loop":
        detail = _changed((tester.before.flow, tester.after.flow), before, after)
    if detail:
        return Reason.between("recurrence", before, after, detail)
    is_loop = before and after and "loop" in (label(before), label(after))
    return Reason.between("values", before, after, "loop") if is_loop else None


class _MistakenLayer(Meaning):
    layer: Recurrent
    apply: Mistake

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        changed = [*operands]
        return self.apply(self.layer, changed).compute(result, *changed)


def _found_mistake(
    tester: EqualityTester, question: Question, cones: Sequence[Cone]
) -> RecurrentMistake | None:
    sides, reads = (tester.before, tester.after), (question.read_before, question.read_after)
    values = [side.value(cone.top) for side, cone in zip(sides, cones)]
    for at in (0, 1):
        side, cone, other = sides[at], cones[at], values[1 - at]
        layers = {op: op.meaning for op in cone.ops if isinstance(op.meaning, Recurrent)}
        costs = [
            one.macs(*[r.fact for r in (op.results[0], *op.operands)]) for op, one in layers.items()
        ]
        if not layers or other is None or sum(c for c in costs if isinstance(c, int)) > _MOST_MACS:
            continue
        wanted, leaves = reads[1 - at](other), {ref: side.value(ref) for ref in cone.leaves}

        def agrees(ops: list[Step]) -> bool:
            made = side.replay(replace(cone, ops=ops), leaves)  # noqa: B023
            return made is not None and _are_near(wanted, reads[at](made))  # noqa: B023

        if agrees(cone.ops):
            return None  # they differ only on other probes
        for mistake, apply in _mistakes(next(iter(layers.values()))):
            mistaken = {
                op: replace(op, meaning=_MistakenLayer(one, apply)) for op, one in layers.items()
            }
            if agrees([mistaken.get(op, op) for op in cone.ops]):
                return mistake._replace(side=at)
    return None


def _are_near(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and excess_of(ours, theirs, HALF_TOLERANCE) is None


def _mistakes(layer: Recurrent) -> Iterator[tuple[RecurrentMistake, Mistake]]:
    gates = GATES[layer.function]
    if "reset_bias" in layer.extras:
        yield RecurrentMistake("reset"), _reset_first
    yield RecurrentMistake("direction"), lambda one, _: replace(one, reverse=not one.reverse)
    for places in ((1, 2, 3), (3,)):
        for order in list(permutations(range(len(gates))))[1:]:
            yield _moved(gates, order, len(places) == 1), partial(_reordered, places, order)
    yield RecurrentMistake("no-bias"), partial(_scaled_bias, 0)
    yield RecurrentMistake("double-bias"), partial(_scaled_bias, 2)
    if layer.function == "lstm":
        yield RecurrentMistake("states"), _swapped_states
        yield RecurrentMistake("forget"), _forget_bias


def _moved(gates: str, order: Sequence[int], is_bias: bool) -> RecurrentMistake:
    moves = [(gates[to], gates[source]) for to, source in enumerate(order) if to != source]
    return RecurrentMistake("gates", 0, moves, is_bias)


def _reset_first(layer: Recurrent, operands: list[Array]) -> Recurrent:
    if "reset_bias" not in layer.extras:
        return layer
    own = operands.pop(layer.extras.index("reset_bias") - len(layer.extras))
    operands[3] = operands[3] + np.concatenate([0 * own, 0 * own, own])
    return replace(layer, extras=[name for name in layer.extras if name != "reset_bias"])


def _reordered(
    places: Sequence[int], order: Sequence[int], layer: Recurrent, operands: list[Array]
) -> Recurrent:
    for place in places:
        operands[place] = _in_order(operands[place], order)
    return layer


def _in_order(rows: Array, order: Sequence[int]) -> Array:
    blocks = np.split(rows, len(order))
    return np.concatenate([blocks[source] for source in order])


def _scaled_bias(factor: float, layer: Recurrent, operands: list[Array]) -> Recurrent:
    operands[3] = operands[3] * factor
    return layer


def _swapped_states(layer: Recurrent, operands: list[Array]) -> Recurrent:
    operands[4], operands[5] = operands[5], operands[4]
    return layer


def _forget_bias(layer: Recurrent, operands: list[Array]) -> Recurrent:
    operands[3] = operands[3] + np.repeat(np.array([0, 1, 0, 0], np.float32), len(operands[3]) // 4)
    return layer


def _changed(flows: Sequence[DataFlow], before: Step, after: Step) -> Detail | None:
    """A setting or a weight that differs between two fused layers."""
    old, new = before.meaning, after.meaning
    if not isinstance(old, Recurrent) or not isinstance(new, Recurrent):
        return None  # a layer whose operands do not fit has only shapes
    if ("reset_bias" in old.extras) != ("reset_bias" in new.extras):
        return RecurrentMistake("reset", int("reset_bias" in new.extras))
    settings = [
        {
            "activations": [step.function for step in one.activations],
            "parameters of the activations": [n for step in one.activations for n in step.params],
            "clip": one.clip,
            "cell clip": one.cell_clip,
            "optional operands": [*one.extras],
        }
        for one in (old, new)
    ]
    for what, value in settings[0].items():
        if value != (other := settings[1][what]):
            return ChangedSetting(what, value, other)
    gates = GATES[old.function]
    for what, *refs in zip(_WEIGHTS, before.operands[1:], after.operands[1:]):
        left, right = (None if r in f.data else f.constants[r].array for f, r in zip(flows, refs))
        if left is None or right is None or left.shape != right.shape:
            continue
        is_coarse = any(f.constants[r].storage for f, r in zip(flows, refs))
        excess = excess_of(left, right, 0.1 if is_coarse else TOLERANCE)
        for order in permutations(range(len(gates))) if excess is not None else ():
            if _are_near(_in_order(left, order), right):
                return _moved(gates, order, what == "bias")
        if excess is not None:
            blocks = [
                gate for gate, part in zip(gates, np.split(excess, len(gates))) if part.max() > 0
            ]
            at, named = excess.argmax(), blocks if len(gates) > 1 else []
            return RecurrentWeights(what, named, left.item(at), right.item(at))
    return None
