"""A layer's weights: those that the file stores, or placeholders with the right shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.keras.table import compute_dtype
from tracer.dialects.lowering import Lowering
from tracer.dims import Cause, CauseKind, Dim
from tracer.facts.fact import Fact
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import PerChannel
from tracer.steps.record import Ref

_NOT_STORED = "the weights, which the Keras JSON does not hold"


def weight(op: Lowering, names: str, template: Sequence[Dim | None], *fitted: Dim) -> Ref:
    """The weight that has one of `names`, or a placeholder if the file does not store it.

    `template` is its shape, with None for each size that depends on the input; `fitted` has those
    sizes. The config's sizes are checked here, and the others by the step that uses the weight.
    """
    held = op.attr("weights", {})
    found = [
        place
        for role, place in held.items()
        if any(f"/{role}".endswith(f"/{name}") for name in names.split())
    ]
    if len(found) == 1 and op.input(found[0]).fact.dtype in FLOATS:
        stored = op.input(found[0])
        sizes = op.scope.shape(stored.fact, len(template), "stored weight")
        for axis, (size, wanted) in enumerate(zip(sizes, template)):
            if wanted is not None:
                op.scope.equal(size, wanted, what="stored weight and the config", axis=axis)
        return stored
    rest = iter(fitted)
    shape = tuple([next(rest) if size is None else op.scope.count(size) for size in template])
    # The weight is stored in parts, such as codes and scales, or a kernel and its LoRA update.
    if coded := found or [place for role, place in held.items() if "vars/" in role]:
        parts, dtypes = map(op.input, coded), [compute_dtype(op)]
        return op.shaped("weight", "* -> *made", *parts, dtypes=dtypes, sizes={"made": shape})[0]
    numbers = tuple([size for size in shape if isinstance(size, int)])
    if numbers == shape:
        return op.constant(Constant(compute_dtype(op), numbers, Absent(_NOT_STORED)))
    return Ref(Fact(compute_dtype(op), shape), None, Cause(CauseKind.ABSENT, _NOT_STORED))


def built_size(op: Lowering, data: Ref, axis: int, argument: str = "input") -> Dim:
    """The size that an input axis had when the layer was built, or else its size now."""
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape)) - len(shape)
    config = op.node.attributes.get("build_config", {})
    built: Any = config.get("shapes_dict", config).get(f"{argument}_shape")
    if isinstance(built, list) and len(built) == len(shape) and type(built[axis]) is int:
        return int(built[axis])
    return shape[axis]


def biased(op: Lowering, data: Ref, axis: int, size: Dim | None) -> Ref:
    if not op.attr("use_bias", True):
        return data
    bias = weight(op, "bias", [size], op.shape(data)[axis])
    return op.emit(PerChannel("add", axis), data, bias)
