"""Gives the cosines and sines of a rotary embedding one form, and the embedding one layout.

In that form they have one column for each pair of elements, and a stored table has become
cos(position * frequency) again.
"""

from __future__ import annotations

from functools import partial
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from tracer.facts.fact import Fact, Shape
from tracer.ir.constant import Constant
from tracer.meanings.attention import Rotary
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.movement import BroadcastTo, Concat, Tile
from tracer.meanings.slicing import Slice
from tracer.meanings.views import reshaping
from tracer.steps.applying import constant_ref
from tracer.steps.passes.affines import MUL, scalar
from tracer.steps.passes.coordinates import regrouping
from tracer.steps.passes.rewriting import Rewriter, Row
from tracer.steps.passes.thresholds import ANGLE_ROUNDING, HALF_TABLE_ROUNDING, TABLE_ROUNDING
from tracer.steps.passes.views import digits_of, integers, source_of, viewed
from tracer.steps.record import Ref, Step

_MOST_WORK = 1 << 27  # for a table of 131,072 positions


class RotaryByTable(Rotary):
    """A rotary embedding whose angles the file stores as a table, with this many positions."""

    positions: int = 0

    def without_notes(self) -> Rotary:
        return Rotary(self.interleaved, self.per_element)


def unmoved(graph: Rewriter, ref: Ref) -> Ref:
    """The tensor that this one is only a reshape of."""
    while (step := graph.maker(ref)) and (view := digits_of(graph, step)) and view.keeps_order:
        ref = step.operands[0]
    return ref


def _by_row(graph: Rewriter, ref: Ref) -> Step | None:
    """The step that makes a tensor, if it treats all columns of its main operand alike."""
    step, shape = graph.maker(ref), graph.shape(ref)
    if not step or not shape:
        return None
    meaning, source = step.meaning, graph.shape(_main(step)) or ()
    if view := digits_of(graph, step):
        is_alike = view.keeps_order or view.order[-1] == len(view.order) - 1
        is_alike &= bool(view.split) and view.split[-1] % shape[-1] == 0
    elif isinstance(meaning, Gather):
        is_alike = meaning.axis % max(len(source), 1) < len(source) - 1
    else:
        is_plain = type(meaning) is Pointwise and sum(x.fact.size != 1 for x in step.operands) == 1
        is_alike = is_plain or (type(meaning) is Slice and len(shape) - 1 not in meaning.axes)
    return step if is_alike and source[-1:] == shape[-1:] else None


def _main(step: Step) -> Ref:
    is_last = type(step.meaning) is Pointwise and step.operands[0].fact.size == 1
    return step.operands[-is_last]


