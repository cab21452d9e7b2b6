"""Checks that each variable has a partner in the other model, and that both start alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.checks.outputs import check_pair
from tracer.compare.checks.walk import PairWalk
from tracer.compare.conditions import BeamOrder, LoneState, StateFeedback
from tracer.compare.details import InitialState, StateOf
from tracer.compare.record import PortPair, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.variables import beam_inputs, is_unchanged, variables
from tracer.compare.thresholds import TOLERANCE
from tracer.meanings.state import ReadState
from tracer.steps.graph import State
from tracer.steps.record import Ref, Visit


def check_state(walk: PairWalk, inputs: Sequence[PortPair], outputs: Sequence[PortPair]) -> None:
    ledger = walk.ledger
    found = [_states(flow) for flow in ledger.flows]
    beams = [beam_inputs(flow.trace) for flow in ledger.flows]
    stores = {
        (side, ref.value): port
        for port in outputs
        for side, ref in enumerate((port.before, port.after))
        if ref and port.is_state[side]
    }
    for port in inputs:
        ends = port.before, port.after
        states = [None if at is None else some.get(at) for at, some in zip(port.positions, found)]
        if states[0] and states[1]:
            _check_start(walk, port, states[0], states[1])
            continue
        for side, (ref, state) in enumerate(zip(ends, states)):
            if ref and ends[1 - side] is None and port.positions[side] in beams[side]:
                ledger.conditions.append(BeamOrder(ref))
            elif not (ref and state and state.is_followed):
                continue
            elif ends[1 - side] is None:
                _check_lone(ledger, side, state, ref)
            else:
                _note_feedback(ledger, side, port, stores.get((side, ref.value)), state.initial)


def _states(flow: DataFlow) -> dict[int, State]:
    """The model's own state by the place of its input, with the buffers that are not followed."""
    graph = flow.trace.graph
    places = {ref: place for place, ref in enumerate(graph.inputs)}
    states = {places[one.read]: one for one in graph.state if one.read and one.read in places}
    states |= {one.place: one.state for one in variables(flow.trace)}
    starts = {one.name: one.initial for one in flow.graph.state}
    return {
        place: one._replace(initial=starts[one.name])
        for place, one in states.items()
        if not one.is_argument
    }


def _check_lone(ledger: Ledger, side: int, state: State, ref: Ref) -> None:
    """Checks state that only one model has. The walk compared it only at its initial value."""
    graph, other = ledger.flows[side].trace.graph, ledger.flows[1 - side]
    name = state.name
    if state.writer is None or is_unchanged(graph, state):
        if state.initial in ledger.flows[side].data:
            ledger.conditions.append(LoneState("kept", side, name))
        return
    users = [step for step in graph.users(ref) if step is not state.writer]
    is_read = state.readers or (ref is state.read and (users or ref in graph.outputs))
    if hider := other.hidden_state():
        sites = (hider, state.writer.site) if side else (state.writer.site, hider)
        ledger.claim().doubts.append(Reason("state", StateOf(name, side), *sites))
    elif not is_read:
        ledger.conditions.append(LoneState("unread", side, name))
    elif any(getattr(step.meaning, "is_incidental", False) for step in state.readers):
        ledger.conditions.append(LoneState("reset", side, name))
    else:
        writer, reader = state.writer.site, next(_frozen_reads(other, ref), None)
        old, new = (reader, writer) if side else (writer, reader)
        ledger.claim().faults.append(Reason("state-lone", StateOf(name, side), old, new))


def _frozen_reads(flow: DataFlow, like: Ref) -> Iterator[Visit]:
    """The ops that read a variable of the same size as `like`, which nothing writes."""
    changing = {step for one in flow.trace.graph.state if one.written for step in one.readers}
    live = {step.site for step in changing}
    for step in flow.trace.steps():
        if isinstance(step.meaning, ReadState) and step.results[0].fact.size == like.fact.size:
            yield from [step.site] if step.site not in live else []


def _note_feedback(
    ledger: Ledger, side: int, port: PortPair, store: PortPair | None, start: Ref | None
) -> None:
    """Adds the condition that the other model's caller feeds back what `side` keeps as state."""
    flow = ledger.flows[side]
    given = (port.after, port.before)[side]
    output = (store.after, store.before)[side] if store else None
    assert given
    first: Literal["empty", "zeros", "stated"] | None = None
    if start:
        array = None if start in flow.data else flow.constants[start].array
        is_zeros = array is not None and not array.any()
        first = "empty" if start.fact.size == 0 else "zeros" if is_zeros else "stated"
    ledger.conditions.append(StateFeedback(side, given, output, first))


def _check_start(walk: PairWalk, port: PortPair, *both: State) -> None:
    ledger, (ours, theirs) = walk.ledger, (one.initial for one in both)
    before, after = ledger.flows
    if ours is None or theirs is None:
        if ours or theirs:
            side = int(theirs is None)
            ledger.conditions.append(LoneState("unset", side, both[side].name))
        return
    if ours.fact.size == theirs.fact.size == 0:
        return
    if ours in before.data or theirs in after.data:
        walk.matcher.advance(ours, theirs)
        check_pair(walk, ours, theirs, False, layout=port.arrangement)
        return
    sites, name = (_first_site(both[0]), _first_site(both[1])), both[1].name
    old, new = before.constants[ours], after.constants[theirs]
    if old.array is None or new.array is None:
        doubt = Reason("state", StateOf(name), *sites)
        is_absent = old.is_absent or new.is_absent
        ledger.claim().doubts.append(Reason("absent", None, *sites) if is_absent else doubt)
        return
    element = None
    if old.array.size == new.array.size:
        old = old.moved(port.arrangement.apply) if _is_for(port, ours) and port.arrangement else old
        assert old.array is not None
        left, right = old.array.ravel(), new.array.ravel()
        room = sum(np.max(one.bound) for one in (old, new) if one.bound is not None)
        excess = excess_of(left, right, TOLERANCE)
        if excess is None or excess.max() <= room:
            return
        at = int(excess.argmax())
        element = at, float(left[at]), float(right[at])
    initial = InitialState(name, (ours.fact.shape, theirs.fact.shape), element)
    ledger.claim().faults.append(Reason("state-initial", initial, *sites))


def _is_for(port: PortPair, start: Ref) -> bool:
    return bool(port.before and port.before.fact.shape == start.fact.shape)


def _first_site(one: State) -> Visit | None:
    steps = [*one.readers, *filter(None, [one.writer])]
    return steps[0].site if steps else None
