"""How a call of a PyTorch op becomes a node of the "aten" dialect.

An argument that is a plain value is an attribute under its schema's name, or under its position
where the op has no schema. One that holds tensors or computed numbers is in the attribute
`_operands` instead, with ("tensor", i) or ("number", i) in the place of the node's input i.
`_outs` names the arguments that the results are written to. With `_typed_as_stated`, as under
autocast, a result has the element type that the file gives it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tracer.ir.graph import Node, Value

# Ops whose name ends in _copy, and which are not the copying form of a view.
_OWN_COPIES = ("_to_copy", "index_copy")
_OWN_NAMESPACES = {"aten", "prims", "higher_order", "operator", "quantized_decomposed"}
_OWN_NAMESPACES |= {"executorch", "executorch_prim", "dim_order_ops", "et_copy"}

# Ops that write to the arguments at these places. Their nodes give each as one more result.
WRITTEN_ARGUMENTS = {
    "llama.update_cache": (1,),
    "llama.update_cache_with_indices": (1,),
    "llama.sdpa_with_kv_cache": (3, 4),
}


class NumberResult(NamedTuple):
    """A Python number that the graph computes. Type promotion treats it unlike a tensor."""

    value: Value


def call_node(
    name: str,
    op: str,
    callee: str,
    arguments: Mapping[str, Any],
    results: Sequence[Value | None],
    outs: Sequence[str] = (),
) -> Node:
    """The node for a call. `callee` is the op's namespace and name, such as "aten.add_".

    A `callee` that also has an overload matches no rule. That is how an unknown overload is given.
    """
    inputs: list[Value] = []

    def placed(argument: Any) -> Any:
        kind = type(argument)
        if kind is Value or kind is NumberResult:
            inputs.append(argument if kind is Value else argument.value)
            return ("tensor" if kind is Value else "number", len(inputs) - 1)
        return [placed(one) for one in argument] if kind is list else argument

    attributes: dict[str, Any] = {}
    operands = {}
    for key, argument in arguments.items():
        count, template = len(inputs), placed(argument)
        if len(inputs) > count:
            operands[key] = template
        else:
            attributes[key] = template
    attributes["_operands"] = operands
    rule, is_in_place = _rule(callee)
    if is_in_place:
        attributes["_in_place"] = True
    if outs:
        attributes["_outs"] = list(outs)
    extension = None if callee.partition(".")[0] in _OWN_NAMESPACES else "custom"
    return Node(name, "aten", op, inputs, results, attributes, rule=rule, extension=extension)


@lru_cache(maxsize=4096)
def _rule(callee: str) -> tuple[str, bool]:
    """The op's rule, which its `_` and `_copy` forms share, and whether it works in place."""
    namespace, _, name = callee.partition(".")
    if namespace != "aten":
        return callee, False
    if "." in name:
        return callee, _rule(callee.rpartition(".")[0])[1]
    if name.startswith("__"):
        return name.replace("__i", "__", 1), name.startswith("__i")
    plain = name.removesuffix("_")
    return plain if plain in _OWN_COPIES else plain.removesuffix("_copy"), plain != name
