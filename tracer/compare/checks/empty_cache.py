"""Checks that a proof also holds for an empty cache.

The proof uses the formulas of a symbolic trace, which takes every input size to be at least 1. So
it reads `max(past, 1)` as `past`. A trace with an empty cache shows whether that matters.
"""

from __future__ import annotations

from collections.abc import Mapping

from tracer import dims
from tracer.compare.pairing.sizing import Sizing, TracePair
from tracer.compare.sizes.links import cache_lengths
from tracer.engine.record import Trace
from tracer.facts.fact import Fact


def holds_for_empty_cache(sizing: Sizing, symbolic: TracePair) -> bool:
    """Also true if there is no cache, or if BEFORE cannot run with an empty one."""
    if not (caches := cache_lengths(sizing.unlinked.before, sizing.space.links)):
        return True
    empty = sizing.sizes | dict.fromkeys(caches, 0)
    # Some formulas, such as `past + seq > 1`, are only wrong for a single new token.
    single = {name: min(size, 1) for name, size in empty.items()}
    sized = sizing.at(single)
    if sized.before.errors:
        sized = sizing.at(empty)
    if sized.before.errors:
        return True
    pairs = (symbolic.before, sized.before), (symbolic.after, sized.after)
    return sized.both_run and all(_formulas_hold(*pair, sized.sizes) for pair in pairs)


def _formulas_hold(symbolic: Trace, sized: Trace, sizes: Mapping[str, int]) -> bool:
    """Whether the main graph's tensors have the shapes and contents that their formulas give."""
    return all(
        _fits(general.fact, real.fact, sizes)
        for ours, theirs in zip(symbolic.main.visits, sized.main.visits)
        for general, real in zip(ours.outputs, theirs.outputs)
        if general and real
    )


def _fits(general: Fact, real: Fact, sizes: Mapping[str, int]) -> bool:
    pairs = [*zip(general.shape or (), real.shape or ())]
    for formula, number in (*pairs, *zip(general.contents or (), real.contents or ())):
        if isinstance(formula, dims.Dim) and isinstance(number, int):
            try:
                if dims.evaluate(formula, sizes) != number:
                    return False
            except KeyError:  # it depends on data
                continue
            except ZeroDivisionError:
                return False
    return True
