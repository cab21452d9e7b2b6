"""`trace summary MODEL`: how to feed a model, its outline, and what it costs."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.render.summary import summary_json, summary_lines


def main(words: Sequence[str]) -> int:
    parser = CommandParser("summary", "Show how to feed a model, its outline, and what it costs.")
    parser.add_model()
    parser.add_argument(
        "--depth",
        type=int,
        metavar="N",
        help="add tables of cost by op type, and by N levels of name scope",
    )
    arguments = parser.parse_args(words)
    if arguments.depth is not None and arguments.depth < 1:
        parser.error("--depth must be at least 1")
    report = report_from(arguments, has_costs=True, takes_tensors=True)
    if arguments.json:
        terminal.write_json(summary_json(report, arguments.depth or 1))
    else:
        terminal.write(summary_lines(report, arguments.depth, terminal.style()))
    return int(bool(report.errors))
