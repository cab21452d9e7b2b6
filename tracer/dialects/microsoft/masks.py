"""The forms in which Attention and MultiHeadAttention are told which keys are padding."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.movement import counting
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.parts import one_of
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.slicing import Slice
from tracer.steps.record import Ref


def kept_keys(op: Lowering, mask: Ref, batch: Dim, queries: Dim, keys: Dim) -> Ref | None:
    """Booleans that broadcast to (batch, heads, queries, keys); None if all are kept."""
    shape = op.fact(mask).shape
    if shape and shape[1:] == (1,) and "MultiHead" not in op.name:
        return None  # the kernel drops a mask of one column
    if shape and len(shape) == 3:
        op.scope.same_shape((batch, queries, keys), shape, "scores and mask")
        return op.emit(InsertAxes([1]), applied(op, "greater", mask, 0))
    if shape and len(shape) == 2:
        op.scope.stretch_to(shape, (batch, keys), "mask")
        return op.emit(InsertAxes([1, 2]), applied(op, "greater", mask, 0))
    if shape and len(shape) == 1:
        one_of(op, shape[0], (batch, 2 * batch, 3 * batch + 2), "mask lengths and batch")
        return _within_bounds(op, mask, batch, keys)
    # Only the GPU takes a mask of four axes.
    sizes = {"B": batch, "S": queries, "T": keys}
    return op.shaped("attention_mask", "* -> B,1,S,T", mask, sizes=sizes, dtypes=["bool"])[0]


def _within_bounds(op: Lowering, bounds: Ref, batch: Dim, keys: Dim) -> Ref:
    """Where each sequence ends, and in a vector of twice the batch, where each starts too."""
    count = op.shape(bounds)[0]
    places = counting(op, keys, dtype=bounds.fact.dtype)

    def compared(function: str, first: Dim) -> Ref:
        part = bounds
        if count != batch:
            part = op.emit(Slice([0], [1]), part, op.literal([first]), op.literal([first + batch]))
        return op.emit(Pointwise(function), places, op.emit(InsertAxes([1, 2, 3]), part))

    before_end = compared("less", 0)
    if count in (batch, 3 * batch + 2):
        return before_end
    if count == 2 * batch:
        return op.emit(Pointwise("and"), before_end, compared("greater_equal", batch))
    # Which form it has depends on the sizes.
    return op.shaped("attention_mask", "...; * -> ...", before_end, bounds)[0]
