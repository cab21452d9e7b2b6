"""What a loader refuses in a node, whatever its operands hold."""

from __future__ import annotations

from tracer.ir.graph import Model, Node
from tracer.schemas.lookup import schema_of
from tracer.schemas.record import arity
from tracer.steps.finding import Finding


def node_faults(model: Model, node: Node) -> list[Finding]:
    """The findings have no site yet. A node with an error among them is not lowered.

    Like nodes are asked about once, so the answer must rest only on the op, its version, its
    attributes, and which operands and results it has.
    """
    schema = model.format == "onnx" and schema_of(node.dialect, node.rule or node.op, node.version)
    if schema and len(node.inputs) > (most := arity(schema.inputs)[1]):
        what = f"it takes at most {most} inputs and has {len(node.inputs)}"
        return [Finding("invalid-op", "error", None, {"what": what})]
    return []
