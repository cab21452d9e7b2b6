"""Makes a node of each operator: a builtin, a custom op, a TensorFlow op or a StableHLO op."""

from __future__ import annotations

from typing import Any, NamedTuple

from tracer.formats.tflite.enums import OPERATORS
from tracer.formats.tflite.options import OptionsReader
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Node
from tracer.ir.unread import Unread
from tracer.wire import flexbuffer
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns, by_kind

# These stay TFLite's: a subgraph captures nothing, so they pass operands on, as IF and WHILE do.
_CONTROL_FLOW = ("STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE")
_LIST_OPS = "ElementShape FromTensor GetItem Length PopBack PushBack Reserve SetItem Stack"
LIST_OPS = frozenset("TensorList" + name for name in _LIST_OPS.split())  # LiteRT's custom ops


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


class OperatorReader:
    """Makes nodes with their attributes. `wiring` adds their operands and results."""

    def __init__(self, model: FlatTable, storage: BufferStorage) -> None:
        self._codes = [read_code(code) for code in model.tables(SLOT["Model.operator_codes"])]
        self._options, self._storage = OptionsReader(), storage
        self.ops = {code.op for code in self._codes if not code.is_custom}  # the builtins
        self.has_custom_ops = any(code.is_custom for code in self._codes)

    def nodes(self, operators: FlatColumns) -> list[Node]:
        numbers = operators.scalars(SLOT["Operator.opcode_index"], "I")
        nodes = by_kind(operators, numbers, self._of_one_code)
        for index, node in enumerate(nodes):
            node.name = str(index)
            if node.extension:
                _add_custom_options(node, operators.row(index), self._storage)
        return nodes

    def _of_one_code(self, number: int, operators: FlatColumns) -> list[Node]:
        op, version, is_custom = checked_item(self._codes, number, "operator code")
        each = self._options.attributes("CUSTOM" if is_custom else op, operators)
        nodes = [Node("", "tflite", op, (), (), attributes, version) for attributes in each]
        for node in nodes if is_custom or op.startswith("STABLEHLO_") else ():
            if is_custom:
                node.extension = "flex" if op.startswith("Flex") else "custom"
            else:
                as_stablehlo(node)
        return nodes


def as_stablehlo(node: Node) -> None:
    """Restates a STABLEHLO_ builtin as the StableHLO op, whose attributes have the same names."""
    if node.op == "STABLEHLO_COMPOSITE" and node.attributes:
        node.attributes = attributes = dict(node.attributes)
        del attributes["composite_attributes_format"]
        attributes["composite_attributes"] = _custom_attributes(attributes["composite_attributes"])
    if node.op not in _CONTROL_FLOW:
        node.dialect, node.rule = "stablehlo", node.op.removeprefix("STABLEHLO_").lower()
        if algorithm := node.attributes.get("algorithm"):  # the one that has another name
            node.attributes = {"rng_algorithm": algorithm.replace("THREEFRY", "THREE_FRY")}


def list_as_tensorflow(node: Node) -> None:
    """Restates one of `LIST_OPS` as TensorFlow's op. It takes the types from the node's results."""
    declared = node.outputs[-1].declared if node.outputs and node.outputs[-1] else None
    if declared is not None and declared.dtype == "variant":
        declared = declared.held[0] if declared.held else None
    name = "shape_type" if node.op == "TensorListElementShape" else "element_dtype"
    node.dialect, node.version = "tensorflow", 0
    node.attributes = {name: declared and declared.dtype}
    if node.op == "TensorListSetItem":  # LiteRT's list grows to fit
        node.attributes = {"resize_if_index_out_of_bounds": True}


def _add_custom_options(node: Node, operator: FlatTable, storage: BufferStorage) -> None:
    """Decodes the bytes that a custom op or a TensorFlow op has for options."""
    data = operator.blob(SLOT["Operator.custom_options"]) or storage.appended(
        operator.scalar(SLOT["Operator.large_custom_options_offset"], "Q"),
        operator.scalar(SLOT["Operator.large_custom_options_size"], "Q"),
    )
    if not isinstance(data, memoryview):
        node.payload = Unread(lambda: [Absent("the end of the file")]) if data else None
        return
    # LiteRT's own ParseExample takes its options as a Flex op does.
    if (
        node.op.startswith(("Flex", "ParseExample"))
        and (definition := _node_definition(data)) is not None
    ):
        from tracer.formats.tensorflow.nodedef import decode_node

        node.dialect, node.rule, node.version = "tensorflow", node.op.removeprefix("Flex"), 0
        try:
            inner, node.attributes = decode_node(definition)
        except InputError as error:
            raise InputError(f"operator {node.name} ({node.op}) is damaged: {error}") from error
        if node.extension == "flex" and inner not in ("", node.rule):
            node.op, node.rule = f"Flex{inner}", inner  # the delegate goes by the NodeDef
    else:
        node.attributes = attributes = _custom_attributes(data)
        place = attributes.get("bytecode_offset"), attributes.get("bytecode_size")
        if isinstance(place[0], int) and isinstance(place[1], int):  # a DISPATCH_OP, for an NPU
            code_of_op = storage.appended(place[0], place[1]) or b""
            node.payload = Unread(lambda: [code_of_op])


def _node_definition(data: memoryview) -> bytes | None:
    """The NodeDef in a Flex op's options, which hold the op's name and then that."""
    try:
        match flexbuffer.decode(data, raw_strings=True):
            case [_, bytes(definition)]:
                return definition
    except FlatBufferError:
        pass
    return None


def _custom_attributes(data: bytes | memoryview) -> dict[str, Any]:
    """Custom options as attributes. Most are a FlexBuffer map; a C struct stays as bytes."""
    if not data:
        return {}
    if len(data) > 2 and data[-2] >> 2 == flexbuffer.MAP:
        try:
            return dict(flexbuffer.decode(data))
        except FlatBufferError:
            pass
    return {"custom_options": data}
