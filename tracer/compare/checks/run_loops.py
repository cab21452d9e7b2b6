"""What running a loop leaves open, since no probe is aimed at the ops of its body."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from tracer.compare.checks.walk import PairWalk
from tracer.compare.details import UntestedNumber
from tracer.compare.record import Reason
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.loops import WholeLoop
from tracer.compare.steps.marks import SpecialPoint, marks
from tracer.compare.thresholds import CONSTANT_TOLERANCE, HALF_TOLERANCE, NO_LIMIT
from tracer.meanings.control import Choose, Control
from tracer.meanings.meaning import Array
from tracer.steps.record import Step


def check_run_loops(walk: PairWalk) -> None:
    ledger = walk.ledger
    for side, flow in enumerate(() if ledger.faults else ledger.flows):
        loops = [(op, op.meaning) for op in flow.ops if type(op.meaning) is WholeLoop]
        known = _numbers(ledger.flows[1 - side]) if loops else np.zeros(0)
        for op, loop in loops:
            if loop.has_given_up:
                ledger.conditions.append("long-loops")
            doubts = [] if op in walk.proved.covered else _doubts(flow, loop, known)
            for doubt, step in [*doubts][:1]:
                doubt.before, doubt.after = (None, step.site) if side else (step.site, None)
                (ledger.owner.get(op) or ledger.claim()).doubts.append(doubt)


def _doubts(flow: DataFlow, loop: WholeLoop, known: Array) -> Iterator[tuple[Reason, Step]]:
    inner = _inside(flow, loop)
    for step in loop.steps:
        if type(step.meaning) is Choose and not _is_covered(loop, step):
            yield Reason("arm"), step
        low, high = loop.met.get(step, (0, 0))
        for mark in _turns(inner, [step]):
            # Storing a number as float16 moves a clamp a little, but a jump is another one.
            slack = HALF_TOLERANCE if mark.kind == "clamp" else CONSTANT_TOLERANCE
            for number in np.unique(mark.values[abs(mark.values) < NO_LIMIT]):
                is_passed = mark.kind == "clamp" and low < number < high
                if number and not is_passed and not np.isclose(known, number, slack, 0).any():
                    yield Reason("in-loop", UntestedNumber(float(number))), step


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


def _turns(flow: DataFlow, steps: Sequence[Step]) -> Iterator[SpecialPoint]:
    """The jumps and clamps on data. Those on a counter are met by every run."""
    for mark in (mark for step in steps for mark in marks(flow, step)):
        if mark.kind in ("jump", "clamp") and not mark.ref.fact.contents:
            yield mark


def _numbers(flow: DataFlow) -> Array:
    """All at which an op of a model turns, in a loop or not."""
    found = [*_turns(flow, flow.ops)]
    for op in flow.ops:
        if isinstance(op.meaning, WholeLoop):
            found += _turns(_inside(flow, op.meaning), op.meaning.steps)
    return np.unique(np.concatenate([np.zeros(0), *[mark.values for mark in found]]))
