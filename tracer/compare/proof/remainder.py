"""What a proof leaves to be tested, as parts: what each depends on in sizes, and what it costs.

A part is all that a pair of like layers reads, back to the layers before. The rest of the two
models, up to their outputs, is one more.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tracer import dims
from tracer.compare.pairing.identical import meaning_key, plain
from tracer.compare.proof.proving import Proof
from tracer.compare.sizes.edges import TABLES, Edges, SizeThreshold
from tracer.compare.sizes.space import Sizes
from tracer.dims import Dim
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.views import View
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step

_MACS_PER_ELEMENT = 32  # a product does about so many in the time that another op makes an element


class _History(NamedTuple):
    """Of a tensor, back to the layers and the proved activations that it is made from."""

    form: int  # equal where like steps make it, as in the layers of a decoder
    edges: frozenset[tuple[SizeThreshold, bool]] = (
        frozenset()
    )  # each with whether its step is proved
    minds_sizes: bool = False  # an unproved step may do otherwise at other sizes
    is_activation: bool = False


@dataclass(slots=True, eq=False)
class UnprovedPart:
    layer: Step | None  # after's; None for the rest
    ends: tuple[Sequence[Ref], Sequence[Ref]]
    form: Hashable
    edges: set[SizeThreshold]
    lone: tuple[
        set[SizeThreshold], set[SizeThreshold]
    ]  # those of them that only before has, and only after
    minds_sizes: bool


class Remainder:
    def __init__(self, proof: Proof) -> None:
        self._proof, self._twins = proof, proof.rounds[-1]
        self._forms: dict[Hashable, int] = {}
        self._histories: dict[Ref, _History] = {}
        self._layers: set[Step] = set()
        self.steps: tuple[dict[SizeThreshold, Step], dict[SizeThreshold, Step]] = (
            {},
            {},
        )  # the first with each edge
        self.firsts: set[Step] = set()  # the unproved steps that read only what is proved
        for side, unproved in enumerate(proof.unproved):
            self._read(side, {*unproved})
        twins = self._twins
        assumed = [step for step in twins.graphs[1].steps if step in twins.assumed]
        pairs = [(twins.steps[step], step) for step in assumed]
        self.parts = [self._part(theirs, ours.operands, theirs.operands) for ours, theirs in pairs]
        lone = self._layers - {*twins.steps, *twins.steps.values()}
        ours, theirs = (
            [*graph.outputs, *[r for s in graph.steps if s in lone for r in s.operands]]
            + [ref for step in graph.effects for ref in step.operands]
            for graph in twins.graphs
        )
        self.parts.append(self._part(None, ours, theirs))
        self.parts[-1].minds_sizes |= any(isinstance(s.meaning, Conv | ConvTranspose) for s in lone)
        met = {edge for part in self.parts for edge in part.edges}
        self.edges = [edge for edge in self.steps[1] | self.steps[0] if edge in met]

    def chosen(self, edges: Collection[SizeThreshold] | None) -> list[UnprovedPart]:
        """The first of each form, of the parts that have one of some edges or else mind sizes."""
        firsts: dict[Hashable, UnprovedPart] = {}
        for part in self.parts:
            if part.minds_sizes if edges is None else not part.edges.isdisjoint(edges):
                firsts.setdefault(part.form, part)
        return list(firsts.values())

    def work(self, parts: Iterable[UnprovedPart]) -> Work:
        """That of a test of some parts. The rest is always tested."""
        counts: Counter[Dim] = Counter()
        for side, graph in enumerate(self._twins.graphs):
            ends = [ref for part in parts for ref in part.ends[side]]
            ends += [ref for ref in self.parts[-1].ends[side] if self._history(ref).minds_sizes]

            def maker(ref: Ref, made: dict[Ref, Step] = graph.maker) -> Step | None:
                return None if made.get(ref) in self._layers else made.get(ref)

            counts.update(n for step in in_order(ends, maker) for n in _elements(step))
        return Work(counts)

    def _read(self, side: int, unproved: set[Step]) -> None:
        graph, trace = self._twins.graphs[side], self._proof.traces[side]
        finder = Edges(graph)
        for ref in graph.inputs:
            self._histories[ref] = self._source(ref, ref.fact.dtype in FLOATS)
        for step in graph.steps:
            own, read = finder.of(step), [self._history(ref) for ref in step.operands]
            for edge in own:
                self.steps[side].setdefault(edge, step)
            is_proved = step not in unproved
            if not is_proved and unproved.isdisjoint(map(graph.maker.get, step.operands)):
                self.firsts.add(step)
            is_layer = bool(self._twins.weights(side, step)) and not any(
                map(finder.reach, step.operands)
            )
            is_activation = is_layer or any(one.is_activation for one in read)
            if is_layer:
                self._layers.add(step)
            if is_layer or (is_proved and is_activation):
                self._histories.update({ref: self._source(ref, True) for ref in step.results})
                continue
            edges = _joined([*[one.edges for one in read], frozenset((e, is_proved) for e in own)])
            minds = not is_proved and (bool(own) or _minds_sizes(step))
            minds |= any(one.minds_sizes for one in read)
            made = meaning_key(trace, step), *[one.form for one in read]
            if any(edge.kind in TABLES for edge in own):
                made = *made, step.operands[0]  # like tables may differ in rows not seen yet
            number = self._form(made)  # hashed once, since it may describe every result
            for place, ref in enumerate(step.results):
                form = self._form((number, place, plain(ref.fact.shape)))
                self._histories[ref] = _History(form, edges, minds, is_activation)

    def _history(self, ref: Ref) -> _History:
        """A constant's floats were compared at the first sizes. Its integers are settings."""
        if ref not in self._histories:
            fact = ref.fact
            is_setting = fact.dtype not in FLOATS or fact.size == 1
            key = plain(fact.shape), plain(fact.contents) if is_setting else None
            self._histories[ref] = _History(self._form(key))
        return self._histories[ref]

    def _source(self, ref: Ref, is_activation: bool) -> _History:
        key = (ref.fact.dtype, plain(ref.fact.shape)) if is_activation else ref
        return _History(self._form(key), is_activation=is_activation)

    def _form(self, key: Hashable) -> int:
        return self._forms.setdefault(key, len(self._forms))

    def _part(self, layer: Step | None, ours: Sequence[Ref], theirs: Sequence[Ref]) -> UnprovedPart:
        """An edge of a proved step needs no test if both sides have it."""
        sides = [[self._history(ref) for ref in refs] for refs in (ours, theirs)]
        old, new = (_joined([one.edges for one in side]) for side in sides)
        edges = {edge for edge, is_proved in old | new if not is_proved}
        edges.update(edge for edge, _ in old ^ new)
        histories = [one for side in sides for one in side]
        form = layer and tuple([one.form for one in histories])
        minds = bool(edges) or any(one.minds_sizes for one in histories)
        olds, news = ({edge for edge, _ in side} for side in (old, new))
        return UnprovedPart(layer, (ours, theirs), form, edges, (olds - news, news - olds), minds)


