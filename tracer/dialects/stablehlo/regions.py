"""Recognises the scalar regions of reductions and scatters, and traces those that it cannot."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.elementwise import BINARY
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Graph, Value
from tracer.steps.applying import constant_ref
from tracer.steps.record import Ref

# How JAX writes the reducer of argmax and argmin. The arguments are value, index, value, index.
_WINS = "or({0}(0,2),NE(0,0))"
_ARG_EXTREMUM = f"select({_WINS},0,2) select(or({_WINS},and(EQ(0,2),LT(1,3))),1,3)"
# JAX's sort key, in which both zeros are one value and so are all NaNs.
_KEY = "select(NE({0},{0}),nan,select(EQ({0},0.0),0.0,{0}))"
# The comparators that look only at the first operand, with the answers of `sort_order`.
_ORDERS = {
    "LT(0,1)": (False, False),
    "GT(0,1)": (True, False),
    "LT_TOTALORDER(0,1)": (False, True),
    "GT_TOTALORDER(0,1)": (True, True),
    f"LT_TOTALORDER({_KEY.format(0)},{_KEY.format(1)})": (False, False),
}
_MOST_OPS = 16  # in any region that is recognised
_LONGEST_TERM = 200  # a formula can triple in length with each op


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
    written = _formula(body)
    return {_ARG_EXTREMUM.format("GT"): "max", _ARG_EXTREMUM.format("LT"): "min"}.get(written)


def sort_order(body: Graph) -> tuple[bool, bool] | None:
    """For a known comparator: whether it descends, and whether it orders floats by their bits."""
    return _ORDERS.get(_formula(body))


def _formula(body: Graph) -> str:
    """A small region's results as text, in which a digit is an argument's place."""
    if len(body.nodes) > _MOST_OPS:
        return "?"
    terms: dict[Value | None, str] = {value: str(at) for at, value in enumerate(body.inputs)}
    for node in body.nodes:
        name = node.attributes.get("comparison_direction", node.rule)
        order = "_TOTALORDER" if node.attributes.get("compare_type") == "TOTALORDER" else ""
        operands = ",".join([_number(one) or terms.get(one, "?") for one in node.inputs[:3]])
        terms.update(dict.fromkeys(node.outputs, f"{name}{order}({operands})"[:_LONGEST_TERM]))
    return " ".join([terms.get(value, "?") for value in body.outputs])


def _number(value: Value | None) -> str | None:
    """A scalar float constant, as text."""
    constant = value.constant if value else None
    if constant is None or constant.shape or constant.dtype not in FLOATS:
        return None
    contents = constant_ref(constant).fact.contents
    return str(contents[0]) if contents else None


def trace_on_scalars(op: Lowering, body: Graph, like: Sequence[Ref]) -> list[str | None]:
    """Traces a region on one element of each tensor, and gives its results' types."""
    declared = [value.declared.dtype if value.declared else None for value in body.inputs]
    dtypes = declared if len(declared) == len(like) else [ref.fact.dtype for ref in like]
    elements = op.stated(*[Fact(dtype, ()) for dtype in dtypes], name="elements")
    return [result.fact.dtype for result in op.control.call(body, elements)]
