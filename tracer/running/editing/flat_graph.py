"""A trace as one graph of ops, with its calls opened up: what a cut is chosen from."""

from __future__ import annotations

from tracer.analyses.why import find_tensor
from tracer.engine.record import Trace
from tracer.frameworks.frames import enclosed, is_gate
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.order import operands
from tracer.running.places import flattened, opened, reach
from tracer.steps.applying import constant_ref
from tracer.steps.record import Body, Ref, Visit


class FlatGraph:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.places: dict[Visit, tuple[str, Body]] = {}  # in running order
        self.makers: dict[Ref, Visit] = {}
        self._passed: dict[Ref, Ref] = {}  # a call's result is that of its body
        self._stored = set(trace.model.graph.constants)
        scopes: dict[Body, dict[Value, Ref]] = {}
        for prefix, body, visit in flattened(trace):
            if body not in scopes:
                given = [ref.native for ref in body.inputs] if body is trace.main else None
                scopes[body] = dict(zip(given or body.graph.inputs, body.inputs))
            made = [(v, ref) for v, ref in zip(visit.node.outputs, visit.outputs) if v and ref]
            read = [(v, ref) for v, ref in zip(visit.node.inputs, visit.inputs) if v and ref]
            scopes[body].update([*[pair for pair in read if pair[0] not in scopes[body]], *made])
            if inner := opened(visit, body):
                self._passed |= {ref: one for ref, one in zip(visit.outputs, inner.outputs) if ref}
            elif not (made and made[0][1] in trace.main.inputs):
                self.places[visit] = prefix, body
                self.makers |= {ref: visit for _, ref in made if ref not in self.makers}
        self.reads = {one: self._reads(one, scopes[body]) for one, (_, body) in self.places.items()}
        self.readers: dict[Ref, list[Visit]] = {}
        for visit, read_refs in self.reads.items():
            for ref in read_refs.values():
                self.readers.setdefault(ref, []).append(visit)
        self.outputs = set(map(self._source, trace.main.outputs))
        inside = {node for body in scopes for node in enclosed(body.graph)}
        self.enclosed = {visit for visit in self.places if visit.node in inside}

    def _source(self, ref: Ref) -> Ref:
        while ref in self._passed:
            ref = self._passed[ref]
        return ref

    def _reads(self, visit: Visit, scope: dict[Value, Ref]) -> dict[Value, Ref]:
        for value in operands(visit.node):
            if value not in scope and value in self._stored and value.constant:
                scope[value] = constant_ref(value.constant)  # an initializer that only bodies read
                scope[value].value = value
        outer = [value for value in operands(visit.node) if value in scope]
        return {value: self._source(scope[value]) for value in outer}

    def address(self, ref: Ref) -> str:
        maker = self.makers.get(ref)
        return (self.places[maker][0] if maker else "") + str(ref.native.id)

    def named(self, name: str) -> list[Visit]:
        """The op of a name; for a call its ops, and for an op in a loop or branch, that whole."""
        exact = [
            visit
            for prefix, _, visit in flattened(self.trace)
            if name in (prefix + visit.node.name, visit.node.name)
        ]
        visit = min(exact, key=_depth, default=None) or find_tensor(self.trace, name).visit
        if visit is None or not (found := self.holding(visit)):
            raise InputError(f"{name} is an input or a constant, and not an op")
        return found

    def holding(self, visit: Visit) -> list[Visit]:
        outer = next((one for one in _lineage(visit) if one in self.places), None)
        found = [outer] if outer else [one for one in self.places if visit in _lineage(one)]
        return [one for one in found if not one.is_constant]

    def earlier(self, visit: Visit) -> list[Visit]:
        makers = (self.makers.get(ref) for ref in self.reads[visit].values())
        return [one for one in makers if one and not one.is_constant]

    def later(self, visit: Visit) -> list[Visit]:
        return [one for ref in visit.outputs if ref for one in self.readers.get(ref, ())]

    def whole_frames(self, chosen: set[Visit]) -> set[Visit]:
        """The TensorFlow 1 loops and conditionals that are begun: half of one cannot run."""

        def tied(visit: Visit) -> list[Visit]:
            prefix = self.places[visit][0]
            before = [v for v in self.earlier(visit) if v in self.enclosed]
            awaited = [v for v in self.enclosed if v.node in visit.node.after]
            after = self.later(visit) if visit in self.enclosed else []
            return [*before, *after, *[v for v in awaited if self.places[v][0] == prefix]]

        return reach([one for one in chosen if is_gate(one.node)], tied)


def _lineage(visit: Visit) -> list[Visit]:
    line = [visit]
    while line[-1].parent:
        line.append(line[-1].parent)
    return line


def _depth(visit: Visit) -> int:
    return len(_lineage(visit))
