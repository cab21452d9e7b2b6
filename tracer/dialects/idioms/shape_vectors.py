"""Rare ops that exporters use in shape computations, lowered so that the sizes stay known.

A function here that returns None does not apply, and the rule falls back to its general form.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import MOST_CONTENTS
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.creation import Fill
from tracer.meanings.indexing import Gather, ScatterND, TopK
from tracer.meanings.movement import BroadcastTo, Concat
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref


def holds_sizes(ref: Ref) -> bool:
    """Whether it is an integer vector whose elements the trace follows, such as a shape."""
    fact = ref.fact
    return fact.dtype in INTEGERS and bool(fact.contents) and len(fact.shape or ()) == 1


def picked(op: Lowering, data: Ref, places: Sequence[int]) -> Ref:
    return op.emit(Gather(), data, op.literal(places))


def emit_top_k(op: Lowering, data: Ref, count: Ref, index_dtype: str | None) -> list[Ref]:
    """TensorFlow's top k, which it also uses to sort axes. Ties go to the earlier element."""
    if holds_sizes(data) and op.is_known(data) and op.is_known(count):
        numbers, kept = op.ints(data), op.integer(count)
        if 0 < kept <= len(numbers):
            places = sorted(range(len(numbers)), key=lambda place: -numbers[place])[:kept]
            return [picked(op, data, places), op.literal(places, index_dtype)]
    return op.emit_all(TopK(index_dtype=index_dtype), data, count)


def sizes_by_segment(op: Lowering, function: str, sizes: Ref, ids: Ref, count: Dim) -> Ref | None:
    """A segment reduction of a shape vector. A converted einsum uses one to merge axes."""
    if not holds_sizes(sizes) or not op.is_known(ids) or ids.fact.shape != sizes.fact.shape:
        return None
    segments = op.ints(ids)
    used = sorted(set(segments))
    if count != len(used) or used != list(range(len(used))):
        return None
    members = [[place for place, own in enumerate(segments) if own == one] for one in used]
    reduce = Reduce(function, [0], keep=True)
    return op.emit(Concat(0), *[op.emit(reduce, picked(op, sizes, each)) for each in members])


def sizes_made_dense(op: Lowering, indices: Ref, shape: Ref, values: Ref, rest: Ref) -> Ref | None:
    """A sparse-to-dense of a few sizes. onnx-tf uses one to spread slice bounds over all axes."""
    length, count = op.fact(shape).contents, indices.fact.size
    is_short = length and len(length) == 1 and length[0] in range(MOST_CONTENTS)
    if not is_short or values.fact.dtype not in INTEGERS or rest.fact.shape != ():
        return None
    if count is None or (count and not op.is_known(indices)):
        return None
    dense = op.emit(Fill(), shape, rest)
    if not count:
        return dense
    updates = op.emit(BroadcastTo(), values, op.literal([count]))
    return op.emit(ScatterND(), dense, reshaped(op, indices, [count, 1]), updates)
