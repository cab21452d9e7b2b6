"""Branches, loops, lists and states, and a classifier's last op."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import Arguments, rule
from tracer.dims import CauseKind
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import common_item
from tracer.ir.graph import Graph
from tracer.meanings.creation import Fill
from tracer.meanings.lists import ListLength, any_item, items_of
from tracer.meanings.shape_only import Stated
from tracer.meanings.state import ReadState, WriteState
from tracer.steps.record import Ref


def _blocks(op: Lowering, *counts: int) -> list[Graph]:
    """The op's blocks. `counts` is how many results each must have."""
    blocks: list[Graph] = op.attr("blocks")
    if (found := tuple([len(block.outputs) for block in blocks])) != counts:
        op.invalid(f"its blocks give {list(found)} results, and it needs {list(counts)}")
    return blocks


@rule("cond")
def branch(op: Lowering, given: Arguments) -> list[Ref]:
    control, count = op.control, len(op.node.outputs)
    then, otherwise = _blocks(op, count, count)
    return control.branch(
        given["pred"], lambda: control.call(then, ()), lambda: control.call(otherwise, ())
    )


@rule("while_loop")
def loop(op: Lowering, given: Arguments) -> list[Ref]:
    control, entry = op.control, given.each("loop_vars")
    test, body = _blocks(op, 1, len(entry))
    return control.loop(
        entry,
        lambda _, carried: control.call(body, carried),
        test=lambda carried: control.call(test, carried)[0],
    )


@rule("make_list")
def make_list(op: Lowering, given: Arguments) -> list[Ref]:
    """If elem_shape has a symbol's name in it, the shape is left to the items that are written."""
    op.ignore("dynamic_length")
    length, parts = given.get("init_length"), given.get("elem_shape") and given.each("elem_shape")
    dtype, element = given.dtype("dtype", "fp32"), None
    if all(part.fact.dtype != "string" for part in parts or ()):
        element = Fact(dtype, tuple([size for part in parts or () for size in op.sizes(part)]))
    items = Items(op.scope.count(op.sizes(length, 1)[0], "length") if length else 1, element)
    return op.stated(Fact("sequence", None, held=items))


@rule("list_length")
def list_length(op: Lowering, given: Arguments) -> Ref:
    return op.emit(ListLength("int32"), given["ls"])


@rule("list_write", "list_scatter")
def list_write(op: Lowering, given: Arguments) -> list[Ref]:
    """A list grows to hold what is written past its end."""
    items, value = items_of(op.scope, op.fact(given["ls"])), op.fact(given["value"])
    if op.name == "list_write":
        places = op.sizes(given["index"], 1)
    else:
        indices = given["indices"]
        value = Fact(value.dtype, value.shape and value.shape[1:], None, value.cause)
        places = op.sizes(indices) if indices.fact.contents else (op.scope.unknown(indices.origin),)
    length = items.length
    for place in places:
        length = dims.maximum(length, place + 1)
    element = common_item(items.element, value, op.scope.cause(CauseKind.JOIN))
    return op.stated(Fact("sequence", None, held=Items(length, element)))


@rule("list_read", "list_gather")
def list_read(op: Lowering, given: Arguments) -> list[Ref]:
    op.ignore("index")
    item = any_item(op.scope, items_of(op.scope, op.fact(given["ls"])))
    if op.name == "list_gather" and item.shape is not None:
        item = Fact(item.dtype, op.shape(given["indices"], 1) + item.shape)
    return op.stated(item)


@rule("read_state")
def read_state(op: Lowering, given: Arguments) -> Ref:
    """A state is a model input, shown as the tensor that it holds. Its initial value is 0."""
    state = op.fact(given["input"])
    held, operands = Fact(state.dtype, state.shape, None, state.cause), [given["input"]]
    if held.size is not None:
        operands.append(op.emit(Fill(), op.literal(held.sizes), op.literal(0, held.dtype)))
    return op.emit(ReadState(held), *operands)


def _write(op: Lowering, state: Ref, value: Ref) -> Fact:
    shape = op.scope.same_shape(op.shape(state), op.shape(value), "state and its update")
    op.emit_all(WriteState(), state, value)
    return Fact(value.fact.dtype, shape)


@rule("write_state")
def write_state(op: Lowering, given: Arguments) -> None:
    _write(op, given["input"], given["data"])


@rule("coreml_update_state")
def update_state(op: Lowering, given: Arguments) -> Ref:
    """Saved files have a write_state and a read_state in the place of this op."""
    return op.emit(ReadState(_write(op, given["state"], given["value"])), given["state"])


@rule("classify")
def classify(op: Lowering, given: Arguments) -> list[Ref]:
    classes, scores = given["classes"].fact, op.fact(given["probabilities"])
    if scores.size is not None and classes.size is not None:
        op.scope.equal(scores.size, classes.size, what="probabilities and class labels")
    facts = Fact(classes.dtype, ()), Fact("map", None, held=(Fact("float64", ()),))
    return op.emit_all(Stated("classify", facts, shows_operands=True), *op.inputs())
