"""Gives a subgraph's nodes their operands and results.

Operators name tensors by index and run in the file's order. Several may write one tensor, so each
write makes a new value, and a read gets the value that was written last.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer.formats.tflite.dangling import dangling
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.formats.tflite.tensors import SubgraphTensors
from tracer.ir.graph import Node, Value
from tracer.ir.types import Declared
from tracer.wire.flatbuffer import checked_item
from tracer.wire.flatcolumns import FlatColumns

_LEFT_OUT = -1  # the index of an optional operand that is not given
_MAY_ASSIGN = frozenset(
    {"ASSIGN_VARIABLE", "CALL", "CALL_ONCE", "IF", "WHILE"}
    | {"STABLEHLO_CASE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE"}
)


class TensorValues:
    """Knows which value each tensor of one subgraph holds, as its operators are read in order."""

    def __init__(self, tensors: SubgraphTensors, storage: BufferStorage) -> None:
        self.constants: dict[Value, None] = {}
        self.has_early_reads = False  # whether an op reads what a later op makes
        self._tensors, self._storage = tensors, storage
        self._unused = dict(enumerate(tensors.values))
        self._current: dict[int, Value] = {}
        self._dataless: dict[Value, Declared | None] = {}  # with the types that the file states

    def connect(self, nodes: list[Node], operators: FlatColumns) -> None:
        reads = operators.numbers(SLOT["Operator.inputs"], "i")
        writes = operators.numbers(SLOT["Operator.outputs"], "i")
        current, read, write = self._current.get, self.read, self._write
        stored = {index for index, value in self._unused.items() if value.constant}
        for node, operands, results in zip(nodes, reads, writes):
            inputs: list[Value | None] = []
            outputs: list[Value | None] = []
            for index in operands:
                inputs.append(current(index) or read(index))
            if node.op == "ethos-u":  # its operands without data are scratch memory
                for value in filter(None, inputs):
                    self._storage.stripped.pop(value, None)
            for index in results:
                if index in operands or index in stored:
                    self._check_write(node, index, index in operands)
                outputs.append(None if index == _LEFT_OUT else write(index))
            node.inputs, node.outputs = tuple(inputs), tuple(outputs)

    def _check_write(self, node: Node, index: int, is_in_place: bool) -> None:
        """LiteRT lets an op without options work in place, and lets no op write to a constant."""
        if index != _LEFT_OUT and not node.extension and (node.attributes or not is_in_place):
            target = "a tensor that it reads" if is_in_place else "a tensor that has stored data"
            advice = "give its result a new tensor"
            self._storage.damage.add("invalid-graph", f"it writes {target}", advice, node)

    def given(self, index: int, is_main: bool) -> Value:
        """The value of one of the subgraph's inputs."""
        value = self._current.get(index) or self._write(index)
        if is_main:
            value.declared = self._tensors.input_type(index)
        return value

    def read(self, index: int) -> Value | None:
        """The value that a tensor holds now. One that nothing has written is a constant."""
        if index in self._current or index == _LEFT_OUT:
            return self._current.get(index)
        value = self._unused.pop(index, None) or checked_item(self._tensors.values, index, "tensor")
        if value.constant is None:
            self._dataless[value] = value.declared
            value.constant = self._tensors.unwritten(index)
            value.declared = Declared(value.constant.dtype, value.constant.shape)
        self._current[index], self.constants[value] = value, None
        return value

    def _write(self, index: int) -> Value:
        value = self._unused.pop(index) if index in self._unused else self._rewritten(index)
        self._current[index], value.constant = value, None
        return value

    def _rewritten(self, index: int) -> Value:
        """The value for a write to a tensor that was read or written before."""
        value = checked_item(self._tensors.values, index, "tensor")
        if self._current[index] in self._storage.stripped:
            # It was read before it is made: the ops are out of order, or in a cycle.
            self.has_early_reads = True
            del self._storage.stripped[value], self.constants[value]
        else:
            value = replace(value)
        value.declared = self._tensors.types[index]
        return value

    def unbind_dangling(self, nodes: list[Node]) -> None:
        """Takes the constant from each activation that no op makes, for the engine to report."""
        stripped = self._storage.stripped
        suspects = {value: stated for value, stated in self._dataless.items() if value in stripped}
        for value in dangling(nodes, suspects) if suspects else ():
            del stripped[value], self.constants[value]
            value.constant, value.declared = None, suspects[value]


def link_variable_reads(nodes: Sequence[Node]) -> None:
    """Gives a READ_VARIABLE the attribute `_assigned`, if it is sure to see that assignment."""
    variables: dict[Value | None, tuple[str, ...]] = {}
    latest: dict[tuple[str, ...], Value | None] = {}
    for node in nodes:
        variable = variables.get(node.inputs[0]) if node.inputs else None
        if node.op == "VAR_HANDLE" and node.outputs:
            variables[node.outputs[0]] = tuple(node.attributes.values())
        elif node.op == "ASSIGN_VARIABLE" and variable is not None:
            latest[variable] = node.inputs[-1]
        elif node.op == "READ_VARIABLE":
            node.attributes = {"_assigned": latest[variable]} if variable in latest else {}
        elif node.op in _MAY_ASSIGN:
            latest.clear()
