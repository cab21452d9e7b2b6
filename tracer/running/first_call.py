"""The feeds for a first call, where a model keeps state that its runtime is not given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.record import Comparison
from tracer.compare.steps.variables import beam_inputs, variables
from tracer.meanings.meaning import Array
from tracer.steps.evaluator import Evaluator


def start_afresh(comparison: Comparison, feeds: Sequence[dict[str, Array]]) -> None:
    """An explicit cache gets the other model's initial state, and a mask the length to match."""
    traces = comparison.before, comparison.after
    shortened: dict[int, int] = {}  # a cache's length after the call as traced, and as it is run
    for side, trace in enumerate(traces):
        twins = {p.positions[side]: (p.after, p.before)[side] for p in comparison.inputs}
        for one in variables(trace):
            ref, initial = trace.main.inputs[one.place], one.state.initial
            if ref.value not in trace.options.variables:
                continue
            feeds[side].pop(ref.native.id, None)
            start = Evaluator(None, trace.graph.step_of).value(initial) if initial else None
            if start is None or ref.fact.size is None or one.left.fact.size is None:
                continue
            lengths = zip(start.shape, ref.fact.sizes, one.left.fact.sizes)
            shortened |= {
                last: last - read + first for first, read, last in lengths if first < read
            }
            twin = twins[one.place]
            if twin and (fed := feeds[1 - side].get(twin.native.id)) is not None:
                shape = fed.shape if fed.size == start.size else start.shape
                feeds[1 - side][twin.native.id] = start.reshape(shape).astype(fed.dtype)
        for place in beam_inputs(trace):
            order = feeds[side][name := trace.main.inputs[place].native.id]
            feeds[side][name] = np.arange(order.size, dtype=order.dtype)
    for given in feeds:
        for name, array in given.items():
            if array.ndim > 1 and array.dtype.kind != "f" and array.shape[-1] in shortened:
                given[name] = array[..., : shortened[array.shape[-1]]]
