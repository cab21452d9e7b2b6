"""Makes the outline of a trace."""

from __future__ import annotations

from tracer.analyses.outline.block import Block
from tracer.analyses.outline.record import Outline
from tracer.engine.record import Trace
from tracer.steps.record import Body


def outline_of(trace: Trace) -> Outline:
    return plain_outline(trace)


def plain_outline(trace: Trace) -> Outline:
    """Only the ops and their bodies, in the file's order. It takes next to no time."""
    return Outline(trace, Block("model", _plain(trace.main)))


def _plain(body: Body) -> list[Block]:
    blocks = []
    for visit in body.visits:
        if not visit.is_constant:
            inner = [block for one in visit.bodies for block in _plain(one)]
            leaf = Block("op", (), visit)
            blocks.append(Block("body", [*inner, leaf]) if inner else leaf)
    return blocks
