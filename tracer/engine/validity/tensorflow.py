"""Checks a TensorFlow node against its OpDef, as the importer does."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.engine.validity.faults import choice_fault, count_faults, fault, invalid, kind_faults
from tracer.ir.graph import Node
from tracer.schemas.lookup import newest_version, schema_of
from tracer.schemas.record import Attribute, Schema
from tracer.steps.finding import Finding


def faults(node: Node) -> Iterator[Finding]:
    """An op without a schema may come from a library. Unknown attributes are ignored."""
    schema = None if node.rule else schema_of("tensorflow", node.op, node.version)
    if schema is None:
        return
    if "removed" in schema.flags:
        what = f"the graph has version {node.version}, and {node.op} was removed in {schema.since}"
        yield fault("wrong-opset", what, "use the op that replaced it", stops=False)
    is_known = node.version <= newest_version("tensorflow")
    for name, attribute in schema.attributes.items():
        if name in node.attributes:
            value = node.attributes[name]
            if found := [*kind_faults(name, value, attribute.kind)]:
                yield from found
            elif is_known:
                yield from _value_faults(name, value, attribute)
        elif attribute.is_required:
            # Graphs that are written by hand, as for OpenCV, often lack only their types.
            yield invalid(f"its attribute {name} is missing", stops=attribute.kind[:4] != "type")
    if (count := _input_count(node, schema)) is not None:
        yield from count_faults(len(node.inputs), (count, count), "input")


def _value_faults(name: str, value: object, attribute: Attribute) -> Iterator[Finding]:
    if attribute.allowed and attribute.kind == "string" and value not in attribute.allowed:
        yield choice_fault(name, value, attribute.allowed)
    if (least := attribute.least) is None:
        return
    if isinstance(value, list) and len(value) < least:
        yield invalid(f"its attribute {name} has {len(value)} items, and needs at least {least}")
    elif isinstance(value, int) and value < least:
        yield invalid(f"its attribute {name} is {value}, and must be at least {least}")


def _input_count(node: Node, schema: Schema) -> int | None:
    """None where a list's length is left to a default, which the table lacks."""
    count = 0
    for port in schema.inputs:
        length = node.attributes.get(port.counter) if port.is_list else 1
        if not isinstance(length, int | list):
            return None
        count += len(length) if isinstance(length, list) else length
    return count
