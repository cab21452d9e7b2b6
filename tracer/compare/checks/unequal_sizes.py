"""Handles paired layers whose results differ in size, so that no probe can serve both.

They are run like any other op, in case a later crop makes up for the size. If none does, the first
such pair is the fault. The same goes for layers of different widths, which are never paired.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tracer.compare.faults.blame import FaultFinder
from tracer.compare.faults.widening import duplicates
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.compare.record import Arrangement, Reason
from tracer.compare.regions.ledger import LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import Layer, fixed_shape, layer_of, layers_of
from tracer.meanings.blocks import SpaceToBatch
from tracer.steps.record import Ref, Step


class UnequalSizes:
    def __init__(self, finder: FaultFinder, pairs: Sequence[tuple[Layer, Layer]]) -> None:
        self.finder = finder
        self.pairs = {
            theirs.op: (ours, theirs)
            for ours, theirs in pairs
            if prod(ours.places) != prod(theirs.places) or _is_batched(ours) != _is_batched(theirs)
        }

    def account_for(
        self, question: Question, answer: EqualityResult, readers: Sequence[Step] = ()
    ) -> LedgerEntry:
        """As `FaultFinder.account_for`, but these layers are the first suspects."""
        counts = {question.before.fact.size, question.after.fact.size}
        is_failed = answer.status == "different" or (
            None not in counts and len(counts) > 1 and answer.status != "same"
        )
        if self.pairs and is_failed:
            for op in self.finder.tester.after.cone(question.after).ops:
                if op not in self.pairs or op in self.finder.ledger.owner:
                    continue
                if self._repair_data(*self.pairs[op], question):
                    answer = self.finder.tester.answer(question)
                    if answer.status == "same":
                        break
                self._report(*self.pairs[op])
        if is_failed and answer.status != "same" and (pair := self._other_width(question)):
            from tracer.compare.faults.weights import width_fault

            self._report(*pair, width_fault(*pair))
        return self.finder.account_for(question, answer, readers)

    def _other_width(self, question: Question) -> tuple[Layer, Layer] | None:
        """The first unpaired layers that read the same data and make different numbers of channels.

        All layers that read one tensor are counted together, since a converter may have fused them.
        """
        tester, (before, after) = self.finder.tester, self.finder.ledger.flows
        for op in tester.after.cone(question.after).ops:
            if not self.finder.unrepaired.keys().isdisjoint(op.results):
                return None
            layer = None if op in self.finder.ledger.owner else layer_of(after, op)
            if layer and (link := tester.links.get(data := after.root(layer.data))):
                ours, theirs = _readers(before, before.root(link.before)), _readers(after, data)
                if len(ours) == len(theirs) and _width(ours) != _width(theirs):
                    lone = [
                        [one for one in side if one.op not in self.finder.ledger.owner]
                        for side in (ours, theirs)
                    ]
                    pairs = (pair for pair in zip(*lone) if pair[0].rows != pair[1].rows)
                    return next(
                        (pair for pair in pairs if pair[0].columns == pair[1].columns), None
                    )
        return None

    def _repair_data(self, ours: Layer, theirs: Layer, outer: Question) -> bool:
        """Reports and repairs a fault in the data of two layers. True if there was one."""
        tester, source, shape = self.finder.tester, fixed_shape(ours.data), fixed_shape(theirs.data)
        axes = dict(zip(theirs.data_order, ours.data_order))
        order = tuple([axes[axis] for axis in sorted(axes)])
        if len(source) != len(shape) or tuple([source[axis] for axis in order]) != shape:
            return False
        way = Arrangement(source, order, shape)
        question = Question(ours.data, theirs.data, way.apply)
        if (answer := tester.answer(question)).status != "different":
            return False
        later = tester.after.cone(outer.after).ops
        finder, unrepaired = self.finder, dict(self.finder.unrepaired)
        entry, finder.unrepaired = finder.account_for(question, answer), unrepaired
        finder.ledger.join(entry, finder.ledger.claim([ours.op], [theirs.op]))
        self.finder.matcher.tie(theirs.data, TensorLink(ours.data, way.apply))
        self.finder.matcher.resume(later)
        return True

    def _report(self, ours: Layer, theirs: Layer, reason: Reason | None = None) -> None:
        from tracer.compare.faults.diagnosis import diagnosis

        if _is_batched(ours) != _is_batched(theirs):
            return
        finder, tester = self.finder, self.finder.tester
        if tester.before.value(ours.data) is None or tester.after.value(theirs.data) is None:
            return  # such as one step of a loop against all of its steps at once
        cones = tester.before.cone(ours.data), tester.after.cone(theirs.data)
        entry = finder.ledger.claim(
            [*cones[0].ops, *_fused(ours)], [*cones[1].ops, *_fused(theirs)]
        )
        if any(ref in finder.unrepaired for op in cones[1].ops for ref in op.results):
            entry.doubts.append(Reason("follows"))
        elif reason:
            entry.faults.append(reason)
        else:
            question, readers = Question(ours.data, theirs.data), [ours.op, theirs.op]
            reason = diagnosis(
                finder.matcher, question, EqualityResult("different"), cones, readers
            )
            reason.results = fixed_shape(ours.result), fixed_shape(theirs.result)
            finder.record(entry, reason, cones)
            for ref in duplicates(tester, cones[1]):
                finder.ledger.join(entry, finder.ledger.owner_of(ref))
        finder.unrepaired[theirs.result] = entry


def _readers(flow: DataFlow, root: Ref) -> list[Layer]:
    """The layers that read a tensor, or a rearrangement of it."""
    ops = [*flow.users(root)]
    for op in ops:
        ops += flow.users(op.results[0]) if op.is_move else ()
    return layers_of(flow, ops)


def _width(layers: Sequence[Layer]) -> int:
    return sum(prod(layer.places) * layer.rows for layer in layers)


def _is_batched(layer: Layer) -> bool:
    """Whether it is a dilated convolution in the form that moves space into the batch."""
    maker = layer.flow.maker.get(layer.flow.root(layer.data))
    return (
        maker is not None and isinstance(maker.meaning, SpaceToBatch) and not maker.meaning.inverse
    )


def _fused(layer: Layer) -> list[Step]:
    """A layer's op, and those that follow it within its native op."""
    ops = [layer.op]
    for op in ops:
        ops += [one for one in layer.flow.users(op.results[0]) if one.site is op.site]
    return ops
