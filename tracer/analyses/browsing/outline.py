"""The ops as a tree that folds: name scopes, bodies and repeated blocks, in running order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tracer.analyses.browsing.repetition import repetitions
from tracer.analyses.browsing.wiring import Wiring, address
from tracer.ir.graph import Node
from tracer.steps.record import Visit

_DEEPEST_SCOPE = 10
_FEWEST_REPEATED = 6  # ops; fewer read better as they are
_SMALL = 40  # ops; a model of this size opens with its bodies unfolded

Kind: TypeAlias = Literal["scope", "op", "body", "repeat", "block"]


@dataclass(slots=True, eq=False)
class Group:
    kind: Kind
    label: str  # a scope's whole path, a body's name, or a block's number
    items: list[Item]
    size: int  # the ops in it
    first: Visit  # for an op with bodies, that op
    last: Visit
    is_open: bool = True


Item: TypeAlias = Visit | Group


def path_of(node: Node) -> str:
    """The name that has an op's scopes in it."""
    name = node.name
    if name.isdecimal() or name.startswith("%"):
        return node.origin.path or name
    return name


class Outline:
    def __init__(self, wiring: Wiring, finds_repeats: bool = True) -> None:
        self.groups: list[Group] = []
        self._parents: dict[Item, Group] = {}
        self._heads: dict[Visit, Group] = {}
        self._signatures: dict[object, int] = {}
        self._signs: dict[Item, int] = {}  # equal where op types and results' shapes are
        self._finds_repeats, self._places = finds_repeats, wiring.places
        inner = self._scoped(wiring.trace.main.visits)
        self.items: list[Item] = [*wiring.inputs, *inner, *wiring.outputs]
        total = len(wiring.visits)
        for group in self._heads.values():
            group.is_open = total <= _SMALL or 2 * group.size > total

    def rows(self) -> list[Item]:
        """What is in view: every item that no folded group hides."""
        rows: list[Item] = []
        stack = [iter(self.items)]
        while stack:
            for item in stack[-1]:
                rows.append(item)
                if type(item) is Group and item.is_open:
                    stack.append(iter(item.items))
                    break
            else:
                stack.pop()
        return rows

    def item_of(self, visit: Visit) -> Item:
        return self._heads.get(visit, visit)

    def ancestors(self, item: Item) -> Iterator[Group]:
        """The groups around an item, innermost first."""
        while parent := self._parents.get(item):
            yield parent
            item = parent

    def reveal(self, item: Item) -> bool:
        """Unfolds what hides an item, and says whether anything did."""
        folded = [group for group in self.ancestors(item) if not group.is_open]
        for group in folded:
            group.is_open = True
        return bool(folded)

    def holding(self, visits: Iterable[Visit]) -> set[Item]:
        """These ops' items, and every group that has one of them."""
        found: set[Item] = set()
        for visit in visits:
            item: Item | None = self.item_of(visit)
            while item is not None and item not in found:
                found.add(item)
                item = self._parents.get(item)
        return found

    def fold_like(self, other: Outline) -> None:
        """Takes over the folds of an outline of another trace of the same model."""
        states = {_identity(group): group.is_open for group in other.groups}
        for group in self.groups:
            group.is_open = states.get(_identity(group), group.is_open)

    def _scoped(self, visits: Sequence[Visit]) -> list[Item]:
        """Groups each run of ops in one scope. A scope that is left and entered again is two."""
        levels: list[list[Item]] = [[]]
        path: list[str] = []
        current = ""
        signatures, signs, places = self._signatures, self._signs, self._places
        for visit in visits:
            if visit not in places:  # a constant
                continue
            node = visit.node
            name = path_of(node)
            if (scope := name.rpartition("/")[0]) != current:
                parts = scope.split("/", _DEEPEST_SCOPE) if scope else []
                while path != parts[: len(path)]:
                    self._close(levels, path)
                for _ in range(len(parts) - len(path)):
                    levels.append([])
                path, current = parts, scope
            key = (node.op, *[ref.fact.shape for ref in visit.outputs if ref])
            signs[visit] = signatures.setdefault(key, len(signatures))
            levels[-1].append(self._with_bodies(visit) if visit.bodies else visit)
        while path:
            self._close(levels, path)
        return self._repeated(levels[0])

    def _close(self, levels: list[list[Item]], path: list[str]) -> None:
        items = levels.pop()
        if len(items) > 1 and (label := "/".join(path)):
            items = [self._group("scope", label, self._repeated(items))]
        levels[-1] += items
        path.pop()

    def _with_bodies(self, visit: Visit) -> Item:
        bodies = [(body.graph.name, self._scoped(body.visits)) for body in visit.bodies]
        if not any(items for _, items in bodies):
            return visit
        items = bodies[0][1]
        if len(bodies) > 1:
            items = [self._group("body", name, inner) for name, inner in bodies if inner]
        group = self._heads[visit] = self._group("op", "", items)
        group.first = group.last = visit
        group.size += 1
        key = (self._signs[group], self._signs[visit])
        self._signs[group] = self._signatures.setdefault(key, len(self._signatures))
        return group

    def _repeated(self, items: list[Item]) -> list[Item]:
        if not self._finds_repeats or _size(items) < _FEWEST_REPEATED:
            return items
        signs = [self._signs[item] for item in items]
        if len(set(signs)) == len(signs):
            return items
        folded: list[Item] = []
        done = 0
        for start, period, times in repetitions(signs):
            end = start + period * times
            blocks = items[start:end]
            if _size(blocks) < _FEWEST_REPEATED:
                continue
            if period > 1:
                blocks = [
                    self._group("block", str(number), items[at : at + period])
                    for number, at in enumerate(range(start, end, period), 1)
                ]
            repeat = self._group("repeat", "", blocks)
            repeat.is_open = False
            folded += [*items[done:start], repeat]
            done = end
        return folded + items[done:]

    def _group(self, kind: Kind, label: str, items: list[Item]) -> Group:
        key = tuple(map(self._signs.__getitem__, items))
        sign = self._signatures.setdefault(key, len(self._signatures))
        first, last = first_op(items[0]), last_op(items[-1])
        group = Group(kind, label, items, _size(items), first, last)
        self._signs[group] = sign
        self._parents.update(dict.fromkeys(items, group))
        self.groups.append(group)
        return group


def first_op(item: Item) -> Visit:
    return item.first if isinstance(item, Group) else item


def last_op(item: Item) -> Visit:
    return item.last if isinstance(item, Group) else item


def ops_in(item: Item) -> Iterator[Visit]:
    pending = [item]
    while pending:
        item = pending.pop()
        if isinstance(item, Visit):
            yield item
        else:
            if item.kind == "op":
                yield item.first
            pending += reversed(item.items)


def _size(items: Sequence[Item]) -> int:
    return sum([item.size if type(item) is Group else 1 for item in items])


def _identity(group: Group) -> object:
    return group.kind, group.label, address(group.first)
