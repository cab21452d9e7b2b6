"""Collectives, transfers, tokens and sharding. Shapes are those that one device sees."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import axis_of, integer, result_types
from tracer.dialects.stablehlo.control import members, operands
from tracer.dialects.stablehlo.regions import region
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Fact
from tracer.ir.graph import Value
from tracer.meanings.movement import with_size
from tracer.steps.record import Ref


@dialect.op("after_all", "create_token", "outfeed", "send")
def token(op: Lowering) -> list[Ref]:
    return op.stated(Fact("token", ()))


@dialect.op("infeed", "recv")
def received(op: Lowering) -> list[Ref]:
    return op.stated(*result_types(op, op.node.op))


@dialect.op("replica_id", "partition_id")
def device_number(op: Lowering) -> list[Ref]:
    return op.stated(Fact("uint32", ()))


@dialect.op("trace", "sdy.sharding_group")
def no_result(op: Lowering) -> None:
    op.ignore(*op.node.attributes)


@dialect.op(
    "all_reduce",
    "collective_broadcast",
    "collective_permute",
    "collective_reduce",
    "cross-replica-sum",
)
def exchanged(op: Lowering) -> list[Ref]:
    tensors = op.inputs()[: len(op.node.outputs)]  # a last operand may name the root
    facts = [
        Fact(result_dtype(op, index) or fact.dtype, fact.shape, None, fact.cause)
        for index, fact in enumerate(map(op.fact, tensors))
    ]
    return op.stated(*facts)


@dialect.op("all_gather")
def all_gather(op: Lowering) -> list[Ref]:
    facts = []
    for tensor, before, after in zip(op.inputs(), op.node.inputs, op.node.outputs):
        shape = op.shape(tensor)
        axis = axis_of(op, "all_gather_dim", len(shape))
        size = shape[axis] * _group_size(op, axis, before, after)
        facts.append(Fact(tensor.fact.dtype, with_size(shape, axis, size)))
    return op.stated(*facts)


@dialect.op("reduce_scatter")
def reduce_scatter(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    axis = axis_of(op, "scatter_dimension", len(shape))
    devices = _group_size(op, axis, next(iter(op.node.outputs), None), op.node.inputs[0])
    size = op.scope.divide(shape[axis], devices, "split-size", axis=axis)
    return op.stated(Fact(result_dtype(op), with_size(shape, axis, size)))


def _group_size(op: Lowering, axis: int, part: Value | None, whole: Value | None) -> Dim:
    """The size of a process group."""
    groups, channel = op.attr("replica_groups", None), op.attr("channel_handle", None)
    has_channel = isinstance(channel, dict) and channel.get("handle", 0) > 0
    spans_partitions = has_channel and not op.attr("use_global_device_ids", False)
    if isinstance(groups, list) and groups and isinstance(groups[0], list) and not spans_partitions:
        return max(len(groups[0]), 1)
    # The count of partitions or the mesh decides, and only the op's types reflect those.
    shapes = [value.declared.shape if value and value.declared else None for value in (part, whole)]
    small, large = (shape[axis] if shape and axis < len(shape) else None for shape in shapes)
    if isinstance(small, int) and isinstance(large, int) and small:
        return max(large // small, 1)
    return op.scope.unknown(op.scope.cause(CauseKind.UNSTATED, "the number of devices"), 1)


@dialect.op("all_to_all")
def all_to_all(op: Lowering) -> list[Ref]:
    if "split_count" not in op.node.attributes:  # MHLO's form with a tensor for each device
        return exchanged(op)
    count, facts = integer(op, "split_count"), []
    for tensor in op.inputs():
        shape = list(op.shape(tensor))
        split = axis_of(op, "split_dimension", len(shape))
        shape[split] = op.scope.divide(shape[split], count, "split-size", axis=split)
        shape[axis_of(op, "concat_dimension", len(shape))] *= count
        facts.append(Fact(tensor.fact.dtype, tuple(shape)))
    return op.stated(*facts)


@dialect.op("async_start")
def async_start(op: Lowering) -> list[Ref]:
    """A future is a tuple of the results to come."""
    body = region(op, "body" if "body" in op.node.attributes else "called_computation")
    results = op.control.call(body, operands(op) if body.inputs else [])
    return op.stated(Fact("tuple", None, held=tuple(map(op.fact, results))))


@dialect.op("async_update")
def async_update(op: Lowering) -> Ref:
    return op.input(0)


@dialect.op("async_done")
def async_done(op: Lowering) -> list[Ref]:
    return op.stated(*members(op, op.input(0))[-len(op.node.outputs) :])


# Shardy's ops act on the whole tensor, so even its collectives change no shape.
@dialect.op(
    "sdy.all_gather",
    "sdy.all_reduce",
    "sdy.all_slice",
    "sdy.all_to_all",
    "sdy.collective_permute",
    "sdy.data_flow_edge",
    "sdy.func_data_flow_edge",
    "sdy.propagation_barrier",
    "sdy.reduce_scatter",
    "sdy.replicated_to_unreduced",
    "sdy.reshard",
    "sdy.sharded_to_unreduced",
    "sdy.sharding_constraint",
)
def resharded(op: Lowering) -> Ref:
    op.ignore(*op.node.attributes)
    return op.input(0)


@dialect.op("sdy.manual_computation")
def manual_computation(op: Lowering) -> Sequence[Ref]:
    """The body sees shards, whose sizes only its own types give."""
    body = region(op, "body")
    shards = [op.control.declared(value.declared) for value in body.inputs]
    op.control.call(body, op.stated(*shards, name="shards"))
    return op.stated(*result_types(op, op.node.op))
