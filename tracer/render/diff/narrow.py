"""The sentences for what a narrow type or a quantised range does to the values that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite

from tracer.compare.conditions import FiniteValues, FloatRange, QuantisedActivations
from tracer.compare.details import (
    BadRange,
    FloatOverflow,
    LostConstant,
    LostEpsilon,
    LostWholeNumber,
)
from tracer.compare.record import Reason
from tracer.engine.naming import value_name
from tracer.render.diff.words import Explanation, op_text
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import first_few, joined

_NOUNS = {"id": "an id", "position": "a position", "place": "an index", "size": "a size"}


def _span(ends: Sequence[float]) -> str:
    low, high = (end + 0.0 for end in ends)
    if not isfinite(high):
        return f"at least {low:.4g}" if isfinite(low) else "of any size"
    return f"from {low:.4g} to {high:.4g}" if isfinite(low) else f"at most {high:.4g}"


def range_text(op: str, found: BadRange) -> Explanation:
    problem, step = found.problem, f"{found.step:.4g}"
    again = f"calibrate {op} again, or leave it in float"
    if problem == "scale":
        return f"the scale of {op} is {step}, so its codes hold nothing", again
    values = _span(found.values)
    zero = f"correct the zero point of the result of {op}"
    message, fix = {
        "narrowed": (f"and {_span(found.before or (0, 0))} before, so it may clip", again),
        "coarse": (
            f"in steps of {step}, too large for the softmax, sigmoid or tanh after it",
            again,
        ),
        "saturated": (
            f"in steps of {step}, which wipe out the ordinary values ({values}) for the softmax, "
            "sigmoid or tanh after it",
            again,
        ),
        "wiped": (f"in steps of {step}, which wipe out values that are all {values}", again),
        "shared": (
            f"in steps of {step}, which wipe out the part of a concatenation that is {values}",
            "give the parts outputs of their own, or bring them to like sizes before joining them",
        ),
        "faint": (f"in steps of {step}, which may wipe out values {values}", again),
        "clips": (f"and so clips what its layer's weights suggest: values {values}", again),
        "rectifies": ("which acts as a relu that before lacks", zero),
        "wasted": ("though these values are never negative; is its zero point right?", zero),
        "empty": (f"and these values are {values}, so all of them get one code", zero),
    }[problem]
    return "the quantised range is {:.4g} to {:.4g}, ".format(*found.after) + message, fix


def lost_constant_text(op: str, lost: LostConstant) -> Explanation:
    message = f"the constant of {op} is {lost.before:.6g} before and {lost.after:g} in float16"
    fix = f"keep {op} in float32"
    if lost.after < 0 and lost.function == "mul":
        return f"{message}, and 0 times -inf is NaN", f"make it -65504, or {fix}"
    return message, fix


def overflow_text(op: str, found: FloatOverflow) -> Explanation:
    reach = f"reaches {found.value:,.6g} on ordinary inputs"
    if found.is_certain:
        reach = f"is at least {found.value:,.6g} in size on every input"
    return (
        f"the result of {op} {reach}, and {found.dtype} ends at {found.most:,.0f}",
        f"keep {op} in float32, with what follows it until the values are small again",
    )


def lost_epsilon_text(op: str, lost: LostEpsilon) -> Explanation:
    return (
        f"the epsilon is {lost.before:.6g} before and 0 in float16, so inputs that are all 0 "
        "give NaN or Inf",
        f"make it 1e-07, which float16 holds, or keep {op} in float32",
    )


def _noun(lost: LostWholeNumber) -> str:
    if lost.role not in _NOUNS and lost.source and lost.source.value:
        return f"an element of {safe(value_name(lost.source.value))}"
    return _NOUNS.get(lost.role, "a number")


def lost_number_text(reason: Reason, lost: LostWholeNumber) -> Explanation | str:
    op, dtype, reach = op_text(reason.after), lost.dtype, lost.reach
    end = f"; they go to {reach:,.0f}" if isfinite(reach) else ""
    wide = "int64" if dtype in ("int32", "uint32") or 2**31 <= abs(reach) < 2**63 else "int32"
    message = f"where {_noun(lost)} is {lost.number:,}, {dtype} makes it {lost.becomes:,}"
    if reason.after is None:
        return f"{message} in before only{end}"
    op = f"the input that {op} reads" if lost.is_input else op
    return message + end, f"use {wide if 'int' in dtype else 'float32 or an integer type'} for {op}"


def lost_number_condition(lost: LostWholeNumber) -> str:
    ends = f"{lost.least:,} to {lost.most:,}"
    return f"{_noun(lost)} in after is never beyond {ends}, which {lost.dtype} holds exactly"


def float_range_condition(limit: FloatRange) -> str:
    return f"after's values stay within {limit.dtype}'s range, which ends at {limit.most:,.0f}"


def lost_epsilon_condition(lost: LostEpsilon) -> str:
    return f"after never divides by 0 where an epsilon of {lost.before:.6g} became 0 in float16"


def quantised_condition(conditions: Sequence[QuantisedActivations]) -> str:
    types = joined(list(dict.fromkeys(one.dtype or "integers" for one in conditions)))
    return (
        f"after's activations are accurate enough as {types}, which only --run on real data tells"
    )


def finite_conditions(conditions: Sequence[FiniteValues]) -> list[str]:
    refs = [one.input for one in conditions]
    names = [*dict.fromkeys(DisplayNames().tensor(ref) for ref in refs if ref)]
    texts = [f"no NaN or Inf is in {first_few(names)}"] if names else []
    return texts + ["no layer gives NaN or Inf"] * (not all(refs))
