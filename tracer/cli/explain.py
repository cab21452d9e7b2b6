"""`trace explain MODEL LOG`: finds the op that a converter's or runtime's error is about."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tracer.analyses.explain.blame import explain
from tracer.analyses.explain.failure import failure_in
from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.formats.detect.encodings import log_text
from tracer.formats.source import Bytes, mapped
from tracer.ir.errors import InputError
from tracer.render.explain.refusals import ReleaseFinder
from tracer.render.explain.report import explain_json, explain_lines


def main(words: Sequence[str]) -> int:
    parser = CommandParser(
        "explain", "Say what failed in an error log, at which op, and what to do."
    )
    parser.add_model()
    parser.add_argument("log", metavar="LOG", help="the tool's output, or - for standard input")
    arguments = parser.parse_intermixed_args(words)
    if arguments.model == arguments.log == "-":
        parser.error("only one of MODEL and LOG can be standard input")
    log = log_text(_log_bytes(arguments.log), arguments.log)
    report = report_from(arguments)
    failure = failure_in(log)
    outlooks = ReleaseFinder(report.trace, failure)
    explanation = explain(report.trace, failure, outlooks.suspects())
    outlook = outlooks.like_the_log({blame.visit for blame in explanation.blames})
    if arguments.json:
        terminal.write_json(explain_json(report, explanation, outlook))
    else:
        terminal.write(explain_lines(report, explanation, outlook, terminal.style()))
    return int(bool(report.errors))


def _log_bytes(path: str) -> Bytes:
    if path != "-":
        return mapped(path)
    if sys.stdin is None:
        raise InputError("'-' reads the log from standard input, which is closed")
    return sys.stdin.buffer.read()  # from a terminal too, where a log can be pasted
