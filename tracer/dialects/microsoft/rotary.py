"""Rotary embeddings that look their angles up in tables."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.attention import angles_at, emit_rotary
from tracer.dialects.idioms.movement import emit_range, reshaped
from tracer.dialects.idioms.operands import rank_of, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


def _heads_and_tables(op: Lowering) -> tuple[Dim, list[Ref]]:
    """The number of heads, and the cosines and sines with one column per rotated pair."""
    shape = op.shape(op.input(0), 4 if op.rank(op.input(0)) == 4 else 3)
    tables = [with_rank(op, op.input(index), 2) for index in (2, 3)]
    rows, columns = op.scope.same_shape(op.shape(tables[0]), op.shape(tables[1]), "tables")
    heads, rotated = op.attr("num_heads", 0), op.attr("rotary_embedding_dim", 0)
    op.ignore("is_packed_batching")  # it only turns off a check on the length
    if len(shape) == 4:
        heads, size = shape[1], shape[3]
    elif heads:
        size = op.scope.divide(shape[2], heads, what="heads", axis=2)
    else:
        size = 2 * columns
        heads = op.scope.divide(shape[2], size, what="heads", axis=2)
    if not rotated:
        op.scope.equal(size // 2, columns, what="half a head and cache")
    elif (pairs := rotated // 2) != columns and pairs:
        # The kernel reads a wider table as flat memory, with rows of the width that it needs.
        count = rows * columns // pairs
        box = op.literal([0]), op.literal([count * pairs])
        flat = [op.emit(Crop(), reshaped(op, one, [rows * columns]), *box) for one in tables]
        tables = [reshaped(op, one, [count, pairs]) for one in flat]
    return heads, tables


def _batch_and_length(op: Lowering) -> tuple[Dim, Dim]:
    shape = op.shape(op.input(0))
    return shape[0], shape[-2]


@dialect.op("RotaryEmbedding")
def rotary_embedding(op: Lowering) -> Ref:
    data, positions = op.inputs(2)
    if rank_of(data) is None or rank_of(positions) is None:
        return op.shaped("rotary_embedding", "... -> ...")[0]
    op.ignore("scale")  # the kernels do not apply it
    heads, tables = _heads_and_tables(op)
    batch, length = _batch_and_length(op)
    if op.rank(positions) == 2:
        op.scope.same_shape((batch, length), op.shape(positions), "input and positions")
    else:  # a single position is the offset of the whole sequence
        positions = op.emit(
            Pointwise("add"), reshaped(op, positions, [1, 1]), emit_range(op, length)
        )
    angles = angles_at(op, positions, *tables)
    return emit_rotary(op, data, heads, angles, bool(op.attr("interleaved", 0)))


@dialect.op("MRotaryEmbedding")
def multimodal_rotary_embedding(op: Lowering) -> Ref:
    """Each pair takes its angle from one of three positions: in time, height or width."""
    data, positions = op.inputs(2)
    if rank_of(data) is None:
        return op.shaped("multimodal_rotary_embedding", "... -> ...")[0]
    if op.rank(data) == 4 and not op.attr("rotary_embedding_dim", 0):
        op.scope.divide(op.shape(data)[3], 2, what="pairs to rotate", axis=3)
    heads, tables = _heads_and_tables(op)
    op.scope.same_shape((3, *_batch_and_length(op)), op.shape(positions, 3), "input and positions")
    sections, pairs = op.attr("mrope_section"), op.shape(tables[0])[1]
    if len(sections) != 3:
        op.invalid(f"its mrope_section is {sections}")
    op.scope.equal(sum(sections), pairs, what="sections and cache")
    streams = _section_masks(op, sections)
    angles = []
    for table in tables:
        rows = op.emit(Gather(), scaled(op, table, op.attr("scale", 1.0)), positions)
        picked = op.emit(Gather(), rows, op.literal(0))
        for index, is_own in enumerate(streams, 1):
            own = op.emit(Gather(), rows, op.literal(index))
            picked = op.emit(Pointwise("where"), is_own, own, picked)
        angles.append(op.emit(InsertAxes([1]), picked))
    return emit_rotary(op, data, heads, angles, bool(op.attr("interleaved", 0)))


def _section_masks(op: Lowering, sections: list[int]) -> list[Ref]:
    """Two masks: the pairs that use the height position, and those that use the width position."""
    places = emit_range(op, sum(sections))

    def test(function: str, numbers: Ref, number: int) -> Ref:
        return op.emit(Pointwise(function), numbers, op.literal(number))

    if not op.attr("mrope_layout", 0):
        return [test("greater_equal", places, sum(sections[:index])) for index in (1, 2)]
    turns = test("mod", places, 3)
    return [
        op.emit(Pointwise("and"), test("equal", turns, at), test("less", places, 3 * sections[at]))
        for at in (1, 2)
    ]


dialect.shaped(
    "GemmaRotaryEmbedding", "B,S,H; B,N,S,H; B,N,S,H; B,G,S,H; B,G,S,H -> B,N,S,H; B,G,S,H", 1
)
