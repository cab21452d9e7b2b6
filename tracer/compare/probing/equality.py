"""Decides whether a tensor of each model is the same function of the tensors matched so far.

First on the probes as they are. Then, unless that settles it, in trials: at other scales, since on
unit data Relu equals Relu6 and no epsilon shows, and on the rare values that the ops themselves
single out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tracer.compare.arrays.tolerance import excess_of, typical
from tracer.compare.probing.aims import Aims
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.rare import counted, is_valid, masks_a_whole_row, needs_usual_integers
from tracer.compare.probing.roots import Roots
from tracer.compare.probing.rounding import Shake, is_within, sway_of
from tracer.compare.probing.side import Cone, Side
from tracer.compare.probing.trials import RareTrials, Trial, is_settled_by_one_probe, scales
from tracer.compare.record import RareInput, Reason, Status, Witness
from tracer.compare.steps.domains import Domain, domain_of
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.marks import guards
from tracer.compare.steps.op_kinds import held_dtype
from tracer.compare.thresholds import HALF_TOLERANCE, TOLERANCE
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.steps.evaluator import Held
from tracer.steps.record import Ref, Step

Reader: TypeAlias = Callable[[Array], Array]
Leaves: TypeAlias = Mapping[Ref, "Array | None"]

_MOST_OPENED = 12


def unchanged(array: Array) -> Array:
    return array


@dataclass(slots=True)
class Link:
    """How a tensor of after follows from one of before."""

    before: Ref
    make: Reader = unchanged
    blur: Reader | None = None  # from before's value, how far off `make` may be


@dataclass(slots=True)
class Question:
    """Are these equal, once each is read in its own way?"""

    before: Ref
    after: Ref
    read_before: Reader = unchanged
    read_after: Reader = unchanged
    is_inner: bool = False  # later ops may blow up a difference that is too small to matter here


@dataclass(slots=True)
class Answer:
    status: Status
    witness: Witness | None = None
    rare: RareInput | None = None  # if the first probe does not tell the two apart
    arrays: tuple[Array, Array] | None = None  # as they were read


class Judge:
    def __init__(self, before: Side, after: Side, spans: Mapping[Ref, str], probes: Probes) -> None:
        self.before, self.after, self.probes = before, after, probes
        self.links: dict[Ref, Link] = {}
        self.conditions: list[Reason] = []  # on which some "same" has depended
        self._spans = spans
        self._domains: dict[Ref, Domain] = {}

    def link(self, ref: Ref, link: Link) -> None:
        def value() -> Array | None:
            array = self.before.value(link.before)
            return None if array is None else _typed(ref, link.make(array))

        self.links[ref], self.after.given[ref] = link, value
        self.after.values.pop(ref, None)
        self.after.cuts.add(ref)
        self.before.cuts.add(link.before)

    def unlink(self, ref: Ref, old: Link | None, was_cut: bool) -> None:
        """Undoes the last `link` of a tensor, given how things were until then."""
        link = self.links.pop(ref)
        del self.after.given[ref]
        self.after.values.pop(ref, None)
        self.after.cuts.discard(ref)
        if not was_cut:
            self.before.cuts.discard(link.before)
        if old:
            self.link(ref, old)

    def answer(self, question: Question) -> Answer:
        ours, theirs = self.before.value(question.before), self.after.value(question.after)
        if ours is None or theirs is None:
            link = self.links.get(question.after)
            is_linked = link is not None and link.before is question.before
            return Answer("same" if is_linked else "undecided")
        cones, flows = self.cones(question), (self.before.flow, self.after.flow)
        found = self._tried(question, cones, self.leaves(cones[0]), (ours, theirs))
        if found.status != "same" or ours.size == 0:
            return found
        is_simple = self.are_level(cones) and is_settled_by_one_probe(flows, cones)
        if is_simple and self._agree_on_dense_leaves(question, cones):
            return found
        linked = [self.links[ref].before for ref in cones[1].leaves if ref in self.links]
        roots = Roots(self.before, dict.fromkeys([*cones[0].leaves, *linked]))
        return (
            self._rescaled(question, cones, roots) or self._on_rare(question, cones, roots) or found
        )

    def cones(self, question: Question, opened: set[Ref] | None = None) -> tuple[Cone, Cone]:
        """Both sides' cones, taken further back where that gives them the same leaves."""
        before, after, links, opened = self.before, self.after, self.links, set(opened or ())
        first = None
        for _ in range(_MOST_OPENED):
            ours = before.cone(question.before, lambda r: r in before.cuts and r not in opened)
            theirs = after.cone(
                question.after, lambda r: r in links and links[r].before not in opened
            )
            first = first or (ours, theirs)
            lone = {*ours.leaves} ^ {links[ref].before for ref in theirs.leaves if ref in links}
            if not lone:
                return ours, theirs
            if not (lone := lone - before.sources - {*before.flow.inputs}):
                break
            opened.add(max(lone, key=lambda ref: before.flow.graph.place[before.flow.maker[ref]]))
        assert first is not None
        return first

    def are_level(self, cones: tuple[Cone, Cone]) -> bool:
        twins = {self.links[ref].before if ref in self.links else ref for ref in cones[1].leaves}
        return twins == {*cones[0].leaves}

    def leaves(self, cone: Cone) -> dict[Ref, Array | None]:
        return {ref: self.before.value(ref) for ref in cone.leaves}

    def replayed(
        self,
        cones: tuple[Cone, Cone],
        leaves: Leaves,
        shake: Shake | None = None,
        is_strict: bool = False,
    ) -> tuple[Array, Array] | None:
        """Both cones' values, given before's leaves."""
        left = self.before.replay(cones[0], leaves, shake, is_strict)
        right = self.after.replay(cones[1], self._fed(cones[1], leaves, shake), shake, is_strict)
        return None if left is None or right is None else (left, right)

    def _fed(self, cone: Cone, leaves: Leaves, shake: Shake | None = None) -> Leaves:
        """After's leaves, given before's."""
        theirs = {}
        for ref in cone.leaves:
            link = self.links.get(ref)
            if link is None or (array := leaves.get(link.before)) is None:
                theirs[ref] = self.after.value(ref)
            elif shake and link.blur:
                blur = link.blur(array)
                theirs[ref] = link.make(array) + blur * shake.signs(blur.shape)
            else:
                theirs[ref] = _typed(ref, link.make(array))
        return theirs

    def is_coarse(self, cones: tuple[Cone, Cone]) -> bool:
        """Whether anything in the cones was stored with less than float32's precision."""
        is_blurred = any(ref in self.links and self.links[ref].blur for ref in cones[1].leaves)
        return is_blurred or any(
            flow.constants[ref].storage
            for flow, op in self._ops(cones)
            for ref in op.operands
            if ref not in flow.data
        )

    def _ops(self, cones: tuple[Cone, Cone]) -> Iterator[tuple[Flow, Step]]:
        for side, cone in zip((self.before, self.after), cones):
            yield from ((side.flow, op) for op in cone.ops)

    def _agree_on_dense_leaves(self, question: Question, cones: tuple[Cone, Cone]) -> bool:
        """A leaf that is 0 on the probe, as a rare flag is, hides what is done to it."""
        leaves = self.leaves(cones[0])
        if not (cones[0].ops or cones[1].ops):
            return all(array is None or array.any() for array in leaves.values())
        if all(a is None or (a.dtype.kind in "fc" and a.all()) for a in leaves.values()):
            return True
        for seed, (ref, array) in enumerate(leaves.items(), 77):
            if array is not None and array.dtype.kind in "fc":
                noise = self.probes.normal(array.shape, seed) * (typical(array) or 1)
                leaves[ref] = np.where(array == 0, noise, array)
            elif array is not None:
                return False
        arrays = self.replayed(cones, leaves)
        return bool(arrays and self._tried(question, cones, leaves, arrays).status == "same")

    def _rescaled(
        self, question: Question, cones: tuple[Cone, Cone], roots: Roots
    ) -> Answer | None:
        floats = {ref: array for ref, array in roots.usual.items() if array.dtype.kind in "fc"}
        ops, usual = [op for _, op in self._ops(cones)], self.before.value(question.before)
        # Large data can saturate a result to all but 0, where rounding is all that is left of it.
        negligible = 0 if usual is None else TOLERANCE * typical(usual)

        def leaves_at(scale: float, trial: int, sign: int) -> Leaves:
            places = enumerate(floats.items(), 31 * trial + 1)
            made = {ref: self.at_scale(ref, array, scale, at, sign) for at, (ref, array) in places}
            return roots.leaves_on(made, is_strict=False)

        for trial, (scale, sign) in enumerate(scales(ops, roots.ops) if floats else ()):
            # The scale is meant for the leaves, and a product of two roots would square it.
            scale = scale**0.5 if scale > 1 and roots.are_multiplied else scale
            leaves = leaves_at(scale, trial, sign)
            if arrays := self.replayed(cones, leaves):
                rare, floor = RareInput("scale", None, scale), negligible * (scale > 1)
                found = self._tried(question, cones, leaves, arrays, rare, floor)
                if found.status == "different":
                    return found
        return None

    def _on_rare(self, question: Question, cones: tuple[Cone, Cone], roots: Roots) -> Answer | None:
        ties = {
            ref: (link.before, link.make)
            for ref in cones[1].leaves
            if (link := self.links.get(ref))
        }
        aims, flows = Aims(roots, self.after, cones, ties), (self.before.flow, self.after.flow)
        trials = RareTrials(roots, self._settable(cones, roots), self.probes)
        is_half, usual = self._is_half(cones), self.before.value(question.before)
        negligible = 0 if usual is None else self._tolerance(cones) * typical(usual)

        def parted(trial: Trial) -> Answer | None:
            leaves = roots.leaves_on(trial.values, is_strict=True)
            arrays = self.replayed(cones, leaves, is_strict=True)
            if arrays is None or not is_valid(self.before, question.before, arrays[0]):
                return None
            is_near_zero = abs(trial.told.value or 0) < 100 * negligible
            floor = 0 if question.is_inner and is_near_zero else negligible
            found = self._tried(question, cones, leaves, arrays, trial.told, floor)
            if found.status != "different":
                return None
            whole = Cone(cones[0].top, [*roots.ops, *cones[0].ops], [])
            if masks_a_whole_row(self.before, whole, {**roots.usual, **trial.values}) or (
                masks_a_whole_row(self.after, cones[1], self._fed(cones[1], leaves))
            ):
                conditions.append(Reason("masked-query"))
                return None
            return found

        conditions: list[Reason] = []
        for trial in trials.all(aims, flows, cones, is_half):
            if found := parted(trial):
                found.rare = trials.widened(trial, lambda one: parted(one) is not None)
                return found
        for trial in trials.not_finite() if guards([op for _, op in self._ops(cones)]) else ():
            if parted(trial):
                conditions.append(Reason("finite", {"tensor": trial.told.tensor}))
        self.conditions += conditions
        return None

    def _settable(self, cones: tuple[Cone, Cone], roots: Roots) -> dict[Ref, Domain | None]:
        """The roots that can take any valid value, with those values where they are integers."""
        found: dict[Ref, Domain | None] = {}
        is_formed = any(needs_usual_integers(op) for _, op in self._ops(cones))
        for ref, array in roots.usual.items():
            if array.dtype.kind == "f" and self._spans[ref] == "free":
                found[ref] = None
            elif array.dtype.kind in "biu" and ref in self.before.sources:
                if ref not in self._domains:
                    self._domains[ref] = domain_of(self.before.flow, ref, array.dtype.name)
                domain = self._domains[ref]
                is_read_by_both = self.are_level(cones) and domain.role in ("id", "position")
                found |= {ref: domain} if is_read_by_both or not is_formed else {}
        return {ref: domain for ref, domain in found.items() if roots.usual[ref].size}

    def _is_half(self, cones: tuple[Cone, Cone]) -> bool:
        """Whether a tensor or a constant of the cones is in float16."""
        operands = [(flow, ref) for flow, op in self._ops(cones) for ref in op.operands]
        stored = [flow.constants[ref].storage for flow, ref in operands if ref not in flow.data]
        names = {ref.fact.dtype for _, ref in operands} | {one.name for one in stored if one}
        return "float16" in names

    def _tolerance(self, cones: tuple[Cone, Cone]) -> float:
        is_half = any("float16" in (op.results[0].fact.dtype or "") for _, op in self._ops(cones))
        return HALF_TOLERANCE if is_half else TOLERANCE

    def at_scale(self, ref: Ref, array: Held, scale: float, seed: int, sign: int = 0) -> Held:
        """Another probe, as far as the tensor can take it. With a `sign`, all of that sign."""
        span = self._spans[ref]
        if array is None or array.dtype.kind not in "fc" or span == "fixed":
            return array
        if not (usual := typical(array)):
            return array
        factor = scale / usual
        if span != "free":
            return array * (min(factor, 1) if span == "bounded" else factor)
        made = np.asarray(array * (2 * factor) * self.probes.normal(array.shape, seed))
        return sign * abs(made) if sign else made

    def _tried(
        self,
        question: Question,
        cones: tuple[Cone, Cone],
        leaves: Leaves,
        arrays: tuple[Array, Array],
        rare: RareInput | None = None,
        floor: float = 0,
    ) -> Answer:
        """A difference of floats that is below the `floor` is none."""
        ours, theirs = _read(question, arrays)
        if ours.shape != theirs.shape:
            return Answer("different", arrays=(ours, theirs))
        is_aimed, tolerance = rare is not None and rare.kind != "scale", self._tolerance(cones)

        def excess_in(left: Array, right: Array) -> Array | None:
            excess: Array | None = excess_of(
                left, right, tolerance, rare is not None and not is_aimed
            )
            if excess is None or not rare or left.dtype.kind not in "fc":
                return excess
            excess = np.where(abs(left - right) < floor, 0, excess)
            if is_aimed:
                excess = np.where(
                    counted(left, right, cones, rare, self._is_half(cones)), excess, 0
                )
            return excess if excess.max() > 0 else None

        def again(shake: Shake | None) -> tuple[Array, Array] | None:
            """In float64."""
            wide = {ref: _widened(array, shake) for ref, array in leaves.items()}
            made = self.replayed(cones, wide, shake, is_aimed)
            return made and _read(question, made)

        if (excess := excess_in(ours, theirs)) is None:
            is_void = ours.dtype.kind == "f" and ours.size and np.isnan(ours.flat[:64]).all()
            return Answer("undecided" if is_void and np.isnan(ours).all() else "same")
        is_coarse = self.is_coarse(cones)
        is_gross = np.mean(excess > 0.1 * typical(ours)) > 0.2 and not is_coarse and not is_aimed
        if not is_gross and (exact := again(None)):
            left = excess_in(*exact)
            if left is None or is_within(left, sway_of(exact, again), is_coarse, bool(rare)):
                return Answer("same")
        index = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        witness = Witness(index, float(ours[index].real), float(theirs[index].real))
        return Answer("different", witness, rare, (ours, theirs))


def _typed(ref: Ref, array: Array) -> Array:
    """Integers may be matched with floats or flags, which divide and add in their own way."""
    dtype = held_dtype(ref)
    if dtype in FLOATS:
        return array.astype(np.float32) if array.dtype.kind in "biu" else array
    is_changed = dtype in ("bool", "int32", "int64") and array.dtype.kind != dtype[0]
    return array.astype(dtype) if is_changed and array.dtype.kind in "bf" else array


def _widened(array: Array | None, shake: Shake | None) -> Array | None:
    if array is None or array.dtype.kind not in "fc":
        return array
    wide = array.astype(np.result_type(array, np.float64))
    return shake.nudged(wide) if shake else wide


def _read(question: Question, arrays: tuple[Array, Array]) -> tuple[Array, Array]:
    return question.read_before(arrays[0]), question.read_after(arrays[1])
