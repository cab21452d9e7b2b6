"""Turns a TensorFlow or TFJS model into a GraphDef that TensorFlow itself can load.

It can also split fused ops, and inline calls.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tracer.formats.source import Source
from tracer.formats.tensorflow.container import open_document
from tracer.formats.tensorflow.schema import DTYPES, SCHEMA
from tracer.frameworks.calls import calls
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Node, Value
from tracer.wire.jsonproto import JsonEncoder
from tracer.wire.protobuf import Document
from tracer.wire.textproto import TextDocument

_CORES = {
    "_FusedConv2D": ("Conv2D", "strides padding dilations data_format explicit_paddings"),
    "FusedDepthwiseConv2dNative": (
        "DepthwiseConv2dNative",
        "strides padding dilations data_format explicit_paddings",
    ),
    "_FusedMatMul": ("MatMul", "transpose_a transpose_b"),
}
# In a function a tensor is named by its op's output argument.
_RESULTS = {"MatMul": "product", "Neg": "y", "Sigmoid": "y", "Tanh": "y"}
_RESULTS |= dict.fromkeys(("AddV2", "Sub", "Mul"), "z")
_RESULTS |= dict.fromkeys(("Relu", "Relu6", "Elu", "LeakyRelu"), "activations")
_FLOAT = 1


class _Chain:
    """Collects the plain nodes that replace one fused node of TFJS."""

    def __init__(self, fused: Any, in_function: bool) -> None:
        self._fused, self._in_function = fused, in_function
        self.nodes: list[Any] = []

    def add(self, op: str, *inputs: str, kept: str = "") -> str:
        fused = self._fused
        node = type(fused)(name=f"{fused.name}/unfused_{len(self.nodes)}", op=op, input=inputs)
        node.attr["T"].type = (fused.attr["T"].type if "T" in fused.attr else 0) or _FLOAT
        for key in kept.split():
            if key in fused.attr:
                node.attr[key].CopyFrom(fused.attr[key])
        self.nodes.append(node)
        return f"{node.name}:{_RESULTS.get(op, 'output')}:0" if self._in_function else node.name

    def prelu(self, x: str, slope: str) -> str:
        below = self.add("Mul", self.add("Relu", self.add("Neg", x)), slope)
        return self.add("Sub", self.add("Relu", x), below)


def unfused(node: Any, *, in_function: bool) -> list[Any]:
    """Returns plain nodes that do a fused node's work, and makes it an Identity of their result.

    TensorFlow lacks some fused ops of TFJS, and has others for a few activations only.
    """
    if node.op != "Prelu" and node.op not in _CORES:
        return []
    chain = _Chain(node, in_function)
    first, second, *extras = [one for one in node.input if not one.startswith("^")]
    if node.op == "Prelu":
        result = chain.prelu(first, second)
    else:
        op, kept = _CORES[node.op]
        result = chain.add(op, first, second, kept=kept)
        for step in (name.decode() for name in node.attr["fused_ops"].list.s):
            if step == "BiasAdd" and op == "MatMul":  # TFJS fuses any addend that broadcasts
                result = chain.add("AddV2", result, extras.pop(0))
            elif step == "BiasAdd":
                result = chain.add(step, result, extras.pop(0), kept="data_format")
            elif step == "Prelu":
                result = chain.prelu(result, extras.pop(0))
            elif step != "NoOp":
                result = chain.add(step, result)
            if step == "LeakyRelu" and "leakyrelu_alpha" in node.attr:
                chain.nodes[-1].attr["alpha"].CopyFrom(node.attr["leakyrelu_alpha"])
    node.op = "Identity"
    node.input[:] = [result, *[one for one in node.input if one.startswith("^")]]
    node.ClearField("attr")
    node.attr["T"].CopyFrom(chain.nodes[0].attr["T"])
    return chain.nodes


def meta_graph(source: Source, model: Model) -> Any:
    """The MetaGraphDef that the model was read from, or a new one that holds its GraphDef."""
    from google.protobuf import message, text_format

    try:
        return _parsed(source, model)
    except (message.DecodeError, text_format.ParseError) as error:  # stricter than a trace is
        raise InputError(f"TensorFlow cannot parse this file: {error}") from None


def _parsed(source: Source, model: Model) -> Any:
    from google.protobuf import text_format
    from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

    meta = meta_graph_pb2.MetaGraphDef()
    if model.format == "tfjs":
        _fill_from_json(meta.graph_def, source, model)
        return meta
    document, kind = open_document(source.data)
    saved = saved_model_pb2.SavedModel()
    message = {"GraphDef": meta.graph_def, "MetaGraphDef": meta, "SavedModel": saved}[kind]
    if isinstance(document, TextDocument):
        text_format.Parse(source.text(), message, allow_unknown_field=True)
    else:
        message.ParseFromString(bytes(source.data))
    names = {node.name for node in model.graph.nodes}

    def fit(one: Any) -> tuple[bool, bool]:
        return names <= {n.name for n in one.graph_def.node}, "serve" in one.meta_info_def.tags

    return max(saved.meta_graphs, key=fit, default=meta)


def _fill_from_json(graph_def: Any, source: Source, model: Model) -> None:
    from google.protobuf import json_format

    members = json.loads(source.text())
    topology = members.get("modelTopology") or members.get("model_topology") or members
    try:
        json_format.ParseDict(topology, graph_def, ignore_unknown_fields=True)
    except json_format.ParseError:  # early converters wrote bytes as lists of numbers
        encoded = JsonEncoder(SCHEMA).encode("GraphDef", topology)
        graph_def.ParseFromString(
            Document(SCHEMA, b"").decode("GraphDef", encoded).SerializeToString()
        )
    _fill_weights(graph_def.node, model.graph)
    for function in graph_def.library.function:
        if graph := model.functions.get(function.signature.name):
            _fill_weights(function.node_def, graph)
            names = {node.name for node in function.node_def}
            for key, result in function.ret.items():
                # The converter puts the function's name before its constants, but not in `ret`.
                if f"{function.signature.name}/{result.partition(':')[0]}" in names:
                    function.ret[key] = f"{function.signature.name}/{result}"


def _fill_weights(node_defs: Sequence[Any], graph: Graph) -> None:
    constants = {n.name: value.constant for n in graph.nodes for value in n.outputs[:1] if value}
    for node_def in node_defs:
        node_def.device = ""
        if (constant := constants.get(node_def.name)) and (array := constant.read()) is not None:
            set_value(node_def, array, constant.dtype)


def tensorflow_type(dtype: str | None, name: str) -> Any:
    """The DType of the tensor with this name."""
    import tensorflow as tf

    if dtype is None or dtype == "invalid" or dtype not in DTYPES.values():
        raise InputError(f"{name} has no type that TensorFlow knows")
    return tf.as_dtype(dtype)


def set_value(node_def: Any, array: Any, dtype: str) -> None:
    """Makes a node a Const."""
    import tensorflow as tf

    kind = tensorflow_type(dtype, node_def.name)
    stored = array if dtype == "string" else array.astype(kind.as_numpy_dtype)
    node_def.op = "Const"
    node_def.ClearField("attr")
    node_def.attr["dtype"].type = kind.as_datatype_enum
    node_def.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(stored, kind, array.shape))


def stored_value(node: Node) -> Constant | None:
    """What the checkpoint holds for a variable."""
    value = node.attributes.get("_value")
    return value if isinstance(value, Constant) else None


def inline_calls(graph_def: Any, model: Model) -> None:
    """Inlines each call. Its nodes go under the call's name, and it becomes an IdentityN."""
    library = {function.signature.name: function for function in graph_def.library.function}
    node_defs = {node_def.name: node_def for node_def in graph_def.node}
    arguments: dict[str, Mapping[Value, str]] = {"": {}}  # by the prefix of a body
    for call in calls(model, library):
        prefix, function = call.prefix, library[call.function]
        call_def = node_defs[prefix + call.node.name]
        passed = [arguments[prefix].get(one, prefix + one.id) for one in call.node.inputs if one]
        bound = arguments[call.inner_prefix] = dict(zip(call.body.inputs, passed))
        for copy in _copies(function, call.body, call_def, bound):
            if copy.name in node_defs:
                raise InputError(f"two nodes would be named {copy.name} with calls inlined")
            node_defs[copy.name] = graph_def.node.add()
            node_defs[copy.name].CopyFrom(copy)
        _pass_on(call_def, function, call.body, bound)


