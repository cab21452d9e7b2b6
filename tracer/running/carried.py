"""Finds the state that one call of a model hands to the next: caches, and recurrent state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from tracer.analyses.caches import caches, token_axis
from tracer.compare.record import Comparison, PortPair
from tracer.compare.steps.variables import variables
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.ir.graph import Buffer
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat
from tracer.steps.evaluator import Evaluator
from tracer.steps.record import Ref, Step


class CarriedState(Struct, frozen=True, eq=False):
    """One tensor of state in one model."""

    ref: Ref  # the input, or what stands for a variable
    left: Ref  # what a call leaves for the next
    address: str | None  # where that is fetched; None if the runtime keeps it, or hides it
    writer: Step | None  # what adds to it; None if each call makes all of it anew
    is_kept: bool = False  # by the runtime, which cannot be given it
    is_own: bool = False  # the model's own variable, with a start of its own
    start: Array | None = None

    @property
    def growing_axis(self) -> int | None:
        """The axis along which each call makes it longer, if there is one."""
        old, new = self.ref.fact.shape or (), self.left.fact.shape or ()
        if self.writer is None or len(old) != len(new):
            return None
        if self.left.fact.size is None:  # it comes out of a branch, as in a merged decoder
            return token_axis(self.writer) if self.slides and self.room is None else None
        grown = [axis for axis, sizes in enumerate(zip(old, new)) if sizes[0] != sizes[1]]
        return grown[0] if len(grown) == 1 else None

    @property
    def room(self) -> int | None:
        """For a cache that does not grow: how many tokens a call can see."""
        axis = token_axis(self.writer) if self.writer else None
        shape = self.writer.results[0].fact.shape if self.writer else None
        size = shape[axis] if shape and axis is not None else None
        return size if isinstance(size, int) else None

    @property
    def slides(self) -> bool:
        """Whether new tokens are appended, and not written at their positions."""
        return self.writer is not None and isinstance(self.writer.meaning, Concat)


Sides: TypeAlias = tuple[CarriedState | None, CarriedState | None]


def carried_ports(comparison: Comparison) -> dict[PortPair, Sides]:
    """The paired inputs that are state. If only one model shows that, it holds for both."""
    traces = comparison.before, comparison.after
    ours, theirs = map(_carried, traces)
    found: dict[PortPair, Sides] = {}
    for port in comparison.inputs:
        one = ours.get(port.before) if port.before else None
        twin = theirs.get(port.after) if port.after else None
        if one or twin:
            found[port] = (
                one or _like(twin, port.before, comparison, 0),
                twin or _like(one, port.after, comparison, 1),
            )
    return found


def _like(
    known: CarriedState | None, ref: Ref | None, comparison: Comparison, side: int
) -> CarriedState | None:
    """The state of one model, worked out from the matching state of the other."""
    if known is None or ref is None:
        return None
    traces = comparison.before, comparison.after
    for port in comparison.outputs:
        ends, place = (port.before, port.after), port.positions[side]
        left, theirs = ends[side], ends[1 - side]
        if left and theirs and place is not None and not port.is_state[side]:
            is_stored = port.is_state[1 - side] and theirs.value is known.ref.value
            if is_stored or (theirs is known.left and not known.is_own):
                return CarriedState(
                    ref, left, traces[side].model.graph.outputs[place].id, known.writer
                )
    return None


def fed_buffers(trace: Trace) -> Sequence[Buffer]:
    """PyTorch's buffers are inputs of the graph that is run. ExecuTorch keeps its own to itself."""
    return () if trace.model.format == "executorch" else trace.main.graph.buffers


def _carried(trace: Trace) -> dict[Ref, CarriedState]:
    main, own = trace.main, [one for one in variables(trace) if not one.state.is_argument]
    if not own and min(len(main.inputs), len(main.outputs)) < 2:
        return {}
    # At numbers, a cache that grows does not fit its own input.
    free = run(trace.model, replace(trace.options, inputs={}, dims={}, most={}, variables={}))
    known = {one.name: one for cache in caches(free) for one in cache.tensors}
    outputs = {
        value_name(value): (ref, value.id) for value, ref in zip(main.graph.outputs, main.outputs)
    }
    found = {
        ref: CarriedState(ref, *outputs[one.output], one.writer)
        for ref in main.inputs
        if (one := known.get(value_name(ref.native))) and one.output
    }
    fed = fed_buffers(trace)
    written = {one.value: one.written.id for one in fed if one.written}
    hidden = {*trace.options.variables, *[one.value for one in main.graph.buffers if not fed]}
    evaluator = Evaluator(None, trace.graph.step_of)
    for place, state, left in own:
        ref, cache = main.inputs[place], known.get(state.name)
        start = evaluator.value(state.initial) if state.initial else None
        is_kept, writer = ref.value in hidden, cache.writer if cache else None
        found[ref] = CarriedState(ref, left, written.get(ref.native), writer, is_kept, True, start)
    return found
