"""Adds to the ledger a pair of anchors that were proved equal. Nothing is evaluated."""

from __future__ import annotations

from functools import cached_property
from typing import cast

from tracer.compare.checks.layer_link import LayerLink, layer_rewrites
from tracer.compare.pairing.weights import WeightRelation, weight_relation
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.questions import Reader, TensorLink
from tracer.compare.proof.sized_proof import SizedProof
from tracer.compare.regions.ledger import LedgerEntry
from tracer.compare.steps.layers import Layer
from tracer.meanings.meaning import Array
from tracer.steps.record import Step


def claim_proved(matcher: Matcher, ours: Step, theirs: Step) -> LedgerEntry:
    """One entry for the two ops and the ops that feed them, back to the last matches."""
    ledger, (before, after) = matcher.ledger, matcher.ledger.flows
    entry = ledger.claim([ours], [theirs])
    entry.is_proved = True
    olds = [ref for ref in ours.operands if ref in before.data]
    news = [ref for ref in theirs.operands if ref in after.data]
    for old, new in zip(olds, news):
        matcher.advance(old, None)
        fed = matcher.claim(old, new)
        fed.is_proved = True
        ledger.join(fed, entry)
    return entry


def take_layer(matcher: Matcher, proved: SizedProof, ours: Layer, theirs: Layer) -> bool:
    """Adds two proved layers. False if a test is still needed, to link their results."""
    link, proof = LayerLink(ours, theirs), proved.layers.get(theirs.op)
    match = proved.matches.get(theirs.result)
    if proof is None or proof.before is not ours.op:
        return False
    if match and match.before is not ours.result:
        match = None
    if not match and not link.arranges_as(proof.way):
        return False
    entry = claim_proved(matcher, ours.op, theirs.op)
    entry.rewrites += layer_rewrites(link, link.relation)
    matcher.tester.after.sources.add(theirs.result)
    if match:
        matcher.take_proved(match)
    else:  # a factor on the result was folded into the weights, on one side or on both
        matcher.tie(theirs.result, cast(TensorLink, _LazyLink(link)))
        matcher.off_by_factor[theirs.result] = entry
    return True


class _LazyLink:
    """A link whose factors are worked out from the weights only if a test needs them."""

    def __init__(self, layers: LayerLink) -> None:
        self.before, self._layers = layers.before.result, layers

    @cached_property
    def _link(self) -> TensorLink:
        ours, theirs = self._layers.before, self._layers.after
        is_known = ours.first_weights.array is not None and theirs.first_weights.array is not None
        self._layers.relation = weight_relation(ours, theirs) if is_known else WeightRelation(True)
        return self._layers.as_link()

    def make(self, result: Array) -> Array:
        return self._link.make(result)

    @property
    def blur(self) -> Reader | None:
        return self._link.blur
