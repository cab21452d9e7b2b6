"""Traces a model and runs the analyses that every command shows: findings, conditions and fixes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct, field

from tracer.analyses.cycles import with_cycles
from tracer.analyses.diagnose.repeats import without_repeats
from tracer.analyses.formula_limits import formula_limits
from tracer.analyses.layout import Roles, layouts, mixed_axes
from tracer.analyses.sizes import Conditions, conditions, pinned_dims
from tracer.analyses.stored_shapes import stored_shapes
from tracer.analyses.unknowns import unknowns
from tracer.engine.record import Options, Trace
from tracer.engine.run import collector_paused, refuse_unused_rules, run
from tracer.ir.graph import Model
from tracer.steps.finding import Finding, TypeFinding, errors_in
from tracer.steps.record import Ref

if TYPE_CHECKING:
    from tracer.analyses.diagnose.record import Diagnosis

_MOST_EXAMINED = 4  # errors after the first; each costs several traces


class Report(Struct, eq=False):
    """A trace and its default analyses."""

    trace: Trace
    findings: list[Finding]
    conditions: Conditions
    roles: dict[Ref, Roles]
    diagnoses: dict[Finding, Diagnosis] = field(default_factory=dict)

    __repr__ = object.__repr__

    @property
    def errors(self) -> list[Finding]:
        return errors_in(self.findings)


def examine(model: Model, options: Options, *, allows_unused_rules: bool = False) -> Report:
    with collector_paused():
        trace = run(model, options)
        if (idle := trace.unused_rules()) and not allows_unused_rules:
            refuse_unused_rules(idle)
        trace.findings = with_cycles(trace, trace.findings)
        roles = layouts(trace)
        sizes = Conditions() if trace.errors else conditions(trace)
        sizes.limits = formula_limits(trace)
        findings = [*trace.findings, *stored_shapes(trace), *pinned_dims(trace, sizes)]
        findings += () if trace.errors else mixed_axes(trace, roles)
        report = Report(trace, [*without_repeats(findings), *unknowns(trace)], sizes, roles)
        if any(isinstance(one, TypeFinding) for one in report.findings):
            from tracer.analyses.diagnose.element_types import TypeDiagnoser

            report.diagnoses = TypeDiagnoser(trace).examine_all(report.findings)
        # A loader's refusal has advice of its own, and no change of shapes would fix it.
        errors = [one for one in report.errors if one.site and not one.is_refusal]
        if errors := [one for one in errors if not isinstance(one, TypeFinding)]:
            _diagnose(report, errors)
        return report


def _diagnose(report: Report, errors: list[Finding]) -> None:
    from tracer.analyses.diagnose.diagnoser import Diagnoser

    diagnoser = Diagnoser(report.trace, report.roles)
    first, *later = errors
    diagnosis = report.diagnoses[first] = diagnoser.examine(first)
    if diagnosis.resizing or (diagnosis.fix and not diagnosis.fix.errors_left):
        # One change fixes all the errors, so they have one cause and are shown as one.
        folded = set(later)
        report.findings = [finding for finding in report.findings if finding not in folded]
        first.repeats += [error.visit for error in later]
    else:
        report.diagnoses |= {error: diagnoser.examine(error) for error in later[:_MOST_EXAMINED]}
