"""Which op feeds which: the trace as a graph to walk in both directions.

A model's inputs and outputs get stand-in visits, so that they are places like any op. Constants
are no places: they belong to the ops that read them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tracer.analyses.why import find_tensor
from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value
from tracer.ir.order import reach
from tracer.steps.record import Ref, Visit

T = TypeVar("T")
Address = tuple[tuple[str, str], ...]


class Edge(NamedTuple):
    ref: Ref
    end: Visit | None  # the op at the other end; None for a constant


class Wiring:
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

    def at(self, wanted: Address) -> Visit | None:
        name = wanted[-1][0]
        return next((v for v in self.visits if v.node.name == name and address(v) == wanted), None)


def _ends(edges: Iterable[Edge]) -> list[Visit]:
    return [edge.end for edge in edges if edge.end]


def stand_in(kind: str, value: Value, ref: Ref) -> Visit:
    """A visit for a model's "input" or "output". Its node is of no dialect."""
    if kind == "input":
        return Visit(Node(title(value), "", kind, (), (value,), {}), None, (), (ref,))
    return Visit(Node(title(value), "", kind, (value,), (), {}), None, (ref,))


def beyond(items: Sequence[T], places: Mapping[T, int], start: int, step: int) -> T:
    """Of items in running order, the next after a place (1), the one before it (-1), or the first
    from it on (0). The search wraps round."""
    index = (bisect_right if step > 0 else bisect_left)(items, start, key=places.__getitem__)
    return items[(index - (step < 0)) % len(items)]


def address(visit: Visit) -> Address:
    """What finds the same op in another trace of the model, or of a newer file."""
    path = [(visit.node.name, visit.node.op)]
    while visit.parent:
        visit = visit.parent
        path.append((visit.node.name, visit.node.op))
    return tuple(reversed(path))


def shown_refs(visit: Visit) -> list[Ref]:
    """An op's results; for one with none, such as a model's output, what it is given."""
    return [ref for ref in visit.outputs or visit.inputs[:1] if ref]
