"""The sentences for how the files say that inputs are fed and outputs are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.compare.record import Reason
from tracer.engine.naming import title
from tracer.render.diff.words import Details, Told, number_text
from tracer.render.ink import safe
from tracer.render.words import plural


def _name(details: Details) -> str:
    return safe(title(details["port"].after.native))


def _subject(details: Details) -> str:
    return f"the {safe(details['what'])} of {_name(details)}"


def usage_told(reason: Reason, details: Details) -> Told:
    old, new, at = details["before"], details["after"], details.get("at")
    if at is None or not isinstance((old or new)[0], str):
        before, after = number_text(old), number_text(new)
        message = f"{_subject(details)} is {before} before and {after} after"
        return f"{message}, and the ops do not make up for that", f"state {before} in after"
    before, after = (_entry(one, at) for one in (old, new))
    counts = f"; there are {len(old):,} before and {len(new):,} after" * (len(old) != len(new))
    others = sum(left != right for left, right in zip(old[at + 1 :], new[at + 1 :]))
    more = f", and {plural(others, 'later one')} changed too" * bool(others and not counts)
    message = f"in {_subject(details)}, number {at} is {before} before and {after} after"
    return message + more + counts, f"give after the {safe(details['what'])} of before"


def _entry(texts: Sequence[Any], at: int) -> str:
    return f'"{number_text(texts[at])}"' if at < len(texts) else "missing"


def metadata_doubt(details: Details) -> str:
    if name := details.get("missing"):
        return f"the file {safe(name)}, with {_subject(details)}, is missing from a model"
    return f"{_subject(details)} changed, and so did these ops, which may make up for that"


def colour_conditions(reasons: Sequence[Reason]) -> list[str]:
    return [_colours(reason.details) for reason in reasons]


def _colours(details: Details) -> str:
    name, order = _name(details), details["after"]
    if "before" in details:
        return f"{name} is fed as {details['before']} to before and as {order} to after"
    return f"before takes {name} in {order} order, as after states"
