"""Leaves nothing in a GraphDef but its structure and random values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tracer.formats.tensorflow.schema import DTYPES
from tracer.frameworks.editing.cut import Scrambler, bad_attribute_error, bad_data_error, word_set
from tracer.frameworks.editing.protos import keep_only, messages
from tracer.ir.errors import InputError

_FIELDS = {
    "GraphDef": "node library versions",
    "VersionDef": "producer min_consumer",
    "FunctionDefLibrary": "function",
    "FunctionDef": "signature node_def ret control_ret",
    "OpDef": "name input_arg output_arg control_output attr is_stateful",
    "ArgDef": "name type type_attr number_attr type_list_attr handle_data is_ref",
    "DtypeAndShape": "dtype shape",
    "ResourceHandleProto": "dtypes_and_shapes",
    "AttrDef": "name type",
    "NodeDef": "name op input attr",
    "AttrValue": "s i f b type shape tensor list func placeholder",
    "ListValue": "s i f b type shape tensor func",
    "NameAttrList": "name attr",
    "TensorShapeProto": "dim unknown_rank",
    "Dim": "size",
    "TensorProto": "dtype tensor_shape tensor_content half_val float_val double_val int_val "
    "string_val scomplex_val int64_val bool_val dcomplex_val uint32_val uint64_val float8_val",
}
# Strings that are structure, besides those that the registry lists the choices for.
_WORDS = word_set("""
    data_format dimension_numbers direction dst_format equation final_op frame_name fused_ops
    merge_op method padding precision_config reduction shared_name src_format tensor_array_name
""")
_TEXTS = ("message", "pattern", "rewrite")  # required, and any text will do
_SECRET_INTEGERS = ("hash_key", "key", "salt", "seed", "seed2")


def scramble(graph_def: Any, scrambler: Scrambler, ids: Mapping[str, str]) -> None:
    """Scrambles the graph in place. `ids` maps the main graph's new node names to traced ids."""
    functions = graph_def.library.function
    signatures = {function.signature.name: function.signature for function in functions}
    nodes = [(node, ids.get(node.name, "")) for node in graph_def.node]
    nodes += [(node, f"{node.name}:0") for function in functions for node in function.node_def]
    for node, name in nodes:
        known = signatures.get(node.op) or op_def_registry.get(node.op)
        definitions = {one.name: one for one in known.attr} if known else {}
        for key in sorted(node.attr):
            if key.startswith("_") or (known and key not in definitions):
                del node.attr[key]
                continue
            value, before = node.attr[key], None if known else node.attr[key].SerializeToString()
            for one in list(messages(value)):
                if one.DESCRIPTOR.name == "TensorProto":
                    _replace_tensor(one, name, node, scrambler)
                elif one.DESCRIPTOR.name == "AttrValue":  # a function may be given attributes
                    is_defined = one is value and node.op not in signatures
                    _replace(one, definitions.get(key) if is_defined else None, node, scrambler)
            if before is not None and before != value.SerializeToString():
                scrambler.blanked.append(f"{key} of {node.op}")
        _make_valid(node)
    keep_only(graph_def, _FIELDS)


def _make_valid(node: Any) -> None:
    """Mends what a kernel checks, and the new values may have broken."""
    if all(key in node.attr and node.attr[key].HasField("f") for key in ("min", "max")):
        low, high = node.attr["min"], node.attr["max"]
        low.f, high.f = sorted([low.f, high.f])
    if node.op == "StringFormat":
        node.attr["template"].s = b"%s" * len(node.attr["T"].list.type)


def _replace(value: Any, definition: Any, node: Any, scrambler: Scrambler) -> None:
    name, kind = definition.name if definition else None, value.WhichOneof("value")
    if kind == "f" and name != "epsilon":
        value.f = scrambler.number(value.f)
    if value.list.f:  # sorted, since they may be boundaries
        count = len(value.list.f)
        value.list.f[:] = sorted(scrambler.tensor("", "float32", (count,), None).tolist())
    if name is None or name in _SECRET_INTEGERS:
        if kind == "i":
            value.i = int(bool(value.i))
        if value.list.i:
            value.list.i[:] = [1] * len(value.list.i)
    is_word = definition and (name in _WORDS or definition.HasField("allowed_values"))
    if is_word or not (value.s or value.list.s):
        return
    if definition and definition.HasField("default_value"):
        value.CopyFrom(definition.default_value)
    elif definition and name not in _TEXTS:
        raise bad_attribute_error(definition.name, node.name, node.op)
    elif value.s:
        value.s = b"0"
    else:
        value.list.s[:] = [b"%d" % number for number in range(len(value.list.s))]


def _replace_tensor(tensor: Any, name: str, node: Any, scrambler: Scrambler) -> None:
    dtype, shape = DTYPES.get(tensor.dtype), tuple([dim.size for dim in tensor.tensor_shape.dim])
    if dtype is None or dtype in ("resource", "variant"):
        raise InputError(f"--random-weights cannot replace {node.name}, for its type")
    kind = tf.as_dtype(tensor.dtype)
    listed = sum(len(held) for field, held in tensor.ListFields() if field.name.endswith("_val"))
    if not tensor.tensor_content and listed <= 1 and all(shape):
        tensor.tensor_shape.Clear()  # one element fills it, however large it is
    if min(shape, default=0) < 0:
        raise bad_data_error(node.name)
    try:
        values = tf.make_ndarray(tensor)
    except ValueError:
        raise bad_data_error(node.name) from None
    if kind.is_quantized:
        values = values.astype(dtype := dtype.removeprefix("q"))
    new = np.asarray(scrambler.tensor(name, dtype, shape, values))
    stored = new if dtype == "string" else new.astype(kind.as_numpy_dtype)
    tensor.CopyFrom(tf.make_tensor_proto(stored, kind, new.shape))
    tensor.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
