"""`trace browse MODEL [AFTER]`: one model, or two side by side, in the terminal."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tracer.cli.arguments import Parser, model_from, options_from
from tracer.cli.diff import add_comparing, comparison_from
from tracer.cli.running import add_running, measurement_from
from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from tracer.render.diff.alignment import Alignment


def main(words: Sequence[str]) -> int:
    description = "Browse a model, or two side by side. In the browser, ? lists the keys."
    parser = Parser("browse", description, has_json=False)
    add_subject(parser)
    add_running(parser, is_optional=True)
    parser.set_defaults(is_copied=True)
    arguments = parser.parse_intermixed_args(words)
    if arguments.after:
        return browse_pair(arguments)
    if arguments.run or arguments.map:
        parser.error("--run and --map are for two models")
    options = options_from(arguments)
    from tui.app import run
    from tui.subjects import OneModel

    run(OneModel(lambda: model_from(arguments, arguments.before), options, [arguments.before]))
    return 0


def add_subject(parser: Parser) -> None:
    """One model or two, and how they are traced and compared."""
    parser.add_argument("before", metavar="MODEL", help="a file or folder")
    parser.add_argument(
        "after", metavar="AFTER", nargs="?", help="a conversion, to compare it with"
    )
    add_comparing(parser)
    parser.add_tracing()


def browse_pair(arguments: argparse.Namespace) -> int:
    from tracer.render.diff.alignment import Alignment
    from tui.app import run
    from tui.subjects import TwoModels

    def opened(progress: Callable[[str], None]) -> Alignment:
        progress("reading the models")
        comparison = comparison_from(arguments, progress)
        if arguments.run:
            progress("running both models")
        return Alignment(comparison, measurement_from(arguments, comparison))

    if arguments.verbose:
        raise InputError("--verbose would write over the browser; use trace diff --run --verbose")
    arguments.is_copied = True  # for trace diff -i
    run(TwoModels(opened, [arguments.before, arguments.after]))
    return 0
