"""Changes of type with which a model is traced again, to try a fix."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct, field

from tracer.ir.graph import Node, Value
from tracer.meanings.elementwise import Cast
from tracer.steps.applying import apply
from tracer.steps.record import Ref, Visit
from tracer.steps.scope import TraceScope


class Retyping(Struct):
    """The element types to change."""

    values: dict[Value, str] = field(default_factory=dict)  # they have this type for all readers
    operands: dict[Node, dict[Value, str]] = field(default_factory=dict)  # cast for one reader
    nodes: dict[Node, Node] = field(default_factory=dict)  # with other attributes, or version
    declared: set[tuple[str, str]] = field(default_factory=set)  # stored types, old and new
    makers: set[Node] = field(default_factory=set)  # of those `values` that an op makes

    @property
    def edited(self) -> set[Node]:
        return {*self.operands, *self.nodes, *self.makers}

    def cast_operands(self, scope: TraceScope, visit: Visit) -> None:
        wanted = self.operands.get(visit.node, {})
        visit.inputs = [
            _cast(scope, ref, wanted[value]) if ref and value in wanted else ref
            for ref, value in zip(visit.inputs, visit.node.inputs)
        ]

    def cast_results(self, scope: TraceScope, visit: Visit) -> Iterator[tuple[Value, Ref]]:
        for value, ref in zip(visit.node.outputs, visit.outputs):
            if value and ref and value in self.values:
                yield value, _cast(scope, ref, self.values[value])

    def retyped(self, scope: TraceScope, ref: Ref) -> Ref:
        """An input or a constant in its new type."""
        dtype = self.values.get(ref.native)
        if dtype is None:
            return ref
        return Ref(Cast(dtype).infer(scope, ref.fact), None, ref.origin, ref.constant, ref.value)


def _cast(scope: TraceScope, ref: Ref, dtype: str) -> Ref:
    return apply(scope, Cast(dtype), [ref]).results[0]
