"""The sentences for a changed comparison, rounding, clamp or guard, or part of a constant."""

from __future__ import annotations

from math import inf

from tracer.compare.record import Reason
from tracer.render.diff.words import Details, Told, number_text, op_text

_SIGNS = {
    "equal": "==",
    "not_equal": "!=",
    "greater": ">",
    "greater_equal": ">=",
    "less": "<",
    "less_equal": "<=",
}


def rule_told(reason: Reason, details: Details) -> Told:
    op, sides = op_text(reason.after), [details.get("before"), details.get("after")]
    match details["rule"], *sides:
        case "guard", _, _ if reason.before:
            message = f"before catches NaN or Inf, from {op_text(reason.before)}; after does not"
            return message, "restore the guard"
        case "guard", _, _:
            return f"after catches NaN or Inf, from {op}; before does not", None
        case "comparison", (old, first), (new, second):
            old, new = _test_text(old, first), _test_text(new, second)
            return f"before tests {old}; after tests {new}", f"test {old} in {op}"
        case "rounding", old, new:
            return f"before rounds {old}; after rounds {new}", f"round {old} in place of {op}"
        case "ties", old, new:
            message = f"of equal elements, before takes the {old}; after takes the {new}"
            return message, f"take the {old} in {op}"
        case "epsilon", old, _ if old:
            return f"before adds an epsilon of {number_text(old)}; after adds none", "restore it"
        case "epsilon", _, new:
            return f"after adds an epsilon of {number_text(new)}; before adds none", f"remove {op}"
        case "clamp", (low, high), (least, most):
            old, new = _limits_text(low, high), _limits_text(least, most)
            told = [f"clamps to {text}" if text else "does not clamp" for text in (old, new)]
            fix = (
                f"clamp to {old}" + f" in {op}" * bool(new) if old else f"remove the clamp in {op}"
            )
            return f"before {told[0]}; after {told[1]}", fix
    (old, new), (count, size) = map(number_text, sides), details["counts"]
    place = f"element {[*details['index']]} of " if size > 1 else ""
    message = f"{place}the constant of {op} is {old} before, {new} after"
    if count > 1:
        return f"{message}; {count:,} of its {size:,} elements differ", None
    return message, f"make it {old}"


def _test_text(function: str, number: float | None) -> str:
    return f"x {_SIGNS[function]} {'y' if number is None else number_text(number)}"


def _limits_text(low: float, high: float) -> str:
    if low == -inf:
        return "" if high == inf else f"at most {number_text(high)}"
    return f"at least {number_text(low)}" if high == inf else number_text([low, high])
