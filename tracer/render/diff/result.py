"""What `tracer.diff` returns."""

from __future__ import annotations

from tracer.compare.record import Comparison
from tracer.render.diff.document import diff_document
from tracer.render.diff.report import diff_lines
from tracer.render.document import Json
from tracer.render.ink import Ink
from tracer.render.notebook import as_html


class DiffResult:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    @property
    def verdict(self) -> str:
        """One of "same", "different" and "undecided"."""
        return self._comparison.verdict

    def to_json(self) -> Json:
        """The document that `trace diff --json` prints."""
        return diff_document(self._comparison)

    def _repr_html_(self) -> str:
        return as_html(diff_lines(self._comparison, Ink(colour=True)))

    def __repr__(self) -> str:
        return "\n".join(diff_lines(self._comparison, Ink()))
