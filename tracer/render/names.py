"""The names under which ops and tensors appear in the output."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.ir.origin import NO_ORIGIN
from tracer.meanings.control import LoopStart
from tracer.render.style import safe
from tracer.steps.record import Ref, Visit

_SHARE = 0.8  # of the ops; inputs and outputs often lie outside the scope that the rest share
_MOST_COUNTED = 2_000  # ops, evenly spread, from which that share is judged
_SAMPLED = 20  # ops, to see whether a file has modules


class DisplayNames:
    """Gives full names; or if it is made with a trace, short ones.

    A short name lacks the scope that most ops share. An op that is alone in its scope takes the
    scope's name.
    """

    def __init__(self, trace: Trace | None = None) -> None:
        nodes = [visit.node for visit in trace.ops()] if trace else []
        if trace and trace.has_bodies:  # a function's nodes have a visit for each call
            nodes = list(dict.fromkeys(nodes))
        self.is_short = trace is not None
        self.prefix = _shared_scope(nodes[:: len(nodes) // _MOST_COUNTED + 1])
        names = [node.name for node in nodes]
        scopes = Counter([name.rpartition("/")[0] for name in names])
        self._alone = {scope for scope, count in scopes.items() if count == 1}
        if self._alone:
            self._alone.difference_update(names, ("", self.prefix[:-1]))

    def text(self, name: str) -> str:
        return safe(name.removeprefix(self.prefix) or name)

    def node(self, node: Node) -> str:
        return self._shortened([node.name])[0]

    def _shortened(self, names: list[str]) -> list[str]:
        """Ops' names as they are shown. A log has many, so each rule is one pass over all."""
        alone, prefix, shown = self._alone, self.prefix, names
        if alone:
            shown = [scope if (scope := one.rpartition("/")[0]) in alone else one for one in names]
        if prefix:
            shown = [one.removeprefix(prefix) or name for one, name in zip(shown, names)]
        if any(map(str.isdecimal, names)):
            shown = [f"#{name}" if name.isdecimal() else one for one, name in zip(shown, names)]
        return shown if "".join(shown).isprintable() else [*map(safe, shown)]

    def op(self, visit: Visit) -> str:
        return self.node(visit.node)

    def in_log(self, node: Node) -> str:
        return self.all_in_log([node])[0]

    def all_in_log(self, nodes: Sequence[Node]) -> list[str]:
        """Each op's name, with its module where the name does not show that."""
        names = self._shortened([node.name for node in nodes])
        return [
            name
            if node.stated_origin is NO_ORIGIN or "/" in node.name
            else self._with_module(node, name)
            for node, name in zip(nodes, names)
        ]

    def _with_module(self, node: Node, name: str) -> str:
        if not (path := _path(node)):
            return name
        if _is_nameless(node):
            return f"{name} {self.text(path if self.is_short else _whole_path(node))}"
        return f"{self.text(path)} {name}"  # paths line up, and names do not

    def in_narrow_log(self, node: Node) -> str:
        """The name for a narrow terminal: only the module path, if there is one."""
        has_module = node.origin.modules and not _is_nameless(node)
        return self.text(path) if has_module and (path := _path(node)) else self.in_log(node)

    def origin(self, node: Node) -> str:
        """The op's module and source line, as in "layers.25.mlp (net.py:31)". It may be empty."""
        path, source = self.text(_path(node)), safe(node.origin.source)
        return f"{path} ({source})" if path and source else path or source

    def placed(self, visit: Visit) -> str:
        """The op, and where it is in its author's program."""
        origin = self.origin(visit.node)
        return f"{self.op(visit)} in {origin}" if origin else self.op(visit)

    def in_full(self, visit: Visit) -> str:
        """The op by every name that the user may know it by."""
        node = visit.node
        origin = ", ".join(filter(None, (_whole_path(node), node.origin.source)))
        others = [node.op, node.label, origin and f"at {origin}"]
        if visit.parent:
            others.append(f"inside {self.op(visit.parent)}")
        if visit.parent and visit.parent is not visit.top:
            others.append(f"under {self.op(visit.top)}")
        return f"{DisplayNames().node(node)} ({safe(', '.join(filter(None, others)))})"

    def tensor(self, ref: Ref) -> str:
        """A tensor's name. The only result of an op takes the op's name."""
        while ref.value is None and ref.step and ref.step.operands:
            if type(ref.step.meaning) is LoopStart:
                return "the loop's counter" if ref is ref.step.results[0] else "the loop's state"
            ref = ref.step.operands[0]
        visit: Visit | None = ref.visit
        if visit and len(visit.outputs) == 1 and visit.inputs:
            label = f" ({visit.node.label})" if visit.node.label else ""
            return self.op(visit) + label
        return self.text(value_name(ref.value)) if ref.value else "a constant"


def _is_nameless(node: Node) -> bool:
    return node.name.isdecimal() or node.name.startswith("%")


def _path(node: Node) -> str:
    """The op's module path, or "" if its name already shows that."""
    if "/" in node.name:
        return ""
    path = node.origin.path
    return "" if path == node.name else path


def _whole_path(node: Node) -> str:
    """The op's module path, or the names of all the ops that were fused, joined by ";"."""
    return _path(node) and (node.origin.module or ";".join(node.origin.names))


def _shared_scope(nodes: list[Node]) -> str:
    """The longest prefix of scopes that most of the names have."""
    names = [
        one.name if "/" in one.name or one.stated_origin is NO_ORIGIN else _path(one) or one.name
        for one in nodes
    ]
    names.sort()
    has_modules = any(node.origin.modules for node in nodes[:: len(nodes) // _SAMPLED + 1])
    # Most names share it, so the middle one has it. A list of modules keeps its name: "layers.25".
    prefix, middle = "", names[len(names) // 2] if names else ""
    for end in re.finditer(r"(?<=[^/])(?:/|\.(?!\d))" if has_modules else "(?<=[^/])/", middle):
        scope, mark = middle[: end.start()], ord(end[0])
        first, last = (bisect_left(names, scope + chr(one)) for one in (mark, mark + 1))
        if last - first < max(_SHARE * len(names), 3):
            break
        prefix = scope + end[0]
    return prefix
