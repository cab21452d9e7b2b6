"""The pieces in which ONNX Runtime's checks on attributes, ranks and constants are written.

Most ops that fail these checks break ONNX's specification. The trace accepts them because their
shapes are clear, and another runtime may run them. A check under `when(constant(...))` is made by
ONNX's shape inference when the model is loaded, and not by the kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracer.dims import Dim
from tracer.targets.limits import (
    Limit,
    Violation,
    every,
    if_known,
    rank,
    such_that,
    within,
)
from tracer.targets.measures import extremes
from tracer.targets.ops import TargetOp
from tracer.targets.target import Rule, rule


def known_rule(ops: str, *limits: Limit, releases: str = "-") -> Rule:
    """A rule that applies only where the trace has the facts to decide it."""
    return rule(ops, if_known(*limits), releases=releases)


def scalars(*places: int) -> Limit:
    return every(*[rank(0, place) for place in places])


def vectors(*places: int) -> Limit:
    return every(*[rank(1, place, 1) for place in places])


def list_of(op: TargetOp, name: str) -> Sequence[int]:
    """The integers of an attribute. There are none if it is not set, or has another type."""
    value = op.node.attributes.get(name)
    is_list = isinstance(value, list | tuple) and all(isinstance(one, int) for one in value)
    return op.node.attributes[name] if is_list else ()


def int_of(op: TargetOp, name: str, default: int) -> int:
    value = op.node.attributes.get(name)
    return value if isinstance(value, int) else default


def shape_of(op: TargetOp, place: int | str) -> Sequence[Dim]:
    """The shape of a tensor, or no dims if it is not known."""
    tensor = op.tensor(place)
    return (tensor and tensor.shape) or ()


def size_on(op: TargetOp, axis: object) -> Dim | None:
    """The size of the first input on an axis."""
    shape = shape_of(op, 0)
    return shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None


def elements_within(
    place: int, bounds: Callable[[TargetOp], tuple[Dim | None, Dim | None]]
) -> Limit:
    """The known elements of an input are within bounds that depend on the op."""

    def limit(op: TargetOp) -> Violation | None:
        least, most = bounds(op)
        if isinstance(least, int) and isinstance(most, int):
            return within(extremes(place), least, most)(op)
        return None

    return limit


def index_range(length: Dim | None) -> tuple[Dim | None, Dim | None]:
    """The least and the greatest index into an axis."""
    return (None, None) if length is None else (-length, length - 1)


def distinct_axes(place: int | None = None) -> Limit:
    """No axis is named twice: in the input at `place`, or else in the attribute `axes`."""

    def test(op: TargetOp) -> bool:
        tensor = None if place is None else op.tensor(place)
        named = (tensor and tensor.elements) or list_of(op, "axes")
        length = len(shape_of(op, 0))
        axes = [one + length * (one < 0) for one in named if isinstance(one, int)]
        return len(set(axes)) == len(axes)

    return such_that(test, "it names an axis twice")
