"""Meanings on lists of tensors: ONNX sequences, TensorLists and TensorArrays.

A list's fact has its Items in `held`, and these rules leave its dtype and shape unchanged. A list's
value is a tuple of arrays, with None where nothing has been written.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer import dims
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES, common_item
from tracer.facts.scope import Scope, Unknowable
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import Concat, with_size

MOST_ITEMS = 256  # of a longer list, only what all items have in common is kept


def items_of(scope: Scope, fact: Fact) -> Items:
    """The Items of a list. If nothing is known of the list, their count and shape are unknown."""
    if isinstance(fact.held, Items):
        return fact.held
    cause = scope.lost(fact) if fact.cause or not scope.origin else scope.origin
    return Items(scope.unknown(cause), Fact(None, None, None, cause))


def items_from(scope: Scope, each: Sequence[Fact], element: Fact | None = None) -> Items:
    """Items made from each item's fact. `element` describes the items of an empty list."""
    common = None
    for item in each:
        common = common_item(common, item, scope.cause(CauseKind.JOIN))
    return Items(len(each), common or element, tuple(each) if len(each) <= MOST_ITEMS else None)


def any_item(scope: Scope, items: Items) -> Fact:
    """The fact of an item whose index is not known."""
    if items.element is None:
        raise Unknowable(scope.cause(CauseKind.UNSTATED, "nothing was written to the list"))
    differs = scope.cause(CauseKind.JOIN)
    return items.element.mapped(lambda dim: scope.unknown(differs) if dim == VARIES else dim)


def written(items: Sequence[Array | None]) -> list[Array]:
    """The items, all of which must have been written."""
    found = [item for item in items if item is not None]
    if len(found) < len(items):
        raise ValueError("an item of the list was never written")
    return found


def item_at(items: Sequence[Array | None], index: Array | None = None) -> Array:
    return written([items[-1 if index is None else index.item()]])[0]


def _with_items(old: Fact, items: Items) -> Fact:
    return Fact(old.dtype, old.shape, None, None, items)


def _known_index(scope: Scope, index: Sequence[Fact], items: Items, default: int) -> int | None:
    """The optional index operand as a number, if both it and the individual items are known."""
    place = scope.sizes(index[0], 1, "index")[0] if index else default
    return place if isinstance(place, int) and items.each is not None else None


class MakeList(Meaning):
    """Makes a list of its operands."""

    dtype: str = "sequence"

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        shape = None if self.dtype == "sequence" else ()
        return Fact(self.dtype, shape, None, None, items_from(scope, operands))

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        return operands


class ListLength(Meaning):
    """The number of items in a list."""

    dtype: str = "int64"

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(self.dtype, (), (items_of(scope, operands[0]).length,))

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        return len(operands[0])


class ListGet(Meaning):
    """Reads one item. Operands: a list and an index, by default the last."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        items = items_of(scope, operands[0])
        place = _known_index(scope, operands[1:], items, -1)
        if place is None or items.each is None:
            return any_item(scope, items)
        if scope.at_most(max(place + 1, -place), items.length, "out-of-range", what="index"):
            return items.each[place]
        return Fact(None, None, None, scope.cause(CauseKind.ERROR))

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        return item_at(*operands)


class ListPut(Meaning):
    """Inserts or replaces one item. Operands: a list, an item and an index, by default the end."""

    replaces: bool = False  # if not, the item is inserted

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        old, item, *index = operands
        items = items_of(scope, old)
        each = list(items.each or ())
        place = _known_index(scope, index, items, len(each))
        if place is not None and -len(each) <= place <= len(each) - self.replaces:
            if self.replaces:
                each[place] = item
            else:
                each.insert(place, item)
            return _with_items(old, items_from(scope, each))
        element = common_item(items.element, item, scope.cause(CauseKind.JOIN))
        return _with_items(old, Items(items.length + (0 if self.replaces else 1), element))

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        items, item, *index = operands
        place = index[0].item() if index else len(items)
        if self.replaces:
            place = range(len(items))[place]
        return (*items[:place], item, *items[place + self.replaces :])


class ListErase(Meaning):
    """Removes one item. Operands: a list and an index, by default the last."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        items = items_of(scope, operands[0])
        each = list(items.each or ())
        place = _known_index(scope, operands[1:], items, -1)
        if place is not None and -len(each) <= place < len(each):
            del each[place]
            return _with_items(operands[0], items_from(scope, each, items.element))
        return _with_items(
            operands[0], Items(scope.count(items.length - 1, "length"), items.element)
        )

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        items, *index = operands
        place = range(len(items))[index[0].item() if index else -1]
        return items[:place] + items[place + 1 :]


class ListJoin(Meaning):
    """Joins all items into one tensor: stacks them on a new axis, or concatenates them."""

    axis: int = 0
    stacks: bool = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        items = items_of(scope, operands[0])
        if items.each and not self.stacks:
            return Concat(self.axis).infer(scope, *items.each)
        item = any_item(scope, items)
        if item.shape is None:
            return item
        shape = item.shape
        for other in items.each or ():
            shape = scope.same_shape(shape, scope.shape(other, len(shape)), "items")
        axis = scope.axis(self.axis, len(shape) + self.stacks)
        if self.stacks:
            return Fact(item.dtype, (*shape[:axis], items.length, *shape[axis:]))
        total: Dim = items.length * shape[axis]
        if items.element and items.element.shape and items.element.shape[axis] == VARIES:
            total = scope.unknown(dims.Cause(CauseKind.JOIN))
        return Fact(item.dtype, with_size(shape, axis, total))

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        import numpy as np

        return (np.stack if self.stacks else np.concatenate)(written(operands[0]), self.axis)


class Unstack(Meaning):
    """A list of a tensor's slices along one axis, without that axis."""

    axis: int = 0
    dtype: str = "sequence"

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        if data.shape is None:
            items = Items(scope.unknown(scope.lost(data)), data)
        else:
            shape = list(data.shape)
            length = shape.pop(scope.axis(self.axis, len(shape)))
            items = Items(length, Fact(data.dtype, tuple(shape)))
        return Fact(self.dtype, None if self.dtype == "sequence" else (), None, None, items)

    def compute(self, result: Fact, /, *operands: Any) -> Any:
        import numpy as np

        return tuple(map(np.asarray, np.moveaxis(operands[0], self.axis, 0)))
