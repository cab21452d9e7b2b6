"""The flags that the commands share, and the functions that turn them into options and traces."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tracer.dims.parsing import shape_words
from tracer.engine.record import Options
from tracer.formats import detect
from tracer.formats.source import Choices
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

if TYPE_CHECKING:
    from tracer.analyses.report import Report
    from tracer.engine.user_rules import UserRule

_Name = TypeVar("_Name")
_Setting = TypeVar("_Setting")


class _StoreOnce(argparse.Action):
    """Stores a flag's value. A second value is refused, where argparse would drop the first."""

    _first: object = None

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if option_string and self._first not in (None, values):
            parser.error(f"{option_string} takes one value, and has {self._first} and {values}")
        self._first = values
        setattr(namespace, self.dest, values)


class CommandParser(argparse.ArgumentParser):
    """The parser of one command. A bad call raises InputError, and does not exit."""

    def __init__(
        self, command: str, description: str, epilog: str = "", *, has_json: bool = True
    ) -> None:
        super().__init__(
            prog=f"trace {command}".strip(),
            description=description,
            epilog=epilog,
            # Each flag makes a formatter, and without a width that imports shutil to find one.
            formatter_class=partial(argparse.HelpFormatter, width=80),
            allow_abbrev=False,  # a prefix that works today would break when a flag is added
        )
        self.register("action", None, _StoreOnce)
        if has_json:
            self.add_argument("--json", action="store_true", help="print one JSON document")

    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def refuse(self, arguments: argparse.Namespace, flags: str, reason: str) -> None:
        """Refuses the first of these flags that is given, since it would have no effect."""
        for flag in flags.split():
            name = flag.removeprefix("--").replace("-", "_")
            if getattr(arguments, name) != self.get_default(name):
                self.error(f"{flag} {reason}")

    def add_model(self) -> None:
        self.add_argument(
            "model", metavar="MODEL", help="a file or folder, or - for standard input"
        )
        self.add_tracing()

    def add_tracing(self) -> None:
        """The flags that say how a model is read and traced."""
        group = self.add_argument_group("what to trace")
        for flag, syntax, text in (
            ("--input", "[NAME=]DIMS", "an input's shape, in numbers or symbols: x=1,3,H,W"),
            ("--dim", "NAME=SIZE,...", "sizes by symbol, in every input: batch=1,past=0"),
            ("--const", "NAME=JSON", "a constant's value: 'pads=[[0,0],[1,0]]'"),
            ("--shape", "TENSOR=DIMS", "a result's shape, to continue after an unknown op"),
            ("--rule", "OP=SIGNATURE", "a custom op's shapes: 'Double=N,C,H,W -> N,C,2*H,2*W'"),
        ):
            group.add_argument(flag, action="append", default=[], metavar=syntax, help=text)
        for flag, text in (
            ("--ignore-declared", "ignore the shapes that the file stores for results"),
            ("--no-assume", "leave constants in missing weight files unknown"),
        ):
            group.add_argument(flag, action="store_true", help=text)
        group.add_argument(
            "--signature", metavar="NAME", help="which signature, function or method to trace"
        )
        group.add_argument(
            "--module", metavar="N", type=int, help="which MLIR module of a log to trace"
        )


def choices_from(
    arguments: argparse.Namespace, *, is_copied: bool = False, takes_tensors: bool = False
) -> Choices:
    """How to read a model: the user's flags, and what the command itself needs."""
    return Choices(arguments.signature, arguments.module, is_copied, takes_tensors)


def read_model(path: str, choices: Choices) -> Model:
    """Reads a model, and refuses a --signature or --module that it has no use for."""
    model = detect.load(path, choices)
    choices.refuse_untaken(model.choices_taken, f"{path} ({model.description})")
    return model


def by_name(flag: str, pairs: Iterable[tuple[_Name, _Setting]]) -> dict[_Name, _Setting]:
    """The values of a repeated flag, by name. Two different values for one name are refused."""
    settings: dict[_Name, _Setting] = {}
    for name, setting in pairs:
        if settings.setdefault(name, setting) != setting:
            raise InputError(f"{flag} is given twice for {name or 'the input'}, with two values")
    return settings


def options_from(arguments: argparse.Namespace) -> Options:
    inputs = [pair for text in arguments.input for pair in _inputs(text)]
    sizes = [_pair("--dim", part) for text in arguments.dim for part in text.split(",")]
    shapes = [_pair("--shape", text) for text in arguments.shape]
    return Options(
        inputs=by_name("--input", [(name or None, shape_words(dims)) for name, dims in inputs]),
        dims=by_name("--dim", [(name.strip(), _size(name, size)) for name, size in sizes]),
        constants=by_name("--const", map(_constant, arguments.const)),
        shapes=by_name("--shape", [(name, shape_words(dims)) for name, dims in shapes]),
        ignore_declared=arguments.ignore_declared,
        assume=not arguments.no_assume,
        rules=_rules(arguments.rule) if arguments.rule else {},
    )


def _rules(texts: Iterable[str]) -> dict[str, UserRule]:
    from tracer.engine.signature_rule import SignatureRule

    pairs = []
    for text in texts:
        name, has_name, signature = map(str.strip, text.partition("="))
        if not (name and has_name) or "->" in name:  # a signature may have a <= in it
            raise InputError(f"--rule takes OP=SIGNATURE, as in 'Swish=... -> ...', not {text!r}")
        pairs.append((name, signature))
    return {name: SignatureRule(name, text) for name, text in by_name("--rule", pairs).items()}


def report_from(
    arguments: argparse.Namespace, *, has_costs: bool = False, takes_tensors: bool = False
) -> Report:
    """Reads and traces MODEL. With `has_costs`, --dim may also name sizes that depend on data."""
    from tracer.analyses.report import examine  # late, since a diff needs none of it

    options = options_from(arguments)
    model = read_model(arguments.model, choices_from(arguments, takes_tensors=takes_tensors))
    if not options.dims:
        return examine(model, options)
    from tracer.analyses.data_sizes import examine_with_data_sizes

    report = examine_with_data_sizes(model, options)
    if (data_sizes := report.trace.options.data_sizes) and not has_costs:
        raise InputError(
            f"{next(iter(data_sizes))} depends on the data, so shapes keep it as a symbol; "
            "`trace summary` and --cost take a value for it"
        )
    return report


def _inputs(text: str) -> list[tuple[str, str]]:
    """Reads NAME=DIMS, trtexec's "x:1x3,'y:0':1x8" and Polygraphy's "x:[1,3] y:0:[1,8]"."""
    if "=" in text or ":" not in text:
        return [text.rpartition("=")[::2]]
    pairs = []
    for part in re.split(r"[,\s]+(?=[^,\s\[\]]+:)", text.strip()):
        name, _, dims = part.rpartition(":")
        if dims == "0":  # "x:0" is much more often a TensorFlow name than an empty vector
            raise InputError(f"--input needs a shape for {part}, as in {part}=1,3,224,224")
        pairs.append((name.strip("'\""), "" if dims == "scalar" else dims))
    return pairs


def _pair(flag: str, text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise InputError(f"{flag} takes NAME=VALUE, not {text!r}")
    return name, value


def _size(name: str, text: str) -> int:
    if not text.strip().isdecimal():
        raise InputError(f"--dim needs a whole number for {name}, not {text!r}")
    return int(text)


def _constant(text: str) -> tuple[str, Any]:
    import json

    name, value = _pair("--const", text)
    try:
        return name, json.loads(value)
    except ValueError:
        raise InputError(f"--const needs a JSON number or list for {name}, not {value!r}") from None
