"""Decides whether a tensor of each model is the same function of the tensors matched so far.

First on the probes as they are. Then, unless both sides are linear or the same ops, on probes at
other scales: on unit data Relu equals Relu6, and no epsilon shows. What rounding can explain is
measured, by shaking each constant as far as its storage may have moved it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tracer.compare.arrays.tolerance import excess_of, typical
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.side import Cone, Side, signs
from tracer.compare.probing.trials import needs_no_trials, trials
from tracer.compare.record import Status, Witness
from tracer.compare.steps.flow import Flow
from tracer.compare.thresholds import HALF_TOLERANCE, TOLERANCE
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

Reader: TypeAlias = Callable[[Array], Array]
Leaves: TypeAlias = Mapping[Ref, "Array | None"]

_MOST_OPENED = 12
_SHAKES = 3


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


@dataclass(slots=True)
class Answer:
    status: Status
    witness: Witness | None = None
    scale: float | None = None  # of the probes, if only rescaled ones tell the two apart
    arrays: tuple[Array, Array] | None = None  # as they were read


class Judge:
    def __init__(self, before: Side, after: Side, spans: Mapping[Ref, str], probes: Probes) -> None:
        self.before, self.after, self.probes = before, after, probes
        self.links: dict[Ref, Link] = {}
        self._spans = spans

    def link(self, ref: Ref, link: Link) -> None:
        def value() -> Array | None:
            array = self.before.value(link.before)
            return None if array is None else link.make(array)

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
        if found.status != "same" or not self.are_level(cones) or needs_no_trials(flows, cones):
            return found
        found = self._rescaled(question, cones)
        if found.status == "different" and (wider := self._untangled(question, cones)):
            return self._rescaled(question, wider)
        return found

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
        self, cones: tuple[Cone, Cone], leaves: Leaves, shake: np.random.Generator | None = None
    ) -> tuple[Array, Array] | None:
        """Both cones' values, given before's leaves."""
        theirs = {}
        for ref in cones[1].leaves:
            link = self.links.get(ref)
            if link is None or (array := leaves.get(link.before)) is None:
                theirs[ref] = self.after.value(ref)
            elif shake and link.blur:
                blur = link.blur(array)
                theirs[ref] = link.make(array) + blur * signs(shake, blur.shape)
            else:
                theirs[ref] = link.make(array)
        left, right = (
            self.before.replay(cones[0], leaves, shake),
            self.after.replay(cones[1], theirs, shake),
        )
        return None if left is None or right is None else (left, right)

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

    def _untangled(self, question: Question, cones: tuple[Cone, Cone]) -> tuple[Cone, Cone] | None:
        """Wider cones, if one leaf is made from another and so cannot be probed apart from it."""
        before, leaves, opened = self.before, {*cones[0].leaves}, set()
        for leaf in leaves - before.sources:
            others = leaves - {leaf}
            ops, made = before.cone(leaf, (others | before.sources).__contains__).ops, set(others)
            for op in ops:
                made.update(op.results if not made.isdisjoint(op.operands) else ())
            opened |= made - others
        wider = self.cones(question, opened) if opened else None
        return wider if wider and self.are_level(wider) else None

    def _rescaled(self, question: Question, cones: tuple[Cone, Cone]) -> Answer:
        base, usual = self.leaves(cones[0]), self.before.value(question.before)
        # Large data can saturate a result to all but 0, where rounding is all that is left of it.
        negligible = 0 if usual is None else TOLERANCE * typical(usual)
        for trial, (scale, sign) in enumerate(trials([op for _, op in self._ops(cones)])):
            leaves = {
                ref: self.at_scale(ref, array, scale, 31 * trial + place + 1, sign)
                for place, (ref, array) in enumerate(base.items())
            }
            if arrays := self.replayed(cones, leaves):
                found = self._tried(question, cones, leaves, arrays, scale)
                witness = found.witness
                is_noise = (
                    witness and scale > 1 and abs(witness.before - witness.after) < negligible
                )
                if found.status == "different" and not is_noise:
                    return found
        return Answer("same")

    def at_scale(
        self, ref: Ref, array: Array | None, scale: float, seed: int, sign: int = 0
    ) -> Array | None:
        """Another probe, as far as the tensor can take it. With a `sign`, all of that sign."""
        span = self._spans[ref]
        if array is None or array.dtype.kind != "f" or span == "fixed":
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
        scale: float | None = None,
    ) -> Answer:
        ours, theirs = _read(question, arrays)
        if ours.shape != theirs.shape:
            return Answer("different", arrays=(ours, theirs))
        is_half = any("float16" in (op.results[0].fact.dtype or "") for _, op in self._ops(cones))
        tolerance = HALF_TOLERANCE if is_half else TOLERANCE
        if (excess := excess_of(ours, theirs, tolerance, scale is not None)) is None:
            is_void = ours.dtype.kind == "f" and ours.size and np.isnan(ours.flat[:64]).all()
            return Answer("undecided" if is_void and np.isnan(ours).all() else "same")
        is_coarse = self.is_coarse(cones)
        is_gross = np.mean(excess > 0.1 * typical(ours)) > 0.2 and not is_coarse
        if not is_gross and self._is_rounding(
            question, cones, leaves, tolerance, scale is not None
        ):
            return Answer("same")
        index = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        witness = Witness(index, float(ours[index].real), float(theirs[index].real))
        return Answer("different", witness, scale, (ours, theirs))

    def _is_rounding(
        self,
        question: Question,
        cones: tuple[Cone, Cone],
        leaves: Leaves,
        tolerance: float,
        skips_overflow: bool,
    ) -> bool:
        floats = {
            r: a.astype(float) for r, a in leaves.items() if a is not None and a.dtype.kind == "f"
        }
        if (arrays := self.replayed(cones, {**leaves, **floats})) is None:
            return False
        ours, theirs = _read(question, arrays)
        if (excess := excess_of(ours, theirs, tolerance, skips_overflow)) is None:
            return True
        shake, sway = np.random.default_rng(1), np.zeros(ours.shape)
        for _ in range(_SHAKES):
            shaken = {r: a * (1 + 1e-6 * signs(shake, a.shape)) for r, a in floats.items()}
            moved = _read(question, self.replayed(cones, {**leaves, **shaken}, shake) or arrays)
            with np.errstate(all="ignore"):
                moves = abs(moved[0] - 1.0 * ours) + abs(moved[1] - 1.0 * theirs)
            sway = np.maximum(sway, np.nan_to_num(moves, posinf=0))
        if not self.is_coarse(cones):
            return bool((excess <= 10 * sway).all())
        # Errors that add up can cancel in every shake, so an element may borrow from the rest.
        outliers = np.mean(excess > 2 * sway + np.sqrt(np.mean(sway * sway)))
        return bool(outliers <= 0.01 and excess.max() <= 3 * sway.max())


def _read(question: Question, arrays: tuple[Array, Array]) -> tuple[Array, Array]:
    return question.read_before(arrays[0]), question.read_after(arrays[1])
