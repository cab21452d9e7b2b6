"""Links each read of a variable to the write that it sees, and finds the steps with effects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tracer.meanings.control import Control, LoopStart
from tracer.meanings.elementwise import Copy
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.applying import constant_ref
from tracer.steps.graph import State
from tracer.steps.record import Ref, Step, TracedBody, Visit

_COPY = Copy()
_HANDLES = ("resource", "state")


@dataclass(slots=True)
class _VariableState:
    """One variable, as far as the run has got."""

    name: str
    initial: Ref | None = None
    read: Ref | None = None
    write: Step | None = None  # the last, if the run is sure to make it
    is_followed: bool = True
    reads: list[Step] = field(default_factory=list)  # the steps that give its value, as linked

    @property
    def fixed(self) -> Ref | None:
        """Its one value, if that is a constant which no run changes: a weight."""
        initial = self.initial
        if not self.is_followed or self.write or not (initial and initial.constant):
            return None
        # A cache that starts empty is read at other shapes, and its caller may set it.
        is_cache = initial.fact.size == 0 and self.read and self.read.fact.size != 0
        return None if is_cache else initial


def threaded(steps: Sequence[Step], main: TracedBody) -> tuple[list[Step], list[State], list[Step]]:
    """The steps, the variables and the effects. A read of a known value has become a copy."""
    threader = _Threader(steps, main)
    linked = [*map(threader.linked, steps)]
    better = {new: old for new, old, cell in threader.repeated if not cell.is_followed}
    state = []
    for cell in threader.cells.values():
        if fixed := cell.fixed:
            better |= {one: Step(_COPY, [fixed], one.site, one.results) for one in cell.reads}
        else:
            written = cell.write.operands[1] if cell.write else None
            ends = cell.initial, cell.read, written
            state.append(State(cell.name, *ends, cell.is_followed, False, cell.reads, cell.write))
    linked = [better.get(step, step) for step in linked] if better else linked
    for buffer, effects in _buffers(main):
        state.append(buffer)
        linked += [step for step in effects if type(step.meaning) is WriteState]
        threader.effects.update(dict.fromkeys(effects))
    if main.graph.buffers:  # a writer's step is not there if its rule failed
        return linked, state, [step for step in linked if step in threader.effects]
    return linked, state, list(threader.effects)


def _buffers(main: TracedBody) -> Iterator[tuple[State, list[Step]]]:
    """The inputs that are changed in place, each with the steps that change it."""
    if not main.graph.buffers or not main.visits:
        return
    visits = {visit.node: visit for visit in main.visits}
    refs = {ref.value: ref for visit in main.visits for ref in visit.inputs if ref}
    refs |= {ref.value: ref for visit in main.visits for ref in visit.outputs if ref}
    refs |= {ref.value: ref for ref in (*main.outputs, *main.inputs)}
    for buffer in main.graph.buffers:
        read, written = refs[buffer.value], refs.get(buffer.written) if buffer.written else None
        if written:
            effects = [Step(WriteState(), [read, written], written.visit or main.visits[-1])]
        else:
            effects = [s for node in buffer.writers if node in visits for s in visits[node].steps]
        name = buffer.value.name or buffer.value.id
        initial = constant_ref(buffer.initial, buffer.value) if buffer.initial else None
        state = State(name, initial, read, written, bool(written), buffer.is_argument)
        yield state._replace(writer=effects[0] if written else None), effects


class _Threader:
    def __init__(self, steps: Sequence[Step], main: TracedBody) -> None:
        self.cells: dict[str | Ref, _VariableState] = {}
        self.effects: dict[Step, None] = {}
        # Linked reads in a branch or a loop, where a later write may come first after all.
        self.repeated: list[tuple[Step, Step, _VariableState]] = []
        self._main, self._inputs = main, {*main.inputs}
        self._handles: dict[Ref, _VariableState] = {}
        self._initializers = {step.site for step in steps if type(step.meaning) is Initialize}

    def linked(self, step: Step) -> Step:
        meaning = step.meaning
        if type(meaning) is Variable:
            cell = self.cells.setdefault(meaning.name, _VariableState(meaning.name))
            cell.initial = cell.initial or next(iter(step.operands), None)
            self._handles[step.results[0]] = cell
            if meaning.handle.dtype not in _HANDLES:
                cell.read = cell.read or step.results[0]
                cell.reads.append(step)
        elif type(meaning) is ReadState:
            return self._read(step, meaning.at_start)
        elif type(meaning) is WriteState:
            self._write(step)
        elif handles := [ref for ref in step.operands if self._is_handle(ref)]:
            self._hand_on(step, handles)
            return self._with_current_values(step)
        return step

    def _with_current_values(self, step: Step) -> Step:
        """A handle that is a tensor too has what was last written to it."""
        operands = []
        for ref in step.operands:
            cell = None if ref.fact.dtype in _HANDLES else self._handles.get(ref)
            operands.append(cell.write.operands[1] if cell and cell.write else ref)
        is_same = operands == list(step.operands)
        if is_same or not step.meaning.has_values:
            return step
        return Step(step.meaning, operands, step.site, step.results)

    def _is_on_request(self, step: Step) -> bool:
        return step.site.top.node in self._main.graph.on_request

    def _initializes(self, step: Step) -> bool:
        return not self._initializers.isdisjoint(step.site.lineage)

    def _is_handle(self, ref: Ref) -> bool:
        return ref in self._handles or ref.fact.dtype in _HANDLES

    def _cell(self, handle: Ref) -> _VariableState | None:
        if handle not in self._handles and handle in self._inputs:
            name = handle.native.name or handle.native.id
            self._handles[handle] = self.cells[handle] = _VariableState(name)
        return self._handles.get(handle)

    def _read(self, step: Step, at_start: bool) -> Step:
        cell = self._cell(step.operands[0])
        if cell is None or not (cell.is_followed or at_start):
            return step
        cell.initial = cell.initial or next(iter(step.operands[1:]), None)
        is_sure = _is_sure(step.site, self._main)
        if self._initializes(step):
            known, is_sure = cell.initial, False
        else:
            known = cell.write.operands[1] if cell.write and not at_start else cell.read
        if known is None:
            cell.read = step.results[0] if is_sure else cell.read
            cell.reads.append(step)
            return step
        copy = Step(_COPY, [known], step.site, step.results)
        if not is_sure:
            self.repeated.append((copy, step, cell))
        return copy

    def _write(self, step: Step) -> None:
        cell = self._cell(step.operands[0])
        if self._is_on_request(step):
            if cell and self._initializes(step):
                cell.initial = step.operands[1]
            return
        self.effects[step] = None
        if cell is None:  # it may be any variable
            for one in self.cells.values():
                one.write, one.is_followed = None, False
        elif self._initializes(step):
            cell.initial = step.operands[1]
        elif cell.is_followed and _is_sure(step.site, self._main):
            if cell.write:
                del self.effects[cell.write]
            cell.write = step
        else:
            cell.write, cell.is_followed = None, False

    def _hand_on(self, step: Step, handles: Sequence[Ref]) -> None:
        """A step that is given a handle passes it on, or may do anything to its variable."""
        meaning = step.meaning
        if isinstance(meaning, Copy | LoopStart):
            for old, new in zip(step.operands[::-1], step.results[::-1]):
                if self._is_handle(old) and (cell := self._cell(old)):
                    self._handles[new] = cell
        elif not meaning.has_values and not isinstance(meaning, Control):
            cells = [*filter(None, map(self._cell, handles))]
            if cells and self._is_on_request(step):
                return
            self.effects[step] = None
            for cell in cells:
                cell.write, cell.is_followed = None, False


def _is_sure(visit: Visit, main: TracedBody) -> bool:
    """Whether an op runs exactly once in every run of the model."""
    bodies = [main, *[body for outer in visit.lineage[1:] for body in outer.bodies]]
    return all(body.runs == 1 and not body.graph.is_gated for body in bodies)
