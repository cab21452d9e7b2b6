"""The sentences for weights that differ, and for what was folded into them."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.faults.scaling import is_scaled
from tracer.compare.record import Reason
from tracer.render.diff.storage import codes_told
from tracer.render.diff.words import Details, Told, numbers_text, op_text
from tracer.render.words import list_text, plural, shape_text


def weights_told(reason: Reason, details: Details) -> Told:
    if "codes" in details:
        return codes_told(reason, details)
    changed, count = details["changed"], details["count"]
    if gains := details.get("gains"):
        return f"the weights are scaled by input channel, in the ratios {numbers_text(gains)}", None
    if "likeness" not in details:
        verb = "differs" if changed == 1 else "differ"
        where = f", all in output channel {details['row']}" if "row" in details else ""
        return f"{changed:,} of {plural(count, 'weight')} {verb}{where}", None
    how = "are unrelated" if details["likeness"] < 0.5 else "differ"
    return f"the {count:,} weights {how} (cosine {details['likeness']:.4f})", None


def weight_order_told(reason: Reason, details: Details) -> Told:
    how, op = details["how"], op_text(reason.after)
    if how == "transposed":
        back = f" and reshape to {shape_text(details['shape'])}" if "shape" in details else ""
        return (
            "the weights are the same, but transposed",
            f"transpose the weights of {op} by {list_text(details['order'])}{back}",
        )
    if how == "reshaped":
        stored = shape_text(details["stored"])
        shape = shape_text(details["shape"])
        message = f"the weights were reshaped from {stored} to {shape}, not transposed"
        return message, f"transpose the {stored} weights by {list_text(details['order'])}"
    if how == "reversed":
        return (
            f"the weights are reversed along axis {details['axis']}",
            f"reverse that axis in {op}",
        )
    return {
        "nibbles": (
            "the two 4-bit codes of each byte are swapped",
            "pack them the other way round",
        ),
        "flipped": ("the kernel is flipped in space", f"reverse the kernel's spatial axes in {op}"),
        "inputs-reversed": ("the weights' input channels are reversed", f"reverse them in {op}"),
    }.get(how, ("the weights are the same numbers in another order", None))


def weight_shape_told(reason: Reason, details: Details) -> Told:
    message = "the weights are {} before and {} after".format(*map(shape_text, details["shapes"]))
    before, after = details["widths"]
    return (f"width {before} against {after}: {message}" if before != after else message), None


def slight_conditions(reasons: Sequence[Reason]) -> list[str]:
    most = max(abs(reason.details["factor"] - 1) for reason in reasons)
    return [
        f"it is no matter that a batch norm's factor, or its epsilon, moves a channel by {most:.2%}"
    ]


def line_text(details: Details) -> str:
    factors, shifts = details.get("factors", [1]), details.get("shifts", [0])
    parts = ["with its channels reversed (RGB and BGR)"] if details.get("reversed") else []
    if is_scaled(factors, shifts):
        parts.append(f"times {_factors_text(factors)}")
    if any(shifts):
        parts.append(f"plus {numbers_text(shifts)}")
    return ", ".join(parts) or "with small changes that are no factor and no shift"


def _factors_text(factors: Sequence[float]) -> str:
    """With the digits that it takes to tell them from 1."""
    furthest = max(factors, key=lambda one: abs(one - 1))
    moved = [one for one in factors if abs(one - 1) > abs(furthest - 1) / 4]
    digits = 4 if abs(furthest - 1) > 5e-3 else 6
    if len(moved) == 1 < len(factors) and (len(factors) > 4 or digits > 4):
        return f"{furthest:.{digits}g} in channel {factors.index(furthest)}"
    if digits > 4 and len(moved) < len(factors):
        return f"{min(factors):.6g} to {max(factors):.6g}, by channel"
    return numbers_text(factors) if digits == 4 else f"{furthest:.6g}"


def preprocessing_told(reason: Reason, details: Details) -> Told:
    if not details.get("folded"):
        return (
            f"preprocessing differs: after uses what before does, {line_text(details)}",
            "feed each model the input that it expects",
        )
    what = "reversed channels (RGB and BGR)" if details["reversed"] else "a scale for each channel"
    if "factors" in details:
        shift = " and a shift" if any(details["shifts"]) else ""
        what = f"a scale of {_factors_text(details['factors'])}{shift}"
    ratios = f", in the ratios {numbers_text(details['gains'])}" if "gains" in details else ""
    return (
        f"preprocessing is folded into the first weights: {what}{ratios}",
        "feed each model the input that it expects",
    )
