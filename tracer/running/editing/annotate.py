"""Writes the traced shapes into an ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct

from tracer.dims import CauseKind, Dim, symbols
from tracer.engine.claims import claims, contradicts
from tracer.engine.naming import all_values
from tracer.engine.record import Trace
from tracer.frameworks.editing.cut import PortType
from tracer.frameworks.editing.onnx_files import annotated
from tracer.frameworks.originals import reopen
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.render.words import dim_json
from tracer.running.addresses import is_tensor
from tracer.running.process import check_constants_untouched
from tracer.steps.record import Ref, Visit


class Annotation(Struct, frozen=True):
    """The annotated file, and counts of what was written."""

    data: Iterable[bytes]
    written: int  # shapes
    replaced: int  # of those, where the file's contradicted the trace
    unknown: int


def annotate(trace: Trace) -> Annotation:
    model = trace.model
    if model.format != "onnx":
        raise InputError(f"annotate writes ONNX only, and this is a {model.description}")
    source = reopen(model.name)
    check_constants_untouched(trace)
    labels, uncertain = _labels(trace), _uncertain_tensors(trace)
    types: dict[Value, PortType] = {}
    for value, ref in _tensors(trace):
        shape = None if ref in uncertain else ref.fact.shape
        now = PortType(ref.fact.dtype, None if shape is None else [_text(d, labels) for d in shape])
        types[value] = now if types.get(value, now) == now else PortType(now.dtype, None)
    if trace.changed:  # the shapes in a branch that is not taken are those of other sizes
        for value in all_values(model):
            if value not in types and value.declared and not value.constant:
                types[value] = PortType(value.declared.dtype, None)
    # Without a shape to write, the file's own stays, unless the user's sizes have outdated it.
    ours = {v: t for v, t in types.items() if t.dtype and (t.shape is not None or trace.changed)}
    written = sum(one.shape is not None for one in ours.values())
    stale = {ref.value for _, ref, shape, claim in claims(trace) if contradicts(shape, claim)}
    data = annotated(source, model, ours)
    return Annotation(data, written, len(stale & ours.keys()), len(types) - written)


def _tensors(trace: Trace) -> Iterator[tuple[Value, Ref]]:
    """The tensors of the main graph and its bodies. A function has many callers, so is left out."""
    yield from (
        (ref.native, ref) for ref in trace.main.inputs if is_tensor(ref) and not ref.constant
    )
    pending = list(trace.main.visits)
    for visit in pending:
        pairs = list(zip(visit.node.outputs, visit.outputs))
        for body in visit.bodies:
            if body.graph in visit.node.bodies():
                pending += body.visits
                pairs += zip(body.graph.inputs, body.inputs)
        yield from ((value, ref) for value, ref in pairs if value and ref and is_tensor(ref))


def _labels(trace: Trace) -> dict[Dim, str]:
    """The file's own names for input dims, by which runtimes let users fix them."""
    found: dict[Dim, str] = {}
    for ref in trace.main.inputs:
        claim = ref.native.declared.shape if ref.native.declared else None
        for dim, label in zip(ref.fact.shape or (), claim or ()):
            is_name = isinstance(label, str) and label not in ("", "?", "*", "-1", "None")
            if is_name and not isinstance(dim, int) and not trace.options.inputs:
                found.setdefault(dim, str(label))
    return found


def _text(dim: Dim, labels: dict[Dim, str]) -> int | str | None:
    # A runtime takes equal names for equal sizes, which a size that varies by iteration is not.
    if any(one.cause.kind is CauseKind.JOIN for one in symbols(dim)):
        return None
    return labels.get(dim) or dim_json(dim)


def _uncertain_tensors(trace: Trace) -> set[Ref]:
    """The tensors after an error or an assumption, whose shapes must not be written."""
    failing: set[Visit] = {error.site.top for error in trace.errors if error.site}
    found = set(trace.assumed)
    past: set[Ref | None] = set()
    for visit in trace.visits():
        if visit.top in failing or not past.isdisjoint(visit.inputs):
            failing.add(visit.top)
            past.update(filter(None, (*visit.outputs, *visit.top.outputs)))
    return found | set(filter(None, past))
