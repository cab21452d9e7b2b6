"""Gives an operator its dialect and attributes: a builtin, a custom op, or a TensorFlow op."""

from __future__ import annotations

from typing import Any, NamedTuple

from tracer.formats.tflite.embedded import as_stablehlo
from tracer.formats.tflite.enums import OPERATORS
from tracer.formats.tflite.options import read_options
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Node
from tracer.ir.unread import Unread
from tracer.wire import flexbuffer
from tracer.wire.flatbuffer import FlatBufferError, FlatTable


class OperatorCode(NamedTuple):
    op: str
    version: int
    is_custom: bool


def read_code(table: FlatTable) -> OperatorCode:
    # The first field is one byte wide, so codes past 127 went into a new one.
    number = max(
        table.scalar(SLOT["OperatorCode.deprecated_builtin_code"], "b"),
        table.scalar(SLOT["OperatorCode.builtin_code"], "i"),
    )
    op = OPERATORS[number] if 0 <= number < len(OPERATORS) else f"BUILTIN_{number}"
    name = table.text(SLOT["OperatorCode.custom_code"]) if op == "CUSTOM" else ""
    version = table.scalar(SLOT["OperatorCode.version"], "i", 1)
    return OperatorCode(name or op, version, is_custom=op == "CUSTOM")


def read_operator(
    index: int, operator: FlatTable, code: OperatorCode, storage: BufferStorage
) -> Node:
    """The node, as yet without operands or results."""
    node = Node(str(index), "tflite", code.op, (), (), {}, code.version)
    if not code.is_custom:
        node.attributes = attributes = read_options(code.op, operator)
        if code.op == "STABLEHLO_COMPOSITE" and attributes:
            del attributes["composite_attributes_format"]
            attributes["composite_attributes"] = _map(attributes["composite_attributes"])
        if code.op.startswith("STABLEHLO_"):
            as_stablehlo(node)
        return node
    node.extension = "flex" if code.op.startswith("Flex") else "custom"
    data = operator.blob(SLOT["Operator.custom_options"]) or storage.appended(
        operator.scalar(SLOT["Operator.large_custom_options_offset"], "Q"),
        operator.scalar(SLOT["Operator.large_custom_options_size"], "Q"),
    )
    if not isinstance(data, memoryview):
        node.payload = Unread(lambda: [Absent("the end of the file")]) if data else None
        return node
    # LiteRT's own ParseExample takes its options as a Flex op does.
    if (
        code.op.startswith(("Flex", "ParseExample"))
        and (definition := _node_definition(data)) is not None
    ):
        from tracer.formats.tensorflow.nodedef import decode_node

        node.dialect, node.rule, node.version = "tensorflow", code.op.removeprefix("Flex"), 0
        try:
            inner, node.attributes = decode_node(definition)
        except InputError as error:
            raise InputError(f"operator {index} ({code.op}) is damaged: {error}") from error
        if node.extension == "flex" and inner not in ("", node.rule):
            node.op, node.rule = f"Flex{inner}", inner  # the delegate goes by the NodeDef
    else:
        node.attributes = attributes = _map(data)
        place = attributes.get("bytecode_offset"), attributes.get("bytecode_size")
        if isinstance(place[0], int) and isinstance(place[1], int):  # a DISPATCH_OP, for an NPU
            code_of_op = storage.appended(place[0], place[1]) or b""
            node.payload = Unread(lambda: [code_of_op])
    return node


def _node_definition(data: memoryview) -> bytes | None:
    """A Flex op's options are its TensorFlow name and its NodeDef."""
    try:
        match flexbuffer.decode(data, raw_strings=True):
            case [_, bytes(definition)]:
                return definition
    except FlatBufferError:
        pass
    return None


def _map(data: bytes | memoryview) -> dict[str, Any]:
    """Most kernels take a FlexBuffer map. Some take a C struct or a whole compiled program."""
    if not data:
        return {}
    if len(data) > 2 and data[-2] >> 2 == flexbuffer.MAP:
        try:
            return dict(flexbuffer.decode(data))
        except FlatBufferError:
            pass
    return {"custom_options": data}
