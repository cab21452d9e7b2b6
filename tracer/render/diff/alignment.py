"""Two models in one list: each region is a run of rows, with its ops side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from math import inf, isnan
from typing import TYPE_CHECKING

from tracer.analyses.browsing.flow import OpEdges
from tracer.analyses.browsing.tree import Group, Item
from tracer.analyses.browsing.wiring import shown_refs
from tracer.analyses.layout import Roles, layouts
from tracer.analyses.outline.building import outline_of
from tracer.compare.record import Comparison, Region
from tracer.render.accuracy import own_figure
from tracer.render.browser.labels import name_of, type_of
from tracer.render.browser.listing import (
    NO_MARK,
    Order,
    RowList,
    RowMark,
    RowPlace,
    cost_orders,
    group_words,
)
from tracer.render.browser.search import RowSearch
from tracer.render.browser.spans import Line, Span, abbreviated, fitted, shortened, width_of
from tracer.render.diff.pairs import Pairs
from tracer.render.diff.report import diff_lines
from tracer.render.measured import brief
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, safe
from tracer.render.words import fact_text
from tracer.steps.record import Ref, Visit

if TYPE_CHECKING:
    from tracer.compare.measured import Measured, Measurement, OwnError

# A mark and a role for each standing.
MARKS = {
    "same": ("=", "faint"),
    "rewritten": ("≈", "note"),
    "different": ("✗", "error"),
    "undecided": ("?", "warning"),
    "input": (" ", "faint"),
    "output": (" ", "faint"),
}
_WORST_FIRST = ("different", "undecided", "rewritten", "same")
_WIDTH_FOR_WORDS = 110  # cells; from this width on, a row spells its standing out
_OWN, _MEASURE = 8, 10  # cells


def standing(region: Region) -> str:
    """A region's status, or "rewritten" if it is the same with other ops."""
    is_rewritten = region.rewrites or len(region.before) != len(region.after)
    return "rewritten" if region.status == "same" and is_rewritten else region.status


