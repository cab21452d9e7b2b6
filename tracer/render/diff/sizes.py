"""The sentences about sizes in a diff: the conditions on them, and the faults that rest on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.analyses.sizes import conditions_of
from tracer.compare.record import Reason
from tracer.compare.sizes.edges import SizeThreshold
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
    name = safe(details["name"])
    if "size" in details:
        sizes = f"{name} == {dim_text(details['size'])}"
    else:
        least, most = details["least"], details["most"]
        sizes = f"{name} == {most}" if least == most else f"{least} <= {name} <= {most}"
        sizes += f" (at {sizes_text(details['others'])})" if details["others"] else ""
    return (
        f"after declares {name} free, but {op_text(reason.after)} pins it: {sizes}",
        None
        if "size" in details
        else f"export again so that no size in or ahead of {op_text(reason.after)} is a constant",
    )


def limit_told(reason: Reason, details: Details) -> Told:
    size, op = dim_text(details["size"]), op_text(reason.after)
    ours, theirs = details["before"], details["after"]
    return f"before runs up to {size} == {ours}; in after, {op} stops at {theirs}", None


def refusal_conditions(reasons: Sequence[Reason]) -> list[str]:
    choices = [reason.details["sizes"] for reason in reasons]
    empty = [f"{safe(name)} >= 1" for sizes in choices for name, size in sizes.items() if not size]
    others = [sizes_text(sizes) for sizes in choices if all(sizes.values())]
    refused = [f"after is not given sizes that it refuses, such as {one}" for one in others[:1]]
    return [*empty, *refused]


def edge_told(reason: Reason, details: Details) -> Told:
    if "edges" not in details:
        return "the two make other values of the same positions", None
    ours, theirs = details["edges"]
    edge, old, new = theirs or ours, op_text(reason.before), op_text(reason.after)
    if edge.kind in ("tail", "table"):
        other = "the other side's" if ours and theirs else "what the other side computes"
        return f"a table that {new if theirs else old} reads by position is not {other}", None
    size = dim_text(edge.size)
    does = {"branch": f"tests {size} against", "chunk": f"divides {size} by"}.get(edge.kind)
    does = does or (f"slices {size} at" if reason.kind == "slice" else "bounds positions at")
    if not ours:
        return f"{new} {does} {_number(theirs)}; before has no such number", None
    if not theirs:
        return f"before {does} {_number(ours)}, in {old}; after has no such number", None
    return f"before {does} {_number(ours)}; {new} {does} {_number(theirs)}", None


def _number(edge: SizeThreshold) -> int:
    return (edge.number + 1) // 2 if edge.kind == "chunk" else edge.number


def parting_text(details: Details) -> str:
    """What follows the message of a difference that only some sizes show."""
    if onset := details.get("onset"):
        size, number = safe(onset["size"]), onset["number"]
        if onset["are_tokens"]:
            return f"; they part from {number} tokens on ({size} >= {number})"
        return f"; they part from {size} == {number} on"
    if "part_at" in details:
        sizes = [sizes_text(details[key]) for key in ("part_at", "agree_at")]
        return f"; they part at {sizes[0]}, and not at {sizes[1]}"
    return ""


def too_long_text(reason: Reason) -> str:
    edge, op = reason.details["edge"], op_text(reason.after or reason.before)
    return (
        f"{op} may make them part where {dim_text(edge.size)} nears {edge.number}, "
        f"and a test at {sizes_text(reason.details['sizes'])} is too much work"
    )
