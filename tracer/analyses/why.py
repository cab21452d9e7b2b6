"""Answers `trace why`: finds a tensor by name, and follows each of its dims back to its source.

It also finds a module's ops by the module's name.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, field

from tracer.analyses.provenance import Provenance, SizeLink, SizePlace
from tracer.analyses.type_origin import TypeOrigins
from tracer.dims import Cause, CauseKind, symbols
from tracer.engine.naming import all_names, suggestions, value_name
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.steps.record import Ref, Visit


def modules_named(trace: Trace, wanted: str) -> dict[str, list[Visit]]:
    """Each module path that ends in `wanted`, with its ops in running order, without constants."""
    whole_parts = re.compile(rf"(?<![^./]){re.escape(wanted.rstrip('./'))}(?![^./])")
    found = defaultdict(list)
    for visit in trace.visits() if wanted.rstrip("./") else ():
        if not visit.is_constant:
            paths = (visit.node.origin.path, visit.node.name)
            if match := next(filter(None, map(whole_parts.search, paths)), None):
                found[match.string[: match.end()]].append(visit)
    return found


_MOST_ELEMENTS = 8
_MOST_OFFERED = 6


class DimOriginLine(Struct):
    """One line of the answer: the place where a number is made, and the copies that lead to it."""

    depth: int  # it grows where a formula has several parents
    name: str | None  # what the formula above calls this number
    copies: Sequence[SizePlace]  # nearest first
    place: SizePlace
    link: SizeLink
    cause: Cause | None = None  # why the chain ends here, if the number is unknown or from data
    is_repeat: bool = False  # it is already explained above


class DimOrigins(Struct):
    """Where each dim of one tensor comes from."""

    ref: Ref
    axes: dict[int, list[DimOriginLine]]  # empty if the rank is unknown
    elements: dict[int, list[DimOriginLine]] = field(
        default_factory=dict
    )  # of a short list of sizes
    type_path: Sequence[Ref] = ()  # back to the tensor that sets its element type


def dim_origins(trace: Trace, ref: Ref, axis: int | None = None) -> DimOrigins:
    shape = ref.fact.shape
    type_path = TypeOrigins(trace).path(ref) if axis is None and ref.fact.dtype else ()
    if shape is None:
        return DimOrigins(ref, {}, type_path=type_path)
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise InputError(
            f"{value_name(ref.native)} has rank {len(shape)}, so there is no axis {axis}"
        )
    provenance = Provenance(trace)
    axes = range(len(shape)) if axis is None else [axis % len(shape)]
    origins = DimOrigins(
        ref, {one: _chain(provenance, SizePlace(ref, one)) for one in axes}, {}, type_path
    )
    contents = ref.fact.contents or ()
    if axis is None and ref.step and "int" in (ref.fact.dtype or "") and len(shape) <= 1:
        places = [SizePlace(ref, index, True) for index in range(len(contents))][:_MOST_ELEMENTS]
        origins.elements = {p.index: _chain(provenance, p) for p in places if p.dim is not None}
    return origins


def _chain(provenance: Provenance, start: SizePlace) -> list[DimOriginLine]:
    """The lines for one dim, depth first."""
    lines: list[DimOriginLine] = []
    seen: set[SizePlace] = set()
    pending: list[tuple[int, str | None, SizePlace]] = [(0, None, start)]
    while pending:
        depth, name, first = pending.pop()
        *copies, place = provenance.past_copies(first)
        link = provenance.simplified(place)
        is_repeat = place in seen and bool(link.parents)
        cause = None if link.parents else _cause(place)
        lines.append(DimOriginLine(depth, name, copies, place, link, cause, is_repeat))
        if not is_repeat:
            seen.add(place)
            below = depth + (len(link.parents) > 1)
            pending += [(below, *parent) for parent in reversed(link.parents.items())]
    return lines


def _cause(place: SizePlace) -> Cause | None:
    found = () if place.dim is None else symbols(place.dim)
    causes = [one.cause for one in found if one.cause.kind is not CauseKind.INPUT]
    return min(causes, key=lambda cause: cause.named, default=None)


def _ambiguity(wanted: str, found: list[str]) -> InputError:
    shown = ", ".join(found[:_MOST_OFFERED]) + (", ..." if found[_MOST_OFFERED:] else "")
    return InputError(f"{wanted!r} is part of {len(found)} names: {shown}")


def find_tensor(trace: Trace, wanted: str) -> Ref:
    """The tensor that an id, a name, an op's name, a module or a unique part stands for."""
    refs = [*trace.main.inputs, *trace.main.outputs]
    by_op: list[tuple[str, Ref]] = []
    for visit in trace.visits():
        results = [ref for ref in visit.outputs if ref]
        refs += [*results, *[ref for ref in visit.inputs if ref and ref.constant]]
        node = visit.node
        names = filter(None, (node.name, node.label, f"#{node.name}", *node.origin.names))
        by_op += [(name, results[0]) for name in names if results]
    by_tensor = [(name, ref) for ref in refs if ref.value for name in all_names(ref.value)]
    for name, ref in (*by_tensor, *by_op):
        if name == wanted:
            return ref
    modules = modules_named(trace, wanted)
    if len(modules) > 1:
        raise _ambiguity(wanted, list(modules))
    # A module's name means the last tensor that it makes.
    if made := [one for ops in modules.values() for one in ops if any(one.outputs)]:
        return next(filter(None, made[-1].outputs))
    everything = [*by_op, *by_tensor]
    partial: dict[object, tuple[str, Ref]] = {}
    for name, ref in everything:
        if wanted in name:
            partial.setdefault(ref.visit.node if ref.visit else ref.value, (name, ref))
    # A scope's name stands for the one op in it that is no constant.
    for matches in (list(partial.values()), [m for m in partial.values() if not m[1].constant]):
        if len(matches) == 1:
            return matches[0][1]
    if partial:
        raise _ambiguity(wanted, [name for name, _ in partial.values()])
    choices = suggestions(wanted, [value_name(ref.value) for ref in refs if ref.value], "tensor")
    raise InputError(f"no tensor or op is named {wanted!r}; {choices}")
