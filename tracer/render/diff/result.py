"""A diff's verdict, text and JSON, with what a run has measured. `tracer.diff` returns them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracer.compare.record import Comparison
from tracer.engine.run import collector_paused
from tracer.render.style import TextStyle

if TYPE_CHECKING:
    from tracer.compare.measured import Measurement
    from tracer.render.document import Json


class DiffResult:
    def __init__(self, comparison: Comparison, measurement: Measurement | None = None) -> None:
        self._comparison, self._measurement = comparison, measurement

    @property
    def verdict(self) -> str:
        """One of "same", "different" and "undecided"."""
        verdict = self._comparison.verdict
        return self._measurement.joined(verdict) if self._measurement else verdict

    def to_json(self) -> Json:
        """The document that `trace diff --json` prints."""
        from tracer.render.diff.document import diff_document

        document = diff_document(self._comparison)
        if self._measurement:
            from tracer.render.measured import measured_json

            measured = measured_json(self._comparison, self._measurement)
            document |= {"verdict": self.verdict, "measured": measured}
        return document

    def _repr_html_(self) -> str:
        from tracer.render.notebook import as_html

        return as_html(self._lines(TextStyle(colour=True)))

    def __repr__(self) -> str:
        return "\n".join(self._lines(TextStyle()))

    def _lines(self, style: TextStyle) -> Iterator[str]:
        return result_lines(self._comparison, self._measurement, style)


class RenderedDiff(DiffResult):
    """A result whose text and JSON are made at once, so that it never reads the models again.

    That costs less than a copy of the weights, and the files may then change.
    """

    def __init__(self, result: DiffResult) -> None:
        with collector_paused():
            self._verdict, self._document = result.verdict, json.dumps(result.to_json())
            self._texts = {colour: [*result._lines(TextStyle(colour))] for colour in (False, True)}

    @property
    def verdict(self) -> str:
        return self._verdict

    def to_json(self) -> Json:
        document: Json = json.loads(self._document)
        return document

    def _lines(self, style: TextStyle) -> Iterator[str]:
        return iter(self._texts[style.colour])


def result_lines(
    comparison: Comparison,
    measurement: Measurement | None,
    style: TextStyle,
    rewrites: bool = False,
) -> Iterator[str]:
    from tracer.render.diff.report import diff_lines

    yield from diff_lines(comparison, style, rewrites, closes=not measurement)
    if measurement:
        from tracer.render.measured import closing_line, measured_lines

        yield from ("", *measured_lines(comparison, measurement, style))
        yield from ("", closing_line(comparison, measurement, style))
