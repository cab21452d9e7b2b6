"""What `tracer.trace` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tracer.analyses.report import Report
from tracer.engine.naming import all_names, suggestions
from tracer.engine.run import collector_paused
from tracer.formats.stamps import Stamps
from tracer.ir.errors import InputError
from tracer.ir.graph import About
from tracer.public.graph import Body, Listing, Op, Tensor, Views
from tracer.render.document import Json, all_diagnostics, document
from tracer.render.log import log_lines
from tracer.render.notebook import as_html
from tracer.render.style import TextStyle
from tracer.render.view import DisplayOptions

if TYPE_CHECKING:
    from tracer.public.targets import TargetResult


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    """An entry of the JSON document's `diagnostics`. Match on `code`: wording may change."""

    code: str
    severity: str  # "error", "warning" or "note"
    op: Op | None  # the very op, also where it is in a body
    message: str
    cause: str | None
    fix: str | None

    def __str__(self) -> str:
        return f"{self.severity}: {self.message}"

    def __repr__(self) -> str:
        return f"<Finding {self.severity} [{self.code}] {self.message.splitlines()[0]}>"


class Result:
    """A traced model. It prints as the command does."""

    def __init__(self, report: Report, stamps: Stamps) -> None:
        self._report, self._views = report, Views(report, stamps)

    @property
    def format(self) -> str:
        return self._report.trace.model.format

    @property
    def producer(self) -> str | None:
        """The program that wrote the file, with its version."""
        return self._about.producer or None

    @property
    def versions(self) -> dict[str, str]:
        """Of the format and its op sets."""
        return dict(self._about.versions)

    @property
    def metadata(self) -> dict[str, str]:
        """What else the file says of itself, by its own keys."""
        return dict(self._about.metadata)

    @property
    def inputs(self) -> Listing[Tensor]:
        return self._main.inputs

    @property
    def outputs(self) -> Listing[Tensor]:
        return self._main.outputs

    @property
    def ops(self) -> Listing[Op]:
        """The top-level graph in running order, as in the JSON document."""
        return self._main.ops

    def walk(self) -> Iterator[Op]:
        """Every op, each followed by the ops of its bodies."""
        return map(self._views.op, self._report.trace.visits())

    def op(self, name: str) -> Op:
        """The op of that name; of several, the first. Raises InputError if there is none."""
        if name not in self._ops:
            raise InputError(f"there is no op named {name!r}; {suggestions(name, self._ops, 'op')}")
        return self._ops[name]

    def tensor(self, name: str) -> Tensor:
        """A tensor by id or name, as `op` finds an op."""
        if name not in self._tensors:
            names = [tensor.name for tensor in self._tensors.values()]
            raise InputError(
                f"there is no tensor named {name!r}; {suggestions(name, names, 'tensor')}"
            )
        return self._tensors[name]

    @cached_property
    def findings(self) -> Listing[Finding]:
        """Errors first, then warnings and notes."""
        found = []
        for site, one in all_diagnostics(self._report):
            op, advice = self._views.op(site) if site else None, (one.get("cause"), one.get("fix"))
            found.append(Finding(one["code"], one["severity"], op, one["message"], *advice))
        return Listing(found)

    @property
    def errors(self) -> Listing[Finding]:
        """The findings for which the command's exit status is 1."""
        return Listing([one for one in self.findings if one.severity == "error"])

    def check(self, target: str) -> TargetResult:
        """Whether the model runs on a target, such as "onnxruntime@1.17". Raises InputError."""
        from tracer.public.targets import TargetResult

        return TargetResult(self._report.trace, target, self.op)

    def to_json(self, *, cost: bool = False) -> Json:
        """The document that `trace MODEL --json` prints. `cost` is the flag --cost."""
        with collector_paused():
            return document(self._report, DisplayOptions(cost=cost))

    def summary(self) -> Json:
        """The document that `trace summary MODEL --json` prints: the outline and the costs."""
        from tracer.render.summary import summary_json

        self._views.require_files()
        with collector_paused():
            return summary_json(self._report, depth=1)

    def __repr__(self) -> str:
        return "\n".join(log_lines(self._report, DisplayOptions(), TextStyle()))

    def _repr_html_(self) -> str:
        return as_html(log_lines(self._report, DisplayOptions(), TextStyle(colour=True)))

    @cached_property
    def _about(self) -> About:
        self._views.require_files()
        return self._report.trace.model.about()

    @cached_property
    def _main(self) -> Body:
        return self._views.body(self._report.trace.main)

    @cached_property
    def _ops(self) -> dict[str, Op]:
        """All ops by name. An op of the top level hides one of the same name in a body."""
        ops: dict[str, Op] = {}
        for op in (*self.ops, *self.walk()):
            ops.setdefault(op.name, op)
        return ops

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        trace = self._report.trace
        pairs = [(ref, ref.value) for ref in trace.main.inputs]
        for visit in (*trace.main.visits, *trace.visits()):
            made = zip(visit.outputs, visit.node.outputs)
            for ref, value in (*zip(visit.inputs, visit.node.inputs), *made):
                pairs += [(ref, value)] if ref else []
        pairs += zip(trace.main.outputs, trace.main.graph.outputs)
        found = [(self._views.tensor(ref, value), value) for ref, value in pairs if value]
        others = {name: one for one, value in reversed(found) for name in all_names(value)}
        return others | {value.id: one for one, value in reversed(found)}
