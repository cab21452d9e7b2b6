"""Tables from native op names to lowerings. A dialect is imported when a node first needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from tracer.dialects.lowering import Lowering
from tracer.ir.graph import Node
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

Rule: TypeAlias = Callable[[Lowering], Ref | Sequence[Ref | None] | None]
_R = TypeVar("_R", bound=Rule)

# The domains of onnxruntime-extensions, a library that onnxruntime must be given.
EXTENSIONS = ("ai.onnx.contrib", "com.microsoft.extensions")
# Node.dialect to the module whose `dialect` holds its rules.
MODULES = {
    "onnx": "tracer.dialects.onnx",
    "ai.onnx.ml": "tracer.dialects.onnx.ml",
    "ai.onnx.preview": "tracer.dialects.onnx.preview",
    "ai.onnx.preview.training": "tracer.dialects.onnx.preview",
    "com.microsoft": "tracer.dialects.microsoft",
    "com.microsoft.nchwc": "tracer.dialects.microsoft.nchwc",
    "com.ms.internal.nhwc": "tracer.dialects.microsoft.nhwc",
    **dict.fromkeys(EXTENSIONS, "tracer.dialects.extensions"),
    "tensorflow": "tracer.dialects.tensorflow",
    "keras": "tracer.dialects.keras",
    "tflite": "tracer.dialects.tflite",
    "openvino": "tracer.dialects.openvino",
    "stablehlo": "tracer.dialects.stablehlo",
    "aten": "tracer.dialects.aten",
    "xnnpack": "tracer.dialects.xnnpack",
    "mil": "tracer.dialects.mil",
    "coreml": "tracer.dialects.coreml",
    "ncnn": "tracer.dialects.ncnn",
    "tensors": "tracer.dialects.tensors",
}
# The dialects that each format's files are written in. Flex and StableHLO ops in a TFLite file
# use the rules of those formats.
BY_FORMAT = {
    "onnx": [name for name in MODULES if name.startswith(("onnx", "ai.onnx", "com.m"))],
    "tensorflow": ["tensorflow"],
    "tfjs": ["tensorflow", "keras"],
    "tflite": ["tflite"],
    "openvino": ["openvino"],
    "stablehlo": ["stablehlo"],
    "ncnn": ["ncnn"],
    "coreml": ["mil", "coreml"],
    "torch": ["aten"],
    "executorch": ["aten", "xnnpack"],
}


class Dialect:
    def __init__(self, irrelevant: Iterable[str] = ()) -> None:
        # Attributes that never affect an op's values. So is any whose name starts with "_".
        self.irrelevant = frozenset(irrelevant)
        self._rules: dict[str, list[tuple[int, Rule]]] = {}
        self._later: list[str] = []

    def op(self, *names: str, since: int = 0) -> Callable[[_R], _R]:
        """Registers a lowering, which serves from version `since` until a later one does."""

        def register(rule: _R) -> _R:
            for name in names:
                versions = self._rules.setdefault(name, [])
                assert all(since != first for first, _ in versions), f"{name} has a rule already"
                versions.append((since, rule))
                versions.sort(key=lambda version: version[0])
            return rule

        return register

    def pointwise(self, **functions: str) -> None:
        """Registers ops that are one pointwise function of all their operands."""
        for name, function in functions.items():
            self.op(name)(_applying(Pointwise(function)))

    def shaped(self, names: str, signature: str, *dtypes: str | int, **options: Any) -> None:
        """Registers ops, parted by spaces, that need nothing but `Lowering.shaped`."""

        def rule(op: Lowering) -> Sequence[Ref]:
            return op.shaped(op.name, signature, dtypes=dtypes or (0,), **options)

        self.op(*names.split())(rule)

    def later(self, *modules: str) -> None:
        """Names modules of rarer ops, to import in turn when an op has no rule yet.

        All versions of one op must therefore be in one module.
        """
        self._later += modules

    def rule(self, name: str, version: int) -> Rule | None:
        while name not in self._rules and self._later:
            import_module(self._later.pop(0))
        versions = self._rules.get(name)
        if not versions:
            return None
        return next((rule for since, rule in versions[::-1] if since <= version), versions[0][1])

    def names(self) -> list[str]:
        while self._later:
            import_module(self._later.pop(0))
        return sorted(self._rules)


def dialect_named(name: str) -> Dialect | None:
    if name not in MODULES:
        return None
    dialect: Dialect = import_module(MODULES[name]).dialect
    return dialect


def rule_for(node: Node) -> tuple[Rule | None, frozenset[str]]:
    """A node's rule if it has one, and the attributes that its dialect holds irrelevant."""
    return _rule(node.dialect, node.rule or node.op, node.version)


@lru_cache(maxsize=4096)
def _rule(dialect_name: str, op: str, version: int) -> tuple[Rule | None, frozenset[str]]:
    dialect = dialect_named(dialect_name)
    return (dialect.rule(op, version), dialect.irrelevant) if dialect else (None, frozenset())


def _applying(meaning: Pointwise) -> Rule:
    return lambda op: op.emit(meaning, *op.inputs())
