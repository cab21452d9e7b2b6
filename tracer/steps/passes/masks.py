"""Reads an attention mask as a band of keys around each query, keys to leave out, and a bias."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.views import reshaping
from tracer.steps.passes.affines import ADD, MUL, scalar
from tracer.steps.passes.cases import Cases, cases_of, summed
from tracer.steps.passes.coordinates import ElementAt, Line, coordinates, emit_read, through, whole
from tracer.steps.passes.rewriting import Rewriter
from tracer.steps.passes.thresholds import HIDING
from tracer.steps.passes.views import source_of
from tracer.steps.record import Ref


class Mask(Struct):
    """The mask for scores of `shape`, whose last two axes are the queries and the keys."""

    shape: Shape
    # The least and the greatest allowed value of (key's index - query's index).
    low: Dim | None = None
    high: Dim | None = None
    # Tensors of booleans, each with the value that keeps a score.
    flags: list[tuple[ElementAt, bool]] = field(default_factory=list)
    terms: Sequence[tuple[ElementAt, float]] = ()
    hiding: set[float] = field(default_factory=set)  # the numbers added to hidden scores
    assumes_flags: bool = False  # that an input holds only 0 and 1

    def limit(self, low: Dim | None, high: Dim | None) -> None:
        """Narrows the band. A limit that excludes no key is ignored."""
        queries, keys = self.shape[-2:]
        if low is not None and dims.greatest(low + queries - 1) > 0:
            self.low = low if self.low is None else dims.maximum(low, self.low)
        if high is not None and dims.least(high - keys + 1) < 0:
            self.high = high if self.high is None else dims.minimum(high, self.high)

    @property
    def reads(self) -> list[ElementAt]:
        return [read for read, _ in (*self.flags, *self.terms)]

    @property
    def can_hide_all(self) -> bool:
        queries, keys = self.shape[-2:]
        low, high = self.low, self.high
        gaps = [high, None if low is None else keys - queries - low]
        gaps += [] if low is None or high is None else [high - low]
        return bool(self.reads) or any(gap is not None and dims.least(gap) < 0 for gap in gaps)


def masked_scores(graph: Rewriter, ref: Ref) -> tuple[Cases | None, Shape]:
    """Describes the scores ahead of a softmax, and gives their shape.

    If batch and heads were merged only after the mask was added, they are two axes again here.
    """
    cases, shape = cases_of(graph, ref), ref.fact.shape or ()
    for term in cases.terms if cases else ():
        source, view = source_of(graph, term[0].ref)
        own = source.fact.shape or ()
        is_merged = view.keeps_order and own[2:] == view.shape[1:] and len(own) == len(shape) + 1
        if not (cases and is_merged and term == (whole(term[0].ref), 1)):
            continue
        apart = (*own[:2], *shape[1:])
        rest = replace(cases, terms=tuple([one for one in cases.terms if one is not term]))
        moved, inner = rest.at(through(reshaping(apart), shape)), cases_of(graph, source)
        if moved and inner and view.shape[0] == shape[0] and len(shape) > 2:
            with np.errstate(all="ignore"):
                return summed(moved, inner), apart
    return cases, shape


def hidden_where_false(cases: Cases, hidden: float = -inf) -> Cases:
    """A mask of booleans as the numbers that it adds to the scores."""
    is_flags = cases.table.dtype == bool
    return replace(cases, table=np.where(cases.table, 0, hidden)) if is_flags else cases


def mask_of(cases: Cases, shape: Shape) -> Mask | None:
    """The Mask that some cases describe, if there is one.

    Each score must be either hidden or unchanged, and must be kept only if every test allows it.
    """
    table = cases.table
    is_kept = table == 0
    if not (is_kept | (table <= HIDING)).all() or not is_kept.any():
        return None
    mask = Mask(shape, terms=cases.terms, hiding={*table[~is_kept].tolist()})
    mask.assumes_flags = cases.inputs != "exact"
    places, outcomes = coordinates(shape), np.argwhere(is_kept).T
    ahead = places[-1].plus(places[-2], -1)
    if len(np.argwhere(is_kept)) != np.prod([len({*some}) for some in outcomes]):
        return None
    for test, some in zip(cases.tests, outcomes):
        if len({*some}) > 1:
            if mask.assumes_flags and isinstance(test, ElementAt):
                return None  # it may matter for other numbers
            continue
        if isinstance(test, ElementAt):
            mask.flags.append((test, bool(some[0])))
            continue
        line = test if some[0] else Line((), -1).plus(test, -1)
        if line.slopes == ahead.slopes:
            mask.limit(-line.offset, None)
        elif not line.plus(ahead).slopes:
            mask.limit(None, line.offset)
        elif line.least(shape) < 0:
            return None
    return mask if all(read.runs(shape) is not None for read in mask.reads) else None


def emit_mask(graph: Rewriter, mask: Mask, groups: Sequence[Sequence[int]]) -> Ref | None:
    """Emits a mask, without its band, as Attention's operand: booleans, unless it has a bias."""
    flags, terms = [], []
    for read, keeps in mask.flags:
        flag = emit_read(graph, read, mask.shape, groups)
        if flag.fact.dtype != "bool":
            flag = graph.emit(Cast("bool"), flag, fact=Fact("bool", flag.fact.shape))
        flags.append(flag if keeps else graph.emit(Pointwise("not"), flag, fact=flag.fact))
    for read, factor in mask.terms:
        term = emit_read(graph, read, mask.shape, groups)
        terms.append(term if factor == 1 else graph.emit(MUL, term, scalar(factor), fact=term.fact))
    kept = reduce(lambda x, y: graph.emit(Pointwise("and"), x, y), flags) if flags else None
    bias = reduce(lambda x, y: graph.emit(ADD, x, y), terms) if terms else None
    if kept and bias:
        return graph.emit(Pointwise("where"), kept, bias, scalar(-inf))
    return kept or bias
