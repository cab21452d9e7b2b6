"""Replaces positions that count up by one Range, however they are spelt or repeated."""

from __future__ import annotations

from tracer.dims import Dim, product
from tracer.facts.fact import Fact, Shape
from tracer.meanings.attention import Rotary
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather
from tracer.meanings.views import reshaping
from tracer.steps.applying import literal
from tracer.steps.passes.angles import ROTARY_LAYOUT, unmoved, waves
from tracer.steps.passes.cases import description_of
from tracer.steps.passes.coordinates import Line, through
from tracer.steps.passes.idioms import argument_of, operands_of, unscaled
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import VIEW_ROWS, viewed
from tracer.steps.record import Ref, Step


def counter(graph: Rewriter, first: Dim, count: Dim) -> Ref:
    bounds = [literal(Fact("int64", (), (one,))) for one in (first, first + count, 1)]
    return graph.emit(Range(), *bounds, fact=Fact("int64", (count,)))


def _counted(graph: Rewriter, positions: Ref, shape: Shape) -> tuple[Dim, int] | None:
    """The first position and the one axis along which they count, when reshaped to `shape`."""
    line, own = description_of(graph, positions), graph.shape(positions)
    if not isinstance(line, Line) or own is None or product(own) != product(shape):
        return None
    line = line.at(through(reshaping(shape), own))
    is_plain = line and [slope for _, slope in line.slopes] == [1]
    return (line.offset, line.slopes[0][0] + len(shape)) if line and is_plain else None


def _is_counter(graph: Rewriter, ref: Ref) -> bool:
    step = graph.maker(ref)
    return step is not None and step.meaning == Range() and ref.fact.dtype == "int64"


def _position_embedding(graph: Rewriter, step: Step) -> Ref | None:
    """Rewrites the look-up of position embeddings."""
    (table, positions), meaning, fact = step.operands, step.meaning, step.results[0].fact
    assert isinstance(meaning, Gather)
    if table in graph.data or meaning.axis or meaning.batch_dims or _is_counter(graph, positions):
        return None
    shape = graph.shape(positions) or ()
    found = _counted(graph, positions, shape) if fact.shape else None
    if not (found and fact.shape) or product(shape) != shape[found[1]]:
        return None
    made = Fact(fact.dtype, (product(shape), *fact.shape[len(shape) :]))
    rows = graph.emit(meaning, table, counter(graph, found[0], product(shape)), fact=made)
    return viewed(graph, rows, reshaping(fact.shape))


def angles_of(graph: Rewriter, step: Step) -> tuple[Ref, Ref, float] | None:
    """The positions, frequencies and amplitude of a Rotary step, if it computes its angles from
    them.
    """
    (cos, amplitude), (sin, other) = (
        unscaled(graph, unmoved(graph, ref)) for ref in step.operands[1:]
    )
    angles, shape = argument_of(graph, cos, "cos"), graph.shape(step.operands[1])
    if not (angles and shape) or argument_of(graph, sin, "sin") is not angles or other != amplitude:
        return None
    factors = operands_of(graph, unmoved(graph, angles), "mul")
    if len(factors) != 2:
        return None
    rates, real = sorted(factors, key=graph.data.__contains__)
    is_outer = (real.fact.shape or ())[-1:] == (1,) and (rates.fact.shape or ())[-1:] == shape[-1:]
    cast = graph.maker(unmoved(graph, real))
    if rates in graph.data or not is_outer or rates.fact.size != shape[-1]:
        return None
    return cast.operands[0] if cast and type(cast.meaning) is Cast else real, rates, amplitude


def _rotary_angles(graph: Rewriter, step: Step) -> Ref | None:
    """Rewrites the angles of a rotary embedding."""
    if not (angles := angles_of(graph, step)):
        return None
    (positions, rates, amplitude), (data, table, _) = angles, step.operands
    *rows, columns = table.fact.shape or ()
    if _is_counter(graph, positions) or not (found := _counted(graph, positions, tuple(rows))):
        return None
    first, axis = found
    shape = (*[size if at == axis else 1 for at, size in enumerate(rows)], columns)
    rates = viewed(graph, rates, reshaping([columns]))
    tables = waves(graph, counter(graph, first, rows[axis]), rates, amplitude, shape)
    return graph.emit(step.meaning, data, *tables, fact=step.results[0].fact)


positions = Pass(
    "positions",
    [(Gather, _position_embedding), (Rotary, _rotary_angles), ROTARY_LAYOUT, *VIEW_ROWS[-1:]],
)
