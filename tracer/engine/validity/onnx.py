"""Checks an ONNX node against its schema, as onnxruntime does when it loads a model."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from itertools import chain, cycle
from math import prod

from tracer.dialects.registry import rule_for
from tracer.engine.validity.faults import (
    EXPORT_AGAIN,
    choice_fault,
    count_faults,
    fault,
    invalid,
    kind_faults,
    miscount,
    nearest,
    span,
)
from tracer.ir.constant import Constant
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.graph import Node
from tracer.schemas.lookup import history, newest_version, op_names, schema_of
from tracer.schemas.record import Schema, arity
from tracer.steps.finding import Finding

_CONTRIB = "com.microsoft"  # it stays at version 1 as it grows
_DOMAINS = ("onnx", "ai.onnx.ml", _CONTRIB)
_TAKE_ANY_ATTRIBUTE = ("EPContext", "LayerNormalization", "SimplifiedLayerNormalization")
_FOR_PLUGINS = {"plugin_namespace", "plugin_version"}  # TensorRT judges the ops that have these
_CONVERT = "export at an opset that fits, or change it with onnx.version_converter and not by hand"
_POSITIVE = ("blocksize", "group", "hidden_size", "num_outputs")
# What kernels enforce and no registry lists. The key is an attribute, or an op and its attribute.
CHOICES = {
    "auto_pad": "NOTSET VALID SAME_UPPER SAME_LOWER",
    "direction": "forward reverse bidirectional",
    "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "BitShift.direction": "LEFT RIGHT",
    "DepthToSpace.mode": "DCR CRD",
    "Pad.mode": "constant reflect edge wrap",
    "Resize.mode": "nearest linear cubic",
    "Resize.coordinate_transformation_mode": "half_pixel half_pixel_symmetric pytorch_half_pixel "
    "align_corners asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
    "Gelu.approximate": "none tanh",
    "RoiAlign.mode": "avg max",
    "GridSample.padding_mode": "zeros border reflection",
}


def faults(node: Node) -> Iterator[Finding]:
    if node.rule or node.dialect not in _DOMAINS or node.version > newest_version(node.dialect):
        return
    if "TRT" in node.op or not _FOR_PLUGINS.isdisjoint(node.attributes):
        return
    schema = schema_of(node.dialect, node.op, node.version)
    if schema is None or "removed" in schema.flags:
        yield from _not_in_opset(node)
        return
    yield from _attributes(node, schema)
    yield from _ports(node, schema)
    if node.dialect == "onnx" and (check := _OWN_CHECKS.get(node.op)):
        yield from check(node)


def _split(node: Node) -> Iterator[Finding]:
    has_count, has_sizes = node.attributes.get("num_outputs"), any(node.inputs[1:])
    if node.version >= 18 and not (has_count or has_sizes):
        what = "it has neither sizes nor num_outputs, one of which it needs from opset 18 on"
        yield fault("wrong-opset", what, f"set num_outputs to {len(node.outputs)}", stops=False)
    elif node.version >= 18 and has_count and has_sizes:
        yield invalid("it has both sizes and num_outputs", "remove num_outputs", stops=False)


def _grid_sample(node: Node) -> Iterator[Finding]:
    """Opset 20 renamed two modes."""
    own, other = ["bilinear", "bicubic"], ["linear", "cubic"]
    if node.version >= 20:
        own, other = other, own
    mode = node.attributes.get("mode", "nearest")
    if mode in other:
        what = f"its mode is {mode}, which opset {node.version} calls {own[other.index(mode)]}"
        yield fault("wrong-opset", what, f"rename it, or {_CONVERT}", stops=False)
    elif type(mode) is str and mode not in (*own, "nearest"):
        yield choice_fault("mode", mode, [*own, "nearest"])


def _batch_norm(node: Node) -> Iterator[Finding]:
    mode, count = node.attributes.get("training_mode", 0), len(node.outputs)
    wanted = 3 if mode else 1
    if node.version >= 14 and (what := miscount(count, wanted, wanted, "output")):
        advice = "export it with training_mode 0 and one output"
        yield invalid(f"with training_mode {mode} {what}", advice, stops=False)


def _cast(node: Node) -> Iterator[Finding]:
    if type(code := node.attributes.get("to")) is int and code not in ONNX_DTYPES:
        yield invalid(f"its attribute to is {code}, which is no type")


def _constant_of_shape(node: Node) -> Iterator[Finding]:
    if isinstance(value := node.attributes.get("value"), Constant) and prod(value.shape) != 1:
        yield invalid(f"its value has {prod(value.shape)} elements, and must have one")


_OWN_CHECKS = {
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "ConstantOfShape": _constant_of_shape,
    "GridSample": _grid_sample,
    "Split": _split,
}


def _not_in_opset(node: Node) -> Iterator[Finding]:
    if opsets := _opsets_where(node, lambda _: True):
        what = f"opset {node.version} has no {node.op}; it is in {opsets}"
        yield fault("wrong-opset", what, _CONVERT, stops=False)
    elif node.dialect != _CONTRIB and not rule_for(node)[0]:
        near = nearest(node.op, op_names(node.dialect))
        advice = "replace it, or give it a domain of its own and register it with the runtime"
        what = f"no opset of its domain has {node.op}" + (
            f"; the nearest is {near}" if near else ""
        )
        yield fault("wrong-opset", what, advice, stops=False)


def _attributes(node: Node, schema: Schema) -> Iterator[Finding]:
    for name, value in node.attributes.items():
        if attribute := schema.attributes.get(name):
            yield from kind_faults(name, value, attribute.kind)
            if type(value) is str and value and node.dialect == "onnx":
                allowed = (CHOICES.get(f"{node.op}.{name}") or CHOICES.get(name, "")).split()
                if allowed and value not in allowed:
                    yield choice_fault(name, value, allowed)
            if name in _POSITIVE and type(value) is int and value < 1:
                yield invalid(f"its attribute {name} is {value}, and must be at least 1")
        elif not name.startswith("__") and node.op not in _TAKE_ANY_ATTRIBUTE:
            yield _unknown_attribute(node, schema, name)
    for name, attribute in schema.attributes.items():
        if attribute.is_required and name not in node.attributes:
            yield _missing(node, name)


def _missing(node: Node, name: str) -> Finding:
    def does_not_require(schema: Schema) -> bool:
        return name not in schema.attributes or not schema.attributes[name].is_required

    what = f"its attribute {name} is missing"
    if opsets := _opsets_where(node, does_not_require):
        return _other_opset(f"{what}, which suits {opsets} and not opset {node.version}")
    return invalid(what)


def _unknown_attribute(node: Node, schema: Schema, name: str) -> Finding:
    if node.dialect == _CONTRIB:
        return _newer(f"onnxruntime does not know its attribute {name}")
    what = f"it has no attribute {name} in opset {node.version}"
    if opsets := _opsets_where(node, lambda one: name in one.attributes):
        what += f", only in {opsets}"
        if any(port.name == name for port in schema.inputs):
            return fault("wrong-opset", what, f"give {name} as an input, or {_CONVERT}")
        return _other_opset(what)
    near = nearest(name, schema.attributes)
    return invalid(what, f"rename it to {near}" if near else "remove that attribute")


def _ports(node: Node, schema: Schema) -> Iterator[Finding]:
    count, allowed = len(node.inputs), arity(schema.inputs)
    if what := miscount(count, *allowed, "input"):
        opsets = _opsets_where(node, lambda one: not miscount(count, *arity(one.inputs), ""))
        if node.dialect == _CONTRIB and count > allowed[1]:
            yield _newer(what)
        elif opsets:
            yield _other_opset(f"in opset {node.version} {what}, which suits {opsets}")
        else:
            yield invalid(what)
    if node.dialect != _CONTRIB:
        yield from count_faults(len(node.outputs), arity(schema.outputs), "output")
    sides = ("input", schema.inputs, node.inputs), ("output", schema.outputs, node.outputs)
    for side, ports, values in sides:
        for port, value in zip(chain(ports, cycle(ports[-1:])), values):
            if value is None and not port.is_optional and (side == "input" or not port.is_list):
                what = f"its {side} {port.name} is left out, which opset {node.version} forbids"
                yield invalid(what, EXPORT_AGAIN)


def _other_opset(what: str) -> Finding:
    return fault("wrong-opset", what, _CONVERT)


def _newer(what: str) -> Finding:
    advice = "it loads only in a later onnxruntime, such as the one that wrote it"
    return fault("newer-version", what, advice, "warning")


def _opsets_where(node: Node, fits: Callable[[Schema], bool]) -> str:
    """The first run of opsets whose schema of this op passes a test, in words; or nothing."""
    first = None
    for schema in history(node.dialect, node.op):
        passes = "removed" not in schema.flags and fits(schema)
        if first is not None and not passes:
            return span(first, schema.since - 1)
        first = schema.since if passes and first is None else first
    return "" if first is None else span(first, sys.maxsize)
