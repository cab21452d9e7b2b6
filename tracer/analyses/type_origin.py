"""Follows an element type back to the input, constant or op that sets it."""

from __future__ import annotations

from collections.abc import Container

from tracer.engine.element_types import TypeChecks
from tracer.engine.record import Trace
from tracer.meanings.control import LoopStart
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Cast
from tracer.steps.record import Ref


class TypeOrigins:
    """Finds where the element types of one trace are set."""

    def __init__(self, trace: Trace) -> None:
        self._checks = TypeChecks(trace.model, trace.options)
        self._origins: dict[Ref, Ref] = {}

    def path(self, ref: Ref) -> list[Ref]:
        """The native tensors that hand the type on: `ref` first, and last the one that sets it."""
        return [one for one in self._walk(ref, ()) if one.value] or [ref]

    def origin(self, ref: Ref) -> Ref:
        """The tensor that sets the type. Paths that meet are walked only once."""
        path = self._walk(ref, self._origins)
        origin = self._origins.get(path[-1])
        if origin is None:
            origin = next((one for one in reversed(path) if one.value), ref)
        self._origins.update(dict.fromkeys(path, origin))
        return origin

    def _walk(self, ref: Ref, ends: Container[Ref]) -> list[Ref]:
        """Back to the first of `ends`, to what sets the type, or once round a cycle."""
        path = {ref: None}
        while ref not in ends and (parent := self._parent(ref)) and parent not in path:
            ref = parent
            path[ref] = None
        return list(path)

    def _parent(self, ref: Ref) -> Ref | None:
        visit, step = ref.visit, ref.step
        if visit and ref in visit.outputs and not visit.bodies and not visit.is_constant:
            place = list(visit.outputs).index(ref)
            tie = next(
                (one for one in self._checks.type_groups(visit) if place in one.results), None
            )
            if tie and tie.operands:
                return _type_source(ref, [visit.inputs[n] for n in tie.operands])
            if tie and tie.fixed:
                return None
        if step is None or isinstance(step.meaning, Cast | ShapeOf):
            # A cast within an op's own steps may come back to the type of its operand.
            is_inner = step and visit and len(visit.steps) > 1
            return _type_source(ref, list(visit.inputs[:1])) if visit and is_inner else None
        if isinstance(step.meaning, LoopStart):  # its first result is the counter
            place = list(step.results).index(ref)
            return step.operands[place - 1] if place else None
        operands: list[Ref | None] = list(step.operands[isinstance(step.meaning, Fill) :])
        return _type_source(ref, operands)


def _type_source(ref: Ref, operands: list[Ref | None]) -> Ref | None:
    """The operand that a result has its type from. Data is preferred to a constant."""
    alike = [one for one in operands if one and one.fact.dtype == ref.fact.dtype]
    return next((one for one in alike if one.origin), alike[0] if alike else None)
