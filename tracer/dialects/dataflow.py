"""Rules for TensorFlow 1 style control flow, where branches and loops are edges of a flat graph.

A dialect registers these rules under its own op names. `tracer.engine.control.flat_graphs`
recognises a node by its rule, and handles everything that involves more than one node.
"""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.dims.logic import positive_factors
from tracer.facts.scope import Scope
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref

FRAME = "frame_name"  # the attribute that the `enter` nodes of one loop share


def enter(op: Lowering) -> Ref:
    """Brings a value into a loop."""
    op.ignore(*op.node.attributes)
    return op.input(0)


def leave(op: Lowering) -> Ref:
    """Takes a value out of a loop that has ended."""
    return op.input(0)


def loop_test(op: Lowering) -> Ref:
    """Marks the condition under which a loop goes on."""
    return op.input(0)


def fork(op: Lowering) -> list[Ref]:
    """Sends its first operand to the output that its second one picks. The others are dead."""
    data, _ = op.inputs(2)
    op.ignore(*op.node.attributes)
    return [op.emit(Copy(), data) for _ in op.node.outputs]


def merge(op: Lowering) -> list[Ref]:
    """Gives its one live operand and that operand's index. The engine handles several live ones."""
    return [op.inputs()[0], op.literal(0, "int32")]


def require(scope: Scope, condition: Dim | None) -> None:
    """Records a condition on sizes that the model asserts, as a requirement."""
    for test in positive_factors(1 if condition is None else condition):
        scope.at_most(1, test.args[0])
