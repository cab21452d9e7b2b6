"""How strict each format's loader is about element types, beyond what its table of ops says."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from tracer.ir.dtypes import NO_TENSORS
from tracer.schemas.record import GROUPS

# Some tables were made by trying types on the runtime, not by reading a registry. They say nothing
# about types other than these.
PROBED_TYPES = frozenset(
    {"bool", "float16", "bfloat16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


class Loader(Struct, frozen=True, eq=False, kw_only=True):
    """How one format's loader checks the types of one dialect's ops."""

    severity: str = "error"
    # What the loader does with the result types that the file stores. "all": it checks each
    # against the op. "tied": it checks those that the schema ties to a type. "trusted": it uses
    # them unchecked. "ignored": it works them out again.
    declared: str = "tied"
    is_probed: bool = False  # its table covers only PROBED_TYPES
    # For operands that are passed by name: the attribute that holds the names, and a function
    # that lists them in order.
    names: tuple[str, Callable[[Any], Sequence[str]]] | None = None
    unchecked: frozenset[str] = NO_TENSORS  # types that are never checked
    sees_codes: bool = True  # False: a quantised tensor has a type of its own
    sees_bodies: bool = True
    repeats_types: bool = False  # an op repeats its operands' types, and they must match
    has_regions: bool = False  # bodies that a rule may read without tracing them
    folds_constants: bool = False  # an op on constants alone may go unchecked
    calls: tuple[str, ...] = ()  # ops whose bodies must declare the types that they are given
    branches: tuple[str, ...] = ()  # ops whose arms must give the same types
    # Ops whose last body must give back the types that it takes, from this parameter on.
    loops: Mapping[str, int] = {}


def _aten_names(operands: Mapping[str, Any]) -> Sequence[str]:
    """The names of an ATen op's tensor operands. Numbers and list items get none, and no check."""
    names = {at[1]: name for name, at in operands.items() if at[:1] == ("tensor",)}
    return [names.get(place, "") for place in range(max(names, default=-1) + 1)]


_IFS = ("If", "StatelessIf", "Case", "StatelessCase")
_WHILES = {"While": 0, "StatelessWhile": 0}
_CALLS = (*_IFS, *_WHILES, "PartitionedCall", "StatefulPartitionedCall")
# Keyed by the file's format and the node's dialect.
LOADERS = {
    ("onnx", "onnx"): Loader(
        declared="all", calls=("If", "Loop", "Scan"), branches=("If",), loops={"Loop": 1}
    ),
    ("onnx", "ai.onnx.ml"): Loader(),
    ("onnx", "com.microsoft"): Loader(),
    ("tensorflow", "tensorflow"): Loader(calls=_CALLS, branches=_IFS, loops=_WHILES),
    # TensorFlow.js ignores the attributes that state types, and its kernels widen an operand.
    ("tfjs", "tensorflow"): Loader(severity="warning"),
    ("tflite", "tensorflow"): Loader(
        declared="trusted", unchecked=NO_TENSORS.union(GROUPS["qints"])
    ),
    ("tflite", "tflite"): Loader(is_probed=True, folds_constants=True),
    ("openvino", "openvino"): Loader(declared="ignored", is_probed=True),
    ("stablehlo", "stablehlo"): Loader(
        is_probed=True,
        sees_codes=False,
        repeats_types=True,
        has_regions=True,
        calls=("func.call", "while"),
        branches=("if", "case"),
        loops={"while": 0},
    ),
    ("coreml", "mil"): Loader(declared="trusted", names=("_parameters", list)),
    # A body may be under autocast.
    ("torch", "aten"): Loader(
        declared="trusted", is_probed=True, names=("_operands", _aten_names), sees_bodies=False
    ),
}
