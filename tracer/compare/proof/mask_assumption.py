"""What a fused attention op assumes of its mask, where only one of the models has such an op.

onnxruntime's fused ops take the sum of a mask's row as the length of that sequence. So each row
must be ones and then zeros. With a cache, the sum also says where the new tokens go. Then the mask
must be all ones, and the positions must count on from the cache. The proof and the probes both
assume this, and the verdict states it as a condition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracer.compare.pairing.plans import PairingPlan
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, WIDE_INTEGERS
from tracer.meanings.attention import Attention, WriteCache
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import BroadcastTo, Concat
from tracer.meanings.reduce import Reduce
from tracer.meanings.views import reshaping
from tracer.steps.applying import literal
from tracer.steps.graph import StepGraph
from tracer.steps.passes.cases import description_of
from tracer.steps.passes.coordinates import Line
from tracer.steps.passes.positions import counter
from tracer.steps.passes.pruning import sizes
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import integers, viewed
from tracer.steps.record import Ref, Step, Visit


class MaskAssumption(Struct, frozen=True):
    """Which inputs the assumption is about. Each pair has an index in BEFORE and one in AFTER."""

    op: Visit  # the first fused op
    mask: tuple[int, int]
    has_cache: bool
    positions: tuple[int | None, int | None] = (None, None)  # only the other model has them

    def probe(self, side: int, inputs: Sequence[Ref], ref: Ref) -> Array | None:
        """A value for the mask or the positions that meets the assumption.

        None for other inputs.
        """
        mask, place = inputs[self.mask[side]], self.positions[side]
        if not (mask.fact.size and ref.fact.size):
            return None
        batch, total = mask.fact.sizes
        if place is not None and ref is inputs[place]:
            return np.broadcast_to(np.arange(total - ref.fact.sizes[-1], total), ref.fact.sizes)
        padding = 0 if self.has_cache else (np.arange(batch)[:, None] + total // 2) % total
        return (
            np.ones((batch, 1), int) * (np.arange(total) < total - padding) if ref is mask else None
        )

    def applied(self, side: int, graph: StepGraph) -> StepGraph:
        """Rewrites a graph so that it reads the mask itself, and not the sums of its rows.

        The new graph computes the same on all inputs that meet the assumption.
        """
        mask, place = graph.inputs[self.mask[side]], self.positions[side]
        rows: list[tuple[type[Meaning], Callable[..., Ref | None]]] = [
            (Pointwise, _comparison_as_mask),
            (Pointwise, _cache_length),
            (Attention, _lengths_as_mask),
        ]
        table = [(kind, partial(rule, mask)) for kind, rule in rows]
        if place is not None:
            table.append((Meaning, partial(_positions_as_range, mask, graph.inputs[place])))
        return Pass("form", [*table, (WriteCache, _write_as_concat)])(sizes(graph))


def mask_assumption(graphs: Sequence[StepGraph], plan: PairingPlan) -> MaskAssumption | None:
    """The assumption that two models need. None if neither sums its mask, or both do so alike."""
    found = [_summed_mask(graph) for graph in graphs]
    if not (summed := found[0] or found[1]):
        return None
    (place, steps), side = summed, found.index(summed)
    pair = next((pair for pair in plan.both() if pair[side] == place), None)
    if pair is None or len({graph.inputs[at].fact.shape for graph, at in zip(graphs, pair)}) > 1:
        return None
    form = MaskAssumption(
        steps[0].site, pair, any(isinstance(one.meaning, WriteCache) for one in steps)
    )
    lone = [(i, j) for i, j, _ in plan.pairs if i is None or j is None]
    if form.has_cache and len(lone) == 1:
        (fact,) = [graph.inputs[at].fact for graph, at in zip(graphs, lone[0]) if at is not None]
        is_unread = found[lone[0].index(None)] is not None  # by a model that counts instead
        if is_unread and fact.dtype in WIDE_INTEGERS and len(fact.shape or ()) == 2:
            return replace(form, positions=lone[0])
    return None if all(found) else form


def needs_whole_mask(graph: StepGraph) -> bool:
    """Whether a model writes to its cache at the sum of its mask, which rules out padding."""
    _, steps = _summed_mask(graph) or (0, [])
    return any(isinstance(step.meaning, WriteCache) for step in steps)


def _summed_mask(graph: StepGraph) -> tuple[int, list[Step]] | None:
    """The index of an input whose rows are summed, and the attention steps that read the sums."""
    if not any(isinstance(step.meaning, Attention) for step in graph.steps):
        return None
    masks = [ref for ref in graph.inputs if len(ref.fact.shape or ()) == 2]
    made = {ref: (ref, False) for ref in masks if ref.fact.dtype not in FLOATS}
    readers: dict[Ref, list[Step]] = {}
    for step in graph.steps:
        meaning, sources = step.meaning, [made[ref] for ref in step.operands if ref in made]
        mask, is_summed = max(sources, key=lambda one: one[1], default=(None, False))
        if mask and is_summed and isinstance(meaning, Attention | WriteCache):
            readers.setdefault(mask, []).append(step)
        elif mask and is_summed and isinstance(meaning, Pointwise):
            made[step.results[0]] = mask, True
        elif mask and (step.is_move or type(meaning) is Cast or _is_row_sum(step)):
            made[step.results[0]] = mask, is_summed or _is_row_sum(step)
    return next(((graph.inputs.index(mask), steps) for mask, steps in readers.items()), None)


def _is_row_sum(step: Step) -> bool:
    meaning = step.meaning
    is_sum = isinstance(meaning, Reduce) and meaning.function == "sum"
    axes = [*(getattr(meaning, "axes", None) or ())]
    return is_sum and axes in ([1], [-1]) and len(step.operands[0].fact.shape or ()) == 2


def _offset_from_mask_sum(mask: Ref, graph: Rewriter, ref: Ref) -> Dim | None:
    """The offset n, if a tensor is sum(mask) + n."""
    offset: Dim = 0
    is_summed = False
    while (step := graph.maker(ref)) and ref.fact.dtype in WIDE_INTEGERS:
        function = step.function
        if function in ("add", "sub") and not is_summed and len(step.operands) == 2:
            if len(number := graph.formulas(step.operands[1]) or ()) != 1:
                return None
            offset += number[0] if function == "add" else -number[0]
        elif not is_summed and _is_row_sum(step):
            is_summed = True
        elif not (type(step.meaning) is Cast or (step.is_move and not is_summed)):
            return None
        ref = step.operands[0]
    return offset if is_summed and ref is mask else None


def _mask_as_booleans(mask: Ref, graph: Rewriter, rank: int) -> Ref:
    batch, keys = mask.fact.shape or ()
    flags = graph.emit(Cast("bool"), mask, fact=Fact("bool", mask.fact.shape))
    return viewed(graph, flags, reshaping([batch, *[1] * (rank - 2), keys]))


def _comparison_as_mask(mask: Ref, graph: Rewriter, step: Step) -> Ref | None:
    """(position < sum(mask)) = mask[position]"""
    shape = graph.shape(step.results[0]) or ()
    if (
        step.meaning != Pointwise("less")
        or _offset_from_mask_sum(mask, graph, step.operands[1]) != 0
    ):
        return None
    is_place = description_of(graph, step.operands[0]) == Line(((-1, 1),))
    is_whole = (*shape[:1], *shape[-1:]) == mask.fact.shape and {*shape[1:-1]} <= {1}
    return _mask_as_booleans(mask, graph, len(shape)) if is_place and is_whole else None


def _cache_length(mask: Ref, graph: Rewriter, step: Step) -> Ref | None:
    """max(sum(mask) - new, 0) is the length of the cache, for a mask of ones or a first prompt."""
    fact, shape = step.results[0].fact, graph.shape(step.results[0])
    if step.meaning != Pointwise("max") or graph.number(step.operands[-1]) != 0 or shape is None:
        return None
    fused = any(isinstance(one.meaning, WriteCache) for one in step.site.steps)
    if not fused or (offset := _offset_from_mask_sum(mask, graph, step.operands[0])) is None:
        return None
    start = literal(Fact(fact.dtype, (), ((mask.fact.shape or ())[-1] + offset,)))
    return graph.emit(BroadcastTo(), start, integers(shape), fact=fact)


def _uniform_value(graph: Rewriter, ref: Ref) -> Dim | None:
    """The value of a tensor whose elements are all one formula in the sizes."""
    line = description_of(graph, ref)
    return line.offset if isinstance(line, Line) and not line.slopes else None


def _lengths_as_mask(mask: Ref, graph: Rewriter, step: Step) -> Ref | None:
    """Where an attention's lengths are sum(mask), gives it the mask and one start instead."""
    meaning, keys = step.meaning, graph.shape(step.operands[1]) or ()
    assert isinstance(meaning, Attention)
    extras = dict(zip(meaning.extras, step.operands[3:]))
    if extras.keys() != {"start", "lengths"} or meaning.scores or len(keys) != 4:
        return None
    start = _uniform_value(graph, extras["start"])
    if start is None or _offset_from_mask_sum(mask, graph, extras["lengths"]) != 0:
        return None
    if (keys[0], keys[2]) != mask.fact.shape:
        return None
    operands = (
        *step.operands[:3],
        _mask_as_booleans(mask, graph, 4),
        literal(Fact("int64", (), (start,))),
    )
    plain = replace(meaning, extras=("mask", "start"))
    return graph.emit(plain, *operands, fact=step.results[0].fact)


