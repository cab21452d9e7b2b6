"""The marks on a drawing's ops: a finding, or how the op compares. A mark always has words too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tracer.analyses.report import Report
from tracer.render.findings.text import errors_first, finding_text
from tracer.render.names import DisplayNames
from tracer.steps.record import Visit

KINDS = ("error", "different", "warning", "undecided", "rewritten", "same")  # the worst first
FAULTS, PROBLEMS = KINDS[:2], KINDS[:4]
_MOST_OPENED = 4  # faults; a retrained model has one in every layer


class BoxMark(NamedTuple):
    kind: str
    text: str
    cause: str | None = None
    fix: str | None = None
    is_first: bool = False  # it describes a problem in full; other marks only refer to it
    number: int | None = None  # ops of two models that have one number correspond


def finding_marks(report: Report) -> dict[Visit, BoxMark]:
    marks: dict[Visit, BoxMark] = {}
    names = DisplayNames()
    for finding in errors_first(report.findings):
        if finding.severity == "note" or finding.site is None:
            continue
        told = finding_text(report, finding, names)
        said = told.headline.removeprefix(names.in_full(finding.site)).lstrip(": ")
        marks.setdefault(finding.site, BoxMark(finding.severity, said, told.cause, told.fix, True))
        for site in finding.repeats:
            marks.setdefault(site, BoxMark(finding.severity, f"see {names.op(finding.site)}"))
    return marks


def faults(marks: Mapping[Visit, BoxMark]) -> list[Visit]:
    """The first few faulty ops, which a drawing must show without folding."""
    found = [op for op, mark in marks.items() if mark.is_first and mark.kind in FAULTS]
    return found[:_MOST_OPENED]


def worst(marks: Iterable[BoxMark | None]) -> BoxMark | None:
    def rank(mark: BoxMark) -> tuple[int, bool]:
        return KINDS.index(mark.kind), not mark.is_first

    return min(filter(None, marks), key=rank, default=None)
