"""The gradient of a TF1 loop pops what the forward loop pushed, with no edge between the two.

Each such pop gets the attribute `_pushed`: the Value that its stack is given.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracer.ir.graph import Node, Value

# TensorFlow's name for these stacks. Of others, nothing says that the pushes come first.
_FORWARD_ACCUMULATOR = re.compile(r"(.*/)?f_acc(_\d+)?")


def link_stacks(nodes: Sequence[Node]) -> None:
    """Gives each pop in the gradient of a TF1 loop the attribute `_pushed`.

    It pops what the forward loop pushed, but no edge joins the two. The attribute is the pushed
    Value.
    """
    stacks: dict[Value | None, Node] = {}
    pushed: dict[Node, list[Value | None]] = {}
    pops = []
    for node in nodes:
        stack = stacks.get(node.inputs[0]) if node.inputs else None
        if node.op in ("Stack", "StackV2") and _FORWARD_ACCUMULATOR.fullmatch(node.name):
            stacks[node.outputs[0]] = node
        elif stack and node.op.endswith(("Enter", "Switch")):
            stacks.update(dict.fromkeys(node.outputs, stack))
        elif stack and node.op.startswith("StackPush"):
            pushed.setdefault(stack, []).extend(node.inputs[1:])
        elif stack and node.op.startswith("StackPop"):
            pops.append((node, stack))
    for node, stack in pops:
        if len(pushed.get(stack, ())) == 1:
            node.attributes = {**node.attributes, "_pushed": pushed[stack][0]}
