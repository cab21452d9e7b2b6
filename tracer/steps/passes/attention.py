"""Makes attention one step, whether a file has it as one op or spells it out.

In that step the leading axes are merged as far as the mask allows, repeated keys have become
grouped heads, the scale is a factor on the query, and a causal or windowed mask is a setting. The
results are the same for every query that sees at least one key. `PlainAttention.spelling` records
what the file does with other queries.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tracer.dims import Dim, product
from tracer.facts.fact import Fact, Shape
from tracer.meanings.attention import Attention
from tracer.meanings.creation import Fill
from tracer.meanings.movement import BroadcastTo, Tile
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Reduce, Softmax
from tracer.meanings.views import Digits, View, digits, of_pieces, quotient, reshaping
from tracer.steps.applying import literal
from tracer.steps.passes.affines import MUL, scalar
from tracer.steps.passes.cases import Cases, cases_of
from tracer.steps.passes.coordinates import ElementAt, Line, coordinates, through
from tracer.steps.passes.idioms import argument_of, operands_of, unscaled
from tracer.steps.passes.masks import Mask, emit_mask, hidden_where_false, mask_of, masked_scores
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import VIEW_ROWS, source_of, viewed
from tracer.steps.record import Ref, Step

_LOWEST = float(np.finfo(np.float32).min)


class PlainAttention(Attention):
    """Attention in normal form.

    The two fields are notes for reports, and do not change its values.
    """

    factor: float = 1.0  # the scale, which is on the query now
    # If this is equal too, two steps also agree on masks that hide every key or are not 0 or 1.
    spelling: tuple[float | str, ...] = ()

    def without_notes(self) -> PlainAttention:
        """The same step without the notes, for comparing."""
        return replace(self, unattended="nan", factor=1.0, spelling=())


class _Operand(NamedTuple):
    """A view of a tensor as (heads of all sequences, length, size), and a factor on it."""

    source: Ref
    view: Digits
    factor: float = 1.0


def _fused(graph: Rewriter, step: Step) -> Ref | None:
    """Brings an Attention op to normal form."""
    meaning, shape = step.meaning, graph.shape(step.results[0])
    if type(meaning) is not Attention or meaning.scores or meaning.scale is None or not shape:
        return None
    extras, shapes = (
        dict(zip(meaning.extras, step.operands[3:])),
        [*map(graph.shape, step.operands)],
    )
    start = graph.formulas(extras["start"]) if "start" in extras else (0,)
    if None in shapes or not start or len({*start}) > 1 or extras.keys() - {"mask", "start"}:
        return None
    query, key, value = (one or () for one in shapes[:3])
    if query[:-1] != shape[:-1] or key[:-1] != value[:-1] or key[:-3] != query[:-3]:
        return None
    hidden = _LOWEST if meaning.unattended == "even" else -inf
    cases = cases_of(graph, extras["mask"]) if "mask" in extras else Cases(np.array(True))
    cases = cases and hidden_where_false(cases, hidden)
    if not (mask := cases and mask_of(cases, (*query[:-1], key[-2]))):
        return None
    if meaning.behind is not None or meaning.ahead is not None:
        low = None if meaning.behind is None else start[0] - meaning.behind
        mask.limit(low, None if meaning.ahead is None else start[0] + meaning.ahead)
        mask.hiding.add(hidden)
    flat = [reshaping([product(one[:-2]), *one[-2:]]) for one in (query, key, value)]
    operands = [_Operand(ref, view) for ref, view in zip(step.operands, flat)]
    made = _emit_attention(graph, meaning, operands, mask, step.results[0].fact.dtype)
    return made and viewed(graph, made, reshaping(shape))


def _spelt_out(graph: Rewriter, step: Step) -> Ref | None:
    """softmax(query @ key.T * scale + mask) @ value"""
    if not _is_batched(graph, step):
        return None
    for side in (0, 1):
        weights, view = source_of(graph, step.operands[side])
        guarded = _without_nan_guard(graph, weights)
        softmax = graph.maker(guarded or weights)
        if softmax and type(meaning := softmax.meaning) is Softmax and len(meaning.axes) == 1:
            cases, shape = masked_scores(graph, softmax.operands[0])
            keys = meaning.axes[0] - len(weights.fact.shape or ())
            # Which of the softmax's axes each axis of the product's operand has.
            runs = _runs(view, shape)
            if cases and runs and runs[2 - side] == [keys] and not meaning.log:
                settings = Attention(1.0, unattended="zero" if guarded else "nan")
                return _put_together(graph, step, side, cases, shape, runs, settings)
    return None


def _is_batched(graph: Rewriter, step: Step | None) -> bool:
    """Whether it is a product of two tensors as the layout pass leaves one."""
    if step is None or step.meaning != MatMul():
        return False
    return all(len(graph.shape(ref) or ()) == 3 for ref in (*step.operands, *step.results))


def _without_nan_guard(graph: Rewriter, weights: Ref) -> Ref | None:
    """x, for where(isnan(x), 0, x). For x = softmax(s), that test may be all(s == -inf)."""
    parts = operands_of(graph, weights, "where")
    if not parts or not _is_all(graph, parts[1], 0):
        return None
    if argument_of(graph, parts[0], "isnan") is parts[2]:
        return parts[2]
    negated = argument_of(graph, parts[0], "not")
    row, softmax = graph.maker(negated or parts[0]), graph.maker(parts[2])
    if not (row and softmax and isinstance(softmax.meaning, Softmax)):
        return None
    functions = ("any", "max") if negated else ("all", "min")
    is_row = row.meaning in [Reduce(one, softmax.meaning.axes, keep=True) for one in functions]
    test = operands_of(graph, row.operands[0], "not_equal" if negated else "equal")
    is_test = test and test[0] is softmax.operands[0] and graph.number(test[1]) == -inf
    return parts[2] if is_row and is_test else None


def _is_all(graph: Rewriter, ref: Ref, number: float) -> bool:
    """A filled tensor is not worked out: it may be as large as the scores."""
    while (step := graph.step_of(ref)) and isinstance(step.meaning, BroadcastTo | Fill | View):
        ref = step.operands[isinstance(step.meaning, Fill)]
    return graph.number(ref) == number


def _runs(view: Digits, source: Shape) -> list[list[int]] | None:
    """For each axis of a view, the whole axes of its source that it merges.

    None if it splits one.
    """
    places = through(view.inverse(source), view.shape)
    if len(places) < len(view.shape):
        return None
    return ElementAt(Ref(Fact(None, view.shape)), tuple(places.values())).runs(source)


def _put_together(
    graph: Rewriter,
    step: Step,
    side: int,
    cases: Cases,
    shape: Shape,
    second: Sequence[list[int]],
    settings: Attention,
) -> Ref | None:
    """Emits attention for two products around a softmax, if their axes fit together.

    `step` is the second product, and its operand at `side` is the softmax's result. `second` says
    which of the softmax's axes each axis of that operand has.
    """
    terms = [term for term in cases.terms if _scores(graph, term[0].ref)]
    if len(terms) != 1 or not (scores := _scores(graph, terms[0][0].ref)):
        return None
    (read, factor), (first_step, inner), (keys,) = terms[0], scores, second[2 - side]
    first = read.runs(shape)
    if not first or [keys] not in first[1:] or any(line.offset != 0 for line in read.lines):
        return None
    key_side = first.index([keys], 1) - 1
    batch, rows = sorted(first[0]), sorted(first[2 - key_side])
    is_whole = product(shape) == product(read.ref.fact.shape or ())
    if not is_whole or (batch, rows) != (sorted(second[0]), sorted(second[1 + side])):
        return None
    # Rows of several axes are the heads that share one key, and then the queries.
    order = [*batch, *(rows or [0]), keys]
    ordered = tuple([shape[axis] if axis else 1 for axis in order])
    places = dict.fromkeys(range(-len(shape), 0), Line())
    places.update(zip(order, coordinates(ordered).values()))
    others = replace(cases, terms=tuple([term for term in cases.terms if term is not terms[0]]))
    if not (mask := (moved := others.at(places)) and mask_of(moved, ordered)):
        return None

    def arranging(ref: Ref, runs: Sequence[Sequence[int]], wanted: Sequence[int]) -> Digits:
        """The view of a tensor as (heads, length, size).

        In `runs`, 0 stands for a head's elements.
        """
        stored = [axis for run in runs for axis in run]
        size = (ref.fact.shape or ())[[*runs].index([0])]
        split = [shape[axis] if axis else size for axis in stored]
        length = ordered[-1] if keys in stored else ordered[-2]
        count = product([shape[axis] for axis in wanted if axis not in (keys, *rows[-1:])])
        return digits(split, [*map(stored.index, [*wanted, 0])], [count, length, size])

    def laid_out(lead: list[int], own: list[int], is_last: int) -> list[list[int]]:
        return [lead, [0], own] if is_last else [lead, own, [0]]

    refs = first_step.operands[1 - key_side], first_step.operands[key_side], step.operands[1 - side]
    views = [
        arranging(refs[0], laid_out(first[0], first[2 - key_side], 1 - key_side), batch + rows),
        arranging(refs[1], laid_out(first[0], [keys], key_side), [*batch, keys]),
        arranging(refs[2], laid_out(second[0], [keys], side), [*batch, keys]),
    ]
    settings = replace(settings, scale=factor * (inner or 1), softcap=abs(factor) if inner else 0.0)
    result = step.results[0]
    made = _emit_attention(graph, settings, [*map(_Operand, refs, views)], mask, result.fact.dtype)
    outward = arranging(result, laid_out(second[0], second[1 + side], side), batch + rows)
    return made and viewed(graph, made, outward.inverse(result.fact.shape or ()))


def _scores(graph: Rewriter, ref: Ref) -> tuple[Step, float | None] | None:
    """The product that gives some scores. If they are capped, as tanh(product*a), also a."""
    capped = argument_of(graph, ref, "tanh")
    ref, inner = unscaled(graph, capped) if capped else (ref, None)
    step = graph.maker(ref)
    return (step, inner) if step and _is_batched(graph, step) and inner != 0 else None


def _emit_attention(
    graph: Rewriter, settings: Attention, given: Sequence[_Operand], mask: Mask, dtype: str | None
) -> Ref | None:
    """Emits the step in normal form, from its query, key, value and mask."""
    query = _traced_back(graph, given[0])
    key, value = (_traced_back(graph, one) for one in given[1:])
    shared = [_unrepeated(graph, one) for one in (key, value)]
    if shared[0] and shared[1] and shared[0].view.shape[0] == shared[1].view.shape[0]:
        key, value = shared[0], shared[1]
    groups = _groups(mask)
    lead = [product([mask.shape[axis] for axis in group]) for group in groups[:-2]]
    heads = quotient(key.view.shape[0], product(lead[:-1]))
    band = _band(mask)
    if heads is None or quotient(lead[-1], heads) is None or band is None:
        return None
    size, scale = query.view.shape[-1], (settings.scale or 0) * query.factor * key.factor
    if isinstance(size, int) and _is_rounded(graph, scale, size**-0.5):
        scale = size**-0.5
    refs = []
    for one, count, factor in (
        (query, lead[-1], scale),
        (key, heads, 1),
        (value, heads, value.factor),
    ):
        ref = one.source
        ref = ref if factor == 1 else graph.emit(MUL, ref, scalar(factor), fact=ref.fact)
        shape = (*lead[:-1], count, *one.view.shape[1:])
        refs.append(viewed(graph, ref, one.view._replace(shape=shape)))
    start = None if band[0] == 0 else literal(Fact("int64", (), (band[0],)))
    extras = {"mask": emit_mask(graph, mask, groups), "start": start}
    names = tuple([name for name, ref in extras.items() if ref])
    meaning = PlainAttention(1.0, settings.softcap, *band[1:], heads != lead[-1], names)
    meaning.factor = scale
    if mask.can_hide_all:
        is_zero = settings.unattended.startswith("zero") and (mask.terms or -inf in mask.hiding)
        is_zero = is_zero or settings.unattended == "zero_at_lowest"
        meaning.unattended = "zero" if is_zero else "nan"
        numbers = sorted(mask.hiding - {-inf})
        meaning.spelling = meaning.unattended, *numbers, *["0 or 1"] * mask.assumes_flags
    fact = Fact(dtype, (*lead, mask.shape[-2], value.view.shape[-1]))
    return graph.emit(meaning, *refs, *filter(None, extras.values()), fact=fact)


def _is_rounded(graph: Rewriter, scale: float, usual: float) -> bool:
    """Whether a scale is the usual one but for rounding, even if its root was on query and key."""
    return scale > 0 and graph.is_near(scale**0.5, usual**0.5)


def _groups(mask: Mask) -> list[list[int]]:
    """Groups the scores' axes.

    Leading axes are merged if the mask depends on all or none of them.
    """
    used = [{axis for line in read.lines for axis, _ in line.slopes} for read in mask.reads]
    lead = [axis for axis in range(-len(mask.shape), -2) if mask.shape[axis] != 1]
    runs = groupby(lead, lambda axis: [axis in axes for axes in used])
    return [*([[*run] for _, run in runs] or [[]]), [-2], [-1]]


def _band(mask: Mask) -> tuple[Dim, int | None, int | None] | None:
    """The band of keys that a mask allows, as Attention's `start`, `behind` and `ahead`."""
    low, high = mask.low, mask.high
    if high is None:
        return (0, None, None) if low is None else (low, 0, None)
    behind = None if low is None else high - low
    return (high, behind, 0) if behind is None or isinstance(behind, int) else None


