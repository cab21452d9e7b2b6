"""The user's shape rules. They apply only to ops whose work the trace cannot see.

A rule gives shapes only. The diff and the cost model still know nothing about the op.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Rule
from tracer.dims import Cause, CauseKind
from tracer.effects.known import name_of
from tracer.engine.naming import all_graphs, suggestions
from tracer.facts.fact import Fact
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Node
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref, Visit

# Gives the results' facts. It raises InputError if it is at fault itself, and not the model.
UserRule: TypeAlias = Callable[[Lowering], Sequence[Fact]]


class UserRules:
    """The rules of one trace, and what became of them."""

    def __init__(self, model: Model, rules: Mapping[str, UserRule]) -> None:
        self._model, self._rules = model, rules
        self._used: set[str] = set()
        self._opaque: dict[Node, None] = {}
        # Kept and not raised, since `why` and the trials of fixes run rules on made-up sizes.
        self._fault: InputError | None = None

    def rule_for(self, visit: Visit, lost: Cause | None) -> Rule | None:
        """Asked once the op's own rule, if any, has run. `lost` is why that gave no results."""
        meanings = [step.meaning for step in visit.steps]
        is_hidden = any(type(one) is Stated and one.hides_work for one in meanings)
        is_unknown = lost is not None and lost.kind is CauseKind.UNKNOWN_OP and lost.site is visit
        if visit.bodies or not (is_hidden or is_unknown):
            return None
        self._opaque[visit.node] = None
        name = next((one for one in op_names(visit.node) if one in self._rules), None)
        if name is None:
            return None
        self._used.add(name)
        return partial(self._lowered, name)

    def _lowered(self, name: str, op: Lowering) -> Sequence[Ref]:
        try:
            facts, count = self._rules[name](op), len(op.node.outputs)
            needed = max([n for n, value in enumerate(op.node.outputs, 1) if value], default=0)
            if not needed <= len(facts) <= count:
                has = f"{count} result{'s' * (count != 1)}"
                raise InputError(f"the op has {has}, and the rule gives {len(facts)}")
        except InputError as error:
            if self._fault is None:
                self._fault = InputError(f"the rule for {name} fails at {op.node.name}: {error}")
                self._fault.__cause__ = error.__cause__
            op.invalid(f"its rule fails: {error}")
        return op.hidden(*facts, name=name_of(op.node))

    def idle(self) -> dict[str, str]:
        """Each rule that served no op, with the reason. Raises InputError for a faulty rule."""
        if self._fault:
            raise self._fault
        return {name: self._why_idle(name) for name in self._rules if name not in self._used}

    def _why_idle(self, name: str) -> str:
        if any(name in op_names(node) for node in self._opaque):
            return "another rule names its ops more closely"
        nodes = (node for graph in all_graphs(self._model) for node in graph.nodes)
        if any(name in op_names(node) for node in nodes):
            return "trace knows that op already, or never reaches it"
        opaque = map(usual_name, self._opaque)
        return f"no op has that type; {suggestions(name, opaque, 'custom op')}"


def op_names(node: Node) -> list[str]:
    """What a rule may call an op, the closest name first. A custom call goes by its target."""
    target = node.attributes.get("call_target_name") or node.attributes.get("className")
    names = [f"{node.dialect}.{node.op}", node.op, name_of(node)]
    return [target, *names] if isinstance(target, str) else names


def usual_name(node: Node) -> str:
    """The name to suggest for a rule."""
    closest = op_names(node)[0]
    return node.op if closest == f"{node.dialect}.{node.op}" else closest
