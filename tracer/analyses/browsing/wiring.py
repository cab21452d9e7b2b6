"""Which op feeds which: the trace as a graph to walk in both directions.

Each input and output of the model gets a stand-in visit, so that it can be selected like an op. A
constant gets none: it belongs to the ops that read it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tracer.analyses.why import find_tensor
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value
from tracer.ir.order import reach
from tracer.steps.graph import all_read
from tracer.steps.record import Ref, Visit

Address = tuple[tuple[str, str], ...]


class Edge(NamedTuple):
    """A tensor that an op reads or makes, and the op at its other end."""

    ref: Ref
    end: Visit | None  # None for a constant


class Wiring:
    """The ops of one trace in running order, with the edges between them."""

    def __init__(self, trace: Trace) -> None:
        self.trace, main = trace, trace.main
        self._inputs = {
            ref: stand_in("input", ref.native, ref)
            for ref in main.inputs
            if not ref.visit and not ref.constant
        }
        self.inputs = list(self._inputs.values())
        self.outputs = [stand_in("output", *end) for end in zip(main.graph.outputs, main.outputs)]
        self._outputs: dict[Ref, list[Visit]] = {}  # one tensor may be several outputs
        for ref, output in zip(main.outputs, self.outputs):
            self._outputs.setdefault(ref, []).append(output)
        ops = [visit for visit in trace.visits() if not visit.is_constant]
        self.visits = [*self.inputs, *ops, *self.outputs]
        self.places = {visit: place for place, visit in enumerate(self.visits)}

    def producers(self, visit: Visit) -> list[Edge]:
        return [Edge(ref, self._maker(ref, visit)) for ref in visit.inputs if ref]

    def feeders(self, visit: Visit) -> list[Visit]:
        """The ops whose results an op reads, also as its bodies' results or a loop's state."""
        found: list[Visit] = []
        for ref in all_read(visit) if visit.bodies else visit.inputs:
            if ref and (maker := ref.visit or self._inputs.get(ref)):
                found.append(maker)
            elif ref and visit.parent and not ref.constant:
                found += self._carried_from(ref)
        return found

    def _carried_from(self, ref: Ref) -> list[Visit]:
        sources = self.trace.graph.sources
        origins = reach([ref], lambda one: () if one.visit else sources(one))
        makers = {one.visit or self._inputs.get(one) for one in origins}
        return sorted([v for v in makers if v and v in self.places], key=self.places.__getitem__)

    def consumers(self, visit: Visit) -> list[Edge]:
        """The readers of each result. A body's result is read by the op that has the body."""
        results = filter(None, visit.outputs)
        return [Edge(ref, end) for ref in results for end in self._readers(ref)]

    def _maker(self, ref: Ref, reader: Visit) -> Visit | None:
        if ref.visit in self.places:
            return ref.made_by
        # What a loop carries is made by no op in its body.
        return None if ref.constant else self._inputs.get(ref, reader.parent)

    def _readers(self, ref: Ref) -> list[Visit]:
        return [*self.trace.graph.readers(ref), *self._outputs.get(ref, ())]

    def around(self, centres: Iterable[Visit], depth: int) -> set[Visit]:
        """The ops that lie at most `depth` edges upstream, or downstream, of the centres."""
        starts = set(centres)
        above = reach(starts, lambda visit: _ends(self.producers(visit)), depth)
        return above | reach(starts, lambda visit: _ends(self.consumers(visit)), depth)

    def named(self, name: str) -> Visit:
        """The op that has this name, or that makes the tensor that has it."""
        for visit in self.visits:
            if name in (visit.node.name, f"#{visit.node.name}"):
                return visit
        ref = find_tensor(self.trace, name)
        if ref.visit in self.places:
            return ref.made_by
        if ends := [self._inputs[ref]] if ref in self._inputs else self._readers(ref):
            return ends[0]
        raise InputError(f"no op makes or reads {name!r}")


def _ends(edges: Iterable[Edge]) -> list[Visit]:
    return [edge.end for edge in edges if edge.end]


def stand_in(kind: str, value: Value, ref: Ref) -> Visit:
    """A visit for a model's "input" or "output". Its node is of no dialect."""
    if kind == "input":
        return Visit(Node(value_name(value), "", kind, (), (value,), {}), None, (), (ref,))
    return Visit(Node(value_name(value), "", kind, (value,), (), {}), None, (ref,))


def address(visit: Visit) -> Address:
    """A key that finds the same op in another trace of the model, or of a newer file."""
    path = [(visit.node.name, visit.node.op)]
    while visit.parent:
        visit = visit.parent
        path.append((visit.node.name, visit.node.op))
    return tuple(reversed(path))


def shown_refs(visit: Visit) -> list[Ref]:
    """An op's results; for one with none, such as a model's output, what it is given."""
    return [ref for ref in visit.outputs or visit.inputs[:1] if ref]
