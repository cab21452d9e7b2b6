"""One trace, made ready to browse: its outline, its marks, and the rows of the op list."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from tracer.analyses.browsing.outline import Group, Item, Outline, first_op, last_op, path_of
from tracer.analyses.browsing.what_if import as_given, counterparts
from tracer.analyses.browsing.wiring import Wiring, shown_refs
from tracer.analyses.report import Report, examine
from tracer.engine.record import Options, Trace
from tracer.ir.graph import Node
from tracer.render.browser.search import Search
from tracer.render.browser.spans import SEVERITY_MARKS, Line, Span, fitted, shortened, width_of
from tracer.render.findings.telling import SEVERITIES, errors_first, tell
from tracer.render.ink import Ink, safe
from tracer.render.legend import legend_lines
from tracer.render.names import Names
from tracer.render.words import contents_text, fact_text, plural
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Visit

NAMES = Names()
_MOST_SHORTENED = 20_000  # ops; for more, finding short names would hold up the first paint
_MOST_MEASURED = 300  # rows, to find how wide the columns should be


class Sheet:
    def __init__(self, report: Report, baseline: Trace | None = None) -> None:
        """`baseline` is the trace before the user's edits, if there are any."""
        self.report, self.trace, self.baseline = report, report.trace, baseline
        self.models = [self.trace.model]
        self.wiring = Wiring(self.trace)
        self.outline = Outline(self.wiring)
        self.search = Search(self.wiring.visits)
        self.findings = errors_first(report.findings)
        self.findings_at: dict[Visit, list[Finding]] = {}
        for finding in self.findings:
            for site in (finding.site, *finding.details.get("repeats", ())):
                if site in self.wiring.places:
                    self.findings_at.setdefault(site, []).append(finding)
        self._marks: dict[Item, str] = {}
        for severity in reversed(SEVERITIES):
            sites = [site for site, at in self.findings_at.items() if at[0].severity == severity]
            self._marks |= dict.fromkeys(self.outline.holding(sites), severity)
        self.former = self._former(baseline) if baseline else {}
        self._changed = self.outline.holding(self.former)
        self._names = Names(self.trace) if len(self.wiring.visits) <= _MOST_SHORTENED else NAMES
        self.legend = list(legend_lines(report, self._names, Ink()))
        self._widths = self._measured()
        # Causes and fixes take several more traces, so findings are first told without them.
        self._told = copy(report)
        self._told.diagnoses = {}

    def traced_again(self, edits: Options | None) -> Sheet:
        """The same model with other options, or with those that it was opened with."""
        first = self.baseline or self.trace
        report = examine(first.model, edits or as_given(first), allows_idle_rules=True)
        return Sheet(report, first if edits else None)

    def diagnose(self) -> None:
        self._told.diagnoses = self.report.diagnoses

    def _former(self, baseline: Trace) -> dict[Visit, str]:
        """What the results were, at each op where the edits changed them."""
        old, new = Wiring(baseline), self.wiring
        twins = counterparts(baseline, self.trace) | dict(zip(new.outputs, old.outputs))
        inputs = {visit.node.name: visit for visit in old.inputs}
        twins |= {one: inputs[one.node.name] for one in new.inputs if one.node.name in inputs}
        texts = {v: results_text(twins[v]) if v in twins else "not reached" for v in new.visits}
        return {visit: text for visit, text in texts.items() if text != results_text(visit)}

    def _measured(self) -> tuple[int, int, int]:
        """Widths at which nine rows in ten have all of their type, name and results."""
        visits = self.wiring.visits
        sample = visits[:: len(visits) // _MOST_MEASURED + 1]
        parts = [self._parts(self.outline.item_of(visit), False) for visit in sample]
        rows = [(width_of(a), len(b.text), width_of(c)) for a, b, c in parts] or [(0, 0, 0)]
        kind, name, results = (sorted(column) for column in zip(*rows))
        return min(kind[-1], kind[len(rows) * 9 // 10] + 4), name[-1], results[len(rows) * 9 // 10]

    def row(self, item: Item, width: int, is_flat: bool = False, is_match: bool = False) -> Line:
        """An item's line in the op list. A flat list has whole names and no indentation."""
        severity = self._marks.get(item, "")
        is_changed = item in self._changed
        if isinstance(item, Group) and item.is_open:  # the rows in it have their own marks
            severity = severity if item.kind == "op" and item.first in self.findings_at else ""
            is_changed = item.kind == "op" and item.first in self.former
        marks = [Span(SEVERITY_MARKS.get(severity, " "), severity)]
        marks.append(Span("Δ " if is_changed else "• " if is_match else "  ", "changed"))
        kind, name, results = self._parts(item, is_flat)
        # The results begin at `start`, or further left at `end` in a row that has a long shape.
        wide, longest, usual = self._widths
        start = max(width - 3 - min(usual, width // 2), 0)
        start = start if is_flat else min(start, wide + longest + 4)
        end = min(start, max(width - 3 - width_of(results[:1]), start * 2 // 3))
        if not name.text:
            return [*marks, *fitted(kind, end - 1), Span(" "), *results]
        wide = min(wide, max(start - longest - 2, start * 2 // 5))
        head = fitted(kind, min(max(wide, width_of(kind)), end * 2 // 3))
        text = shortened(name.text, max(end - width_of(head) - 2, 0))
        name = Span(text, "match" if is_match else severity if severity == "error" else name.role)
        return [*marks, *fitted([*head, Span(" "), name], end - 1), Span(" "), *results]

    def _parts(self, item: Item, is_flat: bool) -> tuple[Line, Span, Line]:
        around = [] if is_flat else list(self.outline.ancestors(item))
        scope = next((group.label + "/" for group in around if group.kind == "scope"), "")
        guide = "│ " * len(around) if len(around) < 8 else f"{'│ ' * 6}{len(around):<2}"
        kind = [Span(guide, "guide")]
        results = self.results(last_op(item))
        if isinstance(item, Group) and not is_flat:
            kind.append(Span("▾ " if item.is_open else "▸ ", "strong"))
            if item.kind != "op":
                size = Span(f"  {_size_text(item)}", "faint")
                kind += [Span(group_title(item, scope), "strong"), size]
                return kind, Span(""), [] if item.is_open else results
        node = first_op(item).node
        name = name_of(node)
        if scope and path_of(node).startswith(scope):
            name = name.replace(safe(scope), "", 1)
        kind.append(Span(safe(node.op), "op" if node.dialect else "note"))
        return kind, Span(name or " "), results

    def results(self, visit: Visit) -> Line:
        line: Line = []
        for ref in shown_refs(visit)[:8]:
            if line:
                line.append(Span(", "))
            line += self.tensor(ref, visit in self.former)
        return line

    def tensor(self, ref: Ref, is_changed: bool = False) -> Line:
        mark = basis_mark(self.trace, ref)
        fact = ref.fact
        line = [Span(mark + fact_text(fact), "changed" if is_changed else mark and "assumed")]
        if contents := contents_text(fact):
            return [*line, Span(f" = {contents}", "faint")]
        is_plain = fact.dtype in ("float32", None) or fact.shape is None
        return line if is_plain else [*line, Span(f" {safe(fact.dtype or '')}", "faint")]

    def finding_lines(self, finding: Finding) -> list[Line]:
        told, severity = tell(self._told, finding, self._names), finding.severity
        head = Span(f"{SEVERITY_MARKS[severity]} {severity}: ", severity)
        site = finding.site if finding.site in self.wiring.places else None
        lines = [[head, Span(told.headline, "", site), Span(f"  [{finding.code}]", "faint")]]
        for text in told.lines:
            lines.append([Span(f"  {text}", "fix" if text.startswith("fix") else "")])
        return lines

    def headline(self) -> tuple[str, str, Line]:
        """The model's name, what it is, and the counts of findings and of edited rows."""
        model, wiring = self.trace.model, self.wiring
        ops = len(wiring.visits) - len(wiring.inputs) - len(wiring.outputs)
        line: Line = []
        for severity in SEVERITIES:
            if count := sum(finding.severity == severity for finding in self.findings):
                line.append(
                    Span(f"{SEVERITY_MARKS[severity]} {plural(count, severity)}  ", severity)
                )
        line = line if self.report.errors else [Span("✓ no errors  ", "fix"), *line]
        edits = [Span(f"Δ edited: {len(self.former):,} changed  ", "changed")]
        description = f"{safe(model.description)}, {plural(ops, 'op')}"
        return safe(model.name), description, edits + line if self.baseline else line


def basis_mark(trace: Trace, ref: Ref) -> str:
    """The log's mark for a shape that rests on assumed constants, or on the file's word."""
    return "~" if ref in trace.assumed else "*" if ref in trace.adopted else ""


def name_of(node: Node) -> str:
    """An op's name; for one that has only a number, with the first of its source's names."""
    name, path = NAMES.node(node), path_of(node)
    return name if path == node.name else f"{name} {safe(path)}"


def results_text(visit: Visit) -> str:
    texts = [(fact_text(ref.fact), contents_text(ref.fact)) for ref in shown_refs(visit)]
    return ", ".join([f"{shape} = {contents}" if contents else shape for shape, contents in texts])


def group_title(group: Group, scope: str = "") -> str:
    if group.kind == "scope":
        return f"{safe(group.label.removeprefix(scope))}/"
    if group.kind != "repeat":
        return f"{'in' if group.kind == 'body' else 'block'} {safe(group.label) or 'its body'}"
    block = group.items[0]
    is_block = isinstance(block, Group) and block.kind == "block"
    members: Sequence[Item] = block.items if isinstance(block, Group) and is_block else [block]
    names = [
        group_title(one, scope)
        if isinstance(one, Group) and one.kind != "op"
        else safe(first_op(one).node.op)
        for one in members[:3]
    ]
    listed = ", ".join([*names, "…"] if len(members) > 3 else names)
    return f"{len(group.items):,} \N{MULTIPLICATION SIGN} {listed}"


def _size_text(group: Group) -> str:
    if group.kind == "repeat":
        return f"{plural(group.size // len(group.items), 'op')} each"
    return plural(group.size, "op")
