"""`trace why MODEL TENSOR [AXIS]`: where a tensor's dims come from."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.why import dim_origins, find_tensor
from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.render.causes import limit_texts, limits_line
from tracer.render.why import why_json, why_lines


def main(words: Sequence[str]) -> int:
    parser = CommandParser(
        "why", "Follow a dim back to the input, weight or constant that it comes from."
    )
    parser.add_model()
    parser.add_argument(
        "tensor", metavar="TENSOR", help="a tensor's id or name, an op's name, or part of a name"
    )
    parser.add_argument("axis", metavar="AXIS", type=int, nargs="?", help="by default, every axis")
    arguments = parser.parse_intermixed_args(words)
    report = report_from(arguments)
    trace = report.trace
    origins = dim_origins(trace, find_tensor(trace, arguments.tensor), arguments.axis)
    if arguments.json:
        terminal.write_json(why_json(trace, origins) | {"limits": limit_texts(report.conditions)})
    else:
        terminal.write(why_lines(trace, origins, terminal.style()))
        if line := limits_line(report.conditions):
            terminal.write(["", line])
    return int(bool(report.errors))
