"""What a walk leaves open where sizes were given, or where branches were run."""

from __future__ import annotations

import numpy as np

from tracer.compare.checks.walk import PairWalk
from tracer.compare.probing.questions import Question
from tracer.compare.record import Reason
from tracer.compare.steps.branches import Branch
from tracer.steps.record import Ref


def check_given_sizes(walk: PairWalk) -> bool:
    """Compares what decides the sizes. False if one of them has no partner."""
    before, after = walk.ledger.flows
    matcher, judge = walk.matcher, walk.judge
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
    twins = {ref: link.before for ref in theirs if (link := judge.links.get(ref))}
    theirs = [ref for ref in theirs if twins.get(ref) not in ours]
    ours = [ref for ref in ours if ref not in twins.values()]
    if [ref.fact.size for ref in ours] != [ref.fact.size for ref in theirs]:
        return False
    for old, new in zip(ours, theirs):
        question = Question(old, new, np.ravel, np.ravel)
        walk.unequal.settle(question, judge.answer(question))
    return True


def check_arms(walk: PairWalk) -> None:
    """A branch that was run is only the same if the probes took each of its arms."""
    ledger = walk.ledger
    for side, flow in enumerate(() if ledger.faults else ledger.flows):
        for op in flow.ops:
            is_open = isinstance(op.meaning, Branch) and not op.meaning.is_covered
            if is_open and op not in walk.proved.covered:
                sites = (None, op.site) if side else (op.site, None)
                piece = ledger.owner.get(op) or ledger.claim()
                piece.doubts.append(Reason("arm", None, *sites))
