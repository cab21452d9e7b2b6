"""Compares two models under one reading after another, until one gives a verdict.

A reading says how to treat loops, branches and sizes that depend on data: whether to run them on
probes, or to compare their ops one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from tracer.compare.details import SelectionCuts, UntestedNumber
from tracer.compare.pairing.sizing import TracePair
from tracer.compare.record import Comparison, Reason, Region
from tracer.compare.sizes.data_sizes import DataSizes
from tracer.compare.sizes.given import GivenSizes
from tracer.compare.steps.reading import ControlReading
from tracer.compare.thresholds import DATA_SIZES
from tracer.meanings.control import Choose, LoopEnd


class Readings(Struct):
    sized: TracePair
    is_proved: bool
    # It gives None if a size was given that the other model has no counterpart for.
    compared: Callable[[TracePair, ControlReading], Comparison | None]

    def decided(self) -> Comparison:
        """Sizes that depend on data are given numbers. If that decides nothing, they are run."""
        sizes = DataSizes((self.sized.before, self.sized.after))
        first = self._at_numbers(sizes) if sizes else None
        if first and first.verdict != "undecided":
            return first
        last = self._read(
            self.sized, ControlReading(runs_selections=bool(sizes) and not self.is_proved)
        )
        assert last is not None
        if sizes and last.verdict == "same" and not self.is_proved:
            _doubt_untested(last, sizes, range(DATA_SIZES[0] + 1))
        return first if first and last.verdict == "undecided" else last

    def _at_numbers(self, sizes: DataSizes) -> Comparison | None:
        given = sizes.least()
        first = self._at(given) if given else None
        if not given or not first or first.verdict != "same" or self.is_proved:
            return first
        cuts, tested = sizes.lone_cuts(), {given.size}
        for other in sizes.at_turning_points(given.size):
            if (second := self._at(other)) is None:
                continue
            if second.verdict == "different" and any(cuts):
                region = second.having("different")[0]
                region.reasons = [Reason("selection", SelectionCuts(*cuts))]
            if second.verdict != "same":
                return second
            first.sizes, tested = [*first.sizes, *second.sizes], tested | {other.size}
        _doubt_untested(first, sizes, tested)
        return first

    def _at(self, given: GivenSizes) -> Comparison | None:
        sized = replace(self.sized, before=given.traces[0], after=given.traces[1])
        found = self._read(sized, ControlReading(shaped=given.shaped, held=given.held))
        if found:
            given.add_to(found)
        return found

    def _read(self, sized: TracePair, reading: ControlReading) -> Comparison | None:
        """Loops of one format are compared op by op first, which places a fault inside them.

        Across formats their bodies seldom correspond, and it is better to run them. Branches are
        run first, and compared arm by arm if the probes leave one out.
        """
        is_across = sized.before.model.format != sized.after.model.format
        kinds = {type(op.meaning) for one in (sized.before, sized.after) for op in one.graph.steps}
        loops = (is_across and not self.is_proved, not is_across) if LoopEnd in kinds else (False,)
        first = None
        for one, other in product(dict.fromkeys(loops), (True, False)[: 1 + (Choose in kinds)]):
            found = self.compared(sized, replace(reading, runs_loops=one, runs_branches=other))
            if found and found.verdict != "undecided":
                return found
            first = first or found
        return first


def _doubt_untested(found: Comparison, sizes: DataSizes, tested: Collection[int]) -> None:
    """Adds a doubt if only one side cuts or tests a size, and no test was that long.

    The other cases that no test has become conditions.
    """
    found.conditions = [*found.conditions, *sizes.untested_cases()]
    cuts, turns = (
        sizes.lone_cuts(),
        [turn for turn in sizes.lone_turning_points() if turn not in tested],
    )
    if any(cut >= max(tested) for side in cuts for cut in side):
        reason = Reason("selection", SelectionCuts(*cuts))
    elif turns:
        reason = Reason("selection", UntestedNumber(turns[0]))
    else:
        return
    found.regions = [*found.regions, Region([], [], "undecided", [reason])]
