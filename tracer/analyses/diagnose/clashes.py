"""Finds the numbers that an error quotes among the failing op's operands."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.formulas import is_constant
from tracer.analyses.provenance import SizePlace
from tracer.dims import Dim
from tracer.facts.details import WindowSizes
from tracer.steps.finding import Finding
from tracer.steps.record import Ref

_MOST_PLACES = 3


def clashing_places(error: Finding) -> list[SizePlace]:
    clash = error.clash
    if clash is None:
        return []
    if (reshape := error.reshape) and error.step:
        return _unmatched_axes(error.step.operands[0], reshape.shape, reshape.target)
    operands = error.step.operands if error.step else [ref for ref in error.visit.inputs if ref]
    found: list[SizePlace] = []
    for size in (clash.context.size,) if isinstance(clash.context, WindowSizes) else clash.quoted:
        unused = [ref for ref in operands if all(ref is not place.ref for place in found)]
        places = [place for ref in unused for place in _places(ref, ref is operands[0])]
        if fitting := [place for place in places if place.dim == size]:
            found.append(min(fitting, key=lambda place: _unlikeliness(place, error, operands)))
    return sorted(found, key=lambda place: operands.index(place.ref))


def _unmatched_axes(data: Ref, shape: Sequence[Dim], target: Sequence[Dim]) -> list[SizePlace]:
    """The axes of a Reshape's input whose sizes its target lacks."""
    found, spare = [], list(target)
    for axis, size in enumerate(shape):
        if size in spare:
            spare.remove(size)
        elif size != 1:
            found.append(SizePlace(data, axis))
    return found[:_MOST_PLACES]


def _places(ref: Ref, is_data: bool) -> list[SizePlace]:
    """A tensor's axes, and a list's elements. A constant list's length fits only by chance."""
    fact = ref.fact
    axes = [SizePlace(ref, axis) for axis in range(len(fact.shape or ()))]
    if is_data or fact.dtype not in ("int32", "int64") or not fact.contents:
        return axes
    elements = [SizePlace(ref, index, True) for index in range(len(fact.contents))]
    return elements if is_constant(ref) else [*elements, *axes]


def _unlikeliness(place: SizePlace, error: Finding, operands: Sequence[Ref]) -> tuple[bool, int]:
    """The quoted axis goes first, then the later ones."""
    axis = place.index
    if error.code == "broadcast" and not place.in_contents:  # axes count within the longest shape
        axis += max(len(ref.fact.shape or ()) for ref in operands) - len(place.ref.fact.shape or ())
    return axis != (error.clash and error.clash.axis), -axis
