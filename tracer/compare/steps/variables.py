"""Turns each variable into an input and an output: its values before and after a run.

If two models agree on all of these from any state, and start from the same state, they agree for
any number of calls.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from tracer import dims
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.facts.fact import Fact
from tracer.ir.graph import Node, Value
from tracer.ir.types import Declared, DeclaredDim, Interval
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import Transpose
from tracer.meanings.state import Initialize, ReadState, WriteState
from tracer.steps.graph import State, StepGraph
from tracer.steps.record import Ref, Step

_COPY = Copy()
_OWN_SIZE = dims.symbol("_own", dims.Cause(dims.CauseKind.DATA), 0)


class FollowedVariable(NamedTuple):
    """A variable whose reads and writes are known, and that has been given an input."""

    place: int  # the index of that input
    state: State
    left: Ref  # stands for what a run leaves in it


def with_variables(trace: Trace) -> Trace:
    """Traces again with an input for each variable that has none. Free sizes get symbols."""
    if not _has_state(trace):
        return trace
    graph, taken = trace.graph, {value_name(ref.native) for ref in trace.main.inputs}
    names: dict[Hashable, str] = {}
    variables: dict[Value, list[Node]] = {}
    for state in graph.state:
        is_input = state.read in graph.inputs or (state.name in taken and _is_handed_in(state))
        if not is_input and (held := _held(state)):
            declared = Declared(held.dtype, tuple(_sizes(graph, state, held, names)))
            value = Value(_id(state), declared, name=state.name or "state")
            stored = state.initial.value if state.initial else None
            value.quantization = stored.quantization if stored else None
            variables[value] = [] if held.size else [step.site.node for step in state.readers]
    return run(trace.model, replace(trace.options, variables=variables)) if variables else trace


def _has_state(trace: Trace) -> bool:
    return bool(trace.main.graph.buffers or trace.kinds() & {ReadState, WriteState})


def _id(state: State) -> str:
    return f"the variable {state.name}"


def _is_handed_in(state: State) -> bool:
    """Whether a variable's handle is an input of the model."""
    steps = [*state.readers, *filter(None, [state.writer])]
    return any(step.operands and not step.operands[0].step for step in steps if _uses_handle(step))


def _uses_handle(step: Step) -> bool:
    return isinstance(step.meaning, ReadState | WriteState)


def _held(state: State) -> Fact | None:
    """The type and shape of a variable, if an input can stand for it.

    A variable that nothing writes is a weight, except in a format that uses variables only for
    state.
    """
    meanings = [step.meaning for step in state.readers]
    is_state = state.written or any(getattr(one, "at_start", False) for one in meanings)
    ref = state.readers[0].results[0] if meanings else state.written
    if not (state.is_followed and is_state and ref) or ref.fact.shape is None:
        return None
    can_size = ref.fact.size is not None or all(isinstance(one, ReadState) for one in meanings)
    return ref.fact if can_size else None


def _sizes(
    graph: StepGraph, state: State, held: Fact, names: dict[Hashable, str]
) -> Iterator[DeclaredDim]:
    """The sizes to declare for a variable. Axes that start equal and grow alike share a symbol."""
    shape = held.shape or ()
    starts, ends = (
        ref.fact.shape if ref and ref.fact.shape and len(ref.fact.shape) == len(shape) else shape
        for ref in (state.initial, state.written)
    )
    orders = [step.operands[1].fact.shape for step in _reorderings(graph, state)]
    for axis, (size, start, end) in enumerate(zip(shape, starts, ends)):
        own = dims.symbols(size)
        is_kept = not {*own}.isdisjoint(dims.symbols(end)) and not _grows(size, end)
        given = orders[0][0] if orders and orders[0] and not axis else start if is_kept else size
        if isinstance(size, int):
            yield size
        elif str(given) in graph.symbols or (orders and not axis and isinstance(given, int)):
            yield given if isinstance(given, int) else str(given)
        else:
            key = start, dims.substitute(end, {str(one): _OWN_SIZE for one in own})
            name = names.setdefault(key, f"state{len(names) + 1 if names else ''}")
            high = min([one.high for one in own], default=inf)
            yield name if high == inf else Interval(1, int(high), name)


def _grows(size: dims.Dim, end: dims.Dim) -> bool:
    return end != size and {*dims.symbols(size)}.isdisjoint(dims.symbols(end - size))


def _reorderings(graph: StepGraph, state: State) -> list[Step]:
    """The steps that pick a variable's rows by an input, as a beam search needs."""
    return [
        step
        for reader in state.readers
        for step in graph.users(reader.results[0])
        if type(step.meaning) is Gather and step.meaning.axis == 0
        if step.operands[1] in graph.inputs and len(step.operands[1].fact.shape or ()) == 1
    ]


