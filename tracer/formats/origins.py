"""Helps readers to say where an op comes from: the author's source line and the PyTorch module."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from tracer.ir.origin import NO_ORIGIN, Module, Origin

# The paths of frameworks' code. A folder that is only called "torch" or
# "jax" may be the author's own, so it must also be in site-packages or have known subfolders.
_FRAMEWORK = (
    r"-packages/(?:torch|executorch|torchao|torch_xla|torchax|jax|jaxlib|flax|haiku|equinox"
    r"|tensorflow|keras|tf_keras|coremltools|einops|absl)/"
    r"|(?:^|/)(?:torch/(?:_|(?:nn|fx|ao|amp|autograd|export|jit|onnx|utils)/|functional\.py)"
    r"|(?:jax|haiku)/_src/|flax/(?:core|linen|nnx)/|tensorflow/python/|(?:tf_)?keras/src/)"
    r"|/[Ll]ib/(?:python[\d.]+/)?(?:contextlib|functools|runpy|threading)\.py"
    r"|^<(?:frozen|eval_with_key)"
)
_TRACEBACK_FRAME = r'File "([^"\n]*)", line (\d+)'
# The tracer of ExportedProgram spells `self.layers[:n][3]` so; it is `layers.3`.
_FROM_THE_START = r"\.slice\((?:None|0), \w+, (?:None|1)\)(?:\._modules)?"
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
_TRACED = "__module."  # as in OpenVINO's "__module.body.conv/aten::_convolution/Convolution"
_DEEPEST = 64  # modules, one inside another
REMEMBERED = 4096  # texts; neighbouring ops and repeated layers have the same ones


def authors_line(frames: Iterable[tuple[str, object]]) -> str:
    """The first frame outside any framework, as "net.py:12". `frames` go from the innermost out."""
    for path, line in frames:
        if name := _authors_file(path):
            return f"{name}:{line}"
    return ""


@lru_cache(REMEMBERED)
def _authors_file(path: str) -> str:
    path = path.replace("\\", "/")
    return "" if re.search(_FRAMEWORK, path) else path.rpartition("/")[2]


@lru_cache(REMEMBERED)
def line_in_traceback(text: str) -> str:
    """The author's line in a stack as Python prints it."""
    return authors_line(reversed(re.findall(_TRACEBACK_FRAME, text)))


def torch_modules(stack: Iterable[tuple[str, str]]) -> tuple[Module, ...]:
    """The modules in an `nn_module_stack`, which gives each one's path and qualified class."""
    return tuple([_torch_module(*entry) for entry in stack if entry[0] not in ("", _NO_MODULE)])


@lru_cache(REMEMBERED)
def _torch_module(path: str, kind: str) -> Module:
    if "(" in path:
        path = re.sub(_FROM_THE_START, "", path)
    return Module(path, kind.rpartition(".")[2])


def origin_named(*names: str) -> Origin:
    """The origin of an op of which a converter has kept only the earlier names."""
    return Origin(modules_in_name(names[0]), names=names) if names else NO_ORIGIN


def modules_in_name(name: str) -> tuple[Module, ...]:
    """The modules that a name from a TorchScript trace spells out. Converters keep such names."""
    if name.startswith(_TRACED):
        return _down_to(name.rpartition(_TRACED)[2].partition("/")[0])
    return _in_scopes(name.rpartition("/")[0]) if name.startswith("/") else ()


@lru_cache(REMEMBERED)
def _down_to(path: str) -> tuple[Module, ...]:
    """The modules along "body.stages.0.conv". A ModuleList, such as `stages`, is left out."""
    ends = islice(re.finditer(r"\.(?!\d)", path), _DEEPEST)
    return (*[Module(path[: dot.start()]) for dot in ends], Module(path))


@lru_cache(REMEMBERED)
def _in_scopes(scopes: str) -> tuple[Module, ...]:
    """From the ONNX exporter's "/body/stages/stages.0/conv".

    A scope is the end of a module's path, from the last part that is no number. So a child of a
    Sequential repeats its parent.
    """
    modules, path, parent = [], "", ""
    for scope in scopes.split("/", _DEEPEST)[1:]:
        is_item = scope.startswith(f"{parent}.") and scope[len(parent) + 1 :][:1].isdecimal()
        path += scope[len(parent) :] if is_item else f".{scope}"
        modules.append(Module(path[1:]))
        parent = scope
    return tuple(modules)
