"""The sentences for branches, recurrent layers, spectra and non-maximum suppression."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.record import Reason
from tracer.render.diff.words import Details, Told, number_text, op_text
from tracer.render.ink import safe
from tracer.render.words import joined

SUPPRESSION_SETTINGS = {
    "nms most": "the most boxes to keep of each class",
    "nms overlap": "the IoU threshold",
    "nms score": "the score threshold",
    "nms sigma": "the sigma of soft suppression",
    "nms order": "whether the boxes of all classes are sorted by score",
    "nms soft": "whether soft suppression keeps the IoU threshold",
    "nms apart": "whether an IoU threshold of 0 drops boxes that do not meet",
}
_NEEDS = {
    "boxes": "every box has an area, no two scores tie, and no IoU equals the threshold",
    "scores": "every box's score is above 0",
}
_GATES = {
    "i": "input gate",
    "f": "forget gate",
    "o": "output gate",
    "z": "update gate",
    "r": "reset gate",
    "c": "candidate",
    "h": "candidate",
}


def suppression_conditions(reasons: Sequence[Reason]) -> list[str]:
    return [_NEEDS[reason.details["needs"]] for reason in reasons]


def flag_text(flag: Details) -> str:
    return f"{safe(flag['name'])} is {str(flag['value']).lower()}"


def padded_told(reason: Reason, details: Details) -> Told:
    side, visit = ("after", reason.after) if details["is_afters"] else ("before", reason.before)
    fix = "cut its results to the count that it gives" if details["is_afters"] else None
    return f"only {side} pads the boxes that {op_text(visit)} keeps, with box 0", fix


def selection_told(_: Reason, details: Details) -> Told:
    before, after = (
        f"cut to {joined([*map(str, cuts)])}" if cuts else "not cut" for cuts in details["cuts"]
    )
    return f"a size that depends on data is {before} before, and {after} after", None


def spectrum_told(_: Reason, details: Details) -> Told:
    if relation := details.get("relation"):
        return f"after's result is the {relation} of before's", None
    before, after = (number_text(details[side]) for side in ("before", "after"))
    return (
        f"the window differs: sample {details['sample']} is {before} of its peak before, "
        f"and {after} after",
        None,
    )


def branch_told(reason: Reason, _: Details) -> Told:
    ours, theirs = ("before", "after") if reason.before else ("after", "before")
    where = op_text(reason.before or reason.after)
    return f"{ours} branches at {where}, and {theirs} does not: they part on one of its arms", None


def recurrence_told(reason: Reason, details: Details) -> Told:
    """A slip that `is_mended` turns after into before; any other turns before into after."""
    op = op_text(reason.after) if reason.after else "after"
    plain, slipped = ("after", "before") if details.get("is_mended") else ("before", "after")
    match details["slip"]:
        case "reset":
            when = "ahead of" if details["is_mended"] else "behind"
            return (
                f"{plain}'s reset gate scales the product of the state and its weights, "
                f"and {slipped}'s scales the state first",
                f"apply the reset gate {when} the product in {op} "
                f"(linear_before_reset = {int(not details['is_mended'])})",
            )
        case "direction":
            return "the two run over the steps in opposite directions", f"reverse {op}"
        case "gates":
            moves = [move[:: -1 if details["is_mended"] else 1] for move in details["moves"]]
            what = "bias" if details["is_bias"] else "weights"
            some = joined([f"its {_GATES[to]} has the {_GATES[old]}'s" for to, old in moves])
            return (
                f"after's gates are in another order: {some} {what}",
                f"reorder the {what} in {op}",
            )
        case "bias" if details["factor"]:
            return (
                f"{slipped}'s bias is twice {plain}'s",
                None,
            )
        case "bias":
            return f"{plain}'s gates have a bias, and {slipped}'s have none", None
        case "states":
            return "the first state and the first cell are swapped", f"swap them back in {op}"
        case "forget":
            return f"{slipped} adds 1 to the forget gate's bias, and {plain} does not", None
    before, after = (number_text(details[side]) for side in ("before", "after"))
    if details["slip"] == "setting":
        return f"{details['what']}: {before} before, {after} after", f"make it {before} in {op}"
    gates = joined([_GATES[gate] for gate in details["gates"]])
    where = f" in the {gates}" if gates else ""
    return f"the {details['what']} differs{where}: {before} before, {after} after", None