def _traced_back(graph: Rewriter, operand: _Operand) -> _Operand:
    """The same operand as a view of an earlier tensor, past views and constant factors."""
    while True:
        ref, factor = unscaled(graph, operand.source)
        source, view = source_of(graph, ref)
        if not (both := view.then(operand.view)):
            return _Operand(ref, operand.view, operand.factor * factor)
        if source is operand.source:
            return operand
        operand = _Operand(source, both, operand.factor * factor)


def _unrepeated(graph: Rewriter, operand: _Operand) -> _Operand | None:
    """Keys or values with each head only once, if neighbouring heads are copies of each other."""
    step, shape = graph.maker(operand.source), operand.source.fact.shape or ()
    if not step or not isinstance(step.meaning, BroadcastTo | Tile):
        return None
    own, pieces = graph.shape(step.operands[0]), operand.view.pieces(shape) or []
    heads = [piece for piece in pieces if piece.result_axis == 0]
    if own is None or not heads or shape[axis := heads[-1].source_axis] != heads[-1].size:
        return None
    if (1,) * (len(shape) - len(own)) + own != (*shape[:axis], 1, *shape[axis + 1 :]):
        return None
    count = product([piece.size for piece in heads[:-1]])
    kept = [piece for piece in pieces if piece is not heads[-1]]
    view = of_pieces(kept, (count, *operand.view.shape[1:]))
    return _traced_back(graph, _Operand(step.operands[0], view, operand.factor))


attention = Pass("attention", [(Attention, _fused), (MatMul, _spelt_out), *VIEW_ROWS[-1:]])
