"""Tracks which value each entry of a method's table holds, as its instructions are read in order.

Instructions name entries by index, and write to them as a processor writes to registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.formats.executorch.values import ValueEntry, shapeless
from tracer.formats.torch.calls import NumberResult, call_node
from tracer.ir.constant import Constant
from tracer.ir.graph import Node, Value
from tracer.ir.types import Interval
from tracer.wire.flatbuffer import checked_item

_INDEXED = ("IntList", "TensorList", "OptionalTensorList")


class Registers:
    def __init__(self, entries: Sequence[ValueEntry]) -> None:
        self._entries = entries
        self.current: dict[int, Value] = {}
        self.constants: dict[int, Value] = {}
        self.state: dict[int, Value] = {}  # mutable buffers, which are read before any write
        self.nodes: list[Node] = []  # of the graph or the branch that is being read
        self.latest: dict[Any, Value] = {}  # by place in planned memory
        self._read: set[Value] = set()

    def entry(self, index: int) -> ValueEntry:
        entries = self._entries
        return (
            entries[index] if 0 <= index < len(entries) else checked_item(entries, index, "value")
        )

    def members(self, index: int) -> list[int]:
        """The items of a list of tensors, or else the entry itself."""
        entry = self.entry(index)
        return list(entry.content) if entry.kind == "TensorList" else [index]

    def write(self, index: int, *, is_inferred: bool = False) -> Value:
        """Gives an entry a new value.

        A dynamic tensor's stored sizes are only bounds for its memory. With `is_inferred` they are
        dropped, since a rule works the shape out.
        """
        entry = self.entry(index)
        declared = entry.declared
        if is_inferred and declared and Interval in map(type, declared.shape or ()):
            declared = shapeless(declared.dtype)
        value = self.current[index] = Value(str(index), declared, None, entry.name)
        if entry.place:
            self.latest[entry.place] = value
        return value

    def holds_data(self, index: int) -> bool:
        """Whether an entry has data by now, so that a delegate reads it and does not write it."""
        entry = self.entry(index)
        if index in self.current or index in self.state or entry.constant or entry.name:
            return True
        # Memory is not reused before it has been read, so this is a view of what lies there.
        return entry.place in self.latest and self.latest[entry.place] not in self._read

    def argument(self, index: int, is_item: bool = False) -> Any:
        """A tensor, a computed number, a plain value or a list of those."""
        entry = self.entry(index)
        if entry.kind == "Tensor":
            return self.value(index)
        if index in self.current:
            return NumberResult(self.current[index])
        if entry.kind in _INDEXED and not is_item:
            return [None if item == -1 else self.argument(item, True) for item in entry.content]
        return entry.content

    def value(self, index: int) -> Value:
        """What an entry holds now. If nothing wrote it, it is a constant, a view or state."""
        value = self.current.get(index) or self.constants.get(index) or self.state.get(index)
        if value is None:
            entry = self.entry(index)
            value = entry.value(index)
            if entry.kind != "Tensor" and entry.declared and entry.declared.dtype:
                value.constant = Constant(entry.declared.dtype, (), [entry.content])
            if value.constant:
                self.constants[index] = value
            elif entry.place in self.latest and not entry.name:
                value = self._view(index, self.latest[entry.place])
            else:
                self.state[index] = value
        self._read.add(value)
        return value

    def _view(self, index: int, base: Value) -> Value:
        """Adds a node for a view. The file has no instruction for it: it only shares memory."""
        value = self.write(index)
        size = list(value.declared.shape or ()) if value.declared else []
        arguments = {"self": base, "size": [n if isinstance(n, int) else -1 for n in size]}
        self._read.add(base)
        self.nodes.append(call_node(f"view_{index}", "view", "aten.view", arguments, [value]))
        return value
