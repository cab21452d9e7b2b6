"""What LiteRT's delegates have in common."""

from __future__ import annotations

from tracer.facts.fact import Shape
from tracer.targets import measures
from tracer.targets.limits import attribute, because, constant, types
from tracer.targets.measures import Measure
from tracer.targets.ops import Place, TargetTensor
from tracer.targets.target import rule

RELEASES = ["2.4"]
IN_ORDER = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE")
UNPACKS_FLOAT16 = rule("DEQUANTIZE", constant(0), types(0, "float16"))
PLAIN_SLICE = because(
    "it drops, adds or skips axes with a mask",
    *[attribute(f"{name}_mask", 0) for name in ("ellipsis", "new_axis", "shrink_axis")],
)


def stored_shape(tensor: TargetTensor) -> Shape | None:
    """The shape before kernels are prepared: 1 for a free dim, and () for an unknown rank."""
    declared, sizes = tensor.value.declared, tensor.context.demands.sizes
    if not sizes or not declared or tensor.producer is None:  # the application sizes the inputs
        return tensor.shape
    shape = tuple([dim if isinstance(dim, int) else 1 for dim in declared.shape or ()])
    return shape if tensor.producer.visit.parent else sizes.get(tensor.value.id, shape)


def stored_rank(place: Place) -> Measure:
    def read(tensor: TargetTensor) -> int | None:
        return None if (shape := stored_shape(tensor)) is None else len(shape)

    return measures.of_tensor("the stored rank of {}", place, read)
