"""Links each read of a variable to the write that it sees, and finds the steps with effects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from tracer.meanings.control import Control, LoopStart
from tracer.meanings.elementwise import Copy
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.applying import constant_ref
from tracer.steps.graph import State
from tracer.steps.record import Ref, Step, TracedBody, Visit

_COPY = Copy()
_HANDLES = ("resource", "state")


class _VariableState(Struct):
    """What is known of one variable, at some point in the running order."""

    name: str
    initial: Ref | None = None
    read: Ref | None = None
    write: Step | None = None  # the last one, if every run makes it
    is_followed: bool = True
    reads: list[Step] = field(default_factory=list)  # the steps that give its value, as linked

    @property
    def fixed(self) -> Ref | None:
        """The variable's value, if it is a constant that no run changes. Then it is a weight."""
        initial = self.initial
        if not self.is_followed or self.write or not (initial and initial.constant):
            return None
        # A cache that starts empty is read at other shapes, and its caller may set it.
        is_cache = initial.fact.size == 0 and self.read and self.read.fact.size != 0
        return None if is_cache else initial


def with_state_linked(
    steps: Sequence[Step], main: TracedBody
) -> tuple[list[Step], list[State], list[Step]]:
    """The steps with their reads linked, the variables, and the steps that have effects.

    A read whose value is known has become a copy of that value.
    """
    linker = _StateLinker(steps, main)
    linked = [*map(linker.linked, steps)]
    better = {new: old for new, old, variable in linker.repeated if not variable.is_followed}
    state = []
    for variable in linker.variables.values():
        if fixed := variable.fixed:
            better |= {one: Step(_COPY, [fixed], one.site, one.results) for one in variable.reads}
        else:
            written = variable.write.operands[1] if variable.write else None
            ends = variable.initial, variable.read, written
            state.append(
                State(
                    variable.name,
                    *ends,
                    variable.is_followed,
                    False,
                    variable.reads,
                    variable.write,
                )
            )
    linked = [better.get(step, step) for step in linked] if better else linked
    for buffer, effects in _buffers(main):
        state.append(buffer)
        linked += [step for step in effects if type(step.meaning) is WriteState]
        linker.effects.update(dict.fromkeys(effects))
    if main.graph.buffers:  # a writer's step is not there if its rule failed
        return linked, state, [step for step in linked if step in linker.effects]
    return linked, state, list(linker.effects)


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


class _StateLinker:
    """Goes through the steps in running order, and tracks the last write to each variable."""

    def __init__(self, steps: Sequence[Step], main: TracedBody) -> None:
        self.variables: dict[str | Ref, _VariableState] = {}
        self.effects: dict[Step, None] = {}
        # Reads inside a branch or a loop. Their links are undone if a write there turns up later.
        self.repeated: list[tuple[Step, Step, _VariableState]] = []
        self._main, self._inputs = main, {*main.inputs}
        self._handles: dict[Ref, _VariableState] = {}
        self._initializers = {step.site for step in steps if type(step.meaning) is Initialize}

    def linked(self, step: Step) -> Step:
        meaning = step.meaning
        if type(meaning) is Variable:
            variable = self.variables.setdefault(meaning.name, _VariableState(meaning.name))
            variable.initial = variable.initial or next(iter(step.operands), None)
            self._handles[step.results[0]] = variable
            if meaning.handle.dtype not in _HANDLES:
                variable.read = variable.read or step.results[0]
                variable.reads.append(step)
        elif type(meaning) is ReadState:
            return self._read(step, meaning.at_start)
        elif type(meaning) is WriteState:
            self._write(step)
        elif handles := [ref for ref in step.operands if self._is_handle(ref)]:
            self._pass_handles(step, handles)
            return self._with_current_values(step)
        return step

    def _with_current_values(self, step: Step) -> Step:
        """Where a variable is itself an operand, reads the value that was last written to it."""
        operands = []
        for ref in step.operands:
            variable = None if ref.fact.dtype in _HANDLES else self._handles.get(ref)
            operands.append(variable.write.operands[1] if variable and variable.write else ref)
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

    def _variable(self, handle: Ref) -> _VariableState | None:
        if handle not in self._handles and handle in self._inputs:
            name = handle.native.name or handle.native.id
            self._handles[handle] = self.variables[handle] = _VariableState(name)
        return self._handles.get(handle)

    def _read(self, step: Step, at_start: bool) -> Step:
        variable = self._variable(step.operands[0])
        if variable is None or not (variable.is_followed or at_start):
            return step
        variable.initial = variable.initial or next(iter(step.operands[1:]), None)
        runs_once = _runs_once(step.site, self._main)
        if self._initializes(step):
            known, runs_once = variable.initial, False
        else:
            known = variable.write.operands[1] if variable.write and not at_start else variable.read
        if known is None:
            variable.read = step.results[0] if runs_once else variable.read
            variable.reads.append(step)
            return step
        copy = Step(_COPY, [known], step.site, step.results)
        if not runs_once:
            self.repeated.append((copy, step, variable))
        return copy

    def _write(self, step: Step) -> None:
        variable = self._variable(step.operands[0])
        if self._is_on_request(step):
            if variable and self._initializes(step):
                variable.initial = step.operands[1]
            return
        self.effects[step] = None
        if variable is None:  # it may be any variable
            for one in self.variables.values():
                one.write, one.is_followed = None, False
        elif self._initializes(step):
            variable.initial = step.operands[1]
        elif variable.is_followed and _runs_once(step.site, self._main):
            if variable.write:
                del self.effects[variable.write]
            variable.write = step
        else:
            variable.write, variable.is_followed = None, False

    def _pass_handles(self, step: Step, handles: Sequence[Ref]) -> None:
        """Follows a handle through a copy.

        Any other step without values may change the variable.
        """
        meaning = step.meaning
        if isinstance(meaning, Copy | LoopStart):
            for old, new in zip(step.operands[::-1], step.results[::-1]):
                if self._is_handle(old) and (variable := self._variable(old)):
                    self._handles[new] = variable
        elif not meaning.has_values and not isinstance(meaning, Control):
            variables = [*filter(None, map(self._variable, handles))]
            if variables and self._is_on_request(step):
                return
            self.effects[step] = None
            for variable in variables:
                variable.write, variable.is_followed = None, False


def _runs_once(visit: Visit, main: TracedBody) -> bool:
    """Whether an op runs exactly once in every run of the model."""
    bodies = [main, *[body for outer in visit.lineage[1:] for body in outer.bodies]]
    return all(body.runs == 1 and not body.graph.is_gated for body in bodies)
