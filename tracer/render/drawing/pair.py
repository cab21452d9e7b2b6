"""Two models drawn side by side, each op coloured by how it compares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.browsing.wiring import Wiring
from tracer.compare.record import Comparison
from tracer.ir.errors import InputError
from tracer.render.diff.alignment import standing
from tracer.render.diff.reasons import explained
from tracer.render.drawing.boxes import DrawnBox
from tracer.render.drawing.dot import DotWriter, empty_graph, file_name
from tracer.render.drawing.labels import HUES, plain_label
from tracer.render.drawing.marks import BoxMark
from tracer.steps.record import Visit


def pair_centres(comparison: Comparison, wirings: Sequence[Wiring], name: str) -> set[Visit]:
    """An op of either model, and its counterparts in the other."""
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
    return centres


def pair_marks(comparison: Comparison) -> tuple[dict[Visit, BoxMark], dict[Visit, BoxMark]]:
    """The marks for each model. A difference is described in full once, and at one op."""
    marks: tuple[dict[Visit, BoxMark], dict[Visit, BoxMark]] = {}, {}
    described = set()
    for number, region in enumerate(comparison.regions, 1):
        mark = BoxMark(standing(region), "", number=number)
        for own, ops in zip(marks, (region.before, region.after)):
            own |= dict.fromkeys(ops, mark)
        for reason in region.reasons[:1]:
            text, fix = explained(reason, region)
            if text in described:
                continue
            described.add(text)
            before = reason.before or next(reversed(region.before), None)
            after = reason.after or next(reversed(region.after), None)
            full = mark._replace(text=text, fix=fix, is_first=True)
            if before:
                marks[0][before] = mark._replace(is_first=True) if after else full
            if after:
                marks[1][after] = full
    return marks


def pair_drawing(comparison: Comparison, writers: Sequence[DotWriter], *title: str) -> str:
    drawing = empty_graph(sum([writer.size for writer in writers]), *title)
    for word, writer in zip(("before", "after"), writers):
        with drawing.subgraph(name=f"cluster_{word}") as side:
            name = file_name(writer.boxes.wiring.trace)
            side.attr(label=plain_label(f"{word}: {name}"), style="rounded", color=HUES["op"])
            writer.draw(side)
    for pair in _on_one_level(comparison, writers):
        with drawing.subgraph() as level:
            level.attr(rank="same")
            for box in pair:
                level.node(box.id)
    return str(drawing.source)


def _on_one_level(
    comparison: Comparison, writers: Sequence[DotWriter]
) -> Iterator[tuple[DrawnBox, DrawnBox]]:
    """Pairs of matching boxes to draw side by side. Each is below the last, so none cross."""
    reached = -1, -1
    for region in comparison.regions:
        ops = [*region.before[-1:], *region.after[-1:]]
        if len(ops) == 2 and not any(
            writer.boxes.is_in_later_copy(op) for writer, op in zip(writers, ops)
        ):
            before, after = (writer.box_of(op) for writer, op in zip(writers, ops))
            starts = (before.block.start, after.block.start) if before and after else reached
            if before and after and starts[0] > reached[0] and starts[1] > reached[1]:
                reached = starts
                yield before, after
