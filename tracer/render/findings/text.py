"""A finding as a headline and the lines under it. Text, JSON and the browser all use these."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field

from tracer.analyses.report import Report
from tracer.render.findings.errors import failure_text
from tracer.render.findings.notices import notice_lines
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, safe
from tracer.render.words import contents_text, fact_text, first_few
from tracer.steps.finding import Finding, TypeFinding
from tracer.steps.record import Ref

if TYPE_CHECKING:
    from tracer.analyses.diagnose.record import Diagnosis

SEVERITIES = ("error", "warning", "note")
_MOST_OPERANDS = 6
_OF_TENSORS = ("broadcast", "channels", "concat-size", "contraction", "rank", "window")
_OF_WIRING = ("cycle", "unmade-input")  # errors that no shape explains


class FindingText(Struct):
    """A finding in words. `cause` and `fix` are also among its `lines`."""

    headline: str
    lines: list[str] = field(default_factory=list)
    cause: str | None = None
    fix: str | None = None

    @property
    def message(self) -> str:
        return "\n".join([self.headline, *self.lines])


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorted by severity, and in running order within each."""
    return sorted(findings, key=lambda one: SEVERITIES.index(one.severity))


def finding_text(report: Report, finding: Finding, names: DisplayNames) -> FindingText:
    """Puts a finding into words, with its diagnosis if the report has one."""
    if isinstance(finding, TypeFinding):
        text = _type_finding_text(report, finding, names)
    elif finding.site and (failure := failure_text(finding)):
        text = FindingText(f"{names.in_full(finding.site)} {failure}")
        if finding.in_branch:
            text.lines.append("this is in a branch or a loop body that need not run")
        if finding.code not in _OF_WIRING:
            text.lines += _operand_lines(report, finding, names)
            if diagnosis := report.diagnoses.get(finding):
                _add_diagnosis(text, finding, diagnosis, names)
    else:
        headline, *lines = notice_lines(finding, names)
        text = FindingText(headline, lines)
    if finding.advice:
        text.lines.append(f"what to do: {safe(finding.advice)}")
    if finding.repeats:
        others = list(dict.fromkeys(names.op(visit) for visit in finding.repeats))
        text.lines.append(f"likewise at {first_few(others)}")
    return text


def finding_lines(
    report: Report, findings: list[Finding], names: DisplayNames, style: TextStyle
) -> Iterator[str]:
    """The findings with errors last, where a terminal leaves them in view."""
    for finding in sorted(findings, key=lambda one: -SEVERITIES.index(one.severity)):
        text = finding_text(report, finding, names)
        label, code = f"{finding.severity}:", f"[{finding.code}]"
        headline = "\n".join(style.wrapped(f"{label} {text.headline}  {code}"))
        middle = headline.removeprefix(label).removesuffix(code)
        yield f"{style(finding.severity, label)}{middle}{style('faint', code)}"
        for line in text.lines:
            parts = style.wrapped(f"  {line}")
            yield from ([style("fix", part) for part in parts] if line.startswith("fix") else parts)


def _operand_lines(report: Report, error: Finding, names: DisplayNames) -> Iterator[str]:
    # An assertion's own operands are only the verdict on the model's inputs.
    given = report.trace.main.inputs if error.code == "assertion" else _tensors_of(error)
    operands = given[:_MOST_OPERANDS]
    if sources := [f"{_operand_text(ref)} from {names.tensor(ref)}" for ref in operands]:
        yield f"it gets {'; '.join(sources)}"
    if any(ref in report.trace.assumed for ref in operands):
        yield "these shapes rest on assumed constants"


def _tensors_of(error: Finding) -> list[Ref]:
    """An op's inputs, without the constants in which Core ML and others keep its attributes."""
    refs = [ref for ref in error.visit.inputs if ref]
    used = {ref for step in error.visit.steps for ref in step.operands}
    if error.code not in _OF_TENSORS or len(refs) <= 2:  # its pads or axes may be the fault
        return [ref for ref in refs if ref in used or ref.fact.dtype != "string"]
    return [ref for ref in refs if ref in used or not _is_setting(ref)]


def _is_setting(ref: Ref) -> bool:
    """Whether an operand is a constant that acts as an attribute: a scalar or a short list."""
    fact = ref.fact
    is_list = len(fact.shape or ()) <= 1 and fact.dtype in ("int32", "int64", "bool", "string")
    return ref.constant is not None and (fact.shape == () or is_list)


def _operand_text(ref: Ref) -> str:
    return contents_text(ref.fact) or fact_text(ref.fact)


def _add_diagnosis(
    text: FindingText, error: Finding, diagnosis: Diagnosis, names: DisplayNames
) -> None:
    from tracer.render.findings import fixes

    text.lines += fixes.source_lines(diagnosis, names)
    text.cause = fixes.cause_line(error, diagnosis, names)
    if text.cause:
        text.lines.append(f"likely cause: {text.cause}")
    fix = diagnosis.fix
    resized = fixes.resizing_line(diagnosis.resizing) if diagnosis.resizing else None
    text.fix = fixes.fix_text(error, fix, names) if fix else resized
    if text.fix:
        text.lines.append(f"fix ({fixes.trial_text(fix.errors_left if fix else 0)}): {text.fix}")
    if fix and (caution := fixes.caution_line(fix)):
        text.lines.append(f"careful: {caution}")
    if fix and resized:
        text.lines.append(f"or: {resized}")


def _type_finding_text(report: Report, finding: TypeFinding, names: DisplayNames) -> FindingText:
    from tracer.render.findings import element_types as words
    from tracer.render.findings.fixes import trial_text

    text = FindingText(f"{names.in_full(finding.visit)} {failure_text(finding)}")
    text.lines += words.operand_lines(finding, names)
    if diagnosis := report.diagnoses.get(finding):
        trace, fix = report.trace, diagnosis.type_fix
        text.lines += words.origin_lines(trace, finding, diagnosis.type_path, names)
        if cause := words.cause_text(trace, diagnosis, names):
            text.cause = cause
            text.lines.append(f"likely cause: {cause}")
        if fix:
            text.fix = words.fix_text(trace, finding, fix, names)
            text.lines.append(f"fix ({trial_text(fix.errors_left)}): {text.fix}")
    return text
