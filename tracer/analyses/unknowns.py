"""Notes on the shapes that are unknown, and the symbols for sizes that depend on data."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.dims import Cause, CauseKind, Expr, Symbol, symbols, unknown_cause
from tracer.engine.record import Trace
from tracer.facts.fact import Fact
from tracer.ir.dtypes import NO_TENSORS
from tracer.steps.finding import Finding, UnknownShapes
from tracer.steps.record import Visit

# The first two have findings of their own, and the user can do nothing about the last.
_NEED_NO_NOTE = (CauseKind.ERROR, CauseKind.UNKNOWN_OP, CauseKind.KERNEL)


def why_unknown(fact: Fact) -> Cause | None:
    """Why a tensor's rank or one of its dims cannot be stated."""
    if fact.shape is None:
        return None if fact.dtype in NO_TENSORS else fact.cause
    return next(filter(None, map(unknown_cause, fact.shape)), None)


def unknowns(trace: Trace) -> Iterator[Finding]:
    """A note for each cause of unknown shapes that nothing else explains."""
    found: dict[tuple[CauseKind, str, object], tuple[Visit, UnknownShapes]] = {}
    are_dims_known = all(one.cause.named for one in trace.knowledge.made())
    for visit in trace.visits():
        for ref in visit.outputs:
            if ref is None or (are_dims_known and ref.fact.shape is not None):
                continue
            cause = why_unknown(ref.fact)
            if cause and cause.kind not in _NEED_NO_NOTE:
                site = cause.site.node.op if isinstance(cause.site, Visit) else None
                first = visit, UnknownShapes(cause=cause, tensors=0)
                found.setdefault((cause.kind, cause.detail, site), first)[1].tensors += 1
    for visit, details in found.values():
        yield Finding("unknown-shape", "note", visit, details)


def shown_symbols(trace: Trace) -> list[Symbol]:
    """The named symbols, other than the inputs', that appear in some shape."""
    if all(one.cause.kind is CauseKind.INPUT for one in trace.knowledge.made()):
        return []
    shapes = (ref.fact.shape or () for visit in trace.visits() for ref in visit.outputs if ref)
    sizes = dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, Expr))
    found = dict.fromkeys(one for size in sizes if not unknown_cause(size) for one in symbols(size))
    return [one for one in found if one.cause.kind is not CauseKind.INPUT]
