"""Which other probes two cones need, once they agree on the first.

A trial gives values to some of the cones' roots, and the rest keep those that they have.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from types import UnionType

import numpy as np

from tracer.compare.pairing.identical import plain
from tracer.compare.probing.aims import AimedValue, Aims
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.roots import Roots
from tracer.compare.probing.side import Cone
from tracer.compare.record import RareInput
from tracer.compare.steps.domains import Domain
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.loops import WholeLoop
from tracer.compare.steps.marks import guards, settles_ties
from tracer.compare.steps.op_kinds import (
    function_of,
    is_affine,
    is_discrete,
    picks_extreme,
)
from tracer.compare.steps.unrounded import CLAMPS
from tracer.compare.thresholds import ATTENTION_SCALE, LARGE_INTEGER
from tracer.meanings.attention import Attention
from tracer.meanings.contract import Einsum, MatMul
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.reduce import Norm, Softmax
from tracer.steps.record import Ref, Step

_SCALES = (0.005, 2.0, 20.0)  # of an ordinary element
_CLAMP_SCALE = 2000.0
_MOST_TRIALS = 128  # of one sort
_DISCRETE_WORK = 1 << 22  # elements
_SPARE_WORK = 1 << 18  # for the trials that random probes probably stand in for


@dataclass(slots=True)
class ValueTrial:
    values: Mapping[Ref, Array]
    told: RareInput
    size: float = 0  # of the value that it is aimed at


def scales(ops: Sequence[Step], ahead: Sequence[Step]) -> list[tuple[float, int]]:
    """The scales at which two cones are probed again, each with a sign or with 0 for both."""
    found = list(_SCALES)
    if any(function_of(op) in CLAMPS for op in ops):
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
    sizes = [1 << 20 if type(op.meaning) is WholeLoop else op.results[0].fact.size for op in ops]
    return sum((size or 0) + 1000 for size in sizes) or 1


class RareTrials:
    """Trials on the values that random numbers miss.

    `domains` has the roots that can be set: the valid integers for each, or None for a float.
    """

    def __init__(self, roots: Roots, domains: Mapping[Ref, Domain | None], probes: Probes) -> None:
        self._roots, self._domains, self._probes = roots, domains, probes
        self._floats = [ref for ref, domain in domains.items() if domain is None]
        self._integers = {ref: domain for ref, domain in domains.items() if domain}
        self._seen: set[Hashable] = set()

    def all(
        self, aims: Aims, flows: Sequence[DataFlow], cones: Sequence[Cone], is_half: bool
    ) -> Iterator[ValueTrial]:
        ops = [*self._roots.ops, *cones[0].ops, *cones[1].ops]
        targets, kinds = aims.targets(is_half, bool(guards(ops))), aims.kinds()
        needed = [target for target in targets if target.is_needed]
        yield from islice(self.aimed(aims, needed), _MOST_TRIALS)
        if "pole" in kinds or guards(ops):
            yield from self._filled(0)
        if any(settles_ties(flow, op) for flow, cone in zip(flows, cones) for op in cone.ops):
            yield from self._ties()
        if kinds & {"jump", "clamp"} and any(isinstance(op.meaning, Norm) for op in ops):
            yield self._floats_as("peaks", self._peaks)
        yield from self._drawn() if self._integers else ()
        rest = chain(self._ends(), self.aimed(aims, targets[len(needed) :]))
        yield from islice(rest, min(_SPARE_WORK // work_of(ops), _MOST_TRIALS))

    def has_met(self, target: AimedValue) -> bool:
        """False if the trials ran out before it."""
        return target[:3] in self._seen

    def not_finite(self) -> Iterator[list[ValueTrial]]:
        for ref in self._floats[:4]:
            yield [self.setting(ref, value, False) for value in (np.nan, np.inf, -np.inf)]

    def widened(self, trial: ValueTrial, parts: Callable[[ValueTrial], bool]) -> RareInput:
        """A position at which two cones part may be the first of all that follow."""
        told = trial.told
        if told.kind != "position" or told.tensor is None or not told.value:
            return told
        later = [told.value + 1, 2 * told.value + 1]
        trials = [self.setting(told.tensor, at, False) for at in (told.value - 1, *later)]
        is_first = [*map(parts, trials)] == [False, True, True]
        return RareInput("onward", told.tensor, told.value) if is_first else told

    def setting(self, ref: Ref, value: float | Array, is_everywhere: bool = True) -> ValueTrial:
        """One root at a value, in all its elements or in about half. NaN in an array sets none."""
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

    def aimed(self, aims: Aims, targets: Sequence[AimedValue]) -> Iterator[ValueTrial]:
        hits: dict[Ref, list[Array]] = {}
        for target in targets[: 4 * _MOST_TRIALS]:
            if not self._is_new(target[:3]) or (found := aims.root_value(target)) is None:
                continue
            ref, value = found
            if ref not in self._domains or not self._is_new((ref, value.tobytes())):
                continue
            trial = self.setting(ref, value)
            trial.size = abs(target.value)
            if self._domains[ref] and not value.ndim and not self._is_new((ref, trial.told.value)):
                continue
            yield trial
            # What is relative, like a position, or is searched for shows only beside other values.
            if target.is_jump or target.is_suspect or self._domains[ref]:
                yield ValueTrial(self.setting(ref, value, False).values, trial.told, trial.size)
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
        """All floats at one value."""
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
        """A norm's result is largest where one element outweighs all the others."""
        noise = self._probes.normal(usual.shape, seed + 11)
        return np.asarray(np.sign(usual) * np.minimum(1e-3 / noise**2, 50), usual.dtype)

    def _floats_as(self, kind: str, make: Callable[[Array, int], Array]) -> ValueTrial:
        usual = self._roots.usual
        values = {ref: np.asarray(make(usual[ref], at)) for at, ref in enumerate(self._floats)}
        return ValueTrial(values, RareInput(kind))

    def _drawn(self) -> Iterator[ValueTrial]:
        """Small integers of both signs but without 0, which may be a divisor; then larger ones."""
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
            told = RareInput("mask", lone) if is_mask else RareInput("sizes", lone, most)
            yield ValueTrial(values, told)
        for ref, domain in islice(self._integers.items(), 8):
            for value in (1, 0) if domain.role == "mask" else ():
                yield self.setting(ref, value)

    def _ends(self) -> Iterator[ValueTrial]:
        """Both ends of a table or of a narrow type."""
        for ref, (role, low, high) in self._integers.items():
            for value in (0, low, high) if role != "mask" else ():
                if abs(value) < 2**31 - 1 and self._is_new((ref, float(value))):
                    yield self.setting(ref, value, is_everywhere=False)


