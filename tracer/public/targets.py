"""What `Result.check` returns."""

from __future__ import annotations

from collections.abc import Callable

from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.public.graph import Listing, Op
from tracer.render.document import Json
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle
from tracer.render.targets import answer_json, answer_lines, wrong_format_text
from tracer.targets.checker import check
from tracer.targets.registry import release_named


class TargetResult:
    """Whether a model runs on a target. It prints as `trace check --target` does."""

    def __init__(self, trace: Trace, target: str, op_named: Callable[[str], Op]) -> None:
        release, self._format = release_named(target), trace.model.format
        if self._format not in release.target.formats:
            raise InputError(f"{release.target.name}: {wrong_format_text(release, [self._format])}")
        self._trace, self._answer, self._op_named = trace, check(trace, release), op_named

    @property
    def verdict(self) -> str:
        """One of "runs", "falls-back", "refused" and "unknown"."""
        return self._answer.verdict

    @property
    def ops(self) -> Listing[Op]:
        """The top-level ops that the verdict rests on."""
        return Listing([self._op_named(visit.node.name) for visit in self._answer.ops])

    def to_json(self) -> Json:
        """The target's entry in what `trace check --json` prints."""
        return answer_json(self._answer, self._format)

    def __repr__(self) -> str:
        return "\n".join(
            answer_lines(self._answer, self._format, DisplayNames(self._trace), TextStyle())
        )