def _write_as_concat(graph: Rewriter, step: Step) -> Ref | None:
    """A write just past the end of a cache is a Concat, if the two together fill the result."""
    meaning, (cache, new, start, *_) = step.meaning, step.operands
    assert isinstance(meaning, WriteCache)
    old, added, whole = (graph.shape(ref) for ref in (cache, new, step.results[0]))
    if not (old and added and whole) or _uniform_value(graph, start) != old[meaning.axis]:
        return None
    if whole[meaning.axis] != old[meaning.axis] + added[meaning.axis]:
        return None
    return graph.emit(Concat(meaning.axis), cache, new, fact=step.results[0].fact)


def _positions_as_range(mask: Ref, positions: Ref, graph: Rewriter, step: Step) -> Ref | None:
    """Replaces the positions input by the indices of the last elements of the mask."""
    if positions not in step.operands or len(step.results) != 1:
        return None
    if graph.shape(positions) is None:
        return None
    rows = graph.remembered(_last_positions, mask, positions)
    operands = [rows if ref is positions else ref for ref in step.operands]
    return graph.emit(step.meaning, *operands, fact=step.results[0].fact)


def _last_positions(graph: Rewriter, mask: Ref, positions: Ref) -> Ref:
    shape = positions.fact.shape or ()
    row = counter(graph, (mask.fact.shape or ())[-1] - shape[-1], shape[-1])
    return graph.emit(BroadcastTo(), row, integers(shape), fact=Fact("int64", shape))
