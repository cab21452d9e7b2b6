"""Compares the anchors of two models, in AFTER's running order.

An anchor is a layer with weights, or an op whose values are not modelled. The results of each pair
are replaced by one probe, so no layer is run and no fault reaches past one. It remains to show that
each pair has the same weights and reads the same data. Where that was proved, no probe is made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from tracer.compare.checks.proved_pair import claim_proved, take_layer
from tracer.compare.checks.unequal_sizes import UnequalSizes
from tracer.compare.conditions import PositionLimit
from tracer.compare.faults.blame import FaultFinder
from tracer.compare.pairing.anchors import Anchors, pair_anchors
from tracer.compare.pairing.codings import PortCoding, conversions
from tracer.compare.pairing.keys import StepKeys
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.op_constants import share_equal_weights
from tracer.compare.probing.probed_model import ProbedModel
from tracer.compare.probing.probes import Probes, is_selection, selection_probe
from tracer.compare.probing.questions import TensorLink
from tracer.compare.proof.mask_assumption import MaskAssumption
from tracer.compare.proof.sized_proof import SizedProof
from tracer.compare.record import Arrangement, PortPair, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.domains import domain_of
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import probe_dtype, spans
from tracer.compare.thresholds import ENDLESS_SIZE
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step


class PairWalk:
    def __init__(
        self,
        flows: Sequence[DataFlow],
        inputs: Sequence[PortPair],
        proved: SizedProof,
        form: MaskAssumption | None,
    ) -> None:
        before, after = self.anchors = [
            Anchors(flow, proved.covered, form is not None) for flow in flows
        ]
        self.proved, self.keys = proved, StepKeys()
        linked = {port.after: port.before for port in inputs if port.before and port.after}
        pairs = self.pairs = pair_anchors(before, after, self._proved_pairs(), linked, self.keys)
        # Set if the proof assumed that two layers read the same data, and they do not.
        self.is_proof_invalid = not proved.is_whole
        self.probes, self.ledger = Probes(spans(before.flow, before.ops)), Ledger(*flows)
        share_equal_weights(flows, proved.covered)
        sides = ProbedModel(before.flow, before.opaque), ProbedModel(after.flow, after.opaque)
        self.tester = EqualityTester(*sides, self.probes, self.ledger.conditions)
        self.matcher = Matcher(self.tester, self.ledger)
        self.finder = FaultFinder(self.matcher)
        layers = [
            (before.layers[pairs[op]], layer) for op, layer in after.layers.items() if op in pairs
        ]
        self.unequal = UnequalSizes(self.finder, layers)
        self._feed(inputs, form)

    def _proved_pairs(self) -> dict[Step, Step]:
        (before, after), proved = self.anchors, self.proved
        pairs = {op: one.before for op, one in proved.layers.items()}
        for op in after.opaque.difference(pairs):
            match = proved.matches.get(op.results[0]) if op.results else None
            if (
                match
                and (counterpart := before.flow.maker.get(match.before)) in before.opaque
                and counterpart
            ):
                pairs[op] = counterpart
        firsts = {ours: op for op in after.ops[::-1] if (ours := pairs.get(op))}
        olds, news = before.layers, after.layers
        return {op: ours for ours, op in firsts.items() if (op in news) == (ours in olds)}

    def _feed(self, ports: Sequence[PortPair], form: MaskAssumption | None) -> None:
        """Gives each input a probe, and AFTER's the same one as BEFORE's."""
        before, after = self.tester.before, self.tester.after
        for seed, port in enumerate(ports):
            side, ref = (before, port.before) if port.before else (after, port.after)
            if ref is None or ref not in side.flow.data:
                continue
            kinds = [probe_dtype(one) for one in (port.before, port.after) if one]
            dtype = next((kind for kind in kinds if kind not in FLOATS), kinds[0])
            ours, theirs = conversions(self.ledger.flows, port)
            dtype = kinds[0] if theirs else dtype
            side.given[ref] = partial(self._input, side, ref, dtype, seed)
            if port.before and port.after and dtype in INTEGERS:
                self._keep_within_table(port.before, port.after, dtype)
            if (
                form
                and (array := form.probe(int(side is after), side.flow.inputs, ref)) is not None
            ):
                side.given[ref] = partial(_fed, ref, None, array)
                self.probes.fixed.add(ref)
            self.matcher.add_source(ref)
            if port.before and port.after and (ours or theirs):
                link = TensorLink(ref, partial(_converted, ours, theirs, port.arrangement))
                self.matcher.tie(port.after, link)
            elif port.before and port.after:
                link = TensorLink(ref, partial(_fed, port.after, port.arrangement))
                self.matcher.tie(port.after, link, port.arrangement)

    def _keep_within_table(self, ours: Ref, theirs: Ref, dtype: str) -> None:
        """Where AFTER looks up the angles that BEFORE works out, positions end with its table."""
        before, after = self.ledger.flows
        old = self.probes.domain(before, ours, dtype) if self._has_angles else None
        if old and old.role == "position" and old.high > ENDLESS_SIZE:
            new = domain_of(after, theirs, dtype)
            if new.role in ("id", "position") and new.high < old.high:
                self.probes.domains[ours] = old._replace(high=new.high)
                self.ledger.conditions.append(PositionLimit(None, theirs))

    @cached_property
    def _has_angles(self) -> bool:
        return any(op.function in ("sin", "cos") for op in self.ledger.flows[0].ops)

    def _input(self, side: ProbedModel, ref: Ref, dtype: str | None, seed: int) -> Array | None:
        array = self.probes.of_tensor(side.flow, ref, dtype, seed)
        return None if array is None else _fed(ref, None, array)

    def run(self, progress: Callable[[str], None]) -> None:
        (before, after), side = self.anchors, self.tester.before
        linked_pairs = {
            op: self.pairs[op]
            for op in after.ops
            if op in self.pairs and op not in self.unequal.pairs
        }
        for seed, op in enumerate(linked_pairs.values(), 1000):
            for place, ref in enumerate(op.results):
                self.matcher.add_source(ref)
                if layer := before.layers.get(op):
                    side.given[ref] = partial(self.probes.of_layer, layer, seed)
                elif is_selection(op):
                    self.probes.fixed.add(ref)
                    side.given[ref] = partial(selection_probe, side.flow, op, place, seed)
                else:
                    given = side.flow, ref, probe_dtype(ref), seed + 7919 * place
                    side.given[ref] = partial(self.probes.of_tensor, *given)
        assumed = {op for op, one in self.proved.layers.items() if one.is_assumed}
        self.is_proof_invalid |= not assumed <= linked_pairs.keys() & after.layers.keys()
        for done, op in enumerate(after.flow.ops):
            if self.is_proof_invalid:
                return
            if op in linked_pairs and not self._take_proved(linked_pairs[op], op):
                progress(f"testing op {done + 1:,} of {len(after.flow.ops):,}")
                self._test(linked_pairs[op], op)
            for ref in op.results:
                if ref not in self.tester.links and (match := self.proved.matches.get(ref)):
                    self.matcher.take_proved(match)

    def mark_skipped(self) -> None:
        """A skipped layer is not proved. It is undecided if a like layer may have a fault."""
        has_faults = bool(self.ledger.faults)
        for op, is_repeat in self.proved.skipped.items():
            if entry := self.ledger.owner.get(op):
                entry.is_proved = False
                if is_repeat and has_faults:
                    entry.doubts.append(Reason("follows", "repeat"))

    def _take_proved(self, ours: Step, theirs: Step) -> bool:
        (before, after), proved = self.anchors, self.proved
        if theirs not in proved.covered or ours not in proved.covered:
            return False
        if theirs in after.layers:
            return take_layer(self.matcher, proved, before.layers[ours], after.layers[theirs])
        matches = [proved.matches.get(ref) for ref in theirs.results]
        if [match and match.before for match in matches] != [*ours.results]:
            return False
        entry = claim_proved(self.matcher, ours, theirs)
        for match in filter(None, matches):
            self.ledger.join(entry, self.matcher.take_proved(match))
            self.tester.after.sources.add(match.after)
        return True

    def _test(self, ours: Step, theirs: Step) -> None:
        from tracer.compare.checks.layer_pair import LayerCheck
        from tracer.compare.checks.opaque_pair import check_opaque
        from tracer.compare.checks.suppression_pair import check_suppression

        before, after = self.anchors
        if theirs in after.layers:
            match = self.proved.matches.get(theirs.results[0])
            is_proved = match is not None and match.before is ours.results[0]
            check = LayerCheck(self.unequal, before.layers[ours], after.layers[theirs], is_proved)
            check.run()
            if (proof := self.proved.layers.get(theirs)) and proof.is_assumed:
                self.is_proof_invalid |= not (
                    check.link.is_direct and check.link.arranges_as(proof.way)
                )
        elif isinstance(theirs.meaning, NonMaxSuppression):
            check_suppression(self.finder, self.proved, ours, theirs)
        else:
            check_opaque(self.finder, self.keys, ours, theirs)
        self.tester.before.trim()
        self.tester.after.trim()


def _converted(
    ours: PortCoding | None, theirs: PortCoding | None, way: Arrangement | None, array: Array
) -> Array:
    array = way.apply(array) if way else array
    return ours.reals(array) if ours else theirs.codes(array) if theirs else array


def _fed(ref: Ref, way: Arrangement | None, array: Array) -> Array:
    array = way.apply(array) if way else array
    dtype = probe_dtype(ref)
    if dtype in FLOATS:
        return array if array.dtype.kind == "f" else array.astype("float32")
    return array.astype(numpy_dtype(dtype), copy=False)
