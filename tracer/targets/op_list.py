"""Lists the ops of a trace that a target has to run or load."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from tracer import dims
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.ir.graph import Demands, Graph, Node
from tracer.steps.record import TracedBody, Visit
from tracer.targets.ops import TargetContext, TargetOp
from tracer.targets.target import Rules, Target


def ops_of(
    trace: Trace,
    target: Target,
    demands: Demands,
    folded: Collection[Node],
    delegated: Collection[Node] = (),
) -> list[TargetOp]:
    """The ops in running order, without the `delegated` nodes and the `folded` ones."""
    context = TargetContext(
        demands, stored_sizes(trace, demands) if target.has_stored_sizes else {}
    )
    context.outputs = set(trace.main.graph.outputs)
    context.constants.update(value for node in folded for value in node.outputs if value)
    needed = _needed(trace.main.graph) if target.prunes else None
    precomputed, skips = Rules(target.precomputed, target), Rules(target.skips, target)
    unpacks = Rules(target.delegate.unpacks if target.delegate else (), target)
    ops = []
    for visit, runs in _with_runs(trace.main, 1):
        if (node := visit.node) in delegated or node in folded:
            continue
        if (key := target.key(node)) is None or (
            needed is not None and visit.top.node not in needed
        ):
            continue
        if matches(skips, op := TargetOp(visit, key, context, runs)):
            continue
        ops.append(op)
        context.read.update(node.inputs)
        results = [value for value in node.outputs if value]
        context.producers.update(dict.fromkeys(results, op))
        if matches(unpacks, op):
            context.constants.update(results)
        elif matches(precomputed, op):
            context.precomputed.update(results)
    return ops


def ops_in_untaken_branches(trace: Trace, target: Target, demands: Demands) -> list[TargetOp]:
    """The ops in branches that are never taken. The trace skips them, but a loader sees them."""
    holders = [visit for visit in trace.visits() if visit.bodies]
    traced = {body.graph for visit in holders for body in visit.bodies}
    if not target.at_load or all(
        graph in traced for visit in holders for graph in visit.node.bodies()
    ):
        return []
    seen = {visit.node for visit in trace.visits()}
    whole = run(trace.model, replace(trace.options, every_arm=True))
    return [op for op in ops_of(whole, target, demands, ()) if op.node not in seen]


def stored_sizes(trace: Trace, demands: Demands) -> dict[str, int]:
    """For each free input dim, the size that the file stores as its default."""
    return {
        str(symbol): size
        for ref in trace.main.inputs
        for dim, size in zip(ref.fact.shape or (), demands.sizes.get(ref.native.id, ()))
        for symbol in dims.symbols(dim)
        if dims.spell(dim) == symbol
    }


def matches(rules: Rules, op: TargetOp) -> bool:
    """Whether one of the rules names the op, and the op passes it."""
    limits = rules.of(op.key)
    return bool(limits) and any(limit(op) is None for limit, _ in limits)


def _with_runs(body: TracedBody, runs: Dim | None) -> Iterator[tuple[Visit, Dim | None]]:
    """Each op, also in nested bodies, with how often it runs."""
    for visit in body.visits:
        if not visit.is_constant:
            yield visit, runs
            for inner in visit.bodies:
                each = inner.runs
                times = None if runs is None or each is None or each == 0 else runs * each
                yield from _with_runs(inner, times)


def _needed(graph: Graph) -> set[Node]:
    producers = {value: node for node in graph.nodes for value in node.outputs if value}
    pending = [producers[value] for value in graph.outputs if value in producers]
    needed: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += [producers[value] for value in node.inputs if value in producers]
            pending += node.after
    return needed
