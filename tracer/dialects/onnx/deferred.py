"""Values for an op whose axes, or the like, are an operand that is known only at run time.

The trace can say little about such an op's result. When the evaluator has real operands, it runs
the op's rule again on them, and evaluates the steps that the rule then emits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.ir.graph import Node
from tracer.meanings.meaning import Array, comparing_without
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref, Visit
from tracer.steps.scope import TraceScope


class Relowering(Struct):
    """Computes a node's result by lowering the node again on concrete operands."""

    name: str
    version: int
    attributes: Any
    dtypes: Sequence[str | None]  # of the operands; "" for one that is left out
    node: Node

    __eq__, __ne__ = comparing_without("node")

    def __call__(self, *operands: Array) -> Any:
        from tracer.steps.evaluator import Evaluator, fact_of

        arrays, scope = iter(operands), TraceScope()
        refs = [None if one == "" else Ref(fact_of(next(arrays), one)) for one in self.dtypes]
        scope.site = Visit(self.node, None, refs)
        no_control: Any = None
        op = Lowering(self.node, refs, scope, no_control, dialect.irrelevant)
        rule = dialect.rule(self.name, self.version)
        try:
            result = rule and rule(op)
        except Unknowable:
            result = None
        is_refused = any(finding.severity == "error" for finding in scope.findings)
        is_still_open = any(isinstance(step.meaning, Stated) for step in op.steps)
        value = None
        if isinstance(result, Ref) and not is_refused and not is_still_open:
            value = Evaluator(dict(zip(filter(None, refs), operands))).value(result)
        if value is None:
            raise ValueError(f"{self.name} has no values for these operands")
        return value


def relowering(op: Lowering) -> Relowering:
    node, dtypes = op.node, [ref.fact.dtype if ref else "" for ref in op.operands]
    op.ignore(*node.attributes)
    return Relowering(op.name, node.version, node.attributes, dtypes, node)


def deferred(op: Lowering, result: Fact) -> Ref:
    """Emits the op's single result with the fact `result`, and values through a Relowering."""
    return op.stated(result, values=relowering(op))[0]


def vague(op: Lowering, because: Ref, dtype: str | None, rank: int | None) -> Ref:
    """As `Lowering.vague`, but the result has values through a Relowering."""
    return op.vague(because, dtype, rank, relowering(op))
