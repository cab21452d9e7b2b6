"""Fills in the page. The template escapes every text, and takes the paths out of it."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from tracer.analyses.browsing.wiring import Wiring
from tracer.analyses.report import Report, examine
from tracer.compare.record import Comparison
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.render import overview
from tracer.render.diff.report import diff_lines
from tracer.render.drawing.boxes import Boxes, DrawnBox
from tracer.render.drawing.labels import HUES
from tracer.render.drawing.marks import BoxMark, finding_marks
from tracer.render.drawing.pair import pair_marks
from tracer.render.findings.text import errors_first, finding_text
from tracer.render.legend import legend_lines
from tracer.render.page.figures import figures, lay_out, pair_figures
from tracer.render.page.paths import PathRemover
from tracer.render.page.redaction import redact, redact_values
from tracer.render.page.rows import PageRow, rows, search_entries
from tracer.render.style import TextStyle, elided, safe
from tracer.steps.record import Visit

_MOST_CARDS, _MOST_LINKS, _LONGEST_ENTRY = 50, 4, 300


class Card(NamedTuple):
    """A finding or a difference."""

    kind: str
    headline: str
    lines: Sequence[str]
    links: Sequence[tuple[str, str]]  # a row's id and a text


class PageModel(Struct, dict=True):
    """One model on the page."""

    word: str  # "before" or "after" if there are two
    report: Report
    boxes: Boxes

    @property
    def name(self) -> str:
        return f"{self.word}{': ' * bool(self.word)}{self.report.trace.model.name}"

    def facts(self) -> list[overview.OverviewRow]:
        outline = self.boxes.outline
        return overview.overview(self.report, shares=None if self.word else outline.shares)

    def rows(self) -> list[PageRow]:
        return rows(self.boxes, self.boxes.root, self.boxes.opened(self.boxes.root))

    def legend(self) -> list[str]:
        return list(legend_lines(self.report, self.boxes.names, TextStyle()))

    def cards(self) -> Iterator[Card]:
        findings = errors_first(self.report.findings)
        for finding in findings[:_MOST_CARDS]:
            told = finding_text(self.report, finding, self.boxes.names)
            headline = f"{told.headline} [{finding.code}]"
            yield Card(finding.severity, headline, told.lines, self.links([finding.site]))
        if more := len(findings[_MOST_CARDS:]):
            yield Card("note", f"and {more:,} more; trace MODEL lists them all", (), ())

    def links(self, ops: Iterable[Visit | None]) -> list[tuple[str, str]]:
        found = [(op, self.boxes.of.get(op) or self._by_node.get(op.node)) for op in ops if op]
        word = f" in {self.word}" * bool(self.word)
        return [(box.id, self.boxes.names.op(op) + word) for op, box in found if box]

    @cached_property
    def _by_node(self) -> dict[Node, DrawnBox]:
        """The boxes by node. In a comparison, findings and boxes come from different traces."""
        return {op.node: box for op, box in self.boxes.of.items()}


def page(subject: Report | Comparison) -> tuple[str, str | None]:
    """The page, and the reason if it has no drawings. It removes private data from `subject`."""
    if isinstance(subject, Report):
        comparison, traces, reports = None, [subject.trace], [subject]
    else:
        comparison, traces = subject, [subject.before, subject.after]
        reports = [*map(_at_free_sizes, traces)]
    paths = PathRemover([trace.model.name for trace in traces])
    for trace in {*traces, *[report.trace for report in reports]}:
        redact(trace, paths)
    if comparison:
        redact_values(comparison)
    marks = pair_marks(comparison) if comparison else [finding_marks(reports[0])]
    words = ("before", "after") if comparison else ("",)
    sides = [
        PageModel(word, report, Boxes(Wiring(trace), _scrubbed(own, paths), word[:1] or "n"))
        for word, report, trace, own in zip(words, reports, traces, marks)
    ]
    drawings = [figure for side in sides for figure in figures(side.boxes, side.name)]
    if comparison:
        drawings[:0] = pair_figures(comparison, [side.boxes for side in sides])
    lack = lay_out(drawings, paths.text)
    entries = (entry for side in sides for entry in search_entries(side.boxes, side.word))
    parts = _paragraphs(diff_lines(comparison, TextStyle())) if comparison else [[]]
    text = _filled(
        paths,
        sides=sides,
        verdict=comparison and comparison.verdict,
        compared=parts[0],
        differences=[_difference(lines, sides) for lines in parts[1:]],
        figures=[] if lack else drawings,
        lack=lack,
        index=_index(entries, paths),
    )
    return text, lack


def _at_free_sizes(trace: Trace) -> Report:
    """Traces a model again without the sizes and variables that the comparison had set."""
    options = replace(trace.options, inputs={}, dims={}, most={}, variables={}, every_arm=False)
    return examine(trace.model, options, allows_unused_rules=True)


def _scrubbed(marks: Mapping[Visit, BoxMark], paths: PathRemover) -> dict[Visit, BoxMark]:
    """The marks without paths. Once a drawing has wrapped their texts, paths cannot be found."""
    return {op: mark._replace(text=paths.text(mark.text)) for op, mark in marks.items()}


def _paragraphs(lines: Iterable[str]) -> list[list[str]]:
    return [list(run) for is_text, run in groupby(lines, bool) if is_text]


def _difference(lines: Sequence[str], sides: Sequence[PageModel]) -> Card:
    """A card for one paragraph of the diff's report, with links to its ops in the drawings."""
    kind, _, headline = lines[0].partition(" ")
    said = [line.strip() for line in lines[1:]]
    marks = [side.boxes.marks for side in sides]
    numbers = [one.number for own in marks for one in own.values() if said[:1] == [one.text]]
    links = [
        link
        for side, own in zip(sides, marks)
        for link in side.links(o for o, m in own.items() if m.is_first and m.number in numbers[:1])
    ]
    return Card(kind.rstrip(":,"), headline, said, links[:_MOST_LINKS])


def _index(entries: Iterable[Sequence[str]], paths: PathRemover) -> dict[str, object]:
    """The search index. Each text is stored once, and an entry is a list of their numbers."""
    numbers: dict[str, int] = {}
    lists = [
        [numbers.setdefault(text, len(numbers)) for text in dict.fromkeys(entry) if text]
        for entry in entries
    ]
    texts = [elided(safe(paths.text(text)), _LONGEST_ENTRY) for text in numbers]
    return {"texts": texts, "entries": lists}


def _filled(paths: PathRemover, **fields: object) -> str:
    def finish(value: object) -> object:
        is_text = isinstance(value, str) and not isinstance(value, Markup)
        return safe(paths.text(str(value))) if is_text else value

    template, style, script = (
        (files(__package__) / f"page.{form}").read_text("utf-8") for form in ("html", "css", "js")
    )
    style += "".join([f".kind-{kind} {{ --hue: {hue}; }}\n" for kind, hue in HUES.items()])
    environment = jinja2.Environment(
        autoescape=True,
        finalize=finish,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["digest"] = _digest
    return environment.from_string(template).render(style=style, script=script, **fields)


def _digest(text: str) -> Markup:
    """The hash by which the page's security policy allows its own script and style sheet."""
    return Markup(f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}")
