"""Reads a method's instructions, and the operators that they call."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import repeat
from typing import NamedTuple

from tracer.formats.executorch.kernels import TYPED_BY_RESULT, argument_names, is_read_by_position
from tracer.formats.executorch.schema import INSTRUCTION_KINDS, SLOT
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns, by_kind


class Instruction(NamedTuple):
    kind: str  # one of INSTRUCTION_KINDS
    subject: int  # the index of the operator or delegate to call, or of the value to move or test
    arguments: tuple[int, ...]  # of a call: indices of values
    target: int  # the value to move to, or the instruction to jump to


class Operator(NamedTuple):
    op: str  # as the file spells it: "aten::add.out"
    callee: str  # as `call_node` takes it: "aten.add"
    names: list[str] | None  # of its arguments, if its schema is known
    unnamed_callee: str  # for a call whose arguments cannot be named
    is_typed_by_result: bool


def read_instructions(plan: FlatTable) -> list[Instruction]:
    chains = FlatColumns.of(plan, SLOT["ExecutionPlan.chains"])
    stored, _ = chains.nested(SLOT["Chain.instructions"])
    calls = stored.tables(SLOT["Instruction.instr_args"])
    if not all(calls.are_given()):
        raise FlatBufferError("an instruction is empty")
    return by_kind(calls, stored.scalars(SLOT["Instruction.instr_args_type"], "B"), _of_one_kind)


def _of_one_kind(code: int, calls: FlatColumns) -> Iterable[Instruction]:
    """Every kind has its subject in slot 0, and its arguments or its target in slot 1."""
    kind, subjects = (
        checked_item(INSTRUCTION_KINDS, code - 1, "instruction kind"),
        calls.scalars(0, "i"),
    )
    if kind in ("KernelCall", "DelegateCall"):
        return map(Instruction, repeat(kind), subjects, calls.numbers(1, "i"), repeat(0))
    return map(Instruction, repeat(kind), subjects, repeat(()), calls.scalars(1, "i"))


def read_operators(plan: FlatTable) -> list[Operator]:
    stored = FlatColumns.of(plan, SLOT["ExecutionPlan.operators"])
    names, overloads = stored.texts(SLOT["Operator.name"]), stored.texts(SLOT["Operator.overload"])
    return list(map(cache(_operator), names, overloads))


def _operator(name: str, overload: str) -> Operator:
    op, callee = f"{name}.{overload}" if overload else name, name.replace("::", ".")
    # With its overload a callee has no rule. Most rules could not tell which argument is which.
    unnamed = callee if is_read_by_position(callee, overload) else f"{callee}.{overload}"
    is_typed = name.partition("::")[2] in TYPED_BY_RESULT
    return Operator(op, callee, argument_names(callee, overload), unnamed, is_typed)
