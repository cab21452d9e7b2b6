"""Runs both models of a comparison on the same inputs, and measures how far their tensors part."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tracer.compare.measured import Measured, Measurement, NonFinite, Stop
from tracer.compare.record import Arrangement, Comparison
from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.frameworks.runtimes.job import Outcome
from tracer.ir.order import reach
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reshaping import Regrouping
from tracer.meanings.shape_only import ShapeOnly
from tracer.running import process
from tracer.running.distance import distance
from tracer.running.pair import Data, RunningPair
from tracer.running.places import addresses
from tracer.running.scales import TOLERANCES, as_reals, precisions, scale_of
from tracer.steps.record import Ref, Visit

_KEEP_NUMBERS = (Cast, Copy, Quantize, Dequantize, Regrouping)


class _Side:
    def __init__(self, name: str, trace: Trace) -> None:
        self.name, self.trace, self.runtime = name, trace, ""
        self.precisions = precisions(trace)
        # What is drawn at random differs from run to run, and says nothing.
        drawn = reach(filter(_is_random, trace.graph.maker), trace.graph.followers)
        self.addresses = {ref: key for ref, key in addresses(trace).items() if ref not in drawn}
        self.feeds: dict[str, Array] = {}
        self.exposed = self.untouched = Outcome()

    def run(self, matched: Collection[Ref], pair: RunningPair, side: int) -> None:
        # Every float is exposed, matched or not, since any may be the first NaN.
        wanted = [
            address
            for ref, address in self.addresses.items()
            if ref in matched or (ref.origin and "float" in (ref.fact.dtype or ""))
        ]
        sample = pair.first[0]
        self.feeds, self.runtime = sample.feeds[side], pair.runtimes[side]
        self.untouched, self.exposed = sample.outputs[side], pair.inner(side, sample, wanted)

    def native(self, ref: Ref) -> Ref:
        """The tensor that holds a ref's numbers, where an op goes on to round or regroup them."""
        while ref not in self.addresses:
            steps = [
                step
                for step in self.trace.graph.users(ref)
                if step.operands[0] is ref and isinstance(step.meaning, _KEEP_NUMBERS)
            ]
            if ref.value is not None or not steps:
                break
            ref = steps[0].results[0]
        return self._as_read(ref)

    def _as_read(self, ref: Ref) -> Ref:
        """A float that is only ever quantised counts as that: a range may do a ReLU's work."""
        steps = self.trace.graph.users(ref)
        if not steps or not all(isinstance(s.meaning, Quantize) for s in steps):
            return ref
        stored = steps[0].results[0]
        is_usable = ref is steps[0].operands[0] and stored in self.addresses
        return stored if is_usable and scale_of(stored, self.trace.graph) else ref

    def reals(self, ref: Ref, outcome: Outcome) -> Array | None:
        seen = outcome.tensors.get(self.addresses.get(ref, ""))
        if seen is None or seen.array is None:
            return None
        return as_reals(seen.array, scale_of(ref, self.trace.graph))

    def stops(self) -> list[Stop]:
        failure = self.untouched.failure or self.exposed.failure
        return [Stop(self.name, self.runtime, failure.kind, failure.message)] if failure else []


def _is_random(ref: Ref) -> bool:
    return bool(ref.step and isinstance(ref.step.meaning, ShapeOnly) and ref.step.meaning.random)


