"""The sentence for a model that cannot be loaded or run."""

from __future__ import annotations

from tracer.compare.record import Reason
from tracer.render.diff.words import Details, Told, op_text
from tracer.render.findings.errors import failure_text
from tracer.render.findings.notices import notice_lines
from tracer.render.names import DisplayNames


def error_told(reason: Reason, details: Details) -> Told:
    error, side = details["error"], "after" if details["side"] else "before"
    failure = failure_text(error) if error.site and error.severity == "error" else None
    what = (
        f"{op_text(error.site)} {failure}" if failure else next(notice_lines(error, DisplayNames()))
    )
    also = "; after has an error too" if details.get("in_both") else ""
    return f"{side} has an error: {what}{also}", None
