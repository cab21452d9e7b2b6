"""TensorFlowOpLayer, in which TensorFlow 2.0 to 2.3 wrap a graph op and its constant inputs."""

from __future__ import annotations

from tracer.formats.keras.calls import LayerCall, literal
from tracer.formats.tensorflow.nodedef import decode_node
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.ir.errors import InputError
from tracer.ir.graph import Node
from tracer.wire.jsonproto import JsonEncoder
from tracer.wire.protobuf import WireError


def unwrap_graph_op(node: Node, call: LayerCall) -> None:
    """Makes the node the op that it wraps, and puts the constants among the call's operands."""
    try:
        data = JsonEncoder(SCHEMA).encode("NodeDef", node.attributes.get("node_def"))
        constants = {int(at): one for at, one in (node.attributes.get("constants") or {}).items()}
    except (WireError, ValueError, AttributeError) as error:
        raise InputError(f"the op that the layer {node.name} wraps is malformed") from error
    node.dialect, node.version = "tensorflow", 0
    node.rule, node.attributes = decode_node(data)
    for place, value in sorted(constants.items()):
        if not 0 <= place <= len(call.operands):
            raise InputError(f"the op that the layer {node.name} wraps has no input {place}")
        # The file keeps a constant's numbers and not its type.
        constant = literal(value, "float32")
        if float not in map(type, constant.load() or ()):
            constant.dtype = "int32"
        call.operands.insert(place, constant)
