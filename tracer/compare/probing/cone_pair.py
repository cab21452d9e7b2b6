"""Runs a cone of each model on the same leaves, and decides whether the results agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from tracer.compare.arrays.tolerance import excess_of, spread_indices, typical_magnitude
from tracer.compare.pairing.fused_layers import misfit_part, scaled_parts
from tracer.compare.probing.op_constants import have_unequal_constants
from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.compare.probing.rare_inputs import elements_that_count
from tracer.compare.probing.rounding import Perturbation, is_rounding
from tracer.compare.record import RareInput, Witness
from tracer.compare.steps.layers import Layer, layers_of
from tracer.compare.steps.op_kinds import probe_dtype
from tracer.compare.thresholds import (
    GROSS_ERROR,
    GROSS_SHARE,
    HALF_TOLERANCE,
    MOST_GAP_LEFT,
    TOLERANCE,
)
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

Leaves: TypeAlias = Mapping[Ref, "Array | None"]  # by BEFORE's tensors
Arrays: TypeAlias = tuple[Array, Array]


class ConePair:
    """A cone of BEFORE and a cone of AFTER.

    `links` says how AFTER's leaves follow from BEFORE's.
    """

    def __init__(
        self,
        sides: tuple[ProbedModel, ProbedModel],
        links: Mapping[Ref, TensorLink],
        cones: tuple[Cone, Cone],
    ) -> None:
        self.sides, self.cones = sides, cones
        self.links = {ref: links[ref] for ref in cones[1].leaves if ref in links}
        self.ops = [*cones[0].ops, *cones[1].ops]

    @property
    def has_same_leaves(self) -> bool:
        """Whether both cones start from the same tensors."""
        links, (ours, theirs) = self.links, self.cones
        return {links[ref].before if ref in links else ref for ref in theirs.leaves} == {
            *ours.leaves
        }

    @cached_property
    def _storages(self) -> set[str]:
        stored = [
            side.flow.constants[ref].storage
            for side, cone in zip(self.sides, self.cones)
            for op in cone.ops
            for ref in op.operands
            if ref not in side.flow.data
        ]
        return {storage.name for storage in stored if storage}

    @property
    def is_coarse(self) -> bool:
        """Whether anything in the cones was stored with less than float32's precision."""
        return any(link.blur for link in self.links.values()) or bool(self._storages)

    @cached_property
    def _have_unequal_constants(self) -> bool:
        """Whether the cones' constants differ by more than rounding, when compared directly.

        They are not compared after an inexact link, since a constant may then make up for a factor
        or a shift.
        """
        flows, ops = [side.flow for side in self.sides], [cone.ops for cone in self.cones]
        is_exact = not any(link.blur for link in self.links.values())
        if is_exact and have_unequal_constants(flows, ops):
            return True
        return misfit_part(*map(layers_of, flows, ops)) is not None

    @cached_property
    def _scaled_parts(self) -> list[tuple[Layer, Layer, float]]:
        flows, ops = [side.flow for side in self.sides], [cone.ops for cone in self.cones]
        return [*scaled_parts(*map(layers_of, flows, ops))]

    def uncorrected_factor(self, question: Question) -> tuple[Layer, Layer, float] | None:
        """Finds a factor on part of a fused layer that no later op makes up for.

        Such a factor can be far smaller than the rounding noise of the weights. It shows in that
        the results come closer once the other model is given it too.
        """
        ours = self.first_leaves()
        leaves = [ours, self.fed(ours)]

        def gap(given: Sequence[Leaves]) -> float:
            left, right = map(ProbedModel.replay, self.sides, self.cones, given)
            if left is None or right is None:
                return np.inf
            return float(np.std(np.subtract(*_read(question, (left, right)))))

        for before, after, factor in self._scaled_parts:
            side, narrow = (0, before) if before.rows < after.rows else (1, after)
            cone = replace(self.cones[side], top=narrow.result)
            if (result := self.sides[side].replay(cone, leaves[side])) is not None:
                corrected = [*leaves]
                corrected[side] = {**leaves[side], narrow.result: result * factor ** (1 - 2 * side)}
                if gap(corrected) < MOST_GAP_LEFT * gap(leaves):
                    return before, after, factor
        return None

    @cached_property
    def has_half(self) -> bool:
        """Whether a tensor or a constant of the cones is in float16."""
        dtypes = {ref.fact.dtype for op in self.ops for ref in op.operands}
        return "float16" in dtypes or "float16" in self._storages

    @cached_property
    def tolerance(self) -> float:
        is_half = any("float16" in (op.results[0].fact.dtype or "") for op in self.ops)
        settings = [  # the constants that an op has made its parameters
            side.flow.constants[ref].storage
            for side, cone in zip(self.sides, self.cones)
            for op in cone.ops
            if getattr(op.meaning, "params", ())
            for ref in op.site.inputs
            if ref and ref.origin is None and ref.fact.size == 1
        ]
        is_half |= any(storage and storage.name == "float16" for storage in settings)
        return HALF_TOLERANCE if is_half else TOLERANCE

    def first_leaves(self) -> dict[Ref, Array | None]:
        """BEFORE's leaves on the first probe."""
        return {ref: self.sides[0].value(ref) for ref in self.cones[0].leaves}

    def replayed(
        self, leaves: Leaves, perturbation: Perturbation | None = None, is_strict: bool = False
    ) -> Arrays | None:
        """Both results for some values of BEFORE's leaves. None if either cannot be computed."""
        left = self.sides[0].replay(self.cones[0], leaves, perturbation, is_strict)
        right = self.sides[1].replay(
            self.cones[1], self.fed(leaves, perturbation), perturbation, is_strict
        )
        return None if left is None or right is None else (left, right)

    def fed(self, leaves: Leaves, perturbation: Perturbation | None = None) -> Leaves:
        """The values of AFTER's leaves that follow from those of BEFORE's."""
        theirs = {}
        for ref in self.cones[1].leaves:
            link = self.links.get(ref)
            if link is None or (array := leaves.get(link.before)) is None:
                theirs[ref] = self.sides[1].value(ref)
            elif perturbation and link.blur:
                blur = link.blur(array)
                theirs[ref] = link.make(array) + blur * perturbation.signs(blur.shape)
            else:
                theirs[ref] = typed(ref, link.make(array))
        return theirs

    def compare_results(
        self,
        question: Question,
        leaves: Leaves,
        arrays: Arrays,
        rare: RareInput | None = None,
        floor: float = 0,
        is_excused: Callable[[], bool] = bool,
    ) -> EqualityResult:
        """Compares two results. If they differ, it checks whether rounding explains that.

        A difference of floats below `floor` is ignored. `is_excused` is asked only if there is a
        difference, and says that this input does not count.
        """
        ours, theirs = _read(question, arrays)
        if ours.shape != theirs.shape:
            return EqualityResult("different", arrays=(ours, theirs))
        is_aimed = rare is not None and rare.kind != "scale"

        def excess_in(left: Array, right: Array) -> Array | None:
            skips_overflow = rare is not None and not is_aimed
            if question.is_inner and not rare and (offset := _offset(left)):
                left, right = left - offset, right - offset
            excess: Array | None = excess_of(left, right, self.tolerance, skips_overflow)
            if excess is None or not rare or left.dtype.kind not in "fc":
                return excess
            excess = np.where(abs(left - right) < floor, 0, excess)
            if is_aimed:
                excess = np.where(
                    elements_that_count(left, right, self.cones, rare, self.has_half), excess, 0
                )
            return excess if excess.max() > 0 else None

        def in_float64(perturbation: Perturbation | None) -> Arrays | None:
            made = self.replayed(_widened(leaves, perturbation), perturbation, is_aimed)
            return made and _read(question, made)

        if (excess := excess_in(ours, theirs)) is None or is_excused():
            starts_with_nan = (
                ours.dtype.kind == "f" and ours.size and np.isnan(ours.flat[:64]).all()
            )
            return EqualityResult(
                "undecided" if starts_with_nan and np.isnan(ours).all() else "same"
            )
        if ours.dtype.kind in "OSU" or theirs.dtype.kind in "OSU":  # texts have no rounding
            return EqualityResult("different", rare=rare)
        is_coarse = self.is_coarse
        is_gross = np.mean(excess > GROSS_ERROR * typical_magnitude(ours)) > GROSS_SHARE
        if (is_coarse or is_aimed or not is_gross) and (exact := in_float64(None)):
            left = excess_in(*exact)
            if left is None or (
                not (
                    is_coarse
                    and (self._have_unequal_constants or self.uncorrected_factor(question))
                )
                and is_rounding(left, exact, in_float64, is_coarse, bool(rare))
            ):
                return EqualityResult("same")
        index = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        witness = Witness(index, float(ours[index].real), float(theirs[index].real))
        return EqualityResult("different", witness, rare, (ours, theirs))


