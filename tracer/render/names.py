"""How ops and tensors are called in a report."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter

from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.meanings.control import LoopStart
from tracer.render.ink import safe
from tracer.steps.record import Ref, Visit

_SHARE = 0.8  # of the ops; inputs and outputs often lie outside the scope that the rest share


class Names:
    """Whole names; or, given a trace, short ones.

    A short name lacks the scope that the ops share, and an op alone in its scope goes by that.
    """

    def __init__(self, trace: Trace | None = None) -> None:
        visits = trace.visits() if trace else ()
        nodes = list({visit.node: None for visit in visits if not visit.is_constant})
        self.is_short = trace is not None
        self.prefix = _shared_scope(nodes)
        scopes = Counter([node.name.rpartition("/")[0] for node in nodes])
        self._alone = {scope for scope, count in scopes.items() if count == 1}
        if self._alone:
            self._alone.difference_update([node.name for node in nodes], ("", self.prefix[:-1]))

    def text(self, name: str) -> str:
        return safe(name.removeprefix(self.prefix) or name)

    def node(self, node: Node) -> str:
        name = node.name
        if name.isdecimal():
            return f"#{name}"
        if self._alone and (scope := name.rpartition("/")[0]) in self._alone:
            name = scope
        name = name.removeprefix(self.prefix) or node.name
        return name if name.isprintable() else safe(name)

    def op(self, visit: Visit) -> str:
        return self.node(visit.node)

    def in_log(self, node: Node) -> str:
        if node.location and _is_nameless(node):
            # A converter joins the names of the ops that it fused with semicolons.
            location = node.location.partition(";")[0] if self.is_short else node.location
            return f"{self.node(node)} {self.text(location)}"
        return self.node(node)

    def in_full(self, visit: Visit) -> str:
        """The op by every name that the user may know it by."""
        node = visit.node
        others = [node.op, node.label, node.location and f"at {node.location}"]
        if visit.parent:
            others.append(f"inside {self.op(visit.parent)}")
        if visit.parent and visit.parent is not visit.top:
            others.append(f"under {self.op(visit.top)}")
        return f"{Names().node(node)} ({safe(', '.join(filter(None, others)))})"

    def tensor(self, ref: Ref) -> str:
        """A tensor, by its producer where that has one result."""
        while ref.value is None and ref.step and ref.step.operands:
            if type(ref.step.meaning) is LoopStart:
                return "the loop's counter" if ref is ref.step.results[0] else "the loop's state"
            ref = ref.step.operands[0]
        visit: Visit | None = ref.visit
        if visit and len(visit.outputs) == 1 and visit.inputs:
            label = f" ({visit.node.label})" if visit.node.label else ""
            return self.op(visit) + label
        return self.text(title(ref.value)) if ref.value else "a constant"


def _is_nameless(node: Node) -> bool:
    return node.name.isdecimal() or node.name.startswith("%")


def _shared_scope(nodes: list[Node]) -> str:
    names = [node.location if node.location and _is_nameless(node) else node.name for node in nodes]
    names.sort()
    # Most names share it, so the middle one has it.
    prefix, middle = "", names[len(names) // 2] if names else ""
    while end := middle.find("/", len(prefix) + 1) + 1:
        first, last = (bisect_left(names, middle[: end - 1] + mark) for mark in "/0")  # "/" + 1
        if last - first < max(_SHARE * len(names), 3):
            break
        prefix = middle[:end]
    return prefix
