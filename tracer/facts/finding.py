"""Findings and requirements are data. Only `tracer.render` makes sentences of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from tracer.dims import Cause, Dim, evaluate


class Relation(Enum):
    EQUAL = "=="
    AT_MOST = "<="
    DIVIDES = "divides"
    BROADCASTS = "broadcasts"


@dataclass(slots=True, eq=False)
class Requirement:
    """A condition on sizes that an op needs, and that was neither proved nor refuted."""

    relation: Relation
    left: Dim
    right: Dim
    code: str  # of the error that breaking it would be
    site: Any  # the engine's Visit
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
    code: str  # docs/findings.md lists them
    severity: str  # "error", "warning" or "note"
    site: Any = None  # the engine's Visit, if the finding is about an op
    details: dict[str, Any] = field(default_factory=dict)
    step: Any = None  # the Step whose rule raised it


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


class Unknowable(Exception):
    """A rule or a lowering needs something that is not known. Its results are unknown too."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


class Broken(Unknowable):
    """An error was recorded, and leaves no intended shape to go on with."""
