"""Decides when a model for a large image of a fixed size may be tested on a small image.

What is proved at the true size needs no test. Each unproved step must treat a neighbourhood of
pixels in the same way at both sizes, and must meet the borders in the same way.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from math import prod

from tracer.compare.pairing.keys import hashable, meaning_key
from tracer.compare.proof.proving import Proof
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.layout import Slide
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.resize import Resize
from tracer.meanings.views import View
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

_LARGE = 1 << 22  # elements of a tensor that is costly to probe
_PERIODS = (96, 192, 384, 768)  # multiples of the usual total strides
_WINDOWS = Conv | ConvTranspose | Pool
_LOCAL = _WINDOWS | Pointwise | PerChannel | Cast | BatchNorm | View | Concat | Pad | MatMul
_SUMMING = Reduce | Norm | Softmax | Cumulative | MatMul


def smaller_sides(proof: Proof) -> Iterator[dict[Dim, int]]:
    """Sizes to try in place of the inputs' long sides, the least first."""
    refs = [ref for steps in proof.unproved for step in steps for ref in step.operands]
    shapes = [ref.fact.shape or () for ref in refs if not ref.constant]
    if not proof.rounds or all(_fixed_elements(shape) < _LARGE for shape in shapes):
        return
    inputs = [ref.fact.shape or () for ref in proof.traces[0].main.inputs]
    sides = {n for shape in inputs if len(shape) > 2 for n in shape if isinstance(n, int)}
    for period in _PERIODS:
        found: dict[Dim, int] = {}
        for side in sorted(n for n in sides if n >= 3 * period):
            size = period + side % period
            found[side] = size + period * (size in {*sides, *found.values()})
        if found:
            yield found


def _fixed_elements(shape: Sequence[Dim]) -> int:
    return prod(size for size in shape if isinstance(size, int))


def stands_for(small: Proof, large: Proof) -> bool:
    """Whether a test of what is unproved on the small image holds for the large one too."""
    if not small.rounds or not all(map(_are_traced_alike, small.traces, large.traces)):
        return False
    for proof in (small, large):
        ours, theirs = map(_not_local, proof.traces, proof.rounds[-1].graphs, proof.unproved)
        if ours != theirs:
            return False
    sides = zip(small.unproved, large.unproved, large.rounds[-1].graphs)
    return all(
        len(steps) == len(large_steps)
        and all(
            _has_same_settings(step, large_step, graph)
            for step, large_step in zip(steps, large_steps)
        )
        and _do_windows_fit(steps, large_steps)
        for steps, large_steps, graph in sides
    )


def _are_traced_alike(small: Trace, large: Trace) -> bool:
    steps, large_steps = small.graph.steps, large.graph.steps
    if len(steps) != len(large_steps):
        return False
    for step, large_step in zip(steps, large_steps):
        if step.site.node is not large_step.site.node or type(step.meaning) is not type(
            large_step.meaning
        ):
            return False
        facts = [(one.fact, other.fact) for one, other in zip(step.operands, large_step.operands)]
        if all(one == other for one, other in facts):
            continue
        # A size may go into other sizes and shapes, but not into the numbers that are computed.
        reads_size = any(one.contents != other.contents for one, other in facts)
        is_shaping = step.is_move or isinstance(step.meaning, Resize)
        if reads_size and not is_shaping and any(r.fact.contents is None for r in step.results):
            return False
        # A long sum may overflow a narrow type where a short one does not.
        if isinstance(step.meaning, _SUMMING) and facts[0][0].dtype not in ("float32", "float64"):
            return False
        if not _do_windows_fit([step], [large_step]):
            return False
    return True


def _not_local(trace: Trace, graph: StepGraph, steps: Sequence[Step]) -> Counter[Hashable]:
    """Counts the steps whose effect may depend on the exact size.

    Both models must have the same.
    """
    return Counter(
        (meaning_key(trace, step), *[_setting(graph, ref) for ref in step.operands])
        for step in steps
        if not isinstance(step.meaning, _LOCAL)
    )


def _setting(graph: StepGraph, ref: Ref) -> Hashable:
    return hashable(ref.fact.shape), None if ref in graph.data else hashable(ref.fact.contents)


def _has_same_settings(small: Step, large: Step, graph: StepGraph) -> bool:
    if small.site.node is not large.site.node or len(small.operands) != len(large.operands):
        return False
    if not isinstance(large.meaning, _LOCAL) or isinstance(large.meaning, View):
        return type(small.meaning) is type(large.meaning)
    return small.meaning == large.meaning and all(
        theirs in graph.data or _setting(graph, ours) == _setting(graph, theirs)
        for ours, theirs in zip(small.operands, large.operands)
    )


def _do_windows_fit(steps: Sequence[Step], large_steps: Sequence[Step]) -> bool:
    """Whether the small image is large enough for a chain of windows, and suits their strides.

    No pixel may see both borders, and each last window must end as far from the border as it does
    on the large image.
    """
    reached: Counter[tuple[Dim, int]] = Counter()
    for step, large_step in zip(steps, large_steps):
        if not isinstance(meaning := step.meaning, _WINDOWS):
            continue
        if step.operands[0].fact.shape is None or step.results[0].fact.shape is None:
            return False
        for axis, (ours, theirs) in enumerate(
            zip(_slides(meaning, step), _slides(meaning, large_step))
        ):
            if ours.size == theirs.size:
                continue
            reached[ours.size, axis] += (ours.taps - 1) * ours.dilation
            if not isinstance(ours.size, int):
                return False
            suits_stride = (theirs.size - ours.size) % ours.stride == 0
            suits_stride |= isinstance(meaning, ConvTranspose)
            if not suits_stride or ours.size <= 2 * reached[ours.size, axis] + 2:
                return False
    return True


def _slides(meaning: Conv | ConvTranspose | Pool, step: Step) -> list[Slide]:
    result, shapes = step.results[0].fact.shape, [ref.fact.shape or () for ref in step.operands]
    if isinstance(meaning, Pool):
        return meaning.slides(result, shapes[0])
    return meaning.slides(result, shapes[0], shapes[1])
