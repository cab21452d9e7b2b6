"""Cuts a graph into partitions, and chooses those that a delegate takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from tracer.ir.graph import Value
from tracer.targets.ops import TargetOp
from tracer.targets.target import Delegate


def partitions(
    ops: Sequence[TargetOp], taken: Collection[TargetOp], delegate: Delegate
) -> list[list[TargetOp]]:
    """Groups the top-level ops into as few partitions as their edges allow.

    The delegate's partitions and the host's alternate. An op joins the first partition on its own
    side in which all its operands are ready.
    """
    found: defaultdict[int, list[TargetOp]] = defaultdict(list)
    ready: dict[Value | None, int] = {}
    last_effect = 0
    for op in ops:
        number = max([ready.get(value, 0) for value in op.node.inputs if value], default=0)
        if op.key in delegate.in_order:
            number = max(number, last_effect)
        number += (number + ((op in taken) != (ops[0] in taken))) % 2
        if op.key in delegate.in_order:
            last_effect = number
        ready.update(dict.fromkeys(op.node.outputs, number))
        found[number].append(op)
    return [found[number] for number in sorted(found)]


def taken_ops(
    ops: Sequence[TargetOp],
    supported: Collection[TargetOp],
    unpackers: Collection[TargetOp],
    delegate: Delegate,
) -> set[TargetOp]:
    """The ops that the delegate takes. `supported` does not include the `unpackers`."""
    if all(op in supported or op in unpackers for op in ops):
        return set(ops)
    taken = set(supported)
    if not delegate.unpacks_only_for_all:
        read_outside: set[Value | None] = set()
        for op in reversed(ops):
            if op in unpackers and read_outside.isdisjoint(op.node.outputs):
                taken.add(op)
            elif op not in taken:
                read_outside.update(op.node.inputs)
    if delegate.most_partitions is None:
        return taken
    parts = [part for part in partitions(ops, taken, delegate) if part[0] in taken]
    parts.sort(key=len, reverse=True)
    return {op for part in parts[: delegate.most_partitions] for op in part}
