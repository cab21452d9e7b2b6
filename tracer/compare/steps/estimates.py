"""Estimates how large a model's values are on ordinary inputs, from one slab of each weight."""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot, inf, prod, sqrt

import numpy as np

from tracer import dims
from tracer.compare.steps.bounds import Bounds, extremes
from tracer.compare.steps.domains import Domain
from tracer.compare.steps.intervals import UNBOUNDED, Bound, pointwise, product
from tracer.compare.steps.layers import layer_of
from tracer.compare.steps.slabs import first_rows, slab_ranges
from tracer.compare.thresholds import MASKED_SCORE, ORDINARY_PEAK
from tracer.meanings.attention import Rotary
from tracer.meanings.reduce import Cumulative
from tracer.steps.record import Ref, Step

_HUGE = 1e100  # estimates stop here, so that they stay finite


class ValueEstimates(Bounds):
    """Likely bounds, where inputs are about as large as 1. What masks add is left out.

    The terms of a sum are taken to be independent. A step without a rule, such as a norm, is taken
    to give values of an ordinary size.
    """

    def _or_default(self, bound: Bound | None) -> Bound:
        bound = super()._or_default(bound)
        is_open = bound == UNBOUNDED
        return Bound(-ORDINARY_PEAK, ORDINARY_PEAK) if is_open else bound.clipped(-_HUGE, _HUGE)

    def held(self, ref: Ref) -> Bound:
        """A quantised range was measured on real data, so it replaces the estimate unless it spans
        a mask.
        """
        limits = self.flow.ranges.get(ref)
        return Bound(*limits) if limits and MASKED_SCORE < limits[0] < limits[1] else self[ref]

    def _input(self, domain: Domain) -> Bound:
        bound = super()._input(domain)
        return bound if bound.size < inf else Bound(0, ORDINARY_PEAK)

    def _constant(self, ref: Ref) -> Bound:
        array = first_rows(self.flow.constants, ref).array if ref.fact.size else None
        if array is None or array.dtype.kind != "f":
            return extremes(array)
        return extremes(np.where(array > MASKED_SCORE, array, 0))

    def _of_result(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        return given[0] if isinstance(op.meaning, Rotary) else super()._of_result(op, given)

    def _pointwise(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        made = super()._pointwise(op, given)
        if made and op.function in ("add", "sub") and self.flow.data.issuperset(op.operands):
            return _around(made, hypot(*[one.high - one.low for one in given]) / 2)
        return made

    def _reduced(self, op: Step, data: Bound) -> Bound | None:
        """Estimates a sum or a mean.

        A typical square is ORDINARY_PEAK ** 2 times below the largest.
        """
        function, width = op.function, data.high - data.low
        count = _count(op) if function in ("sum", "sum_square", "l1", "l2") else 1
        if function in ("sum_square", "l2", "var"):
            data, width = Bound(0, data.size**2), data.size**2
        elif function not in ("mean", "sum", "l1"):
            return None
        if data.low >= 0:
            data = Bound(data.low + width / ORDINARY_PEAK**2, data.low + width / 2)
        total = product(data, Bound(count, count))
        total = total if data.low >= 0 else _around(total, width / 2 * sqrt(count))
        return pointwise("sqrt", [total]) if function == "l2" else total

    def _summed_products(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        if (layer := layer_of(self.flow, op)) is None:
            size = prod([one.size for one in given]) * sqrt(_count(op)) / ORDINARY_PEAK
            size = max(size, min(one.size for one in given))
            return Bound(-size, size)
        slabs, data = layer.slabs(), self.held(layer.data)
        rows = slabs.read(*next(slab_ranges(layer.rows, layer.rows * layer.columns, slabs))).array
        if rows is None:
            return None
        rows = rows.astype(np.float32, copy=False)
        power = float(np.einsum("ij,ij->", rows, rows)) / len(rows)
        centre = float(rows.sum()) / len(rows) * (data.low + data.high) / 2
        spread = sqrt(power * (data.low**2 + data.high**2) / 2)
        return Bound(min(centre, 0) - spread, max(centre, 0) + spread)


def _around(bound: Bound, spread: float) -> Bound:
    centre = (bound.low + bound.high) / 2
    return Bound(centre - spread, centre + spread)


def _count(op: Step) -> float:
    """About how many terms each element of a sum has."""
    facts = [ref.fact for ref in (op.results[0], *op.operands)]
    if not all(fact.size for fact in facts):
        return 1
    made, read = (fact.size or 1 for fact in facts[:2])
    if isinstance(op.meaning, Cumulative):
        return (facts[0].sizes or (1,))[op.meaning.axis]
    return dims.greatest(op.meaning.macs(*facts) or read) / made
