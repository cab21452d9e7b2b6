"""The log in the format of coremltools 3.x, for scripts that parse it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.ir.graph import Value
from tracer.ir.order import operands
from tracer.render.style import safe
from tracer.render.view import DisplayOptions
from tracer.steps.record import TracedBody


class _LoggedOp(NamedTuple):
    op: str
    name: str
    shape: Sequence[Dim] | None
    is_shown: bool  # a line that is filtered out still counts
    bodies: Sequence[TracedBody] = ()


def function_line(name: str) -> str:
    return f"[SSAConverter] Converting function {safe(name)} ..."


def op_line(number: int, total: int, op: str, name: str, shape: Sequence[object] | None) -> str:
    sizes = tuple([size if isinstance(size, int) else -1 for size in shape or ()])
    end = f", output_shape: {sizes}" if sizes else ""
    return f"[SSAConverter] [{number}/{total}] Converting op type: {op!r}, name: {name!r}{end}."


def coremltools_lines(trace: Trace, view: DisplayOptions) -> Iterator[str]:
    return _function("main", trace.main, view, count(1))


def _function(
    name: str, body: TracedBody, view: DisplayOptions, tuples: Iterator[int]
) -> Iterator[str]:
    yield function_line(name)
    entries = list(_entries(body, view, tuples))
    for number, entry in enumerate(entries, 1):
        if entry.is_shown:
            yield op_line(number, len(entries), entry.op, entry.name, entry.shape)
        for inner in entry.bodies:
            yield from _function(inner.graph.name, inner, view, tuples)


def _entries(body: TracedBody, view: DisplayOptions, tuples: Iterator[int]) -> Iterator[_LoggedOp]:
    graph = body.graph
    used: set[Value] = {value for node in graph.nodes for value in operands(node)}
    used.update(graph.outputs)
    # Formats without nodes for their inputs and weights get the lines that those would have.
    made = {value for node in graph.nodes for value in node.outputs}
    sources = [("Placeholder", v, ref.fact.shape) for v, ref in zip(graph.inputs, body.inputs)]
    sources += [("Const", v, v.constant.shape) for v in graph.constants if v.constant]
    for op, source, shape in sources:
        if source not in made:
            yield _LoggedOp(op, source.name or source.id, shape, not view.is_filtered)
    for visit in body.visits:
        node, is_shown = visit.node, view.admits(visit.node)
        results = [(value, ref) for value, ref in zip(node.outputs, visit.outputs) if ref]
        only = results[0][1].fact.shape if len(results) == 1 else None
        yield _LoggedOp(node.op, node.name, only, is_shown, visit.bodies)
        for value, ref in results:
            if len(results) > 1 and value in used:
                yield _LoggedOp("get_tuple", f"gto_{next(tuples)}", ref.fact.shape, is_shown)
