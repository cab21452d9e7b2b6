"""Finds what a method changes in place: its mutable buffers, and some of its inputs.

The file does not mark a buffer: it is a tensor that is read before anything writes it. A tensor
that is read too early by mistake looks the same, and both the runtime and the trace take it for
state. It gets a warning, since a real buffer has a name or is updated in place.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from tracer.formats.executorch.registers import Registers
from tracer.formats.feedback import MOST_SEARCHES, cycle_text
from tracer.ir.graph import Buffer, Node, Notice, Value


def buffers_of(registers: Registers, arguments: Mapping[int, Value]) -> Iterator[Buffer]:
    """Each buffer and changed input, with its last value. All instructions must have been read."""
    for index, value in arguments.items():
        if (last := registers.current[index]) is not value:
            yield Buffer(value, last, is_argument=True)
    makers = {value: node for node in registers.nodes for value in node.outputs if value}
    may_write: defaultdict[Value | None, list[Node]] = defaultdict(list)
    for node in registers.nodes:
        for operand in () if _shows_its_writes(node) else node.inputs:
            may_write[operand].append(node)
    sharers = Counter(registers.entry(index).place for index in registers.state)
    for index, value in registers.state.items():
        entry = registers.entry(index)
        last = registers.latest.get(entry.place) or registers.current.get(index) or value
        if last in makers and makers[last].name.startswith("view_"):
            last = makers[last].inputs[0] or last
        # A view of a buffer is one more tensor in the same memory.
        is_alone = entry.place is None or sharers[entry.place] == 1
        is_whole = is_alone and last.id == value.id and not (may_write[value] or may_write[last])
        writers = [*may_write[value], *filter(None, [makers.get(last)])]
        yield Buffer(value, last if is_whole else None, writers, entry.initial)


def early_read_notices(registers: Registers) -> Iterator[Notice]:
    """A warning for each tensor that is read too early.

    Methods may share buffers, so this is only for a program that has one method.
    """
    nodes = registers.nodes
    if not registers.state or not all(map(_shows_its_writes, nodes)):
        return
    writers = {value.id: (node, value) for node in nodes[::-1] for value in node.outputs if value}
    for early in islice(_unnamed_state(registers), MOST_SEARCHES):
        writer, late = writers.get(early.id, (None, None))
        if writer and (writer.op == "MoveCall" or "_in_place" in writer.attributes):
            continue
        reader = next((node for node in nodes if early in node.inputs), None)
        use = f"instruction {reader.name} reads" if reader else "the method returns"
        message = f"{use} value {early.id} before anything writes it, so it is traced as an input"
        if late and (cycle := cycle_text(nodes, early, late)):
            message += f"; it is in the cycle {cycle}"
        yield Notice("unmade-blob", "warning", message)


def _shows_its_writes(node: Node) -> bool:
    """Whether the op writes only its results. An opaque delegate, custom op or body may not."""
    if node.rule == "executorch.delegate":
        return node.payload is None
    return not (node.extension or node.bodies())


def _unnamed_state(registers: Registers) -> Iterator[Value]:
    entries = {value: registers.entry(index) for index, value in registers.state.items()}
    sharers = Counter(entry.place for entry in entries.values())  # a buffer and its views
    for value, entry in entries.items():
        is_empty = entry.declared is None or 0 in (entry.declared.shape or ())
        if not (entry.name or is_empty) and entry.place and sharers[entry.place] == 1:
            yield value
