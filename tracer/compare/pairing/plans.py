"""Decides which input of AFTER stands for which input of BEFORE, and in what layout."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice, permutations
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracer import dims
from tracer.compare.pairing import ports
from tracer.compare.pairing.input_use import InputUse
from tracer.compare.pairing.ports import Axes, Pairing, PairingRule, PortPairer
from tracer.compare.steps.variables import beam_inputs, read_order, variables, with_variables
from tracer.engine.naming import all_names, all_values
from tracer.engine.record import Options, Trace
from tracer.engine.run import refuse_unused_rules, run
from tracer.facts.fact import Fact, Shape
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Model
from tracer.steps.record import Ref

_MOST_GUESSED = 3  # every order is tried for up to this many inputs that nothing tells apart
_MOST_KEPT = 4  # traces: those made to pair inputs by their use serve the comparison too


class PairingPlan(Struct):
    """One way to pair the inputs. An input is given by its index among its model's inputs."""

    pairs: list[Pairing]
    axes: dict[int, Axes]  # by the input's index in BEFORE

    def both(self) -> Iterator[tuple[int, int]]:
        """The index in BEFORE and the index in AFTER of each input that both models have."""
        return ((i, j) for i, j, _ in self.pairs if i is not None and j is not None)

    @property
    def lone(self) -> tuple[set[int], set[int]]:
        """The indices of the inputs that only BEFORE has, and of those that only AFTER has."""
        ours = {i for i, j, _ in self.pairs if i is not None and j is None}
        return ours, {j for i, j, _ in self.pairs if i is None and j is not None}


