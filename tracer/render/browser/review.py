"""A target's verdict on a model, with the ops that it marks in the browser."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Node
from tracer.render.browser.spans import Span
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle

if TYPE_CHECKING:
    from tracer.targets.target import Release

MARK = "◆"


class Review(NamedTuple):
    verdict: Span = Span("")  # for the banner
    lines: Sequence[str] = ()
    marks: Mapping[Node, tuple[str, str]] = {}  # a severity and a sentence


Reviewer: TypeAlias = Callable[[Trace], Review]  # asked again after each edit or reload


def target_review(release: Release, trace: Trace) -> Review:
    from tracer.render import targets
    from tracer.targets.checker import check

    answer, format = check(trace, release), trace.model.format
    if not answer.fits_format:
        raise InputError(f"{release.target.name}: {targets.wrong_format_text(release, [format])}")
    role = {"runs": "fix", "refused": "error"}.get(answer.verdict, "warning")
    verdict = Span(f"{MARK} {release.target.name}: {answer.verdict.replace('-', ' ')}  ", role)
    lines = [*targets.answer_lines(answer, format, DisplayNames(trace), TextStyle())]
    return Review(verdict, lines, targets.marks(answer))
