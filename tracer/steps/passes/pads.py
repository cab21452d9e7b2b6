"""Folds zero padding into the convolution that follows it."""

from __future__ import annotations

from msgspec.structs import replace

from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Pad
from tracer.meanings.window import Conv
from tracer.steps.passes.layers import plain_convolution
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import source_of, view_source, viewed
from tracer.steps.record import Ref, Step


def _absorbed(graph: Rewriter, step: Step) -> Ref | None:
    """conv(pad(x, a), pads=b) = conv(x, pads=a + b)"""
    conv, (data, kernel) = step.meaning, step.operands
    assert isinstance(conv, Conv)
    space, weights = spatial_axes(conv.data), graph.shape(kernel)
    pad = graph.maker(source_of(graph, data)[0])
    if not (pad and weights and _adds_zeros(graph, pad)) or conv.window.input_dilations:
        return None
    before, after = map(graph.formulas, pad.operands[1:3])
    if before is None or after is None or not (frame := view_source(graph, data, space)):
        return None
    shape, added, pads = list(data.fact.shape or ()), dict(enumerate(zip(before, after))), []
    for index, (axis, tap) in enumerate(zip(space, spatial_axes(conv.kernel))):
        own, extra = conv.window.pads(index, shape[axis], weights[tap]), added.pop(frame.axes[axis])
        if not all(isinstance(amount, int) and amount >= 0 for amount in (*own, *extra)):
            return None
        pads.append((own[0] + extra[0], own[1] + extra[1]))
        shape[axis] -= sum(extra)
    if any(pair != (0, 0) for pair in added.values()):
        return None
    unpadded = viewed(graph, pad.operands[0], frame.fitted(tuple(shape))[1])
    wider = replace(conv, window=replace(conv.window, padding=tuple(pads)))
    return graph.emit(wider, unpadded, kernel, fact=step.results[0].fact)


def _absorbed_plainly(graph: Rewriter, step: Step) -> Ref | None:
    """The same, and then drops the padding that no window reads."""
    made = _absorbed(graph, step)
    conv = graph.maker(made) if made else None
    return (conv and plain_convolution(graph, conv)) or made


def _unstated_zero(graph: Rewriter, step: Step) -> Ref | None:
    """pad(x, amounts, 0) = pad(x, amounts)"""
    if len(step.operands) < 4 or not _adds_zeros(graph, step):
        return None
    return graph.emit(step.meaning, *step.operands[:3], fact=step.results[0].fact)


def _adds_zeros(graph: Rewriter, step: Step) -> bool:
    meaning = step.meaning
    is_plain = isinstance(meaning, Pad) and meaning.mode == "constant"
    if not is_plain or any(gap != 0 for gap in getattr(meaning, "interior", ())):
        return False
    return all(graph.number(value) == 0 for value in step.operands[3:])


pads = Pass("pads", [(Conv, _absorbed)])
plain_pads = Pass("pads", [(Pad, _unstated_zero), (Conv, _absorbed_plainly)])
