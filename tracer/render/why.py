"""What `trace why` prints: where each dim of a tensor comes from, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.provenance import SizePlace
from tracer.analyses.why import DimOriginLine, DimOrigins
from tracer.dims import spell
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.render.attributes import origin_json
from tracer.render.causes import cause_text
from tracer.render.document import SCHEMA, Json, shape_json
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, safe
from tracer.render.type_origin import setter_text
from tracer.render.words import contents_text, dim_json, dim_text, fact_text, plural
from tracer.steps.record import Ref, Visit

_DEEPEST = 12  # levels of indentation
_WIDEST_SIZE = 40


def why_lines(trace: Trace, origins: DimOrigins, style: TextStyle) -> Iterator[str]:
    names, fact = DisplayNames(trace), origins.ref.fact
    contents = f" = {text}" if (text := contents_text(fact)) else ""
    yield f"{style('strong', safe(value_name(origins.ref.native)))} is {fact_text(fact)}{contents}"
    if origins.ref.visit and names.origin(origins.ref.visit.node):
        yield style("faint", f"made by {names.placed(origins.ref.visit)}")
    if fact.shape is None and fact.cause:
        yield f"its rank is unknown because {cause_text(fact.cause, names)}"
    for part, chains in (("axis", origins.axes), ("element", origins.elements)):
        for index, chain in chains.items():
            size = _size(SizePlace(origins.ref, index, in_contents=part == "element"))
            yield from ("", style("strong", f"{part} {index} is {size}"))
            rows = [row for line in chain for row in _rows(trace, line, names)]
            wide = min(max(len(size) for size, _ in rows), _WIDEST_SIZE)
            yield from (f"  {size:{wide}}  {text}" for size, text in rows)
    if origins.type_path:
        yield from ("", style("strong", f"its type is {safe(fact.dtype or '')}"))
        if run := _run_text([ref.visit for ref in origins.type_path[:-1]], names):
            yield f"  passed on by {run}"
        yield f"  set by {setter_text(trace, origins.type_path[-1], names)}"


def why_json(trace: Trace, origins: DimOrigins) -> Json:
    names, fact = DisplayNames(), origins.ref.fact
    axes = [
        {"axis": axis, "chain": [_line_json(trace, line, names) for line in chain]}
        for axis, chain in origins.axes.items()
    ]
    unknown = cause_text(fact.cause, names) if fact.shape is None and fact.cause else None
    tensor = {"id": origins.ref.native.id, "shape": shape_json(fact.shape), "unknown": unknown}
    typed = _type_json(trace, origins.type_path, names) if origins.type_path else None
    return {"schema": SCHEMA, **tensor, "axes": axes, "type": typed}


def _type_json(trace: Trace, path: Sequence[Ref], names: DisplayNames) -> Json:
    *passed, origin = path
    return {
        "dtype": origin.fact.dtype,
        "copied_by": list(dict.fromkeys(ref.visit.node.name for ref in passed if ref.visit)),
        "op": origin.visit.node.name if origin.visit else None,
        "tensor": origin.value.id if origin.value else None,
        "message": f"set by {setter_text(trace, origin, names)}",
    }


def _size(place: SizePlace) -> str:
    return "?" if place.dim is None else dim_text(place.dim)


def _rows(trace: Trace, line: DimOriginLine, names: DisplayNames) -> Iterator[tuple[str, str]]:
    name = f"{line.name} = " if line.name not in (None, "x") else ""
    size = "  " * min(line.depth, _DEEPEST) + name + _size(line.place)
    if run := _run_text([place.ref.visit for place in line.copies], names):
        yield size, f"passed on by {run}"
    yield size, _origin_text(trace, line, names)


def _run_text(visits: Sequence[Visit | None], names: DisplayNames) -> str | None:
    """Names the ops that pass a size or a type on unchanged. `visits` has the nearest first."""
    ops = list(dict.fromkeys(filter(None, visits)))
    if not ops:
        return None
    ends = list(dict.fromkeys(names.op(visit) for visit in (ops[-1], ops[0])))
    return ends[0] if len(ops) == 1 else f"{plural(len(ops), 'op')}, {' to '.join(ends)}"


def _origin_text(trace: Trace, line: DimOriginLine, names: DisplayNames) -> str:
    place = line.place
    ref = place.ref
    visit: Visit | None = ref.visit or (ref.step.site if ref.step else None)
    part = f"{'element' if place.in_contents else 'axis'} {place.index}"
    op = f"{safe(visit.node.op)} {names.placed(visit)}" if visit else ""
    if line.link.formula is not None:
        return f"= {spell(line.link.formula)}, at {op}" + ", as above" * line.is_repeat
    if line.cause:
        reason = cause_text(line.cause, names)
        return reason if line.cause.named else f"unknown because {reason}"
    if ref in trace.adopted:
        return f"as the file stores it for {op}"
    if ref.constant:
        is_assumed = ref.constant in trace.options.guessed.values()
        kind = "assumed constant" if is_assumed else "constant" if place.in_contents else "weight"
        return f"{part} of the {kind} {names.tensor(ref)} {fact_text(ref.fact)}"
    if ref in trace.main.inputs:
        return f"{part} of the input {safe(value_name(ref.native))}"
    return f"set by {op}" if op else "given"


def _line_json(trace: Trace, line: DimOriginLine, names: DisplayNames) -> Json:
    place, formula = line.place, line.link.formula
    ref = place.ref
    return {
        "depth": line.depth,
        "name": line.name,
        "size": None if place.dim is None else dim_json(place.dim),
        "copied_by": list(dict.fromkeys(p.ref.visit.node.name for p in line.copies if p.ref.visit)),
        "op": ref.visit.node.name if ref.visit else None,
        **(origin_json(ref.visit.node.origin) if ref.visit else {}),
        "tensor": ref.value.id if ref.value else None,
        "element" if place.in_contents else "axis": place.index,
        "formula": None if formula is None else spell(formula),
        "message": _origin_text(trace, line, names),
    }
