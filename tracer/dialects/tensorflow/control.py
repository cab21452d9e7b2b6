"""Calls, branches and loops: those with functions as bodies, and TensorFlow 1's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects import dataflow
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state.handles import instance, only_changes_state, template
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import CauseKind, Expr
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph
from tracer.meanings.elementwise import Cast
from tracer.steps.record import Ref

dialect.op("Enter", "RefEnter")(dataflow.enter)
dialect.op("Exit", "RefExit")(dataflow.leave)
dialect.op("LoopCond")(dataflow.loop_test)
dialect.op("Switch", "RefSwitch", "_SwitchN")(dataflow.fork)
dialect.op("Merge", "RefMerge")(dataflow.merge)
dialect.op("_Retval")(only_changes_state)


@dialect.op("NextIteration", "RefNextIteration", "PlaceholderWithDefault")
def forward_input(op: Lowering) -> Ref:
    op.ignore("shape", "dtype")
    return op.input(0)


@dialect.op("RefSelect")
def select(op: Lowering) -> list[Ref]:
    index, *choices = op.inputs()
    return op.control.switch(index, [partial(list, [choice]) for choice in choices])


@dialect.op("SymbolicGradient")
def symbolic_gradient(op: Lowering) -> list[Ref]:
    """Each result is the gradient for one of the first operands, and has its shape."""
    given = _arguments(op, 0)[: len(op.node.outputs)]
    return op.hidden(*[Fact(f.dtype, f.shape, None, f.cause) for f in map(op.fact, given)])


@dialect.op("XlaCallModule")
def call_module(op: Lowering) -> list[Ref]:
    """jax2tf's call of a StableHLO module.

    If we cannot read that, the op's stated types are used.
    """
    if main := op.attr("main", None):
        body, platforms = op.control.function(main), op.attr("platforms", [])
        given = list(filter(None, op.operands))
        # A module for several platforms takes the platform's index as its first argument.
        if len(platforms) > 1 and body.inputs and (stated := body.inputs[0].declared):
            place = platforms.index("CPU") if "CPU" in platforms else 0
            given.insert(0, op.literal(place, stated.dtype or "int32"))
        # A module with effects also takes and gives tokens, so its counts do not match.
        if (len(given), len(op.node.outputs)) == (len(body.inputs), len(body.outputs)):
            op.ignore(*op.node.attributes)
            return op.control.call(body, given)
    cause = op.scope.cause(CauseKind.UNSTATED, "its StableHLO module is not read")
    facts = []
    for dtype, shape in zip(op.attr("Tout"), op.attr("Sout")):
        sizes = shape and tuple([op.scope.unknown(cause) if n is None else n for n in shape])
        facts.append(Fact(dtype, sizes, None, cause if sizes is None else None))
    return op.hidden(*facts)


@dialect.op("FakeParam", "ImmutableConst", "Placeholder")
def by_attributes(op: Lowering) -> list[Ref]:
    return op.stated(instance(op, template(op, op.attr("dtype"), op.attr("shape", None))))


def _as_condition(op: Lowering, ref: Ref) -> Ref:
    """A scalar is true if it is not zero, and any other tensor if it is not empty."""
    fact = op.fact(ref)
    if fact.shape:
        return op.literal(dims.positive(dims.product(fact.shape)), "bool")
    if fact.shape is None or fact.dtype == "string":
        return op.stated(Fact("bool", ()))[0]
    return ref if fact.dtype == "bool" else op.emit(Cast("bool"), ref)


def _arguments(op: Lowering, first: int) -> list[Ref]:
    op.ignore(*op.node.attributes)
    return list(filter(None, op.operands[first:]))


@dialect.op("PartitionedCall", "StatefulPartitionedCall", "TPUPartitionedCall", "RemoteCall")
def call(op: Lowering) -> list[Ref]:
    arguments = _arguments(op, 1 if op.name == "RemoteCall" else 0)  # skip the device operand
    if op.name == "TPUPartitionedCall":  # here the device comes last
        arguments = arguments[:-1]
    return op.control.call(op.attr("f"), arguments)


@dialect.op("If", "StatelessIf", "_If", "XlaIf")
def if_(op: Lowering) -> list[Ref]:
    condition, arguments = _as_condition(op, op.input(0)), _arguments(op, 1)
    then, otherwise = (op.control.function(op.attr(key)) for key in ("then_branch", "else_branch"))
    holds = (op.fact(condition).contents or (None,))[0]
    if isinstance(holds, Expr) and _only_asserts(otherwise):
        dataflow.require(op.scope, holds)
        return op.control.call(then, arguments)
    arms = [partial(op.control.call, body, arguments) for body in (then, otherwise)]
    return op.control.branch(condition, *arms)


def _only_asserts(body: Graph) -> bool:
    """Whether a branch is the one that tf.Assert makes, which runs when the condition fails."""
    ops = {node.op for node in body.nodes}
    return "AssertGuard" in body.name and ops - {"Const", "Identity", "NoOp"} == {"Assert"}


@dialect.op("Case", "StatelessCase")
def case(op: Lowering) -> list[Ref]:
    arms = [partial(op.control.call, name, _arguments(op, 1)) for name in op.attr("branches")]
    if not arms:
        op.invalid("it has no branches")
    return op.control.switch(op.input(0), arms)


@dialect.op("While", "StatelessWhile", "_While", "XlaWhile")
def while_(op: Lowering) -> list[Ref]:
    entry = _arguments(op, 0)
    test, body = (op.control.function(op.attr(key)) for key in ("cond", "body"))
    if len(body.outputs) != len(entry) or len(test.outputs) != 1:
        op.invalid(f"its functions do not fit its {len(entry)} loop variables")
    # TensorFlow also carries captured tensors from one iteration to the next. Only those that the
    # body changes are treated as carried, so that a weight stays a constant.
    places = _changed_places(body)

    def whole(carried: Sequence[Ref]) -> list[Ref]:
        changed = dict(zip(places, carried))
        return [changed.get(place, ref) for place, ref in enumerate(entry)]

    def iteration(_: Ref, carried: list[Ref]) -> list[Ref]:
        made = op.control.call(body, whole(carried))
        return [made[place] for place in places]

    def goes_on(carried: list[Ref]) -> Ref:
        [result] = op.control.call(test, whole(carried))
        return result if result.fact.shape == () else _as_condition(op, result)

    return whole(op.control.loop([entry[place] for place in places], iteration, test=goes_on))


def _changed_places(body: Graph) -> list[int]:
    """The indices of the loop variables that the body does not pass on unchanged."""
    origins = {value: value for value in body.inputs}
    for node in body.nodes:
        if node.op == "Identity" and node.inputs and (copy := node.outputs[0]):
            source = node.inputs[0]
            if source is not None and source in origins:
                origins[copy] = origins[source]
    pairs = enumerate(zip(body.inputs, body.outputs))
    return [place for place, (given, made) in pairs if origins.get(made) is not given]


@dialect.op("For")
def for_(op: Lowering) -> list[Ref]:
    start, limit, delta = (op.sizes(ref, 1)[0] for ref in op.inputs(3))
    step = delta if isinstance(delta, int) else 0
    count = dims.ceil_div((limit - start) * dims.sign(step), abs(step)) if step else None

    def iteration(number: Ref, carried: list[Ref]) -> list[Ref]:
        index = op.literal(start + op.sizes(number)[0] * delta, "int32")
        return op.control.call(op.attr("body"), [index, *carried])

    return op.control.loop(_arguments(op, 3), iteration, limit=count)
