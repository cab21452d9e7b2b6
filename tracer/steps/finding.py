"""Findings and requirements are data. Only `tracer.render` makes sentences of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tracer.dims import Dim, evaluate
from tracer.facts.scope import Relation
from tracer.steps.record import Step, Visit


@dataclass(slots=True, eq=False)
class Requirement:
    """A condition on sizes that an op needs, and that was neither proved nor refuted."""

    relation: Relation
    left: Dim
    right: Dim
    code: str  # of the error that breaking it would be
    site: Visit | None  # None where no one op asks for it
    conditional: bool = False  # it lies in a branch or a loop body that may not run

    def holds_at(self, sizes: dict[str, int]) -> bool:
        """Raises KeyError if it has a symbol that `sizes` lacks."""
        try:
            left, right = evaluate(self.left, sizes), evaluate(self.right, sizes)
            if self.relation is Relation.DIVIDES:
                return right % left == 0
        except ZeroDivisionError:
            return False
        if self.relation is Relation.AT_MOST:
            return left <= right
        return left == right or (self.relation is Relation.BROADCASTS and 1 in (left, right))


@dataclass(slots=True, eq=False)
class Finding:
    """An error, a warning or a note."""

    code: str  # docs/findings.md lists them
    severity: str  # "error", "warning" or "note"
    site: Visit | None = None  # if the finding is about an op
    details: dict[str, Any] = field(default_factory=dict)
    step: Step | None = None  # the one whose rule raised it

    @property
    def visit(self) -> Visit:
        """The site of a finding that is known to be about an op."""
        assert self.site is not None
        return self.site

    @property
    def failed_step(self) -> Step:
        """The step of a finding that is known to come from a shape rule."""
        assert self.step is not None
        return self.step


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]
