"""`trace MODEL`: every op with its output shapes."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.cli.main import COMMANDS
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.render.style import safe
from tracer.render.view import DisplayOptions

_EXAMPLES = """
examples:
  trace model.onnx                        every op, with symbols for the free dims
  trace model.tflite --input 1,300,300,3  at one size
  trace saved_model --op 'Conv*'          the convolutions only
  trace why model.onnx logits 1           where a dim comes from

exit status: 0 no shape error, 1 the model has a shape error, 2 bad file or bad arguments"""


def main(words: Sequence[str]) -> int:
    parser = _parser()
    if "--version" in words:
        from importlib.metadata import version

        terminal.write([f"trace {version('shape-tracer')}"])
        return 0
    arguments, spare = parser.parse_known_args(words)
    if spare:
        parser.error(_extra_arguments_text(arguments.model, spare))
    if arguments.style == "coremltools":
        parser.refuse(
            arguments, "--json --layout --cost --fold", "does not go with --style coremltools"
        )
    if arguments.json:
        parser.refuse(
            arguments, "--fold", "does not go with --json; `trace summary --json` has the blocks"
        )
    types = [pattern.strip() for text in arguments.op for pattern in text.split(",")]
    view = DisplayOptions(
        arguments.all, types, arguments.name, arguments.layout, arguments.cost, arguments.fold
    )
    report, passes = report_from(arguments, has_costs=arguments.cost, takes_tensors=True), None
    if arguments.simplify:
        from tracer.analyses.simplify import simplified

        simpler = simplified(report.trace)
        report, passes = replace(report, trace=simpler.trace), simpler.counts
    if view.is_filtered:
        view = _with_matches(view, report.trace)
    if arguments.json:
        from tracer.render.document import document

        terminal.write_json(document(report, view) | ({"passes": passes} if passes else {}))
    elif arguments.style == "coremltools":
        from tracer.render.coremltools import coremltools_lines
        from tracer.render.findings.text import finding_lines
        from tracer.render.names import DisplayNames
        from tracer.render.passes import coremltools_pass_lines
        from tracer.render.style import TextStyle

        terminal.write(coremltools_pass_lines(passes) if passes else ())
        terminal.write(coremltools_lines(report.trace, view), is_whole=True)
        # The old format has no place for findings, and scripts parse every line of it.
        for line in finding_lines(report, report.findings, DisplayNames(), TextStyle()):
            print(line, file=sys.stderr)
    else:
        from tracer.render.log import log_lines

        if passes:
            from tracer.render.passes import pass_lines

            terminal.write([*pass_lines(passes), ""])
        terminal.write(log_lines(report, view, terminal.style()), is_whole=arguments.all)
    return int(bool(report.errors))


def _with_matches(view: DisplayOptions, trace: Trace) -> DisplayOptions:
    """Checks --op and --name against the trace, and refuses them if no op matches.

    If only constants match, the options that it returns show constants.
    """
    visits = list(trace.visits())
    shown = [visit for visit in visits if view.admits(visit.node)]
    misses = view.misses([visit.node for visit in visits])
    if not shown:
        raise InputError(misses[0] if misses else "no op matches both --op and --name")
    for miss in misses:
        print(f"trace: {safe(miss)}", file=sys.stderr)
    return replace(view, everything=view.everything or all(one.is_constant for one in shown))


def _extra_arguments_text(first: str, spare: list[str]) -> str:
    from difflib import get_close_matches

    if not os.path.exists(first) and (nearest := get_close_matches(first, COMMANDS, n=1)):
        return f"there is no command {first!r}; did you mean {nearest[0]}?"
    message = f"unrecognized arguments: {' '.join(spare)}"
    if all(map(os.path.exists, spare)):
        return f"{message}; `trace diff` compares two models, and `trace check` takes many"
    return message


def _parser() -> CommandParser:
    commands = "".join(f"\n  trace {name:10} {text}" for name, text in COMMANDS.items())
    description = "Log every op of a model with its output shapes, and say what is wrong."
    parser = CommandParser(
        "", description, f"other commands (each has --help):{commands}\n{_EXAMPLES}"
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_model()
    group = parser.add_argument_group("what to show")
    group.add_argument(
        "--all", action="store_true", help="also constants, full names and long attributes"
    )
    for flag, syntax, text in (
        ("--op", "TYPE,...", "only ops of these types; takes * and ?"),
        ("--name", "TEXT", "only ops with this in their name; takes * and ?"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=syntax, help=text)
    group.add_argument(
        "--fold", action="store_true", help="repeated blocks only once, and no shape arithmetic"
    )
    group.add_argument("--layout", action="store_true", help="which axis is batch, channel, space")
    group.add_argument("--cost", action="store_true", help="each op's MACs and output bytes")
    group.add_argument(
        "--simplify", action="store_true", help="without the ops that the diff folds away"
    )
    styles = ("default", "coremltools")
    group.add_argument("--style", choices=styles, help="coremltools: the format of its 3.x log")
    return parser
