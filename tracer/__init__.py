"""Trace the shapes of a neural network's ops, in any format.

Only the names in `__all__` are public. Importing this package imports nothing heavy.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from tracer.engine.record import Options
    from tracer.ir.graph import Model
    from tracer.render.diff.result import DiffResult
    from tracer.render.result import Result

__all__ = ["InputError", "browse", "coremltools_log", "diff", "load", "trace"]

_Dims = Sequence[int | str | None]


def load(
    model: object,
    *,
    signature: str | None = None,
    module: int | None = None,
) -> Model:
    """Reads a model once, for several traces. The result is only for passing to this package.

    `model` is a path, a framework's own object, or a pair (callable model, example inputs).
    `signature` picks a SavedModel's or TFLite file's signature or an MLIR function, and `module`
    one of the MLIR modules in a log, counting from 1. Raises InputError.
    """
    return _loaded(model, signature, module, is_copied=True)


def trace(
    model: object,
    *,
    inputs: Mapping[str, _Dims] | None = None,
    constants: Mapping[str, Any] | None = None,
    ignore_declared: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, _Dims] | None = None,
    assume: bool = True,
) -> Result:
    """Traces a model. The result prints as the command does, and has `to_json()`.

    The arguments are the command's --input, --const, --ignore-declared, --dim, --shape and
    --no-assume. A dim is a number, an expression such as "H" or "2*N", or None for a new symbol.
    A shape error in the model is a finding in the result; InputError is for a bad file or argument.
    """
    from tracer.analyses.report import examine
    from tracer.render.result import Result

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume)
    # A result never reads the file again, but Windows would keep it locked while it is mapped.
    return Result(examine(_loaded(model, is_copied=sys.platform == "win32"), options))


def diff(
    before: object,
    after: object,
    *,
    inputs: Mapping[str, _Dims] | None = None,
    constants: Mapping[str, Any] | None = None,
    ignore_declared: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, _Dims] | None = None,
    assume: bool = True,
    map: Mapping[str, str] | None = None,
) -> DiffResult:
    """Compares two models. The result prints as the command does; see `verdict` and `to_json()`.

    `inputs` and `dims` size the inputs of `before`. `map` pairs an input or output of `before`
    with one of `after`, by name. The other arguments are those of `trace`.
    """
    from tracer.compare.models import compare
    from tracer.render.diff.result import DiffResult

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume)
    return DiffResult(compare(load(before), load(after), options, map))


def browse(
    model: object,
    after: object = None,
    *,
    inputs: Mapping[str, _Dims] | None = None,
    constants: Mapping[str, Any] | None = None,
    ignore_declared: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, _Dims] | None = None,
    assume: bool = True,
) -> None:
    """Opens the browser on one model, or on two side by side, and returns when it is left.

    The arguments are those of `trace` and `diff`. Without a terminal it raises InputError.
    """
    from tracer.tui import app, subjects

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume)
    app.run(subjects.subject_of([model] if after is None else [model, after], load, options))


def coremltools_log() -> AbstractContextManager[None]:
    """Within this context, `coremltools.convert` prints each op and its shapes as it goes."""
    from tracer.running.conversion_log import conversion_log

    return conversion_log()


def _loaded(
    model: object, signature: str | None = None, module: int | None = None, *, is_copied: bool
) -> Model:
    from tracer.engine.run import collector_paused
    from tracer.formats import detect
    from tracer.formats.source import Choices
    from tracer.ir.graph import Model

    choices = Choices(signature, module, is_copied)
    if isinstance(model, Model):
        choices.refuse_untaken((), "a model that is already loaded")
        return model
    if isinstance(model, str | os.PathLike):
        with collector_paused():
            loaded = detect.load(os.fspath(model), choices)
    else:
        from tracer.frameworks import live

        loaded = live.read(model, choices)
    choices.refuse_untaken(loaded.choices_taken, loaded.name)
    return loaded


def _options(
    inputs: Mapping[str, _Dims] | None,
    dims: Mapping[str, int] | None,
    constants: Mapping[str, Any] | None,
    shapes: Mapping[str, _Dims] | None,
    ignore_declared: bool,
    assume: bool,
) -> Options:
    from tracer.engine.record import Options

    given: dict[str | None, _Dims] = {name: _shape(one) for name, one in (inputs or {}).items()}
    results = {name: _shape(one) for name, one in (shapes or {}).items()}
    sizes = {name: _size(size) for name, size in (dims or {}).items()}
    return Options(given, sizes, constants or {}, results, ignore_declared, assume)


def _shape(shape: _Dims) -> _Dims:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise InputError(f"a shape is a sequence of dims, such as [1, 3, 'H', 'W'], not {shape!r}")
    return [dim if dim is None or isinstance(dim, str) else _size(dim) for dim in shape]


def _size(size: object) -> int:
    """NumPy's integers serve too."""
    if not isinstance(size, SupportsIndex) or size.__index__() < 0:
        raise InputError(f"a size cannot be {size!r}")
    return size.__index__()
