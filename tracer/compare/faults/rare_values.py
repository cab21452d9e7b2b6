"""Names the faults that show only on rare values: a number, a comparison, a rounding or a guard.

A guard is an op that catches NaN or Inf.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from tracer.compare.details import (
    ChangedClamp,
    ChangedComparison,
    ChangedElement,
    ChangedRule,
    ChangedSetting,
    LoneEpsilon,
)
from tracer.compare.faults.settings import label
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.closeness import are_equal
from tracer.compare.steps.flow import DataFlow, ValueRange
from tracer.compare.steps.op_kinds import COMPARISONS, clamp_limits, is_activation
from tracer.compare.steps.special_points import epsilon_of, nan_guards
from tracer.compare.thresholds import CONSTANT_TOLERANCE
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.movement import Pad
from tracer.steps.record import Step

_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_MIRRORED |= {new: old for old, new in _MIRRORED.items()}
_ROUNDINGS = {
    **dict.fromkeys(("floor", "floordiv", "floordiv_unrounded", "mod"), "down"),
    **dict.fromkeys(("trunc", "rem"), "toward zero"),
    "ceil": "up",
    "round": "to even",
    "round_away": "away from zero",
}


def changed_rule(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """Finds one such op that differs between the two sides."""
    return (
        _changed_guard(ours, theirs)
        or _changed_comparison(flows, ours, theirs)
        or _changed_rounding(ours, theirs)
        or _changed_ties(ours, theirs)
        or _changed_clamp(flows, ours, theirs)
        or _lone_epsilon(flows, ours, theirs)
    )


def _changed_guard(ours: Sequence[Step], theirs: Sequence[Step]) -> Reason | None:
    old, new = nan_guards(ours), nan_guards(theirs)
    if bool(old) == bool(new):
        return None
    before, after = (ops[0] if ops else None for ops in (old, new))
    return Reason.between("removed" if old else "added", before, after, "guard")


def _changed_comparison(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    old, new = ([op for op in ops if op.function in COMPARISONS] for ops in (ours, theirs))
    if len(ours) != len(theirs) or len(old) != len(new):
        return None
    for before, after in zip(old, new):
        tests = _test(flows[0], before), _test(flows[1], after)
        if tests[0] != tests[1]:
            kind: ReasonKind = "constant" if tests[0][0] == tests[1][0] else "op"
            return Reason.between(kind, before, after, ChangedComparison(*tests))
    return None


def _test(flow: DataFlow, op: Step) -> tuple[str, float | None]:
    """A comparison with its data on the left, and its number if it has just one."""
    function, (left, right) = op.function, op.operands
    if left not in flow.data:
        function, right = _MIRRORED.get(function, function), left
    array = None if right in flow.data or right.fact.size != 1 else flow.constants[right].array
    return function, None if array is None else array.item()


def _changed_rounding(ours: Sequence[Step], theirs: Sequence[Step]) -> Reason | None:
    """The first op that rounds sets the mode: `(x - x % d) / d` rounds down."""
    before, after = (next(filter(_rounding, ops), None) for ops in (ours, theirs))
    old, new = (op and _rounding(op) for op in (before, after))
    if not (old and new) or old == new:
        return None
    return Reason.between("op", before, after, ChangedRule("rounding", old, new))


def _rounding(op: Step) -> str | None:
    dtypes = [ref.fact.dtype or "" for ref in (*op.operands[:1], *op.results[:1])]
    is_cut = isinstance(op.meaning, Cast) and dtypes[0] in FLOATS
    if (is_cut or op.function == "div") and "int" in dtypes[-1]:
        return "toward zero"
    return _ROUNDINGS.get(op.function)


def _changed_ties(ours: Sequence[Step], theirs: Sequence[Step]) -> Reason | None:
    before, after = (
        next((op for op in ops if op.function.startswith("arg")), None) for ops in (ours, theirs)
    )
    if not (before and after):
        return None
    old, new = before.function, after.function
    if old == new or old.removesuffix("_last") != new.removesuffix("_last"):
        return None
    ends = ["last" if name.endswith("_last") else "first" for name in (old, new)]
    return Reason.between("attribute", before, after, ChangedRule("ties", *ends))


def _changed_clamp(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """Only the clamps differ, and one is no plain Relu or Relu6."""
    clamps = [
        {op: limits for op in ops if (limits := clamp_limits(flow, op))}
        for flow, ops in zip(flows, (ours, theirs))
    ]
    rest = [
        [label(op) for op in ops if op not in own and not isinstance(op.meaning, Cast)]
        for ops, own in zip((ours, theirs), clamps)
    ]
    old, new = (_overlap([*own.values()]) for own in clamps)
    is_named = {*old, *new} <= {-inf, 0, 6, inf}
    if rest[0] != rest[1] or is_named or np.allclose(old, new, 1e-6, 0):
        return None
    before, after = (next(iter(own), None) for own in clamps)
    return Reason.between("activation", before, after, ChangedClamp(old, new))


def _lone_epsilon(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step]
) -> Reason | None:
    """One side adds an epsilon, and otherwise their ops are alike."""
    added = [
        {op: number for op in ops if (number := epsilon_of(flow, op))}
        for flow, ops in zip(flows, (ours, theirs))
    ]
    rest = [[label(op) for op in ops if op not in own] for ops, own in zip((ours, theirs), added)]
    if bool(added[0]) == bool(added[1]) or rest[0] != rest[1]:
        return None
    (before, old), (after, new) = (next(iter(own.items()), (None, 0)) for own in added)
    return Reason.between("epsilon", before, after, LoneEpsilon(int(not old), old or new))


def _overlap(ranges: Sequence[ValueRange]) -> ValueRange:
    return max([-inf, *[low for low, _ in ranges]]), min([inf, *[high for _, high in ranges]])


def changed_number(flows: Sequence[DataFlow], before: Step, after: Step) -> Reason | None:
    """Two like ops with a single number that differs."""
    if not isinstance(before.meaning, Pointwise | Pad):
        return None
    numbers = [
        [
            flow.constants[ref].array
            for ref in op.operands
            if ref not in flow.data and ref.fact.size == 1
        ]
        for flow, op in zip(flows, (before, after))
    ]
    for left, right in zip(*numbers):
        if left is None or right is None:
            continue
        is_real = left.dtype.kind in "fc"
        if not np.allclose(left, right, 1e-3 * is_real, 0):
            old, new, name = left.item(), right.item(), label(before)
            is_tiny = (
                name == "add"
                and left.dtype.kind == "f"
                and 0 <= min(old, new) <= max(old, new) <= 0.011
            )
            kind: ReasonKind = (
                "activation" if is_real and is_activation(flows[0], before) else "constant"
            )
            return Reason.between(
                "epsilon" if is_tiny else kind, before, after, ChangedSetting(name, old, new)
            )
    return None


def changed_elements(flows: Sequence[DataFlow], before: Step, after: Step) -> Reason | None:
    """Two like ops with a constant of one shape, such as a mask or a grid, and other elements."""
    for left, right in zip(before.operands, after.operands):
        if left in flows[0].data or right in flows[1].data or left.fact.shape != right.fact.shape:
            continue
        if are_equal((flows[0].constants, flows[1].constants), left, right) is not False:
            continue
        old, new = flows[0].constants[left], flows[1].constants[right]
        if old.array is None or new.array is None:
            continue
        bounds = sum(known.bound for known in (old, new) if known.bound is not None)
        if old.array.dtype.kind == "f":
            bounds = bounds + CONSTANT_TOLERANCE * np.nan_to_num(abs(old.array), posinf=0)
        is_off = np.asarray(old.array != new.array)
        if old.array.dtype.kind not in "OSU":
            is_off = np.asarray(is_off & ~(abs(1.0 * old.array - new.array) <= bounds))
        index = tuple(map(int, np.unravel_index(is_off.argmax(), is_off.shape)))
        numbers = old.array.item(index), new.array.item(index)
        element = ChangedElement(index, *numbers, int(is_off.sum()), is_off.size)
        return Reason.between("constant", before, after, element)
    return None
