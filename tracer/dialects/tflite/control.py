"""Ops that call subgraphs, and ops on state: variables and hash tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.idioms.tables import lookup_by_handle
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.lookup import FillTable, Table
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.record import Ref


def _arguments(op: Lowering, first: int = 0) -> list[Ref]:
    return [op.input(index) for index in range(first, len(op.operands))]


@dialect.op("CALL")
def call(op: Lowering) -> list[Ref]:
    return op.control.call(op.attr("callee"), _arguments(op))


@dialect.op("CALL_ONCE")
def call_once(op: Lowering) -> list[Ref]:
    op.emit_all(Initialize())
    return op.control.call(op.attr("init"), [])


@dialect.op("STABLEHLO_COMPOSITE")
def composite(op: Lowering) -> list[Ref]:
    op.ignore("name", "composite_attributes", "version")  # the decomposition is the definition
    return op.control.call(op.attr("decomposition"), _arguments(op))


@dialect.op("IF")
def branch(op: Lowering) -> list[Ref]:
    arms = [partial(op.control.call, op.attr(arm), _arguments(op, 1)) for arm in ("then", "else")]
    return op.control.branch(op.input(0), *arms)


@dialect.op("STABLEHLO_CASE")
def case(op: Lowering) -> list[Ref]:
    arms = [partial(op.control.call, name, _arguments(op, 1)) for name in op.attr("branches")]
    return op.control.switch(op.input(0), arms or op.invalid("it has no branches"))


@dialect.op("WHILE", "STABLEHLO_WHILE")
def loop(op: Lowering) -> list[Ref]:
    cond, body = op.attr("cond"), op.attr("body")

    def test(carried: Sequence[Ref]) -> Ref:
        results = op.control.call(cond, carried)
        return results[0] if results else op.invalid("its condition has no result")

    return op.control.loop(
        _arguments(op), lambda _, carried: op.control.call(body, carried), test=test
    )


@dialect.op("VAR_HANDLE")
def variable(op: Lowering) -> Ref:
    parts = filter(None, [op.attr("container", ""), op.attr("shared_name", "")])
    return op.emit(Variable("/".join(parts), Fact("resource", ())))


@dialect.op("READ_VARIABLE")
def read_variable(op: Lowering) -> Ref:
    """A handle has no type. So a value from an earlier run has the type stored for the result."""
    if (assigned := op.attr("_assigned", None)) is not None:
        return op.control.ref(assigned)
    return op.emit(ReadState(op.declared()), op.input(0))


@dialect.op("ASSIGN_VARIABLE")
def assign_variable(op: Lowering) -> None:
    op.emit_all(WriteState(), *op.inputs(2))


@dialect.op("HASHTABLE")
def hashtable(op: Lowering) -> Ref:
    op.ignore("key_dtype", "value_dtype")
    return op.emit(Table(str(op.attr("table_id", 0)), Fact("resource", (1,))))


@dialect.op("HASHTABLE_IMPORT")
def hashtable_import(op: Lowering) -> None:
    op.emit_all(FillTable(), *op.inputs(3))


@dialect.op("HASHTABLE_FIND")
def hashtable_find(op: Lowering) -> Ref:
    handle, asked, default = op.inputs(3)
    return lookup_by_handle(op, handle, asked, default, result_dtype(op))


dialect.shaped("HASHTABLE_SIZE", "* -> 1", "int64", random=True)
