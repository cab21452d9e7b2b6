"""Finds cycles in formats whose runtime treats a tensor that is read too early as an input.

Such a model can run, so its cycle is a warning from the reader, and not an error from the engine.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.ir.graph import Node, Value

MOST_SEARCHES = 20  # each crosses the whole graph
_MOST_SHOWN = 12  # ops of one cycle


def cycle_text(nodes: Sequence[Node], early: Value, late: Value) -> str | None:
    """The cycle as `a (Add) -> b (Relu) -> a`, or None if there is none.

    `early` is a tensor that is read before any op makes it, and `late` is the later result with the
    same name. There is a cycle if `late` is computed from `early`.
    """
    sources: dict[Value | None, tuple[Node, Value | None]] = {}  # the maker, and what it read
    for node in nodes:
        if read := next((one for one in node.inputs if one is early or one in sources), None):
            sources.update((value, (node, read)) for value in node.outputs if value)
    if late not in sources:
        return None
    ops: list[Node] = []
    step: Value | None = late
    while step is not early:
        node, step = sources[step]
        ops.append(node)
    shown = [f"{node.name} ({node.op})" for node in reversed(ops)]
    if len(shown) > _MOST_SHOWN:
        shown[_MOST_SHOWN - 1 : -1] = ["..."]
    return " -> ".join([*shown, ops[-1].name])
