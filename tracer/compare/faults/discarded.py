"""Finds differences that no output depends on, because later ops drop the elements that differ.

The walk compares whole tensors, but a model may go on to slice some elements off, or to mask them.
That was only seen at the sizes and on the values that were tested, so it is a doubt and no "same".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from math import prod

import numpy as np
from msgspec.structs import replace

from tracer.compare.faults.influence import Influence
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.questions import EqualityResult, Question, Reader
from tracer.compare.steps.layers import Layer, fixed_shape, layer_of
from tracer.compare.thresholds import LARGE_INTEGER
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step

_MOST_ROUNDS = 12
_LARGE_GAP = 0.05  # of the largest. Smaller gaps may be rounding, and are left to the next round.


class DiscardCheck:
    def __init__(self, tester: EqualityTester) -> None:
        self._tester, self._flow = tester, tester.before.flow
        self._are_masks_open = False
        self._influences: dict[bool, Influence] = {}  # each keeps values for one state of the masks

    def hides(self, question: Question, answer: EqualityResult, readers: Sequence[Step]) -> bool:
        """Whether the tensors differ only in discarded elements. `readers` are the ops that ask."""
        reader = next(iter(readers), None)
        if not self._hides(question, answer, reader):
            return False
        # A mask that is an input hides nothing when it is all ones.
        with self._masks_open():
            answer = self._tester.answer(question)
            return answer.status == "same" or self._hides(question, answer, reader)

    def hides_channels(self, layer: Layer, channels: list[int]) -> bool:
        """Whether some output channels of a layer are discarded."""
        marks = np.zeros((*layer.places, layer.rows), bool)
        marks[..., channels] = True
        marks = layer.native(marks)
        if self._influence.reaches_an_end(layer.result, marks):
            return False
        with self._masks_open():
            return not self._influence.reaches_an_end(layer.result, marks)

    def _hides(self, question: Question, answer: EqualityResult, reader: Step | None) -> bool:
        """Sets the elements that differ aside and compares the rest, until that agrees."""
        hidden = np.array(False)
        if question.before in self._flow.graph.outputs:  # which may be read as codes, too
            return False
        for _ in range(_MOST_ROUNDS):
            if not answer.arrays or len({one.shape for one in answer.arrays}) > 1:
                return False
            hidden = hidden | _large_gaps(*answer.arrays)
            start = self._start(question, hidden, reader)
            if start is None or self._influence.reaches_an_end(*start):
                return False
            ours, theirs = (
                partial(_without, hidden, read)
                for read in (question.read_before, question.read_after)
            )
            with self._masks_fixed():
                answer = self._tester.answer(replace(question, read_before=ours, read_after=theirs))
            if answer.status != "different":
                break
        return True

    def _start(
        self, question: Question, marks: Array, reader: Step | None
    ) -> tuple[Ref, Array] | None:
        """Marks on a tensor of BEFORE's, from those on the data as the question reads it."""
        shape = fixed_shape(question.before)
        # Reading only moves and pads, so numbering the elements shows where each came from.
        sources = question.read_before(np.arange(1.0, prod(shape) + 1).reshape(shape))[marks]
        if sources.all():
            own = np.zeros(prod(shape), bool)
            own[sources.astype(np.int64) - 1] = True
            return question.before, own.reshape(shape)
        layer = layer_of(self._flow, reader) if reader else None
        return (layer.result, _under_windows(layer, marks)) if layer and layer.taps else None

    @contextmanager
    def _masks_fixed(self) -> Iterator[None]:
        """Keeps the search for rare values off the masks, since the marks hold for these only."""
        probes = self._tester.probes
        added = {*self._masks} - probes.fixed
        probes.fixed |= added
        yield
        probes.fixed -= added

    @contextmanager
    def _masks_open(self) -> Iterator[None]:
        """Gives each mask the value at which it hides nothing."""
        before, after = self._tester.before, self._tester.after
        usual = {ref: before.given[ref] for ref in self._masks}

        def feed(given: Mapping[Ref, Callable[[], Array | None]]) -> None:
            before.given.update(given)
            for side in (before, after) if given else ():
                side.values.clear()

        feed({ref: partial(_filled, usual[ref](), top) for ref, top in self._masks.items()})
        self._are_masks_open = True
        with self._masks_fixed():
            yield
        self._are_masks_open = False
        feed(usual)

    @property
    def _influence(self) -> Influence:
        state, tester = self._are_masks_open, self._tester
        if state not in self._influences:
            self._influences[state] = Influence(tester.before, tester.probes, self._masks)
        return self._influences[state]

    @cached_property
    def _masks(self) -> dict[Ref, int]:
        """The inputs that are masks or lengths, each with the value at which it hides nothing."""
        tester, found = self._tester, {}
        for ref in self._flow.inputs:
            is_probed = ref in tester.before.given and tester.before.value(ref) is not None
            domain = tester.probes.domains.get(ref) if is_probed else None
            if domain and domain.role in ("mask", "count"):
                found[ref] = min(domain.high, LARGE_INTEGER)
        return found


def _large_gaps(ours: Array, theirs: Array) -> Array:
    is_alike = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    gaps = np.where(is_alike, 0, np.nan_to_num(abs(1.0 * ours - theirs), nan=np.inf))
    return np.asarray(~is_alike & (gaps >= _LARGE_GAP * gaps.max()))


def _filled(array: Array | None, value: int) -> Array | None:
    return None if array is None else np.full_like(array, value)


def _without(hidden: Array, read: Reader, array: Array) -> Array:
    array = read(array)
    return np.where(hidden, np.zeros((), array.dtype), array)


def _under_windows(layer: Layer, marks: Array) -> Array:
    """The results of a convolution whose windows meet a mark on its padded data."""
    found = marks.any(-1)
    slides = [way for way in layer.slides if way.taps > 1 or way.places > 1]
    if found.ndim - len(slides) not in (0, 1):
        return np.array(True)
    for axis, way in enumerate(slides, found.ndim - len(slides)):
        starts = np.arange(way.places) * (way.stride if way.taps > 1 else 1)
        taps = starts[:, None] + np.arange(way.taps) * way.dilation
        found = found.take(taps, axis, mode="clip").any(axis + 1)
    return layer.native(
        np.broadcast_to(found.reshape(*layer.places, 1), (*layer.places, layer.rows))
    )
