"""Links each read of a variable to the write that it sees, and finds the steps with effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tracer.meanings.control import Control, LoopStart
from tracer.meanings.elementwise import Copy
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.graph import State
from tracer.steps.record import Body, Ref, Step, Visit

_COPY = Copy()
_HANDLES = ("resource", "state")


@dataclass(slots=True)
class _Cell:
    """One variable, as far as the run has got."""

    name: str
    initial: Ref | None = None
    read: Ref | None = None
    write: Step | None = None  # the last, if the run is sure to make it
    is_followed: bool = True


def threaded(steps: Sequence[Step], main: Body) -> tuple[list[Step], list[State], list[Step]]:
    """The steps, the variables and the effects. A read of a known value has become a copy."""
    threader = _Threader(steps, main)
    linked = [*map(threader.linked, steps)]
    state = [
        State(
            one.name,
            one.initial,
            one.read,
            one.write.operands[1] if one.write else None,
            one.is_followed,
        )
        for one in threader.cells.values()
    ]
    return linked, state, list(threader.effects)


class _Threader:
    def __init__(self, steps: Sequence[Step], main: Body) -> None:
        self.cells: dict[str | Ref, _Cell] = {}
        self.effects: dict[Step, None] = {}
        self._main, self._inputs = main, {*main.inputs}
        self._handles: dict[Ref, _Cell] = {}
        self._initializers = {step.site for step in steps if type(step.meaning) is Initialize}

    def linked(self, step: Step) -> Step:
        meaning = step.meaning
        if type(meaning) is Variable:
            cell = self.cells.setdefault(meaning.name, _Cell(meaning.name))
            cell.initial = cell.initial or next(iter(step.operands), None)
            self._handles[step.results[0]] = cell
        elif type(meaning) is ReadState:
            return self._read(step)
        elif type(meaning) is WriteState:
            self._write(step)
        elif handles := [ref for ref in step.operands if self._is_handle(ref)]:
            self._hand_on(step, handles)
        return step

    def _is_handle(self, ref: Ref) -> bool:
        return ref in self._handles or ref.fact.dtype in _HANDLES

    def _cell(self, handle: Ref) -> _Cell | None:
        if handle not in self._handles and handle in self._inputs:
            name = handle.native.name or handle.native.id
            self._handles[handle] = self.cells[handle] = _Cell(name)
        return self._handles.get(handle)

    def _read(self, step: Step) -> Step:
        cell = self._cell(step.operands[0])
        if cell is None or not cell.is_followed:
            return step
        if known := cell.write.operands[1] if cell.write else cell.read:
            return Step(_COPY, [known], step.site, step.results)
        if _is_sure(step.site, self._main):
            cell.read = step.results[0]
        return step

    def _write(self, step: Step) -> None:
        cell = self._cell(step.operands[0])
        self.effects[step] = None
        if cell is None:  # it may be any variable
            for one in self.cells.values():
                one.write, one.is_followed = None, False
        elif not self._initializers.isdisjoint(step.site.lineage):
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
            self.effects[step] = None
            for cell in filter(None, map(self._cell, handles)):
                cell.write, cell.is_followed = None, False


def _is_sure(visit: Visit, main: Body) -> bool:
    """Whether an op runs exactly once in every run of the model."""
    bodies = [main, *[body for outer in visit.lineage[1:] for body in outer.bodies]]
    return all(body.runs == 1 and not body.graph.is_gated for body in bodies)
