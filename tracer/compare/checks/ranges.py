"""Checks AFTER's quantised ranges. Probes are never clipped to them, so they miss these faults.

How wide a range must be depends on real data. So a range is a fault only if the bounds show that no
data could fit it, and a doubt if no calibration would give it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isfinite

from tracer.compare import thresholds
from tracer.compare.conditions import QuantisedActivations
from tracer.compare.details import BadRange, ChangedElement, RangeProblem
from tracer.compare.faults.scaling import is_slight_shift
from tracer.compare.record import Match, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.bounds import Bounds, only_picks
from tracer.compare.steps.estimates import ValueEstimates
from tracer.compare.steps.flow import DataFlow, ValueRange
from tracer.compare.steps.intervals import UNBOUNDED, Bound
from tracer.compare.steps.layers import Layer, layer_of
from tracer.compare.steps.op_kinds import clamp_limits, is_activation, is_affine
from tracer.ir.dtypes import FLOATS
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import Softmax
from tracer.steps.graph import Rounding
from tracer.steps.record import Ref, Step

# onnxruntime gives a tensor that was always 0 a scale of 1.
_UNIT_WIDTHS = (254, 255, 65534, 65535)
_MOST_FOLLOWED = 32  # tensors that one is moved into, or made from
_FAULTS = frozenset({"scale", "empty", "wiped", "shared", "saturated"})


def check_ranges(ledger: Ledger, matches: Sequence[Match]) -> None:
    before, after = ledger.flows
    olds = {one[2:] for _, one in _codings(before)} | {one.dtype for _, one in _codings(before)}
    news = [
        (ref, one)
        for ref, one in _codings(after)
        if (one[2:] if one.limits else one.dtype) not in olds
    ]
    if not news:
        return
    ledger.conditions += [QuantisedActivations(one.dtype) for _, one in news]
    checker, seen = _RangeChecker(before, after, matches), set()
    clipping: tuple[Ref, Reason] | None = None
    for ref, coding in news:
        if coding.limits is None or (ref, coding[2:]) in seen:
            continue
        seen.add((ref, coding[2:]))
        if (found := checker.problem(ref, coding)) is None:
            continue
        problem, reason = found.problem, Reason("range", found, after=coding.site)
        if problem == "clips":
            clipping = clipping or (ref, reason)
        if problem == "wiped" and clipping:  # an earlier range made its values so small
            ref, reason = clipping
        if problem in _FAULTS:
            ledger.report(reason, ref, explains=problem == "scale")
            return  # the bounds that follow are no longer those of the calibration
        ledger.report(reason, ref, is_sure=False)


def _codings(flow: DataFlow) -> Iterator[tuple[Ref, Rounding]]:
    """Each tensor that is quantised to integers, in running order."""
    roundings = flow.graph.roundings
    for ref in (*flow.inputs, *flow.maker) if roundings else ():
        yield from ((ref, one) for one in roundings.get(ref, ()) if one.dtype not in FLOATS)


def allow_bias_correction(ledger: Ledger) -> None:
    """Some quantisers shift each bias a little, to offset the rounding of the weights.

    Such shifts are a doubt, or nothing if the next rounding hides them. A shift that shows only
    behind an op such as abs has the kind "values".
    """
    before, after = ledger.flows
    if before.ranges or not after.ranges:
        return
    if ledger.faults and all(map(_is_faint_shift, ledger.faults)):
        ledger.make_undecided(Reason("rounding", "biases"))
    named = [fault for fault in ledger.faults if fault.kind != "values"]
    if len(named) > 1 and all(is_slight_shift(one, thresholds.MOST_SHIFT) for one in named):
        is_lost = len(named) == len(ledger.faults)
        if not is_lost or not all(is_slight_shift(one, thresholds.LOST_SHIFT) for one in named):
            ledger.make_undecided(Reason("rounding", "biases"))
    for entry in ledger.entries:
        entry.faults[:] = [f for f in entry.faults if not is_slight_shift(f, thresholds.LOST_SHIFT)]


def _is_faint_shift(fault: Reason) -> bool:
    """Whether most of a bias moved, by so little that only data of an unusual scale shows it."""
    found, is_scale = fault.detail, fault.rare and fault.rare.kind == "scale"
    if not (isinstance(found, ChangedElement) and is_scale and fault.after):
        return False
    is_sum = all(step.function == "add" for step in fault.after.steps)
    return is_sum and 2 * found.changed > found.total > 1


class _RangeChecker:
    def __init__(self, before: DataFlow, after: DataFlow, matches: Sequence[Match]) -> None:
        self.before, self.after = before, after
        self.partners = {match.after: match.before for match in matches}
        self.old_bounds, self.bounds, self.usual = (
            Bounds(before),
            Bounds(after),
            ValueEstimates(after),
        )
        # The operands of a concat, for one, share a range that must suit them all.
        self.uses = Counter([held for ref, held in after.ranges.items() if _is_own(after, ref)])
        self.starts_relus_at_zero = any(
            _is_rectified(before, self.partners.get(ref))
            and _share_below_zero(held) < thresholds.ONE_STEP
            for ref, held in after.ranges.items()
        )

    def problem(self, ref: Ref, coding: Rounding) -> BadRange | None:
        assert coding.limits
        limits, step, partner = coding.limits, coding.resolution, self.partners.get(ref)
        old = self.before.range_of(partner) if partner else None
        bound = self.bounds[ref].clipped(*self.old_bounds[partner] if partner else UNBOUNDED)
        held = self.after.range_of(ref) or limits
        problem: RangeProblem | None
        if not step or not isfinite(step):
            problem = "scale" if bound.size else None
        elif _is_tiny(limits) or (_looks_unused(limits) and _is_rectified(self.before, partner)):
            problem = self._by_size(ref, Bound(*limits), step)
        elif part := self._wiped(ref, bound, abs(step)):
            problem, bound = part
        elif min(bound.high, limits[1]) - max(bound.low, limits[0]) < step < bound.high - bound.low:
            problem = "empty" if not _looks_unused(limits) else None
        elif old:
            kept = min(old[1], held[1]) - max(old[0], held[0])
            problem = "narrowed" if kept < thresholds.LEAST_KEPT * (old[1] - old[0]) else None
        elif problem := self._by_size(ref, Bound(*limits), step):
            bound = self.usual[ref]
        else:
            problem = self._by_sign(partner, held, bound) if partner else None
            # A clamp on codes keeps the range of what it clamps, as PyTorch's quantiser has it.
            if problem == "wasted" and ref in self.after.ranges and not _is_own(self.after, ref):
                problem = None
        return BadRange(problem, old, limits, step, bound) if problem else None

    def _wiped(self, ref: Ref, bound: Bound, step: float) -> tuple[RangeProblem, Bound] | None:
        """Finds a tensor, or a part of a concatenation, that has too few steps of its range."""
        flow = self.after
        parts = [*_parts(flow, ref)]
        is_part = len(parts) > 1 or _is_joined(flow, ref)
        for part in parts:
            own = self.bounds[part] if len(parts) > 1 else bound
            steps = own.size / step
            if own.low == own.high or steps >= thresholds.FEWEST_STEPS_HELD or _is_flag(flow, part):
                continue
            is_seen = _is_output(flow, ref) or _is_probability(flow, part)
            if is_part and (is_seen or steps < 1):
                return "shared" if is_seen else "faint", own
            if not is_part and (is_seen or steps < 0.5):
                return "wiped", own
        return None

    def _by_size(self, ref: Ref, limits: Bound, step: float) -> RangeProblem | None:
        """Checks a range by how large the values are on ordinary inputs."""
        flow = self.after
        is_coarse = step > thresholds.MOST_LOGIT_STEP and _feeds_curve(flow, ref)
        if not is_coarse and _source_layer(flow, ref, partial(is_activation, flow)) is None:
            return None
        size = self.usual[ref].size
        if is_coarse:
            return "saturated" if size < step / 2 else "coarse"
        if size < step / 2 and not _looks_unused(limits):
            return "faint"
        return "clips" if size > thresholds.MOST_CLIPPED * limits.size else None

    def _by_sign(self, ref: Ref, limits: ValueRange, bound: Bound) -> RangeProblem | None:
        """Checks a range by how much of it lies below 0.

        `ref` is BEFORE's tensor, since AFTER may have left its Relu to the range.
        """
        before, below = self.before, _share_below_zero(limits)
        if _looks_unused(limits):
            return None
        if bound.low < 0:
            starts_at_zero = below < thresholds.ONE_STEP
            return "rectifies" if starts_at_zero and _is_hidden_and_signed(before, ref) else None
        is_unlike = self.starts_relus_at_zero and _is_rectified(before, ref)
        most = thresholds.MOST_SPARE if is_unlike else thresholds.MOST_SYMMETRIC
        return "wasted" if below > most and self.uses[limits] <= 1 else None


def _is_tiny(limits: ValueRange) -> bool:
    return limits[1] - limits[0] < thresholds.TINY_RANGE


def _looks_unused(limits: ValueRange) -> bool:
    """Whether it is the range that calibration gives a tensor that was always 0."""
    return _is_tiny(limits) or limits[1] - limits[0] in _UNIT_WIDTHS


def _share_below_zero(held: ValueRange) -> float:
    low, high = held
    return -low / (high - low) if high > low else 0


def _is_own(flow: DataFlow, ref: Ref) -> bool:
    """False if a tensor only inherits its range from the one tensor that it is made from."""
    op = flow.maker.get(ref)
    sources = [one for one in op.operands if one in flow.data] if op else []
    return len(sources) != 1 or flow.ranges.get(sources[0]) != flow.ranges[ref]


def _is_rectified(flow: DataFlow, ref: Ref | None) -> bool:
    op = flow.maker.get(flow.root(ref)) if ref else None
    limits = clamp_limits(flow, op) if op else None
    return limits is not None and limits[0] >= 0


def _is_probability(flow: DataFlow, ref: Ref) -> bool:
    op = flow.maker.get(flow.root(ref))
    if op and isinstance(op.meaning, Softmax):
        return not op.meaning.log
    return op is not None and op.function in ("sigmoid", "hard_sigmoid")


def _is_flag(flow: DataFlow, ref: Ref) -> bool:
    """Whether it is made from integers or booleans, which a step of 1 holds exactly."""
    op = flow.maker.get(flow.root(ref))
    return op is not None and any(
        one.fact.dtype in ("bool", "int32", "int64") for one in op.operands[:1]
    )


def _parts(flow: DataFlow, ref: Ref) -> Iterator[Ref]:
    """The tensors that one is concatenated from, back to those that are quantised as coarsely."""
    refs, step = {ref: None}, flow.resolutions.get(ref, 0)
    pending = [ref]
    for one in pending:
        op = flow.maker.get(flow.root(one))
        is_own = one is ref or flow.resolutions.get(one, 0) < step
        if op and isinstance(op.meaning, Concat):
            pending += [r for r in op.operands if is_own and r in flow.data and r not in refs]
            refs.update(dict.fromkeys(op.operands))
        else:
            yield one


def _moved(flow: DataFlow, ref: Ref) -> list[Ref]:
    """A tensor, and those that its elements are moved into."""
    refs = {ref: None}
    pending = [ref]
    for one in pending:
        for op in flow.users(one):
            if only_picks(op) and op.results[0] not in refs and len(refs) < _MOST_FOLLOWED:
                refs[op.results[0]] = None
                pending.append(op.results[0])
    return pending


def _is_joined(flow: DataFlow, ref: Ref) -> bool:
    return any(isinstance(flow.maker[one].meaning, Concat) for one in _moved(flow, ref)[1:])


def _is_output(flow: DataFlow, ref: Ref) -> bool:
    return not {*flow.outputs}.isdisjoint(_moved(flow, ref))


def _feeds_curve(flow: DataFlow, ref: Ref) -> bool:
    """Whether a softmax, a tanh or a sigmoid reads it. These vary only within a few units."""
    return any(
        isinstance(op.meaning, Softmax) or op.function in ("tanh", "sigmoid")
        for op in flow.users(ref)
    )


def _is_hidden_and_signed(flow: DataFlow, ref: Ref) -> bool:
    """Whether a layer with weights of both signs feeds another, with no Relu between them.

    The last layer is left out, since it may be trained to give only positive numbers.
    """
    source = _source_layer(flow, ref, lambda op: op.function == "tanh")
    weights = source.known.array if source else None
    if source is None or weights is None or source.rows < thresholds.LEAST_CHANNELS:
        return False
    return (weights < 0).mean() > thresholds.LEAST_NEGATIVE and _feeds_layer(flow, ref)


def _source_layer(flow: DataFlow, ref: Ref, passes: Callable[[Step], bool]) -> Layer | None:
    """The layer ahead of a tensor, past moves, scales, shifts and the ops that it `passes`."""
    for _ in range(_MOST_FOLLOWED):
        if (op := flow.maker.get(ref)) is None:
            break
        if not (op.is_move or is_affine(flow, op) or passes(op)):
            return layer_of(flow, op)
        ref = next(one for one in op.operands if one in flow.data)
    return None


def _feeds_layer(flow: DataFlow, ref: Ref) -> bool:
    refs = [ref]
    for one in refs:
        for op in flow.users(one):
            if layer_of(flow, op):
                return True
            is_sum = op.function == "add"
            if (op.is_move or is_sum or is_affine(flow, op)) and op.results[0] not in refs:
                refs += op.results
    return False
