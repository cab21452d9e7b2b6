"""Pairs the outputs of two models, after the walk has matched the inner tensors.

What a run leaves in a variable counts as an output. Two such outputs are a pair if the reads of
their variables are.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

from tracer.analyses.feedback import feedback_pairs
from tracer.compare.arrays.arrangements import closest
from tracer.compare.checks.walk import PairWalk
from tracer.compare.pairing.ports import (
    Pairing,
    PairingRule,
    PortPairer,
    by_mapping,
    by_names,
    fits,
)
from tracer.compare.record import PortPair
from tracer.compare.steps.variables import FollowedVariable, is_unchanged
from tracer.engine.naming import value_name
from tracer.steps.record import Ref, Visit

_NEAR = 0.01  # on a sample of a probe; it only picks the pair that is then checked


class OutputPairs:
    """An output is given by its position in a flow's outputs: `i` in BEFORE, and `j` in AFTER."""

    def __init__(self, walk: PairWalk, inputs: Sequence[PortPair]) -> None:
        self._walk, self._flows, self._inputs = walk, walk.ledger.flows, inputs
        self._variables: list[dict[int, FollowedVariable]] = [
            dict(enumerate(flow.variables, len(flow.trace.main.outputs))) for flow in self._flows
        ]
        self._reads = [{port.positions[side]: port for port in inputs} for side in (0, 1)]
        self._values = [
            [*flow.trace.main.graph.outputs, *[one.left.native for one in flow.variables]]
            for flow in self._flows
        ]
        self._bound: dict[int, int] = {}

    def ports(self, mapping: Mapping[str, str]) -> list[PortPair]:
        """Pairs by the strongest evidence first: state, `mapping`, names, values, then shapes."""
        ladder = PortPairer(*[range(len(flow.outputs)) for flow in self._flows])
        self._bound = self._bindings()
        for i, j in self._bound.items():
            ladder.pair(i, j, "state")
        names = [by_mapping(self._values, mapping), *by_names(self._values)]
        ladder.apply_rules(*map(self._for_outputs, names))
        uses = [
            PairingRule("use", self._proof_keys, self._is_proved),
            PairingRule("use", self._match_keys),
            PairingRule("use", lambda side, at: [self._ref(side, at).fact.size], self.is_equal),
        ]
        support = self._walk.matcher.support
        likes = [
            PairingRule("use", lambda side, at: [support.get(self._ref(side, at))], self._fits),
            PairingRule("shape", lambda *_: [0], self._fits),
        ]
        ladder.apply_rules(*map(self._for_outputs, uses), *uses)
        ladder.pair_in_order(*map(self._for_outputs, uses), *uses)
        shared = self._shared_outputs(ladder, uses)
        ladder.apply_rules(*map(self._for_outputs, likes), *likes)
        anything = PairingRule("", lambda *_: [0])
        ladder.pair_in_order(*map(self._for_outputs, likes), *likes, self._for_outputs(anything))
        found = [
            self._port(*pair) for pair in (*ladder.pairs(), *shared) if self._counts(*pair[:2])
        ]
        taken = [{pair[side] for pair in shared} for side in (0, 1)]
        return [
            port
            for port in found
            if None not in port.positions or not any(map(set.__contains__, taken, port.positions))
        ]

    def read_of(self, port: PortPair) -> PortPair | None:
        """The input at which the next run finds an output that is state."""
        for side, at in enumerate(port.positions):
            if at in self._variables[side] and at is not None:
                return self._reads[side][self._variables[side][at].place]
        return None

    def name(self, port: PortPair) -> str:
        """The name of the variable: AFTER's, if it has one."""
        side = int(port.positions[1] in self._variables[1])
        return value_name(self._values[side][port.positions[side] or 0])

    def writers(self, port: PortPair) -> tuple[Visit | None, Visit | None]:
        found: list[Visit | None] = []
        for side, at in enumerate(port.positions):
            one = self._variables[side].get(-1 if at is None else at)
            steps = [*filter(None, [one.state.writer]), *one.state.readers] if one else []
            ref = (port.before, port.after)[side]
            found.append(steps[0].site if steps else ref.visit if ref else None)
        return found[0], found[1]

    def stored_instead(self, i: int, j: int) -> tuple[int, str] | None:
        """If AFTER stores the value of another variable here: BEFORE's output that has that value,
        and the name of AFTER's variable that it belongs in.
        """
        if self._is_proved(i, j):
            return None
        for key in (*self._proof_keys(1, j), *self._match_keys(1, j)):
            other = self._stores.get(key)
            if other is not None and other != i and not self.is_equal(i, j):
                return other, value_name(self._values[1][self._bound[other]])
        return None

    def is_equal(self, i: int, j: int) -> bool:
        tester, (old, new) = self._walk.tester, (self._ref(0, i), self._ref(1, j))
        ours, theirs = tester.before.value(old), tester.after.value(new)
        if ours is None or theirs is None or ours.size != theirs.size:
            link = tester.links.get(new)
            return link is not None and link.before is old
        return closest(ours, theirs)[0][0] < _NEAR

    def _bindings(self) -> dict[int, int]:
        """The outputs that paired inputs are fed from in the next run, where both are known."""
        stores = [{one.place: at for at, one in found.items()} for found in self._variables]
        kept = [{*places} for places in stores]
        pairs = [port.positions for port in self._inputs if port.before and port.after]
        for side, flow in enumerate(self._flows):
            explicit = [
                at
                for pair in pairs
                if pair[1 - side] in kept[1 - side]
                if (at := pair[side]) is not None and at not in stores[side]
            ]
            stores[side] = stores[side] | (feedback_pairs(flow.graph, explicit) if explicit else {})
        return {
            stores[0][i]: stores[1][j]
            for i, j in pairs
            if i in stores[0] and j in stores[1] and i is not None and j is not None
        }

    def _shared_outputs(self, ladder: PortPairer, uses: Sequence[PairingRule]) -> list[Pairing]:
        """One output may be both a result and the next state, as a recurrent cell's is."""
        found: list[Pairing] = []
        for side in (0, 1):
            stores = [at for at in ladder.left[side] if at in self._variables[side]]
            others = range(len(self._flows[1 - side].trace.main.outputs))
            again = PortPairer(others, stores) if side else PortPairer(stores, others)
            again.pair_in_order(*uses)
            for i, (j, _) in again.found.items():
                ladder.set_aside(side, (i, j)[side])
                found.append((i, j, "use"))
        return found

    def _for_outputs(self, rung: PairingRule) -> PairingRule:
        return rung._replace(
            keys=lambda side, at: () if at in self._variables[side] else rung.keys(side, at)
        )

    def _counts(self, *places: int | None) -> bool:
        """Whether a pair is worth listing.

        One side may change an argument in place, or keep state that never changes. Neither needs a
        partner.
        """
        if None not in places:
            return True
        side = int(places[0] is None)
        one = self._variables[side].get(places[side] or 0)
        graph = self._flows[side].trace.graph
        return one is None or not (one.state.is_argument or is_unchanged(graph, one.state))

    def _port(self, i: int | None, j: int | None, basis: str) -> PortPair:
        refs: list[Ref | None] = []
        flags = []
        for flow, found, at in zip(self._flows, self._variables, (i, j)):
            one = None if at is None else found.get(at)
            refs.append(one.left if one else None if at is None else flow.trace.main.outputs[at])
            flags.append(bool(one and not one.state.is_argument))
        return PortPair(refs[0], refs[1], None, basis, (i, j), is_state=(flags[0], flags[1]))

    def _ref(self, side: int, at: int) -> Ref:
        return self._flows[side].outputs[at]

    def _is_proved(self, i: int, j: int) -> bool:
        return self._walk.proved.match(self._ref(0, i), self._ref(1, j)) is not None

    def _proof_keys(self, side: int, at: int) -> list[Hashable]:
        root = self._walk.proved.root(self._ref(side, at))
        return [("proved", root)] if root else []

    def _match_keys(self, side: int, at: int) -> list[Hashable]:
        """The tensor of BEFORE that an output equals, apart from its layout."""
        root = self._flows[side].root(self._ref(side, at))
        match = self._walk.matcher.matches.get(root)
        return [self._flows[0].root(match.before)] if match else [] if side else [root]

    @cached_property
    def _stores(self) -> dict[Hashable, int]:
        keys = (self._proof_keys, self._match_keys)
        return {key: i for i in self._bound for find in keys for key in find(0, i)}

    def _fits(self, i: int, j: int) -> bool:
        return fits(self._ref(0, i).fact, self._ref(1, j).fact) and not self._is_inner(j)

    def _is_inner(self, j: int) -> bool:
        """Whether AFTER's output equals an inner tensor of BEFORE, and no output."""
        link = self._walk.tester.links.get(self._flows[1].root(self._ref(1, j)))
        return bool(link and not self._is_whole and link.before not in self._ends)

    @cached_property
    def _is_whole(self) -> bool:
        return all(op in self._walk.ledger.owner or op.is_move for op in self._flows[0].ops)

    @cached_property
    def _ends(self) -> set[Ref]:
        return {*map(self._flows[0].root, self._flows[0].outputs)}
