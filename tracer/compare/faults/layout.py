"""Faults of layout: the right numbers in the wrong places."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Literal

import numpy as np

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.details import WrongMove
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.probing.questions import EqualityResult, Question
from tracer.compare.record import Reason
from tracer.compare.steps.layers import fixed_shape
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Step

_MOST_RANK = 5
_MOST_MOVES = 8


def wrong_layout(
    matcher: Matcher, question: Question, answer: EqualityResult, cones: tuple[Cone, Cone]
) -> Reason | None:
    moves = [[op for op in cone.ops if op.is_move] for cone in cones]
    links = [matcher.tester.links.get(ref) for ref in cones[1].leaves]
    if {link and link.before for link in links} != {*cones[0].leaves}:
        return None
    is_mixed = answer.arrays is not None and is_shuffle(*answer.arrays)
    is_mixed &= not answer.rare or any(moves)  # a few flags are soon a shuffle of others
    fix = _fixing_move(matcher, question, answer, cones[1])
    if not fix and not is_mixed:
        return None
    culprit, move = fix or (next(iter(moves[1]), None), None)
    is_flatten = move and move.fix == "ahead" and len(move.result) == 2 < len(move.source)
    first = next(iter(moves[0]), None)
    return Reason.between("flatten-order" if is_flatten else "layout", first, culprit, move)


def is_shuffle(ours: Array, theirs: Array) -> bool:
    """Whether two arrays hold the same numbers, in clearly different places."""
    if ours.size != theirs.size or excess_of(ours.ravel(), theirs.ravel(), 0.05) is None:
        return False
    return excess_of(np.sort(ours, None), np.sort(theirs, None), 1e-3) is None


def _fixing_move(
    matcher: Matcher, question: Question, answer: EqualityResult, cone: Cone
) -> tuple[Step, WrongMove] | None:
    """A move of AFTER's, and the transposition there after which the two sides agree."""
    side = matcher.tester.after
    if answer.arrays is None or answer.rare:
        return None
    wanted, leaves = answer.arrays[0], {ref: side.value(ref) for ref in cone.leaves}
    last_resort = None
    for op in [op for op in cone.ops if op.is_move][:_MOST_MOVES]:
        for moved, move in _transpositions(side, op):
            if (fixed := side.replay(cone, {**leaves, op.results[0]: moved})) is None:
                continue
            fixed = question.read_after(fixed)
            if fixed.shape == wanted.shape and excess_of(wanted, fixed, 2e-3) is None:
                if move.fix != "reshape":
                    return op, move
                last_resort = op, move  # a flatten that follows may tell it better
    return last_resort


def _transpositions(side: ProbedModel, op: Step) -> Iterator[tuple[Array, WrongMove]]:
    """What a move would give with a transposition in its place, or ahead of it."""
    data, made = side.value(op.operands[0]), side.value(op.results[0])
    if data is None or made is None or data.ndim > _MOST_RANK:
        return
    fix: Literal["instead", "ahead", "reshape"]
    transposes, orders = isinstance(op.meaning, Transpose), list(permutations(range(data.ndim)))
    orders.sort(key=lambda order: (data.transpose(order).shape != made.shape, order[:1] != (0,)))
    for order in orders[: 24 if data.size > 1 << 16 else None]:
        moved = data.transpose(order)
        if moved.shape == made.shape:
            fix = "instead"
        elif not transposes:
            fix = "ahead"
        elif list(order) == sorted(order):
            fix = "reshape"
        else:
            continue
        moved = moved.reshape(made.shape)
        if not np.array_equal(moved, made):
            yield (
                moved,
                WrongMove(
                    fix, order, transposes, fixed_shape(op.operands[0]), fixed_shape(op.results[0])
                ),
            )
