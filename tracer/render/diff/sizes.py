"""The sentences about sizes in a diff: the conditions on them, and the faults that rest on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.analyses.sizes import conditions_of
from tracer.compare.record import Reason
from tracer.compare.sizes.needs import LISTED
from tracer.dims import Dim
from tracer.render.causes import condition_texts
from tracer.render.diff.words import Details, Told, op_text
from tracer.render.ink import safe
from tracer.render.words import dim_text, joined, some


def sizes_text(sizes: Mapping[str, int]) -> str:
    return safe(", ".join(f"{name}={size}" for name, size in sizes.items()))


def link_conditions(reasons: Sequence[Reason]) -> list[str]:
    groups: dict[Dim, list[str]] = {}
    for reason in reasons:
        groups.setdefault(reason.details["size"], []).append(safe(reason.details["name"]))
    texts = [
        f"{' == '.join(names)} == {dim_text(size)}"
        if len(names) <= 3
        else f"{some(names)} equal {dim_text(size)}"
        for size, names in groups.items()
    ]
    return [joined(texts)]


def size_conditions(reasons: Sequence[Reason]) -> list[str]:
    needs = [reason.details["need"] for reason in reasons]
    if any(need.code == LISTED for need in needs):
        return ["the inputs have shapes that after lists"]
    texts = condition_texts(conditions_of(needs))
    return [joined(texts)] if texts else []


def pinned_told(reason: Reason, details: Details) -> Told:
    name, least, most = safe(details["name"]), details["least"], details["most"]
    sizes = f"{name} == {most}" if least == most else f"{least} <= {name} <= {most}"
    sizes += f" (at {sizes_text(details['others'])})" if details["others"] else ""
    return (
        f"after declares {name} free, but {op_text(reason.after)} pins it: {sizes}",
        f"export again so that no size in or ahead of {op_text(reason.after)} is a constant",
    )


def limit_told(reason: Reason, details: Details) -> Told:
    size, op = dim_text(details["size"]), op_text(reason.after)
    ours, theirs = details["before"], details["after"]
    return f"before runs up to {size} == {ours}; in after, {op} stops at {theirs}", None
