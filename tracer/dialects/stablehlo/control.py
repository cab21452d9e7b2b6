"""Calls, branches, loops, blocks and tuples."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import axis_of, integer
from tracer.dialects.stablehlo.regions import region
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Fact, Shape
from tracer.facts.joining import joined
from tracer.facts.scope import Unknowable
from tracer.ir.graph import Graph
from tracer.steps.record import Ref


def operands(op: Lowering) -> list[Ref]:
    """All the operands, of which there may be none."""
    return [ref for ref in op.operands if ref is not None]


@dialect.op("func.call")
def call(op: Lowering) -> list[Ref]:
    return op.control.call(region(op, "callee"), operands(op))


@dialect.op("composite")
def composite(op: Lowering) -> list[Ref]:
    op.ignore("name", "composite_attributes", "version")  # the decomposition says it all
    return op.control.call(region(op, "decomposition"), operands(op))


@dialect.op("fusion", "sdy.named_computation")
def inline_call(op: Lowering) -> list[Ref]:
    op.ignore("fusion_kind", "name", "in_shardings", "out_shardings", "output_operand_aliases")
    return op.control.call(region(op, "body"), operands(op))


@dialect.op("annotation", "optimization_barrier")
@dialect.op("util.optimization_barrier", "util.do_not_optimize")
def barrier(op: Lowering) -> list[Ref]:
    op.ignore(*op.node.attributes)
    return operands(op)


@dialect.op("copy", "domain", "add_dependency")
def copy(op: Lowering) -> Ref:
    op.ignore(*op.node.attributes)
    return op.input(0)


def _arm(op: Lowering, body: Graph | str, index: int) -> list[Ref]:
    """Traces one branch. Old MHLO passes each branch an operand of its own."""
    return op.control.call(body, operands(op)[index + 1 : index + 2])


@dialect.op("if", "scf.if")
def if_(op: Lowering) -> list[Ref]:
    then = partial(_arm, op, region(op, "true_branch"), 0)
    if "false_branch" not in op.node.attributes and not op.node.outputs:
        return op.control.branch(op.input(0), then, list)
    return op.control.branch(op.input(0), then, partial(_arm, op, region(op, "false_branch"), 1))


@dialect.op("case")
def case(op: Lowering) -> list[Ref]:
    arms = [partial(_arm, op, body, index) for index, body in enumerate(op.attr("branches"))]
    return op.control.switch(op.input(0), arms) if arms else op.invalid("it has no branches")


@dialect.op("while")
def while_(op: Lowering) -> list[Ref]:
    condition, body = region(op, "cond"), region(op, "body")
    if len(condition.outputs) != 1:
        op.invalid(f"its condition gives {len(condition.outputs)} values")
    return op.control.loop(
        operands(op),
        lambda _, carried: op.control.call(body, carried),
        test=lambda carried: op.control.call(condition, carried)[0],
    )


@dialect.op("scan", "chlo.scan")
def scan(op: Lowering) -> list[Ref]:
    body, given = region(op, "body"), op.inputs()
    # The short form does not say where the inputs end; the body sees those with an axis less.
    ranks = [len(value.declared.shape or ()) if value.declared else 0 for value in body.inputs]
    count = sum(op.rank(ref) > rank for ref, rank in zip(given, ranks))
    if not count:
        op.invalid("it has nothing to scan")
    shapes = [op.shape(ref) for ref in given[:count]]
    axis = axis_of(op, "dimension", min(map(len, shapes)))
    length = shapes[0][axis]
    for shape in shapes[1:]:
        length = op.scope.equal(length, shape[axis], what="inputs", axis=axis)
    rows = [Fact(ref.fact.dtype, s[:axis] + s[axis + 1 :]) for ref, s in zip(given, shapes)]
    carries = len(given) - count

    def step(_: Ref, carried: list[Ref]) -> list[Ref]:
        made = op.control.call(body, [*op.stated(*rows, name="rows"), *carried])
        return made[len(made) - carries :] + made[: len(made) - carries]

    results = op.control.loop(given[count:], step, limit=length)
    stacks = [
        Fact(ref.fact.dtype, _with_first_axis_at(op.shape(ref), axis)) for ref in results[carries:]
    ]
    return [*op.stated(*stacks), *results[:carries]]


def _with_first_axis_at(shape: Shape, axis: int) -> Shape:
    return (*shape[1 : axis + 1], shape[0], *shape[axis + 1 :])


@dialect.op("block")
def block(op: Lowering) -> Sequence[Ref]:
    """A block's arguments. The operands are what each earlier branch to it passes."""
    scope, given, count = op.scope, operands(op), len(op.node.outputs)
    if not given or len(given) % count:
        op.invalid(f"it takes {count} values, and a branch passes it another number")
    cause = scope.cause(CauseKind.JOIN)
    if op.attr("looped", False):  # its types are all that holds on every pass
        facts = [op.declared(index) for index in range(count)]
        return op.stated(*[fact.mapped(lambda _: scope.unknown(cause)) for fact in facts])
    if len(given) == count:
        return given

    def cover(first: Dim, second: Dim, floor: float) -> Dim:
        lost = dims.unknown_cause(first) or dims.unknown_cause(second)
        return first if first == second else scope.unknown(lost or cause, floor)

    facts = [op.fact(ref) for ref in given[:count]]
    for index, ref in enumerate(given[count:]):
        facts[index % count] = joined(facts[index % count], op.fact(ref), cover, cause)
    return op.stated(*facts)


@dialect.op("tuple")
def tuple_(op: Lowering) -> list[Ref]:
    return op.stated(Fact("tuple", None, held=tuple(map(op.fact, operands(op)))), name="tuple")


def members(op: Lowering, ref: Ref) -> tuple[Fact, ...]:
    fact = op.fact(ref)
    if isinstance(fact.held, tuple):
        return fact.held
    if fact.shape is not None:
        op.invalid("its operand is no tuple")
    raise Unknowable(op.scope.lost(fact))


@dialect.op("get_tuple_element")
def get_tuple_element(op: Lowering) -> Ref:
    whole, index = op.input(0), integer(op, "index")
    held = members(op, whole)
    if not 0 <= index < len(held):
        op.invalid(f"its tuple has {len(held)} members, and so no member {index}")
    if whole.visit and (whole.visit.node.rule or whole.visit.node.op) == "tuple":
        packed = whole.visit.inputs[index]
        assert packed
        return packed
    return op.stated(held[index])[0]
