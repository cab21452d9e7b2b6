"""What the ports of state need besides equal values: equal starts, and a partner each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.checks.outputs import check_pair
from tracer.compare.checks.walk import Walk
from tracer.compare.record import Port, Reason, Witness
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.variables import Variable, beam_inputs, variables
from tracer.compare.thresholds import TOLERANCE
from tracer.meanings.state import ReadState
from tracer.steps.record import Ref, Visit


def check_state(walk: Walk, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    ledger = walk.ledger
    found = [{one.place: one for one in variables(flow.trace)} for flow in ledger.flows]
    beams = [beam_inputs(flow.trace) for flow in ledger.flows]
    stores = {
        (side, ref.value): port
        for port in outputs
        for side, ref in enumerate((port.before, port.after))
        if ref and port.is_state[side]
    }
    starts = [{one.name: one.initial for one in flow.graph.state} for flow in ledger.flows]
    for port in inputs:
        ends = port.before, port.after
        for side, (ref, at) in enumerate(zip(ends, port.positions)):
            if ref is None or at is None:
                continue
            if ends[1 - side] is None and at in beams[side]:
                ledger.conditions.append(Reason("beam-order", {"input": ref}))
            if not port.is_state[side] or (one := found[side].get(at)) is None:
                continue
            start = starts[side][one.state.name]
            if ends[1 - side] is None:
                _check_lone(ledger, side, one)
            elif not port.is_state[1 - side]:
                _note_feedback(ledger, side, port, stores.get((side, ref.value)), start)
            elif side and (place := port.positions[0]) in found[0] and place is not None:
                ours = found[0][place]
                _check_start(walk, port, (starts[0][ours.state.name], start), (ours, one))


def _check_lone(ledger: Ledger, side: int, one: Variable) -> None:
    """It was compared at its initial value, and so only the first call is known to agree."""
    state, other = one.state, ledger.flows[1 - side]
    if state.writer is None:
        return
    details = {"side": side, "name": state.name}
    is_read = state.readers or (state.read and ledger.flows[side].trace.graph.users(state.read)[1:])
    if other.effects:
        sites: list[Visit | None] = [state.writer.site, other.effects[0].site]
        reason = Reason("state", details, None, *(sites[::-1] if side else sites))
        ledger.claim().doubts.append(reason)
    elif not is_read:
        ledger.conditions.append(Reason("state-unread", details))
    elif one.is_private:
        ledger.conditions.append(Reason("state-reset", details))
    else:
        sites = [state.writer.site, next(_frozen_reads(other, one.left), None)]
        reason = Reason("state-lone", details, None, *(sites[::-1] if side else sites))
        ledger.claim().faults.append(reason)


def _frozen_reads(flow: Flow, like: Ref) -> Iterator[Visit]:
    """The ops that read a variable of some size which nothing writes."""
    changing = {step for one in flow.trace.graph.state if one.written for step in one.readers}
    live = {step.site for step in changing}
    for step in flow.trace.steps():
        if isinstance(step.meaning, ReadState) and step.results[0].fact.size == like.fact.size:
            yield from [step.site] if step.site not in live else []


def _note_feedback(
    ledger: Ledger, side: int, port: Port, store: Port | None, start: Ref | None
) -> None:
    """`side` keeps the state that the other's caller must carry."""
    flow = ledger.flows[side]
    output = store and (store.after, store.before)[side]
    array = flow.constants[start].array if start and start not in flow.data else None
    first = "zeros" if array is not None and not array.any() else "stated" if start else None
    first = "empty" if start and start.fact.size == 0 else first
    details = {"side": side, "input": (port.after, port.before)[side], "output": output}
    ledger.conditions.append(Reason("feedback", details | {"start": first}))


def _check_start(
    walk: Walk, port: Port, starts: tuple[Ref | None, Ref | None], both: Sequence[Variable]
) -> None:
    ledger, (ours, theirs) = walk.ledger, starts
    before, after = ledger.flows
    if ours is None or theirs is None:
        if ours or theirs:
            details = {"side": int(theirs is None), "name": both[theirs is None].state.name}
            ledger.conditions.append(Reason("state-unset", details))
        return
    if ours.fact.size == theirs.fact.size == 0:
        return
    if ours in before.data or theirs in after.data:
        walk.matcher.advance(ours, theirs)
        check_pair(walk, ours, theirs, False, layout=port.arrangement)
        return
    sites = [_first_site(one) for one in both]
    old, new = before.constants[ours], after.constants[theirs]
    details = {"name": both[1].state.name}
    if old.array is None or new.array is None:
        kind = "absent" if old.is_absent or new.is_absent else "state"
        ledger.claim().doubts.append(Reason(kind, details, None, *sites))
        return
    witness = None
    if old.array.size == new.array.size:
        old = old.moved(port.arrangement.apply) if _is_for(port, ours) and port.arrangement else old
        assert old.array is not None
        left, right = old.array.ravel(), new.array.ravel()
        room = sum(np.max(one.bound) for one in (old, new) if one.bound is not None)
        excess = excess_of(left, right, TOLERANCE)
        if excess is None or excess.max() <= room:
            return
        at = int(excess.argmax())
        witness = Witness((at,), float(left[at]), float(right[at]))
    details |= {"shapes": (ours.fact.shape, theirs.fact.shape), "numbers": witness}
    ledger.claim().faults.append(Reason("state-initial", details, None, *sites))


def _is_for(port: Port, start: Ref) -> bool:
    return bool(port.before and port.before.fact.shape == start.fact.shape)


def _first_site(one: Variable) -> Visit | None:
    steps = [*one.state.readers, *filter(None, [one.state.writer])]
    return steps[0].site if steps else None
