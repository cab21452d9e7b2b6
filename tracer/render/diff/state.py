"""The sentences of a diff about state."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.conditions import LoneState, StateFeedback
from tracer.compare.details import CrossedState, InitialState, StateOf, UncarriedState
from tracer.compare.record import Reason
from tracer.render.diff.words import SIDES, Explanation, number_text, op_text, port_name
from tracer.render.name_folding import in_braces
from tracer.render.style import elided, safe
from tracer.render.words import first_few, shape_text

_STARTS = {
    "empty": ", starting empty",
    "zeros": ", starting from zeros",
    "stated": ", starting from {}'s initial state",
    None: "",
}
_LONE_STATE = {
    "reset": "{side}'s recurrent state ({names}) is reset before each call",
    "kept": "{side}'s state ({names}) is reset whenever what it is made of changes",
    "unread": "nothing else reads {names}, which only {side} writes",
    "unset": "{side}'s state ({names}) is first set to {other}'s initial value",
}
_LATER = "so they differ from the second call on"


def _short(name: str) -> str:
    return elided(safe(name), 60)


def _listed(names: Sequence[str]) -> str:
    return (len(names) > 2 and in_braces(names)) or first_few([elided(name, 60) for name in names])


def state_text(reason: Reason, variable: StateOf) -> Explanation | str:
    name, side = _short(variable.name), variable.side
    if side is None:
        return f"the initial value of {name} cannot be worked out"
    own, other = SIDES[side], SIDES[1 - side]
    if reason.kind == "state-lone":
        fix = None if side else f"write the new value back, as {op_text(reason.before)} does"
        return f"only {own} keeps {name} from one call to the next, {_LATER}", fix
    if reason.kind == "state-write":
        fix = "store the new value" if side else None
        return f"{own} leaves {name} as it was, and {other} updates it, {_LATER}", fix
    return f"{own} keeps {name}, and trace cannot follow the state of {other}"


def crossed_text(crossed: CrossedState) -> Explanation:
    name, other = map(_short, crossed)
    return f"after stores in {name} what belongs in {other}, {_LATER}", f"store it in {other}"


def initial_text(initial: InitialState) -> str:
    if initial.element:
        what = "element {} is {} before and {} after".format(*map(number_text, initial.element))
    else:
        what = "it is {} before and {} after".format(*map(shape_text, initial.shapes))
    return f"{_short(initial.name)} starts from another value: {what}"


def uncarried_text(uncarried: UncarriedState) -> str:
    name, side, given = _short(uncarried.name), uncarried.side, port_name(uncarried.input)
    message = f"{SIDES[side]} updates {name}; {SIDES[1 - side]} takes it as {given}"
    return f"{message}, and has no output for its next value"


def feedback_conditions(conditions: Sequence[StateFeedback]) -> list[str]:
    groups: dict[tuple[int, str | None, bool], list[StateFeedback]] = {}
    for one in conditions:
        groups.setdefault((one.side, one.start, one.output is not None), []).append(one)
    texts = []
    for (side, start, is_fed), like in groups.items():
        inputs = _listed([port_name(one.input) for one in like])
        outputs = _listed([port_name(one.output) for one in like if one.output])
        what = f"feeds {outputs} back as {inputs}" if is_fed else f"keeps {inputs} between calls"
        texts.append(f"{SIDES[1 - side]}'s caller {what}{_STARTS[start].format(SIDES[side])}")
    return texts


def lone_state_conditions(conditions: Sequence[LoneState]) -> list[str]:
    sentence, by_side = _LONE_STATE[conditions[0].what], dict[int, list[str]]()
    for one in conditions:
        by_side.setdefault(one.side, []).append(safe(one.name))
    return [
        sentence.format(side=SIDES[side], other=SIDES[1 - side], names=_listed(names))
        for side, names in by_side.items()
    ]
