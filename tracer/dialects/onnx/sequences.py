"""Sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import truth

from tracer import dims
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.control import body_of
from tracer.dialects.onnx.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES
from tracer.meanings.lists import (
    MOST_ITEMS,
    ListErase,
    ListGet,
    ListJoin,
    ListLength,
    ListPut,
    MakeList,
    Unstack,
    any_item,
    item_at,
    items_of,
)
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Split, with_size
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref

_MOST_MAPPED = 16  # up to this many items, the body is traced and shown for each one


def _sequence(length: Dim, element: Fact) -> Fact:
    element = Fact(element.dtype, element.shape, None, element.cause)
    return Fact("sequence", None, held=Items(length, element))


@dialect.op("SequenceEmpty")
def empty(op: Lowering) -> Ref:
    op.ignore("dtype")
    return op.emit(MakeList())


@dialect.op("SequenceConstruct")
def construct(op: Lowering) -> Ref:
    return op.emit(MakeList(), *op.inputs())


@dialect.op("SequenceLength")
def length(op: Lowering) -> Ref:
    return op.emit(ListLength(), op.input(0))


@dialect.op("SequenceAt")
def at(op: Lowering) -> Ref:
    return op.emit(ListGet(), *op.inputs(2))


@dialect.op("SequenceInsert")
def insert(op: Lowering) -> Ref:
    return op.emit(ListPut(), *op.inputs(2), *filter(None, [op.optional(2)]))


@dialect.op("SequenceErase")
def erase(op: Lowering) -> Ref:
    return op.emit(ListErase(), *op.inputs())


@dialect.op("ConcatFromSequence")
def join(op: Lowering) -> Ref:
    return op.emit(ListJoin(op.attr("axis"), bool(op.attr("new_axis", 0))), op.input(0))


@dialect.op("SplitToSequence")
def split(op: Lowering) -> Ref:
    data, sizes, axis = op.input(0), op.optional(1), op.attr("axis", 0)
    # keepdims applies only when there are no sizes.
    if (not op.attr("keepdims", 1) and sizes is None) or data.fact.shape is None:
        return op.emit(Unstack(axis), data)
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape))
    part: Dim = VARIES
    if sizes is None or rank_of(sizes) == 0:
        chunk = op.sizes(sizes, 1)[0] if sizes else 1
        if not op.scope.at_most(1, chunk, "negative-size", what="part"):
            chunk = op.scope.unknown(op.scope.cause(dims.CauseKind.ERROR), 1)
        count = dims.ceil_div(shape[axis], op.scope.knowledge.resolve(chunk))
        if dims.exact_div(shape[axis], chunk) is not None:
            part = chunk
        elif isinstance(count, int) and 0 < count <= MOST_ITEMS:
            sizes = op.literal([*[chunk] * (count - 1), shape[axis] - chunk * (count - 1)])
    else:
        (count,) = op.shape(sizes, 1)
    if sizes and rank_of(sizes) == 1 and isinstance(count, int) and 0 < count <= MOST_ITEMS:
        return op.emit(MakeList(), *op.emit_all(Split(axis, count), data, sizes))
    items = _sequence(count, Fact(data.fact.dtype, with_size(shape, axis, part)))
    return op.stated(items, values=partial(_parts, axis))[0]


def _parts(axis: int, data: Array, sizes: Array | None = None) -> tuple[Array, ...]:
    import numpy as np

    if sizes is not None and sizes.ndim:
        if sizes.sum() != data.shape[axis]:
            raise ValueError("the parts do not add up")
        return tuple(np.split(data, sizes.cumsum(), axis)[:-1])
    starts = range(0, data.shape[axis], 1 if sizes is None else sizes.item())
    return tuple(np.split(data, starts, axis)[1:])


@dialect.op("SequenceMap")
def sequence_map(op: Lowering) -> list[Ref]:
    body, operands, scope = body_of(op, "body"), op.inputs(), op.scope
    mapped = {
        ref: items_of(scope, op.fact(ref))
        for ref in operands
        if ref is operands[0] or ref.fact.dtype == "sequence"
    }
    lengths = [items.length for items in mapped.values()]
    count = reduce(lambda a, b: scope.equal(a, b, what="sequence lengths"), lengths)

    def call(items: Sequence[Ref]) -> list[Ref]:
        taken = dict(zip(mapped, items))
        return op.control.call(body, [taken.get(ref, ref) for ref in operands])

    def items_at(index: int) -> list[Ref]:
        return [op.emit(ListGet(), ref, op.literal(index)) for ref in mapped]

    if count == 0:
        return [op.emit(MakeList()) for _ in body.outputs]
    are_listed = all(len(items.each or ()) == count for items in mapped.values())
    if are_listed and isinstance(count, int) and count <= _MOST_MAPPED:
        rows = [call(items_at(index)) for index in range(count)]
        return [op.emit(MakeList(), *results) for results in zip(*rows)]
    age = len(scope.knowledge.symbols)
    results = call(op.stated(*[any_item(scope, items) for items in mapped.values()], name="item"))

    def per_item(dim: Dim) -> Dim:
        return VARIES if scope.knowledge.is_newer(dim, age) else dim

    return [op.stated(_sequence(count, op.fact(ref).mapped(per_item)))[0] for ref in results]


@dialect.op("Optional")
def optional(op: Lowering) -> list[Ref]:
    op.ignore("type")
    held = tuple([op.fact(ref) for ref in op.operands if ref])
    return op.stated(Fact("optional", None, held=held), name="optional", values=_wrapped)


def _wrapped(*held: Array) -> tuple[Array, ...]:
    return held


@dialect.op("OptionalHasElement")
def has_element(op: Lowering) -> Ref:
    given = op.optional(0)
    if given is None or given.fact.held == ():
        return op.literal(0, "bool")
    # An optional's fact describes its value, but not whether it has one. That is certain only if it
    # comes straight from an Optional op.
    maker = given.step and given.step.meaning
    is_wrapped = isinstance(maker, Stated) and maker.name == "optional"
    if is_wrapped or given.fact.dtype not in ("optional", None):
        return op.literal(1, "bool")
    return op.stated(Fact("bool", ()), values=truth if given.fact.dtype else None)[0]


@dialect.op("OptionalGetElement")
def get_element(op: Lowering) -> Ref:
    given = op.input(0)
    held = op.fact(given).held
    if given.fact.dtype != "optional":
        return given
    if held == ():
        op.invalid("its optional is empty")
    return (
        op.stated(held[0], values=item_at)[0]
        if isinstance(held, tuple)
        else op.vague(given, None, None)
    )
