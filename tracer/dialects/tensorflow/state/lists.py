"""TensorLists, and the other values that live in a variant: optionals and maps."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state import item_values
from tracer.dialects.tensorflow.state import items as shared
from tracer.dialects.tensorflow.state.handles import instance, templates, unknown_member
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import CauseKind, Expr
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import common_item
from tracer.meanings.lists import (
    ListErase,
    ListGet,
    ListLength,
    ListPut,
    Unstack,
    item_at,
    items_of,
)
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

dialect.shaped("OptionalHasValue TensorMapHasKey", "* -> ()", "bool", random=True)
dialect.shaped("TensorMapSize", "* -> ()", "int32", random=True)


def _hint(op: Lowering, index: int) -> shared.Hint:
    """Reads an element_shape operand. -1 is an unknown size, and a scalar -1 an unknown rank."""
    op.ignore("element_dtype", "shape_type", "Tshape")
    ref = op.optional(index)
    fact = op.fact(ref) if ref else Fact(None, None)
    if not fact.shape or not fact.is_small:
        return None
    return [
        size if isinstance(size, int | Expr) and dims.least(size) >= 0 else None
        for size in fact.contents or [None] * (fact.size or 0)
    ]


def _items(op: Lowering, index: int = 0) -> Items:
    return items_of(op.scope, op.fact(op.input(index)))


def _list(items: Items) -> Fact:
    return Fact("variant", (), None, None, items)


def _item(op: Lowering, items: Items, hint: shared.Hint) -> Fact:
    return shared.item(op, items, op.attr("element_dtype", None), hint)


def _scattered(
    rows: Array, indices: Array, _: Array, length: Array | int = 0
) -> item_values.ItemArrays:
    return item_values.with_rows(item_values.resized((), max(int(length), 0)), indices, rows)


def _scattered_into(
    items: item_values.ItemArrays, rows: Array, indices: Array
) -> item_values.ItemArrays:
    return item_values.with_rows(items, indices, rows)


@dialect.op("EmptyTensorList")
def empty_list(op: Lowering) -> list[Ref]:
    items = shared.empty(0, op.attr("element_dtype"), _hint(op, 0))
    return op.stated(_list(Items(0, items.element, ())), values=lambda *_: ())


@dialect.op("TensorListReserve")
def reserve(op: Lowering) -> list[Ref]:
    length = op.scope.count(op.sizes(op.input(1), 1)[0], "length")
    items = shared.empty(length, op.attr("element_dtype"), _hint(op, 0))
    return op.stated(_list(items), values=lambda _, count: item_values.resized((), count))


@dialect.op("TensorListFromTensor")
def from_tensor(op: Lowering) -> Ref:
    tensor, hint = op.input(0), _hint(op, 1)
    if hint is not None and tensor.fact.shape is not None:
        for axis, (hinted, size) in enumerate(zip(hint, op.shape(tensor, len(hint) + 1)[1:]), 1):
            if hinted is not None:
                op.scope.equal(size, hinted, what="tensor and element shape", axis=axis)
    return op.emit(Unstack(0, "variant"), tensor)


@dialect.op("TensorListLength")
def length(op: Lowering) -> Ref:
    return op.emit(ListLength("int32"), op.input(0))


@dialect.op("TensorListElementShape")
def element_shape(op: Lowering) -> list[Ref]:
    # The op gives the shape that the list was made with, which may be vaguer than its items'.
    cause = op.scope.cause(CauseKind.UNTRACKED, "a list's stated element shape is not followed")
    return op.stated(Fact(op.attr("shape_type"), None, None, cause))


@dialect.op("TensorListGetItem")
def get_item(op: Lowering) -> Ref:
    handle, index = op.inputs(2)
    items, hint = _items(op), _hint(op, 2)
    place = op.sizes(index, 1)[0]
    if isinstance(place, int):
        op.scope.at_most(place + 1, items.length, "out-of-range", what="index")
        if items.each and place < len(items.each):
            return op.emit(ListGet(), handle, index)
    return op.stated(_item(op, items, hint), values=lambda held, at, *_: item_at(held, at))[0]


@dialect.op("TensorListSetItem")
def set_item(op: Lowering) -> Ref:
    handle, index, value = op.inputs(3)
    op.ignore("element_dtype")
    items, place = _items(op), op.sizes(index, 1)[0]
    if op.attr("resize_if_index_out_of_bounds", False):
        grown = dims.maximum(items.length, place + 1)
        made = _list(shared.written(op, items, op.fact(value), grown))
        return op.stated(made, values=item_values.with_item)[0]
    if isinstance(place, int):
        op.scope.at_most(place + 1, items.length, "out-of-range", what="index")
    return op.emit(ListPut(replaces=True), handle, value, index)


@dialect.op("TensorListPushBack")
def push_back(op: Lowering) -> Ref:
    op.ignore("element_dtype")
    return op.emit(ListPut(), *op.inputs(2))


@dialect.op("TensorListPushBackBatch")
def push_back_batch(op: Lowering) -> list[Ref]:
    op.ignore("element_dtype")
    return op.stated(Fact("variant", op.shape(op.input(0), 1)))


@dialect.op("TensorListPopBack")
def pop_back(op: Lowering) -> list[Ref]:
    handle, items, hint = op.input(0), _items(op), _hint(op, 1)
    last = op.emit(ListGet(), handle) if items.each else op.stated(_item(op, items, hint))[0]
    return [op.emit(ListErase(), handle), last]


@dialect.op("TensorListResize")
def resize(op: Lowering) -> list[Ref]:
    size = op.scope.count(op.sizes(op.input(1), 1)[0], "length")
    return op.stated(_list(Items(size, _items(op).element)), values=item_values.resized)


@dialect.op("TensorListStack")
def stack(op: Lowering) -> list[Ref]:
    items = _items(op)
    count, one = items.length, _item(op, items, _hint(op, 1))
    if (stated := op.attr("num_elements", -1)) >= 0:
        count = op.scope.equal(count, stated, what="list's length and num_elements")
    for other in items.each or ():
        if one.shape is None:
            one = other
        elif other.shape is not None:
            one = Fact(one.dtype, op.scope.same_shape(one.shape, other.shape, "items"))
    return op.stated(shared.stacked(count, one), values=item_values.stacked)


@dialect.op("TensorListGather")
def gather(op: Lowering) -> list[Ref]:
    (count,) = op.shape(op.input(1), 1)
    made = shared.stacked(count, _item(op, _items(op), _hint(op, 2)))
    return op.stated(made, values=item_values.gathered)


@dialect.op("TensorListConcat", "TensorListConcatV2")
def concat(op: Lowering) -> list[Ref]:
    items = _items(op)
    hint = _hint(op, 1) or op.attr("element_shape", None)
    one = _item(op, items, hint and [None, *hint[1:]])
    return op.stated(*shared.concatenated(op, items, one), values=item_values.concatenated)


@dialect.op("TensorListConcatLists")
def concat_lists(op: Lowering) -> list[Ref]:
    op.ignore("element_dtype")
    first, second = _items(op, 0), _items(op, 1)
    element = first.element
    if second.element:
        element = common_item(element, second.element, op.scope.cause(CauseKind.JOIN))
    held = Items(first.length + second.length, element)
    return op.stated(Fact("variant", op.shape(op.input(0)), None, None, held))


@dialect.op("TensorListSplit")
def split(op: Lowering) -> list[Ref]:
    tensor, _, lengths = op.inputs(3)
    op.ignore("element_dtype", "shape_type")
    made = _list(shared.pieces(op, tensor, lengths))
    return op.stated(made, values=lambda whole, _, sizes: item_values.pieces(whole, sizes))


@dialect.op("TensorListScatter", "TensorListScatterV2")
def scatter(op: Lowering) -> list[Ref]:
    tensor, indices = op.inputs(2)
    op.ignore("element_dtype", "shape_type")
    wanted = op.sizes(ref, 1)[0] if (ref := op.optional(3)) else -1
    size = (
        wanted
        if dims.least(wanted) >= 0
        else dims.maximum(wanted, shared.needed_length(op, indices))
    )
    return op.stated(_list(Items(size, shared.row(op, tensor))), values=_scattered)


@dialect.op("TensorListScatterIntoExistingList")
def scatter_into(op: Lowering) -> list[Ref]:
    _, tensor, indices = op.inputs(3)
    op.ignore("element_dtype")
    items = _items(op)
    size = dims.maximum(items.length, shared.needed_length(op, indices))
    made = _list(shared.written(op, items, shared.row(op, tensor), size))
    return op.stated(made, values=_scattered_into)


@dialect.op("OptionalFromValue", "OptionalNone")
def optional(op: Lowering) -> list[Ref]:
    op.ignore("Toutput_types")
    held = tuple([op.fact(ref) for ref in op.operands if ref])
    # An optional is held as a list of 0 or 1 items. Its value's fact then survives when a branch
    # joins it with an empty optional.
    value = Fact("tuple", None, None, None, held) if held else None
    return op.stated(_list(Items(len(held[:1]), value)))


@dialect.op("OptionalGetValue")
def optional_value(op: Lowering) -> list[Ref]:
    stated = templates(op, "output_types", "output_shapes")
    items = op.fact(op.input(0)).held
    held = items.element.held if isinstance(items, Items) and items.element else None
    facts = held if isinstance(held, tuple) and len(held) == len(stated) else stated
    return op.stated(*[instance(op, fact) for fact in facts])


@dialect.op("EmptyTensorMap", "TensorMapErase", "TensorMapInsert")
def changed_map(op: Lowering) -> list[Ref]:
    op.ignore("key_dtype", "value_dtype")
    items = _items(op) if op.operands else Items(0, None)
    size = op.scope.data_size("entries") if op.operands else 0
    if value := op.optional(2):
        items = shared.written(op, items, op.fact(value), size)
    return op.stated(_list(Items(size, items.element)))


@dialect.op("TensorMapLookup")
def map_lookup(op: Lowering) -> list[Ref]:
    op.ignore("key_dtype")
    return op.stated(shared.item(op, _items(op), op.attr("value_dtype"), None))


@dialect.op("TensorMapStackKeys")
def map_keys(op: Lowering) -> list[Ref]:
    return op.stated(unknown_member(op, op.input(0), op.attr("key_dtype")))
