"""`trace explain MODEL LOG`: a converter's or runtime's error text, set beside the model."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tracer.analyses.explain.blame import explain
from tracer.cli import terminal
from tracer.cli.arguments import Parser, report_from
from tracer.formats.detect.encodings import log_text
from tracer.formats.source import Bytes, mapped
from tracer.ir.errors import InputError
from tracer.render.explain import explain_json, explain_lines


def main(words: Sequence[str]) -> int:
    parser = Parser("explain", "Find the ops that an error log names, and compare their shapes.")
    parser.add_model()
    parser.add_argument("log", metavar="LOG", help="the tool's output, or - for standard input")
    arguments = parser.parse_intermixed_args(words)
    if arguments.model == arguments.log == "-":
        parser.error("only one of MODEL and LOG can be standard input")
    log = log_text(_log_bytes(arguments.log), arguments.log)
    report = report_from(arguments)
    blames = explain(report.trace, log)
    if arguments.json:
        terminal.write_json(explain_json(report, blames))
    else:
        terminal.write(explain_lines(report, blames, log, terminal.ink()))
    return int(bool(report.errors))


def _log_bytes(path: str) -> Bytes:
    if path != "-":
        return mapped(path)
    if sys.stdin is None:
        raise InputError("'-' reads the log from standard input, which is closed")
    return sys.stdin.buffer.read()  # from a terminal too, where a log can be pasted
