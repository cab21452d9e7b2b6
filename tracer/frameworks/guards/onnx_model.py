"""Refuses an ONNX file that names a path outside its folder, or an op that could take one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracer.effects.known import UNKNOWN, all_nodes, effect_of
from tracer.effects.refusal import refusal
from tracer.formats.source import Source
from tracer.frameworks.originals import check_beside
from tracer.ir.graph import Model, Node
from tracer.wire.protobuf import Document, ProtoSchema

# Every place where onnx.proto has a node or a tensor, used or not.
_SCHEMA = ProtoSchema("""
Model: 7 Graph graph, 20 Training* training_info, 25 Function* functions
Training: 1 Graph initialization, 2 Graph algorithm
Function: 7 Node* node, 11 Attribute* attribute_proto
Graph: 1 Node* node, 5 Tensor* initializer, 15 SparseTensor* sparse_initializer
Node: 3 string name, 4 string op_type, 5 Attribute* attribute, 7 string domain
Attribute: 1 string name, 4 bytes s, 5 Tensor t, 6 Graph g, 10 Tensor* tensors, 11 Graph* graphs,
    21 string ref_attr_name, 22 SparseTensor sparse_tensor, 23 SparseTensor* sparse_tensors
SparseTensor: 1 Tensor values, 2 Tensor indices
Tensor: 9 bytes raw_data bulk, 13 Entry* external_data, 14 int32 data_location
Entry: 1 string key, 2 string value
""")
_STANDARD = ("", "ai.onnx", "ai.onnx.ml")  # the specification gives their ops no effects
# The text that a contributed op may take: attributes that choose a mode, and ops on strings.
_MODES = """
    activation activation_type activations attention_mode auto_pad auxiliary_cache_layout
    beta_activation coordinate_transformation_mode direction gate_activation
    indexshare_state_policy k_cache_dtype k_quant_type keep_aspect_ratio_policy kv_cache_layout
    metric mode nearest_mode pad_value padding_mode pixel_format policy_mode quant_type reduction
    selected_kv_source separators tokenexp update_rule v_cache_dtype v_quant_type
"""
_ON_STRINGS = ("Tokenizer",)


def check_model(data: bytes, source: Source) -> None:
    """Checks `data`, the bytes that the runtime gets: `source` with more outputs."""
    unsafe = _unsafe_ops()
    for message in _messages(Document(_SCHEMA, data).parse("Model")):
        kind = message.DESCRIPTOR.name
        if kind == "Node" and (message.domain, message.op_type) in unsafe:
            raise refusal(message.op_type, message.name, UNKNOWN)
        if kind == "Node" and message.op_type == "StringNormalizer":
            _check_locale(message)
        if kind == "Tensor" and message.data_location:
            for name in (one.value for one in message.external_data if one.key == "location"):
                check_beside(source, name)


def check_nodes(model: Model) -> None:
    """Checks an .ort file. The reader has read all its nodes, and it can name no other file."""
    unsafe = _unsafe_ops()
    for node in all_nodes(model):
        if (node.dialect, node.op) in unsafe:
            raise refusal(node.op, node.name, UNKNOWN)


def _unsafe_ops() -> set[tuple[str, str]]:
    """The registered ops that could take a path. An op that is not registered cannot run."""
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime

    schemas = runtime.get_all_operator_schema()
    return {(one.domain, one.name) for one in schemas if could_reach_out(one)}


def _check_locale(node: Any) -> None:
    for one in (one for one in node.attribute if one.name == "locale"):
        locale = None if one.ref_attr_name else one.s.decode(errors="replace")
        if effect := effect_of(Node("", "onnx", node.op_type, (), (), {"locale": locale})):
            raise refusal(node.op_type, node.name, effect)


def could_reach_out(schema: Any) -> bool:
    """Whether an op of onnxruntime's registry takes some text that might be a path."""
    if schema.domain in _STANDARD:
        return False
    texts = {name for name, one in schema.attributes.items() if "STRING" in one.type.name}
    takes_text = any(set(one.types) == {"tensor(string)"} for one in schema.inputs)
    return not texts.issubset(_MODES.split()) or (takes_text and schema.name not in _ON_STRINGS)


def _messages(root: Any) -> Iterator[Any]:
    pending = [root]
    for message in pending:
        yield message
        for field, held in message.ListFields():
            if field.message_type:
                pending += [held] if hasattr(held, "ListFields") else held
