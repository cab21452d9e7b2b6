"""Makes a decoder's tokens, masks and positions, for a prefill and the steps after it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from tracer.meanings.meaning import Array
from tracer.running.made_up import (
    InputMaker,
    InputSlot,
    Resizing,
    flags_of,
    mask_from,
    positions_from,
    resizing,
)

STEPS = 3  # after the first call: one reads what the prefill left, and the others what a step did
_MOST_PADDING = 3  # tokens; with more, a sliding window might hold nothing else
_LONGEST_PREFILL = 256  # tokens; each has a score for every word


class AttentionSpan(Struct, frozen=True):
    """What a call attends to, as the models were traced."""

    new: int  # tokens in the call
    total: int  # with those in the cache
    grows: bool  # or else the total stays, and places that are not filled yet are masked
    slides: bool  # then those places are the first, and otherwise the last
    is_sized: bool  # the user chose `new`


class TokenSequence:
    """The inputs for one sequence, call by call. The cache starts with `past` tokens."""

    def __init__(self, maker: InputMaker, window: AttentionSpan, past: int) -> None:
        self._maker, self._window, self._past = maker, window, past
        slots = [slot for slot in maker.slots if not slot.ref.constant]
        self._masks = [
            slot
            for slot in slots
            if slot.role in ("mask", "bias") and slot.shape[1:][-1:] == (window.total,)
        ]
        self._positions = [slot for slot in slots if slot.role == "position"]
        counts = [
            s
            for s in slots
            if s.feeder.takes_integers(s.ref) and (s.role, s.span) == ("other", None)
        ]
        if not (window.grows or window.slides or self._positions) and len(counts) == 1:
            self._positions = counts  # something must say where in the cache to write
        self._switches = [
            slot for slot in slots if (slot.ref.fact.dtype, slot.ref.fact.size) == ("bool", 1)
        ]
        self._main, self._axis = token_input([one for one in slots if one.shape], window.new)
        self._sizes: Resizing = {}
        self._arrays: dict[InputSlot, Array] = {}
        self._seen = np.ones((0, 0), bool)  # for each row and token so far: False at padding
        self.real = self._seen  # the same for the last call's tokens

    @property
    def has_words(self) -> bool:
        return self._main.role == "id"

    def prefill(self, given: Mapping[InputSlot, Array]) -> dict[InputSlot, Array]:
        """The inputs of the first call.

        A made-up prompt has the length at which the last step reaches the traced total.
        """
        window, main = self._window, self._main
        own = (not self._axis, window.new), (False, window.total)
        self._sizes = {key: size for key, size in resizing(given).items() if key not in own}
        count = window.new
        if main in given:
            count = given[main].shape[self._axis]
        elif main.is_free(self._axis) and not (self._past or window.is_sized):
            count = min(max(window.total - STEPS, 2), _LONGEST_PREFILL)
        rows = main.resized(self._sizes)[0] if self._axis else 1
        self._seen, real = np.ones((rows, self._past), bool), np.ones((rows, count), bool)
        for mask in self._masks[:1]:
            if mask in given and given[mask].shape == real.shape:
                real = flags_of(mask, given[mask])
            elif self._past:
                self._seen = self._maker.padded(mask, rows, self._past, _MOST_PADDING)
            else:
                real = self._maker.padded(mask, rows, count, _MOST_PADDING)
        return self._call(dict(given), real)

    def step(self, scores: Mapping[str, Array] | None) -> dict[InputSlot, Array]:
        """The inputs of the next call, or none if the cache is full.

        Given a model's outputs, it feeds the likeliest tokens.
        """
        window, main = self._window, self._main
        count = 1 if main.is_free(self._axis) else window.new
        if not (window.grows or window.slides) and self._seen.shape[1] + count > window.total:
            return {}
        moving = {main, *self._masks, *self._positions, *self._switches}
        sizes = self._resizing(count, self._seen.shape[1] + count)
        kept = {
            slot: array
            for slot, array in self._arrays.items()
            if slot not in moving and not self._has_tokens(slot, sizes)
        }
        if scores and count == 1 and (words := self._likeliest(scores)) is not None:
            kept[main] = main.feeder.fitted(main.ref, words.reshape(main.resized(sizes)))
        return self._call(kept, np.ones((len(self._seen), count), bool))

    def _has_tokens(self, slot: InputSlot, sizes: Resizing) -> bool:
        is_like_ids = slot.role == "id" and slot.shape == self._main.shape
        return is_like_ids or slot.resized(sizes) != slot.resized(self._sizes)

    def _likeliest(self, outputs: Mapping[str, Array]) -> Array | None:
        words = self._main.span[1] + 1 if self._main.role == "id" and self._main.span else None
        rows, count = self.real.shape
        for scores in outputs.values():
            if scores.shape[-1:] == (words,) and scores.size // scores.shape[-1] in (
                rows * count,
                rows,
            ):
                best = scores.argmax(-1).reshape(rows, -1)
                last = count - 1 - self.real[:, ::-1].argmax(-1)
                chosen: Array = best[np.arange(rows), np.minimum(last, best.shape[1] - 1)]
                return chosen
        return None

    def _resizing(self, count: int, total: int) -> Resizing:
        window = self._window
        grown = {(False, window.total): total} if window.grows else {}
        return {
            **self._sizes,
            **grown,
            (not self._axis, window.new): count,
            (False, window.new): count,
        }

    def _call(self, arrays: dict[InputSlot, Array], real: Array) -> dict[InputSlot, Array]:
        had_past, count = self._seen.shape[1] > 0, real.shape[1]
        self._seen, self.real = np.concatenate([self._seen, real], 1), real
        sizes = self._resizing(count, self._seen.shape[1])
        made = {slot: np.full(slot.shape, had_past) for slot in self._switches}
        made |= {slot: self._mask(slot, slot.resized(sizes)) for slot in self._masks}
        made |= {slot: self._places(slot, slot.resized(sizes)) for slot in self._positions}
        fitted = {slot: slot.feeder.fitted(slot.ref, array) for slot, array in made.items()}
        self._arrays = self._maker.filled(fitted | arrays, sizes)
        return self._arrays

    def _mask(self, slot: InputSlot, shape: tuple[int, ...]) -> Array:
        seen, (_, total), count = self._seen, self._seen.shape, self.real.shape[1]
        if len(shape) > 2 and shape[-2] == count:  # with a row for each query, it is causal too
            seen = seen[:, np.newaxis] & np.tri(count, total, total - count, bool)
        spare = max(shape[-1] - total, 0)
        edges = [(0, 0)] * (seen.ndim - 1) + [(spare, 0) if self._window.slides else (0, spare)]
        return mask_from(slot, np.pad(seen, edges)[..., -shape[-1] :], shape)

    def _places(self, slot: InputSlot, shape: tuple[int, ...]) -> Array:
        """The positions of the new tokens. They skip padding, unless they also index the cache."""
        count, total = self.real.shape[1], self._seen.shape[1]
        places = np.arange(total - count, total)
        if shape == self.real.shape and self._window.grows:
            places = np.maximum(self._seen.cumsum(1) - 1, 0)[:, -count:]
        is_for_each = shape[-1:] == (count,)  # or else it is the first token's
        return positions_from(slot, places if is_for_each else np.asarray(places.flat[0]), shape)


def token_input(slots: list[InputSlot], new: int | None) -> tuple[InputSlot, int]:
    """The input that has the new tokens, as ids or as vectors, and the axis that counts them."""

    def axis(slot: InputSlot) -> int:
        return min(len(slot.shape) - 1, 1)

    def rank(slot: InputSlot) -> tuple[bool, bool, bool]:
        return new not in (None, slot.shape[axis(slot)]), slot.role != "id", slot.role != "other"

    main = min(slots, key=rank)
    return main, axis(main)
