"""Picks the command, and turns whatever goes wrong into one message and an exit status."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tracer.cli.start_up import skip_needless_imports

# Each is a module here with `main(arguments) -> int`. Any other first word is a model to log.
COMMANDS = {
    "summary": "how to feed a model, its outline, and what it costs",
    "diff": "did a conversion keep the model, and where did it not?",
    "browse": "explore a model, or two side by side, in the terminal",
    "draw": "a model, or how two compare, as a picture or an HTML page to share",
    "why": "where a tensor's dims come from",
    "explain": "explain the error log of a runtime or a converter",
    "check": "only errors and warnings, for many models; made for CI",
    "verify": "check the traced shapes against the model's own runtime",
    "extract": "cut out a part of a model, as a model of its own",
    "annotate": "write the traced shapes into an ONNX model",
    "ops": "list the ops whose shapes trace knows",
    "completion": "print a completion script for bash, zsh or fish",
    "help": "a short guide, or a command's flags",
}


def main(arguments: Sequence[str]) -> int:
    if not arguments:  # as in `trace $UNSET`, which must not pass for a model without errors
        return main(["help"]) or 2
    is_named = arguments[0] in COMMANDS
    command = import_module(f"tracer.cli.{arguments[0] if is_named else 'log'}")
    try:
        status: int = command.main(_with_shapes_attached(arguments[is_named:]))
    except Exception as error:
        from tracer.cli.terminal import cut_short  # late, so that Ctrl-C is caught early
        from tracer.render.error_messages import error_message

        print(
            *map(cut_short, f"trace: {error_message(error)}".split("\n")), sep="\n", file=sys.stderr
        )
        return 2
    return status


def _with_shapes_attached(arguments: Sequence[str]) -> list[str]:
    """Rewrites `--input -1,3` as `--input=-1,3`, since argparse would take the shape for a flag."""
    words: list[str] = []
    for word in arguments:
        if word.startswith("-1") and words[-1:] == ["--input"]:
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def run() -> NoReturn:
    """The entry point of the installed commands."""
    gc.disable()  # one model is read and the process ends
    if sys.stdout is None:  # closed, as by `>&-`
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    if sys.platform == "win32":
        from tracer.cli.terminal import prepare_streams

        prepare_streams()
    try:
        if not COMMANDS.keys().isdisjoint(sys.argv[1:2]):  # a plain trace needs no clean-up
            from tracer.running.stopping import unwind_on_signals

            unwind_on_signals()
        skip_needless_imports()
        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # so that the collector does not walk the whole graph at exit
    sys.exit(status)
