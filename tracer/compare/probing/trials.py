"""Which other probes two cones need, once they agree on the first."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from tracer.compare.pairing.identical import plain
from tracer.compare.probing.side import Cone
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.op_kinds import CLAMPS, is_affine, is_discrete, picks_extreme
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat, Pad
from tracer.steps.record import Step

_SCALES = (0.005, 2.0, 20.0)  # of an ordinary element
_CLAMP_SCALE = 2000.0
_MOST_TRIALS = 128
_DISCRETE_WORK = 1 << 22  # elements


def trials(ops: Sequence[Step]) -> list[tuple[float, int]]:
    """The scales at which two cones are probed again, each with a sign or with 0 for both."""
    scales = list(_SCALES)
    if any(getattr(op.meaning, "function", "") in CLAMPS for op in ops):
        scales.append(_CLAMP_SCALE)
    sizes = [op.results[0].fact.size or 0 for op in ops]
    if any(map(is_discrete, ops)):
        # An index or a flag changes only now and then when what it is made from does.
        count = min(_MOST_TRIALS, _DISCRETE_WORK // (sum(sizes) + 1000 * len(sizes)))
        scales += np.geomspace(0.02, 10, count).tolist()
    elif max(sizes, default=0) < 64:
        scales *= 3
    found = [(scale, 0) for scale in scales]
    if any(map(picks_extreme, ops)):
        # The largest of many random numbers is never negative, though that of real data can be.
        found += [(2.0, -1), (2.0, 1)]
    return found


def needs_no_trials(flows: Sequence[Flow], cones: Sequence[Cone]) -> bool:
    """Linear cones, or one and the same op on the leaves, agree at every scale if at one."""
    ours, theirs = map(_curve, flows, cones)
    return ours is not None and ours == theirs


def _curve(flow: Flow, cone: Cone) -> Hashable:
    """All that is not linear in a cone: nothing, or one op on data; None if it is more."""
    ops = [op for op in cone.ops if not op.is_move and not isinstance(op.meaning, Concat | Pad)]
    is_linear = all(is_affine(flow, op) or op.meaning == Pointwise("add") for op in ops)
    # One number that is added may be an epsilon, which shows only on small data.
    if is_linear and not any(_adds_number(flow, op) for op in ops):
        return ()
    is_single = len(ops) == 1 and flow.data.issuperset(ops[0].operands)
    return plain(ops[0].meaning) if is_single else None


def _adds_number(flow: Flow, op: Step) -> bool:
    is_sum = getattr(op.meaning, "function", None) == "add"
    return is_sum and any(ref.fact.size == 1 and ref not in flow.data for ref in op.operands)
