"""Reads an ExecuTorch program (.pte). One of its methods becomes the graph."""

from __future__ import annotations

from functools import partial

from tracer.formats.executorch.buffers import early_read_notices
from tracer.formats.executorch.metadata import about, add_origins
from tracer.formats.executorch.plans import PlanReader
from tracer.formats.executorch.schema import SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.flatbuffer_faults import unreadable
from tracer.formats.source import Choices, Source, other_signatures
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError

_SUBJECT = "this ExecuTorch program"
_TO_OPS = SLOT["Program.execution_plan"], SLOT["ExecutionPlan.chains"], SLOT["Chain.instructions"]


def read(source: Source, choices: Choices) -> Model:
    try:
        return _model(source, choices)
    except FlatBufferError as error:
        raise unreadable(_SUBJECT, source.data, error, _TO_OPS, _TO_OPS[:1]) from error


def _model(source: Source, choices: Choices) -> Model:
    buffer = FlatBuffer(source.data)
    program = buffer.root()
    stored = program.tables(SLOT["Program.execution_plan"])
    plans = {plan.text(SLOT["ExecutionPlan.name"]): plan for plan in stored}
    if not plans:
        raise FlatBufferError("it has no methods")
    name = choices.signature or ("forward" if "forward" in plans else next(iter(plans)))
    if name not in plans:
        raise InputError(f"the program has no method {name!r}; it has {', '.join(plans)}")
    storage = SegmentStorage(source, buffer, program)
    plan = PlanReader(plans[name], storage)
    graph, notices = plan.graph(), storage.notices()
    notices += [notice for one in plan.delegates for notice in one.notices]
    add_origins(graph, plans[name])
    if len(plans) == 1:
        notices += early_read_notices(plan.registers)
    if not choices.signature:
        notices += other_signatures(f"the method {name}", [one for one in plans if one != name])
    return Model(
        "executorch",
        "ExecuTorch program",
        graph,
        {},
        notices,
        storage.files,
        choices_taken={"signature"},
        about=partial(about, plans, storage),
    )
