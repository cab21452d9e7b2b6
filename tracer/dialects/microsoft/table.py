"""The dialect's table, and the helpers that its rules share.

A fused op is lowered through the rules of the standard ONNX ops that it is made of.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects import onnx
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.dims import Dim
from tracer.ir.graph import Node
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import BroadcastTo
from tracer.steps.record import Ref

dialect = Dialect(irrelevant={"accuracy_level", "chunk_size"})


_OPSET = 21
# For each standard op: the attributes that `activation_params` holds, in order.
_PARAMETERS = {"LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta"), "Clip": ("min", "max")}
_LAST_OPSET_WITH_CLIP_ATTRIBUTES = 10


def standard_results(
    op: Lowering, name: str, *operands: Ref | None, opset: int = _OPSET, **attributes: Any
) -> list[Ref]:
    """Lowers the standard ONNX op `name` on `operands`, with `attributes` or else the node's."""
    rule = onnx.dialect.rule(name, opset) or op.invalid(f"{name} is not an ONNX op")
    given = attributes or op.node.attributes
    node = Node(name, "onnx", name, op.node.inputs, op.node.outputs, given, opset)
    inner = op.inner(node, operands, onnx.dialect.irrelevant)
    made = rule(inner)
    if not attributes:
        op.ignore(*{*given} - {*inner.unread(), *op.read})
    return [made] if isinstance(made, Ref) else list(filter(None, made or ()))


def standard(
    op: Lowering, name: str, *operands: Ref | None, opset: int = _OPSET, **attributes: Any
) -> Ref:
    """As `standard_results`, for an op with one result."""
    return standard_results(op, name, *operands, opset=opset, **attributes)[0]


def activated(op: Lowering, data: Ref) -> Ref:
    """Applies the standard op that the attribute `activation` names, if there is one."""
    name = op.attr("activation", "")
    if not name:
        return data
    given = dict(zip(_PARAMETERS.get(name, ()), op.attr("activation_params", ())))
    for key in ("alpha", "beta", "gamma", "axis"):
        if (value := op.attr(f"activation_{key}", None)) is not None:
            given[key] = value
    opset = _LAST_OPSET_WITH_CLIP_ATTRIBUTES if name == "Clip" else _OPSET
    # `_fused` keeps the attributes non-empty. Otherwise the node's would be used, and a Gemm's
    # alpha would become its activation's.
    return standard(op, name, data, opset=opset, **given, _fused=True)


def combined(op: Lowering, data: Ref, other: Ref | None, function: str = "add") -> Ref:
    """A sum or a product in which only `other` may broadcast. Without `other`, just `data`."""
    if other is None:
        return data
    shape, given = op.fact(data).shape, op.fact(other).shape
    if shape is not None:
        pairs = zip((given or ())[::-1], shape[::-1])
        if given is None or len(given) > len(shape) or any(a not in (1, b) for a, b in pairs):
            other = op.emit(BroadcastTo(), other, op.literal(shape))
    return op.emit(Pointwise(function), data, other)


def require_one_of(op: Lowering, size: Dim, allowed: Sequence[Dim], what: str) -> None:
    """Requires a size to be one of `allowed`. Symbolic sizes are not checked."""
    if size not in allowed and all(isinstance(one, int) for one in (size, *allowed)):
        op.scope.equal(size, allowed[0], what=what)


def has_output(op: Lowering, index: int) -> bool:
    """Whether the node has an output at `index`."""
    outputs = op.node.outputs
    return index < len(outputs) and outputs[index] is not None


def as_vector(op: Lowering, ref: Ref | None) -> Ref | None:
    """Requires an optional operand to have rank 1."""
    if ref:
        op.shape(ref, 1)
    return ref