def typed(ref: Ref, array: Array) -> Array:
    """Converts a value to a tensor's type. Integers may be matched with floats or booleans."""
    dtype = probe_dtype(ref)
    if dtype in FLOATS:
        return array.astype(np.float32) if array.dtype.kind in "biu" else array
    is_changed = dtype in ("bool", "int32", "int64") and array.dtype.kind != dtype[0]
    # The result of an integer layer is not rounded, any more than its data was.
    is_changed &= dtype == "bool" or array.dtype.kind != "f" or not (array % 1).any()
    return array.astype(dtype) if is_changed and array.dtype.kind in "bf" else array


def _offset(array: Array) -> float:
    """A large number that all elements lie near, or 0.

    It is taken off before comparing, since a later op may take it off too and expose a small
    difference.
    """
    some = array.flat[spread_indices(array.size, 64)]
    if array.dtype.kind != "f" or len(some) < 2:
        return 0
    low, high = float(some.min()), float(some.max())
    return (low + high) / 2 if 0 < high - low < abs(low) / 10 else 0


def _widened(leaves: Leaves, perturbation: Perturbation | None) -> Leaves:
    """The leaves in float64, with their last digits moved if there is a `perturbation`."""
    known = [(ref, array) for ref, array in leaves.items() if array is not None]
    reals = {ref: array for ref, array in known if array.dtype.kind == "f"}
    wide = {ref: array.astype(np.complex128) for ref, array in known if array.dtype.kind == "c"}
    # All in one array, since a wide graph has thousands of small leaves.
    whole = np.concatenate([np.zeros(0), *[array.ravel() for array in reals.values()]])
    whole, start = perturbation.perturbed(whole) if perturbation else whole, 0
    for ref, array in reals.items():
        wide[ref] = whole[start : start + array.size].reshape(array.shape)
        start += array.size
    return {**leaves, **wide}


def _read(question: Question, arrays: Arrays) -> Arrays:
    return question.read_before(arrays[0]), question.read_after(arrays[1])
