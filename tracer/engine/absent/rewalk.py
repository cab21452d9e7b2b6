"""A walk that goes only as far as it is asked to, and goes back when a constant changes.

A *position* is the place of a node in the main graph. Bodies belong to their owner's position.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from msgspec.structs import replace

from tracer.engine.control.flat_graphs import walk_flat_graph
from tracer.engine.record import Options, Trace
from tracer.engine.resuming import ResumableWalker, WalkPoint
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Model, Value
from tracer.steps.applying import constant_ref
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, TracedBody, Visit, visits_of


class GuessWalker(ResumableWalker):
    """A walker that can go back to an earlier position, and go on with other constants."""

    def __init__(self, model: Model, options: Options) -> None:
        graph = model.graph
        # TensorFlow's frames are walked in an order of their own, so they are all one position.
        self.length = 1 if graph.is_gated else len(graph.nodes)
        self.walked = 0  # ops, repeats included
        self._visits: list[list[Visit]] = []
        self._marks: list[WalkPoint] = []
        self._first_reads: dict[Constant, int] = {}
        super().__init__(model, replace(options, guessed={}))

    def ref(self, value: Value) -> Ref:
        if value.constant and isinstance(value.constant.payload, Absent):
            self._first_reads.setdefault(value.constant, len(self._visits))
        return super().ref(value)

    def set_guesses(self, values: Mapping[Constant, Constant]) -> int:
        """Goes back to the first read of a constant whose value changes. Gives that position."""
        old = self.options.guessed
        changed = [one for one, _ in old.items() ^ values.items()]
        if changed:
            self.options = replace(self.options, guessed=values)
        position = min(map(self.first_read, changed), default=len(self._visits))
        if position < len(self._visits):
            self._rewind(position)
        return position

    def first_read(self, constant: Constant) -> int:
        return self._first_reads.get(constant, len(self._visits))

    @contextmanager
    def guessing_from(self, position: int, values: Mapping[Value, Constant]) -> Iterator[None]:
        """Gives absent constants these values for a while, but not at their earlier readers."""
        self.at(position)
        self._rewind(position)
        earlier = {value: self.refs[value] for value in values if value in self.refs}
        for value in earlier:
            self.refs[value] = replace(constant_ref(values[value], value), value=value)
        options, later = self.options, {v.constant: c for v, c in values.items() if v.constant}
        self.options = replace(options, guessed={**options.guessed, **later})
        try:
            yield
        finally:
            self._rewind(position)
            self.refs.update(earlier)
            self.options = options

    def _rewind(self, position: int) -> None:
        self.go_back(self._marks[position])
        del self._visits[position:], self._marks[position:]
        while self._first_reads and next(reversed(self._first_reads.values())) >= position:
            self._first_reads.popitem()

    def at(self, position: int) -> list[Visit]:
        """The visits of a position, those in bodies included."""
        graph, scope = self.model.graph, self.scope
        while len(self._visits) <= position:
            self._marks.append(self.point())
            if graph.is_gated:
                made = walk_flat_graph(self, graph, None)
            else:
                node = graph.nodes[len(self._visits)]
                # A constant is made where it is first read, which may be far from its own node.
                is_constant = node.outputs and node.outputs[0] and node.outputs[0].constant
                made = [] if is_constant else self.walk([node], None)
            scope.site = None
            self._visits.append(list(visits_of(TracedBody(graph, (), made))))
            self.walked += len(self._visits[-1])
        return self._visits[position]

    def findings(self, position: int) -> list[Finding]:
        refused = [one for visit in self.at(position) for one in self.load_faults.get(visit, ())]
        is_last = position + 1 == len(self._marks)
        end = None if is_last else self._marks[position + 1].findings
        return refused + self.scope.findings[self._marks[position].findings : end]

    def partial_trace(self, first: int, last: int) -> Trace:
        """The visits and requirements of these positions, as a trace without findings."""
        visits = [one for at in range(first, last + 1) for one in self.at(at) if not one.parent]
        end = self._marks[last + 1].requirements if last + 1 < len(self._marks) else None
        needs = list(islice(self.scope.requirements.values(), self._marks[first].requirements, end))
        body, marks = TracedBody(self.model.graph, (), visits), (self.adopted, self.changed)
        return Trace(self.model, self.options, body, [], needs, self.scope.knowledge, *marks)
