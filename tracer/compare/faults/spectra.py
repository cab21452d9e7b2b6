"""Names a fault in an STFT or another Fourier front end. The two sides seldom have like ops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.details import ChangedSetting, SpectrumRelation, WindowSample
from tracer.compare.faults.settings import label
from tracer.compare.probing.questions import EqualityResult
from tracer.compare.record import Reason
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import layer_of
from tracer.compare.thresholds import HALF_TOLERANCE
from tracer.meanings.fourier import Fourier, Frames
from tracer.meanings.meaning import Array
from tracer.steps.record import Step

# The usual mistakes, as functions from BEFORE's result to AFTER's.
_RELATIONS = {"square": np.square, "square root": np.sqrt, "conjugate": np.conj}


def changed_spectrum(
    flows: Sequence[DataFlow], ours: Sequence[Step], theirs: Sequence[Step], answer: EqualityResult
) -> Reason | None:
    if not any(isinstance(op.meaning, Frames) for op in (*ours, *theirs)):
        return _related(ours, theirs, answer) if _is_spectral(flows) else None
    before, after = _framing(flows[0], ours), _framing(flows[1], theirs)
    if before and after:
        for what, old, new in zip(("frame length", "hop"), before[1], after[1]):
            if old != new:
                return Reason.between("window", before[0], after[0], ChangedSetting(what, old, new))
        left, right = before[2], after[2]
        excess = None if left is None or right is None else excess_of(left, right, HALF_TOLERANCE)
        if left is not None and right is not None and excess is not None:
            at = int(excess.argmax())
            sample = WindowSample(at, left.item(at), right.item(at))
            return Reason.between("spectrum", before[0], after[0], sample)
    return _related(ours, theirs, answer)


def _is_spectral(flows: Sequence[DataFlow]) -> bool:
    return any(issubclass(kind, Fourier) for flow in flows for kind in flow.meaning_types)


def _framing(
    flow: DataFlow, ops: Sequence[Step]
) -> tuple[Step, Sequence[object], Array | None] | None:
    """The op that cuts frames, their length and hop, and the window scaled to a peak of 1.

    A convolution's first kernel is for the frequency 0, and so is the window itself.
    """
    for op in ops:
        if isinstance(op.meaning, Frames) and (numbers := op.operands[1].fact.contents):
            products = [one for one in ops if label(one) == "mul"][:1]
            stored = [r for one in products for r in one.operands if r not in flow.data]
            arrays = [flow.constants[ref].array for ref in stored if ref.fact.size == numbers[0]]
            return op, numbers, _peaked(arrays[0]) if arrays else None
        layer = layer_of(flow, op)
        if layer and len(layer.taps) == 1 and layer.columns == layer.taps[0]:
            (slide,) = [way for way in layer.slides if way.taps > 1]
            array = layer.known.array
            window = None if array is None else _peaked(layer.matrix(array)[0])
            return op, (slide.taps, slide.stride), window
    return None


def _peaked(window: Array | None) -> Array | None:
    return None if window is None else window.ravel() / abs(window).max()


def _related(ours: Sequence[Step], theirs: Sequence[Step], answer: EqualityResult) -> Reason | None:
    if answer.arrays is None or answer.arrays[0].shape != answer.arrays[1].shape:
        return None
    left, right = answer.arrays
    for name, function in _RELATIONS.items() if left.dtype.kind in "fc" else ():
        if excess_of(function(left), right, HALF_TOLERANCE) is None:
            old, new = (ops[-1] if ops else None for ops in (ours, theirs))
            return Reason.between("spectrum", old, new, SpectrumRelation(name))
    return None
