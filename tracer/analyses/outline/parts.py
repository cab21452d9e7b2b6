"""The graph of blocks while the outline is built, and how several of them are joined into one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

from msgspec import Struct

from tracer.analyses.outline.block import NO_TRAITS, Block, Traits
from tracer.steps.record import Visit

Places: TypeAlias = list[int]  # indices of a level's parts, in order

# The roles that make a model what it is. All else is arithmetic between them.
LAYERS = frozenset({"conv", "dense", "lookup", "recurrent", "experts", "attention", "mlp"})


class BlockPart(Block, eq=False):
    """A block that is still being built, with what the stages need to know of it."""

    role: str = ""  # finer than its kind: an "op" may be a "move" or a "product"
    signature: int = 0  # equal for parts that fold together
    anchor: Visit | None = None  # the op whose names it takes
    has_layer: bool = False  # it is a layer, or holds one
    needs: Sequence[Visit] = ()  # the auxiliary ops that its op reads
    weights: Hashable = None  # identifies the kernel or the matrix of a layer that is one op

    __repr__ = object.__repr__


def weights_in(parts: Iterable[BlockPart]) -> frozenset[Hashable]:
    """The weights of all the layers in some parts. Two calls of one module have the same."""
    inner = (one for part in parts if part.has_layer for one in part.walk())
    return frozenset([one.weights for one in inner if isinstance(one, BlockPart) and one.weights])


class Signatures(dict[Hashable, int]):
    """Gives each distinct key a small number, so that parts are cheap to compare."""

    def __missing__(self, key: Hashable) -> int:
        number = self[key] = len(self) + 1
        return number

    def layer(
        self, kind: str, members: Sequence[BlockPart], anchor: BlockPart, traits: Traits = NO_TRAITS
    ) -> BlockPart:
        """Joins parts into one layer. Its signature ignores their order and their reshapes."""
        signatures = sorted([one.signature for one in members if one.role != "move"])
        signature = self[kind, *traits.items(), *signatures]
        role = anchor.role if kind == "ops" else kind
        has_layer = kind in LAYERS or anchor.has_layer
        return BlockPart(
            kind, members, None, traits, "", None, 0, 0, role, signature, anchor.anchor, has_layer
        )

    def holder(self, kind: str, level: Level, traits: Traits = NO_TRAITS) -> BlockPart:
        """Joins all the parts of a level into one. Its signature includes their edges."""
        wiring = [frozenset([max(one, -1) for one in some]) for some in level.sources]
        signature = self[kind, *[one.signature for one in level.parts], *wiring]
        has_layer = any(one.has_layer for one in level.parts)
        return BlockPart(
            kind, level.parts, None, traits, role=kind, signature=signature, has_layer=has_layer
        )


class Level(Struct, eq=False, dict=True):
    """A graph of parts, listed in running order."""

    parts: list[BlockPart]
    sources: list[list[int]]  # the parts whose data each reads; negative for tensors from outside
    after: dict[int, list[int]]  # what else must run first, as where only a shape is read

    __repr__ = object.__repr__

    @cached_property
    def users(self) -> list[list[int]]:
        users: list[list[int]] = [[] for _ in self.parts]
        for place, sources in enumerate(self.sources):
            for source in sources:
                if source >= 0:
                    users[source].append(place)
        return users

    def within(self, run: Places) -> Level:
        """The level of only these parts. Their other sources become tensors from outside."""
        places, count = {old: new for new, old in enumerate(run)}, len(self.parts)
        sources = [
            [places.get(one, one - count - 1 if one < 0 else -1 - one) for one in self.sources[old]]
            for old in run
        ]
        after = {
            places[old]: [places[one] for one in self.after[old] if one in places]
            for old in run
            if old in self.after
        }
        return Level([self.parts[old] for old in run], sources, after)

    def calls(self, run: Places) -> list[Places]:
        """Splits a module's parts into its calls: unconnected pieces that have the same weights."""
        inside, pieces = {*run}, []
        for start in run:
            if start in inside:
                inside.remove(start)
                piece = [start]
                for place in piece:
                    near = inside.intersection((*self.sources[place], *self.users[place]))
                    inside -= near
                    piece += near
                pieces.append(sorted(piece))
        if len(pieces) == 1:
            return pieces
        weights = {weights_in([self.parts[one] for one in piece]) for piece in pieces}
        return pieces if len(weights) == 1 and all(weights) else [run]

    def merged(self, runs: Sequence[Places], parts: list[BlockPart]) -> Level:
        """The level with one of `parts` in the place of each group."""
        return Level(parts, *self._edges(runs))

    def joined(self, leaders: Sequence[int], make: Callable[[int, Places], BlockPart]) -> Level:
        """The level with the parts of each leader joined. A group that cannot run is split."""
        groups: defaultdict[int, Places] = defaultdict(list)
        for place, leader in enumerate(leaders):
            groups[leader].append(place)
        runs = sorted(groups.values(), key=lambda run: run[-1])
        level = self.merged(runs, [])
        if not level._runs_forward():
            split = self.runs(runs)
            runs = [one for run in split for one in _split_if_leaderless(run, leaders[run[0]])]
            level = self.merged(runs, [])
        level.parts = [
            make(leaders[run[0]], run) if len(run) > 1 else self.parts[run[0]] for run in runs
        ]
        return level

    def runs(self, groups: Sequence[Places], first: Iterable[int] = ()) -> list[Places]:
        """Sorts groups of parts into running order, with each branch in one piece.

        The order comes from the edges and not from the file, so like layers get the same order. A
        group that another both feeds and reads is split. The groups in `first` go as early as they
        can.
        """
        needs = self._needs(groups)
        order = _post_order(needs, first)
        ranks = {group: rank for rank, group in enumerate(order)}
        if any(ranks[one] > ranks[group] for group, some in enumerate(needs) for one in some):
            groups = self._split(groups, _cycles(needs, order))
            order = _post_order(self._needs(groups), ())
        return [groups[group] for group in order]

    def _edges(self, runs: Sequence[Places]) -> tuple[list[list[int]], dict[int, list[int]]]:
        owner = [0] * len(self.parts)
        for new, run in enumerate(runs):
            for old in run:
                owner[old] = new
        sources, given = [], self.sources
        for new, run in enumerate(runs):
            found: dict[int, None] = {}
            for old in run:
                for one in given[old]:
                    found[owner[one] if one >= 0 else one] = None
            found.pop(new, None)
            sources.append([*found])
        after: dict[int, list[int]] = {}
        for old, some in self.after.items():
            for one in some:
                if owner[one] != owner[old]:
                    after.setdefault(owner[old], []).append(owner[one])
        return sources, after

    def _runs_forward(self) -> bool:
        edges = (*enumerate(self.sources), *self.after.items())
        return all(max(some) < place for place, some in edges if some)

    def _needs(self, groups: Sequence[Places]) -> list[list[int]]:
        """What each group waits for, the one furthest from the inputs first."""
        depths: list[int] = []
        for some in self.sources:
            depths.append(1 + max([depths[one] for one in some if one >= 0], default=0))
        deepest = [-max([depths[one] for one in run]) for run in groups]
        sources, after = self._edges(groups)
        return [
            sorted([one for one in some if one >= 0], key=deepest.__getitem__)
            + after.get(place, [])
            for place, some in enumerate(sources)
        ]

    def _split(self, groups: Sequence[Places], cycles: dict[int, int]) -> list[Places]:
        """Splits the groups that form a cycle.

        The groups are ranked by their middle part. Each edge that goes against that ranking starts
        a new piece.
        """
        owner = {place: group for group, run in enumerate(groups) for place in run}
        ranks = [run[len(run) // 2] for run in groups]
        rounds: list[int] = []
        pieces: defaultdict[tuple[int, int], Places] = defaultdict(list)
        for place, some in enumerate(self.sources):
            group = owner[place]
            earlier = [
                rounds[one] + (ranks[owner[one]] > ranks[group])
                for one in (*some, *self.after.get(place, ()))
                if one >= 0 and cycles[owner[one]] == cycles[group]
            ]
            rounds.append(max(earlier, default=0))
            pieces[group, rounds[-1]].append(place)
        return sorted(pieces.values(), key=lambda run: run[-1])


def _split_if_leaderless(run: Places, leader: int) -> list[Places]:
    """The group if it still has its leader; otherwise each of its parts alone."""
    return [run] if leader in run else [[place] for place in run]


def _post_order(needs: Sequence[Sequence[int]], first: Iterable[int]) -> list[int]:
    """The groups, each after those that it needs."""
    needed = {one for some in needs for one in some}
    ends = [group for group in range(len(needs)) if group not in needed]
    order, entered = [], set()
    for end in (*first, *ends, *reversed(range(len(needs)))):
        if end in entered:
            continue
        entered.add(end)
        stack = [(end, iter(needs[end]))]
        while stack:
            for one in stack[-1][1]:
                if one not in entered:
                    entered.add(one)
                    stack.append((one, iter(needs[one])))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def _cycles(needs: Sequence[Sequence[int]], order: Sequence[int]) -> dict[int, int]:
    """The strongly connected component of each group, by Kosaraju's method."""
    users: list[list[int]] = [[] for _ in needs]
    for group, some in enumerate(needs):
        for one in some:
            users[one].append(group)
    cycles: dict[int, int] = {}
    for start in reversed(order):
        pending = [start]
        for group in pending:
            if group not in cycles:
                cycles[group] = start
                pending += users[group]
    return cycles
