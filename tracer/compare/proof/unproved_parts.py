"""Splits what a proof leaves into parts, so that tests at other sizes can be kept small.

A part is everything that feeds one pair of equal layers, back to the layers ahead of them. One more
part holds the rest of both models, up to their outputs. Each part knows the size thresholds in it,
and what a test of it costs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from tracer import dims
from tracer.compare.pairing.keys import hashable, meaning_key
from tracer.compare.proof.proving import Proof
from tracer.compare.sizes.size_thresholds import TABLE_KINDS, SizeThreshold, ThresholdFinder
from tracer.compare.sizes.space import SymbolSizes
from tracer.dims import Dim
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.views import View
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step

_MACS_PER_ELEMENT = 32  # a product does this many while another op makes one element


class _History(NamedTuple):
    """What is known of the steps that make a tensor, back to the last layers or proved results."""

    form: int  # the same number for tensors that steps of the same kinds make
    # Each threshold comes with whether its step is proved.
    thresholds: frozenset[tuple[SizeThreshold, bool]] = frozenset()
    depends_on_sizes: bool = False  # an unproved step may behave differently at other sizes
    is_activation: bool = False


class UnprovedPart(Struct, eq=False):
    """The unproved steps ahead of one pair of layers, or ahead of the outputs."""

    layer: Step | None  # AFTER's; None for the part that ends at the outputs
    ends: tuple[Sequence[Ref], Sequence[Ref]]
    form: Hashable
    thresholds: set[SizeThreshold]
    # The thresholds that only BEFORE has, and those that only AFTER has.
    lone: tuple[set[SizeThreshold], set[SizeThreshold]]
    depends_on_sizes: bool


class UnprovedParts:
    """The unproved parts of two models."""

    def __init__(self, proof: Proof) -> None:
        self._proof, self._numbering = proof, proof.rounds[-1]
        self._numbers: dict[Hashable, int] = {}
        self._histories: dict[Ref, _History] = {}
        self._layers: set[Step] = set()
        # For each model, the first step that has each threshold.
        self.steps: tuple[dict[SizeThreshold, Step], dict[SizeThreshold, Step]] = {}, {}
        self.firsts: set[Step] = set()  # the unproved steps that read only what is proved
        for side, unproved in enumerate(proof.unproved):
            self._add_histories(side, {*unproved})
        numbering = self._numbering
        assumed = [step for step in numbering.graphs[1].steps if step in numbering.assumed]
        pairs = [(numbering.steps[step], step) for step in assumed]
        self.parts = [self._part(theirs, ours.operands, theirs.operands) for ours, theirs in pairs]
        lone = self._layers - {*numbering.steps, *numbering.steps.values()}
        ours, theirs = (
            [*graph.outputs, *[r for s in graph.steps if s in lone for r in s.operands]]
            + [ref for step in graph.effects for ref in step.operands]
            for graph in numbering.graphs
        )
        self.parts.append(self._part(None, ours, theirs))
        self.parts[-1].depends_on_sizes |= any(
            isinstance(s.meaning, Conv | ConvTranspose) for s in lone
        )
        met = {threshold for part in self.parts for threshold in part.thresholds}
        self.thresholds = [
            threshold for threshold in self.steps[1] | self.steps[0] if threshold in met
        ]

    def chosen(self, thresholds: Collection[SizeThreshold] | None) -> list[UnprovedPart]:
        """The parts to test for some thresholds; for None, all parts that depend on sizes.

        Of parts with the same structure, as in the layers of a decoder, only the first is taken.
        """
        firsts: dict[Hashable, UnprovedPart] = {}
        for part in self.parts:
            if (
                part.depends_on_sizes
                if thresholds is None
                else not part.thresholds.isdisjoint(thresholds)
            ):
                firsts.setdefault(part.form, part)
        return list(firsts.values())

    def work(self, parts: Iterable[UnprovedPart]) -> TrialCost:
        """The cost of testing some parts, and the last part, which is always tested."""
        counts: Counter[Dim] = Counter()
        for side, graph in enumerate(self._numbering.graphs):
            ends = [ref for part in parts for ref in part.ends[side]]
            ends += [
                ref for ref in self.parts[-1].ends[side] if self._history(ref).depends_on_sizes
            ]

            def maker(ref: Ref, made: dict[Ref, Step] = graph.maker) -> Step | None:
                return None if made.get(ref) in self._layers else made.get(ref)

            counts.update(n for step in in_order(ends, maker) for n in _element_counts(step))
        return TrialCost(counts)

    def _add_histories(self, side: int, unproved: set[Step]) -> None:
        graph, trace = self._numbering.graphs[side], self._proof.traces[side]
        finder = ThresholdFinder(graph)
        for ref in graph.inputs:
            self._histories[ref] = self._source(ref, ref.fact.dtype in FLOATS)
        for step in graph.steps:
            own, read = finder.of(step), [self._history(ref) for ref in step.operands]
            for threshold in own:
                self.steps[side].setdefault(threshold, step)
            is_proved = step not in unproved
            if not is_proved and unproved.isdisjoint(map(graph.maker.get, step.operands)):
                self.firsts.add(step)
            is_layer = bool(self._numbering.weights(side, step)) and not any(
                map(finder.reach, step.operands)
            )
            is_activation = is_layer or any(one.is_activation for one in read)
            if is_layer:
                self._layers.add(step)
            if is_layer or (is_proved and is_activation):
                self._histories.update({ref: self._source(ref, True) for ref in step.results})
                continue
            thresholds = _union(
                [*[one.thresholds for one in read], frozenset((e, is_proved) for e in own)]
            )
            depends = not is_proved and (bool(own) or _depends_on_sizes(step))
            depends |= any(one.depends_on_sizes for one in read)
            made = meaning_key(trace, step), *[one.form for one in read]
            if any(threshold.kind in TABLE_KINDS for threshold in own):
                made = *made, step.operands[0]  # two tables may differ in rows not tested yet
            number = self._number_of(made)  # hashed once, since it may describe every result
            for place, ref in enumerate(step.results):
                form = self._number_of((number, place, hashable(ref.fact.shape)))
                self._histories[ref] = _History(form, thresholds, depends, is_activation)

    def _history(self, ref: Ref) -> _History:
        """For a constant, only its shape and its integers count.

        The first test compared its floats.
        """
        if ref not in self._histories:
            fact = ref.fact
            is_setting = fact.dtype not in FLOATS or fact.size == 1
            key = hashable(fact.shape), hashable(fact.contents) if is_setting else None
            self._histories[ref] = _History(self._number_of(key))
        return self._histories[ref]

    def _source(self, ref: Ref, is_activation: bool) -> _History:
        key = (ref.fact.dtype, hashable(ref.fact.shape)) if is_activation else ref
        return _History(self._number_of(key), is_activation=is_activation)

    def _number_of(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _part(self, layer: Step | None, ours: Sequence[Ref], theirs: Sequence[Ref]) -> UnprovedPart:
        """A threshold in a proved step needs no test if both models have it."""
        sides = [[self._history(ref) for ref in refs] for refs in (ours, theirs)]
        old, new = (_union([one.thresholds for one in side]) for side in sides)
        thresholds = {threshold for threshold, is_proved in old | new if not is_proved}
        thresholds.update(threshold for threshold, _ in old ^ new)
        histories = [one for side in sides for one in side]
        form = layer and tuple([one.form for one in histories])
        depends = bool(thresholds) or any(one.depends_on_sizes for one in histories)
        olds, news = ({threshold for threshold, _ in side} for side in (old, new))
        return UnprovedPart(
            layer, (ours, theirs), form, thresholds, (olds - news, news - olds), depends
        )


class TrialCost(NamedTuple):
    """The cost of a test, as a function of the sizes."""

    counts: Counter[Dim]  # how many tensors there are of each number of elements

    def at(self, sizes: SymbolSizes) -> tuple[int, int]:
        """The elements in all tensors, and in the largest. A size that data decides counts as 0."""
        total = largest = 0
        for formula, count in self.counts.items():
            with suppress(KeyError, ZeroDivisionError):
                elements = dims.evaluate(formula, sizes)
                total, largest = total + count * elements, max(largest, elements)
        return total, largest


def _element_counts(step: Step) -> Iterator[Dim]:
    facts = [ref.fact for ref in (*step.results[:1], *step.operands)]
    if not step.is_move:
        yield from (dims.product(ref.fact.shape or ()) for ref in step.results)
    if step.results and all(fact.shape is not None for fact in facts):
        yield step.meaning.macs(*facts) // _MACS_PER_ELEMENT


def _depends_on_sizes(step: Step) -> bool:
    if isinstance(step.meaning, View):
        return False
    has_formula = any(ref.fact.contents and not ref.fact.is_concrete for ref in step.operands)
    return has_formula or not isinstance(step.meaning, Pointwise | PerChannel | Cast)


def _union(
    sets: Sequence[frozenset[tuple[SizeThreshold, bool]]],
) -> frozenset[tuple[SizeThreshold, bool]]:
    """The union of some sets.

    If that is one of them it is not copied, so a long chain shares it.
    """
    largest = max(sets, key=len, default=frozenset())
    return (
        largest if all(one is largest or one <= largest for one in sets) else largest.union(*sets)
    )
