"""Tells inputs of one type and shape apart, by the layers that they feed and their order of use."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from tracer.compare.pairing.anchors import Anchors
from tracer.compare.steps.flow import DataFlow
from tracer.engine.record import Trace
from tracer.meanings.attention import Attention
from tracer.meanings.creation import ShapeOf, Sizes
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step

_MOST_FOLLOWED = 64  # tensors between an input and the layers that it meets
_MOST_SCORED = 1 << 10  # the most layers of one shape that are compared each with each
_NEAR = 0.95  # the median |cosine| of their rows
_PRODUCTS = Attention | MatMul | Einsum | Conv | ConvTranspose


class InputUse:
    """How each model uses its inputs. Both lists have an entry for each model."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        flows = [DataFlow(trace) for trace in traces]
        anchors = [Anchors(flow, ()) for flow in flows]
        met = [[_layers_met(one, ref) for ref in one.flow.inputs] for one in anchors]
        for one, found in zip(anchors, met):
            one.open = list(dict.fromkeys(op for ops in found for op in ops))
        names = _common_names(*anchors)
        # The layers that an input reaches first, of those that both models have.
        self.layers = [
            [frozenset([names[op] for op in ops if op in names]) for ops in found] for found in met
        ]
        self.orders = [_order_of_use(flow) for flow in flows]


def _reads_values(op: Step) -> bool:
    return not isinstance(op.meaning, ShapeOf | Sizes)


def _layers_met(anchors: Anchors, start: Ref) -> list[Step]:
    """The first layers that an input feeds. Empty if it passes too many tensors on the way."""
    refs, seen, layers = [start], set(), []
    for ref in refs:
        for op in anchors.flow.users(ref):
            if op not in seen and _reads_values(op):
                seen.add(op)
                layers += [op] if op in anchors.layers else []
                refs += () if op in anchors.layers else op.results
            if len(refs) > _MOST_FOLLOWED:
                return []
    return layers


def _common_names(before: Anchors, after: Anchors) -> dict[Step, Hashable]:
    """Gives one key to the layers of both models that have the same weights, or nearly the same."""
    groups: dict[Hashable, tuple[list[Step], list[Step]]] = {}
    for side, one in enumerate((before, after)):
        for op, sample in one.samples.items():
            key: Hashable = one.family(op), sample.round(4).tobytes()
            groups.setdefault(key, ([], []))[side].append(op)
    names: dict[Step, Hashable] = {}
    rest: dict[Hashable, tuple[list[Step], list[Step]]] = {}
    for key, (ours, theirs) in groups.items():
        if ours and theirs:
            names |= dict.fromkeys(ours + theirs, key)
        else:
            family = before.family(ours[0]) if ours else after.family(theirs[0])
            rest.setdefault(family, ([], []))[not ours].extend(ours + theirs)
    for ours, theirs in rest.values():
        for pair in _nearest(before, ours, after, theirs):
            names |= dict.fromkeys(pair, pair[0])
    return names


def _nearest(
    before: Anchors, ours: list[Step], after: Anchors, theirs: list[Step]
) -> Iterator[tuple[Step, Step]]:
    """The pairs of layers whose weights are nearly equal, and nearer to each other than to any
    other.
    """
    if not ours or not theirs or max(len(ours), len(theirs)) > _MOST_SCORED:
        return
    scores = before.likeness(ours, after, theirs)
    rows = scores.argmax(0)
    for row, column in enumerate(scores.argmax(1)):
        if rows[column] == row and scores[row, column] > _NEAR:
            yield ours[row], theirs[column]


def _order_of_use(flow: DataFlow) -> list[int]:
    """The indices of the inputs, sorted by how many matrix products follow each, the most first.

    So a decoder's caches come layer by layer, and keys before values. Ties go by the order in which
    a walk back from the outputs meets the inputs.
    """
    heights: dict[Ref, int] = {}
    for op in reversed(flow.ops):
        height = max([heights.get(ref, 0) for ref in op.results], default=0)
        for ref in op.operands if _reads_values(op) else ():
            heights[ref] = max(heights.get(ref, 0), height + isinstance(op.meaning, _PRODUCTS))
    ends = sorted(flow.outputs, key=lambda ref: heights.get(ref, 0))
    turns: dict[Ref, int] = {}
    for op in in_order(ends, flow.maker.get):
        for ref in op.operands if _reads_values(op) else ():
            turns.setdefault(ref, len(turns))
    keys = [(-heights.get(ref, -1), turns.get(ref, len(turns))) for ref in flow.inputs]
    return sorted(range(len(keys)), key=keys.__getitem__)
