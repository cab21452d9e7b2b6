"""Higher-order ops, and ExecuTorch's delegates and jumps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tracer.dialects.aten.promotion import tensor
from tracer.dialects.aten.table import ComputedNumber, Operand, cast, dialect, positional, rule
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import as_declared
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph, Value
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref


def _refs(op: Lowering, arguments: Sequence[Any] | None) -> list[Ref]:
    """A body's arguments as tensors. Python numbers become scalars."""
    types = {bool: "bool", float: "float64", Ref: None, ComputedNumber: None}
    given = [one for one in arguments or () if one is not None]
    return [tensor(op, one, types.get(type(one), "int64")) for one in given]


def _flag(op: Lowering, condition: Operand) -> Ref:
    flag = tensor(op, condition, "bool")
    return flag if flag.fact.shape == () else reshaped(op, flag, [])


@rule("higher_order.cond")
def cond(
    op: Lowering, test: Operand, then: Graph, otherwise: Graph, operands: Sequence[Any] = ()
) -> list[Ref]:
    control, refs = op.control, _refs(op, operands)
    arms = (lambda: control.call(then, refs)), (lambda: control.call(otherwise, refs))
    return control.branch(_flag(op, test), *arms)


@rule("higher_order.while_loop")
def while_loop(
    op: Lowering, test: Graph, body: Graph, carried: Sequence[Any], others: Sequence[Any] = ()
) -> list[Ref]:
    control, fixed = op.control, _refs(op, others)
    return control.loop(
        _refs(op, carried),
        lambda _, state: control.call(body, [*state, *fixed]),
        test=lambda state: _flag(op, control.call(test, [*state, *fixed])[0]),
    )


@rule("higher_order.scan")
def scan(
    op: Lowering, body: Graph, carried: Sequence[Any], xs: Sequence[Ref], others: Sequence[Any] = ()
) -> list[Ref]:
    fixed = _refs(op, others)

    def iteration(number: Ref, state: list[Ref]) -> list[Ref]:
        rows = [op.emit(Gather(checked=False), one, number) for one in xs]
        return op.control.call(body, [*state, *rows, *fixed])

    return op.control.loop(_refs(op, carried), iteration, limit=_scan_length(op, xs))


@rule("higher_order.map_impl")
def mapped(op: Lowering, body: Graph, xs: Sequence[Ref], others: Sequence[Any] = ()) -> list[Ref]:
    return scan(op, body, [], xs, others)


@rule("higher_order.associative_scan")
def associative_scan(
    op: Lowering, body: Graph, xs: Sequence[Ref], others: Sequence[Any] = ()
) -> list[Ref]:
    _scan_length(op, xs)
    rows = [op.emit(Gather(), one, op.literal(0)) for one in xs]
    op.control.call(body, [*rows, *rows, *_refs(op, others)])
    return op.stated(*[Fact(one.fact.dtype, op.shape(one)) for one in xs])


def _scan_length(op: Lowering, sequences: Sequence[Ref]) -> Dim:
    lengths = [op.shape(one)[op.scope.axis(0, op.rank(one))] for one in sequences]
    if not lengths:
        op.invalid("it has nothing to go over")
    return reduce(lambda a, b: op.scope.equal(a, b, what="scanned lengths"), lengths)


@dialect.op(
    "higher_order.wrap_with_set_grad_enabled",
    "higher_order.wrap_with_autocast",
    "higher_order.wrap",
    "higher_order.strict_mode",
    "higher_order.hints_wrapper",
    "higher_order.invoke_subgraph",
    "higher_order.tag_activation_checkpoint",
)
def wrapped(op: Lowering) -> list[Ref]:
    """Calls the body of a wrapper op. Its arguments are settings, the body, and its inputs."""
    op.ignore(*op.node.attributes)
    arguments = positional(op)
    place = next((i for i, one in enumerate(arguments) if isinstance(one, Graph)), None)
    if place is None:
        op.invalid("it has no body")
    groups = [one if isinstance(one, list) else [one] for one in arguments[place + 1 :]]
    inputs = [one for group in groups for one in group if not isinstance(one, str | list)]
    return op.control.call(arguments[place], _refs(op, inputs))


@rule("executorch.loop")
def counted_loop(op: Lowering, body: Graph, length: Dim) -> list[Ref]:
    """Its results are the body's, stacked, and then the tensors that it updates in place."""
    control = op.control
    stacks = control.loop([], lambda number, _: control.call(body, [number]), limit=length)
    carried = [op.declared(index) for index in range(len(stacks), len(op.node.outputs))]
    return [*stacks, *op.stated(*carried)] if carried else stacks


@dialect.op("executorch_prim.et_copy_index")
def stacked_row(op: Lowering) -> Ref:
    return op.input(0)


@dialect.op("executorch.delegate")
def delegate(op: Lowering) -> list[Ref]:
    """Traces a delegate's graph. If we cannot read that, its results are as the file declares."""
    if (body := op.attr("body", None)) is None:
        return as_declared(op)
    op.ignore("inputs")
    given, count = [*filter(None, op.operands)], len(op.operands)
    orders = op.attr("orders", None) or [None] * (count + len(op.node.outputs))
    inputs = [op.emit(Transpose(order), x) if order else x for x, order in zip(given, orders)]
    results = zip(op.control.call(body, inputs), orders[count:], op.node.outputs)
    return [_delegate_result(op, *one) for one in results]


def _delegate_result(op: Lowering, x: Ref, order: Sequence[int] | None, value: Value | None) -> Ref:
    """Converts a delegate's result back to the layout and the type that the file declares.

    XNNPACK stores a scalar constant as a vector, and has no int64.
    """
    if order:
        x = op.emit(Transpose(sorted(range(len(order)), key=order.__getitem__)), x)
    stated = value and value.declared
    if stated and stated.shape == () and x.fact.shape == (1,):
        x = reshaped(op, x, [])
    return cast(op, x, "int64") if stated and stated.dtype == "int64" else x


@dialect.op("executorch.free", "executorch.jump")
def without_results(op: Lowering) -> None:
    """These have no results. A jump remains only if the reader found no branch or loop for it."""
