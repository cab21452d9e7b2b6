"""Checks whether faults cancel each other, by running both models whole with NumPy.

The walk compares one layer at a time. So it reports two faults where a converter rotated one
layer's results and undid that in the next layer's weights. Only a whole run shows that the outputs
agree. It uses a few ordinary inputs and small models only, so it can make such faults undecided and
never "same".
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.faults.influence import macs_of
from tracer.compare.probing.probed_model import ProbedModel
from tracer.compare.probing.probes import Probes
from tracer.compare.record import PortPair, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import probe_dtype
from tracer.compare.thresholds import TOLERANCE
from tracer.meanings.control import LoopEnd
from tracer.meanings.meaning import Array

_MOST_MACS = 1 << 29
_SCALES = (1, 1, 50, 0.02)  # the first run only shows how much the outputs vary
_UNSPECIFIC = frozenset({"values", "op", "added", "removed", "weight-shape"})
# The kinds of fault that a later fault can make up for.
_UNDOABLE = (
    _UNSPECIFIC
    | {"weights", "weight-order", "scale", "bias", "constant", "layout", "flatten-order"}
    | {"wiring", "operands", "window", "padding", "axis", "slice"}
)


def check_cancelling(
    ledger: Ledger, inputs: Sequence[PortPair], outputs: Sequence[PortPair]
) -> None:
    faults = ledger.faults
    # A lone fault that has no specific name may be several, which span more than one layer.
    kinds = _UNDOABLE if len(faults) > 1 else _UNSPECIFIC
    may_cancel = faults and all(one.kind in kinds and not one.rare for one in faults)
    if may_cancel and _outputs_agree(*ledger.flows, inputs, outputs):
        ledger.make_undecided(Reason("no-effect"))


def _outputs_agree(
    before: DataFlow, after: DataFlow, inputs: Sequence[PortPair], outputs: Sequence[PortPair]
) -> bool:
    """False also if that cannot be worked out, or if the outputs hardly vary."""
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
    refs = [ref for op in flow.ops for ref in (*op.results[:1], *op.operands)]
    if any(ref.fact.size is None for ref in refs) or flow.broken:
        return False
    elements = sum(ref.fact.size or 0 for op in flow.ops for ref in op.results[:1])
    return sum(map(macs_of, flow.ops)) + 16 * elements <= _MOST_MACS


def _outputs(
    before: DataFlow,
    after: DataFlow,
    inputs: Sequence[PortPair],
    outputs: Sequence[PortPair],
    probes: Probes,
    trial: int,
    scale: float,
) -> list[tuple[Array, Array]] | None:
    ours, theirs = ProbedModel(before, ()), ProbedModel(after, ())
    for seed, port in enumerate(inputs, trial * len(inputs)):
        assert port.before and port.after and port.arrangement
        array = probes.of_tensor(before, port.before, probe_dtype(port.before), seed)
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
