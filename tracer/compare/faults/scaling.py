"""Names differences that are a factor and a shift, such as preprocessing that a converter took in.

Such a difference is called a line here, since AFTER = factor * BEFORE + shift.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.arrays.tolerance import excess_of, typical_magnitude
from tracer.compare.details import Preprocessing, ScaleShift
from tracer.compare.faults.settings import label
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.questions import EqualityResult, Question
from tracer.compare.record import Reason
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import fixed_shape
from tracer.compare.steps.op_kinds import is_affine
from tracer.compare.thresholds import SLIGHT_FACTOR, TOLERANCE
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import BatchNorm
from tracer.meanings.window import Conv

_MOST_ELEMENTS = 1 << 16  # that each get a line of their own


def preprocessing(
    flows: Sequence[DataFlow], cones: tuple[Cone, Cone], answer: EqualityResult
) -> Reason | None:
    """A scale, a shift or reversed channels, straight on an input."""
    for flow, cone in zip(flows, cones):
        is_simple = all(
            op.is_move
            or is_affine(flow, op)
            or label(op) in ("reverse", "gather", "slice", "concat", "cast", "pad")
            for op in cone.ops
        )
        if len(cone.leaves) != 1 or cone.leaves[0] not in flow.inputs or not is_simple:
            return None
    if answer.arrays is None or answer.arrays[0].shape != answer.arrays[1].shape:
        return None
    ours, theirs = answer.arrays
    few: list[int | None] = [axis for axis in range(ours.ndim)[::-1] if ours.shape[axis] <= 4]
    for axis in few or [None]:
        for is_reversed in (False, True) if axis is not None else (False,):
            line = line_between(np.flip(ours, axis) if is_reversed else ours, theirs, axis)
            if line:
                return Reason("preprocessing", Preprocessing(False, is_reversed, line))
    return None


def as_preprocessing(matcher: Matcher, cone: Cone, reason: Reason | None) -> Reason | None:
    """Renames one factor on all channels of the first convolution: it is a factor on the image."""
    side = matcher.tester.after
    if reason is None or reason.kind != "scale" or len(cone.leaves) != 1:
        return reason
    line = reason.detail
    assert isinstance(line, ScaleShift)
    op, factors = side.flow.maker.get(cone.leaves[0]), line.factors
    is_even = np.allclose(factors, factors[0], min(1e-3, abs(factors[0] - 1) / 10))
    if op and isinstance(op.meaning, Conv) and is_even:
        leaves = side.cone(op.operands[0], side.sources.__contains__).leaves
        channels = fixed_shape(op.operands[0])[op.meaning.data.index("C")]
        if channels <= 4 and {*leaves} <= {*side.flow.inputs}:
            reason.kind = "preprocessing"
            reason.detail = Preprocessing(True, False, line)
    return reason


def line_between(
    ours: Array, theirs: Array, axis: int | None, tolerance: float = 2e-3
) -> ScaleShift | None:
    """The factor and the shift for each index of an axis that turn one array into the other."""
    count = 1 if axis is None else ours.shape[axis]
    x, y = (np.moveaxis(np.atleast_1d(a), axis or 0, 0).reshape(count, -1) for a in (ours, theirs))
    if x.shape[1] < 3 or np.iscomplexobj(x) or np.iscomplexobj(y):
        return None
    factors, shifts, fitted = [], [], 0
    for left, right in zip(x[:, :4096].astype(float), y[:, :4096].astype(float)):
        is_kept = (left != 0) | (right != 0)  # padding is neither scaled nor shifted
        left, right = left[is_kept], right[is_kept]
        if not np.isfinite(left + right).all():
            return None
        if len(left) < 3 or left.std() <= 1e-5 * abs(left).max():
            # A channel that is dead, or that a relu leaves nothing of, has no slope to fit.
            gap = float(np.mean(right - left)) if len(left) >= 3 else 0.0
            factors.append(1.0)
            shifts.append(gap if abs(gap) > 1e-2 * typical_magnitude(ours) else 0.0)
            continue
        fitted += 1
        factor = np.mean((left - left.mean()) * right) / left.var()
        shift = right.mean() - factor * left.mean()
        if abs(right - factor * left - shift).max() > tolerance * right.std() + 1e-5 * abs(shift):
            return None
        factors.append(float(factor))
        shifts.append(float(shift) if abs(shift) > 1e-4 * right.std() else 0.0)
    return ScaleShift(factors, shifts) if 2 * fitted > count else None


def slight_factor(cones: Sequence[Cone], reason: Reason) -> float | None:
    """The factor furthest from 1, if a batch norm was folded to within SLIGHT_FACTOR."""
    line = reason.detail.line if isinstance(reason.detail, Preprocessing) else reason.detail
    has_norm = any(isinstance(op.meaning, BatchNorm) for cone in cones for op in cone.ops)
    # A frozen one is a product with a vector, which only one side still has.
    products = [[op for op in cone.ops if label(op) == "mul"] for cone in cones]
    if not all(products):
        has_norm |= any(
            ref.fact.size != 1 and not ref.origin
            for ops in products
            for op in ops
            for ref in op.operands
        )
    if not has_norm or not isinstance(line, ScaleShift) or line.typical is None:
        return None
    furthest = max(line.factors, key=lambda one: abs(one - 1))
    # A factor on the data less its mean is a shift too.
    most = min(SLIGHT_FACTOR, 10 * abs(furthest - 1)) * line.typical
    is_slight = abs(furthest - 1) <= SLIGHT_FACTOR and max(map(abs, line.shifts)) <= most
    return furthest if is_slight and abs(furthest - 1) > TOLERANCE else None


def is_slight_shift(fault: Reason, most: float) -> bool:
    """Whether a bias moved by no more than a share of an ordinary element."""
    line = fault.detail
    if fault.kind != "bias" or not isinstance(line, ScaleShift) or line.typical is None:
        return False
    return bool(max(map(abs, line.shifts)) <= most * line.typical)


def is_line_apart(answer: EqualityResult) -> bool:
    """Whether two tensors differ by a factor and a shift for each index of the last axis."""
    if answer.arrays is None or answer.rare or answer.arrays[0].shape != answer.arrays[1].shape:
        return False
    return answer.arrays[0].ndim > 1 and line_between(*answer.arrays, -1) is not None


def line_through_zero(
    tester: EqualityTester,
    question: Question,
    arrays: tuple[Array, Array],
    cones: tuple[Cone, Cone],
) -> ScaleShift | None:
    """A line for each single element. Its second point is what the cones give on zeros."""
    leaves = {ref: one for ref, one in tester.pair(cones).first_leaves().items() if one is not None}
    if arrays[0].size > _MOST_ELEMENTS or len(leaves) != len(cones[0].leaves):
        return None
    if any(map(np.iscomplexobj, arrays)):
        return None
    points = []
    for change in (np.zeros_like, np.cos):
        made = tester.pair(cones).replayed({ref: change(one) for ref, one in leaves.items()})
        if made is None:
            return None
        points.append((question.read_before(made[0]), question.read_after(made[1])))
    (ours, theirs), third = points
    factors = (arrays[1] - theirs) / (arrays[0] - ours)
    shifts = theirs - factors * ours
    # A line goes through any two points.
    if (
        not np.isfinite(shifts).all()
        or excess_of(third[1], factors * third[0] + shifts, 0.05) is not None
    ):
        return None
    shifts = np.where(abs(shifts) > 1e-3 * typical_magnitude(arrays[0]), shifts, 0)
    return ScaleShift(factors.ravel().tolist(), shifts.ravel().tolist())