def variables(trace: Trace) -> list[FollowedVariable]:
    """The variables of a trace that have an input."""
    if not _has_state(trace):
        return []
    inputs, found = trace.main.inputs, []
    places = {
        value_name(ref.native): at for at, ref in enumerate(inputs) if not _is_added(trace, ref)
    }
    added = {ref.native.id: at for at, ref in enumerate(inputs) if _is_added(trace, ref)}
    for state in trace.graph.state:
        is_own = state.read in inputs or _is_handed_in(state)
        place = places.get(state.name) if is_own else added.get(_id(state))
        if state.is_followed and place is not None and inputs[place].fact.dtype != "resource":
            last = state.written or inputs[place]
            left = Ref(last.fact, None, last.origin, None, inputs[place].native)
            found.append(FollowedVariable(place, state, left))
    return found


def _is_added(trace: Trace, ref: Ref) -> bool:
    return ref.value in trace.options.variables


def is_unchanged(graph: StepGraph, state: State) -> bool:
    """Whether a run leaves a variable as it found it."""
    ref = state.written
    while ref and ref is not state.read and (step := graph.maker.get(ref)):
        if type(step.meaning) is not Copy and step not in _reorderings(graph, state):
            break
        ref = step.operands[0]
    return ref is None or ref is state.read


def read_order(trace: Trace, place: int) -> list[int]:
    """The order of axes in which a model uses an input or a variable, if it always transposes it
    first.
    """
    graph, ref = trace.graph, trace.main.inputs[place]
    readers = [step for one in variables(trace) if one.place == place for step in one.state.readers]
    refs, orders = [step.results[0] for step in readers] or [ref], set()
    plain = tuple(range(len(ref.fact.shape or ())))
    for one in refs:
        for step in graph.users(one):
            if type(step.meaning) in (Copy, Cast):
                refs += step.results
            elif isinstance(step.meaning, Transpose):
                orders.add(tuple([axis % len(plain) for axis in step.meaning.order or plain[::-1]]))
            elif not isinstance(step.meaning, ShapeOf | WriteState):
                orders.add(plain)
    return [*(orders.pop() if len(orders) == 1 else plain)]


def beam_inputs(trace: Trace) -> dict[int, list[Step]]:
    """By index, the inputs that only reorder the rows of variables, and the steps that do so."""
    if not trace.options.variables:
        return {}
    graph = trace.graph
    steps = {
        step
        for state in graph.state
        for step in _reorderings(graph, state)
        if step.results[0].fact.shape == step.operands[0].fact.shape
    }
    users = {place: graph.users(ref) for place, ref in enumerate(graph.inputs)}
    return {place: [*some] for place, some in users.items() if some and steps.issuperset(some)}


def with_state_as_ends(
    trace: Trace, lone: Collection[int]
) -> tuple[StepGraph, list[FollowedVariable]]:
    """The graph with an extra output for each variable's last value, and those variables.

    `lone` has the indices of the inputs that the other model lacks. Such a variable keeps its
    initial value, and such a beam order is taken to be 0, 1, 2 and so on.
    """
    graph = trace.graph
    if not graph.state and not graph.effects:
        return graph, []
    found = variables(trace)
    sources = {
        step: step.operands[0]
        for place, steps in beam_inputs(trace).items()
        for step in steps
        if place in lone
    }
    kept, stores, outputs = [], [], [*graph.outputs]
    frozen: dict[Ref, Ref] = {}  # inputs that are variables themselves, with their initial values
    for one in found:
        state, source = one.state, graph.inputs[one.place]
        if one.place not in lone:
            kept.append(one)
            outputs.append(one.left)
            if state.writer and state.written:
                stores.append(Step(_COPY, [state.written], state.writer.site, [one.left]))
            else:
                outputs[-1] = source
        elif state.initial and state.initial.fact.shape == source.fact.shape:
            frozen[source] = state.initial
            source = state.initial
        sources |= dict.fromkeys(state.readers, source)

    def linked(step: Step) -> Step:
        if step in sources:
            return Step(_COPY, [sources[step]], step.site, step.results)
        if frozen.keys().isdisjoint(step.operands) or step in effects:
            return step
        operands = [frozen.get(ref, ref) for ref in step.operands]
        return Step(step.meaning, operands, step.site, step.results)

    writers = {one.state.writer for one in found} | _initializers(graph, found)
    # Converters leave an argument as it was, where the original changes it in place.
    is_plain = graph.state and all(state.is_argument for state in graph.state)
    effects = dict.fromkeys([step for step in graph.effects if not (is_plain or step in writers)])
    # A pass may rewrite a step that has values, so a write of its results stands for its effect.
    marks = {s: Step(WriteState(), s.results, s.site) for s in effects if s.meaning.has_values}
    steps = [*map(linked, (*graph.steps, *stores)), *marks.values()]
    lasting = [marks.get(step, step) for step in effects]
    return replace(graph, outputs=outputs, effects=lasting, steps=steps), kept


def _initializers(graph: StepGraph, found: Sequence[FollowedVariable]) -> set[Step]:
    """The writes that give a weight, or one of these variables, its initial value."""
    sites = {step.site for step in graph.steps if type(step.meaning) is Initialize}
    names = {one.state.name for one in found}
    others = {state.initial for state in graph.state if state.name not in names}
    writes = (step for step in graph.effects if type(step.meaning) is WriteState)
    return {
        step
        for step in writes
        if not sites.isdisjoint(step.site.lineage) and step.operands[1] not in others
    }
