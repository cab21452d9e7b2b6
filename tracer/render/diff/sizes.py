"""The sentences about sizes in a diff: the conditions on them, and the faults that rest on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.analyses.sizes import conditions_of
from tracer.compare.conditions import LinkedSize, RefusedSizes
from tracer.compare.details import (
    ChangedThreshold,
    PinnedSize,
    SelectionCuts,
    ShorterLimit,
    TiedAxes,
    UntestedThreshold,
)
from tracer.compare.record import FailingSizes, Onset, Reason
from tracer.compare.sizes.requirements import LISTED
from tracer.compare.sizes.size_thresholds import TABLE_KINDS
from tracer.dims import Dim
from tracer.render.causes import condition_texts
from tracer.render.diff.words import Explanation, op_text
from tracer.render.style import safe
from tracer.render.words import dim_text, first_few, joined
from tracer.steps.finding import Requirement


def sizes_text(sizes: Mapping[str, int]) -> str:
    return safe(", ".join(f"{name}={size}" for name, size in sizes.items()))


def linked_sizes_condition(links: Sequence[LinkedSize]) -> str:
    groups: dict[Dim, list[str]] = {}
    for name, size in links:
        groups.setdefault(size, []).append(safe(name))
    texts = [
        f"{' == '.join(names)} == {dim_text(size)}"
        if len(names) <= 3
        else f"{first_few(names)} equal {dim_text(size)}"
        for size, names in groups.items()
    ]
    return joined(texts)


def requirement_conditions(needs: Sequence[Requirement]) -> list[str]:
    if any(need.code == LISTED for need in needs):
        return ["the inputs have shapes that after lists"]
    texts = condition_texts(conditions_of(needs))
    return [joined(texts)] if texts else []


def pinned_text(op: str, pinned: TiedAxes | PinnedSize) -> Explanation | str:
    name = safe(pinned.name)
    message = f"after declares {name} free, but {op} pins it"
    if isinstance(pinned, TiedAxes):
        return f"{message}: {name} == {dim_text(pinned.size)}"
    least, most = pinned.least, pinned.most
    sizes = f"{name} == {most}" if least == most else f"{least} <= {name} <= {most}"
    sizes += f" (at {sizes_text(pinned.others)})" if pinned.others else ""
    return f"{message}: {sizes}", f"export again so that no size in or ahead of {op} is a constant"


def limit_text(op: str, limit: ShorterLimit) -> str:
    size = dim_text(limit.size)
    return f"before runs up to {size} == {limit.before}; in after, {op} stops at {limit.after}"


def selection_text(cuts: SelectionCuts) -> str:
    before, after = (f"cut to {joined([*map(str, own)])}" if own else "not cut" for own in cuts)
    return f"a size that depends on data is {before} before, and {after} after"


def refused_sizes_conditions(conditions: Sequence[RefusedSizes]) -> list[str]:
    choices = [one.sizes for one in conditions]
    empty = [f"{safe(name)} >= 1" for sizes in choices for name, size in sizes.items() if not size]
    others = [sizes_text(sizes) for sizes in choices if all(sizes.values())]
    refused = [f"after is not given sizes that it refuses, such as {one}" for one in others[:1]]
    return [*empty, *refused]


def threshold_text(reason: Reason, changed: ChangedThreshold) -> str:
    ours, theirs, size = changed.before, changed.after, dim_text(changed.size)
    old, new = op_text(reason.before), op_text(reason.after)
    if changed.kind in TABLE_KINDS:
        other = "what the other side computes" if None in (ours, theirs) else "the other side's"
        return (
            f"a table that {old if theirs is None else new} reads by position differs from {other}"
        )
    does = {"branch": f"tests {size} against", "chunk": f"divides {size} by"}.get(changed.kind)
    does = does or (f"slices {size} at" if reason.kind == "slice" else "bounds positions at")
    if ours is None:
        return f"{new} {does} {theirs}; before has no such number"
    if theirs is None:
        return f"before {does} {ours}, in {old}; after has no such number"
    return f"before {does} {ours}; {new} {does} {theirs}"


def onset_text(sizes: Onset | FailingSizes | None) -> str:
    """What follows the message of a difference that only some sizes show."""
    match sizes:
        case Onset(size, number, counts_tokens=True):
            return f"; they differ from {number} tokens on ({safe(size)} >= {number})"
        case Onset(size, number):
            return f"; they differ from {safe(size)} == {number} on"
        case FailingSizes(differ_at, agree_at):
            return f"; they differ at {sizes_text(differ_at)}, and not at {sizes_text(agree_at)}"
    return ""


def too_long_text(reason: Reason, untested: UntestedThreshold) -> str:
    op = op_text(reason.after or reason.before)
    return (
        f"{op} may make them differ where {dim_text(untested.size)} nears {untested.number}, "
        f"and a test at {sizes_text(untested.sizes)} is too much work"
    )
