"""Two models in one list: each region is a run of rows, with its ops side by side."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from tracer.analyses.browsing.wiring import shown_refs, stand_in
from tracer.analyses.layout import Roles, layouts
from tracer.compare.record import Comparison, Port, Region
from tracer.render.browser.search import Search
from tracer.render.browser.spans import Line, Span, fitted, shortened, width_of
from tracer.render.ink import safe
from tracer.render.measured import brief
from tracer.render.names import Names
from tracer.render.words import fact_text
from tracer.steps.record import Ref, Visit

if TYPE_CHECKING:
    from tracer.compare.measured import Measured, Measurement

# A mark and a role for each standing.
MARKS = {
    "same": ("=", "faint"),
    "rewritten": ("≈", "note"),
    "different": ("✗", "error"),
    "undecided": ("?", "warning"),
    "input": (" ", "faint"),
    "output": (" ", "faint"),
}
_WORDY = 110  # cells; from this width on, a row spells its standing out
_MEASURE = 10  # cells


def standing(region: Region) -> str:
    is_rewritten = region.rewrites or len(region.before) != len(region.after)
    return "rewritten" if region.status == "same" and is_rewritten else region.status


class Alignment:
    def __init__(self, comparison: Comparison, measurement: Measurement | None = None) -> None:
        self.comparison, self.measurement = comparison, measurement
        self.traces = comparison.before, comparison.after
        self.models = [trace.model for trace in self.traces]
        self._names = [Names(trace) for trace in self.traces]
        inputs = {_port_region(port, "input"): port for port in comparison.inputs}
        outputs = {_port_region(port, "output"): port for port in comparison.outputs}
        self.ports = inputs | outputs
        self.regions = [*inputs, *comparison.regions, *outputs]
        self.places = {region: place for place, region in enumerate(self.regions)}
        self.divergences = [region for region in comparison.regions if region.status != "same"]
        self.roles: dict[Ref, Roles] = layouts(comparison.before) | layouts(comparison.after)
        sample = self.regions[:: len(self.regions) // 300 + 1]
        sides = ([v for r in sample for v in r.before], [v for r in sample for v in r.after])
        self._widths = [_widths(visits) for visits in sides]
        self.show(self.regions)

    def show(self, regions: Sequence[Region]) -> None:
        """Makes these regions the ones in view."""
        self.shown = regions
        heights = [max(len(region.before), len(region.after), 1) for region in regions]
        self._starts = [0, *accumulate(heights)]

    @property
    def row_count(self) -> int:
        return self._starts[-1]

    def at(self, row: int) -> tuple[Region, int]:
        """The region that a row is in, and which of its rows that is."""
        index = bisect_right(self._starts, row) - 1
        return self.shown[index], row - self._starts[index]

    def row_near(self, place: int) -> int:
        """The first row of the region with this place, or of the next one in view."""
        index = bisect_right(self.shown, place - 1, key=self.places.__getitem__)
        return self._starts[min(index, len(self.shown) - 1)] if self.shown else 0

    def standing(self, region: Region) -> str:
        return (
            [*region.before, *region.after][0].node.op if region in self.ports else standing(region)
        )

    def measured(self, region: Region) -> Measured | None:
        if self.measurement is None or region in self.ports:
            return None
        return self.measurement.of([*region.before, *region.after])

    @cached_property
    def suspects(self) -> Sequence[Region]:
        """The regions that are not known to be the same, or whose results were measured apart."""
        if self.measurement is None:
            return self.divergences
        measured = ((region, self.measured(region)) for region in self.comparison.regions)
        return [r for r, one in measured if r.status != "same" or (one and not one.agrees)]

    @property
    def first(self) -> Region | None:
        """Where the two models part."""
        return next(iter([*self.comparison.having("different"), *self.suspects]), None)

    def matches(self, query: str) -> Sequence[Region]:
        search, homes = self._index
        return [*dict.fromkeys([homes[visit] for visit in search.matches(query)])]

    @cached_property
    def _index(self) -> tuple[Search, dict[Visit, Region]]:
        homes = {visit: one for one in self.regions for visit in (*one.before, *one.after)}
        return Search([*homes]), homes

    def row(self, row: int, width: int, is_match: bool = False) -> Line:
        region, line = self.at(row)
        kind, last = self.standing(region), max(len(region.before), len(region.after)) - 1
        mark, role = MARKS[kind]
        lead, half = self._columns(width)
        word = "" if line else f"{mark} {'' if region in self.ports else kind}"
        bracket = " " if last < 1 else "╭" if line == 0 else "╰" if line == last else "│"
        head = [Span(word[: lead - 2].ljust(lead - 2), role)]
        head += [Span("•" if is_match and not line else " ", "changed"), Span(bracket, role)]
        before, after = (self._cell(region, side, line, half) for side in (0, 1))
        spans = [*head, *before, Span(" │ ", "guide"), *after]
        if line == 0 and (measured := self.measured(region)):
            text = f"{'' if measured.agrees else '✗ '}{brief(measured)}"
            spans.append(Span(text.rjust(_MEASURE), "faint" if measured.agrees else "error"))
        return spans

    def heads(self, width: int) -> Line:
        """The columns' titles."""
        lead, half = self._columns(width)
        line = [Span(" " * lead)]
        for word, model, gap in zip(("before", "after"), self.models, ("   ", "")):
            name = shortened(safe(model.name or model.description), max(half - 7, 0))
            line += [*fitted([Span(f"{word} ", "heading"), Span(name)], half), Span(gap)]
        return line + [Span("measured".rjust(_MEASURE), "heading")] * bool(self.measurement)

    def _columns(self, width: int) -> tuple[int, int]:
        lead = 13 if width >= _WORDY else 3
        return lead, max(width - lead - 3 - _MEASURE * bool(self.measurement), 0) // 2

    def _cell(self, region: Region, side: int, line: int, width: int) -> Line:
        visits = region.after if side else region.before
        if line >= len(visits):
            return fitted([] if line else [Span("(nothing)", "faint")], width)
        visit, (wide, usual) = visits[line], self._widths[side]
        results = ", ".join([fact_text(ref.fact) for ref in shown_refs(visit)[:4]])
        if width < 50:
            results, usual = results.replace(" ", ""), usual * 4 // 5
        is_blamed = any(visit in (reason.before, reason.after) for reason in region.reasons)
        role = MARKS[region.status][1] if is_blamed else "op" if visit.node.dialect else "note"
        kind = fitted([Span(safe(visit.node.op), role)], min(wide, width // 3))
        room = width - width_of(kind) - min(usual, width * 2 // 5) - 2
        name = shortened(self._names[side].in_log(visit.node), max(room, 0))
        return fitted([*kind, Span(" "), *fitted([Span(name)], room), Span(f" {results}")], width)

    def headline(self) -> tuple[str, str, Line]:
        kinds = [standing(region) for region in self.comparison.regions]
        counts = [f"{MARKS[k][0]} {kinds.count(k):,} {k}" for k in MARKS if k in kinds]
        verdict = self.comparison.verdict
        verdict = self.measurement.joined(verdict) if self.measurement else verdict
        mark, role = ("✓", "fix") if verdict == "same" else MARKS[verdict]
        line = [Span(f"{mark} {verdict}  ", role)]
        if self.measurement and self.measurement.stops:
            line.insert(0, Span("! a runtime failed; trace diff --run says why  ", "warning"))
        if sizes := self.comparison.sizes:
            counts.append("at " + safe(", ".join([f"{k}={v}" for k, v in sizes[0].items()])))
        return "", "  ".join(counts), line


def _port_region(port: Port, kind: str) -> Region:
    before, after = ([stand_in(kind, r.native, r)] if r else [] for r in (port.before, port.after))
    return Region(before, after)


def _widths(visits: Sequence[Visit]) -> tuple[int, int]:
    """Widths for the type and the results, which a few long ones do not decide."""
    kinds = sorted([len(visit.node.op) for visit in visits]) or [0]
    shapes = sorted([len(fact_text(r.fact)) for v in visits for r in shown_refs(v)[:1]]) or [0]
    return min(kinds[-1], kinds[len(kinds) * 9 // 10] + 10), shapes[len(shapes) * 9 // 10] + 2
