"""What becomes of a plan's mutable buffers, and of the inputs that it changes in place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from tracer.formats.executorch.registers import Registers
from tracer.formats.executorch.unmade import shows_its_writes
from tracer.ir.graph import Buffer, Node, Value


def buffers_of(registers: Registers, arguments: Mapping[int, Value]) -> Iterator[Buffer]:
    """Call it once every instruction has been read."""
    for index, value in arguments.items():
        if (last := registers.current[index]) is not value:
            yield Buffer(value, last, is_argument=True)
    makers = {value: node for node in registers.nodes for value in node.outputs if value}
    hidden: defaultdict[Value | None, list[Node]] = defaultdict(list)
    for node in registers.nodes:
        for operand in () if shows_its_writes(node) else node.inputs:
            hidden[operand].append(node)
    sharers = Counter(registers.entry(index).place for index in registers.state)
    for index, value in registers.state.items():
        entry = registers.entry(index)
        last = registers.latest.get(entry.place) or registers.current.get(index) or value
        if last in makers and makers[last].name.startswith("view_"):
            last = makers[last].inputs[0] or last
        # A view of a buffer is one more tensor in the same memory.
        is_alone = entry.place is None or sharers[entry.place] == 1
        is_whole = is_alone and last.id == value.id and not (hidden[value] or hidden[last])
        writers = [*hidden[value], *filter(None, [makers.get(last)])]
        yield Buffer(value, last if is_whole else None, writers, entry.initial)
