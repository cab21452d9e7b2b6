"""Branches and loops. The reader has turned the blobs that their networks write into results."""

from __future__ import annotations

from tracer.dialects.coreml.table import FLOAT, dialect
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Fact
from tracer.meanings.indexing import Gather
from tracer.steps.record import Ref


def _truth(op: Lowering, blob: Ref) -> Ref:
    return reshaped(op, cast(op, blob, "bool"), [])


@dialect.op("branch")
def branch(op: Lowering) -> list[Ref]:
    control, then, otherwise = op.control, op.attr("ifBranch"), op.attr("elseBranch")
    return control.branch(
        _truth(op, op.input(0)), lambda: control.call(then, ()), lambda: control.call(otherwise, ())
    )


@dialect.op("loop")
def loop(op: Lowering) -> list[Ref]:
    """The operands are the iteration limit, if it is an input, and then the carried blobs."""
    control, body, condition = op.control, op.attr("bodyNetwork"), op.attr("conditionNetwork", None)
    count, limit = op.attr("_carried"), op.attr("maxLoopIterations", None if condition else 0)
    first = len(op.operands) - count
    entry = [cast(op, op.input(index), FLOAT) for index in range(first, first + count)]
    if first:
        (limit,) = op.sizes(cast(op, op.input(0), "int64"), 1)

    def test(carried: list[Ref]) -> Ref:
        flag = (
            _truth(op, control.call(condition, carried)[0]) if condition else op.literal(1, "bool")
        )
        return op.stated(Fact("bool", ()), name="break")[0] if op.attr("_breaks") else flag

    made = control.loop(entry, lambda _, refs: control.call(body, refs), limit=limit, test=test)
    # A blob that only the body makes keeps its value from the last iteration.
    last = Gather(0, checked=False)
    return made[:count] + [op.emit(last, stack, op.literal(-1)) for stack in made[count:]]


@dialect.op("loopBreak", "loopContinue")
def jump(op: Lowering) -> None:
    op.stated()
