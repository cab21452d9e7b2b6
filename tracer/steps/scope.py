"""The scope of one trace, which keeps each finding and requirement with the op at work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct, field

from tracer.dims import Cause, CauseKind, Dim
from tracer.facts.details import Details
from tracer.facts.scope import Relation, Scope
from tracer.steps.finding import Finding, Requirement
from tracer.steps.record import Step, Visit


class BranchFindings(Struct):
    """What a part of the model that may not run has found."""

    findings: list[Finding] = field(default_factory=list)
    requirements: dict[object, Requirement] = field(default_factory=dict)


class TraceScope(Scope):
    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self.requirements: dict[object, Requirement] = {}
        self.site: Visit | None = None
        self.step: Step | None = None

    @property
    def visit(self) -> Visit:
        """The op at work, where there must be one."""
        assert self.site is not None
        return self.site

    def cause(self, kind: CauseKind, detail: str = "") -> Cause:
        return Cause(kind, detail, self.site)

    def report(self, code: str, severity: str, details: Details | str = "") -> None:
        self.findings.append(Finding(code, severity, self.site, details, self.step))

    def _keep(self, relation: Relation, left: Dim, right: Dim, code: str) -> None:
        if (key := (relation, left, right)) not in self.requirements:
            self.requirements[key] = Requirement(relation, left, right, code, self.site)

    @contextmanager
    def attempt(self) -> Iterator[BranchFindings]:
        """Traces what may not run: what it learns is forgotten, and findings are set aside."""
        outer = self.findings, self.requirements, self.site
        mark = self.knowledge.mark()
        attempt = BranchFindings()
        self.findings, self.requirements = attempt.findings, attempt.requirements
        try:
            yield attempt
        finally:
            self.findings, self.requirements, self.site = outer
            self.knowledge.rewind(mark)

    def accept(self, attempt: BranchFindings, *, certain: bool) -> None:
        """Takes over what an attempt found. If it is `certain` to run, its requirements bind."""
        self.findings += attempt.findings
        for key, requirement in attempt.requirements.items():
            requirement.conditional |= not certain
            self.requirements.setdefault(
                (key, None) if requirement.conditional else key, requirement
            )
