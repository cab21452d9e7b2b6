"""Watches coremltools' TensorFlow and PyTorch front ends convert a graph, op by op.

Each front end has one function that converts a graph, in a loop over a progress bar. Replacing that
function and the bar shows each op as it starts and ends, also in bodies and if it fails.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, Protocol

from msgspec import Struct

from tracer.frameworks.requirements import require_any_version
from tracer.ir.errors import InputError

KNOWN_MAJOR = "9"
_FRONT_ENDS = "coremltools.converters.mil.frontend"

Shape = Sequence[object] | None


class ConversionWatcher(Protocol):
    """Is called as the conversion goes on."""

    def function(self, name: str) -> None: ...

    def started(self, number: int, total: int, op: str, name: str) -> None: ...

    def ended(self, shapes: Sequence[Shape]) -> None:
        """One shape for each result. There are none if the op failed."""


class _FrontEnd(Struct, frozen=True):
    flag: str  # in coremltools._deps: whether the framework is installed
    function: str
    modules: Sequence[str]  # the one that defines the function, then those that import it
    op: Callable[[Any, Any], tuple[str, str, Sequence[str]]]  # its type, name and results' names


def _tensorflow_op(graph: Any, name: str) -> tuple[str, str, Sequence[str]]:
    # Several results are one entry, which get_tuple nodes of the front end's own take apart.
    return graph[name].op, name, [name]


def _torch_op(graph: Any, node: Any) -> tuple[str, str, Sequence[str]]:
    return node.kind, node.name, node.outputs


_TENSORFLOW = (
    "tensorflow.convert_utils",
    "tensorflow.converter",
    "tensorflow.ops",
    "tensorflow2.ops",
)
_WATCHED = (
    _FrontEnd("_HAS_TF", "convert_graph", _TENSORFLOW, _tensorflow_op),
    _FrontEnd("_HAS_TORCH", "convert_nodes", ("torch.ops", "torch.converter"), _torch_op),
)


@contextmanager
def watching(watcher: ConversionWatcher) -> Iterator[None]:
    require_any_version("coremltools", "the log of a conversion")
    version = str(import_module("coremltools").__version__)
    with ExitStack() as undo:
        try:
            installed = import_module("coremltools._deps")
            for front_end in _WATCHED:
                if getattr(installed, front_end.flag):
                    _Hooks(front_end, watcher).install(undo)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the log cannot follow coremltools {version}, whose converter is laid out"
                f" otherwise ({error}): pip install 'coremltools=={KNOWN_MAJOR}.*'"
            ) from error
        if version.partition(".")[0] != KNOWN_MAJOR:
            message = f"the log knows coremltools {KNOWN_MAJOR}; with {version} it may miss ops"
            warnings.warn(message, stacklevel=5)
        yield


class _Hooks:
    """The replacements for one front end's function and its progress bar."""

    def __init__(self, front_end: _FrontEnd, watcher: ConversionWatcher) -> None:
        self._front_end, self._watcher = front_end, watcher
        self._modules = [import_module(f"{_FRONT_ENDS}.{name}") for name in front_end.modules]
        self._convert = getattr(self._modules[0], front_end.function)
        self._graphs: list[tuple[Any, Any]] = []  # each context and graph, outermost first
        self._ops: list[tuple[str, Sequence[str]]] = []  # the op at work in each of them

    def install(self, undo: ExitStack) -> None:
        changes: list[tuple[Any, str, object]] = [(self._modules[0], "_tqdm", self._loop)]
        changes += [(module, self._front_end.function, self._graph) for module in self._modules]
        for module, name, stand_in in changes:
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, stand_in)

    def _graph(self, context: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        named = [name for name, one in getattr(context, "graphs", {}).items() if one is graph]
        unnamed = f"{self._ops[-1][0]}_block" if self._ops else "main"
        self._watcher.function(named[0] if named and self._ops else unnamed)
        depth = len(self._ops)
        self._graphs.append((context, graph))
        try:
            results = self._convert(context, graph, *args, **kwargs)
            if len(self._ops) > depth:  # the loop stopped once it had the graph's outputs
                self._end(context)
            return results
        except BaseException:
            self._watcher.ended(())
            raise
        finally:
            self._graphs.pop()
            del self._ops[depth:]

    def _loop(self, items: Sequence[Any], **bar_options: Any) -> Iterator[Any]:
        context, graph = self._graphs[-1]
        for number, item in enumerate(items, 1):
            op, name, results = self._front_end.op(graph, item)
            self._ops.append((name, results))
            self._watcher.started(number, len(items), op, name)
            yield item
            self._end(context)

    def _end(self, context: Any) -> None:
        names = self._ops.pop()[1]
        results = [context[name] if name in context else None for name in names]  # noqa: SIM401
        self._watcher.ended([getattr(result, "shape", None) for result in results])
