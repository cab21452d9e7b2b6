"""Pairs the *anchors* of two models: layers, and *opaque* ops, whose values cannot be computed.

A test never evaluates an anchor. Anchors are paired by the proof first, then by weights that match
only each other, and last by their place in the graph. Attributes play no part, so a wrong stride
shows as one changed op and not as two ops without partners.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.pairing.keys import STATED, StepKeys, stated_kind
from tracer.compare.pairing.weights import unit_rows
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import Layer, layer_of
from tracer.compare.steps.loops import WholeSelection
from tracer.meanings.attention import Rotary, WriteCache
from tracer.meanings.control import Choose, Control
from tracer.meanings.detection import DetectionPostProcess, NonMaxSuppression
from tracer.meanings.indexing import Gather, GatherElements, GatherND
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.meanings.slabs import GatherSlabs
from tracer.steps.record import Ref, Step

_ALIKE = 0.95  # median |cosine|: int4 weights stay above this, and unrelated ones far below
_MARGIN = 0.1  # over the runner-up
_MOST_RIVALS = 64
_MOST_PASSED = 8
_MOST_SCORES = 1 << 20
_LOOKUPS = Gather | GatherElements | GatherND | GatherSlabs


class Anchors:
    """The anchors of one model."""

    def __init__(
        self, flow: DataFlow, proved_ops: Container[Step], assumes_mask: bool = False
    ) -> None:
        """The `proved_ops` ops are proved, and need no partner.

        With `assumes_mask`, the probes meet a fused attention's assumption about its mask.
        """
        self.flow = flow
        ops = [op for op in flow.ops if not (assumes_mask and _needs_valid_positions(flow, op))]
        self.layers = {op: layer for op in ops if (layer := layer_of(flow, op))}
        self.opaque = {op for op in ops if op not in self.layers and _is_opaque(flow, op)}
        self.ops = [op for op in flow.ops if op in self.layers or op in self.opaque]
        self.open = [op for op in self.ops if op not in proved_ops]

    def family(self, op: Step) -> Hashable:
        """A key that two anchors must share to be a pair: a layer's size, or an op's kind."""
        if layer := self.layers.get(op):
            return layer.kind == "table", layer.rows, layer.columns
        node, meaning = op.site.node, op.meaning
        if isinstance(meaning, Choose):
            return "branch"
        if isinstance(meaning, Control):
            return stated_kind(meaning)
        if isinstance(meaning, STATED):
            return node.dialect, node.rule or node.op, stated_kind(meaning)
        return getattr(meaning, "name", type(meaning).__name__)

    @cached_property
    def samples(self) -> dict[Step, Array]:
        """A few rows and columns of each unproved layer's weights, with each row scaled to length
        1.
        """
        found = {}
        for op in self.open:
            if (layer := self.layers.get(op)) and layer.first_weights.array is not None:
                some = layer.sample(
                    spread_indices(layer.rows, 9), spread_indices(layer.columns, 61)
                )
                found[op] = unit_rows(some).astype(np.float32)
        return found

    def likeness(self, ops: Sequence[Step], other: Anchors, others: Sequence[Step]) -> Array:
        """A matrix of the median |cosine| between the rows of a layer of each model."""
        left = np.stack([self.samples[op] for op in ops], 1)
        right = np.stack([other.samples[op] for op in others], 2)
        return np.asarray(np.median(abs(left @ right), 0))


def _needs_valid_positions(flow: DataFlow, op: Step) -> bool:
    """Whether an op writes to a cache or looks up rotary angles, which needs valid positions."""
    if op.site in flow.broken or not flow.can_probe(*op.results):
        return False
    steps = [one.meaning for one in op.site.steps]
    is_lookup = isinstance(op.meaning, Gather) and any(isinstance(one, Rotary) for one in steps)
    return is_lookup or isinstance(op.meaning, WriteCache)


def _is_opaque(flow: DataFlow, op: Step) -> bool:
    """Whether probes cannot be run through an op, or would not test it well enough."""
    meaning = op.meaning
    if meaning.varies or not meaning.has_values or _crops_at_run_time(op):
        return True
    shaped = flow.reading.shaped
    if _is_suppression(meaning) or (shaped and any(ref in shaped for ref in op.results)):
        return True
    results = () if isinstance(meaning, WholeSelection) else op.results
    tensors = [*[ref for ref in op.operands if ref in flow.data], *results]
    if op.site in flow.broken or not flow.can_probe(*tensors):
        return True
    if isinstance(meaning, WriteCache) and len(op.operands) > 3:
        return True  # a probe of a mask would not give it the length that the cache has
    # Where data indexes a constant, a probe would reach only some of its elements.
    return isinstance(meaning, _LOOKUPS) and op.operands[0] not in flow.data


def _crops_at_run_time(op: Step) -> bool:
    """Whether it is ONNX's Resize of a box that is data. A random box may miss the whole image."""
    if not isinstance(op.meaning, Stated):
        return False
    return op.site.node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"


def _is_suppression(meaning: Meaning) -> bool:
    """Whether it is a non-maximum suppression. Random boxes seldom show a wrong threshold."""
    is_named = isinstance(meaning, ShapeOnly) and meaning.name == "CombinedNonMaxSuppression"
    return is_named or isinstance(meaning, (NonMaxSuppression, DetectionPostProcess))


