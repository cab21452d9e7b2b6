"""Two models drawn side by side, each op coloured by how it compares."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import graphviz

from tracer.analyses.browsing.wiring import Wiring, shown_refs
from tracer.compare.record import Comparison
from tracer.ir.errors import InputError
from tracer.render.diff.alignment import standing
from tracer.render.diff.reasons import explained
from tracer.render.dot import Mark, Pen, blank, label
from tracer.steps.record import Visit


def pair_parts(
    comparison: Comparison, wirings: Sequence[Wiring], name: str, depth: int
) -> list[set[Visit]]:
    """What lies around an op of either model, and around its counterparts in the other."""
    try:
        centres = {wirings[0].named(name)}
    except InputError as error:
        try:
            centres = {wirings[1].named(name)}
        except InputError:
            raise error from None
    for region in comparison.regions:
        if not centres.isdisjoint(members := [*region.before, *region.after]):
            centres.update(members)
    return [wiring.around(centres & wiring.places.keys(), depth) for wiring in wirings]


def pair_drawing(
    comparison: Comparison, wirings: Sequence[Wiring], parts: Sequence[Collection[Visit]]
) -> graphviz.Digraph:
    marks: dict[Visit, Mark] = {}
    links: list[tuple[Visit, Visit]] = []
    for number, region in enumerate(comparison.regions, 1):
        kind = standing(region)
        marks |= dict.fromkeys((*region.before, *region.after), Mark(kind, f"[{number}] {kind}"))
        for reason in region.reasons[:1]:
            blamed = reason.after or reason.before or [*region.before, *region.after][-1:]
            for visit in [blamed] if isinstance(blamed, Visit) else blamed:
                marks[visit] = Mark(kind, f"[{number}] {kind}: {explained(reason, region)[0]}")
        if region.before and region.after:
            links.append((region.before[-1], region.after[-1]))
    # Ops that only make constants are in no region, and would crowd out those that are.
    idle = {one for w in wirings for one in w.visits if one not in marks and not _has_data(one)}
    parts = [set(part) - idle for part in parts]
    drawing = blank(f"{comparison.verdict}; ops with one [number] correspond", sum(map(len, parts)))
    drawing.attr(newrank="true")  # so that ops in different clusters can share a rank
    pens = [Pen(wiring, part, marks, prefix) for wiring, part, prefix in zip(wirings, parts, "ba")]
    for word, pen, wiring in zip(("before", "after"), pens, wirings):
        with drawing.subgraph(name=f"cluster_{word}") as side:
            side.attr(label=label(f"{word}: {wiring.trace.model.name}"), color="#7d8799")
            pen.left_out = idle
            pen.draw(side)
    for before, after in links:
        if before in parts[0] and after in parts[1]:
            with drawing.subgraph() as level:
                level.attr(rank="same")
                level.node(pens[0].id(before))
                level.node(pens[1].id(after))
    return drawing


def _has_data(visit: Visit) -> bool:
    return any(ref.origin and not ref.constant for ref in shown_refs(visit))
