"""`trace browse MODEL [AFTER]`: one model, or two side by side, in the terminal."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tracer.cli.arguments import CommandParser, choices_from, options_from, read_model
from tracer.cli.comparing import RUN_FLAGS, add_one_or_two_models, pair_from, run_request_from
from tracer.cli.running import add_running
from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from tracer.render.diff.alignment import Alignment
    from tracer.tui import subjects


def main(words: Sequence[str]) -> int:
    description = "Browse a model, or two side by side. In the browser, ? lists the keys."
    parser = CommandParser("browse", description, has_json=False)
    add_one_or_two_models(parser)
    text = "mark the ops that a runtime refuses or leaves to the CPU, as trace check does"
    parser.add_argument("--target", metavar="NAME[@VERSION]", help=text)
    add_running(parser, is_optional=True)
    arguments = parser.parse_intermixed_args(words)
    if not arguments.run:
        parser.refuse(arguments, RUN_FLAGS, "needs --run")
    if arguments.after is not None:
        parser.refuse(arguments, "--target", "is for one model")
        return browse_pair(arguments)
    parser.refuse(arguments, "--run --map", "is for two models")
    options = options_from(arguments)
    from tracer.tui import subjects

    path, reviewer = arguments.before, None
    choices = choices_from(arguments, is_copied=True, takes_tensors=arguments.target is None)
    if arguments.target is not None:
        from tracer.render.browser.review import target_review
        from tracer.targets.registry import release_named

        reviewer = partial(target_review, release_named(arguments.target))
    _show(subjects.OneModel(partial(read_model, path, choices), options, [path], reviewer))
    return 0


def browse_pair(arguments: argparse.Namespace) -> int:
    """Opens the browser on two models. `trace diff -i` does this too."""
    from tracer.render.diff.alignment import Alignment
    from tracer.tui import subjects

    def opened(progress: Callable[[str], None]) -> Alignment:
        progress("reading the models")
        request, choices = run_request_from(arguments), choices_from(arguments, is_copied=True)
        return Alignment(*pair_from(arguments, choices).compare(request, progress))

    if arguments.verbose:
        raise InputError("--verbose would write over the browser; use trace diff --run --verbose")
    _show(subjects.TwoModels(opened, [arguments.before, arguments.after]))
    return 0


def _show(subject: subjects.OneModel | subjects.TwoModels) -> None:
    from tracer.tui import app

    if sys.platform != "win32":
        # A terminal that goes away also sends SIGCONT, on which Textual starts a second thread
        # to read keys. Unwinding stops only one, and the other would spin for ever.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    app.run(subject)
