"""A walker that can go back to an earlier point, and go on from there in another way.

Guesses for absent constants and fixes for errors are tried like this, so that the ops ahead of a
change are not traced again for each.
"""

from __future__ import annotations

from typing import NamedTuple

from tracer.engine.limits import InlinedOps
from tracer.engine.record import Options
from tracer.engine.sharing import StepSharing
from tracer.engine.walk import Walker
from tracer.facts.knowledge import Checkpoint
from tracer.ir.graph import Model


class WalkPoint(NamedTuple):
    """How much there was of everything between two nodes of the main graph."""

    refs: int
    findings: int
    requirements: int
    knowledge: Checkpoint


class ResumableWalker(Walker):
    """It starts inside the main graph, with its inputs made and none of its nodes walked."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        self._running.append(model.graph)
        self._sources.update(model.graph.inputs)
        self.inputs = self._inputs()

    def point(self) -> WalkPoint:
        scope = self.scope
        counts = len(self.refs), len(scope.findings), len(scope.requirements)
        return WalkPoint(*counts, scope.knowledge.checkpoint())

    def go_back(self, point: WalkPoint) -> None:
        scope = self.scope
        del scope.findings[point.findings :]
        while len(self.refs) > point.refs:
            self.refs.popitem()
        while len(scope.requirements) > point.requirements:
            scope.requirements.popitem()
        scope.knowledge.restore(point.knowledge)
        self.expansion = InlinedOps(self.model)
        self._sharing = StepSharing(self.checks, scope, self._types)
