"""Tells a mutable buffer from a tensor that is read too early by mistake.

The runtime takes both for state, and so does the trace. A real buffer has a name, or an op updates
it in place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tracer.formats.executorch.registers import Registers
from tracer.formats.feedback import MOST_SEARCHES, cycle_text
from tracer.ir.graph import Node, Notice, Value


def unmade_notices(registers: Registers) -> Iterator[Notice]:
    """For a program's only method, since methods may share their buffers."""
    nodes = registers.nodes
    if not registers.state or not all(map(shows_its_writes, nodes)):
        return
    writers = {value.id: (node, value) for node in nodes[::-1] for value in node.outputs if value}
    for early in islice(_suspects(registers), MOST_SEARCHES):
        writer, late = writers.get(early.id, (None, None))
        if writer and (writer.op == "MoveCall" or "_in_place" in writer.attributes):
            continue
        reader = next((node for node in nodes if early in node.inputs), None)
        use = f"instruction {reader.name} reads" if reader else "the method returns"
        message = f"{use} value {early.id} before anything writes it, so it is traced as an input"
        if late and (cycle := cycle_text(nodes, early, late)):
            message += f"; it is in the cycle {cycle}"
        yield Notice("unmade-blob", "warning", message)


def shows_its_writes(node: Node) -> bool:
    """Whether the op shows all that it writes. An unread delegate, custom op or body need not."""
    if node.rule == "executorch.delegate":
        return node.payload is None
    return not (node.extension or node.bodies())


def _suspects(registers: Registers) -> Iterator[Value]:
    entries = {value: registers.entry(index) for index, value in registers.state.items()}
    sharers = Counter(entry.place for entry in entries.values())  # a buffer and its views
    for value, entry in entries.items():
        is_empty = entry.declared is None or 0 in (entry.declared.shape or ())
        if not (entry.name or is_empty) and entry.place and sharers[entry.place] == 1:
            yield value
