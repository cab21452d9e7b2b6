"""Tests the unproved steps at more sizes, and finds the size from which the models differ.

A size threshold is a number that a step holds a size against, such as the length of a window.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tracer import dims
from tracer.compare.checks.size_trials import SizeTrial, SizeTrials
from tracer.compare.conditions import RefusedSizes, UntestedSizes, condition_kind
from tracer.compare.details import ChangedThreshold, UntestedThreshold
from tracer.compare.pairing.sizing import Sizing, TracePair, same_op
from tracer.compare.proof.unproved_parts import UnprovedPart, UnprovedParts
from tracer.compare.record import Comparison, FailingSizes, Onset, Reason, Region
from tracer.compare.sizes.links import is_sum
from tracer.compare.sizes.size_thresholds import TABLE_KINDS, SizeThreshold
from tracer.compare.sizes.space import SymbolSizes
from tracer.compare.thresholds import PAST_AN_EDGE
from tracer.meanings.slicing import Slice
from tracer.steps.record import Step, Visit

# Compares at some sizes. The dict has the layers to skip, and whether a like one is tested.
Compare: TypeAlias = Callable[[TracePair, dict[Step, bool]], Comparison]

_NEAR = 2  # from a threshold to the size at which it shows, as tests and counts are off by one
_MOST_PROBED = 20  # sizes, in the search for the one from which the models differ
# Kinds of fault that a threshold explains better. At numbers, a mask made from sizes is a constant.
_VAGUE = frozenset(
    {"values", "constant", "op", "added", "removed", "bias", "scale", "slice", "activation"}
    | {"wiring", "output-shape"}
)


class OtherSizes:
    def __init__(self, sizing: Sizing, remainder: UnprovedParts, compare: Compare) -> None:
        self._sizing, self._remainder, self._compare = sizing, remainder, compare
        self._trials = SizeTrials(sizing, remainder)

    def checked(self, first: Comparison) -> Comparison:
        """The first comparison with what other sizes add to it, or one that found more."""
        if first.verdict == "different":
            self._explain_first(first)
            return first
        found, done = first, [self._sizing.sizes]
        # What is discarded at the first sizes may be kept at others.
        doubts = {reason.kind for region in first.regions for reason in region.reasons}
        plain = self._trials.plain() if doubts <= {"discarded"} else ()
        for trial in (*self._trials.at_thresholds(), *plain):
            if trial.sizes in done and not trial.thresholds:
                continue
            done.append(trial.sizes)
            sized = self._sizing.at(trial.sizes)
            if sized.before.errors:
                continue
            stated = self._sizing.reported(trial.sizes)
            if sized.after.errors and not trial.thresholds:
                first.conditions = [*first.conditions, RefusedSizes(stated)]
                continue
            other = self._compare(sized, self._skipped(trial.parts))
            if other.verdict == "different":
                self._explain(other, trial)
                return other
            _add_to(first, other, stated)
            if other.verdict == "undecided" and found.verdict == "same":
                found = other
        if any(threshold.kind == "hidden" for threshold in self._remainder.thresholds):
            first.conditions = [*first.conditions, "hidden-threshold"]
        for sizes in self._trials.too_large[:1]:
            first.conditions = [*first.conditions, UntestedSizes(self._sizing.reported(sizes))]
        for threshold, sizes in self._trials.untested[:1] if found.verdict == "same" else ():
            self._doubt(found, threshold, sizes)
        return found

    def _skipped(self, parts: Sequence[UnprovedPart]) -> dict[Step, bool]:
        tested, forms = {*parts}, {part.form for part in parts}
        left = [part for part in self._remainder.parts if part not in tested]
        return {part.layer: part.form in forms for part in left if part.layer}

    def _explain_first(self, found: Comparison) -> None:
        """A short window already shows at the first sizes. Its onset is still worth finding."""
        if (trial := self._trials.past_short_threshold()) and self._differs(trial, trial.sizes):
            self._explain_onset(found, trial)

    def _differs(self, trial: SizeTrial, sizes: SymbolSizes) -> bool:
        sized, skipped = self._sizing.at(sizes), self._skipped(trial.parts)
        return not sized.before.errors and self._compare(sized, skipped).verdict == "different"

    def _explain(self, found: Comparison, trial: SizeTrial) -> None:
        """Adds to the first fault the sizes at which it shows."""
        if not self._explain_onset(found, trial):
            reason, stated = found.having("different")[0].reasons[0], self._sizing.reported
            reason.sizes = FailingSizes(stated(trial.sizes), stated(self._sizing.sizes))
            self._name_threshold(found, trial, () if trial.grown else trial.thresholds)
        # All of it agreed at the first sizes, so a vague second fault follows from the first.
        first, *others = found.having("different")
        first.reasons = [first.reasons[0], *_specific(first.reasons[1:])]
        for region in others:
            if not _specific(region.reasons):
                region.status, region.reasons = "undecided", [Reason("follows")]

    def _explain_onset(self, found: Comparison, trial: SizeTrial) -> bool:
        name = trial.grown
        if name is None or (onset := self._onset(trial, name)) is None:
            return False
        gaps = {
            threshold: abs((self._trials.crossing(threshold, name) or 0) - onset)
            for threshold in trial.thresholds
        }
        near = sorted(trial.thresholds, key=gaps.__getitem__)
        is_total = is_sum(size := near[0].size)
        reason = found.having("different")[0].reasons[0]
        if is_total:
            reason.sizes = Onset(str(size), dims.evaluate(size, trial.sizes | {name: onset}), True)
        else:
            reason.sizes = Onset(name, onset, self._trials.roles[name] == "tokens")
        lone = [threshold for threshold in near if any(threshold in side for side in trial.lone)]
        is_met = bool(lone) and gaps[lone[0]] <= _NEAR + onset * PAST_AN_EDGE
        firsts = {e for s in self._remainder.steps for e in s if s[e] in self._remainder.firsts}
        tables = [
            threshold for threshold in near if threshold.kind in TABLE_KINDS and threshold in firsts
        ]
        self._name_threshold(found, trial, lone if is_met else tables)
        if reason.kind in _VAGUE - {"slice", "output-shape"}:
            reason.kind, reason.detail = "length", None
        return True

    def _onset(self, trial: SizeTrial, name: str) -> int | None:
        """The least size at which the models differ, if they agree just below it.

        It is a bisection that first tries the sizes beside the thresholds.
        """
        space, good, bad = self._trials.space, 0, trial.sizes[name]
        crossings = [self._trials.crossing(threshold, name) for threshold in trial.thresholds]
        likely = sorted({1, *[n + step for n in crossings if n for step in (-1, 0, 1)]})
        for _ in range(_MOST_PROBED):
            inside = [size for size in likely if good < size < bad]
            wish = inside[len(inside) // 2] if inside else (good + bad + 1) // 2
            likely = [size for size in likely if size != wish]
            ways = (space.next_size(trial.sizes, name, wish - (step < 0), step) for step in (1, -1))
            size = next((size for size in ways if size and good < size < bad), None)
            if size is None and not inside:
                return bad if good else None
            if size:
                is_bad = self._differs(trial, trial.sizes | {name: size})
                good, bad = (good, size) if is_bad else (size, bad)
        return None

    def _name_threshold(
        self, found: Comparison, trial: SizeTrial, thresholds: Sequence[SizeThreshold]
    ) -> None:
        """Blames the op that has the first threshold, and the other side's nearest like it."""
        region, steps = found.having("different")[0], self._remainder.steps
        reason = region.reasons[0]
        if not (thresholds := [one for one in thresholds if one.kind != "hidden"]):
            return
        like = [threshold for threshold in thresholds if threshold.size == thresholds[0].size]
        held = trial.lone if any(like[0] in side for side in trial.lone) else steps
        own = [next((threshold for threshold in like if threshold in side), None) for side in held]
        ours, theirs = (self._visit(found, side, threshold) for side, threshold in enumerate(own))
        region.before = [*dict.fromkeys(filter(None, [*region.before, ours]))]
        region.after = [*dict.fromkeys(filter(None, [*region.after, theirs]))]
        if reason.kind in _VAGUE:
            is_cut = all(isinstance(one[e].meaning, Slice) for one, e in zip(steps, own) if e)
            reason.kind = "slice" if is_cut and like[0].kind == "bound" else "length"
            threshold = own[1] or own[0] or like[0]
            reason.detail = ChangedThreshold(
                threshold.kind, threshold.size, *map(_stated_number, own)
            )
            reason.before, reason.after = ours or reason.before, theirs or reason.after

    def _doubt(self, found: Comparison, threshold: SizeThreshold, sizes: SymbolSizes) -> None:
        ours, theirs = (self._visit(found, side, threshold) for side in (0, 1))
        untested = UntestedThreshold(threshold.size, threshold.number, self._sizing.reported(sizes))
        reason = Reason("too-long", untested, ours, theirs)
        region = next((r for r in found.regions if ours in r.before or theirs in r.after), None)
        if region is None:
            region = Region([ours] if ours else [], [theirs] if theirs else [])
            found.regions = [*found.regions, region]
        region.status, region.reasons, region.is_proved = "undecided", [reason], False

    def _visit(self, found: Comparison, side: int, threshold: SizeThreshold | None) -> Visit | None:
        step = self._remainder.steps[side].get(threshold) if threshold else None
        return same_op((found.before, found.after)[side], step.site) if step else None


def _stated_number(threshold: SizeThreshold | None) -> int | None:
    """The number as the model has it. The threshold of a chunk lies at twice its length."""
    if threshold is None:
        return None
    return (threshold.number + 1) // 2 if threshold.kind == "chunk" else threshold.number


def _specific(reasons: Sequence[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason.kind not in _VAGUE]


def _add_to(first: Comparison, other: Comparison, sizes: SymbolSizes) -> None:
    kinds = {*map(condition_kind, first.conditions)}
    added = [one for one in other.conditions if condition_kind(one) not in kinds]
    first.conditions = [*first.conditions, *added]
    first.sizes = first.sizes if sizes in first.sizes else [*first.sizes, sizes]