def pair_anchors(
    before: Anchors,
    after: Anchors,
    proved: Mapping[Step, Step],
    inputs: Mapping[Ref, Ref],
    keys: StepKeys,
) -> dict[Step, Step]:
    """Maps AFTER's anchors to their partners in BEFORE. `proved` and `inputs` map the same way."""
    pairs = {op: proved[op] for op in after.ops if op in proved}
    taken = set(pairs.values())
    ours, theirs = _families(before, taken), _families(after, set(pairs))
    if not ours or not theirs:
        return pairs
    for family, ops in theirs.items():
        pairs.update(_by_weights(before, list(ours[family]), after, list(ops)))
    _pair_by_place(before, after, pairs, inputs, keys)
    return pairs


def _pair_by_place(
    before: Anchors,
    after: Anchors,
    pairs: dict[Step, Step],
    inputs: Mapping[Ref, Ref],
    keys: StepKeys,
) -> None:
    """Adds to `pairs` the anchors that are fed by the same inputs and paired anchors."""
    taken = set(pairs.values())
    ours, theirs = _families(before, taken), _families(after, set(pairs))
    places, waiting = _AnchorPlaces(before, taken), {op for ops in theirs.values() for op in ops}
    feeds = {ref: places.feeds[counterpart] for ref, counterpart in inputs.items()}
    for op in after.flow.ops:
        feed = 0
        for ref in op.operands:
            feed |= feeds.get(ref, 0)
        if op in waiting:
            rivals = ours[family := after.family(op)]
            is_last = len(rivals) == len(theirs[family]) == 1
            first = [*islice(rivals, _MOST_RIVALS)]
            in_place = [other for other in first if places.feed(other) == feed]
            ranks = {  # an anchor that is in place outranks all that are not
                other: _rank(before, other, after, op, bool(in_place), keys)
                for other in in_place or first
            }
            best = max(ranks, key=ranks.__getitem__, default=None)  # the earliest of equals
            if best and (ranks[best][0] or is_last):
                pairs[op] = best
                places.take(best)
                del rivals[best]
            del theirs[family][op]
        feeds.update(dict.fromkeys(op.results, places.bits[pairs[op]] if op in pairs else feed))


def _families(anchors: Anchors, taken: set[Step]) -> defaultdict[Hashable, dict[Step, None]]:
    found: defaultdict[Hashable, dict[Step, None]] = defaultdict(dict)
    for op in anchors.open:
        if op not in taken:
            found[anchors.family(op)][op] = None
    return found


def _by_weights(
    before: Anchors, ours: list[Step], after: Anchors, theirs: list[Step]
) -> Iterator[tuple[Step, Step]]:
    """The pairs of layers whose weights are like each other's and like no third layer's."""
    ours = [op for op in ours if op in before.samples]
    theirs = [op for op in theirs if op in after.samples]
    if not 0 < len(ours) * len(theirs) <= _MOST_SCORES or before.layers[ours[0]].columns < 4:
        return
    scores = after.likeness(theirs, before, ours)
    for row, column in enumerate(scores.argmax(1)):
        near = scores[row, column] - _MARGIN
        is_alone = (scores[row] > near).sum() == (scores[:, column] > near).sum() == 1
        if is_alone and scores[row, column] > _ALIKE:
            yield theirs[row], ours[column]


def _rank(
    before: Anchors, other: Step, after: Anchors, op: Step, is_in_place: bool, keys: StepKeys
) -> tuple[float, ...]:
    """A sort key for how well two anchors match. If its first number is 0, they do not match."""
    is_named = other.site.node.name == op.site.node.name and not op.site.node.name.isdecimal()
    if op in after.opaque:
        is_equal = keys.whole(before.flow, other) == keys.whole(after.flow, op)
        return 2 * is_in_place + (is_equal and is_named), is_equal, is_named
    ours, theirs = before.layers[other], after.layers[op]
    cosine = shuffled = 0.0
    if other in before.samples and op in after.samples:
        cosine = float(np.median(abs((before.samples[other] * after.samples[op]).sum(1))))
        shuffled = is_in_place and cosine <= _ALIKE and _is_shuffle(ours, theirs)
    is_alike = cosine > _ALIKE and ours.columns >= 4
    near = round(cosine, 2) if cosine > 0.7 else 0
    return 2 * is_in_place + is_alike, shuffled, near, is_named


def _is_shuffle(ours: Layer, theirs: Layer) -> bool:
    """Whether two layers may hold the same weights in another order: their squares sum alike."""
    powers = [layer.power().sum() for layer in (ours, theirs)]
    return bool(abs(powers[0] - powers[1]) <= 1e-4 * powers[0])


class _AnchorPlaces:
    """Where BEFORE's anchors are in the graph: which inputs and anchors feed each, as a bit set."""

    def __init__(self, anchors: Anchors, taken: set[Step]) -> None:
        self._ops = anchors.ops
        self.bits = {op: 1 << place for place, op in enumerate(anchors.ops)}
        self._unpaired = sum([bit for op, bit in self.bits.items() if op not in taken])
        self.feeds = {
            ref: 1 << place for place, ref in enumerate(anchors.flow.inputs, len(self.bits))
        }
        self._nearest: dict[Step, int] = {}
        for op in anchors.flow.ops:
            feed = 0
            for ref in op.operands:
                feed |= self.feeds.get(ref, 0)
            self._nearest[op] = feed
            self.feeds.update(dict.fromkeys(op.results, self.bits.get(op, feed)))

    def take(self, op: Step) -> None:
        """Notes that an anchor now has a partner."""
        self._unpaired &= ~self.bits[op]

    def feed(self, op: Step) -> int:
        """The inputs and paired anchors that feed an op. It looks past a few unpaired anchors."""
        found = self._nearest[op]
        for _ in range(_MOST_PASSED + 1):
            if not (unpaired := found & self._unpaired):
                return found
            last = self._ops[unpaired.bit_length() - 1]
            found = found ^ self.bits[last] | self._nearest[last]
        return -1
