"""Leaves nothing in an ONNX model but its structure and random values."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from tracer.frameworks.editing.cut import Scrambler, bad_attribute_error, bad_data_error, word_set
from tracer.frameworks.editing.onnx_trees import is_forest, prune
from tracer.frameworks.editing.protos import keep_only, messages
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.errors import InputError

_FIELDS = {
    "ModelProto": "ir_version opset_import producer_name graph functions",
    "OperatorSetIdProto": "domain version",
    "GraphProto": "name node initializer sparse_initializer input output value_info",
    "FunctionProto": "name domain overload input output attribute attribute_proto node "
    "opset_import",
    "NodeProto": "name op_type domain overload input output attribute",
    "AttributeProto": "name ref_attr_name type f i s t g sparse_tensor tp floats ints strings "
    "tensors graphs sparse_tensors type_protos",
    "TensorProto": "name dims data_type raw_data string_data",
    "SparseTensorProto": "values indices dims",
    "ValueInfoProto": "name type",
    "TypeProto": "tensor_type sequence_type map_type optional_type sparse_tensor_type",
    "Tensor": "elem_type shape",
    "SparseTensor": "elem_type shape",
    "Sequence": "elem_type",
    "Optional": "elem_type",
    "Map": "key_type value_type",
    "TensorShapeProto": "dim",
    "Dimension": "dim_value dim_param",
}
# The strings and the lists of integers that are structure in a known op. Single integers are too.
_STRUCTURE = word_set("""
    activation activation_type activations aggregate_function approximate attention_mode auto_pad
    auxiliary_cache_layout axes beta_activation border case_change_action cast_to consumed_inputs
    coordinate_transformation_mode dilations direction directions ends equation extra_shape format
    gate_activation image_size indexshare_state_policy inputdimensions k_cache_dtype k_quant_type
    keep_aspect_ratio_policy kernel_shape kernel_type kv_cache_layout locale map_form metric mode
    mrope_section nearest_mode ngram_counts norm output_padding output_shape padding_mode paddings
    pads perm pixel_format plugin_version policy_mode pooled_shape post_transform qkv_hidden_sizes
    quant_type reduction round_mode scale scales scan_input_axes scan_input_directions
    scan_output_axes scan_output_directions selected_kv_source shape split starts strides to
    update_rule v_cache_dtype v_quant_type vectors_per_class xs y zs
""")
_PRUNED = ("nodes_", "class_", "target_", "leaf_", "tree_")  # they describe the tree that we made
_FLOATS = ("epsilon", "scales", "height_scale", "width_scale")
_TABLES = word_set("""
    cats_int64s cats_strings classes_strings classlabels_int64s classlabels_ints
    classlabels_strings default_int64 default_string delimiter imputed_value_int64s
    int64_vocabulary keys_int64s keys_strings pad_value pattern pool_int64s pool_strings
    replaced_value_int64 seed separators stopwords string_vocabulary tokenexp values_int64s
    values_strings