def measure(
    comparison: Comparison,
    data: Data,
    settings: process.Settings,
    tolerance: float | None,
    progress: Callable[[str], None] | None = None,
) -> Measurement:
    before, after = _Side("before", comparison.before), _Side("after", comparison.after)
    orders = {
        (before.native(m.before), after.native(m.after)): m.arrangement for m in comparison.matches
    }
    given = [port for port in comparison.outputs if not any(port.is_state)]
    ends = [(p.before, p.after, p.arrangement) for p in given if p.before and p.after]
    orders |= {(one, twin): order for one, twin, order in ends}
    pairs = [(one, twin, order) for (one, twin), order in orders.items()]
    matched = {ref for pair in orders for ref in pair}
    with RunningPair(comparison, data, settings, progress) as pair:
        list(pair.samples())
        before.run(matched, pair, 0)
        after.run(matched, pair, 1)

    inputs = {
        title(ref.native): before.feeds[ref.native.id].shape
        for ref in before.trace.main.inputs
        if ref.native.id in before.feeds
    }
    seed = settings.seed if pair.uses_seed else None
    result = Measurement((before.runtime, after.runtime), inputs, seed)
    result.stops = [*before.stops(), *after.stops()]
    result.tensors = list(_distances(before, after, pairs, tolerance, are_outputs=False))
    result.outputs = list(_distances(before, after, ends, tolerance, are_outputs=True))
    result.unmeasured = len([one for one, _, _ in ends if one.step]) - len(result.outputs)
    result.non_finite = [
        *_first_non_finite(before, after, {one.before: one.after for one in result.tensors}),
        *_first_non_finite(after, before, {one.after: one.before for one in result.tensors}),
    ]
    if first := result.first:
        sound = {ref for one in result.tensors if one.agrees for ref in (one.before, one.after)}
        since = _since(first.before, before, sound), _since(first.after, after, sound)
        result.suspects = _narrowed(*since, comparison)
    return result


def _distances(
    before: _Side,
    after: _Side,
    pairs: Iterable[tuple[Ref, Ref, Arrangement | None]],
    tolerance: float | None,
    *,
    are_outputs: bool,
) -> Iterator[Measured]:
    """For each pair that both runtimes showed."""
    for one, twin, order in pairs:
        first = before.reals(one, before.untouched if are_outputs else before.exposed)
        second = after.reals(twin, after.untouched if are_outputs else after.exposed)
        if first is None or second is None:
            continue
        found = (before.precisions.get(one), after.precisions.get(twin))
        precision = next((name for name in TOLERANCES if name in found), "float32")
        limit = TOLERANCES[precision] if tolerance is None else tolerance
        if order and first.size == second.size:
            first = _arranged(first, order).reshape(second.shape)
        yield distance(one, twin, first, second, precision, limit)


def _arranged(array: Array, order: Arrangement | None) -> Array:
    return order.apply(array) if order and array.size == math.prod(order.split) else array


def _first_non_finite(side: _Side, other: _Side, twins: Mapping[Ref, Ref]) -> list[NonFinite]:
    """An Inf that its twin has too is meant, as in an attention mask, and is passed over."""
    for ref in side.addresses:
        array = side.reals(ref, side.exposed)
        if array is None or array.dtype.kind not in "fc" or np.isfinite(array).all():
            continue
        twin = other.reals(twins[ref], other.exposed) if ref in twins else None
        nans, infinities = int(np.isnan(array).sum()), int(np.isinf(array).sum())
        if not nans and twin is not None and np.isinf(twin).sum() == infinities:
            continue
        peak = float(np.abs(twin).max()) if twin is not None and twin.size else math.nan
        what = "NaN" if nans else "Inf"
        return [
            NonFinite(side.name, ref, what, nans or infinities, peak if peak < math.inf else None)
        ]
    return []


def _narrowed(
    before: list[Visit], after: list[Visit], comparison: Comparison
) -> tuple[Sequence[Visit], Sequence[Visit]]:
    """Among the ops that no measurement tells apart, those of the first region in doubt."""
    for region in (*comparison.having("different"), *comparison.having("undecided")):
        doubted = {*region.before, *region.after}
        ours, theirs = ([one for one in side if one in doubted] for side in (before, after))
        if ours or theirs:
            return ours or before, theirs or after
    return before, after


def _since(last: Ref, side: _Side, sound: Collection[Ref]) -> list[Visit]:
    """The ops that lead to a tensor from those that agree with their twins."""
    found: set[Visit] = set()
    pending = [last]
    while pending:
        visit: Visit | None = pending.pop().visit
        if visit and visit.inputs and visit not in found:
            found.add(visit)
            pending += [ref for ref in visit.inputs if ref and ref.origin and ref not in sound]
    return [visit for visit in side.trace.visits() if visit in found]