def _copies(function: Any, body: Graph, call: Any, bound: Mapping[Value, str]) -> Iterator[Any]:
    nodes, prefix = {node.name: node for node in body.nodes}, f"{call.name}/"
    awaited = [one for one in call.input if one.startswith("^")]
    for node_def in function.node_def:
        node, copy = nodes[node_def.name], type(node_def)()
        copy.CopyFrom(node_def)
        copy.name = prefix + node.name
        operands = [bound.get(one, prefix + one.id) for one in node.inputs if one]
        copy.input[:] = [*operands, *[f"^{prefix}{one.name}" for one in node.after], *awaited]
        yield copy


def _pass_on(call: Any, function: Any, body: Graph, bound: Mapping[Value, str]) -> None:
    prefix = f"{call.name}/"
    results = [bound.get(value, prefix + value.id) for value in body.outputs]
    call.input[:] = [*results, *[f"^{prefix}{name}" for name in function.control_ret.values()]]
    call.op = "IdentityN" if results else "NoOp"
    call.ClearField("attr")
    if results:
        call.attr["T"].list.type.extend(arg.type for arg in function.signature.output_arg)


def make_plain(graph_def: Any, *, unfuse: bool) -> None:
    """Drops devices and colocation. With `unfuse`, it also splits the fused ops of TFJS."""
    bodies = [function.node_def for function in graph_def.library.function]
    for node_defs in (graph_def.node, *bodies):
        for node_def in list(node_defs):
            node_def.device = ""
            node_def.attr.pop("_class", None)
            if unfuse:
                node_defs.extend(unfused(node_def, in_function=node_defs is not graph_def.node))
