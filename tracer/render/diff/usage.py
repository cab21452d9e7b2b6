"""The sentences for how the files say that inputs are fed and outputs are read."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.conditions import ColourOrder, MovedPorts
from tracer.compare.details import StatedUsage
from tracer.engine.naming import value_name
from tracer.ir.constant import Absent
from tracer.render.diff.words import Explanation, number_text, port_name
from tracer.render.style import safe
from tracer.render.words import first_few, plural


def _subject(stated: StatedUsage) -> str:
    return f"the {safe(stated.what)} of {safe(value_name(stated.port.native))}"


def usage_text(stated: StatedUsage) -> Explanation:
    _, _, old, new, at = stated
    if (
        not (isinstance(old, tuple) and isinstance(new, tuple))
        or at is None
        or not isinstance((old or new)[0], str)
    ):
        before, after = number_text(old), number_text(new)
        message = f"{_subject(stated)} is {before} before and {after} after"
        return f"{message}, and the ops do not make up for that", f"state {before} in after"
    before, after = (_entry(one, at) for one in (old, new))
    counts = f"; there are {len(old):,} before and {len(new):,} after" * (len(old) != len(new))
    others = sum(left != right for left, right in zip(old[at + 1 :], new[at + 1 :]))
    more = f", and {plural(others, 'later one')} changed too" * bool(others and not counts)
    message = f"in {_subject(stated)}, number {at} is {before} before and {after} after"
    return message + more + counts, f"give after the {safe(stated.what)} of before"


def _entry(texts: Sequence[object], at: int) -> str:
    return f'"{number_text(texts[at])}"' if at < len(texts) else "missing"


def metadata_text(stated: StatedUsage) -> str:
    for one in (stated.before, stated.after):
        if isinstance(one, Absent):
            return f"the file {safe(one.where)}, with {_subject(stated)}, is missing from a model"
    return f"{_subject(stated)} changed, and so did these ops, which may make up for that"


def colour_condition(colours: ColourOrder) -> str:
    name = safe(value_name(colours.port.native))
    if colours.before is not None:
        return f"{name} is fed as {colours.before} to before and as {colours.after} to after"
    return f"before takes {name} in {colours.after} order, as after states"


def moved_ports_condition(moved: MovedPorts) -> str:
    places = first_few([f"{port_name(ref)} at {place}" for ref, place in moved.places])
    verb = "fed" if moved.role == "input" else "read"
    return f"after's {moved.role}s are {verb} in their new places: {places}"
