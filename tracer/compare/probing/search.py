"""Searches for an input on which two cones differ, after they have agreed on the first probe.

It first tries other scales, since on values near 1 Relu equals Relu6 and no epsilon shows. Then it
tries the rare values that the ops' own constants point to.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain

import numpy as np
from msgspec.structs import replace

from tracer.compare.arrays.tolerance import typical_magnitude
from tracer.compare.conditions import Condition, FiniteValues
from tracer.compare.probing.cone_pair import ConePair, Leaves
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.probes import Probes, is_selection
from tracer.compare.probing.questions import EqualityResult, Question
from tracer.compare.probing.rare_inputs import is_valid, masks_a_whole_row, needs_usual_integers
from tracer.compare.probing.roots import MOST_RUNS, Roots, found_by_bisection
from tracer.compare.probing.targets import TargetFinder, TargetValue
from tracer.compare.probing.trials import (
    RareTrials,
    ValueTrial,
    is_one_probe_enough,
    scales,
    work_of,
)
from tracer.compare.record import RareInput
from tracer.compare.steps.domains import Domain
from tracer.compare.steps.special_points import nan_guards
from tracer.compare.thresholds import TOLERANCE
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_MOST_BISECTED = 6
_BISECTION_WORK = 1 << 26  # elements


def needs_no_search(pair: ConePair, question: Question, probes: Probes) -> bool:
    """Whether agreeing on one probe is enough for two cones, as it is if both are linear.

    A leaf that is 0 on the probe would hide what is done to it. So zeros are replaced by noise for
    a second run.
    """
    flows, leaves = [side.flow for side in pair.sides], pair.first_leaves()
    if not pair.has_same_leaves or not is_one_probe_enough(flows, pair.cones):
        return False
    known = {ref: array for ref, array in leaves.items() if array is not None}
    if not pair.ops:
        return all(array.any() for array in known.values())
    if any(array.dtype.kind not in "fc" for array in known.values()):
        return False
    sparse = {ref: array for ref, array in known.items() if not array.all()}
    for seed, (ref, array) in enumerate(sparse.items(), 77):
        noise = probes.normal(array.shape, seed) * (typical_magnitude(array) or 1)
        leaves[ref] = np.where(array == 0, noise, array)
    if not sparse:
        return True
    arrays = pair.replayed(leaves)
    return bool(arrays and pair.compare_results(question, leaves, arrays).status == "same")


class DifferenceSearch:
    """The trials for one pair of cones."""

    def __init__(self, pair: ConePair, probes: Probes) -> None:
        self._pair, self._probes, (before, after) = pair, probes, pair.sides
        linked = [link.before for link in pair.links.values()]
        self._roots = Roots(before, dict.fromkeys([*pair.cones[0].leaves, *linked]))
        self._domains = self._settable()
        self._trials = RareTrials(self._roots, self._domains, probes)
        self._finder = TargetFinder(self._roots, after, pair.cones, pair.links)
        self._unreached: list[TargetValue] = []
        self.conditions: list[Condition] = []  # on which it depends that nothing was found

    def _settable(self) -> dict[Ref, Domain | None]:
        """The roots that trials may set, each with its valid integers, or None for real numbers."""
        pair, probes, found = self._pair, self._probes, dict[Ref, Domain | None]()
        assumes_mask = any(map(needs_usual_integers, pair.ops))
        for ref, array in self._roots.usual.items():
            maker = pair.sides[0].flow.maker.get(ref)
            if not array.size or ref in probes.fixed or (maker and is_selection(maker)):
                continue
            is_source = ref in pair.sides[0].sources
            if is_source and (domain := probes.domain(pair.sides[0].flow, ref, array.dtype.name)):
                is_read_by_both = pair.has_same_leaves and domain.role in ("id", "position")
                found |= {ref: domain} if is_read_by_both or not assumes_mask else {}
            elif array.dtype.kind == "f" and probes.spans[ref] == "free":
                found[ref] = None
        return found

    def difference(self, question: Question) -> EqualityResult | None:
        """The first difference that a trial shows, or a doubt. None if the cones count as equal."""
        pair, usual = self._pair, self._pair.sides[0].value(question.before)
        size = 0 if usual is None else typical_magnitude(usual)

        def differs_on(trial: ValueTrial) -> EqualityResult | None:
            if trial.description.kind == "scale":
                # Large data can saturate a result to all but 0, where only rounding is left of it.
                floor = TOLERANCE * size * (trial.size > 1)
            else:
                floor = pair.tolerance * (min(size, trial.size) if question.is_inner else size)
            found = self._difference_on(trial, question, floor)
            if found and (held := self._roots.within_bounds(trial.values)):
                description = (
                    trial.description if trial.description.kind == "scale" else RareInput("bounds")
                )
                return self._difference_on(ValueTrial(held, description), question, floor)
            return found

        flows = [side.flow for side in pair.sides]
        trials = self._trials.all(self._finder, flows, pair.cones, pair.has_half)
        for trial in chain(
            self._rescaled(scales(pair.ops, self._roots.ops)), trials, self._bisected()
        ):
            if difference := differs_on(trial):
                difference.rare = self._trials.widened(
                    trial, lambda one: differs_on(one) is not None
                )
                return difference
        for some in self._trials.not_finite() if nan_guards(pair.ops) else ():
            if any(map(differs_on, some)):
                ref = some[0].description.tensor
                self.conditions.append(FiniteValues(ref if ref in flows[0].inputs else None))
        return self._doubt(question, pair.tolerance * size)

    @cached_property
    def _suspects(self) -> list[TargetValue]:
        targets = self._finder.targets(self._pair.has_half, is_guarded=False)
        return [one for one in targets if one.is_suspect and one.is_needed]

    def _bisected(self) -> Iterator[ValueTrial]:
        """Trials found by bisection, for the suspect values that running the ops backwards has
        missed.
        """
        roots, floats = self._roots, [ref for ref, one in self._domains.items() if one is None]
        is_cheap = MOST_RUNS * work_of([*roots.ops, *self._pair.ops]) < _BISECTION_WORK
        left = _MOST_BISECTED if is_cheap else 0
        for target in filter(self._trials.was_tried, self._suspects) if floats else ():
            if target.ref.fact.dtype not in FLOATS:
                continue
            root, value = self._finder.root_value(target) or (floats[0], None)
            if root not in floats:
                continue
            made_from = partial(self._value_at, target, root)
            made = None if value is None else made_from(value)
            if made is not None and np.isclose(made, target.value, 1e-6, 0).any():
                continue
            if not self._pair.sides[target.side].bounds[target.ref].holds(target.value):
                continue
            value = (
                found_by_bisection(made_from, roots.usual[root], target.value) if left > 0 else None
            )
            left -= 1
            if value is None:
                self._unreached += [target] * target.has_rival
            else:
                yield replace(self._trials.setting(root, value), size=abs(target.value))

    def _value_at(self, target: TargetValue, root: Ref, value: Array) -> Array | None:
        pair, side = self._pair, target.side
        leaves = self._roots.leaves_on(self._trials.setting(root, value).values, is_strict=True)
        again = pair.sides[side].evaluator(
            pair.cones[side].ops, pair.fed(leaves) if side else leaves
        )
        made: Array | None = again.value(target.ref)
        return made

    def _doubt(self, question: Question, floor: float) -> EqualityResult | None:
        """Gives "undecided" if a suspect value was neither reached by a trial nor ruled out by
        bounds.
        """
        pair = self._pair
        if not all(map(self._trials.was_tried, self._suspects)):
            return EqualityResult("undecided", rare=RareInput("untried"))
        for target in self._unreached:
            leaves = self._roots.leaves_on({}, is_strict=True)
            ref, value = self._finder.leaf_value(target) or (None, np.zeros(1))
            if ref is None or value.ndim or (usual := leaves.get(ref)) is None:
                continue
            if self._probes.spans[ref] == "fixed" or not pair.sides[0].bounds[ref].holds(
                float(value)
            ):
                continue
            leaves[ref], rare = np.full_like(usual, value), RareInput("value", ref, float(value))
            arrays = pair.replayed(leaves, is_strict=True)
            if (
                arrays
                and pair.compare_results(question, leaves, arrays, rare, floor).status
                == "different"
            ):
                return EqualityResult("undecided", rare=rare)
        return None

    def other_leaves(self, factors: Sequence[float]) -> Iterator[Leaves]:
        """Values for the leaves at some scales, and at each number that only one model has."""
        rescaled = self._rescaled([(scale, 0) for scale in factors])
        for trial in chain(rescaled, self._trials.aimed(self._finder, self._suspects)):
            values = self._roots.within_bounds(trial.values) or trial.values
            yield self._roots.leaves_on(values, is_strict=False)

    def _rescaled(self, factors: Sequence[tuple[float, int]]) -> Iterator[ValueTrial]:
        roots = self._roots
        floats = [
            (ref, array)
            for ref, array in roots.usual.items()
            if array.dtype.kind in "fc" and not self._probes.domains.get(ref)
        ]
        for trial, (scale, sign) in enumerate(factors if floats else ()):
            # The scale is meant for the leaves, and a product of two roots would square it.
            scale = scale**0.5 if scale > 1 and roots.are_multiplied else scale
            places = enumerate(floats, 31 * trial + 1)
            made = {ref: self._at_scale(ref, one, scale, at, sign) for at, (ref, one) in places}
            yield ValueTrial(made, RareInput("scale", None, scale), scale)

    def _at_scale(self, ref: Ref, array: Array, scale: float, seed: int, sign: int) -> Array:
        """A new probe at a scale, as far as the tensor can take it.

        A `sign` makes all elements have it.
        """
        span = self._probes.spans[ref]
        if span == "fixed" or not (usual := typical_magnitude(array)):
            return array
        factor = scale / usual
        if span != "free":
            return array * (min(factor, 1) if span == "bounded" else factor)
        made = np.asarray(array * (2 * factor) * self._probes.normal(array.shape, seed))
        return sign * abs(made) if sign else made

    def _difference_on(
        self, trial: ValueTrial, question: Question, floor: float
    ) -> EqualityResult | None:
        pair, roots, (before, after) = self._pair, self._roots, self._pair.sides
        is_strict = trial.description.kind != "scale"
        leaves = roots.leaves_on(trial.values, is_strict)
        arrays = pair.replayed(leaves, None, is_strict)
        if arrays is None or not is_valid(before, question.before, arrays[0]):
            return None

        def is_masked() -> bool:
            whole = Cone(question.before, [*roots.ops, *pair.cones[0].ops], [])
            found = masks_a_whole_row(before, whole, {**roots.usual, **trial.values})
            found = found or masks_a_whole_row(after, pair.cones[1], pair.fed(leaves))
            if found:
                self.conditions.append("masked-query")
            return found

        found = pair.compare_results(question, leaves, arrays, trial.description, floor, is_masked)
        return found if found.status == "different" else None
