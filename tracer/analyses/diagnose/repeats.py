"""One cause gives one error: later errors that only repeat an earlier one are folded into it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer.facts.details import ModelAssertion
from tracer.steps.finding import Finding
from tracer.steps.record import Ref

_MOST_DISTINCT = 50  # errors that later ones are compared with


def without_repeats(findings: Sequence[Finding]) -> list[Finding]:
    """The findings. One that repeats an earlier one only adds its op to that one's `repeats`."""
    kept: list[Finding] = []
    errors: list[Finding] = []
    unknown: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first: Finding | None = None
        if finding.code == "unknown-op":
            node = finding.visit.node
            first = unknown.get((node.dialect, node.op))
        elif finding.severity == "error" or finding.in_branch:
            first = next((one for one in errors if _repeats_error(finding, one)), None)
        else:
            first = next(
                (one for one in kept[-_MOST_DISTINCT:] if _repeats_warning(finding, one)), None
            )
        if first is None:
            finding = replace(finding, repeats=[*finding.repeats])
            kept.append(finding)
            if finding.code == "unknown-op":
                unknown[finding.visit.node.dialect, finding.visit.node.op] = finding
            elif len(errors) < _MOST_DISTINCT and finding.site:
                errors.append(finding)
        elif finding.visit.node is not first.visit.node:
            first.repeats.append(finding.visit)
    return kept


def _repeats_warning(later: Finding, first: Finding) -> bool:
    """Whether two warnings have the same code, and are about ops of the same type."""
    if not later.site or not first.site or later.code != first.code:
        return False
    return bool(later.site.node.op == first.site.node.op)


def _repeats_error(later: Finding, first: Finding) -> bool:
    """Whether a later error has the same cause as the first."""
    if later.severity != first.severity or not later.site:
        return False
    if later.visit.node is first.visit.node or _is_final(first):
        return True
    if first.clash is None or later.clash is None:
        return _content(later) == _content(first) and later.visit.node.op == first.visit.node.op
    one, other = first.clash.quoted, later.clash.quoted
    # The same two numbers clash again, or multiples of them.
    is_scaled = one[0] * other[1] == one[1] * other[0] or one[0] * other[0] == one[1] * other[1]
    return is_scaled and (later.code == first.code or _descends(later, first))


def _content(finding: Finding) -> object:
    """What a finding says, apart from where."""
    details = finding.details
    content = details if isinstance(details, str) else details.key()
    return finding.code, content, finding.advice, finding.in_branch


def _is_final(error: Finding) -> bool:
    assertion = error.clash.context if error.clash else error.details
    return isinstance(assertion, ModelAssertion) and assertion.is_final


def _descends(later: Finding, first: Finding) -> bool:
    """Whether the later error's op is downstream of the first error's."""
    pending: list[Ref] = [ref for ref in later.visit.inputs if ref]
    seen = set(pending)
    while pending:
        step = pending.pop().step
        if step is not None:
            if step.site is first.site:
                return True
            pending += [ref for ref in step.operands if ref not in seen]
            seen.update(step.operands)
    return False
