"""Attention, rotary position embedding, and writes to a key-value cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import with_size

# The result for a query whose keys are all masked. Runtimes agree on every other query. "nan" and
# "zero" give that value where every score is -inf. "zero_at_lowest" also gives zeros where the mask
# adds the lowest finite number to every score. With "even", masking adds the lowest finite number,
# so all keys get the same weight.
Unattended: TypeAlias = Literal["nan", "zero", "zero_at_lowest", "even"]
# The stages at which an op can output its scores. "visible" is the same as "masked", but has 0
# outside the window and past the lengths.
Stage: TypeAlias = Literal["scaled", "capped", "masked", "visible", "weights"]


class Attention(Meaning):
    """softmax(query @ key.T * scale) @ value, over the keys that each query may see.

    Operands: query (..., heads, queries, size), key (..., heads, keys, size), value (..., heads,
    keys, width), and then those that `extras` names, in this order:

        mask     booleans that keep a score, or numbers that are added to it
        start    the first query's position among the keys: one number, or one for each of the batch
        lengths  how many keys count: one number, or one for each of the batch
        sinks    for each row of scores one more, which takes its share and has no value
    """

    scale: float | None = None  # None: 1/sqrt(size), used when the size is symbolic
    softcap: float = 0.0  # scores become softcap*tanh(score/softcap) before they are masked
    behind: int | None = None  # a query sees this many keys before its own position
    ahead: int | None = None  # and this many after it: 0 is causal
    grouped: bool = False  # grouped-query attention: several query heads share a key head
    extras: Sequence[str] = ()
    unattended: Unattended = "nan"
    scores: Stage | None = None  # if set, a second result holds the scores at this stage

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        dtype, count = operands[0].dtype, 2 if self.scores else 1
        for fact in operands[:3]:
            if fact.shape is None:
                return [Fact(dtype, None, None, scope.lost(fact))] * count
            if len(fact.shape) < 2 + self.grouped:
                scope.fail_rank("operand", fact.shape, 2 + self.grouped)
        query, key, value = (scope.shape(fact) for fact in operands[:3])
        scope.equal(query[-1], key[-1], what="query and key", axis=len(query) - 1)
        keys = scope.equal(key[-2], value[-2], what="key and value", axis=len(key) - 2)
        shared = [self._expanded_heads(scope, query, one) for one in (key, value)]
        batch = scope.broadcast([query[:-2], *shared])
        scores = (*batch, query[-2], keys)
        mask = dict(zip(self.extras, operands[3:])).get("mask")
        if mask and mask.shape is not None:
            scope.broadcast_to(mask.shape, scores, "mask")
        return [Fact(dtype, (*scores[:-1], value[-1])), Fact(dtype, scores)][:count]

    def _expanded_heads(self, scope: Scope, query: Shape, shared: Shape) -> Shape:
        """The leading axes of keys or values, with each head repeated for its query heads."""
        if not self.grouped:
            return shared[:-2]
        scope.divide(query[-3], shared[-3], what="key and value heads")
        return (*shared[:-3], query[-3])

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        from tracer.meanings.kernels.attention import AttentionOperands

        query, key, value, *rest = operands
        rows = AttentionOperands(result, query, key, value, dict(zip(self.extras, rest)))
        return rows.attended(
            query.shape[-1] ** -0.5 if self.scale is None else self.scale,
            self.softcap,
            (self.behind, self.ahead),
            self.unattended,
            self.scores,
        )

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        *rows, width = result.shape or (0,)
        keys, size = (operands[1].shape or (0, 0))[-2:]
        return dims.product(rows) * keys * (size + width)


class Rotary(Meaning):
    """Rotary position embedding: rotates pairs of elements of the last axis.

    Operands: data, cosines and sines. The two tables broadcast to the data's other axes. If they
    are narrower than the data, the remaining elements are unchanged.
    """

    interleaved: bool = False  # a pair is two neighbours; otherwise one element from each half
    per_element: bool = False  # the tables have a column for each element, and not for each pair

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, *tables = operands
        shape = scope.shape(data)
        axis = scope.axis(-1, len(shape))
        if known := [table.shape for table in tables if table.shape]:
            *rows, columns = scope.same_shape(known[0], known[-1], "cosines and sines")
            scope.broadcast_to(tuple(rows), shape[:-1], "angles")
            rotated = columns if self.per_element else 2 * columns
            scope.at_most(rotated, shape[-1], what="rotated part and head", axis=axis)
        return Fact(data.dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, cos, sin = operands
        half = cos.shape[-1] // (1 + self.per_element)
        if self.interleaved:
            real, imaginary = (..., slice(0, 2 * half, 2)), (..., slice(1, 2 * half, 2))
        else:
            real, imaginary = (..., slice(half)), (..., slice(half, 2 * half))
        first, second = (real, imaginary) if self.per_element else (..., ...)
        rotated = data.copy()
        rotated[real] = data[real] * cos[first] - data[imaginary] * sin[first]
        rotated[imaginary] = data[imaginary] * cos[second] + data[real] * sin[second]
        return rotated


class WriteCache(Meaning):
    """Writes new rows into a key-value cache, along `axis`.

    Operands: the cache, the new rows, and where they start (one number, or one per batch entry).
    With a fourth operand, a length, the cache grows to at least that and is 0 past the new rows.
    """

    axis: int
    wraps: bool = False  # rows past the end go to the beginning

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        cache, update, _, *length = operands
        shape = scope.shape(cache)
        axis = scope.axis(self.axis, len(shape))
        if length:
            total = scope.count(scope.sizes(length[0], 1)[0], "total sequence length")
            shape = with_size(shape, axis, dims.maximum(total, shape[axis]))
        if update.shape is not None:
            rows = scope.shape(update, len(shape))[axis]
            if not length:
                scope.at_most(rows, shape[axis], what="update and cache", axis=axis)
            scope.same_shape(with_size(shape, axis, rows), update.shape, "cache and update")
        return Fact(cache.dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        cache, update, starts, *length = operands
        written = np.zeros(result.sizes, cache.dtype)
        target, old, new = (np.moveaxis(one, self.axis, 1) for one in (written, cache, update))
        for batch, start in enumerate(np.broadcast_to(starts.ravel(), len(target)).tolist()):
            if start < 0:
                raise IndexError("the rows start before the cache")
            kept = start if length else old.shape[1]
            places = start + np.arange(new.shape[1])
            target[batch, :kept] = old[batch, :kept]
            target[batch, places % old.shape[1] if self.wraps else places] = new[batch]
        return written