class Alignment(RowList):
    """The regions lie in BEFORE's blocks. A row is known by its op of BEFORE, or else of AFTER."""

    def __init__(self, comparison: Comparison, measurement: Measurement | None = None) -> None:
        self.comparison, self.measurement = comparison, measurement
        self.traces = comparison.before, comparison.after
        self.models = [trace.model for trace in self.traces]
        self._names = [DisplayNames(trace) for trace in self.traces]
        self.roles: dict[Ref, Roles] = layouts(comparison.before) | layouts(comparison.after)
        self._pairs = pairs = Pairs(comparison)
        self.ports, self.at = pairs.ports, pairs.places.__getitem__
        self._outline = outline = outline_of(comparison.before)
        self.tree = pairs.tree(outline)
        self.links = OpEdges(self.tree, pairs.feeders, pairs.extras)
        self.orders = cost_orders(outline, lambda row: pairs.ops(row)[:1])
        if measurement:
            self.orders = [Order("own error", self._error, max), *self.orders]
        suspects = [
            region
            for region in comparison.regions
            if region.status != "same" or ((one := self.measured(region)) and not one.agrees)
        ]
        # The first row of each region that is not known to be the same, or was measured apart.
        firsts = [pairs.rows[region][0] for region in suspects]
        self.suspects = sorted(firsts, key=self.tree.places.__getitem__)
        self.suspect_rows = [row for region in suspects for row in pairs.rows[region]]
        first = next(iter([*comparison.having("different"), *suspects]), None)
        self.first = pairs.rows[first][0] if first else None  # where the two models part
        rows: dict[str, list[Visit]] = {kind: [] for kind in _WORST_FIRST}
        for region in comparison.regions:
            rows[standing(region)] += pairs.rows[region]
        self.mark([(RowMark(*MARKS[kind]), rows[kind]) for kind in _WORST_FIRST])
        self.regions_in = cache(self._regions_in)
        sample = comparison.regions[:: len(comparison.regions) // 300 + 1]
        sides = ([v for r in sample for v in r.before], [v for r in sample for v in r.after])
        self._widths = [_widths(visits) for visits in sides]

    def _regions_in(self, item: Item) -> list[Region]:
        return [*dict.fromkeys([self.at(row)[0] for row in self.tree.ops_in(item)])]

    def ops_of(self, item: Item) -> Sequence[Visit]:
        return [op for row in self.tree.ops_in(item) for op in self._pairs.ops(row)]

    def standing(self, region: Region) -> str:
        return (
            [*region.before, *region.after][0].node.op if region in self.ports else standing(region)
        )

    def measured(self, region: Region) -> Measured | None:
        if self.measurement is None or region in self.ports:
            return None
        return self.measurement.of([*region.before, *region.after])

    def own_error(self, region: Region) -> OwnError | None:
        return self.measurement.own_error(region.before) if self.measurement else None

    def _error(self, row: Visit) -> float:
        own = self.own_error(self.at(row)[0])
        return -own.sqnr if own else -inf

    def _total_error(self, row: Visit) -> float:
        measured = self.measured(self.at(row)[0])
        if measured is None:
            return -inf
        return inf if measured.is_broken or isnan(measured.sqnr) else -measured.sqnr

    def matches(self, query: str) -> list[Visit]:
        rows = {self._pairs.row_of[visit] for visit in self._search.matches(query)}
        return sorted(rows, key=self.tree.places.__getitem__)

    @cached_property
    def _search(self) -> RowSearch:
        return RowSearch([*self._pairs.row_of], self._outline)

    @cached_property
    def report(self) -> list[str]:
        return [*diff_lines(self.comparison, TextStyle())]

    def counts(self, item: Item) -> Line:
        """How many of the regions in a group have each standing."""
        kinds = Counter([self.standing(region) for region in self.regions_in(item)])
        return [
            Span(f"{MARKS[kind][0]} {kinds[kind]:,} {kind}  ", MARKS[kind][1])
            for kind in _WORST_FIRST
            if kinds[kind]
        ]

    def box(self, item: Item) -> tuple[Line, str, Line]:
        if isinstance(item, Group):
            name, text = group_words(item)
            counts = [one._replace(text=one.text.strip()) for one in self.counts(item)[:1]]
            return [Span(name, "strong")], text, counts
        region = self.at(item)[0]
        ops = self._pairs.ops(item)[: 2 if len(region.before) == len(region.after) == 1 else 1]
        kinds = " → ".join(dict.fromkeys([type_of(op.node) for op in ops]))
        name = name_of(item.node, self._names[not region.before])
        shapes = [Span(fact_text(ref.fact)) for ref in shown_refs(item)[:1]]
        return [Span(f"{kinds} ", "op"), Span(name)], "", shapes

    def row(self, item: Item, place: RowPlace) -> Line:
        start, left, right = self._columns(place.width)
        lead = self.lead(item, place)
        room = max(left - width_of(lead), 0)
        if isinstance(item, Group):
            name, text = group_words(item, item.is_open)
            sign, role = NO_MARK if item.is_open else self.marks.get(item, NO_MARK)
            before = fitted([Span(f"{name}  ", "strong"), Span(text)], room)
            after, bracket, line = fitted(self.counts(item), right), " ", 0
            measured = None if item.is_open else self._worst(item)
        else:
            region, line = self.at(item)
            kind, last = self.standing(region), len(self._pairs.rows[region]) - 1
            sign, role = MARKS[kind]
            sign = "" if line and not place.is_flat else sign
            sign += f" {kind}" if start > 3 and sign.strip() else ""
            bracket = " " if last < 1 else "╭" if line == 0 else "╰" if line == last else "│"
            before, after = self._cell(region, 0, line, room), self._cell(region, 1, line, right)
            measured = None if line else self.measured(region)
        head = [Span(sign.ljust(start - 2), role), Span("•" if place.is_match else " ", "changed")]
        spans = [*head, *fitted([*lead, *before], left), Span(f" {bracket} ", role), *after]
        if measured:
            owns = filter(None, map(self.own_error, self.regions_in(item)))
            own = min(owns, key=lambda one: one.sqnr, default=None)
            spans.append(Span((own_figure(own) if own else "").rjust(_OWN), "faint"))
            text = f"{'' if measured.agrees else '✗ '}{brief(measured)}"
            spans.append(Span(text.rjust(_MEASURE), "faint" if measured.agrees else "error"))
        return spans

    def _worst(self, group: Group) -> Measured | None:
        if self.measurement is None:
            return None
        return self.measured(self.at(max(self.tree.ops_in(group), key=self._total_error))[0])

    def heads(self, width: int) -> Line:
        """The columns' titles."""
        start, *halves = self._columns(width)
        line = [Span(" " * (start - 1))]
        for word, model, half, gap in zip(("before", "after"), self.models, halves, ("   ", "")):
            name = shortened(safe(model.name or model.description), max(half - 7, 0))
            line += [*fitted([Span(f"{word} ", "heading"), Span(name)], half), Span(gap)]
        titles = [Span("own".rjust(_OWN) + "measured".rjust(_MEASURE), "heading")]
        return line + titles * bool(self.measurement)

    def _columns(self, width: int) -> tuple[int, int, int]:
        """Widths for the marks and for each side. BEFORE's also holds lanes and indentation."""
        start = 13 if width >= _WIDTH_FOR_WORDS else 3
        room = max(width - start - 2 - (_OWN + _MEASURE) * bool(self.measurement), 0)
        right = max(room - 2 * self.most_lanes(width) - 6, 0) // 2
        return start, room - right, right

    def most_lanes(self, width: int) -> int:
        return super().most_lanes(width * 2 // 3)

    def _cell(self, region: Region, side: int, line: int, width: int) -> Line:
        visits = region.after if side else region.before
        if line >= len(visits):
            return fitted([] if line else [Span("(nothing)", "faint")], width)
        visit, (wide, usual) = visits[line], self._widths[side]
        results = ", ".join([fact_text(ref.fact) for ref in shown_refs(visit)[:4]])
        if width < 50:
            results = abbreviated([Span(results)])[0].text.replace(" ", "")
            usual = usual * 4 // 5
        is_blamed = any(visit in (reason.before, reason.after) for reason in region.reasons)
        role = MARKS[region.status][1] if is_blamed else "op" if visit.node.dialect else "note"
        kind = fitted([Span(type_of(visit.node), role)], min(wide, width // 3))
        room = max(width - width_of(kind) - min(usual, width // 2) - 2, 0)
        name = shortened(name_of(visit.node, self._names[side]), room) if room > 3 else ""
        return fitted([*kind, Span(" "), *fitted([Span(name)], room), Span(f" {results}")], width)

    def headline(self) -> tuple[str, str, Line]:
        kinds = [standing(region) for region in self.comparison.regions]
        counts = [f"{MARKS[k][0]} {kinds.count(k):,} {k}" for k in MARKS if k in kinds]
        verdict = self.comparison.verdict
        verdict = self.measurement.joined(verdict) if self.measurement else verdict
        mark, role = ("✓", "fix") if verdict == "same" else MARKS[verdict]
        line = [Span(f"{mark} {verdict}  ", role)]
        if self.measurement and self.measurement.failures:
            line.insert(0, Span("! a runtime failed; trace diff --run says why  ", "warning"))
        if sizes := self.comparison.sizes:
            counts.append("at " + safe(", ".join([f"{k}={v}" for k, v in sizes[0].items()])))
        return "", "  ".join(counts), line


def _widths(visits: Sequence[Visit]) -> tuple[int, int]:
    """Widths for the type and the results, which a few long ones do not decide."""
    kinds = sorted([len(type_of(visit.node)) for visit in visits]) or [0]
    shapes = sorted([len(fact_text(r.fact)) for v in visits for r in shown_refs(v)[:1]]) or [0]
    return min(kinds[-1], kinds[len(kinds) * 9 // 10] + 10), shapes[len(shapes) * 9 // 10] + 2
