"""The sentences for what a narrow type or a quantised range does to the values that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite

from tracer.compare.record import Reason
from tracer.engine.naming import title
from tracer.render.diff.words import Details, Told, op_text
from tracer.render.ink import safe
from tracer.render.words import joined

_NOUNS = {"id": "an id", "position": "a position", "place": "an index", "size": "a size"}


def _span(ends: Sequence[float]) -> str:
    low, high = (end + 0.0 for end in ends)
    if not isfinite(high):
        return f"at least {low:.4g}" if isfinite(low) else "of any size"
    return f"from {low:.4g} to {high:.4g}" if isfinite(low) else f"at most {high:.4g}"


def range_told(reason: Reason, details: Details) -> Told:
    op, problem, step = op_text(reason.after), details["problem"], f"{details['step']:.4g}"
    again = f"calibrate {op} again, or leave it in float"
    if problem == "scale":
        return f"the scale of {op} is {step}, so its codes hold nothing", again
    values = _span(details["values"])
    zero = f"correct the zero point of the result of {op}"
    message, fix = {
        "narrowed": (f"and {_span(details['before'] or (0, 0))} before, so it may clip", again),
        "coarse": (f"in steps of {step}, too large for the softmax or curve that reads it", again),
        "saturated": (
            f"in steps of {step}, which wipe out the ordinary values ({values}) for the softmax or "
            "curve that reads it",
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
    return "the quantised range is {:.4g} to {:.4g}, ".format(*details["after"]) + message, fix


def _constant_told(reason: Reason, details: Details) -> Told:
    op, new = op_text(reason.after), details["after"]
    message = "the constant of {} is {before:.6g} before and {after:g} in {dtype}"
    message, fix = message.format(op, **details), f"keep {op} in float32"
    if new < 0 and details["function"] == "mul":
        return f"{message}, and 0 times -inf is NaN", f"make it {-details['most']:.0f}, or {fix}"
    return message, fix


def overflow_told(reason: Reason, details: Details) -> Told:
    if "after" in details:
        return _constant_told(reason, details)
    op, dtype, most = op_text(reason.after), details["dtype"], details["most"]
    value = f"{details['value']:,.6g}"
    reach = f"is at least {value} in size on every input"
    reach = reach if details["always"] else f"reaches {value} on ordinary inputs"
    return (
        f"the result of {op} {reach}, and {dtype} ends at {most:,.0f}",
        f"keep {op} in float32, with what follows it until the values are small again",
    )


def underflow_told(reason: Reason, details: Details) -> Told:
    if "after" in details:
        return _constant_told(reason, details)
    op, dtype = op_text(reason.after), details["dtype"]
    return (
        f"the epsilon is {details['before']:.6g} before and 0 in {dtype}, so inputs that are all 0 "
        "give NaN or Inf",
        f"make it 1e-07, which {dtype} holds, or keep {op} in float32",
    )


def _whole_number(details: Details) -> str:
    source = details["source"]
    if details["role"] not in _NOUNS and source and source.value:
        return f"an element of {safe(title(source.value))}"
    return _NOUNS.get(details["role"], "a number")


def cast_told(reason: Reason, details: Details) -> Told:
    op, dtype = op_text(reason.after or reason.before), details["dtype"]
    if "number" not in details:
        message = f"{op} casts real numbers to {dtype}, which drops their fractions"
        return f"{message}; before keeps them", f"remove {op}"
    reach = details["reach"]
    end = f"; they go to {reach:,.0f}" if isfinite(reach) else ""
    wide = "int64" if dtype in ("int32", "uint32") or 2**31 <= abs(reach) < 2**63 else "int32"
    message = "where {} is {number:,}, {dtype} makes it {becomes:,}"
    message = message.format(_whole_number(details), **details)
    if reason.after is None:
        return f"{message} in before only{end}", None
    op = f"the input that {op} reads" if details["is_input"] else op
    return message + end, f"use {wide if 'int' in dtype else 'float32 or an integer type'} for {op}"


def cast_conditions(reasons: Sequence[Reason]) -> list[str]:
    return [
        "{} in after is never beyond {least:,} to {most:,}, which {dtype} holds exactly".format(
            _whole_number(one.details), **one.details
        )
        for one in reasons
    ]


def overflow_conditions(reasons: Sequence[Reason]) -> list[str]:
    text = "after's values stay within {dtype}'s range, which ends at {most:,.0f}"
    return [text.format(**one.details) for one in reasons]


def underflow_conditions(reasons: Sequence[Reason]) -> list[str]:
    text = "after never divides by 0 where an epsilon of {before:.6g} became 0 in {dtype}"
    return [text.format(**one.details) for one in reasons]


def range_conditions(reasons: Sequence[Reason]) -> list[str]:
    types = joined(list(dict.fromkeys(one.details["dtype"] or "integers" for one in reasons)))
    return [
        f"after's activations are accurate enough as {types}, which only --run on real data tells"
    ]
