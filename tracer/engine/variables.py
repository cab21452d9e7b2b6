"""For the diff, which treats a variable as an input: gives its reads that input's shape."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from tracer.dialects.lowering import Rewrite
from tracer.engine.given import GivenFacts
from tracer.engine.record import Options
from tracer.facts.fact import Fact
from tracer.ir.graph import Node
from tracer.meanings.meaning import Meaning
from tracer.meanings.state import ReadState
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope


def sized_reads(options: Options, given: GivenFacts) -> dict[Node, Rewrite]:
    readers = options.variables.items()
    return {node: partial(_read, given.inputs[value]) for value, nodes in readers for node in nodes}


def _read(
    held: Fact, scope: TraceScope, meaning: Meaning, operands: Sequence[Ref]
) -> tuple[Meaning, Sequence[Ref]]:
    return replace(meaning, held=held) if isinstance(meaning, ReadState) else meaning, operands
