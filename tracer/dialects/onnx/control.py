"""Branches, loops, scans and calls of local functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, scalar
from tracer.dims import Dim
from tracer.ir.graph import Graph, Value
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Reverse
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref


@dialect.op("local function")
def call(op: Lowering) -> list[Ref]:
    """Calls a function of the model. The reader has already specialised its body for this call."""
    op.ignore(*op.node.attributes)
    return op.control.call(op.attr("local function"), list(filter(None, op.operands)))


def body_of(op: Lowering, name: str, extra_results: int = 0) -> Graph:
    """The graph in an attribute, which must have as many results as the op needs."""
    body: Graph = op.attr(name)
    if len(body.outputs) != len(op.node.outputs) + extra_results:
        needed = len(op.node.outputs) + extra_results
        op.invalid(f"its {name} gives {len(body.outputs)} results, and it needs {needed}")
    return body


@dialect.op("If")
def branch(op: Lowering) -> list[Ref]:
    then, otherwise = body_of(op, "then_branch"), body_of(op, "else_branch")
    control = op.control
    return control.branch(
        op.input(0), lambda: control.call(then, ()), lambda: control.call(otherwise, ())
    )


@dialect.op("Loop")
def loop(op: Lowering) -> list[Ref]:
    body, count, flag = body_of(op, "body", extra_results=1), op.optional(0), op.optional(1)
    entry = [op.input(index) for index in range(2, len(op.operands))]
    if len(body.inputs) != len(entry) + 2:
        op.invalid(f"its body takes {len(body.inputs)} inputs and is given {len(entry) + 2}")

    def iteration(number: Ref, carried: list[Ref]) -> list[Ref]:
        counters = [_as_declared(op, *pair) for pair in zip((number, carried[0]), body.inputs)]
        further, *results = op.control.call(body, [*counters, *carried[1:]])
        return [scalar(op, further), *results]

    # onnxruntime obeys the body's condition even when the op has no initial condition.
    start = scalar(op, flag) if flag else op.literal(1, "bool")
    limit = op.sizes(count, 1)[0] if count else None
    return op.control.loop([start, *entry], iteration, limit=limit, test=lambda refs: refs[0])[1:]


def _as_declared(op: Lowering, counter: Ref, parameter: Value) -> Ref:
    """Reshapes the iteration number or the condition to [1] if the body declares it so."""
    is_vector = parameter.declared and parameter.declared.shape
    return reshaped(op, counter, [1]) if is_vector else counter


@dialect.op("Scan")
def batched_scan(op: Lowering) -> list[Ref]:
    """Scan in opset 8: every operand has a batch axis first, and rows are padded to the longest."""
    operands = [op.input(index) for index in range(1, len(op.operands))]
    directions = op.attr("directions", ())

    def row(number: Ref, _: list[Ref]) -> list[Ref]:
        return _scan_loop(op, [_item(op, ref, 0, number) for ref in operands], (), directions)

    return op.control.loop([], row, limit=_scan_length(op, operands, [0] * len(operands)))


@dialect.op("Scan", since=9)
def scan(op: Lowering) -> list[Ref]:
    operands = op.inputs()
    axes, directions = op.attr("scan_input_axes", ()), op.attr("scan_input_directions", ())
    results = _scan_loop(op, operands, axes, directions)
    states = len(operands) - op.attr("num_scan_inputs")
    for index, backward in zip(range(states, len(results)), op.attr("scan_output_directions", ())):
        if backward:
            results[index] = op.emit(Reverse([0]), results[index])
    for index, axis in zip(range(states, len(results)), op.attr("scan_output_axes", ())):
        if axis and (rank := rank_of(results[index])):
            order = list(range(1, rank))
            order.insert(op.scope.axis(axis, rank), 0)
            results[index] = op.emit(Transpose(order), results[index])
    return results


def _scan_loop(
    op: Lowering, operands: list[Ref], axes: Sequence[int], directions: Sequence[int]
) -> list[Ref]:
    body, count = body_of(op, "body"), op.attr("num_scan_inputs")
    zeros = [0] * min(count, len(operands))
    axes, directions = axes or zeros, directions or zeros
    if not 1 <= count <= len(operands) or not len(axes) == len(directions) == count:
        op.invalid(f"its inputs, axes and directions do not fit {count} scan inputs")
    sequences = [
        op.emit(Reverse([axis]), ref) if backward else ref
        for ref, axis, backward in zip(operands[-count:], axes, directions)
    ]

    def iteration(number: Ref, states: list[Ref]) -> list[Ref]:
        items = [_item(op, ref, axis, number) for ref, axis in zip(sequences, axes)]
        return op.control.call(body, [*states, *items])

    return op.control.loop(operands[:-count], iteration, limit=_scan_length(op, sequences, axes))


def _item(op: Lowering, data: Ref, axis: int, number: Ref) -> Ref:
    return op.emit(Gather(axis, checked=False), data, number)


def _scan_length(op: Lowering, sequences: Sequence[Ref], axes: Sequence[int]) -> Dim:
    lengths = [
        op.shape(ref)[op.scope.axis(axis, op.rank(ref))]
        for ref, axis in zip(sequences, axes)
        if ref.fact.shape is not None
    ]
    if not lengths:
        return op.scope.unknown(op.scope.lost(sequences[0].fact))
    return reduce(lambda a, b: op.scope.equal(a, b, what="scanned lengths"), lengths)
