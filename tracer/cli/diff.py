"""`trace diff BEFORE AFTER`: did a conversion keep the model, and where did it not?"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tracer.cli import terminal
from tracer.cli.arguments import Parser, model_from, options_from
from tracer.cli.running import add_running, measurement_from, options_for_run
from tracer.formats import detect
from tracer.formats.source import Choices
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

if TYPE_CHECKING:
    from tracer.compare.measured import Measurement
    from tracer.compare.record import Comparison

STATUSES = {"same": 0, "different": 1, "undecided": 3}
_QUIET = 0.5  # seconds before progress shows
_EXAMPLES = """
--input and --dim size BEFORE; the matching inputs of AFTER follow, in their own layout.

examples:
  trace diff model.onnx model.tflite
  trace diff saved_model model.onnx --input 1,224,224,3 --side-by-side
  trace diff model.onnx model_int8.tflite --run --data sample.npz
  trace diff old.onnx new.onnx --map ids=input_0 --map mask=input_1

exit status: 0 same, 1 different, 2 a file or the call is unusable, 3 undecided"""


def main(words: Sequence[str]) -> int:
    arguments = _parser().parse_args(words)
    if arguments.interactive:
        if arguments.json:
            raise InputError("--interactive opens the browser, which has no --json")
        from tracer.cli.browse import browse_pair

        return browse_pair(arguments)
    meter = _Meter()
    try:
        comparison = comparison_from(arguments, meter if sys.stderr.isatty() else None)
    finally:
        meter.clear()
    measurement = measurement_from(arguments, comparison)
    verdict = measurement.joined(comparison.verdict) if measurement else comparison.verdict
    if arguments.json:
        from tracer.render.diff.document import diff_document
        from tracer.render.measured import measured_json

        document = diff_document(comparison)
        if measurement:
            document |= {"verdict": verdict, "measured": measured_json(comparison, measurement)}
        terminal.write_json(document)
    else:
        terminal.write(_lines(arguments, comparison, measurement))
    return STATUSES[verdict]


def _lines(
    arguments: argparse.Namespace, comparison: Comparison, measurement: Measurement | None
) -> Iterator[str]:
    from tracer.render.diff.columns import column_lines
    from tracer.render.diff.report import diff_lines
    from tracer.render.measured import closing_line, measured_lines

    ink = terminal.ink()
    if arguments.side_by_side:
        yield from (*column_lines(comparison, ink), "")
    yield from diff_lines(comparison, ink, arguments.rewrites, closes=not measurement)
    if measurement:
        yield from ("", *measured_lines(comparison, measurement, ink))
        yield from ("", closing_line(comparison, measurement, ink))


def comparison_from(
    arguments: argparse.Namespace, progress: Callable[[str], None] | None = None
) -> Comparison:
    from tracer.compare.models import compare

    options, mapping = options_from(arguments), dict(map(_pair, arguments.map))
    before, after = _models(arguments)
    return compare(before, after, options_for_run(arguments, options, before), mapping, progress)


def _models(arguments: argparse.Namespace) -> list[Model]:
    """--signature and --module are for whichever of the two has such a choice."""
    paths = arguments.before, arguments.after
    if paths == ("-", "-"):
        raise InputError("only one of the models can come from standard input")
    models: list[Model] = []
    has_choice = (arguments.signature, arguments.module) != (None, None)
    for path, other in zip(paths, reversed(paths)):
        try:
            models.append(model_from(arguments, path))
        except InputError:
            if not has_choice or path == "-" or _ignores_signature(arguments, other):
                raise
            has_choice = False  # one of the two must take it
            models.append(detect.load(path, Choices(is_copied=arguments.is_copied)))
    return models


def _ignores_signature(arguments: argparse.Namespace, path: str) -> bool:
    """A format without signatures takes any name, which must not excuse a misspelt one."""
    if arguments.signature is None or path == "-":
        return False
    try:
        detect.load(path, Choices(f"not {arguments.signature}", arguments.module))
    except InputError:
        return False
    return True


def _pair(text: str) -> tuple[str, str]:
    before, _, after = text.partition("=")
    if not before or not after:
        raise InputError(f"--map takes BEFORE_NAME=AFTER_NAME, not {text!r}")
    return before, after


class _Meter:
    """One line of progress on standard error, once the work has turned out to be long."""

    def __init__(self) -> None:
        self._next, self._width = time.monotonic() + _QUIET, 0

    def __call__(self, text: str) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + 0.1
            self._show(text)

    def clear(self) -> None:
        if self._width:
            self._show("")

    def _show(self, text: str) -> None:
        print(f"{text:{self._width}}", end="\r", file=sys.stderr, flush=True)
        self._width = len(text)


def add_comparing(parser: Parser) -> None:
    """The flags of a comparison, besides those of tracing."""
    text = "pair an input or output of BEFORE with one of AFTER"
    parser.add_argument("--map", action="append", default=[], metavar="NAME=NAME", help=text)


def _parser() -> Parser:
    description = "Say whether two models compute the same, and where they part."
    parser = Parser("diff", description, _EXAMPLES)
    parser.add_argument("before", metavar="BEFORE", help="the source model, in any format")
    parser.add_argument("after", metavar="AFTER", help="its conversion, or its next version")
    add_comparing(parser)
    parser.add_tracing()
    add_running(parser, is_optional=True)
    group = parser.add_argument_group("what to show")
    group.add_argument("--side-by-side", action="store_true", help="both logs, aligned op by op")
    group.add_argument("--rewrites", action="store_true", help="list each rewrite that was seen")
    group.add_argument("-i", "--interactive", action="store_true", help="open the browser")
    return parser
