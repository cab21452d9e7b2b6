"""The sentences for flags, recurrent layers, spectra and non-maximum suppression."""

from __future__ import annotations

from tracer.compare.conditions import FlagSetting, UsualBoxes
from tracer.compare.details import RecurrentMistake, RecurrentWeights, WindowSample
from tracer.compare.record import Reason
from tracer.render.diff.words import SIDES, Explanation, number_text, op_text
from tracer.render.style import safe
from tracer.render.words import joined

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


def boxes_condition(usual: UsualBoxes) -> str:
    return _NEEDS[usual.what]


def flag_text(flag: FlagSetting) -> str:
    return f"{safe(flag.name)} is {str(flag.value).lower()}"


def padded_text(reason: Reason, side: int) -> Explanation:
    op = op_text((reason.before, reason.after)[side])
    fix = "cut its results to the count that it gives" if side else None
    return f"only {SIDES[side]} pads the boxes that {op} keeps, with box 0", fix


def window_text(found: WindowSample) -> str:
    before, after = number_text(found.before), number_text(found.after)
    sample = f"sample {found.sample} is {before} of its peak before"
    return f"the window differs: {sample}, and {after} after"


def recurrence_text(reason: Reason, mistake: RecurrentMistake) -> Explanation | str:
    op, side = op_text(reason.after) if reason.after else "after", mistake.side
    plain, changed = SIDES[side], SIDES[1 - side]
    match mistake.what:
        case "reset":
            return (
                f"{plain}'s reset gate scales the product of the state and its weights, "
                f"and {changed}'s scales the state first",
                f"apply the reset gate {'ahead of' if side else 'behind'} the product in {op} "
                f"(linear_before_reset = {1 - side})",
            )
        case "direction":
            return "the two run over the steps in opposite directions", f"reverse {op}"
        case "gates":
            moves = [move[::-1] if side else move for move in mistake.moves]
            what = "bias" if mistake.is_bias else "weights"
            gates = joined([f"its {_GATES[to]} has the {_GATES[old]}'s" for to, old in moves])
            message = f"after's gates are in another order: {gates} {what}"
            return message, f"reorder the {what} in {op}"
        case "double-bias":
            return f"{changed}'s bias is twice {plain}'s"
        case "no-bias":
            return f"{plain}'s gates have a bias, and {changed}'s have none"
        case "states":
            return "the first state and the first cell are swapped", f"swap them back in {op}"
        case "forget":
            return f"{changed} adds 1 to the forget gate's bias, and {plain} does not"


def recurrent_weights_text(found: RecurrentWeights) -> str:
    before, after = number_text(found.before), number_text(found.after)
    gates = joined([_GATES[gate] for gate in found.gates])
    where = f" in the {gates}" if gates else ""
    return f"the {found.what} differs{where}: {before} before, {after} after"
