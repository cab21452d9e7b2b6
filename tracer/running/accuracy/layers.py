"""Cuts both models into layers at their matching tensors, and evaluates a layer of either model.

A layer takes and gives real numbers in before's layout, so layers of the two models can be mixed.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec import Struct, field

from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.meaning import Array
from tracer.meanings.window import Pool
from tracer.running.accuracy.sides import MeasuredModel, TwinTensors
from tracer.running.pair import Sample
from tracer.running.scales import as_reals
from tracer.steps.evaluator import Evaluator, Held
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step, Visit

_MOST_WORK = 1e11  # for one layer on one sample; a long loop would take minutes


class PairedLayer(Struct, eq=False):
    """The steps of both models between one pair of matching tensors and the earlier pairs.

    `steps` and `sources` have one entry for each model.
    """

    twins: TwinTensors
    results: tuple[Ref, Ref]  # the twins, at the sizes of the samples
    is_output: bool
    steps: list[list[Step]] = field(default_factory=list)  # without those on constants
    sources: list[list[PairedLayer]] = field(default_factory=list)
    readers: list[PairedLayer] = field(default_factory=list)

    def ops(self, side: int) -> list[Visit]:
        return list(dict.fromkeys([step.site for step in self.steps[side]]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.results[0].fact.sizes)


def sizes_of(sample: Sample) -> list[dict[str, tuple[int, ...]]]:
    return [{key: array.shape for key, array in feeds.items()} for feeds in sample.feeds]


class PairedLayers:
    """The layers of both models, at the input sizes of one sample. `all` is in running order."""

    def __init__(
        self,
        sides: tuple[MeasuredModel, MeasuredModel],
        twins: Sequence[TwinTensors],
        ends: Sequence[TwinTensors],
        like: Sample,
    ) -> None:
        self.sides = sides[0].sized_for(like.feeds[0]), sides[1].sized_for(like.feeds[1])
        found = [{key: ref for ref, key in side.addresses.items()} for side in self.sides]
        by_before: dict[Ref, PairedLayer] = {}
        for one in (*ends, *twins):
            before = found[0].get(sides[0].addresses.get(one.before, ""))
            after = found[1].get(sides[1].addresses.get(one.after, ""))
            if not (before and after) or before in by_before:
                continue
            are_reals = self.sides[0].holds_reals(before) and self.sides[1].holds_reals(after)
            if (are_reals or one in ends) and self._can_cut(one, before, after):
                by_before[before] = PairedLayer(one, (before, after), one in ends)
        # Where a quantised range clips as a ReLU does, its operand and result have one twin.
        ordered = [by_before[ref] for ref in self.sides[0].addresses if ref in by_before]
        last = {layer.results[1]: layer for layer in ordered}
        ordered = [layer for layer in ordered if last[layer.results[1]] is layer]
        cuts = {layer.results[0] for layer in ordered}
        self.all = [one for one in ordered if one.is_output or not self._passes_on(one, cuts)]
        for side in (0, 1):
            self._link(side)

    def _can_cut(self, twins: TwinTensors, *refs: Ref) -> bool:
        for side, ref in zip(self.sides, refs):
            if not (ref.fact.size and ref in side.graph.data):
                return False
        blank = np.broadcast_to(np.False_, refs[0].fact.sizes)
        return twins.forward(blank, tuple(refs[1].fact.sizes)) is not None

    def _passes_on(self, layer: PairedLayer, cuts: Collection[Ref]) -> bool:
        """Whether a layer only moves or picks values.

        Quantisers give such an op the scale of its operand, so it is counted as a part of the
        layers that read it.
        """
        ref = layer.results[0]
        while step := self.sides[0].graph.maker.get(ref):
            meaning = step.meaning
            picks = meaning.moves == 1 or (isinstance(meaning, Pool) and meaning.function == "max")
            if not (picks or step.is_move or isinstance(meaning, Copy | Cast)):
                break
            if (ref := step.operands[0]) in cuts:
                return True
        return False

    def _link(self, side: int) -> None:
        graph = self.sides[side].graph
        ends = {layer.results[side]: layer for layer in self.all}
        for layer in self.all:

            def step_of(ref: Ref, own: Ref = layer.results[side]) -> Step | None:
                is_inside = ref is own or not (ref in ends or ref.fact.is_concrete)
                return graph.maker.get(ref) if is_inside and ref in graph.data else None

            steps = in_order([layer.results[side]], step_of)
            read = [ends[ref] for step in steps for ref in step.operands if ref in ends]
            layer.steps.append(steps)
            layer.sources.append(list(dict.fromkeys(read)))
            for source in layer.sources[side]:
                source.readers.append(layer)

    def evaluator(
        self, layer: PairedLayer, side: int, values: Mapping[PairedLayer, Array], sample: Sample
    ) -> Evaluator:
        """An evaluator for one model's steps in a layer, given the values of earlier layers."""
        given = {
            one.results[side]: self._stored(one, side, values[one]) if one in values else None
            for one in layer.sources[side]
        }
        return self.evaluator_from(side, given, sample)

    def evaluator_from(self, side: int, given: Mapping[Ref, Held], sample: Sample) -> Evaluator:
        model, feeds = self.sides[side], sample.feeds[side]
        fed = {r: feeds[r.native.id] for r in model.trace.main.inputs if r.native.id in feeds}
        return Evaluator({**fed, **given}, model.graph.step_of, budget=_MOST_WORK)

    def handed_on(
        self, layer: PairedLayer, side: int, held: Held, readers: Collection[int]
    ) -> dict[int, Array]:
        """A layer's result in the form of each model in `readers`.

        If after reads it, it is rounded for both.
        """
        if not isinstance(held, np.ndarray):
            return {}
        found = {side: held}
        for source, reader in (0, 1), (1, 0):
            if reader in readers and source in found:
                if (reals := self.reals(layer, source, found[source])) is None:
                    return {}
                found[reader] = self._stored(layer, reader, reals)
        return found

    def result(self, layer: PairedLayer, side: int, evaluator: Evaluator) -> Array | None:
        held = evaluator.value(layer.results[side])
        return self.reals(layer, side, held) if isinstance(held, np.ndarray) else None

    def reals(self, layer: PairedLayer, side: int, held: Array) -> Array | None:
        """Converts a layer's result from one model's form to real numbers in before's layout."""
        ref = layer.results[side]
        if held.size != ref.fact.size:
            return None
        reals = as_reals(held, self.sides[side].scale(ref)).astype(np.float32, copy=False)
        return (layer.twins.backward(reals, layer.shape) if side else reals).reshape(layer.shape)

    def rounded(self, layer: PairedLayer, reals: Array) -> Array | None:
        """A result after rounding to after's type."""
        return self.reals(layer, 1, self._stored(layer, 1, reals))

    def _stored(self, layer: PairedLayer, side: int, reals: Array) -> Array:
        ref = layer.results[side]
        moved = layer.twins.forward(reals, tuple(ref.fact.sizes)) if side else reals
        assert moved is not None
        return self.sides[side].stored(ref, moved)
