"""Trace the shapes of a neural network's ops, in any format.

Only the names in `__all__` are public. Importing this package imports nothing heavy.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from tracer.engine.record import Options
    from tracer.engine.user_rules import UserRule
    from tracer.ir.graph import Model
    from tracer.public.graph import Body, Op, Quantization, Tensor
    from tracer.public.result import Finding, Result
    from tracer.public.shapes import Dim, Shape
    from tracer.public.targets import TargetResult
    from tracer.render.diff.result import DiffResult

__all__ = [
    "Body",
    "DiffResult",
    "Dim",
    "Finding",
    "InputError",
    "Op",
    "Quantization",
    "Result",
    "Shape",
    "TargetResult",
    "Tensor",
    "browse",
    "coremltools_log",
    "diff",
    "load",
    "trace",
]

_Dims = Sequence["int | str | Dim | None"]
_Words = Sequence[int | str | None]
_Rules = Mapping[str, str | Callable[..., object]]

_TYPES = {
    "public.graph": ("Body", "Op", "Quantization", "Tensor"),
    "public.result": ("Finding", "Result"),
    "public.shapes": ("Dim", "Shape"),
    "public.targets": ("TargetResult",),
    "render.diff.result": ("DiffResult",),
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any name

    def __getattr__(name):
        """Imports a type when it is first named."""
        from importlib import import_module

        for module, names in _TYPES.items():
            if name in names:
                return getattr(import_module(f"tracer.{module}"), name)
        raise AttributeError(f"module 'tracer' has no attribute {name!r}")


# Windows would not let a model be saved again until its mapping is collected.
_LOCKS_MAPPED_FILES = sys.platform == "win32"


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
    rules: _Rules | None = None,
) -> Result:
    """Traces a model. The result prints as the command does, and has its ops and findings.

    The arguments are the command's --input, --const, --ignore-declared, --dim, --shape, --no-assume
    and --rule. A dim is a number, an expression such as "H" or "2*N", or None for a new symbol.
    `dims` may also name a size that depends on data, which then has that value in the costs.
    A rule is a signature such as "N,C -> N,2*C", or a function of the op's input shapes.
    A shape error in the model is a finding in the result; InputError is for a bad file or argument.
    """
    from tracer.analyses.data_sizes import examine_with_data_sizes
    from tracer.formats.stamps import files_under, stamps_of
    from tracer.public.result import Result

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume, rules)
    loaded = _loaded(model, is_copied=_LOCKS_MAPPED_FILES)
    is_mapped = isinstance(model, str | os.PathLike) and not _LOCKS_MAPPED_FILES
    files = files_under([loaded.name], [loaded]) if is_mapped else []
    stamps = stamps_of(list(map(os.path.abspath, files)))
    return Result(examine_with_data_sizes(loaded, options), stamps)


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
    rules: _Rules | None = None,
    map: Mapping[str, str] | None = None,
    run: bool = False,
    data: object = None,
    images: Mapping[str, float | Sequence[float]] | None = None,
    tolerance: float | None = None,
    seed: int | None = None,
    timeout: float | None = None,
) -> DiffResult:
    """Compares two models. The result prints as the command does; see `verdict` and `to_json()`.

    `inputs` and `dims` size the inputs of `before`. `map` pairs an input or output of `before`
    with one of `after`, by name. `run` also runs both, on `data`: a path, arrays by name, or any
    iterable of samples. `images` may have "size", "scale", "mean", "std" and "bgr". These and the
    arguments after them are the command's flags, and the others are those of `trace`.
    """
    from tracer.compare.models import compare, require_graphs
    from tracer.render.diff.result import DiffResult, RenderedDiff

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume, rules)
    if not run:
        if any(one is not None for one in (data, images, tolerance, seed, timeout)):
            raise InputError("data, images, tolerance, seed and timeout need run=True")
        first, second = (_loaded(one, is_copied=_LOCKS_MAPPED_FILES) for one in (before, after))
        if first.has_graph and second.has_graph:
            return RenderedDiff(DiffResult(compare(first, second, options, map, may_shrink=True)))
        from tracer.compare.tensors.outcomes import compare_tensors
        from tracer.render.diff.tensors import TensorDiffResult

        return RenderedDiff(TensorDiffResult(compare_tensors(first, second, options, map or {})))
    from tracer.formats.reloadable import on_disk
    from tracer.running.diffing import compare_and_run, request_from

    request = request_from(data, images or {}, tolerance, seed, timeout)
    first, second = load(before), load(after)
    require_graphs(first, second)
    with on_disk(first), on_disk(second):
        return DiffResult(*compare_and_run(first, second, options, map or {}, request))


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
    rules: _Rules | None = None,
) -> None:
    """Opens the browser on one model, or on two side by side, and returns when it is left.

    The arguments are those of `trace` and `diff`. Without a terminal it raises InputError.
    """
    from tracer.tui import app, subjects

    options = _options(inputs, dims, constants, shapes, ignore_declared, assume, rules)
    app.run(subjects.subject_of([model] if after is None else [model, after], load, options))


def coremltools_log() -> AbstractContextManager[None]:
    """Within this context, `coremltools.convert` prints each op and its shapes as it goes."""
    from tracer.running.conversion_log import conversion_log

    return conversion_log()


def _loaded(
    model: object, signature: str | None = None, module: int | None = None, *, is_copied: bool
) -> Model:
    """Reads a path or a framework's object. With `is_copied`, the files may change afterwards."""
    from tracer.engine.run import collector_paused
    from tracer.formats import detect
    from tracer.formats.source import Choices
    from tracer.ir.graph import Model

    choices = Choices(signature, module, is_copied, takes_tensors=True)
    if isinstance(model, Model):
        choices.refuse_untaken((), "a model that is already loaded")
        return model
    if isinstance(model, str | os.PathLike):
        with collector_paused():
            loaded = detect.load(os.fspath(model), choices)
        if is_copied:
            from tracer.formats.reloadable import from_file

            loaded = from_file(loaded, choices)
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
    rules: _Rules | None,
) -> Options:
    from tracer.engine.record import Options
    from tracer.public.shapes import checked_size

    given: dict[str | None, _Words] = {name: _shape(one) for name, one in (inputs or {}).items()}
    results = {name: _shape(one) for name, one in (shapes or {}).items()}
    sizes = {name: checked_size(size) for name, size in (dims or {}).items()}
    ruled = {} if rules is None else _rules(rules)
    return Options(given, sizes, constants or {}, results, ignore_declared, assume, ruled)


def _shape(shape: _Dims) -> _Words:
    from tracer.public.shapes import Dim, checked_size

    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise InputError(f"a shape is a sequence of dims, such as [1, 3, 'H', 'W'], not {shape!r}")
    words = [str(dim) if isinstance(dim, Dim) else dim for dim in shape]
    return [dim if dim is None or isinstance(dim, str) else checked_size(dim) for dim in words]


def _rules(rules: _Rules) -> dict[str, UserRule]:
    from tracer.engine.signature_rule import SignatureRule
    from tracer.public.function_rule import FunctionRule

    if not isinstance(rules, Mapping) or not all(isinstance(name, str) for name in rules):
        raise InputError(f"rules is a dict from an op's type to its rule, not {rules!r}")
    return {
        name: SignatureRule(name, rule) if isinstance(rule, str) else FunctionRule(name, rule)
        for name, rule in rules.items()
    }
