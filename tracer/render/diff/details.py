"""One region of a comparison in full: the reasons, then its ops side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tracer.analyses.browsing.tree import Group
from tracer.compare.record import Region
from tracer.render.accuracy import cause_text, own_figure
from tracer.render.browser.details import (
    attribute_lines,
    op_title,
    section,
    tensor_lines,
    weight_section,
)
from tracer.render.browser.listing import group_words
from tracer.render.browser.spans import Line, Span, side_by_side
from tracer.render.diff.alignment import MARKS, Alignment
from tracer.render.diff.reasons import explained, witness_text
from tracer.render.diff.report import port_lines, rewrite_text
from tracer.render.measured import figures
from tracer.render.style import TextStyle
from tracer.steps.record import Ref, Visit

_MOST_OPS, _MOST_TENSORS = 12, 16  # of one side


def group_lines(alignment: Alignment, group: Group) -> list[Line]:
    """What differs within a group. For the whole model, the report of `trace diff`."""
    if group is alignment.tree.root:
        return [[Span(text)] for text in alignment.report]
    name, text = group_words(group)
    lines = [[Span(f"{name} ", "strong"), Span(text)], alignment.counts(group)]
    regions = alignment.regions_in(group)
    rewrites = Counter([name for region in regions for name in region.rewrites])
    lines += [[Span(", ".join([rewrite_text(*one) for one in rewrites.items()]))]] * bool(rewrites)
    for region in [one for one in regions if one.reasons or one in alignment.ports][:_MOST_OPS]:
        lines += reason_lines(alignment, region)
    return lines


def reason_lines(alignment: Alignment, region: Region) -> Iterator[Line]:
    kind = alignment.standing(region)
    mark, role = MARKS[kind]
    if port := alignment.ports.get(region):
        ends = ([port], []) if kind == "input" else ([], [port])
        alone = replace(alignment.comparison, inputs=ends[0], outputs=ends[1])
        yield from [[Span(text)] for text in port_lines(alone, TextStyle())]
    elif not region.reasons:
        rewrites = ", ".join([rewrite_text(*one) for one in Counter(region.rewrites).items()])
        yield [Span(f"{mark} {kind}", role), Span(f": {rewrites}" if rewrites else "")]
    for reason in region.reasons:
        message, fix = explained(reason, region)
        yield [Span(f"{mark} {kind}: ", role), Span(message), Span(f"  [{reason.kind}]", "faint")]
        yield from [[Span(f"  {text}", "faint")]] if (text := witness_text(reason)) else []
        yield from [[Span(f"  fix: {fix}", "fix")]] if fix else []
    if measured := alignment.measured(region):
        word, role = ("agrees", "faint") if measured.agrees else ("✗ disagrees", "error")
        yield [Span(f"{word} when run: ", role), Span(figures(measured))]
    if own := alignment.own_error(region):
        texts = filter(None, (own_figure(own), cause_text(own.cause)))
        yield [Span("own error: ", "faint"), Span("; ".join(texts))]


def compared_lines(alignment: Alignment, region: Region, line: int, width: int) -> list[Line]:
    """Each section of the two sides on one level. A long region is shown from the cursor on."""
    start = 0 if max(len(region.before), len(region.after)) <= _MOST_OPS else line
    sides = [
        side[min(start, len(side) - 1) :][:_MOST_OPS] for side in (region.before, region.after)
    ]
    left, right = (_sections(alignment, side) for side in sides)
    lines: list[Line] = []
    for one, other in zip(left, right):
        lines += side_by_side(one, other, width)
    return lines


def _sections(alignment: Alignment, visits: Sequence[Visit]) -> Iterator[list[Line]]:
    made = dict.fromkeys([ref for visit in visits for ref in visit.outputs if ref])
    read = dict.fromkeys([ref for visit in visits for ref in visit.inputs if ref])
    yield [
        line
        for visit in visits
        for line in (op_title(visit), *[[Span("  "), *one] for one in attribute_lines(visit)])
    ]
    groups: dict[str, list[Ref]] = {
        "Inputs": [ref for ref in read if ref not in made and ref.origin and not ref.constant],
        "Outputs": [ref for ref in made if ref not in read],
        "Constants": [ref for ref in read if ref not in made and (ref.constant or not ref.origin)],
    }
    for heading, refs in groups.items():
        lines = [line for r in refs[:_MOST_TENSORS] for line in tensor_lines(r, alignment.roles)]
        yield section(heading, lines)


def compared_weights(regions: Sequence[Region], width: int) -> list[Line]:
    """The statistics of both sides' constants. It reads all of their bytes."""
    sides = [v for r in regions for v in r.before], [v for r in regions for v in r.after]
    left, right = (weight_section(side, width // 2 - 4) for side in sides)
    return list(side_by_side(left, right, width))
