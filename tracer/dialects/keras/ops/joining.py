"""Functions that join tensors or cut one into parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.idioms.movement import stacked, unstacked
from tracer.dialects.idioms.slicing import strided_slice
from tracer.dialects.keras.ops.binding import function, ints_of, is_keras, sizes_of
from tracer.dialects.keras.ops.shapes import flat
from tracer.dialects.keras.promotion import promoted
from tracer.dialects.lowering import Lowering
from tracer.meanings.movement import BroadcastTo, Concat, Split
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.slicing import OPEN
from tracer.steps.record import Ref

_MOST_PARTS = 1 << 20

# For each of NumPy's stacks: the axes added to a part of rank 0, 1 or 2, and the joined axis.
_STACKS: dict[str, tuple[Sequence[Sequence[int]], int]] = {
    "ops.Vstack": (([0, 1], [0]), 0),
    "ops.Hstack": (([0],), 1),
    "ops.ColumnStack": (([0, 1], [1]), 1),
    "ops.Dstack": (([0, 1, 2], [0, 2], [2]), 2),
}


def _part_count(op: Lowering, count: int) -> int:
    return count if 0 < count <= _MOST_PARTS else op.invalid(f"it cannot make {count} parts")


@function("ops.Concatenate tf.concat(xs|values axis)")
def concatenate(op: Lowering, parts: Any, axis: Any) -> Ref:
    if isinstance(parts, Ref):  # Keras 2 writes a list of one tensor as just the tensor
        return parts
    tensors = promoted(op, parts)
    if axis is None:
        return op.emit(Concat(0), *[flat(op, part) for part in tensors])
    return op.emit(Concat(ints_of(op, axis)[0]), *tensors)


@function("ops.Append(x1 x2 axis=null)")
def append(op: Lowering, first: Any, second: Any, axis: Any) -> Ref:
    return concatenate(op, [first, second], axis)


@function("ops.Stack tf.stack(x|xs|values axis=0)")
def stack(op: Lowering, parts: Any, axis: int) -> Ref:
    return stacked(op, [parts] if isinstance(parts, Ref) else promoted(op, parts), axis)


@function(" ".join(_STACKS) + "(xs)")
def numpy_stack(op: Lowering, parts: list[Any]) -> Ref:
    added, axis = _STACKS[op.name]
    tensors = [
        op.emit(InsertAxes(added[op.rank(part)]), part) if op.rank(part) < len(added) else part
        for part in promoted(op, parts)
    ]
    return op.emit(Concat(min(axis, op.rank(tensors[0]) - 1)), *tensors)


@function("ops.Unstack tf.unstack(x|value! num=null axis=0)")
def unstack(op: Lowering, data: Ref, count: int | None, axis: int) -> list[Ref]:
    size = op.shape(data)[op.scope.axis(axis, op.rank(data))]
    count = count or (size if isinstance(size, int) else len(op.node.outputs))
    return unstacked(op, data, axis, _part_count(op, count))


@function(
    "ops.Split ops.ArraySplit ops.Vsplit(x! indices_or_sections axis=0)",
    "ops.Hsplit(x! indices_or_sections axis=1)",
    "ops.Dsplit(x! indices_or_sections axis=2)",
    "tf.split(value! num_or_size_splits axis=0)",
)
def split(op: Lowering, data: Ref, parts: Any, axis: int) -> list[Ref]:
    rank, parts = op.rank(data), _part_count(op, parts) if isinstance(parts, int) else parts
    axis = op.scope.axis(0 if op.name == "ops.Hsplit" and rank == 1 else axis, rank)
    if isinstance(parts, int) and op.name == "ops.ArraySplit":
        total = op.shape(data)[axis]
        sizes = [(total + parts - 1 - index) // parts for index in range(parts)]
        return op.emit_all(Split(axis, parts), data, op.literal(sizes))
    if isinstance(parts, int):
        return op.emit_all(Split(axis, parts), data)
    sizes = sizes_of(op, parts)
    if not is_keras(op):
        return op.emit_all(Split(axis, len(sizes)), data, op.literal(sizes))
    return [
        strided_slice(op, data, [0] * axis + [start], [OPEN] * axis + [end], [1] * (axis + 1))
        for start, end in zip([0, *sizes], [*sizes, OPEN])
    ]


@function('ops.Meshgrid(*x indexing="xy")')
def meshgrid(op: Lowering, vectors: list[Any], indexing: str) -> list[Ref]:
    parts, axes = [flat(op, one) for one in promoted(op, vectors)], list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = op.literal([op.shape(parts[axis])[0] for axis in axes])
    others = [[other for other in range(len(axes)) if other != axis] for axis in axes]
    return [
        op.emit(BroadcastTo(), op.emit(InsertAxes(added), part), shape)
        for part, added in zip(parts, others)
    ]
