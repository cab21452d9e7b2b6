"""Compares the weights of two files, of which one or both hold no graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from tracer.compare.pairing.weights import WeightRelation
from tracer.compare.record import Status
from tracer.compare.tensors.gates import pair_gates
from tracer.compare.tensors.links import WeightLink, WeightLinks
from tracer.compare.tensors.matrices import MatrixPairing
from tracer.compare.tensors.norms import NormFolding
from tracer.compare.tensors.stored import StoredWeight, WeightList, stored_weights
from tracer.compare.tensors.unexplained import Leftovers, mark_recomputed
from tracer.compare.tensors.vectors import VectorPairing, compared, pair_shuffled
from tracer.engine.record import Options, Trace
from tracer.engine.run import collector_paused, run
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

_FEWEST_LISTED = 8  # numbers in a model's own constant; the smaller ones are settings

_FEW_ROWS = 1 / 8  # no converter scales so few of a weight's rows


class WeightOutcome(Struct, eq=False):
    """What became of a weight. docs/tensors.md lists the kinds."""

    kind: str
    weight: StoredWeight
    links: Sequence[WeightLink] = ()
    is_fault: bool = False


class WeightComparison(Struct, eq=False):
    """What became of all the weights."""

    traces: tuple[Trace, Trace]  # BEFORE and AFTER
    source: int  # which of them is the file whose tensors are followed
    outcomes: Sequence[WeightOutcome]  # of each of those, and then of what only the other side has

    @property
    def verdict(self) -> Status:
        """Equal weights can be wired in any way, so it is never "same"."""
        return "different" if any(outcome.is_fault for outcome in self.outcomes) else "undecided"


def compare_tensors(
    before: Model, after: Model, options: Options, mapping: Mapping[str, str]
) -> WeightComparison:
    """`options` are for the side that has a graph."""
    if mapping:
        raise InputError("--map pairs inputs and outputs, and a file of tensors has none")
    source = int(before.has_graph)
    with collector_paused(), np.errstate(all="ignore"):
        first, second = (run(m, options if m.has_graph else Options()) for m in (before, after))
        traces = first, second
        lists = [stored_weights(traces[source], 0), stored_weights(traces[1 - source], 1)]
        links = _linked(lists)
        left = Leftovers(links, traces[1 - source].model.has_graph)
        outcomes = [_outcome(one, links, lists, left) for listed in lists for one in listed.weights]
    return WeightComparison(traces, source, [outcome for outcome in outcomes if outcome])


def _linked(lists: Sequence[WeightList]) -> WeightLinks:
    """Pairs the weights of both sides, by the strictest tests first."""
    links = WeightLinks([listed.weights for listed in lists])
    matrices = MatrixPairing(links)
    matrices.pair()
    matrices.keep_misfits()
    vectors = VectorPairing(links)
    vectors.pair()
    vectors.pair_reshaped()
    folding = NormFolding(links, vectors)
    folding.fold_batch_norms()
    folding.fold_weight_norms()
    folding.fold_factors()
    folding.fold_shifts()
    pair_gates(links)
    vectors.pair_loosely()
    pair_shuffled(links)
    has_graph = lists[1].trace.model.has_graph
    for weight in links.open():
        # A converter may keep a name for what it has made of several weights. A file does not.
        other = links.same_named.get(weight)
        is_left = other and links.is_open(weight) and links.is_open(other)
        if other and is_left and (other.long == weight.long or not has_graph):
            links.add(_by_name(weight, other, vectors))
    for link in links.all:
        _check_factors(link, has_graph)
    if has_graph:
        mark_recomputed(links)
    return links


def _by_name(ours: StoredWeight, theirs: StoredWeight, vectors: VectorPairing) -> WeightLink:
    """Links two weights that have the same name, and that no test of their values has paired."""
    if ours.long != theirs.long:
        return WeightLink((ours, theirs), WeightRelation(False), fault="shape")
    if ours in vectors:
        return WeightLink((ours, theirs), compared(vectors.known(ours), vectors.known(theirs)))
    return WeightLink((ours, theirs), WeightRelation(False), fault="unrelated")


def _check_factors(link: WeightLink, has_graph: bool) -> None:
    """Marks the factors that no folded weight explains. They are a fault unless a graph may undo
    them.
    """
    found = link.relation
    if found.scale is None or link.folded or not link.fits:
        return
    if link.is_codes:
        link.ways.append("codes")
        return
    is_off = abs(found.scale - 1) > (0 if found.doubt is None else found.doubt) + 1e-6
    if found.closeness.coarsest and found.closeness.coarsest.bits <= 8:
        is_off &= abs(found.scale - 1) > found.closeness.error  # tuned scales move a row so far
    if not is_off.any():
        return
    link.ways.append("scaled")
    if not has_graph or is_off.mean() < _FEW_ROWS:
        link.fault, found.wrong_rows = "scaled", np.flatnonzero(is_off).tolist()


def _outcome(
    weight: StoredWeight, links: WeightLinks, lists: Sequence[WeightList], left: Leftovers
) -> WeightOutcome | None:
    own, other = links.of[weight], lists[1 - weight.side]
    is_listed = not lists[weight.side].trace.model.has_graph or (
        weight.is_real and weight.size >= _FEWEST_LISTED
    )
    if weight.side and (own or not is_listed):
        return None
    if weight.first_weights.array is None:
        return WeightOutcome("unread" if weight.size else "idle", weight)
    if faults := [link for link in own if link.fault or not link.fits]:
        return WeightOutcome("changed", weight, faults, True)
    if own:
        parts = [link.count for link in own if weight in link.weights]
        if parts and sum(parts) < weight.size:
            return WeightOutcome("cut", weight, own)
        is_open = any(not one.relation.holds or {"scaled", "shuffled"} & {*one.ways} for one in own)
        return WeightOutcome("doubtful" if is_open else "survived", weight, own)
    if weight.is_idle:
        return WeightOutcome("idle", weight)
    if other.is_partial:
        return WeightOutcome("unfound", weight)
    if left.may_be_folded(weight):
        return WeightOutcome("untraced", weight)
    return WeightOutcome("alone", weight, is_fault=left.is_gap(weight))
