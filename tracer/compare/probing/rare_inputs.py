"""Decides whether a difference on a rare input counts, or whether that input is not valid."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.record import RareInput
from tracer.compare.steps.domains import rows_indexed
from tracer.compare.steps.special_points import nan_guards
from tracer.compare.thresholds import MASKED_SCORE
from tracer.meanings.attention import Attention, WriteCache
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref, Step

_MODERATE = 50  # an exponential of it is still finite


def is_valid(side: ProbedModel, ref: Ref, array: Array) -> bool:
    """False for indices outside their table, on which the model would not run."""
    if array.dtype.kind not in "iu" or not array.size or not (rows := rows_indexed(side.flow, ref)):
        return True
    return bool(array.min() >= 0 and array.max() < rows)


def elements_that_count(
    ours: Array, theirs: Array, cones: tuple[Cone, Cone], rare: RareInput, is_half: bool
) -> Array:
    """Which elements count, given that some are NaN or Inf.

    Where BEFORE gives NaN or Inf, AFTER may give anything: converters freely add an epsilon to a
    log or a root. That does not hold if AFTER has more guards against NaN than BEFORE. AFTER's own
    NaN or Inf is let pass in float16, which loses epsilons, and on large inputs, which overflow.
    But it counts if AFTER has fewer guards.
    """
    old, new = (len(nan_guards(cone.ops)) for cone in cones)
    ignores_overflow = old <= new and (
        is_half or abs(rare.value or 0) > _MODERATE or rare.kind == "peaks"
    )
    is_kept = np.isfinite(ours) | (new > old)
    return np.asarray(is_kept & np.isfinite(theirs) if ignores_overflow else is_kept)


def needs_usual_integers(op: Step) -> bool:
    """Whether a fused op needs valid positions, or a mask of ones and then zeros."""
    if isinstance(op.meaning, Attention):
        return not {"start", "lengths"}.isdisjoint(op.meaning.extras)
    return isinstance(op.meaning, WriteCache)


def masks_a_whole_row(side: ProbedModel, cone: Cone, leaves: Mapping[Ref, Array | None]) -> bool:
    """Whether some query has all its keys masked. What a softmax then gives is arbitrary."""
    again = side.evaluator(cone.ops, leaves)
    for op in cone.ops:
        meaning = op.meaning
        if isinstance(meaning, Softmax) and (scores := again.value(op.operands[0])) is not None:
            if (scores <= MASKED_SCORE).all(tuple(meaning.axes)).any():
                return True
        elif isinstance(meaning, Attention) and "mask" in meaning.extras:
            ref = op.operands[3]
            mask = again.value(ref) if ref in side.flow.data else side.value(ref)
            if mask is None or not mask.ndim:
                continue
            is_masked = mask <= MASKED_SCORE if mask.dtype.kind == "f" else mask == 0
            # The first query of a causal row sees only the first key.
            if is_masked[..., : None if meaning.ahead is None else 1].all(-1).any():
                return True
    return False
