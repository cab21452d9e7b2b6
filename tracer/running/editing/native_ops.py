"""The graph of native ops that `extract` chooses a part from."""

from __future__ import annotations

from tracer.analyses.why import find_tensor, modules_named
from tracer.engine.naming import all_names
from tracer.engine.record import Trace
from tracer.frameworks.frames import is_control_flow, nodes_in_frames
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.order import operands, reach
from tracer.meanings.elementwise import Copy
from tracer.running.addresses import call_sites, called_body
from tracer.steps.applying import constant_ref
from tracer.steps.record import Ref, Visit


class NativeOps:
    """The ops and their edges. A call is replaced by its ops, and a loop or a branch is one op."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._graph = trace, trace.graph
        self._stored, inputs = set(trace.model.graph.constants), set(trace.main.inputs)
        self._all = call_sites(trace)
        self._calls = {
            visit for visit, place in self._all.items() if called_body(visit, place.body)
        }
        self.places = {  # in running order
            visit: place
            for visit, place in self._all.items()
            if visit not in self._calls and inputs.isdisjoint(visit.outputs)
        }
        # The first, since all the calls of a function share its constants.
        self.makers = {ref: one for one in reversed(self.places) for ref in one.outputs if ref}
        self.outputs = set(map(self._before_calls, trace.main.outputs))
        graphs = {place.body.graph for place in self.places.values()}
        inside = {node for graph in graphs for node in nodes_in_frames(graph)}
        self.enclosed = {visit for visit in self.places if visit.node in inside}

    def _before_calls(self, ref: Ref) -> Ref:
        while ref.visit in self._calls and (step := ref.step) and isinstance(step.meaning, Copy):
            ref = step.operands[0]
        return ref

    def _after_calls(self, ref: Ref) -> list[Ref]:
        """A tensor, and the results of the calls that give it."""
        found = [ref]
        for one in found:
            steps = [step for step in self._graph.users(one) if step.site in self._calls]
            found += [step.results[0] for step in steps if isinstance(step.meaning, Copy)]
        return found

    def reads(self, visit: Visit) -> dict[Value, Ref]:
        """All that an op reads, in its bodies too."""
        known = dict(zip(visit.node.inputs, visit.inputs)) | dict(self._graph.captures(visit))
        found = {}
        for value in operands(visit.node):
            if ref := known.get(value):
                found[value] = self._before_calls(ref)
            elif value in self._stored and value.constant:  # an initializer that only bodies read
                found[value] = constant_ref(value.constant)
                found[value].value = value
        return found

    def readers(self, ref: Ref) -> list[Visit]:
        graph, refs = self._graph, self._after_calls(ref)
        found = [one for same in refs for one in (*graph.readers(same), *graph.capturers(same))]
        return [one for one in found if one in self.places]

    def address(self, ref: Ref) -> str:
        maker = self.makers.get(ref)
        return (self.places[maker].prefix if maker else "") + str(ref.native.id)

    def named(self, name: str) -> list[Visit]:
        """The ops that a name stands for: one op, or all those of a call or a module.

        For an op inside a loop or a branch, it is that whole loop or branch.
        """
        exact = [
            visit
            for visit, place in self._all.items()
            if name in (place.prefix + visit.node.name, visit.node.name)
        ]
        visit = min(exact, key=lambda one: len(one.lineage), default=None)
        if visit is None:
            ref = find_tensor(self._trace, name)
            modules = {} if name in all_names(ref.native) else modules_named(self._trace, name)
            members = [one for ops in modules.values() for op in ops for one in self.holding(op)]
            if members:
                return list(dict.fromkeys(members))
            visit = ref.visit
        if visit is None or not (found := self.holding(visit)):
            raise InputError(f"{name} is an input or a constant, and not an op")
        return found

    def holding(self, visit: Visit) -> list[Visit]:
        """The op of this graph that contains a visit; for a call, the ops inside it."""
        outer = next((one for one in visit.lineage if one in self.places), None)
        found = [outer] if outer else [one for one in self.places if visit in one.lineage]
        return [one for one in found if not one.is_constant]

    def earlier(self, visit: Visit) -> list[Visit]:
        makers = (self.makers.get(ref) for ref in self.reads(visit).values())
        return [one for one in makers if one and not one.is_constant]

    def later(self, visit: Visit) -> list[Visit]:
        return [one for ref in visit.outputs if ref for one in self.readers(ref)]

    def whole_frames(self, chosen: set[Visit]) -> set[Visit]:
        """All ops of the TensorFlow 1 loops and conditionals that `chosen` has a part of."""

        def tied(visit: Visit) -> list[Visit]:
            prefix = self.places[visit].prefix
            before = [v for v in self.earlier(visit) if v in self.enclosed]
            awaited = [v for v in self.enclosed if v.node in visit.node.after]
            after = self.later(visit) if visit in self.enclosed else []
            return [*before, *after, *[v for v in awaited if self.places[v].prefix == prefix]]

        return reach([one for one in chosen if is_control_flow(one.node)], tied)
