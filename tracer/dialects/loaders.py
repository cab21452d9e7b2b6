"""How strict each format's loader is about element types, beyond what its table of ops says."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tracer.ir.dtypes import NO_TENSORS
from tracer.schemas.record import GROUPS

# Some tables were made by trying types on the runtime, not by reading a registry. They say nothing
# about types other than these.
PROBED_TYPES = frozenset(
    {"bool", "float16", "bfloat16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


class Loader:
    """How one format's loader checks the types of one dialect's ops."""

    def __init__(
        self,
        *,
        severity: str = "error",
        declared: str = "tied",
        is_probed: bool = False,
        names: tuple[str, Callable[[Any], Sequence[str]]] | None = None,
        unchecked: Collection[str] = (),
        sees_codes: bool = True,
        sees_bodies: bool = True,
        repeats_types: bool = False,
        has_regions: bool = False,
        folds_constants: bool = False,
        calls: str = "",
        branches: str = "",
        loops: Mapping[str, int] | None = None,
    ) -> None:
        self.severity, self.is_probed = severity, is_probed
        # What the loader does with the result types that the file stores. "all": it checks each
        # against the op. "tied": it checks those that the schema ties to a type. "trusted": it uses
        # them unchecked. "ignored": it works them out again.
        self.declared = declared
        # For operands that are passed by name: the attribute that holds the names, and a function
        # that lists them in order.
        self.names = names
        self.unchecked = NO_TENSORS.union(unchecked)  # types that are never checked
        self.sees_codes = sees_codes  # False: a quantised tensor has a type of its own
        self.sees_bodies = sees_bodies
        self.has_regions = has_regions  # bodies that a rule may read without tracing them
        self.folds_constants = folds_constants  # an op on constants alone may go unchecked
        self.repeats_types = repeats_types  # an op repeats its operands' types, and they must match
        self.calls = calls.split()  # ops whose bodies must declare the types that they are given
        self.branches = branches.split()  # ops whose arms must give the same types
        # Ops whose last body must give back the types that it takes, from this parameter on.
        self.loops = loops or {}


def _aten_names(operands: Mapping[str, Any]) -> Sequence[str]:
    """The names of an ATen op's tensor operands. Numbers and list items get none, and no check."""
    names = {at[1]: name for name, at in operands.items() if at[:1] == ("tensor",)}
    return [names.get(place, "") for place in range(max(names, default=-1) + 1)]


_IFS, _WHILES = "If StatelessIf Case StatelessCase", {"While": 0, "StatelessWhile": 0}
_CALLS = f"{_IFS} While StatelessWhile PartitionedCall StatefulPartitionedCall"
# Keyed by the file's format and the node's dialect.
LOADERS = {
    ("onnx", "onnx"): Loader(
        declared="all", calls="If Loop Scan", branches="If", loops={"Loop": 1}
    ),
    ("onnx", "ai.onnx.ml"): Loader(),
    ("onnx", "com.microsoft"): Loader(),
    ("tensorflow", "tensorflow"): Loader(calls=_CALLS, branches=_IFS, loops=_WHILES),
    # TensorFlow.js ignores the attributes that state types, and its kernels widen an operand.
    ("tfjs", "tensorflow"): Loader(severity="warning"),
    ("tflite", "tensorflow"): Loader(declared="trusted", unchecked=GROUPS["qints"]),
    ("tflite", "tflite"): Loader(is_probed=True, folds_constants=True),
    ("openvino", "openvino"): Loader(declared="ignored", is_probed=True),
    ("stablehlo", "stablehlo"): Loader(
        is_probed=True,
        sees_codes=False,
        repeats_types=True,
        has_regions=True,
        calls="func.call while",
        branches="if case",
        loops={"while": 0},
    ),
    ("coreml", "mil"): Loader(declared="trusted", names=("_parameters", list)),
    # A body may be under autocast.
    ("torch", "aten"): Loader(
        declared="trusted", is_probed=True, names=("_operands", _aten_names), sees_bodies=False
    ),
}
