"""Reads the source lines of instructions, and the methods that only return a constant."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from tracer.formats.executorch.schema import SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.values import entry_of
from tracer.formats.origins import authors_line
from tracer.formats.usage import about_of
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Graph
from tracer.ir.origin import NO_ORIGIN, Origin
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item

_PLAIN_KINDS = ("Int", "Bool", "Double", "String")


def add_origins(graph: Graph, plan: FlatTable) -> None:
    """Gives nodes their source lines, if the program was made with `emit_stacktrace`."""
    with suppress(FlatBufferError):
        chain = checked_item(plan.tables(SLOT["ExecutionPlan.chains"]), 0, "chain")
        stacks = chain.tables(SLOT["Chain.stacktrace"])
        # Only kernel calls have stacks. With other instructions, we cannot tell whose each is.
        if stacks and len(stacks) == len(graph.nodes):
            for node, stack in zip(graph.nodes, stacks):
                node.stated_origin = partial(_origin, stack)


def _origin(stack: FlatTable) -> Origin:
    with suppress(FlatBufferError):
        frames = reversed(stack.tables(SLOT["FrameList.items"]))
        file, line = SLOT["Frame.filename"], SLOT["Frame.lineno"]
        return Origin((), authors_line((one.text(file), one.scalar(line, "i")) for one in frames))
    return NO_ORIGIN


def about(plans: dict[str, FlatTable], storage: SegmentStorage) -> About:
    """A program's metadata is the `constant_methods` of the export, such as get_max_seq_len."""
    stated = {}
    for name, plan in plans.items():
        with suppress(FlatBufferError, InputError):
            chains = plan.tables(SLOT["ExecutionPlan.chains"])
            if any(chain.blob(SLOT["Chain.instructions"], 4) for chain in chains):
                continue
            values = plan.tables(SLOT["ExecutionPlan.values"])
            returned = plan.numbers(SLOT["ExecutionPlan.outputs"], "i")
            entries = [
                entry_of(checked_item(values, index, "value"), storage) for index in returned
            ]
            stated[name] = ", ".join(
                [str(one.content) for one in entries if one.kind in _PLAIN_KINDS]
            )
    return about_of((), {}, stated)
