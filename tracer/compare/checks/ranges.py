"""Checks after's quantised ranges, which probes are never clipped to.

How wide a range must be depends on data that we do not have. So a range is a fault only where no
data could fit it, and a doubt where no calibration gives it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tracer.compare.record import Match, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import Flow, Range
from tracer.compare.steps.layers import Layer, layer_of
from tracer.compare.steps.op_kinds import clamp_limits, is_affine
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

_LEAST_KEPT = 0.6  # of before's range; another calibration moves a range by less
_STEP = 1 / 200  # of a range: a little over one step of eight bits
_MOST_SYMMETRIC = 0.55  # the share below 0 of a range around 0, whose ends differ by a step
_MOST_SPARE = 0.25  # the share below 0 that is let pass where the model's other ranges have none
_LEAST_CHANNELS = 8  # of a layer, for it to be unheard of that none of them is ever negative
_MOST_SHIFT = 0.5  # of an ordinary element, for a change of bias to pass as a correction
_MOST_LOGIT_STEP = 8  # one code more then makes a probability 3,000 times as large
# Calibrators give a tensor that was always 0 a tiny range, or one with a scale of 1.
_TINY, _UNIT_WIDTHS = 1e-3, (254, 255, 65534, 65535)


def check_ranges(ledger: Ledger, matches: Sequence[Match]) -> None:
    before, after = ledger.flows
    ranged = [match for match in matches if match.after in after.ranges]
    habits = _Habits(before, after, ranged)
    for match in ranged:
        op = after.maker.get(match.after) or next(iter(after.users(match.after)), None)
        if op is None or op not in ledger.owner:
            continue
        if problem := _problem(before, after, match, habits):
            old, new = before.range_of(match.before), after.range_of(match.after)
            details = {"problem": problem, "before": old, "after": new}
            reason, piece = Reason("range", details, None, None, op.site), ledger.owner[op]
            (piece.faults if problem == "empty" else piece.doubts).append(reason)


def excuse_bias_correction(ledger: Ledger) -> None:
    """Some quantisers shift each bias a little, to offset what rounding does on their data."""
    before, after = ledger.flows
    faults = ledger.faults
    if (
        after.ranges
        and not before.ranges
        and len(faults) > 1
        and all(map(_is_slight_shift, faults))
    ):
        ledger.soften(Reason("rounding", {"biases": True}))


def _is_slight_shift(fault: Reason) -> bool:
    details = fault.details
    if fault.kind != "bias" or "typical" not in details:
        return False
    return bool(max(map(abs, details["shifts"])) <= _MOST_SHIFT * details["typical"])


class _Habits:
    """What the rest of a model shows of how it was calibrated."""

    def __init__(self, before: Flow, after: Flow, ranged: Sequence[Match]) -> None:
        # The operands of a concat, for one, share a range that must suit them all.
        self.uses = Counter([held for ref, held in after.ranges.items() if _is_own(after, ref)])
        self.starts_relus_at_zero = any(
            _is_rectified(before, match.before)
            and _share_below_zero(after.ranges[match.after]) < _STEP
            for match in ranged
        )


def _problem(before: Flow, after: Flow, match: Match, habits: _Habits) -> str | None:
    ref, new = match.before, after.range_of(match.after)
    assert new is not None
    if old := before.range_of(ref):
        kept = min(old[1], new[1]) - max(old[0], new[0])
        return "narrowed" if kept < _LEAST_KEPT * (old[1] - old[0]) else None
    if after.resolutions[match.after] > _MOST_LOGIT_STEP and _feeds_softmax(before, ref):
        return "coarse"
    below, width = _share_below_zero(new), new[1] - new[0]
    if width < _TINY or width in _UNIT_WIDTHS:
        return None
    is_rectified = _is_rectified(before, ref)
    if not is_rectified and not _is_probability(before, ref):
        return "rectifies" if below < _STEP and _is_hidden_and_signed(before, ref) else None
    if below > 1 - _STEP:
        return "empty"
    most = _MOST_SPARE if is_rectified and habits.starts_relus_at_zero else _MOST_SYMMETRIC
    return "wasted" if below > most and habits.uses[new] <= 1 else None


def _share_below_zero(held: Range) -> float:
    low, high = held
    return -low / (high - low) if high > low else 0


def _is_own(flow: Flow, ref: Ref) -> bool:
    """Whether a tensor's range is more than that of the one tensor which it is made from."""
    op = flow.maker.get(ref)
    sources = [one for one in op.operands if one in flow.data] if op else []
    return len(sources) != 1 or flow.ranges.get(sources[0]) != flow.ranges[ref]


def _is_rectified(flow: Flow, ref: Ref) -> bool:
    op = flow.maker.get(flow.root(ref))
    limits = clamp_limits(flow, op) if op else None
    return limits is not None and limits[0] >= 0


def _is_probability(flow: Flow, ref: Ref) -> bool:
    meaning = op.meaning if (op := flow.maker.get(flow.root(ref))) else None
    if isinstance(meaning, Softmax):
        return not meaning.log
    return getattr(meaning, "function", None) in ("sigmoid", "hard_sigmoid")


def _feeds_softmax(flow: Flow, ref: Ref) -> bool:
    return any(isinstance(op.meaning, Softmax) for op in flow.users(ref))


def _is_hidden_and_signed(flow: Flow, ref: Ref) -> bool:
    """Whether a layer with weights of both signs feeds another with no activation between.

    The last layer is left out: an image or a distance is all positive by training.
    """
    source = _source_layer(flow, ref)
    weights = source.known.array if source else None
    if source is None or weights is None or source.rows < _LEAST_CHANNELS:
        return False
    return (weights < 0).mean() > 0.3 and _feeds_layer(flow, ref)


def _source_layer(flow: Flow, ref: Ref) -> Layer | None:
    while op := flow.maker.get(ref):
        if not (op.is_move or is_affine(flow, op)):
            return layer_of(flow, op)
        ref = next(one for one in op.operands if one in flow.data)
    return None


def _feeds_layer(flow: Flow, ref: Ref) -> bool:
    refs = [ref]
    for one in refs:
        for op in flow.users(one):
            if layer_of(flow, op):
                return True
            is_sum = getattr(op.meaning, "function", None) == "add"
            if (op.is_move or is_sum or is_affine(flow, op)) and op.results[0] not in refs:
                refs += op.results
    return False
