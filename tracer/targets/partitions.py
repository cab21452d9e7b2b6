"""Which ops a delegate keeps, once it has said which it could take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from tracer.ir.graph import Value
from tracer.targets.ops import TargetOp
from tracer.targets.target import Delegate


def partitions(
    ops: Sequence[TargetOp], taken: Collection[TargetOp], delegate: Delegate
) -> list[list[TargetOp]]:
    """The top-level ops in as few runs as their edges allow, each wholly taken or wholly left.

    The runs alternate, and an op joins the first of its sort in which its operands are ready.
    """
    found: defaultdict[int, list[TargetOp]] = defaultdict(list)
    ready: dict[Value | None, int] = {}
    last_effect = 0
    for op in ops:
        turn = max([ready.get(value, 0) for value in op.node.inputs if value], default=0)
        if op.key in delegate.in_order:
            turn = max(turn, last_effect)
        turn += (turn + ((op in taken) != (ops[0] in taken))) % 2
        if op.key in delegate.in_order:
            last_effect = turn
        ready.update(dict.fromkeys(op.node.outputs, turn))
        found[turn].append(op)
    return [found[turn] for turn in sorted(found)]


def kept(
    ops: Sequence[TargetOp],
    able: Collection[TargetOp],
    unpackers: Collection[TargetOp],
    delegate: Delegate,
) -> set[TargetOp]:
    """`able` are the ops that the delegate could take, other than those that unpack weights."""
    if all(op in able or op in unpackers for op in ops):
        return set(ops)
    taken = set(able)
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
