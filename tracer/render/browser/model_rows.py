"""One trace, made ready to browse: its tree, its marks, and its findings."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from tracer.analyses.browsing.flow import OpEdges
from tracer.analyses.browsing.tree import Group, Item, Tree, grouped
from tracer.analyses.browsing.what_if import as_given, counterparts
from tracer.analyses.browsing.wiring import Wiring, shown_refs
from tracer.analyses.data_sizes import examine_with_data_sizes
from tracer.analyses.outline.building import outline_of
from tracer.analyses.outline.record import Outline
from tracer.analyses.report import Report
from tracer.engine.record import Options, Trace
from tracer.render.browser.labels import NAMES, Labels
from tracer.render.browser.listing import (
    NO_MARK,
    RowList,
    RowMark,
    RowPlace,
    cost_orders,
    grouped_ports,
)
from tracer.render.browser.review import MARK, Review, Reviewer
from tracer.render.browser.search import RowSearch
from tracer.render.browser.spans import SEVERITY_MARKS, Line, Span
from tracer.render.findings.text import SEVERITIES, errors_first, finding_text
from tracer.render.legend import legend_lines
from tracer.render.names import DisplayNames
from tracer.render.outline.text import opened
from tracer.render.overview import overview
from tracer.render.style import TextStyle, safe
from tracer.render.tensors import grouped_tensors
from tracer.render.words import contents_text, fact_text, plural
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Visit

# Ops. For more, the blocks, the costs and short names would hold up the first paint.
MOST_AT_ONCE = 10_000


class ModelRows(RowList):
    """The list of rows for one model."""

    def __init__(
        self, report: Report, baseline: Trace | None = None, reviewer: Reviewer | None = None
    ) -> None:
        """`baseline` is the trace before the user's edits, if there are any."""
        self.report, self.trace, self.baseline = report, report.trace, baseline
        self.models = [self.trace.model]
        self.wiring = Wiring(self.trace)
        self.findings = errors_first(report.findings)
        self.findings_at: dict[Visit, list[Finding]] = {}
        for finding in self.findings:
            for site in (finding.site, *finding.repeats):
                if site in self.wiring.places:
                    self.findings_at.setdefault(site, []).append(finding)
        self._reviewer, self.review = reviewer, reviewer(self.trace) if reviewer else Review()
        self.old_results = self._old_results(baseline) if baseline else {}
        # Causes and fixes take several more traces, so findings are first shown without them.
        self._shown_report = copy(report)
        self._shown_report.diagnoses = {}
        self._arrange(outline_of(self.trace) if len(self.wiring.visits) <= MOST_AT_ONCE else None)

    def outlined(self) -> ModelRows:
        """A copy with blocks, for a model so large that it was first listed without them."""
        sheet = copy(self)
        sheet._arrange(outline_of(self.trace))
        return sheet

    def _arrange(self, outline: Outline | None) -> None:
        wiring, self.outline = self.wiring, outline
        items: list[Item] = [*wiring.visits]
        if not self.trace.model.has_graph:
            items = [
                Group("ports", [*like], name=name) if like[1:] else like[0]
                for name, like in grouped_tensors(wiring.visits)
            ]
        elif outline:
            fed = {leaf.op: None for leaf in outline.leaves if leaf.op and leaf.kind == "input"}
            inner = grouped(outline.root, opened(outline), lambda op: () if op in fed else (op,))
            inputs = grouped_ports([*wiring.inputs, *fed], "input")
            items = [*inputs, *inner, *grouped_ports(wiring.outputs, "output")]
        self.tree = tree = Tree(items, outline)
        self.links, self._search = OpEdges(tree, wiring.feeders), RowSearch(tree.ops, outline)
        self.orders = cost_orders(outline, lambda op: (op,)) if outline else ()
        target_marks = self.review.marks
        self.reviewed = [op for op in tree.ops if op.node in target_marks] if target_marks else []
        self.suspect_rows = [*self.findings_at, *self.reviewed]
        marked: list[tuple[RowMark, list[Visit]]] = []
        for severity in SEVERITIES:
            ops = [op for op in self.reviewed if target_marks[op.node][0] == severity]
            marked.append((RowMark(SEVERITY_MARKS[severity], severity), self._sites(severity)))
            marked.append((RowMark(MARK, severity), ops))
        self.mark(marked)
        self._changed = tree.holding(self.old_results)
        self._names = DisplayNames(self.trace) if outline else NAMES
        self.legend = list(legend_lines(self.report, self._names, TextStyle()))
        shares = outline.shares if outline else None
        self.overview = overview(self.report, costs=outline is not None, shares=shares)
        self.labels = Labels(self.trace, tree, outline, self._names, self.old_results)

    def _sites(self, severity: str) -> list[Visit]:
        return [site for site, at in self.findings_at.items() if at[0].severity == severity]

    def traced_again(self, edits: Options | None) -> ModelRows:
        """The same model with other options, or with those that it was opened with."""
        first = self.baseline or self.trace
        report = examine_with_data_sizes(
            first.model, edits or as_given(first), allows_unused_rules=True
        )
        return ModelRows(report, first if edits else None, self._reviewer)

    def diagnose(self) -> None:
        self._shown_report.diagnoses = self.report.diagnoses

    def _old_results(self, baseline: Trace) -> dict[Visit, str]:
        """What the results were, at each op where the edits changed them."""
        old, new = Wiring(baseline), self.wiring
        twins = counterparts(baseline, self.trace) | dict(zip(new.outputs, old.outputs))
        inputs = {visit.node.name: visit for visit in old.inputs}
        twins |= {one: inputs[one.node.name] for one in new.inputs if one.node.name in inputs}
        texts = {v: results_text(twins[v]) if v in twins else "not reached" for v in new.visits}
        return {visit: text for visit, text in texts.items() if text != results_text(visit)}

    def matches(self, query: str) -> list[Visit]:
        return self._search.matches(query)

    def results_of(self, item: Item) -> Sequence[Ref]:
        return self.labels.refs(item) or super().results_of(item)

    def box(self, item: Item) -> tuple[Line, str, Line]:
        labels = self.labels
        return labels.title(item), labels.text(item), labels.results(item, most=1)

    def row(self, item: Item, place: RowPlace) -> Line:
        is_plain = isinstance(item, Group) and item.is_open  # the rows in it have their own marks
        mark = NO_MARK if is_plain else self.marks.get(item, NO_MARK)
        sign = "Δ" if item in self._changed and not is_plain else "•" if place.is_match else " "
        lead = [Span(*mark), Span(sign, "changed"), *self.lead(item, place)]
        role = "match" if place.is_match else mark.role if mark.role == "error" else ""
        return self.labels.row(lead, item, place, role)

    def finding_lines(self, finding: Finding) -> list[Line]:
        told, severity = finding_text(self._shown_report, finding, self._names), finding.severity
        head = Span(f"{SEVERITY_MARKS[severity]} {severity}: ", severity)
        site = finding.site if finding.site in self.wiring.places else None
        lines = [[head, Span(told.headline, "", site), Span(f"  [{finding.code}]", "faint")]]
        for text in told.lines:
            lines.append([Span(f"  {text}", "fix" if text.startswith("fix") else "")])
        return lines

    def headline(self) -> tuple[str, str, Line]:
        model, wiring = self.trace.model, self.wiring
        ops = len(wiring.visits) - len(wiring.inputs) - len(wiring.outputs)
        line: Line = []
        for severity in SEVERITIES:
            if count := sum(finding.severity == severity for finding in self.findings):
                line.append(
                    Span(f"{SEVERITY_MARKS[severity]} {plural(count, severity)}  ", severity)
                )
        line = line if self.report.errors else [Span("✓ no errors  ", "fix"), *line]
        line.append(self.review.verdict)
        edits = [Span(f"Δ edited: {len(self.old_results):,} changed  ", "changed")]
        description = (
            f"{safe(model.description)}, {plural(ops, 'op' if model.has_graph else 'tensor')}"
        )
        return safe(model.name), description, edits + line if self.baseline else line


def results_text(visit: Visit) -> str:
    texts = [(fact_text(ref.fact), contents_text(ref.fact)) for ref in shown_refs(visit)]
    return ", ".join([f"{shape} = {contents}" if contents else shape for shape, contents in texts])