def _without_doubles(graph: Rewriter, table: Ref, is_interleaved: bool) -> Ref | None:
    """A table with one column for each pair, if it has that column twice: once for each element."""
    chain = []
    while step := _by_row(graph, table):
        chain.append(step)
        table = _main(step)
    made = _one_copy(graph, table, is_interleaved)
    for step in reversed(chain) if made else ():
        assert made
        fact = step.results[0].fact
        shape = (*(fact.shape or ())[:-1], (made.fact.shape or ())[-1])
        if view := digits_of(graph, step):
            split = (*view.split[:-1], view.split[-1] // 2)
            made = viewed(graph, made, view._replace(split=split, shape=shape))
        else:
            operands = [made if ref is _main(step) else ref for ref in step.operands]
            made = graph.emit(step.meaning, *operands, fact=Fact(fact.dtype, shape))
    return made


def _one_copy(graph: Rewriter, table: Ref, is_interleaved: bool) -> Ref | None:
    shape = graph.shape(table)
    if not shape or not isinstance(columns := shape[-1], int) or columns % 2:
        return None
    halved = (*shape[:-1], columns // 2)
    if table not in graph.data:
        return graph.remembered(_stored_half, table, is_interleaved)
    step = graph.maker(unmoved(graph, table))
    if not step or not isinstance(step.meaning, Concat | BroadcastTo | Tile):
        return None
    whole, part = step.results[0].fact.shape or (), step.operands[0]
    if isinstance(step.meaning, Concat) and {*step.operands} != {part}:
        return None
    if is_interleaved:
        is_doubled = whole[-1] == 2 and part.fact.shape == (*whole[:-1], 1)
    else:
        is_doubled = whole[-1] == columns and part.fact.shape == (*whole[:-1], columns // 2)
    return viewed(graph, part, reshaping(halved)) if is_doubled else None


def _stored_half(graph: Rewriter, table: Ref, is_interleaved: bool) -> Ref | None:
    if (array := graph.array(table, _MOST_WORK)) is None:
        return None
    first, second = (
        (array[..., ::2], array[..., 1::2]) if is_interleaved else np.split(array, 2, -1)
    )
    if (first != second).any():
        return None
    cut, end = Slice((array.ndim - 1,), (1 + is_interleaved,)), first.shape[-1] << is_interleaved
    return graph.emit(cut, table, integers([0]), integers([end]))


def _per_pair(graph: Rewriter, step: Step) -> Ref | None:
    """Halves tables that have each column twice, whether the model reads all or a half."""
    meaning, (data, *tables) = step.meaning, step.operands
    assert isinstance(meaning, Rotary)
    if meaning.per_element:
        halves = [_without_doubles(graph, table, meaning.interleaved) for table in tables]
    else:
        halves = [_first_half(graph, table) for table in tables]
    cos, sin = halves
    plain = replace(meaning, per_element=False)
    return cos and sin and graph.emit(plain, data, cos, sin, fact=step.results[0].fact)


def _first_half(graph: Rewriter, table: Ref) -> Ref | None:
    step, shape = graph.maker(unmoved(graph, table)), graph.shape(table)
    if not (step and shape and type(step.meaning) is Slice and {*step.meaning.steps} == {1}):
        return None
    own = graph.shape(step.results[0]) or (0,)
    is_half = graph.shape(step.operands[0]) == (*own[:-1], 2 * own[-1])
    if not is_half or {*(graph.formulas(step.operands[1]) or ())} != {0}:
        return None
    half = _without_doubles(graph, step.operands[0], False)
    return half and viewed(graph, half, reshaping(shape))


def looked_up(graph: Rewriter, ref: Ref) -> tuple[Ref, Ref] | None:
    """The stored table that a tensor is looked up in, and the positions.

    The table may be cut first.
    """
    step = graph.maker(unmoved(graph, ref))
    if not (step and isinstance(step.meaning, Gather) and step.meaning.axis == 0):
        return None
    table, positions = step.operands
    cut = graph.maker(table)
    if cut and cut.meaning == Slice((0,), (1,)) and graph.formulas(cut.operands[1]) == (0,):
        table = cut.operands[0]
    shape = graph.shape(table) or ()
    is_stored = table not in graph.data and len(shape) == 2 and graph.shape(positions) is not None
    return (table, positions) if is_stored and shape[1:] == (graph.shape(ref) or ())[-1:] else None


def _table_as_formula(graph: Rewriter, step: Step) -> Ref | None:
    """table[position] = cos(position*frequencies)*amplitude"""
    meaning, (data, *tables) = step.meaning, step.operands
    assert isinstance(meaning, Rotary)
    cos, sin = (looked_up(graph, table) for table in tables)
    if not (cos and sin and cos[1] is sin[1] and cos[0].fact.shape == sin[0].fact.shape):
        return None
    if not (found := graph.remembered(_frequencies, cos[0], sin[0])):
        return None
    made = waves(graph, cos[1], *found, tables[0].fact.shape or ())
    plain = RotaryByTable(meaning.interleaved, meaning.per_element, cos[0].fact.sizes[0])
    return graph.emit(plain, data, *made, fact=step.results[0].fact)


def waves(graph: Rewriter, positions: Ref, rates: Ref, amplitude: float, shape: Shape) -> list[Ref]:
    """Emits the cosines and the sines of positions times `rates`."""
    rows = positions.fact.shape or ()
    real = graph.emit(Cast("float32"), positions, fact=Fact("float32", rows))
    fact = Fact("float32", (*rows, shape[-1]))
    angles = graph.emit(MUL, viewed(graph, real, reshaping((*rows, 1))), rates, fact=fact)
    made = [graph.emit(Pointwise(function), angles, fact=fact) for function in ("cos", "sin")]
    made = [graph.emit(MUL, wave, scalar(amplitude), fact=fact) for wave in made]
    return [viewed(graph, wave, reshaping(shape)) for wave in made]


def _frequencies(graph: Rewriter, *tables: Ref) -> tuple[Ref, float] | None:
    """The frequencies and the amplitude that give two stored tables, if there are any."""
    cos, sin = (graph.array(table, _MOST_WORK) for table in tables)
    if cos is None or sin is None or cos.dtype.kind != "f" or len(cos) < 2:
        return None
    amplitude = float(cos[0, 0])
    is_half = (cos[:64].astype(np.float16) == cos[:64]).all()
    rates, row = np.zeros(cos.shape[1]), 1
    while row < len(cos):  # doubling the row doubles the precision, with no turn lost
        gap = np.arctan2(sin[row], cos[row], dtype=float) - row * rates
        rates += ((gap + np.pi) % (2 * np.pi) - np.pi) / row
        row *= 2
    is_near = partial(
        _is_wave, rates, amplitude, HALF_TABLE_ROUNDING if is_half else TABLE_ROUNDING
    )
    if not amplitude > 0 or not is_near(np.cos, cos) or not is_near(np.sin, sin):
        return None
    return constant_ref(Constant("float32", rates.shape, rates.astype("<f4").tobytes())), amplitude


def _is_wave(rates: Array, amplitude: float, error: float, wave: np.ufunc, table: Array) -> bool:
    for first in range(0, len(table), 4096):
        part = table[first : first + 4096]
        angles = np.arange(first, first + len(part))[:, None] * rates
        allowed = error + ANGLE_ROUNDING * abs(angles)
        if not (abs(part / amplitude - wave(angles)) <= allowed).all():
            return False
    return True


def _in_stored_order(graph: Rewriter, step: Step) -> Ref | None:
    """Keeps the data's axes in their stored order, and merges those that the tables treat alike."""
    (data, *tables), shape = step.operands, graph.shape(step.results[0])
    own = graph.shape(tables[0])
    if not shape or not own or own != graph.shape(tables[1]) or len(own) > len(shape):
        return None
    source, view = source_of(graph, data)
    places = {one.result_axis: one.place for one in view.pieces(source.fact.shape or ()) or ()}
    own, last = (1,) * (len(shape) - len(own)) + own, len(shape) - 1
    axes = [axis for axis in range(last) if shape[axis] != 1]
    if any(own[axis] not in (1, shape[axis]) for axis in axes):
        return None
    stored = sorted(axes, key=lambda axis: places.get(axis, ()))
    groups = [*[[*run] for _, run in groupby(stored, lambda axis: own[axis] == 1)], [last]]
    inward = regrouping(shape, [*axes, last], groups)
    angles = regrouping(own, [*axes, last], groups)
    if inward.keeps_order and (inward.shape, angles.shape) == (shape, tables[0].fact.shape):
        return None
    operands = viewed(graph, data, inward), *[viewed(graph, table, angles) for table in tables]
    made = graph.emit(step.meaning, *operands, fact=Fact(data.fact.dtype, inward.shape))
    return viewed(graph, made, inward.inverse(shape))


ANGLE_ROWS: list[Row] = [(Rotary, _per_pair), (Rotary, _table_as_formula)]
ROTARY_LAYOUT: Row = (Rotary, _in_stored_order)
