"""`trace annotate MODEL.onnx -o FILE`: the model with its traced shapes written in."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.running.editing.annotate import annotate
from tracer.running.editing.text import annotate_json, annotate_lines
from tracer.saving import check_target, files_of, save

_DESCRIPTION = """\
Write the traced shapes into a copy of an ONNX model. They replace the stored ones.
This hands the file to onnx, which a plain trace never does."""
_EPILOG = "exit status: 0 written, 1 written, but the model has a shape error, 2 not written"


def main(words: Sequence[str]) -> int:
    parser = CommandParser("annotate", _DESCRIPTION, _EPILOG)
    parser.add_model()
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the new model")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    arguments = parser.parse_args(words)
    report = report_from(arguments)
    path, inputs = arguments.output, files_of(report.trace.model)
    check_target(path, force=arguments.force, inputs=inputs)
    result = annotate(report.trace)
    save(path, result.data, force=arguments.force, inputs=inputs)
    if arguments.json:
        terminal.write_json(annotate_json(result, report, path))
    else:
        terminal.write(annotate_lines(result, report, path, terminal.style()))
    return int(bool(report.errors))
