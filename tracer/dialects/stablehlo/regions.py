"""Recognises the scalar regions of reductions and scatters, and traces those that it cannot."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.elementwise import BINARY
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph, Value
from tracer.steps.record import Ref

# How JAX writes the reducer of argmax and argmin. The arguments are value, index, value, index.
_WINS = "or({0}(0,2),NE(0,0))"
_ARG_EXTREMUM = f"select({_WINS},0,2) select(or({_WINS},and(EQ(0,2),LT(1,3))),1,3)"
_ARG_EXTREMUM_OPS = 9


def region(op: Lowering, name: str) -> Graph:
    body = op.attr(name)
    is_body = isinstance(body, Graph | str)
    return op.control.function(body) if is_body else op.invalid(f"its {name} is no region")


def combiner(body: Graph) -> str | None:
    """The pointwise function that a region is, or "none" if it only gives its second argument."""
    if len(body.inputs) != 2 or len(body.outputs) != 1:
        return None
    if body.outputs[0] is body.inputs[1]:
        return "none"
    if len(body.nodes) != 1:
        return None
    (node,) = body.nodes
    is_whole = set(node.inputs) == set(body.inputs) and list(node.outputs) == list(body.outputs)
    function = BINARY.get(node.rule or node.op)
    return function if is_whole and function in ("add", "mul", "min", "max", "and", "or") else None


def arg_extremum(body: Graph) -> str | None:
    """Which extremum, "max" or "min", the region keeps along with its first index."""
    if len(body.nodes) != _ARG_EXTREMUM_OPS:
        return None
    terms: dict[Value | None, str] = {value: str(at) for at, value in enumerate(body.inputs)}
    for node in body.nodes:
        name = node.attributes.get("comparison_direction", node.rule)
        operands = ",".join([terms.get(value, "?") for value in node.inputs[:3]])
        terms.update(dict.fromkeys(node.outputs, f"{name}({operands})"))
    written = " ".join([terms.get(value, "?") for value in body.outputs])
    return {_ARG_EXTREMUM.format("GT"): "max", _ARG_EXTREMUM.format("LT"): "min"}.get(written)


def trace_on_scalars(op: Lowering, body: Graph, like: Sequence[Ref]) -> list[str | None]:
    """Traces a region on one element of each tensor, and gives its results' types."""
    declared = [value.declared.dtype if value.declared else None for value in body.inputs]
    dtypes = declared if len(declared) == len(like) else [ref.fact.dtype for ref in like]
    elements = op.stated(*[Fact(dtype, ()) for dtype in dtypes], name="elements")
    return [result.fact.dtype for result in op.control.call(body, elements)]
