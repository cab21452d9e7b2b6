"""Which op feeds which: the trace as a graph to walk in both directions.

A model's inputs and outputs get stand-in visits, so that they are places like any op. Constants
are no places: they belong to the ops that read them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from tracer.analyses.why import find_tensor
from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value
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
        ops = [visit for visit in trace.visits() if not visit.is_constant]
        self.visits = [*self.inputs, *ops, *self.outputs]
        self.places = {visit: place for place, visit in enumerate(self.visits)}

    def producers(self, visit: Visit) -> list[Edge]:
        return [Edge(ref, self._maker(ref, visit)) for ref in visit.inputs if ref]

    def consumers(self, visit: Visit) -> list[Edge]:
        """The readers of each result. A body's result is read by the op that has the body."""
        results = filter(None, visit.outputs)
        return [Edge(ref, end) for ref in results for end in self._readers.get(ref, ())]

    def _maker(self, ref: Ref, reader: Visit) -> Visit | None:
        if ref.visit in self.places:
            maker: Visit = ref.visit
            return maker
        # What a loop carries is made by no op in its body.
        return None if ref.constant else self._inputs.get(ref, reader.parent)

    @cached_property
    def _readers(self) -> dict[Ref | None, list[Visit]]:
        readers: dict[Ref | None, list[Visit]] = {}
        for visit in self.visits:
            refs = visit.inputs
            if visit.bodies:
                refs = [*refs, *[ref for body in visit.bodies for ref in body.outputs]]
            for ref in refs:
                if (known := readers.get(ref)) is None:
                    readers[ref] = [visit]
                elif known[-1] is not visit:
                    known.append(visit)
        return readers

    def around(self, centres: Iterable[Visit], depth: int) -> set[Visit]:
        """The ops that lie at most `depth` edges upstream, or downstream, of the centres."""
        starts = set(centres)
        found = set(starts)
        for edges_of in (self.producers, self.consumers):
            seen, edge = set(starts), starts
            for _ in range(min(depth, len(self.visits))):
                edge = {end for visit in edge for _, end in edges_of(visit) if end} - seen
                seen |= edge
            found |= seen
        return found

    def named(self, name: str) -> Visit:
        """The op that has this name, or that makes the tensor that has it."""
        for visit in self.visits:
            if name in (visit.node.name, f"#{visit.node.name}"):
                return visit
        ref = find_tensor(self.trace, name)
        if ref.visit in self.places:
            maker: Visit = ref.visit
            return maker
        if ends := [self._inputs[ref]] if ref in self._inputs else self._readers.get(ref):
            return ends[0]
        raise InputError(f"no op makes or reads {name!r}")

    def at(self, wanted: Address) -> Visit | None:
        name = wanted[-1][0]
        return next((v for v in self.visits if v.node.name == name and address(v) == wanted), None)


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
