"""The arguments of the commands that run a model."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING

from tracer.cli.arguments import Parser
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.meanings.meaning import Array

if TYPE_CHECKING:
    from tracer.compare.measured import Measurement
    from tracer.compare.record import Comparison
    from tracer.running.process import Settings

CAUTION = """\
This hands the file to its framework, which a plain trace never does. A model with ops that touch
files, the network, processes or Python is refused."""

_LONGEST_WAIT = 1e6  # seconds; the system's timers overflow not far above


def add_running(parser: Parser, *, is_optional: bool = False) -> None:
    """With `is_optional`, the command runs models only if it is given --run."""
    group = parser.add_argument_group("running", CAUTION)
    if is_optional:
        group.add_argument("--run", action="store_true", help="run both, and compare their tensors")
        text = "the error allowed, as a share of the signal; by default it follows the precision"
        group.add_argument("--tolerance", type=float, metavar="SHARE", help=text)
    group.add_argument("--data", metavar="FILE.npz", help="inputs by name, in place of random ones")
    group.add_argument("--seed", type=int, metavar="N", help="of the random inputs; by default 0")
    text = "stop a runtime after this long; by default 300"
    group.add_argument("--timeout", type=float, metavar="SECONDS", help=text)
    group.add_argument("--verbose", action="store_true", help="show what the runtime prints")


def settings_from(arguments: argparse.Namespace) -> Settings:
    from tracer.running.process import Settings

    timeout = Settings().timeout if arguments.timeout is None else arguments.timeout
    if not timeout > 0:
        raise InputError("--timeout must be above 0")
    if (arguments.seed or 0) < 0:
        raise InputError("--seed cannot be negative")
    return Settings(
        timeout=min(timeout, _LONGEST_WAIT),
        is_verbose=arguments.verbose,
        seed=arguments.seed or 0,
        signature=arguments.signature,
        module=arguments.module,
    )


def data_from(arguments: argparse.Namespace, model: Model) -> dict[str, Array]:
    from tracer.running.user_data import read_data

    return {} if arguments.data is None else read_data(arguments.data, model)


def options_for_run(arguments: argparse.Namespace, options: Options, before: Model) -> Options:
    """The options of a diff, with the sizes of --data."""
    if not arguments.run:
        return options
    from tracer.running.user_data import sized_by

    if arguments.tolerance is not None and not 0 <= arguments.tolerance < math.inf:
        raise InputError("--tolerance must be a number of at least 0")
    return sized_by(data_from(arguments, before), options, before)


def measurement_from(arguments: argparse.Namespace, comparison: Comparison) -> Measurement | None:
    if not arguments.run:
        return None
    from tracer.running.measure import measure

    data = data_from(arguments, comparison.before.model)
    return measure(comparison, data, settings_from(arguments), arguments.tolerance)