""")
# Of each type of attribute: its field, and the type of the numbers or strings there.
_HELD = {
    AttributeProto.FLOAT: ("f", "float32"),
    AttributeProto.FLOATS: ("floats", "float32"),
    AttributeProto.INT: ("i", "int64"),
    AttributeProto.INTS: ("ints", "int64"),
    AttributeProto.STRING: ("s", "string"),
    AttributeProto.STRINGS: ("strings", "string"),
}


def scramble(model: Any, scrambler: Scrambler) -> None:
    functions = {(one.domain, one.name): one for one in model.functions}
    for message in messages(model):
        if isinstance(message, onnx.GraphProto):
            message.name = "graph"
            for tensor in message.initializer:
                _replace_tensor(tensor, tensor.name, scrambler)
            for sparse in message.sparse_initializer:
                _replace_sparse(sparse, scrambler)
        elif isinstance(message, onnx.FunctionProto):
            for default in message.attribute_proto:
                _replace(default, list(_users(message, default.name, functions)), scrambler)
        elif isinstance(message, onnx.NodeProto):
            if is_forest(message):
                prune(message)
            for attribute in message.attribute:
                _replace(attribute, list(_readers(message, attribute.name, functions)), scrambler)
            _put_in_order(message)
    keep_only(model, _FIELDS)


def _readers(node: Any, name: str, functions: dict[Any, Any]) -> Iterator[tuple[Any, str]]:
    """The ops that an attribute ends up at, each with its own name for it."""
    key = node.domain, node.op_type
    if key not in functions:
        yield node, name
    else:
        yield from _users(functions[key], name, {k: f for k, f in functions.items() if k != key})


def _users(function: Any, name: str, functions: dict[Any, Any]) -> Iterator[tuple[Any, str]]:
    for node in (one for one in messages(function) if isinstance(one, onnx.NodeProto)):
        for attribute in node.attribute:
            if attribute.ref_attr_name == name:
                yield from _readers(node, attribute.name, functions)


def _is_known(node: Any, name: str, scrambler: Scrambler) -> bool:
    domain = "" if node.domain == "ai.onnx" else node.domain
    if onnx.defs.has(node.op_type, domain):
        return name in _attribute_names(node.op_type, domain)
    return (domain or "onnx", node.op_type) in scrambler.known_ops


@cache
def _attribute_names(op: str, domain: str) -> set[str]:
    """The attributes of a standard op, in any of its versions."""
    versions = range(onnx.defs.get_schema(op, domain=domain).since_version, 0, -1)
    schemas = [
        onnx.defs.get_schema(op, n, domain) for n in versions if onnx.defs.has(op, n, domain)
    ]
    return {name for schema in schemas for name in schema.attributes}


def _replace(attribute: Any, readers: list[tuple[Any, str]], scrambler: Scrambler) -> None:
    node, name = readers[0] if readers else (onnx.NodeProto(), "")
    is_known = bool(readers) and _is_known(node, name, scrambler)
    is_constant = node.op_type in ("Constant", "ConstantOfShape") and is_known and node.output
    result = node.output[0] if is_constant else ""
    before = None if is_known or not readers else attribute.SerializeToString()
    for tensor in [attribute.t] * attribute.HasField("t") + list(attribute.tensors):
        tensor.ClearField("name")
        if name == "keys_tensor":  # they must differ
            dtype, _ = _contents(tensor, name)
            _store(tensor, _numbered(dtype, int(np.prod(tensor.dims))))
        else:
            _replace_tensor(tensor, result, scrambler)
    one_sparse = [attribute.sparse_tensor] * attribute.HasField("sparse_tensor")
    for sparse in (*one_sparse, *attribute.sparse_tensors):
        sparse.values.ClearField("name")
        _replace_sparse(sparse, scrambler)
    for kind, (field, dtype) in _HELD.items():
        held = getattr(attribute, field)
        if kind != attribute.type or attribute.ref_attr_name:
            attribute.ClearField(field)
            continue
        is_list = not isinstance(held, int | float | bytes)
        values = np.array(list(held) if is_list else held, object if dtype == "string" else dtype)
        if is_constant:
            new = scrambler.tensor(result, dtype, values.shape, values)
        elif is_known:
            new = _replaced(node, name, values, dtype, scrambler)
        else:
            new = _blanked(values, dtype, scrambler)
        if is_list:
            held[:] = _filled(new, values.shape).tolist()
        else:
            setattr(attribute, field, new.item())
    if before is not None and before != attribute.SerializeToString():
        scrambler.blanked.append(f"{name} of {node.op_type}")


def _replaced(node: Any, name: str, values: Any, dtype: str, scrambler: Scrambler) -> Any:
    """New numbers or strings for an attribute that its op is known to have."""
    if dtype == "float32":
        return values if name in _FLOATS else scrambler.tensor("", dtype, values.shape, values)
    if name in _STRUCTURE or (is_forest(node) and name.startswith(_PRUNED)) or not any(values.flat):
        return values
    if name in _TABLES:
        return _numbered(dtype, values.size).reshape(values.shape)
    if name == "ngram_indexes":  # the greatest is the result's size
        return np.append(np.arange(values.size - 1).clip(max=values.max()), values.max())
    if dtype == "int64" and not values.ndim:
        return values
    raise bad_attribute_error(name, node.name or "/".join(node.output[:1]), node.op_type)


def _blanked(values: Any, dtype: str, scrambler: Scrambler) -> Any:
    """New values for an attribute of unknown meaning. A flag keeps its value."""
    if dtype == "float32":
        return scrambler.tensor("", dtype, values.shape, values)
    if dtype == "string":
        return _numbered(dtype, values.size).reshape(values.shape) if any(values.flat) else values
    return values if values.ndim == 0 and values in (0, 1) else np.ones_like(values)


def _put_in_order(node: Any) -> None:
    """Sorts pairs of limits, since a runtime refuses a random minimum above its maximum."""
    floats = {one.name: one for one in node.attribute if one.HasField("f")}
    for low, high in (("min", "max"), ("low", "high")):
        if low in floats and high in floats:
            floats[low].f, floats[high].f = sorted([floats[low].f, floats[high].f])


def _numbered(dtype: str, count: int) -> Any:
    """Labels and keys: all different, and the same in each op that lists them."""
    if dtype == "string":
        return np.array([b"%d" % number for number in range(count)], object)
    return np.arange(count)


def _filled(values: Any, shape: Any) -> Any:
    return np.broadcast_to(values, tuple(shape))


def _store(tensor: Any, values: Any) -> None:
    stored = values.astype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
    tensor.CopyFrom(numpy_helper.from_array(stored.reshape(tuple(tensor.dims)), tensor.name))


def _contents(tensor: Any, name: str) -> tuple[str, Any]:
    """A tensor's type, and its values unless they are in a file that is absent."""
    if (dtype := ONNX_DTYPES.get(tensor.data_type)) is None:
        raise InputError(f"--random-weights cannot replace {name or 'a tensor'}, for its type")
    if min(tensor.dims, default=0) < 0:
        raise bad_data_error(name)
    try:
        if dtype == "string":
            return dtype, np.array(list(tensor.string_data), object).reshape(tuple(tensor.dims))
        is_absent = tensor.data_location == tensor.EXTERNAL
        return dtype, None if is_absent else numpy_helper.to_array(tensor)
    except ValueError:
        raise bad_data_error(name) from None


def _replace_tensor(tensor: Any, name: str, scrambler: Scrambler) -> None:
    dtype, values = _contents(tensor, name)
    shape = tuple(tensor.dims)
    _store(tensor, _filled(scrambler.tensor(name, dtype, shape, values), shape))


def _replace_sparse(sparse: Any, scrambler: Scrambler) -> None:
    """Replaces the values, and moves them to the front, since their positions are learned too."""
    _replace_tensor(sparse.values, "", scrambler)
    sparse.indices.CopyFrom(numpy_helper.from_array(np.arange(np.prod(sparse.values.dims))))
