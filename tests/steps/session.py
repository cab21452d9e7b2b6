"""Runs a step graph several times in a row, and keeps its state from one run to the next."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from tracer.steps.evaluator import Evaluator, Held
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref


class Session:
    """`budget` and `rounds` are those of each run's Evaluator."""

    def __init__(self, graph: StepGraph, *, budget: float = inf, rounds: bool = True) -> None:
        self._graph, self._budget, self._rounds = graph, budget, rounds
        # By name, what the next run finds in each variable; None where that is not known.
        # One that is not listed starts from its initial value.
        self.state: dict[str, Held] = {}

    def run(self, inputs: Mapping[Ref, Held]) -> Evaluator:
        """The values of one more run. An input that is a variable need not be given."""
        graph = self._graph
        evaluator = Evaluator(inputs, graph.step_of, budget=self._budget, rounds=self._rounds)
        variables = [one for one in graph.state if not one.is_argument]
        for one in variables:
            if not one.is_followed:
                self.state[one.name] = None
            elif one.read and one.read in inputs:
                self.state[one.name] = inputs[one.read]
            elif one.name not in self.state:
                self.state[one.name] = evaluator.value(one.initial) if one.initial else None
            if one.read:
                evaluator.values[one.read] = self.state[one.name]
        self.state |= {one.name: evaluator.value(one.written) for one in variables if one.written}
        return evaluator
