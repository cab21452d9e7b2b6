"""A second opinion on a difference: both small models, run whole on the same inputs.

A converter may undo in one layer what it did in another, further apart than a walk looks. These
inputs are ordinary ones, so they can make a fault undecided and never "same", and have no say on a
fault that shows only on rare values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.probing.probes import Probes
from tracer.compare.probing.side import Side
from tracer.compare.record import PortPair
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import held_dtype
from tracer.compare.thresholds import TOLERANCE
from tracer.meanings.control import LoopEnd
from tracer.meanings.meaning import Array

_MOST_MACS = 1 << 29
_SCALES = (1, 1, 50, 0.02)


def agree_end_to_end(
    before: DataFlow, after: DataFlow, inputs: Sequence[PortPair], outputs: Sequence[PortPair]
) -> bool:
    """False also if that cannot be told, or if the outputs hardly depend on the inputs."""
    if not all(port.arrangement for port in (*inputs, *outputs)) or not all(
        map(_is_small, (before, after))
    ):
        return False
    probes, firsts = Probes(), []
    for trial, scale in enumerate(_SCALES):
        pairs = _outputs(before, after, inputs, outputs, probes, trial, scale)
        if pairs is None:
            return False
        if not trial:
            firsts = [ours for ours, _ in pairs]
            continue
        for (ours, theirs), first in zip(pairs, firsts):
            with np.errstate(all="ignore"):
                if not abs(ours - theirs).max() < TOLERANCE * abs(ours - first).max():
                    return False
    return True


def _is_small(flow: DataFlow) -> bool:
    if any(type(op.meaning) is LoopEnd for op in flow.ops):  # only a whole loop has values
        return False
    facts = [[ref.fact for ref in (*op.results[:1], *op.operands)] for op in flow.ops]
    if any(fact.size is None for some in facts for fact in some) or flow.broken:
        return False
    costs = [op.meaning.macs(*some) for op, some in zip(flow.ops, facts) if op.results]
    work = sum(cost for cost in costs if isinstance(cost, int))
    return work + 16 * sum(some[0].size or 0 for some in facts if some) <= _MOST_MACS


def _outputs(
    before: DataFlow,
    after: DataFlow,
    inputs: Sequence[PortPair],
    outputs: Sequence[PortPair],
    probes: Probes,
    trial: int,
    scale: float,
) -> list[tuple[Array, Array]] | None:
    ours, theirs = Side(before, ()), Side(after, ())
    for seed, port in enumerate(inputs, trial * len(inputs)):
        assert port.before and port.after and port.arrangement
        array = probes.of_tensor(before, port.before, held_dtype(port.before), seed)
        if array is None:
            return None
        array = array * scale if array.dtype.kind == "f" else array
        ours.values[port.before], theirs.values[port.after] = array, port.arrangement.apply(array)
    pairs = []
    for port in outputs:
        assert port.before and port.after and port.arrangement
        left, right = (
            ours.value(before.graph.current(port.before)),
            theirs.value(after.graph.current(port.after)),
        )
        if left is None or right is None or not left.size:
            return None
        if {left.dtype.kind, right.dtype.kind} & {*"OSU"}:
            return None  # texts have no distance
        pairs.append((port.arrangement.apply(left).astype(float), right.astype(float)))
    return pairs