def is_settled_by_one_probe(flows: Sequence[DataFlow], cones: Sequence[Cone]) -> bool:
    """Linear cones, or one and the same op, agree everywhere if they do on dense random leaves."""
    ours, theirs = map(_curve, flows, cones)
    return ours is not None and ours == theirs


def _curve(flow: DataFlow, cone: Cone) -> Hashable:
    """All that is not linear in a cone: nothing, or one op on data; None if it is more."""
    ops = [op for op in cone.ops if not op.is_move and not isinstance(op.meaning, Concat | Pad)]
    is_linear = all(_is_linear(flow, op) for op in ops)
    # One number that is added may be an epsilon, which shows only on small data.
    if is_linear and not any(_adds_number(flow, op) for op in ops):
        return ()
    is_single = len(ops) == 1 and flow.data.issuperset(ops[0].operands)
    # Flags tell too little of which operand went where.
    return plain(ops[0].meaning) if is_single and ops[0].results[0].fact.dtype != "bool" else None


def _is_linear(flow: DataFlow, op: Step) -> bool:
    rounds = function_of(op) == "div" and "int" in (op.results[0].fact.dtype or "")
    return (is_affine(flow, op) and not rounds) or op.meaning == Pointwise("add")


def _adds_number(flow: DataFlow, op: Step) -> bool:
    is_sum = function_of(op) == "add"
    return is_sum and any(ref.fact.size == 1 and ref not in flow.data for ref in op.operands)
