"""Chooses the further probes that two cones need, once they agree on the first one.

A *trial* gives new values to some roots of the cones. The other roots keep those of the first
probe.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import chain, islice
from types import UnionType

import numpy as np
from msgspec import Struct

from tracer.compare.pairing.keys import hashable
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.roots import Roots
from tracer.compare.probing.targets import TargetFinder, TargetValue
from tracer.compare.record import RareInput
from tracer.compare.steps.domains import Domain
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.loops import WholeLoop
from tracer.compare.steps.op_kinds import (
    is_affine,
    is_discrete,
    picks_extreme,
)
from tracer.compare.steps.probe_evaluator import CLAMPS
from tracer.compare.steps.special_points import breaks_ties, nan_guards
from tracer.compare.thresholds import ATTENTION_SCALE, LARGE_INTEGER
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Norm, Softmax
from tracer.steps.record import Ref, Step

_SCALES = (0.005, 2.0, 20.0)  # of an ordinary element
_CLAMP_SCALE = 2000.0
_MOST_TRIALS = 128  # of one sort
_DISCRETE_WORK = 1 << 22  # elements
_SPARE_WORK = 1 << 18  # for the trials that random probes probably stand in for


class ValueTrial(Struct):
    """New values for some roots, and how to describe them if the cones differ on them."""

    values: Mapping[Ref, Array]
    description: RareInput
    size: float = 0  # the magnitude of the value that it aims at


def scales(ops: Sequence[Step], ahead: Sequence[Step]) -> list[tuple[float, int]]:
    """The scales at which two cones are probed again. Each has a sign, or 0 for both signs."""
    found = list(_SCALES)
    if any(op.function in CLAMPS for op in ops):
        found.append(_CLAMP_SCALE)
    if any(map(is_discrete, ops)):
        # An index or a flag changes only now and then when what it is made from does.
        count = min(_MOST_TRIALS, _DISCRETE_WORK // work_of([*ops, *ahead]))
        found += np.geomspace(0.02, 10, count).tolist()
    elif max([op.results[0].fact.size or 0 for op in ops], default=0) < 64:
        found *= 3
    if _attends(ops):
        found = [*dict.fromkeys([min(scale, ATTENTION_SCALE) for scale in found])]
    # The largest of many random numbers is never negative, though that of real data can be.
    signed = [(2.0, -1), (2.0, 1)] if any(map(picks_extreme, ops)) else []
    return [(scale, 0) for scale in found] + signed


def _attends(ops: Sequence[Step]) -> bool:
    def has(kind: type | UnionType) -> bool:
        return any(isinstance(op.meaning, kind) for op in ops)

    return has(Attention) or (has(Softmax) and has(MatMul | Einsum))


def work_of(ops: Sequence[Step]) -> int:
    """A rough cost of evaluating some ops once, in elements."""
    sizes = [1 << 20 if type(op.meaning) is WholeLoop else op.results[0].fact.size for op in ops]
    return sum((size or 0) + 1000 for size in sizes) or 1


class RareTrials:
    """Makes the trials on values that random numbers would miss.

    `domains` has the roots that may be set, each with its valid integers, or None for real numbers.
    """

    def __init__(self, roots: Roots, domains: Mapping[Ref, Domain | None], probes: Probes) -> None:
        self._roots, self._domains, self._probes = roots, domains, probes
        self._floats = [ref for ref, domain in domains.items() if domain is None]
        self._integers = {ref: domain for ref, domain in domains.items() if domain}
        self._seen: set[Hashable] = set()

    def all(
        self, finder: TargetFinder, flows: Sequence[DataFlow], cones: Sequence[Cone], is_half: bool
    ) -> Iterator[ValueTrial]:
        """The trials that two cones need, the most important first."""
        ops = [*self._roots.ops, *cones[0].ops, *cones[1].ops]
        targets, kinds = finder.targets(is_half, bool(nan_guards(ops))), finder.kinds()
        needed = [target for target in targets if target.is_needed]
        yield from islice(self.aimed(finder, needed), _MOST_TRIALS)
        if "pole" in kinds or nan_guards(ops):
            yield from self._filled(0)
        if any(breaks_ties(flow, op) for flow, cone in zip(flows, cones) for op in cone.ops):
            yield from self._ties()
        if kinds & {"jump", "clamp"} and any(isinstance(op.meaning, Norm) for op in ops):
            yield self._floats_as("peaks", self._peaks)
        yield from self._drawn() if self._integers else ()
        rest = chain(self._ends(), self.aimed(finder, targets[len(needed) :]))
        yield from islice(rest, min(_SPARE_WORK // work_of(ops), _MOST_TRIALS))

    def was_tried(self, target: TargetValue) -> bool:
        """Whether a target was tried. It was not if the limit on trials came first."""
        return target[:3] in self._seen

    def not_finite(self) -> Iterator[list[ValueTrial]]:
        """Trials with NaN, Inf and -Inf in each of a few roots."""
        for ref in self._floats[:4]:
            yield [self.setting(ref, value, False) for value in (np.nan, np.inf, -np.inf)]

    def widened(self, trial: ValueTrial, differs_on: Callable[[ValueTrial], bool]) -> RareInput:
        """Describes a failing trial.

        If later positions fail too, it says "from this position on".
        """
        description = trial.description
        if description.kind != "position" or description.tensor is None or not description.value:
            return description
        later = [description.value + 1, 2 * description.value + 1]
        trials = [
            self.setting(description.tensor, at, False) for at in (description.value - 1, *later)
        ]
        is_first = [*map(differs_on, trials)] == [False, True, True]
        return (
            RareInput("onward", description.tensor, description.value) if is_first else description
        )

    def setting(self, ref: Ref, value: float | Array, is_everywhere: bool = True) -> ValueTrial:
        """A trial with one root at a value, in all its elements or in about half of them.

        Where an array of values has NaN, the element is left as it is.
        """
        usual, domain, array = self._roots.usual[ref], self._domains[ref], np.asarray(value)
        is_set = ~np.isnan(array) if array.ndim else np.array(True)
        if not is_everywhere and usual.size > 1:
            noise = self._probes.normal(usual.shape, 5)
            is_set = is_set & (noise > (noise.flat[0] + noise.flat[-1]) / 2)
        array = np.rint(array).clip(domain.low, domain.high) if domain else array
        made = np.where(is_set, array, usual).astype(usual.dtype)
        role = domain.role if domain and domain.role in ("id", "position") else "value"
        if array.ndim:
            return ValueTrial({ref: made}, RareInput("sizes", ref, float(np.nanmax(abs(array)))))
        return ValueTrial({ref: made}, RareInput(role, ref, float(array)))

    def aimed(self, finder: TargetFinder, targets: Sequence[TargetValue]) -> Iterator[ValueTrial]:
        """Trials for some targets, and then a few that mix the values at which ops jump."""
        hits: dict[Ref, list[Array]] = {}
        for target in targets[: 4 * _MOST_TRIALS]:
            if not self._is_new(target[:3]) or (found := finder.root_value(target)) is None:
                continue
            ref, value = found
            if ref not in self._domains or not self._is_new((ref, value.tobytes())):
                continue
            trial = self.setting(ref, value)
            trial.size = abs(target.value)
            if (
                self._domains[ref]
                and not value.ndim
                and not self._is_new((ref, trial.description.value))
            ):
                continue
            yield trial
            # A relative position, or a value that an op searches for, shows only among others.
            if target.is_jump or target.is_suspect or self._domains[ref]:
                yield ValueTrial(
                    self.setting(ref, value, False).values, trial.description, trial.size
                )
                hits.setdefault(ref, []).extend([trial.values[ref]] * target.is_jump)
        for seed in range(4 if sum(map(len, hits.values())) > 1 else 0):
            random = np.random.default_rng(seed)
            mixed = {
                ref: np.choose(random.integers(0, len(some[:16]), some[0].shape), some[:16])
                for ref, some in hits.items()
                if some
            }
            yield ValueTrial(mixed, RareInput("constants"))

    def _is_new(self, key: Hashable) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _filled(self, value: float) -> Iterator[ValueTrial]:
        """A trial with all float roots at one value."""
        if len(self._floats) == 1:
            yield self.setting(self._floats[0], value)
        elif self._floats:
            values = {ref: np.full_like(self._roots.usual[ref], value) for ref in self._floats}
            yield ValueTrial(values, RareInput("value", None, value))

    def _ties(self) -> Iterator[ValueTrial]:
        yield self._floats_as("ties", lambda usual, _: np.sign(usual))
        yield self._floats_as("ties", lambda usual, _: np.ones_like(usual))
        ends = {ref: self.setting(ref, 1).values[ref] for ref in self._integers}
        yield ValueTrial(ends, RareInput("ties"))

    def _peaks(self, usual: Array, seed: int) -> Array:
        """Values with a few large peaks.

        A norm's result is largest where one element outweighs the rest.
        """
        noise = self._probes.normal(usual.shape, seed + 11)
        return np.asarray(np.sign(usual) * np.minimum(1e-3 / noise**2, 50), usual.dtype)

    def _floats_as(self, kind: str, make: Callable[[Array, int], Array]) -> ValueTrial:
        usual = self._roots.usual
        values = {ref: np.asarray(make(usual[ref], at)) for at, ref in enumerate(self._floats)}
        return ValueTrial(values, RareInput(kind))

    def _drawn(self) -> Iterator[ValueTrial]:
        """Random integers: first small ones of both signs, then larger ones.

        A possible divisor is never 0.
        """
        for seed, most in enumerate((3, 20, 1000, LARGE_INTEGER)):
            random, values = np.random.default_rng(seed), {}
            for ref, (role, low, high) in self._integers.items():
                usual = self._roots.usual[ref]
                reach = most if role != "count" else min(most, 20)
                drawn = random.integers(
                    max(low, -reach), min(high, low * (low > 0) + reach) + 1, usual.shape
                )
                drawn = np.where(drawn == 0, 1, drawn) if role == "number" else drawn
                values[ref] = np.asarray(drawn).astype(usual.dtype)
            lone = next(iter(values)) if len(values) == 1 else None
            is_mask = all(domain.role == "mask" for domain in self._integers.values())
            description = RareInput("mask", lone) if is_mask else RareInput("sizes", lone, most)
            yield ValueTrial(values, description)
        for ref, domain in islice(self._integers.items(), 8):
            for value in (1, 0) if domain.role == "mask" else ():
                yield self.setting(ref, value)

    def _ends(self) -> Iterator[ValueTrial]:
        """Trials at both ends of a table or of a narrow type."""
        for ref, (role, low, high) in self._integers.items():
            for value in (0, low, high) if role != "mask" else ():
                if abs(value) < 2**31 - 1 and self._is_new((ref, float(value))):
                    yield self.setting(ref, value, is_everywhere=False)


def is_one_probe_enough(flows: Sequence[DataFlow], cones: Sequence[Cone]) -> bool:
    """Whether two cones that agree on random leaves without zeros agree everywhere.

    That is so if both are linear, or if both are the same single op.
    """
    ours, theirs = map(_nonlinear_part, flows, cones)
    return ours is not None and ours == theirs


def _nonlinear_part(flow: DataFlow, cone: Cone) -> Hashable:
    """A key for what is not linear in a cone.

    It is () if nothing is, the op's meaning if the cone is a single op, and else None.
    """
    ops = [op for op in cone.ops if not op.is_move and not isinstance(op.meaning, Concat | Pad)]
    is_linear = all(_is_linear(flow, op) for op in ops)
    # One number that is added may be an epsilon, which shows only on small data.
    if is_linear and not any(_adds_number(flow, op) for op in ops):
        return ()
    is_single = len(ops) == 1 and flow.data.issuperset(ops[0].operands)
    # A boolean result says too little about which operand went where.
    return (
        hashable(ops[0].meaning) if is_single and ops[0].results[0].fact.dtype != "bool" else None
    )


def _is_linear(flow: DataFlow, op: Step) -> bool:
    rounds = op.function == "div" and "int" in (op.results[0].fact.dtype or "")
    return (is_affine(flow, op) and not rounds) or op.meaning == Pointwise("add")


def _adds_number(flow: DataFlow, op: Step) -> bool:
    is_sum = op.function == "add"
    return is_sum and any(ref.fact.size == 1 and ref not in flow.data for ref in op.operands)
