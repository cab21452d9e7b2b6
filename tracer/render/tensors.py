"""The list of a file's tensors, where it holds no graph."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracer.analyses.parameters import stored_bytes
from tracer.analyses.report import Report
from tracer.ir.constant import Constant
from tracer.render.document import Json
from tracer.render.findings.text import finding_lines
from tracer.render.name_folding import in_braces
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import shape_text, si_text
from tracer.steps.record import Visit

_WIDEST_NAME = 96
_NO_GRAPH = "it holds no graph; `trace diff` compares its weights with a model's"
_NO_JSON = "to trace the model, write what model.to_json() returns to a .json file beside this one"


class TensorGroup(NamedTuple):
    """Tensors of one type and shape, whose names differ only in their numbers."""

    name: str
    visits: Sequence[Visit]


def constant_of(visit: Visit) -> Constant:
    (value,) = visit.node.inputs
    assert value and value.constant
    return value.constant


def in_name_order(name: str) -> list[tuple[int, str]]:
    """A key by which layer 10 follows layer 9."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]


def grouped_tensors(visits: Sequence[Visit]) -> list[TensorGroup]:
    groups: dict[object, list[Visit]] = defaultdict(list)
    for visit in sorted(visits, key=lambda one: in_name_order(one.node.name)):
        node = visit.node
        groups[_unnumbered(node.name), node.op, constant_of(visit).shape].append(visit)
    return [TensorGroup(_one_name([v.node.name for v in like]), like) for like in groups.values()]


def numbered_groups(names: Sequence[str]) -> list[tuple[str, int]]:
    """Groups names that differ only in their numbers. Gives one name and a count for each group."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(names, key=in_name_order):
        groups[_unnumbered(name)].append(name)
    return [(_one_name(like), len(like)) for like in groups.values()]


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _one_name(names: Sequence[str]) -> str:
    """The names in braces if they are all combinations, or else with * for numbers that vary."""
    columns = zip(*[re.split(r"(\d+)", name) for name in names])
    return safe(in_braces(names) or "".join([c[0] if len({*c}) == 1 else "*" for c in columns]))


def tensor_lines(report: Report, groups: Sequence[TensorGroup], style: TextStyle) -> Iterator[str]:
    rows = []
    for name, visits in groups:
        constant, count = constant_of(visits[0]), len(visits)
        size = si_text(count * stored_bytes(constant), "B")
        times = f"x{count:,}" * (count > 1)
        rows.append((name, times, constant.stored_as, shape_text(constant.shape), size))
    widths = [max(map(len, column)) for column in zip(*rows)]
    room = max(style.width - sum(widths[1:]) - 8, _WIDEST_NAME // 3) if style.width else None
    for name, times, dtype, shape, size in rows:
        yield "  ".join(
            [
                f"{elided(name, room) if room else name:{min(widths[0], room or _WIDEST_NAME)}}",
                *[style("faint", f"{times:{widths[1]}}")] * bool(widths[1]),
                style("op", f"{dtype:{widths[2]}}"),
                f"{shape:{widths[3]}}",
                f"{size:>{widths[4]}}",
            ]
        )
    yield from ("", style("faint", _NO_GRAPH))
    if report.trace.model.format == "hdf5":
        yield style("faint", _NO_JSON)
    if report.findings:
        yield from ("", *finding_lines(report, report.findings, DisplayNames(), style))


def each_tensor(visits: Sequence[Visit]) -> list[TensorGroup]:
    ordered = sorted(visits, key=lambda one: in_name_order(one.node.name))
    return [TensorGroup(safe(visit.node.name), [visit]) for visit in ordered]


def tensors_json(report: Report) -> list[Json]:
    constants = {visit.node.name: constant_of(visit) for visit in report.trace.main.visits}
    return [
        {"name": name, "type": one.stored_as, "shape": [*one.shape], "bytes": stored_bytes(one)}
        for name, one in constants.items()
    ]
