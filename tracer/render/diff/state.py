"""The sentences of a diff about state, and about ports that changed places."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tracer.compare.record import Reason
from tracer.render.diff.words import Details, Told, number_text, op_text, port_name
from tracer.render.folding import folded
from tracer.render.ink import elided, safe
from tracer.render.words import shape_text, some

_SIDES = ("before", "after")
_STARTS = {
    "empty": ", starting empty",
    "zeros": ", starting from zeros",
    "stated": ", starting from {}'s initial state",
    None: "",
}


def _name(details: Details) -> str:
    return elided(safe(details["name"]), 60)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return (len(names) > 2 and folded(names)) or some([elided(name, 60) for name in names])


def _lone(reason: Reason, details: Details) -> Told:
    side = details["side"]
    message = f"only {_SIDES[side]} keeps {_name(details)} from one call to the next"
    fix = f"write the new value back, as {op_text(reason.before)} does"
    return f"{message}, so they part from the second call on", None if side else fix


def _stale(reason: Reason, details: Details) -> Told:
    side = details["side"]
    message = f"{_SIDES[side]} leaves {_name(details)} as it was, and {_SIDES[1 - side]} updates it"
    return (
        f"{message}, so they part from the second call on",
        "store the new value" if side else None,
    )


def _crossed(reason: Reason, details: Details) -> Told:
    name, other = _name(details), elided(safe(details["other"]), 60)
    message = (
        f"after stores in {name} what belongs in {other}, so they part from the second call on"
    )
    return message, f"store it in {other}"


def _initial(reason: Reason, details: Details) -> Told:
    if numbers := details["numbers"]:
        old, new = number_text(numbers.before), number_text(numbers.after)
        told = f"element {numbers.index[0]} is {old} before and {new} after"
    else:
        told = "it is {} before and {} after".format(*map(shape_text, details["shapes"]))
    return f"{_name(details)} starts from another value: {told}", "give it before's initial value"


def _no_output(reason: Reason, details: Details) -> Told:
    side, port = details["side"], details["input"]
    given = port_name((port.after, port.before)[side])
    message = f"{_SIDES[side]} updates {_name(details)}; {_SIDES[1 - side]} takes it as {given}"
    return f"{message}, and has no output for its next value", None


STATE_FAULTS: dict[str, Callable[[Reason, Details], Told]] = {
    "state-lone": _lone,
    "state-write": _stale,
    "state-crossed": _crossed,
    "state-initial": _initial,
    "state-output": _no_output,
}


def state_doubt(details: Details) -> str:
    if "side" not in details:
        return f"the initial value of {_name(details)} cannot be worked out"
    ours, theirs = _SIDES[details["side"]], _SIDES[1 - details["side"]]
    return f"{ours} keeps {_name(details)}, and trace cannot follow the state of {theirs}"


def _feedback(reasons: Sequence[Reason]) -> list[str]:
    groups: dict[tuple[int, str | None, bool], list[Details]] = {}
    for details in (reason.details for reason in reasons):
        key = details["side"], details["start"], details["output"] is not None
        groups.setdefault(key, []).append(details)
    texts = []
    for (side, start, is_fed), like in groups.items():
        inputs = _listed(port_name(one["input"]) for one in like)
        outputs = is_fed and _listed(port_name(one["output"]) for one in like)
        what = f"feeds {outputs} back as {inputs}" if is_fed else f"keeps {inputs} between calls"
        texts.append(f"{_SIDES[1 - side]}'s caller {what}{_STARTS[start].format(_SIDES[side])}")
    return texts


def _per_side(sentence: str) -> Callable[[Sequence[Reason]], list[str]]:
    def texts(reasons: Sequence[Reason]) -> list[str]:
        names: dict[int, list[str]] = {}
        for details in (reason.details for reason in reasons):
            names.setdefault(details["side"], []).append(safe(details["name"]))
        return [
            sentence.format(side=_SIDES[side], other=_SIDES[1 - side], names=_listed(some))
            for side, some in names.items()
        ]

    return texts


def _beam_order(reasons: Sequence[Reason]) -> list[str]:
    return [f"{port_name(one.details['input'])} is 0, 1, 2 and so on" for one in reasons]


def _places(reasons: Sequence[Reason]) -> list[str]:
    texts = []
    for details in (reason.details for reason in reasons):
        moves = [f"{port_name(port.before)} at {port.positions[1]}" for port in details["ports"]]
        verb = "fed" if details["kind"] == "input" else "read"
        texts.append(f"after's {details['kind']}s are {verb} in their new places: {some(moves)}")
    return texts


STATE_CONDITIONS: dict[str, Callable[[Sequence[Reason]], list[str]]] = {
    "feedback": _feedback,
    "beam-order": _beam_order,
    "state-reset": _per_side("{side}'s recurrent state ({names}) is reset before each call"),
    "state-kept": _per_side(
        "{side}'s state ({names}) is reset whenever what it is made of changes"
    ),
    "state-unread": _per_side("nothing else reads {names}, which only {side} writes"),
    "state-unset": _per_side("{side}'s state ({names}) is first set to {other}'s initial value"),
    "places": _places,
}
