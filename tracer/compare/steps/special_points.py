"""Finds *special points*: values at which an op changes its behaviour, and that probes may miss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import COMPARISONS, is_activation
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.indexing import TopK
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Norm
from tracer.steps.record import Ref, Step

_CLAMPS = frozenset({"clip", "min", "max", "fmin", "fmax", "soft_shrink"})
_THRESHOLDS = frozenset({"thresholded_relu", "relu_from", "hard_shrink", "shrink", "general_relu"})
_STEPS_AT_ZERO = frozenset({"sign", "heaviside", "signbit", "not"})
_ROUNDING = frozenset({"floor", "ceil", "trunc", "round", "round_away"})
_DIVIDING = frozenset({"floordiv", "floordiv_unrounded", "mod", "rem"})
_POLES = frozenset({"log", "log2", "log10", "sqrt", "rsqrt", "reciprocal", "reciprocal_no_nan"})
_GUARDS = frozenset(
    {"isnan", "isinf", "isinf_signed", "isposinf", "isneginf", "isfinite", "nan_to_num", "fmin"}
    | {"fmax", "div_no_nan", "mul_no_nan", "reciprocal_no_nan", "xdivy", "xlogy", "xlog1py"}
)
_MOST_EPSILON = 0.011
_HALVES = np.array([0.5, -0.5, 1.5, -1.5, 1, -1])


class SpecialPoint(NamedTuple):
    """Values of one operand at which an op behaves specially.

    At a "jump" the result is not continuous, past a "clamp" it is flat, and at a "pole" it is
    infinite. Any other activation has a "bend" near 0, and looks linear far from there.
    """

    kind: Literal["jump", "clamp", "pole", "bend"]
    function: str
    ref: Ref
    values: Array
    has_neighbours: bool = True  # whether the values next to these are of interest too


def special_points(flow: DataFlow, op: Step) -> Iterator[SpecialPoint]:
    meaning, function = op.meaning, op.function
    data = [ref for ref in op.operands if ref in flow.data]
    if not data or not isinstance(meaning, Pointwise | PerChannel | Cast | Norm):
        return
    first, zero = data[0], np.zeros(1)
    if first.fact.dtype == "bool" or "complex" in (first.fact.dtype or ""):
        return
    is_real, is_whole = first.fact.dtype in FLOATS, op.results[0].fact.dtype not in FLOATS
    if function in COMPARISONS or function in _CLAMPS:
        kind: Literal["jump", "clamp"] = "clamp" if function in _CLAMPS else "jump"
        yield SpecialPoint(kind, function, first, _numbers(flow, op))
    elif function in ("relu", "relu6"):
        yield SpecialPoint(
            "clamp", function, first, np.array([0, 6.0] if function == "relu6" else zero)
        )
    elif function in _THRESHOLDS:
        yield SpecialPoint("jump", function, first, np.outer(_numbers(flow, op), [1, -1]).ravel())
    elif function in _STEPS_AT_ZERO or (isinstance(meaning, Cast) and meaning.dtype == "bool"):
        yield SpecialPoint("jump", function, first, zero)
    elif function in _ROUNDING or (isinstance(meaning, Cast) and is_real and is_whole):
        yield SpecialPoint("jump", function, first, _HALVES, False)
    elif function in _DIVIDING or (function == "div" and is_whole):
        divisors = _numbers(flow, op) if op.operands[0] is first else zero
        yield SpecialPoint("jump", function, first, np.outer(divisors, [-1, 1]).ravel())
        if is_whole and (large := divisors[abs(divisors) > 100]).size:
            # From d*d on, every quotient tells d from d + 1. A float32 must still hold the number.
            yield SpecialPoint("jump", function, first, np.minimum(4 * large**2, 4e6), False)
    elif function in ("div", "div_no_nan") and op.operands[1] in data:
        yield SpecialPoint("pole", function, op.operands[1], zero, False)
    elif function in _POLES or function in ("pow", "pow_by_log"):
        yield SpecialPoint("pole", function, first, np.array([0, -1.0]), False)
    elif isinstance(meaning, Norm) or (is_real and epsilon_of(flow, op)):
        yield SpecialPoint("pole", function, first, zero, False)
    elif is_activation(flow, op) and op.operands[0] is first:
        yield SpecialPoint("bend", function, first, zero)


def epsilon_of(flow: DataFlow, op: Step) -> float | None:
    """The number that an op adds, if it is so small that it can only be there to avoid a 0."""
    is_sum = op.function == "add" and type(op.meaning) is Pointwise
    constants = [ref for ref in op.operands if ref not in flow.data]
    if not is_sum or [ref.fact.size for ref in constants] != [1]:
        return None
    return next((float(one) for one in _numbers(flow, op) if 0 < one <= _MOST_EPSILON), None)


def _numbers(flow: DataFlow, op: Step) -> Array:
    """The finite numbers among an op's constants and settings."""
    arrays = [flow.constants[ref].array for ref in op.operands if ref not in flow.data]
    arrays += [np.array(one) for one in getattr(op.meaning, "params", ())]
    kept = [one.ravel() for one in arrays if one is not None and one.dtype.kind in "fiu"]
    numbers = np.concatenate([np.zeros(0), *kept])
    return np.asarray(numbers[np.isfinite(numbers)])


def nan_guards(ops: Sequence[Step]) -> list[Step]:
    """The ops that are there to catch NaN or Inf. `x != x` is one."""
    return [
        op
        for op in ops
        if op.function in _GUARDS
        or (op.function in ("equal", "not_equal") and len({*op.operands}) == 1)
    ]


def breaks_ties(flow: DataFlow, op: Step) -> bool:
    """Whether an op has to choose between equal elements, as an argmax does."""
    function = op.function
    if function in COMPARISONS:
        return flow.data.issuperset(op.operands)
    is_indexed = function == "max" and len(op.results) > 1
    return is_indexed or isinstance(op.meaning, TopK) or "arg" in function or "hardmax" in function
