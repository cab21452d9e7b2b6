"""Chooses numbers for free input sizes: to check an export at fixed sizes, and to count MACs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from tracer import dims
from tracer.analyses.cost import own_macs
from tracer.dims import Dim
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.ir.graph import Demands, Node, Value
from tracer.targets.op_list import stored_sizes
from tracer.targets.ops import TargetOp

_USUAL_SIZES = (256, 224, 320, 128, 64, 32, 16, 1)


def at_fixed_sizes(trace: Trace, demands: Demands) -> tuple[dict[str, Sequence[int]], Trace] | None:
    """Fixed shapes for the inputs that have free dims, and a trace at those, if it has no error."""
    fixed = trace
    if any(ref.fact.size is None for ref in trace.main.inputs):
        if not (sizes := _fitting_sizes(trace, demands)):
            return None
        fixed = run(trace.model, replace(trace.options, dims={**trace.options.dims, **sizes}))
    inputs = [ref for ref in fixed.main.inputs if _has_free_dim(ref.native)]
    if fixed.errors or not inputs or any(ref.fact.size is None for ref in inputs):
        return None
    return {value_name(ref.native): ref.fact.sizes for ref in inputs}, fixed


def size_arithmetic(trace: Trace) -> set[Node]:
    """The top-level nodes that only compute with sizes, which a converter folds at fixed ones."""
    folded: set[Node] = set()
    results: set[Value | None] = set()
    for visit in trace.main.visits:
        facts = [ref.fact for ref in visit.outputs if ref]
        if facts and not visit.bodies and all(fact.is_concrete for fact in facts):
            reads_shape = any(
                not ref.fact.is_concrete for ref in visit.inputs if ref and ref.origin
            )
            if reads_shape or not results.isdisjoint(visit.node.inputs):
                folded.add(visit.node)
                results.update(filter(None, visit.node.outputs))
    return folded


def share_of_macs(
    trace: Trace, demands: Demands, ops: Sequence[TargetOp], taken: Collection[TargetOp]
) -> tuple[float | None, dict[str, int]]:
    """The share of the MACs in the `taken` ops, and the input sizes chosen to compute it."""
    nodes = {op.node for op in taken}
    total: Dim = 0
    kept: Dim = 0
    for op in ops:
        if (macs := own_macs(op.visit)) is None:
            return None, {}
        macs *= 1 if op.runs is None else op.runs
        total += macs
        kept += macs if op.visit.top.node in nodes else 0
    if total == 0 or kept in (0, total):
        return None if total == 0 else float(kept == total), {}
    used = set(dims.symbols(total))
    sizes = _fitting_sizes(trace, demands) if used else {}
    try:
        share = dims.evaluate(kept, sizes) / dims.evaluate(total, sizes)
    except (KeyError, ZeroDivisionError):
        return None, {}
    return share, {name: size for name, size in sizes.items() if name in used}


def _has_free_dim(value: Value) -> bool:
    shape = value.declared.shape if value.declared else None
    return shape is None or not all(isinstance(dim, int) for dim in shape)


def _fitting_sizes(trace: Trace, demands: Demands) -> dict[str, int]:
    """Sizes for the free input dims that meet the model's requirements. Empty if none is found."""
    for sizes in _candidates(trace, demands):
        known = [
            one
            for one in trace.requirements
            if all(name in sizes for side in (one.left, one.right) for name in dims.symbols(side))
        ]
        if all(one.conditional or one.holds_at(sizes) for one in known):
            return sizes
    return {}


def _candidates(trace: Trace, demands: Demands) -> Iterator[dict[str, int]]:
    shapes = [ref.fact.shape or () for ref in trace.main.inputs]
    symbols = {one for shape in shapes for dim in shape for one in dims.symbols(dim)}
    batches = {one for shape in shapes if len(shape) > 1 for one in dims.symbols(shape[0])}
    # Converters store a 1 where they know no size.
    stored = {name: size for name, size in stored_sizes(trace, demands).items() if size > 1}
    for usual in _USUAL_SIZES:
        preferred = {
            one: stored.get(one, 1 if one in batches else usual) for one in sorted(symbols)
        }
        yield {str(one): int(min(max(size, one.low), one.high)) for one, size in preferred.items()}
