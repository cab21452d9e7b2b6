"""TensorFlow.js on its CPU backend: graph models, and layers models as "keras:Class"."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tracer.ir.graph import Node
from tracer.targets import measures
from tracer.targets.kernels import read_table, read_table_fields
from tracer.targets.limits import (
    Violation,
    attribute,
    because,
    either,
    every,
    none_of,
    one_of,
    rank,
    same,
    when,
    within,
)
from tracer.targets.measures import count, dim, elements, has_attribute
from tracer.targets.ops import TargetOp
from tracer.targets.target import Target, rule

# What a layer's config may name: layers, activations, initializers, regularizers, constraints.
_CLASSES = {name for (name,) in read_table_fields("tfjs_classes")}
_NAMING_KEYS = ("activation", "initializer", "regularizer", "constraint", "layer", "cell", "cells")


def _key(node: Node) -> str:
    is_layer = node.dialect != "tensorflow" or node.op == "TensorFlowOpLayer"
    return f"keras:{node.op}" if is_layer else node.op


def _configs(op: TargetOp) -> Iterator[Mapping[str, object]]:
    """A layer's config, and those of the layers and cells that it wraps."""
    pending: list[object] = [{"config": op.node.attributes}] if op.key.startswith("keras:") else []
    for one in pending:
        if isinstance(one, list):
            pending += one
        elif isinstance(one, dict) and isinstance(config := one.get("config"), Mapping):
            pending += [config.get(key) for key in ("layer", "cell", "cells")]
            yield config


def _names_known_classes(op: TargetOp) -> Violation | None:
    for config in _configs(op):
        for key, value in config.items():
            if key.endswith(_NAMING_KEYS) and isinstance(value, dict):
                if (name := str(value.get("class_name"))) not in _CLASSES:
                    return Violation(f"its {key} is {name}, which it does not have")
            elif key.endswith("activation") and isinstance(value, str):
                first, *rest = value.split("_")
                if first + "".join(map(str.title, rest)) not in _CLASSES:
                    return Violation(f"its {key} is {value}, which it does not have")
        if config.get("reset_after"):
            return Violation("it has no GRU with reset_after")
    return None


def _finds_its_weights(op: TargetOp) -> Violation | None:
    """TFJS finds a weight only if its name starts with the name of its layer."""
    layer = op.node.name if op.key.startswith("keras:") else None
    for value in op.node.inputs if layer else ():
        scopes = value.id.split("/")[:-1] if value and value.constant else []
        if value and layer in scopes and layer != scopes[0]:
            return Violation(f"its weight {value.id} has a scope ahead of the layer, as in Keras 3")
    return None


def _is_plain_equation(op: TargetOp) -> Violation | None:
    operands, arrow, _ = str(op.node.attributes.get("equation")).replace(" ", "").partition("->")
    if "..." in operands or not arrow:
        return Violation("its equation has an ellipsis" if arrow else "its equation has no arrow")
    has_repeats = any(len(set(one)) < len(one) for one in operands.split(","))
    return Violation("its equation repeats a label in one operand") if has_repeats else None


def _softmax_axis(op: TargetOp) -> int | None:
    data, axis = op.tensor(0), op.node.attributes.get("axis", -1)
    if axis == -1 or not isinstance(axis, int) or axis < 0:
        return axis if isinstance(axis, int) else None
    return axis - data.rank if data and data.rank else None


_CHANNELS_LAST = attribute("data_format", "NHWC", "NDHWC")
_GRAPH_RULES = [
    rule("Einsum", _is_plain_equation, within(count(), most=2)),
    rule(
        "Conv2D _FusedConv2D",
        when(_CHANNELS_LAST, because("it has groups", same(dim(0, 3), dim(1, 2)))),
    ),
    rule(
        "Conv2D Conv3D _FusedConv2D FusedDepthwiseConv2dNative DepthwiseConv2dNative",
        because(
            "it has both strides and dilations",
            either(attribute("strides", 1), attribute("dilations", 1)),
        ),
    ),
    rule("Conv3D DepthToSpace", _CHANNELS_LAST),
    rule(
        "_FusedConv2D _FusedMatMul FusedDepthwiseConv2dNative",
        attribute(
            "fused_ops",
            *["BiasAdd", "Elu", "LeakyRelu", "NoOp", "Prelu", "Relu", "Relu6", "Sigmoid"],
        ),
    ),
    rule("OneHot", when(within(measures.size(1), most=1), none_of(elements(1), 0, 1))),
    rule(
        "Cast",
        same(
            *[
                measures.of_tensor("whether {} is text", at, lambda t: t.dtype == "string")
                for at in (0, "out0")
            ]
        ),
    ),
]

_LAYER_RULES = [
    rule("*", _names_known_classes, _finds_its_weights),
    rule(
        "keras:InputLayer",
        because(
            "it has batch_shape, as Keras 3 writes it, and no batch_input_shape",
            either(
                one_of(has_attribute("name"), False),  # a Sequential model only implies it
                one_of(has_attribute("batch_input_shape"), True),
                one_of(has_attribute("input_shape"), True),
            ),
        ),
    ),
    rule("keras:Conv1D", attribute("padding", "valid", "same")),
    rule("keras:Conv1D keras:Conv2D keras:Conv3D", attribute("groups", 1)),
    rule("keras:BatchNormalization", rank(4, 0)),
    rule("keras:Dot", every(rank(3, 0), rank(3, 1))),
    rule("keras:ELU", attribute("alpha", 1)),
    rule("keras:Softmax", one_of(measures.of_op("its axis, from the end,", _softmax_axis), -1)),
    rule("keras:UpSampling2D", attribute("interpolation", "nearest", "bilinear")),
]

TARGET = Target(
    name="tfjs",
    formats=["tfjs"],
    releases=["4.22"],
    source="the op lists of tfjs-converter, the classes of tfjs-layers, and probes",
    rows=read_table("tfjs"),
    rules=[*_GRAPH_RULES, *_LAYER_RULES],
    key=_key,
    at_load=(),
    prunes=True,
)
