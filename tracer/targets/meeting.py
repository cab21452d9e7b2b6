"""Lists the ops of a trace as a target meets them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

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
    spared: Collection[Node] = (),
) -> list[TargetOp]:
    """In the log's order, without the `spared` nodes or the `folded`, which give constants."""
    setting = TargetContext(
        demands, stored_sizes(trace, demands) if target.has_stored_sizes else {}
    )
    setting.outputs = set(trace.main.graph.outputs)
    setting.constants.update(value for node in folded for value in node.outputs if value)
    needed = _needed(trace.main.graph) if target.prunes else None
    early, skips = Rules(target.early, target), Rules(target.skips, target)
    unpacks = Rules(target.delegate.unpacks if target.delegate else (), target)
    ops = []
    for visit, runs in _with_runs(trace.main, 1):
        if (node := visit.node) in spared or node in folded:
            continue
        if (key := target.key(node)) is None or (
            needed is not None and visit.top.node not in needed
        ):
            continue
        if is_within(skips, op := TargetOp(visit, key, setting, runs)):
            continue
        ops.append(op)
        setting.read.update(node.inputs)
        results = [value for value in node.outputs if value]
        setting.makers.update(dict.fromkeys(results, op))
        if is_within(unpacks, op):
            setting.constants.update(results)
        elif is_within(early, op):
            setting.early.update(results)
    return ops


def dormant_ops(trace: Trace, target: Target, demands: Demands) -> list[TargetOp]:
    """Those in the branches that the trace knows are never taken. A loader still sees them."""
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
    """For the input symbols, the sizes with which the file's tensors start."""
    return {
        str(symbol): size
        for ref in trace.main.inputs
        for dim, size in zip(ref.fact.shape or (), demands.sizes.get(ref.native.id, ()))
        for symbol in dims.symbols(dim)
        if dims.spell(dim) == symbol
    }


def is_within(rules: Rules, op: TargetOp) -> bool:
    limits = rules.of(op.key)
    return bool(limits) and any(limit(op) is None for limit, _ in limits)


def _with_runs(body: TracedBody, runs: Dim | None) -> Iterator[tuple[Visit, Dim | None]]:
    for visit in body.visits:
        if not visit.is_constant:
            yield visit, runs
            for inner in visit.bodies:
                each = inner.runs
                times = None if runs is None or each is None or each == 0 else runs * each
                yield from _with_runs(inner, times)


def _needed(graph: Graph) -> set[Node]:
    makers = {value: node for node in graph.nodes for value in node.outputs if value}
    pending = [makers[value] for value in graph.outputs if value in makers]
    needed: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += [makers[value] for value in node.inputs if value in makers]
            pending += node.after
    return needed
