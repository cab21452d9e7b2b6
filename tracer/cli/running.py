"""The flags of the commands that run a model."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from tracer.cli.arguments import CommandParser
from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from tracer.running.data.images import ImageSettings
    from tracer.running.process import RunSettings

_Number = TypeVar("_Number", int, float)

IMAGE_FLAGS = "--size --scale --mean --std --bgr"
CAUTION = """\
This hands the file to its framework, which a plain trace never does. A model with ops that touch
files, the network, processes or Python is refused."""


def add_running(parser: CommandParser, *, is_optional: bool = False) -> None:
    """Adds the flags for running. With `is_optional`, they include --run, which turns it on."""
    group = parser.add_argument_group("running", CAUTION)
    if is_optional:
        group.add_argument("--run", action="store_true", help="run both, and compare their tensors")
        text = "the allowed relative error, such as 0.01; the default depends on the dtypes"
        group.add_argument("--tolerance", type=float, metavar="SHARE", help=text)
    text = "your own inputs: an .npz or .npy file, or a folder of those or of images"
    group.add_argument("--data", metavar="PATH", help=text)
    group.add_argument("--seed", type=int, metavar="N", help="for random inputs; by default 0")
    text = "the time limit for one run of a model; by default 300"
    group.add_argument("--timeout", type=float, metavar="SECONDS", help=text)
    group.add_argument("--verbose", action="store_true", help="show what the runtime prints")
    group = parser.add_argument_group("images", "A model gets (pixel * scale - mean) / std.")
    group.add_argument("--size", metavar="H,W", help="the image size, if the model leaves it free")
    text = "by default 1/255, or 1 if the mean or std is above 1"
    group.add_argument("--scale", metavar="FACTOR", help=text)
    group.add_argument("--mean", metavar="R,G,B", help="one number, or one for each channel")
    group.add_argument("--std", metavar="R,G,B", help="one number, or one for each channel")
    group.add_argument("--bgr", action="store_true", help="blue first, also in --mean and --std")


def settings_from(arguments: argparse.Namespace) -> RunSettings:
    from tracer.running.process import RunSettings

    return RunSettings(
        timeout=RunSettings().timeout if arguments.timeout is None else arguments.timeout,
        is_verbose=arguments.verbose,
        seed=arguments.seed or 0,
        signature=arguments.signature,
        module=arguments.module,
    )


def images_from(arguments: argparse.Namespace) -> ImageSettings:
    from tracer.running.data.images import ImageSettings

    size = _numbers("--size", arguments.size, int)
    scale, mean, std = (
        _numbers(f"--{name}", getattr(arguments, name), _fraction)
        for name in ("scale", "mean", "std")
    )
    if scale and len(scale) > 1:
        raise InputError("--scale takes one factor; --std divides each channel by its own")
    return ImageSettings(size, scale[0] if scale else None, mean, std, arguments.bgr)


def _numbers(flag: str, text: str | None, kind: Callable[[str], _Number]) -> list[_Number] | None:
    try:
        return None if text is None else [kind(one) for one in re.split("[,x]", text.strip("[]()"))]
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{flag} takes numbers with commas between, not {text!r}") from None


def _fraction(text: str) -> float:
    top, slash, bottom = text.partition("/")
    return float(top) / (float(bottom) if slash else 1)
