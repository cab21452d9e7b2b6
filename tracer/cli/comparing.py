"""The arguments of the commands that compare two models."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tracer.cli.arguments import CommandParser, by_name, options_from
from tracer.cli.running import IMAGE_FLAGS, images_from, settings_from
from tracer.formats import detect
from tracer.formats.source import Choices
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

if TYPE_CHECKING:
    from tracer.compare.measured import Measurement
    from tracer.compare.record import Comparison
    from tracer.engine.record import Options
    from tracer.running.data.reading import SampleTracker
    from tracer.running.diffing import RunRequest

RUN_FLAGS = f"--tolerance --data --seed --timeout --verbose {IMAGE_FLAGS}"


class ModelPair(NamedTuple):
    """Two models that have been read, and the user's settings for comparing them."""

    before: Model
    after: Model
    options: Options
    mapping: dict[str, str]  # from --map

    def compare(
        self,
        request: RunRequest | None = None,
        progress: Callable[[str], None] | None = None,
        *,
        may_shrink: bool = False,
    ) -> tuple[Comparison, Measurement | None]:
        """Compares the graphs. With a `request`, it also runs both models."""
        if request:
            from tracer.running.diffing import compare_and_run

            return compare_and_run(*self, request, progress)
        from tracer.compare.models import compare

        return compare(*self, progress, may_shrink), None


def add_comparing(parser: CommandParser) -> None:
    """Adds the flags that only a comparison has."""
    text = "pair an input or output of BEFORE with one of AFTER"
    parser.add_argument("--map", action="append", default=[], metavar="NAME=NAME", help=text)


def add_one_or_two_models(parser: CommandParser) -> None:
    """Adds MODEL, an optional AFTER, and the flags for tracing and comparing them."""
    parser.add_argument("before", metavar="MODEL", help="a file or folder")
    parser.add_argument(
        "after", metavar="AFTER", nargs="?", help="a conversion, to compare it with"
    )
    add_comparing(parser)
    parser.add_tracing()


def pair_from(arguments: argparse.Namespace, choices: Choices) -> ModelPair:
    options, mapping = options_from(arguments), by_name("--map", map(_pair, arguments.map))
    before, after = _models([arguments.before, arguments.after], choices)
    return ModelPair(before, after, options, mapping)


def run_request_from(
    arguments: argparse.Namespace, bar: SampleTracker | None = None
) -> RunRequest | None:
    """How to run the two models, or None without --run."""
    if not arguments.run:
        return None
    from tracer.running.diffing import RunRequest

    settings, images = settings_from(arguments), images_from(arguments)
    return RunRequest(arguments.data, images, settings, arguments.tolerance, bar)


def _models(paths: list[str], choices: Choices) -> list[Model]:
    """Reads both models. --signature and --module apply to each one that has such a choice."""
    if paths == ["-", "-"]:
        raise InputError("only one of the models can come from standard input")
    refusals: list[InputError] = []
    models = [_with_choices_that_fit(path, choices, refusals) for path in paths]
    try:
        taken = [choice for model in models for choice in model.choices_taken]
        choices.refuse_untaken(taken, " or ".join(paths))
    except InputError as error:
        raise (*refusals, error)[0] from None  # a reader's refusal lists what there is to choose
    return models


def _with_choices_that_fit(path: str, choices: Choices, refusals: list[InputError]) -> Model:
    """Reads a model without the choices that it refuses, and adds its refusals to the list."""
    attempts = dict.fromkeys(
        replace(choices, signature=signature, module=module)
        for module in (choices.module, None)
        for signature in (choices.signature, None)
    )
    first = len(refusals)
    for attempt in [choices] if path == "-" else attempts:  # a pipe can be read only once
        try:
            model = detect.load(path, attempt)
        except InputError as error:
            refusals.append(error)
        else:
            model.choices_taken = [
                choice for choice in model.choices_taken if getattr(attempt, choice) is not None
            ]
            return model
    raise refusals[first]


def _pair(text: str) -> tuple[str, str]:
    before, _, after = text.partition("=")
    if not before or not after:
        raise InputError(f"--map takes BEFORE_NAME=AFTER_NAME, not {text!r}")
    return before, after
