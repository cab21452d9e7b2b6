"""Ops that make tensors from sizes, or give their elements another arrangement."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.arithmetic import conjugated
from tracer.dialects.idioms.movement import (
    filled_like,
    padded_by_pairs,
    stacked,
    strict_range,
    unstacked,
)
from tracer.dialects.idioms.operands import (
    expand_dims,
    is_unknown,
    nonnegative_sizes,
    rank_of,
    split_along,
    transposed,
    with_required_shape,
)
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, result_like
from tracer.dims import Expr
from tracer.facts.details import ModelAssertion
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.movement import BroadcastTo, Concat, Pad, Reverse, Tile
from tracer.meanings.reshaping import DropAxes, Reshape
from tracer.steps.record import Ref

_IDENTITIES = """
    Identity RefIdentity Snapshot StopGradient PreventGradient DeepCopy GuaranteeConst Print
    CheckNumerics CheckNumericsV2 DebugGradientIdentity DebugGradientRefIdentity DebugIdentity
    DebugIdentityV2 DebugIdentityV3 Copy CopyHost _EagerConst XlaSharding Relayout RelayoutLike
    CopyToMesh CopyToMeshGrad
"""


@dialect.op(*_IDENTITIES.split())
def identity(op: Lowering) -> Ref:
    op.ignore(*op.unread())
    return op.input(0)


@dialect.op("IdentityN", "XlaOptimizationBarrier", "_ListToArray", "_ArrayToList")
def identities(op: Lowering) -> Sequence[Ref | None]:
    op.ignore(*op.unread())
    return op.operands


@dialect.op("NoOp", "ControlTrigger", "PrintV2", "SyncDevice")
def nothing(op: Lowering) -> None:
    op.ignore(*op.unread())


@dialect.op("Assert")
def assertion(op: Lowering) -> None:
    op.ignore("summarize")
    (holds, *_) = op.fact(op.input(0)).contents or (None,)
    if holds == 0:
        op.scope.fail("assertion", ModelAssertion(message=_assertion_text(op)))
    if isinstance(holds, Expr) and not dims.unknown_cause(holds):
        op.scope.at_most(1, holds, "assertion", context=ModelAssertion(message=_assertion_text(op)))


def _assertion_text(op: Lowering) -> str:
    words = []
    for ref in op.inputs()[1:]:
        fact = op.fact(ref)
        if ref.constant and fact.dtype == "string" and fact.size == 1 and not ref.origin:
            texts = [one for one in ref.constant.elements() or () if isinstance(one, bytes)]
            words += [text.decode(errors="replace").strip() for text in texts]
        elif fact.contents is not None and fact.is_concrete:
            words.append(str(list(fact.contents) if fact.shape else fact.contents[0]))
    return " ".join(filter(None, words))


@dialect.op("EnsureShape")
def ensure_shape(op: Lowering) -> Ref:
    return with_required_shape(op, op.input(0), op.attr("shape"))


@dialect.op("Shape", "ShapeN")
def shape_of(op: Lowering) -> list[Ref]:
    return [op.emit(ShapeOf("shape", op.attr("out_type", "int32")), one) for one in op.inputs()]


@dialect.op("Size", "Rank")
def size_or_rank(op: Lowering) -> Ref:
    return op.emit(ShapeOf(op.name.lower(), op.attr("out_type", "int32")), op.input(0))


@dialect.op("Fill")
def fill(op: Lowering) -> Ref:
    return op.emit(Fill(), *op.inputs(2))


@dialect.op("ZerosLike", "OnesLike")
def constant_like(op: Lowering) -> Ref:
    data = op.input(0)
    if data.fact.dtype in ("variant", "string") or data.fact.held is not None:
        return op.stated(data.fact)[0]
    return filled_like(op, data, int(op.name == "OnesLike"))


@dialect.op("Zeros", "Ones")
def constant_of_shape(op: Lowering) -> Ref:
    """Only TFJS has these two ops."""
    value = op.literal(int(op.name == "Ones"), op.attr("T", "float32"))
    return op.emit(Fill(), op.input(0), value)


@dialect.op("Range")
def arange(op: Lowering) -> Ref:
    return strict_range(op, *op.inputs(3))


@dialect.op("Reshape")
def reshape(op: Lowering) -> Ref:
    return op.emit(Reshape(), *op.inputs(2))


dialect.op("ExpandDims")(expand_dims)


@dialect.op("Squeeze")
def squeeze(op: Lowering) -> Ref:
    axes = op.attr("squeeze_dims", None) or op.attr("axis", None)  # TFJS takes either name
    return op.emit(DropAxes(axes or None), op.input(0))


@dialect.op("Transpose", "ConjugateTranspose")
def transpose(op: Lowering) -> Ref:
    data, order = op.inputs(2)
    if op.name == "ConjugateTranspose":
        data = conjugated(op, data)
    return transposed(op, data, order)


def joined(op: Lowering, parts: Sequence[Ref], axis: Ref) -> Ref:
    if not parts:
        op.invalid("it has nothing to join")
    if is_unknown(op, axis):
        return op.vague(axis, parts[0].fact.dtype, rank_of(parts[0]))
    return op.emit(Concat(op.integer(axis)), *parts)


@dialect.op("Concat")
def concat(op: Lowering) -> Ref:
    axis, *parts = op.inputs()
    return joined(op, parts, axis)


@dialect.op("ConcatV2")
def concat_v2(op: Lowering) -> Ref:
    *parts, axis = op.inputs()
    return joined(op, parts, axis)


@dialect.op("Pack")
def pack(op: Lowering) -> Ref:
    return stacked(op, op.inputs(), op.attr("axis", 0))


def _part_count(op: Lowering, name: str, fewest: int) -> int:
    count: int = op.attr(name)
    if not fewest <= count <= max(len(op.node.outputs), 1 << 16):
        op.invalid(f"it cannot have {count} results")
    return count


@dialect.op("Unpack")
def unpack(op: Lowering) -> list[Ref]:
    return unstacked(op, op.input(0), op.attr("axis", 0), _part_count(op, "num", 0))


@dialect.op("Split", "SplitV")
def split(op: Lowering) -> list[Ref]:
    if op.name == "Split":
        axis, *operands = op.inputs(2)
    else:
        *operands, axis = op.inputs(3)
    return split_along(op, axis, _part_count(op, "num_split", 1), *operands)


@dialect.op("Tile")
def tile(op: Lowering) -> Ref:
    return op.emit(Tile(), *op.inputs(2))


@dialect.op("BroadcastTo")
def broadcast_to(op: Lowering) -> Ref:
    return op.emit(BroadcastTo(), *op.inputs(2))


def padded(op: Lowering, pad: Pad, data: Ref, pairs: Ref, *value: Ref) -> Ref:
    """Pads by (before, after) pairs, which TensorFlow does not allow to be negative."""
    if data.fact.shape is None and pairs.fact.size is None:
        return op.vague(pairs, data.fact.dtype, None)
    op.scope.equal(op.shape(pairs, 2)[1], 2, what="pad amounts per axis", axis=1)
    if pairs.fact.contents is not None:
        nonnegative_sizes(op, pairs)
    return padded_by_pairs(op, pad, data, pairs, *value)


@dialect.op("Pad", "PadV2")
def pad(op: Lowering) -> Ref:
    return padded(op, Pad(), *op.inputs(3 if op.name == "PadV2" else 2))


def mirror(op: Lowering) -> Pad:
    mode = op.attr("mode").lower()
    if mode not in ("reflect", "symmetric"):
        op.invalid(f"its mode {mode!r} is neither reflect nor symmetric")
    return Pad(mode, strict=True)


@dialect.op("MirrorPad")
def mirror_pad(op: Lowering) -> Ref:
    return padded(op, mirror(op), *op.inputs(2))


@dialect.op("Reverse", "ReverseV2")
def reverse(op: Lowering) -> Ref:
    data, axes = op.inputs(2)
    if is_unknown(op, axes):
        return result_like(op, data)
    given = op.ints(axes)
    if axes.fact.dtype == "bool":
        op.shape(data, len(given))
        given = [axis for axis, flag in enumerate(given) if flag]
    return op.emit(Reverse(given), data)