class Interfaces:
    """The inputs and outputs of both models, as the files and the user state them."""

    def __init__(self, before: Model, after: Model, options: Options) -> None:
        ours, theirs = _options_for_each(before, after, options)
        self.traces = with_variables(run(before, ours)), with_variables(run(after, theirs))
        refuse_unused_rules(*[trace.unused_rules() for trace in self.traces])
        # The indices of the inputs that were added to stand for the model's variables.
        self.kept = [
            {one.place for one in variables(trace) if not one.state.is_argument}
            for trace in self.traces
        ]
        self.values = [[ref.native for ref in trace.main.inputs] for trace in self.traces]
        self.inputs = [_facts(trace, trace.main.inputs) for trace in self.traces]
        self.outputs = [
            _facts(trace, [*trace.main.outputs, *[one.left for one in variables(trace)]])
            for trace in self.traces
        ]
        is_fixed = all(fact.size is not None for fact in self.inputs[0])
        self.is_user_sized = is_fixed and bool(options.inputs or options.dims)
        self._retraced: dict[Hashable, Trace] = {}

    def with_shapes(self, side: int, shapes: Mapping[int, Shape]) -> Trace:
        """One model's trace with new shapes for the inputs at some indices."""
        trace, key = self.traces[side], (side, *shapes.items())
        given = {trace.main.inputs[place]: shape for place, shape in shapes.items()}
        if all(ref.fact.shape == shape for ref, shape in given.items()):
            return trace
        if key in self._retraced:
            return self._retraced[key]
        inputs: Any = {
            ref.native.id: [*map(dims.spell, shape)]
            for ref, shape in given.items()
            if ref.fact.shape != shape or ref.fact.size is None or ref in trace.changed
        }
        trace = run(trace.model, replace(trace.options, inputs=inputs, dims={}))
        if len(self._retraced) < _MOST_KEPT:
            self._retraced[key] = trace
        return trace

    def plans(
        self,
        mapping: Mapping[str, str],
        sized: Callable[[PairingPlan], Sequence[Trace]] | None = None,
    ) -> Iterator[PairingPlan]:
        """The likeliest plan first, and then the others that the files allow.

        `sized` traces both models at concrete sizes. That is needed to tell inputs apart by the
        weights of the layers that they feed.
        """
        pairings = self._pairings(mapping, sized or (lambda _: self.traces))
        first = self._plan(next(pairings))
        yield first
        if (transposed := self._with_state_transposed(first)).axes != first.axes:
            yield transposed
        seen = {(*first.both(),)}
        for plan in map(self._plan, pairings):
            if (key := (*plan.both(),)) not in seen:
                seen.add(key)
                yield plan
        if self.traces[0].model.format != self.traces[1].model.format:
            for to_last in (True, False):
                other = self._with_channels_moved(first, to_last)
                if other.axes != first.axes:
                    yield other

    def misfits(self, plan: PairingPlan, i: int, j: int) -> bool:
        """Whether the files give a pair of inputs fixed sizes that do not fit each other."""
        has_ranks = self._declared_shape(i) is not None and self.inputs[1][j].shape is not None
        return has_ranks and (0, plan.axes.get(i)) not in self._layouts(i, j)

    def _pairings(
        self, mapping: Mapping[str, str], sized: Callable[[PairingPlan], Sequence[Trace]]
    ) -> Iterator[list[Pairing]]:
        """Pairings, the likeliest first.

        A variable's name counts less than its use: no caller sees it.
        """
        names, shapes = ports.by_names(self.values), self._shape_rules()
        sure = PortPairer(*[range(len(values)) for values in self.values])
        sure.apply_rules(ports.by_mapping(self.values, mapping), *map(self._for_inputs, names))
        aside = [
            [at for at in beam_inputs(trace) if at in left]
            for trace, left in zip(self.traces, sure.left)
        ]
        for side, beams in enumerate(aside):
            for at in () if aside[1 - side] else beams:
                sure.set_aside(side, at)
        sure.apply_rules(*shapes)
        stated = sure.copy()
        stated.apply_rules(*names)
        pairs = self._paired_by_position(stated, shapes)
        if not all(sure.left) or max(map(len, sure.left)) == 1:
            yield pairs
            return
        usage = InputUse(sized(self._plan(pairs)))
        layers = PairingRule("use", lambda side, at: filter(None, [usage.layers[side][at]]))
        sure.apply_rules(layers._replace(fits=self._fits))
        used = sure.copy()
        # An input that nothing reads is the last to get a partner, by the order of use.
        used.pair_in_order(self._with_fixed_sizes(layers), *shapes, orders=usage.orders)
        by_use = self._paired_by_position(used, shapes)
        as_stated = {(i, j): basis for i, j, basis in pairs}
        yield [
            (i, j, as_stated.get((i, j), "use") if basis == "position" else basis)
            for i, j, basis in by_use
        ]
        yield pairs
        yield from self._other_orders(by_use)

    def _for_inputs(self, rule: PairingRule) -> PairingRule:
        """The same rule, but not for variables."""
        return rule._replace(
            keys=lambda side, at: () if at in self.kept[side] else rule.keys(side, at)
        )

    def _with_fixed_sizes(self, rule: PairingRule) -> PairingRule:
        """The same rule, for inputs that also agree in their kind of type and their fixed sizes."""

        def keys(side: int, at: int) -> list[Hashable]:
            fact = self.inputs[side][at]
            numbers = sorted(n for n in fact.shape or () if isinstance(n, int) and n > 1)
            return [(key, fact.dtype in FLOATS, *numbers) for key in rule.keys(side, at)]

        return rule._replace(keys=keys)

    def _shape_rules(self) -> list[PairingRule]:
        """Rules by type and shape, strictest first. Pairing an input with a variable comes last."""

        def kind(side: int, at: int) -> tuple[Hashable, ...]:
            fact = self.inputs[side][at]
            return (
                at in self.kept[side],
                fact.dtype in FLOATS,
                fact.dtype,
                ports.anonymous_shape(fact),
            )

        def rule(start: int, stop: int) -> PairingRule:
            fits = self._fits if stop < 4 else None
            return PairingRule("shape", lambda side, at: [kind(side, at)[start:stop]], fits)

        ours, theirs = (len(values) - len(kept) for values, kept in zip(self.values, self.kept))
        is_mixed = ours != theirs and any(self.kept)
        alike = [rule(0, 4), rule(0, 2), rule(0, 1)]
        return [rule(0, 4), rule(1, 4), rule(1, 2), rule(0, 0)] if is_mixed else alike

    def _fits(self, i: int, j: int) -> bool:
        return ports.fits(self.inputs[0][i], self.inputs[1][j])

    def _paired_by_position(
        self, pairer: PortPairer, shapes: Sequence[PairingRule]
    ) -> list[Pairing]:
        """Pairs the rest by position. Shapes need not fit if both models have as many left."""
        pairer.pair_in_order(*shapes, PairingRule("", lambda side, at: [at in self.kept[side]]))
        return pairer.pairs()

    def _other_orders(self, pairs: list[Pairing]) -> Iterator[list[Pairing]]:
        """The other ways to pair a few inputs that were paired only by their position."""
        guessed = {
            i: j for i, j, by in pairs if by == "position" and i is not None and j is not None
        }
        if len(guessed) > _MOST_GUESSED:
            return
        for order in islice(permutations(guessed.values()), 1, None):
            moved = dict(zip(guessed, order))
            if all(self._fits(i, j) for i, j in moved.items()):
                yield [(i, moved[i], "use") if i in moved else (i, j, by) for i, j, by in pairs]

    def _plan(self, pairs: list[Pairing]) -> PairingPlan:
        plan = PairingPlan(pairs, {})
        for i, j in plan.both():
            if found := self._layouts(i, j):
                plan.axes[i] = found[0][1]
        return plan

    def _with_state_transposed(self, plan: PairingPlan) -> PairingPlan:
        """The plan with transposed state, where equal sizes hide that one model keeps it so."""
        axes = dict(plan.axes)
        for i, j in plan.both():
            fitting = [order for misfits, order in self._layouts(i, j) if not misfits]
            if (i in self.kept[0] or j in self.kept[1]) and len(fitting) > 1:
                ours, theirs = map(read_order, self.traces, (i, j))
                transposed = tuple([old for _, old in sorted(zip(theirs, ours))])
                axes[i] = transposed if ours != theirs and transposed in fitting else axes[i]
        return PairingPlan(plan.pairs, axes)

    def _with_channels_moved(self, plan: PairingPlan, to_last: bool) -> PairingPlan:
        """The plan with the channels moved to the end or the front, where equal sizes hide that."""
        axes = dict(plan.axes)
        for i, j in plan.both():
            shape = self.inputs[1][j].shape or ()
            rank = len(shape)
            moved = (0, *range(2, rank), 1) if to_last else (0, rank - 1, *range(1, rank - 1))
            is_fixed = all(isinstance(size, int) for size in shape[1:])
            if rank > 2 and is_fixed and (0, moved) in self._layouts(i, j):
                axes[i] = moved
        return PairingPlan(plan.pairs, axes)

    def _layouts(self, i: int, j: int) -> list[tuple[int, Axes]]:
        return ports.layouts(self._declared_shape(i), self.inputs[1][j].shape)

    def _declared_shape(self, place: int) -> Shape | None:
        """BEFORE's shape of an input, without sizes that the user chose: those show no layout."""
        trace, shape = self.traces[0], self.inputs[0][place].shape
        declared = self.values[0][place].declared
        olds = (declared and declared.shape) or ()
        if trace.main.inputs[place] not in trace.changed or not shape or len(olds) != len(shape):
            return shape
        theirs = [size for fact in self.inputs[1] for size in fact.shape or ()]

        def stated(size: dims.Dim, old: Any) -> dims.Dim:
            if size == old or size in theirs:
                return size
            return old if isinstance(old, int) else ports.ANY

        return tuple(map(stated, shape, olds))


def _facts(trace: Trace, refs: Sequence[Ref]) -> list[Fact]:
    return [trace.knowledge.refresh(ref.fact) for ref in refs]


def _options_for_each(before: Model, after: Model, options: Options) -> tuple[Options, Options]:
    """The options for each model. Input sizes are for BEFORE.

    A constant or a result's shape is for whichever model has that name. A name that neither has
    goes to BEFORE, whose trace reports it.
    """
    given = {*options.constants, *options.shapes}
    ours, theirs = (_known_names(given, model) for model in (before, after))

    def with_names(names: set[str]) -> Options:
        constants = {name: one for name, one in options.constants.items() if name in names}
        shapes = {name: one for name, one in options.shapes.items() if name in names}
        return replace(options, constants=constants, shapes=shapes)

    return with_names(ours | (given - theirs)), replace(with_names(theirs), inputs={}, dims={})


def _known_names(names: set[str], model: Model) -> set[str]:
    values = all_values(model) if names else ()
    return names.intersection([name for value in values for name in all_names(value)])
