"""Measures: the properties of an op that a limit can test, such as a rank or an attribute.

A measure is a function of the op. It gives a list of readings, usually one for each tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeAlias

from tracer import dims
from tracer.facts.fact import Shape
from tracer.targets.ops import INPUTS, OPERANDS, Place, TargetOp, TargetTensor

# What was measured, in words, and the result: None if it is not known.
Reading: TypeAlias = tuple[str, object]
Measure: TypeAlias = Callable[[TargetOp], Sequence[Reading]]


def of_op(label: str, read: Callable[[TargetOp], object]) -> Measure:
    return lambda op: [(label, read(op))]


def of_tensor(label: str, place: Place, read: Callable[[TargetTensor], object]) -> Measure:
    """One reading for each tensor at a place. The tensor's name goes where `label` has "{}"."""
    return lambda op: [(label.format(one.label), read(one)) for one in op.tensors(place)]


def of_each(
    label: str, place: Place, read: Callable[[TargetTensor], Sequence[object] | None]
) -> Measure:
    """Like `of_tensor`, but each tensor has several readings, such as its elements."""

    def measure(op: TargetOp) -> list[Reading]:
        found = [(label.format(one.label), read(one)) for one in op.tensors(place)]
        return [(text, one) for text, many in found for one in ([None] if many is None else many)]

    return measure


def dtype(place: Place = OPERANDS) -> Measure:
    return of_tensor("the type of {}", place, lambda one: one.dtype)


def rank(place: Place = OPERANDS) -> Measure:
    return of_tensor("the rank of {}", place, lambda one: one.rank)


def shape(place: Place) -> Measure:
    return of_tensor("the shape of {}", place, lambda one: one.shape)


def dim(place: Place, axis: int) -> Measure:
    """The size of an axis. A tensor that lacks the axis has no reading."""

    def read(tensor: TargetTensor) -> Sequence[object] | None:
        return None if tensor.shape is None else tensor.shape[axis : axis + 1 or None]

    return of_each(f"axis {axis} of {{}}", place, read)


def size(place: Place) -> Measure:
    def read(tensor: TargetTensor) -> object:
        return None if tensor.shape is None else dims.product(tensor.shape)

    return of_tensor("the element count of {}", place, read)


def elements(place: Place) -> Measure:
    return of_each("an element of {}", place, lambda one: one.elements)


def extremes(place: Place) -> Measure:
    """The least and the greatest of the elements that are known. A constant may have any size."""

    def read(tensor: TargetTensor) -> Sequence[object]:
        numbers = [one for one in tensor.all_elements() if isinstance(one, int | float)]
        return [min(numbers), max(numbers)] if numbers else []

    return of_each("an element of {}", place, read)


def scales(place: Place) -> Measure:
    return of_each("a scale of {}", place, lambda t: t.quantization.scale if t.quantization else ())


def zero_points(place: Place) -> Measure:
    def read(tensor: TargetTensor) -> Sequence[int]:
        return list(set(tensor.quantization.zero_point)) if tensor.quantization else ()

    return of_each("a zero point of {}", place, read)


def scale_count(place: Place) -> Measure:
    def read(tensor: TargetTensor) -> int:
        return len(tensor.quantization.scale) if tensor.quantization else 0

    return of_tensor("the number of scales of {}", place, read)


def count(place: Place = INPUTS) -> Measure:
    noun = "computed inputs" if place == "computed" else place
    return of_op(f"the number of {noun}", lambda op: len(op.tensors(place)))


def attribute(name: str, default: object = None) -> Measure:
    """An attribute's value, or each item of a list. If it is not set, it is `default` or absent."""

    def measure(op: TargetOp) -> list[Reading]:
        value = op.node.attributes.get(name, default)
        if isinstance(value, list | tuple):
            return [(f"an item of {name}", one) for one in value]
        return [] if value is None else [(name, value)]

    return measure


def has_attribute(name: str) -> Measure:
    return of_op(f"whether it has {name}", lambda op: op.node.attributes.get(name) is not None)


def version() -> Measure:
    return of_op("its version", lambda op: op.node.version)


def broadcast_form(first: Place = 0, second: Place = 1) -> Measure:
    """How two operands broadcast: "none", "scalar", "last axis", "one way" or "both ways"."""
    return _of_pair("its broadcast", first, second, _form)


def broadcast_runs(first: Place = 0, second: Place = 1) -> Measure:
    """The number of separate groups of neighbouring axes along which an operand is broadcast."""
    return _of_pair("its number of broadcast runs", first, second, _run_count)


def _of_pair(
    label: str, first: Place, second: Place, read: Callable[[Shape, Shape], object]
) -> Measure:
    def measure(op: TargetOp) -> list[Reading]:
        pairs = [(a.shape, b.shape) for a, b in zip(op.tensors(first), op.tensors(second))]
        return [(label, None if a is None or b is None else read(a, b)) for a, b in pairs]

    return measure


def _broadcast_sides(left: Shape, right: Shape) -> list[int | None] | None:
    """For each axis that is not 1 in both shapes: which side (0 or 1) is broadcast, or None."""
    length = max(len(left), len(right))
    pairs = list(zip(*[(1,) * (length - len(one)) + one for one in (left, right)]))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return [pair.index(1) if 1 in pair else None for pair in pairs if pair != (1, 1)]


def _form(left: Shape, right: Shape) -> str | None:
    if left == right:
        return "none"
    if (sides := _broadcast_sides(left, right)) is None:
        return None
    if 0 in sides and 1 in sides:
        return "both ways"
    small = left if 0 in sides or (1 not in sides and len(left) < len(right)) else right
    if all(one == 1 for one in small[:-1]):
        return "scalar" if small[-1:] in ((), (1,)) else "last axis"
    return "one way"


def _run_count(left: Shape, right: Shape) -> int | None:
    if (sides := _broadcast_sides(left, right)) is None:
        return None
    runs = [side for side, _ in groupby(sides)]
    return max(runs.count(0), runs.count(1))
