"""One model as the diff reads it: the steps that depend on its inputs, and its constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from tracer.compare.steps.constants import ConstantEvaluator
from tracer.compare.steps.probe_evaluator import can_be_probed, largest_probe
from tracer.compare.steps.reading import USUAL, ControlReading
from tracer.compare.steps.variables import with_state_as_ends
from tracer.engine.record import Trace
from tracer.ir.constant import Absent
from tracer.meanings.shape_only import Opaque
from tracer.steps.graph import StepGraph
from tracer.steps.passes.precision import precision
from tracer.steps.passes.pruning import constants, identities, unused
from tracer.steps.record import Ref, Step, Visit

ValueRange: TypeAlias = tuple[float, float]


def data_graph(trace: Trace, lone: Collection[int] = ()) -> StepGraph:
    """The steps that change the data, as the file spells them. Variables become inputs and outputs.

    `lone` has the indices of the inputs that the other model lacks.
    """
    return _on_data(with_state_as_ends(trace, lone)[0])


def _on_data(graph: StepGraph) -> StepGraph:
    return precision(identities(constants(unused(graph))))


class DataFlow:
    """One model's steps on data, without copies, casts and quantising, and with lazy constants.

    What the casts and the quantising did to a tensor is kept in `ranges` and `resolutions`.
    """

    def __init__(
        self, trace: Trace, reading: ControlReading = USUAL, lone: Collection[int] = ()
    ) -> None:
        graph, self.variables = with_state_as_ends(trace, lone)
        count = len(graph.outputs)
        graph = reading.applied(_on_data(reading.with_ends(graph)))
        self.trace, self.graph, self.reading = trace, graph, reading
        self.deciding = [*dict.fromkeys(graph.outputs[count:])]  # they decide sizes from data
        self.ops, self.maker, self.data = graph.steps, graph.maker, graph.data
        self.inputs, self.outputs, self.effects = graph.inputs, graph.outputs[:count], graph.effects
        self.root, self.users = graph.root, graph.users
        self.largest_probe = largest_probe(trace.graph)
        assumed = {one.constant for one in trace.assumptions}
        self.constants = ConstantEvaluator(graph.step_of, assumed, self.largest_probe)
        read = [ref for step in trace.graph.steps for ref in step.operands if ref.constant]
        self.lacks_bytes = bool(trace.assumptions) or any(
            ref.constant and isinstance(ref.constant.payload, Absent) for ref in read
        )
        # Some runtimes drop elements where shapes do not fit. That counts as an error here.
        self.errors = [
            one
            for one in trace.findings
            if one.severity == "error" or one.code == "dropped-elements"
        ]
        self.broken = {finding.site for finding in self.errors}
        self.skipped: defaultdict[Ref, list[Step]] = defaultdict(list)  # copies and casts of it
        for by, step, stand_in in graph.removals:
            if by in (identities.name, precision.name) and step.operands:
                self.skipped[graph.current(stand_in or step.operands[0])].append(step)
        self.ranges: dict[Ref, ValueRange] = {}  # what its quantisation can hold
        self.resolutions: dict[Ref, float] = {}  # and the step from one code to the next
        for ref, roundings in graph.roundings.items():
            if limits := [one.limits for one in roundings if one.limits]:
                self.ranges[ref] = _overlap(limits)
                self.resolutions[ref] = max(one.resolution for one in roundings)

    @cached_property
    def meaning_types(self) -> set[type]:
        return {type(op.meaning) for op in self.ops}

    def can_probe(self, *refs: Ref) -> bool:
        return all(can_be_probed(ref.fact, self.largest_probe) for ref in refs)

    def hidden_state(self) -> Visit | None:
        """An op that may keep state which the diff does not follow."""
        unknown = (op for op in self.ops if op.site.unread or isinstance(op.meaning, Opaque))
        return next((op.site for op in chain(self.effects, unknown)), None)

    def range_of(self, ref: Ref) -> ValueRange | None:
        """The quantised range of a tensor, or of the reshapes and transposes of it that follow."""
        refs = [ref]
        while self.ranges and len(users := self.users(refs[-1])) == 1 and users[0].is_move:
            if refs[-1] in self.outputs:
                break
            refs.append(users[0].results[0])
        found = [self.ranges[one] for one in refs if one in self.ranges]
        return _overlap(found) if found else None


def _overlap(ranges: Sequence[ValueRange]) -> ValueRange:
    return max(low for low, _ in ranges), min(high for _, high in ranges)