class Work(NamedTuple):
    counts: Counter[Dim]  # how many tensors there are of each number of elements

    def at(self, sizes: Sizes) -> tuple[int, int]:
        """The elements in all, and in the largest tensor. Sizes that rest on data count as none."""
        total = largest = 0
        for formula, count in self.counts.items():
            with suppress(KeyError, ZeroDivisionError):
                elements = dims.evaluate(formula, sizes)
                total, largest = total + count * elements, max(largest, elements)
        return total, largest


def _elements(step: Step) -> Iterator[Dim]:
    facts = [ref.fact for ref in (*step.results[:1], *step.operands)]
    if not step.is_move:
        yield from (dims.product(ref.fact.shape or ()) for ref in step.results)
    if step.results and all(fact.shape is not None for fact in facts):
        yield step.meaning.macs(*facts) // _MACS_PER_ELEMENT


def _minds_sizes(step: Step) -> bool:
    if isinstance(step.meaning, View):
        return False
    has_formula = any(ref.fact.contents and not ref.fact.is_concrete for ref in step.operands)
    return has_formula or not isinstance(step.meaning, Pointwise | PerChannel | Cast)


def _joined(
    sets: Sequence[frozenset[tuple[SizeThreshold, bool]]],
) -> frozenset[tuple[SizeThreshold, bool]]:
    """One of the sets themselves where that will do, so that a long chain shares it."""
    largest = max(sets, key=len, default=frozenset())
    return (
        largest if all(one is largest or one <= largest for one in sets) else largest.union(*sets)
    )
