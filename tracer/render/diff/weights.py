"""The sentences for weights that differ, and for what was folded into them."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.conditions import SlightFactor
from tracer.compare.details import (
    ChangedWeights,
    Preprocessing,
    ScaleShift,
    WeightOrder,
    WeightShapes,
)
from tracer.compare.record import Reason
from tracer.render.diff.words import Explanation, numbers_text
from tracer.render.words import list_text, plural, shape_text


def changed_weights_text(found: ChangedWeights) -> str:
    if found.gains:
        return f"the weights are scaled by input channel, in the ratios {numbers_text(found.gains)}"
    if found.likeness is None:
        verb = "differs" if found.changed == 1 else "differ"
        where = "" if found.row is None else f", all in output channel {found.row}"
        return f"{found.changed:,} of {plural(found.total, 'weight')} {verb}{where}"
    how = "are unrelated" if found.likeness < 0.5 else "differ"
    return f"the {found.total:,} weights {how} (cosine {found.likeness:.4f})"


def weight_order_text(op: str, found: WeightOrder) -> Explanation | str:
    order, shape, source = list_text(found.axes), shape_text(found.shape), shape_text(found.source)
    match found.how:
        case "transposed":
            fix = f"transpose the weights of {op} by {order}"
            fix += f" and reshape to {shape}" if found.shape else ""
            return "the weights are the same, but transposed", fix
        case "reshaped":
            message = f"the weights were reshaped from {source} to {shape}, not transposed"
            return message, f"transpose the {source} weights by {order}"
        case "reversed":
            message = f"the weights are reversed along axis {found.axes[0]}"
            return message, f"reverse that axis in {op}"
        case "nibbles":
            return "the two 4-bit codes of each byte are swapped", "pack them the other way round"
        case "flipped":
            return "the kernel is flipped in space", f"reverse the kernel's spatial axes in {op}"
        case "inputs-reversed":
            return "the weights' input channels are reversed", f"reverse them in {op}"
        case "shuffled":
            return "the weights are the same numbers in another order"


def weight_shapes_text(found: WeightShapes) -> str:
    message = "the weights are {} before and {} after".format(*map(shape_text, found.shapes))
    before, after = found.widths
    return f"width {before} against {after}: {message}" if before != after else message


def slight_factor_condition(conditions: Sequence[SlightFactor]) -> str:
    most = max(abs(one.factor - 1) for one in conditions)
    moved = f"a batch norm's factor, or its epsilon, moves a channel by {most:.2%}"
    return f"it does not matter that {moved}"


def scale_shift_text(reason: Reason, line: ScaleShift) -> str:
    shifts = line.shifts
    if reason.kind == "bias" and 0 < (count := sum(map(bool, shifts))) <= len(shifts) // 4:
        first = next(at for at, shift in enumerate(shifts) if shift)
        return f"{count} of {len(shifts)} biases differ, number {first} by {shifts[first]:.4g}"
    return f"after's result is before's {_line_text(line)}"


def _line_text(line: ScaleShift, is_reversed: bool = False) -> str:
    parts = ["with its channels reversed (RGB and BGR)"] if is_reversed else []
    if line.is_scaled:
        parts.append(f"times {_factors_text(line.factors)}")
    if any(line.shifts):
        parts.append(f"plus {numbers_text(line.shifts)}")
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


def preprocessing_text(found: Preprocessing) -> str:
    is_folded, is_reversed, line, gains = found
    if line and not is_folded:
        return (
            f"preprocessing differs: after uses what before does, {_line_text(line, is_reversed)}"
        )
    what = "reversed channels (RGB and BGR)" if is_reversed else "a scale for each channel"
    if line:
        what = f"a scale of {_factors_text(line.factors)}" + " and a shift" * any(line.shifts)
    ratios = f", in the ratios {numbers_text(gains)}" if gains else ""
    return f"preprocessing is folded into the first weights: {what}{ratios}"
