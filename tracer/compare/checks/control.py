"""Checks sizes that depend on data, branches and loops, which probes may not fully cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from tracer.compare.checks.walk import PairWalk
from tracer.compare.details import UntestedNumber
from tracer.compare.probing.questions import Question
from tracer.compare.record import Reason
from tracer.compare.steps.branches import Branch
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.loops import WholeLoop
from tracer.compare.steps.special_points import SpecialPoint, special_points
from tracer.compare.thresholds import CONSTANT_TOLERANCE, HALF_TOLERANCE, NO_LIMIT
from tracer.meanings.control import Choose, Control
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step


def check_given_sizes(walk: PairWalk) -> bool:
    """Compares the tensors that decide such sizes. False if one has no partner."""
    before, after = walk.ledger.flows
    matcher, tester = walk.matcher, walk.tester
    paired = {*walk.pairs, *walk.pairs.values()}
    anchors = walk.anchors[0].opaque | walk.anchors[1].opaque
    held: list[list[Ref]] = []
    for flow in (before, after):
        makers = {ref: flow.maker.get(ref) for ref in flow.deciding}
        if any(op in anchors and op not in paired for op in makers.values()):
            return False
        held.append([ref for ref, op in makers.items() if op not in anchors])
    ours, theirs = held
    for ref in ours:
        matcher.advance(ref, None)
    for ref in theirs:
        matcher.advance(None, ref)
    counterparts = {ref: link.before for ref in theirs if (link := tester.links.get(ref))}
    theirs = [ref for ref in theirs if counterparts.get(ref) not in ours]
    ours = [ref for ref in ours if ref not in counterparts.values()]
    if [ref.fact.size for ref in ours] != [ref.fact.size for ref in theirs]:
        return False
    for old, new in zip(ours, theirs):
        question = Question(old, new, np.ravel, np.ravel)
        walk.unequal.account_for(question, tester.answer(question))
    return True


def check_arms(walk: PairWalk) -> None:
    """A branch that was run is only the same if the probes took each of its arms."""
    ledger = walk.ledger
    for side, flow in enumerate(() if ledger.faults else ledger.flows):
        for op in flow.ops:
            is_open = isinstance(op.meaning, Branch) and not op.meaning.is_covered
            if is_open and op not in walk.proved.covered:
                (ledger.owner.get(op) or ledger.claim()).doubts.append(
                    Reason.on_side("arm", side, op)
                )


def check_run_loops(walk: PairWalk) -> None:
    """A loop is run whole, so no probe is aimed at the thresholds in its body.

    Each of them must therefore be in the other model too, or the loop is undecided.
    """
    ledger = walk.ledger
    for side, flow in enumerate(() if ledger.faults else ledger.flows):
        loops = [(op, op.meaning) for op in flow.ops if type(op.meaning) is WholeLoop]
        known = _all_thresholds(ledger.flows[1 - side]) if loops else np.zeros(0)
        for op, loop in loops:
            if loop.has_given_up:
                ledger.conditions.append("long-loops")
            if op not in walk.proved.covered and (
                doubt := next(_loop_doubts(flow, side, loop, known), None)
            ):
                (ledger.owner.get(op) or ledger.claim()).doubts.append(doubt)


def _loop_doubts(flow: DataFlow, side: int, loop: WholeLoop, known: Array) -> Iterator[Reason]:
    inner = _inside(flow, loop)
    for step in loop.steps:
        if type(step.meaning) is Choose and not _is_covered(loop, step):
            yield Reason.on_side("arm", side, step)
        low, high = loop.met.get(step, (0, 0))
        for mark in _thresholds(inner, [step]):
            # Storing a number as float16 moves a clamp a little. A jump must not move at all.
            slack = HALF_TOLERANCE if mark.kind == "clamp" else CONSTANT_TOLERANCE
            for number in np.unique(mark.values[abs(mark.values) < NO_LIMIT]):
                is_passed = mark.kind == "clamp" and low < number < high
                if number and not is_passed and not np.isclose(known, number, slack, 0).any():
                    yield Reason.on_side("in-loop", side, step, UntestedNumber(float(number)))


def _is_covered(loop: WholeLoop, branch: Step) -> bool:
    """A branch on the counter takes the arms that it can take at these sizes."""
    makers = {loop.graph.maker.get(ref) for ref in branch.operands[1:] if not ref.fact.contents}
    return bool(branch.operands[0].fact.contents) or all(
        step in loop.met or isinstance(step.meaning, Control)
        for step in loop.steps
        if step in makers
    )


def _inside(flow: DataFlow, loop: WholeLoop) -> DataFlow:
    """The model with the tensors of a loop's body among its data."""
    inner = copy(flow)
    inner.data = loop.graph.data
    return inner


def _thresholds(flow: DataFlow, steps: Sequence[Step]) -> Iterator[SpecialPoint]:
    """The jumps and clamps on data. Those on the counter are met by every run."""
    for mark in (mark for step in steps for mark in special_points(flow, step)):
        if mark.kind in ("jump", "clamp") and not mark.ref.fact.contents:
            yield mark


def _all_thresholds(flow: DataFlow) -> Array:
    """Every number at which an op of a model jumps or clamps, in a loop or not."""
    found = [*_thresholds(flow, flow.ops)]
    for op in flow.ops:
        if isinstance(op.meaning, WholeLoop):
            found += _thresholds(_inside(flow, op.meaning), op.meaning.steps)
    return np.unique(np.concatenate([np.zeros(0), *[mark.values for mark in found]]))
