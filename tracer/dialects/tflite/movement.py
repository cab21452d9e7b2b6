"""Ops that regroup, join, split, pad or repeat. Most leave quantised elements as they are."""

from __future__ import annotations

from tracer.dialects.idioms.movement import padded_by_pairs, reshaped, stacked, unstacked
from tracer.dialects.idioms.operands import depends_on_data, expand_dims, split_along, transposed
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import activated, dialect, moving, numeric
from tracer.meanings.blocks import DepthToSpace, SpaceToBatch
from tracer.meanings.movement import BroadcastTo, Concat, Pad, Reverse, Tile
from tracer.meanings.reshaping import DropAxes, Reshape
from tracer.steps.record import Ref


@moving("RESHAPE")
def reshape(op: Lowering) -> Ref:
    """The target is the second operand if that is an int32 vector, and else the option."""
    data, target, option = op.input(0), op.optional(1), op.attr("new_shape", None)
    if target is not None:
        shape = target.fact.shape
        is_vector = (shape is None or len(shape) == 1) and target.fact.dtype == "int32"
        if is_vector or option is None:
            return op.emit(Reshape(), data, target)
    if option is None:  # LiteRT Micro needs neither: it goes by the result's stored shape
        return reshaped(op, data, op.scope.shape(op.declared()))
    return reshaped(op, data, [] if option == [0] else option)  # TOCO's scalar is [0]


@moving("SQUEEZE")
def squeeze(op: Lowering) -> Ref:
    return op.emit(DropAxes(op.attr("squeeze_dims", None) or None), op.input(0))


moving("EXPAND_DIMS")(expand_dims)


@moving("TRANSPOSE")
def transpose(op: Lowering) -> Ref:
    return transposed(op, *op.inputs(2))


@numeric("CONCATENATION", rescales={"uint8"})
def concatenation(op: Lowering) -> Ref:
    parts, axis = op.inputs(), op.attr("axis", 0)
    if axis == 0 and all(part.fact.shape == () for part in parts):
        return activated(op, stacked(op, parts, 0))
    return activated(op, op.emit(Concat(axis), *parts))


@dialect.op("PACK")
def pack(op: Lowering) -> Ref:
    parts = op.inputs()
    if (count := op.attr("values_count", len(parts))) != len(parts):
        op.invalid(f"its values_count is {count}, and it has {len(parts)} inputs")
    return stacked(op, parts, op.attr("axis", 0))


def _part_count(op: Lowering, option: str) -> int:
    count = len(op.node.outputs)
    if not count or op.attr(option) != count:
        op.invalid(f"its {option} is {op.attr(option)}, and it has {count} outputs")
    return count


@dialect.op("UNPACK")
def unpack(op: Lowering) -> list[Ref]:
    return unstacked(op, op.input(0), op.attr("axis", 0), _part_count(op, "num"))


@dialect.op("SPLIT", "SPLIT_V")
def split(op: Lowering) -> list[Ref]:
    if op.node.op == "SPLIT":
        axis, *operands = op.inputs(2)
    else:
        *operands, axis = op.inputs(3)
    return split_along(op, axis, _part_count(op, "num_splits"), *operands)


@numeric("PAD", "PADV2", rescales=())
def pad(op: Lowering) -> Ref:
    value = filter(None, [op.optional(2)])
    return padded_by_pairs(op, Pad(), op.input(0), op.input(1), *value)


@moving("MIRROR_PAD")
def mirror_pad(op: Lowering) -> Ref:
    meaning = Pad(op.attr("mode", "REFLECT").lower(), strict=True)
    return padded_by_pairs(op, meaning, *op.inputs(2))


@dialect.op("DILATE")
def dilate(op: Lowering) -> Ref:
    data, factors, value = op.inputs(3)
    gaps = [op.scope.count(factor - 1, "gap") for factor in op.sizes(factors, op.rank(data))]
    none = op.literal([0] * len(gaps))
    return op.emit(Pad(interior=gaps), data, none, none, value)


@moving("TILE")
def tile(op: Lowering) -> Ref:
    return op.emit(Tile(), *op.inputs(2))


@moving("BROADCAST_TO")
def broadcast_to(op: Lowering) -> Ref:
    return op.emit(BroadcastTo(), *op.inputs(2))


@moving("REVERSE_V2")
def reverse(op: Lowering) -> Ref:
    data, axes = op.inputs(2)
    if depends_on_data(op, axes):
        return op.shaped("reverse", "...; _ -> ...")[0]
    return op.emit(Reverse(op.ints(axes)), data)


@moving("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_to_space(op: Lowering) -> Ref:
    if (block := op.attr("block_size")) < 1:
        op.invalid(f"its block size is {block}")
    inverse = op.node.op == "SPACE_TO_DEPTH"
    return op.emit(DepthToSpace(block, "NHWC", inverse=inverse), op.input(0))


@moving("BATCH_TO_SPACE_ND")
@numeric("SPACE_TO_BATCH_ND", rescales=())
def space_to_batch(op: Lowering) -> Ref:
    data, blocks, pairs = op.inputs(3)
    amounts = op.sizes(pairs)
    meaning = SpaceToBatch(inverse=op.node.op == "BATCH_TO_SPACE_ND")
    return op.emit(meaning, data, blocks, op.literal(amounts[0::2]), op.literal(amounts[1::2]))
