"""TensorFlow 1's TensorArrays and stacks.

An array is changed in place, but each change makes a new "flow" scalar on which later readers
depend. So we keep the array's current items in the flow's fact. The handle's fact has only what is
true at all times.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state import item_values
from tracer.dialects.tensorflow.state import items as shared
from tracer.dialects.tensorflow.state.handles import new_handle, only_changes_state, unknown_member
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import CauseKind, Dim, Expr
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES
from tracer.meanings.lists import item_at, items_of
from tracer.meanings.shape_only import call_values
from tracer.steps.record import Ref


def _versions(name: str) -> list[str]:
    return [f"TensorArray{name}{version}" for version in ("", "V2", "V3")]


dialect.op(*_versions("Close"), "StackClose", "StackCloseV2")(only_changes_state)


def _flow(items: Items) -> Fact:
    return Fact("float32", (), None, None, items)


def _items(op: Lowering) -> Items:
    """The array's items, from the flow in the last operand. Before V3 the first flow is just 0."""
    flow, handle = op.fact(op.inputs()[-1]), op.fact(op.input(0))
    if isinstance(flow.held, Items):
        return flow.held
    items = items_of(op.scope, handle)
    element = items.element
    if element is None and not flow.is_concrete:  # the flow comes from an op that we do not follow
        element = unknown_member(op, op.inputs()[-1], None)
    return Items(op.scope.data_size("length") if items.length == VARIES else items.length, element)


def _on_flow(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapts a function of (items, other operands) to an op's (handle, other operands, flow)."""

    def values(*operands: Any) -> Any:
        if not operands or not isinstance(operands[-1], tuple):
            raise ValueError("the flow does not carry the items")
        return call_values(function, [operands[-1], *operands[1:-1]])

    return values


def _after_writing(
    op: Lowering, one: Fact, reach: Dim, values: Callable[..., Any] | None = None
) -> list[Ref]:
    """The new flow after items like `one` were written at indices below `reach`."""
    items, lasting = _items(op), op.fact(op.input(0)).held
    length = items.length
    if not isinstance(lasting, Items) or lasting.length == VARIES:
        length = dims.maximum(length, reach)
    elif isinstance(reach, int):
        op.scope.at_most(reach, length, "out-of-range", what="index")
    return op.stated(
        _flow(shared.written(op, items, one, length)), values=values and _on_flow(values)
    )


def _item(op: Lowering, items: Items) -> Fact:
    return shared.item(op, items, op.attr("dtype"), op.attr("element_shape", None))


@dialect.op(*_versions(""))
def tensor_array(op: Lowering) -> list[Ref]:
    length = op.scope.count(op.sizes(op.input(0), 1)[0], "length")
    items = shared.empty(length, op.attr("dtype"), op.attr("element_shape", None))
    lasting = Items(VARIES, items.element) if op.attr("dynamic_size", False) else items
    op.ignore("clear_after_read", "identical_element_shapes", "tensor_array_name")
    handle = new_handle(op, lasting, op.name.endswith("V3"))
    return op.stated(handle, _flow(items), values=lambda size: [(), item_values.resized((), size)])


@dialect.op(*_versions("Grad"), "TensorArrayGradWithShape")
def gradient_array(op: Lowering) -> list[Ref]:
    """Makes a second array whose items have the same shapes as the first's."""
    handle, flow = (op.fact(ref) for ref in op.inputs(2))
    items = flow.held if isinstance(flow.held, Items) else None
    if items and op.optional(2):
        items = Items(items.length, unknown_member(op, op.input(0), None))
    made = new_handle(op, items and Items(VARIES, items.element), handle.dtype == "resource")
    # It takes its size when it is made. That may be before the given flow, so the new flow has no
    # items.
    return op.stated(made, Fact("float32", ()))


@dialect.op(*_versions("Write"))
def write(op: Lowering) -> list[Ref]:
    _, index, value = op.inputs(3)
    return _after_writing(op, op.fact(value), op.sizes(index, 1)[0] + 1, item_values.with_item)


@dialect.op(*_versions("Scatter"))
def scatter(op: Lowering) -> list[Ref]:
    _, indices, value = op.inputs(3)
    if value.fact.shape:
        op.scope.equal(op.shape(value)[0], op.shape(indices, 1)[0], what="rows and indices")
    return _after_writing(
        op, shared.row(op, value), shared.needed_length(op, indices), item_values.with_rows
    )


@dialect.op("TensorArrayUnpack")
def unpack(op: Lowering) -> list[Ref]:
    value = op.input(1)
    return _after_writing(op, shared.row(op, value), op.shape(value)[0])


@dialect.op(*_versions("Split"))
def split(op: Lowering) -> list[Ref]:
    _, value, lengths = op.inputs(3)
    values = _on_flow(lambda _, whole, sizes: item_values.pieces(whole, sizes))
    return op.stated(_flow(shared.pieces(op, value, lengths)), values=values)


@dialect.op(*_versions("Read"))
def read(op: Lowering) -> list[Ref]:
    items, place = _items(op), op.sizes(op.input(1), 1)[0]
    one = _item(op, items)
    if isinstance(place, int):
        fits = op.scope.at_most(place + 1, items.length, "out-of-range", what="index")
        one = items.each[place] if fits and items.each and place >= 0 else one
    return op.stated(one, values=_on_flow(item_at))


@dialect.op(*_versions("Gather"))
def gather(op: Lowering) -> list[Ref]:
    (count,) = op.shape(op.input(1), 1)
    made = shared.stacked(count, _item(op, _items(op)))
    return op.stated(made, values=_on_flow(item_values.gathered))


@dialect.op("TensorArrayPack")
def pack(op: Lowering) -> list[Ref]:
    items = _items(op)
    return op.stated(shared.stacked(items.length, _item(op, items)))


@dialect.op(*_versions("Concat"))
def concat(op: Lowering) -> list[Ref]:
    items, rest = _items(op), op.attr("element_shape_except0", None)
    one = shared.item(op, items, op.attr("dtype"), None if rest is None else [None, *rest])
    return op.stated(
        *shared.concatenated(op, items, one), values=_on_flow(item_values.concatenated)
    )


@dialect.op(*_versions("Size"))
def size(op: Lowering) -> list[Ref]:
    return op.stated(Fact("int32", (), (_items(op).length,)), values=_on_flow(len))


@dialect.op("Stack", "StackV2")
def stack(op: Lowering) -> list[Ref]:
    return op.stated(new_handle(op, None, op.name == "StackV2"))


@dialect.op("StackPush", "StackPushV2")
def push(op: Lowering) -> Ref:
    op.ignore("swap_memory")
    return op.input(1)


@dialect.op("StackPop", "StackPopV2")
def pop(op: Lowering) -> list[Ref]:
    dtype, pushed = op.attr("elem_type"), op.attr("_pushed", None)
    if pushed is None:
        cause = op.scope.cause(
            CauseKind.UNTRACKED, "no edge leads from a stack's pushes to its pops"
        )
        return op.stated(Fact(dtype, None, None, cause))

    def lasting(dim: Expr) -> Dim:
        """Keeps a size only if it depends on the model's inputs alone, and so never changes."""
        if all(one.cause.kind is CauseKind.INPUT for one in dims.symbols(dim)):
            return dim
        cause = dims.unknown_cause(dim) or op.scope.cause(CauseKind.JOIN)
        return op.scope.unknown(cause, min(dims.least(dim), 0))

    return op.stated(op.fact(op.control.ref(pushed)).mapped(lasting))
