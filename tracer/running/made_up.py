"""Makes up the inputs that the user has not given, so that they are valid together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from math import prod
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.errors import InputError
from tracer.meanings.meaning import Array
from tracer.render.quoting import shell_word
from tracer.running.feeds import Feeder, InputRole
from tracer.running.scales import ValueRange
from tracer.steps.record import Ref

# From a size of the traces to that of a call. The flag is True for a first axis.
Resizing: TypeAlias = Mapping[tuple[bool, int], int]

_MOST_ELEMENTS = 1 << 29
# The extremes of calibration data lie about four deviations from its middle. That data is smooth,
# and noise drives layers harder, so it gets half the spread.
_DEVIATIONS_IN_RANGE = 16
_MOST_SETTINGS = 4  # numbers in an input such as a speed, a temperature or a few noise scales
_HIDDEN = -1e4  # what a mask adds to a score; float16 can still add a score to it


class InputSlot(Struct, frozen=True, eq=False):
    """An input that needs an array. A paired input has one slot, which describes before's side."""

    ref: Ref
    feeder: Feeder
    role: InputRole
    span: ValueRange | None
    frozen: Collection[int] = ()  # axes that only the other model fixes
    is_unpaired: bool = False  # the other model has no such input

    @property
    def name(self) -> str:
        return value_name(self.ref.native)

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.ref.fact.shape
        sizes = tuple([size for size in shape or () if isinstance(size, int)])
        if sizes != shape:
            flag = f"--input {shell_word(f'{self.name}=DIMS')}"
            raise InputError(f"{self.name} has no definite shape; give it with {flag}")
        if (count := prod(sizes)) > _MOST_ELEMENTS:
            raise InputError(f"{self.name} would have {count:,} elements; choose smaller sizes")
        return sizes

    def is_free(self, axis: int) -> bool:
        """Whether both models allow any size along this axis."""
        declared = self.ref.native.declared
        stated = (declared and declared.shape) or ()
        size = stated[axis] if len(stated) == len(self.shape) else None
        return not (isinstance(size, int) and size >= 0) and axis not in self.frozen

    def resized(self, sizes: Resizing) -> tuple[int, ...]:
        """Its shape at other sizes. A vector of positions counts tokens; any other counts rows."""
        is_first = len(self.shape) > 1 or self.role != "position"
        return tuple(
            sizes.get((is_first and not axis, size), size) if self.is_free(axis) else size
            for axis, size in enumerate(self.shape)
        )


def resizing(given: Mapping[InputSlot, Array]) -> dict[tuple[bool, int], int]:
    """How the sizes of some arrays differ from those that were traced."""
    pairs = (pair for slot, one in given.items() for pair in enumerate(zip(slot.shape, one.shape)))
    return {(not axis, old): new for axis, (old, new) in pairs if old != new}


def feeds_for(trace: Trace, given: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """All inputs for one model that runs alone. No row is padded: its ops may not allow that."""
    feeder = Feeder(trace)
    slots = {ref.native.id: InputSlot(ref, feeder, *feeder.use(ref)) for ref in trace.graph.inputs}
    own = {slots[key]: feeder.given(slots[key].ref, array) for key, array in given.items()}
    arrays = InputMaker(list(slots.values()), seed, may_pad=False).filled(own, {})
    return {key: arrays[slot] for key, slot in slots.items()}


class InputMaker:
    """Makes up arrays that suit each input's role: masks, positions, ids, lengths or noise."""

    def __init__(self, slots: Sequence[InputSlot], seed: int, may_pad: bool) -> None:
        """`may_pad` allows padded rows. It is False when the user gives some of the inputs."""
        self.slots, self.may_pad = slots, may_pad
        self._random = np.random.default_rng(seed)
        self.has_drawn = False
        self.lacks_whole_row = False  # the only row was padded, so the last places went untried

    def filled(self, given: Mapping[InputSlot, Array], sizes: Resizing) -> dict[InputSlot, Array]:
        """An array for each slot, in its own type."""
        arrays = dict(given)
        for slot in self.slots:
            if slot not in arrays:
                arrays[slot] = slot.feeder.fitted(slot.ref, np.asarray(self._made(slot, sizes)))
        return arrays

    def real_tokens(self, arrays: Mapping[InputSlot, Array]) -> Array | None:
        """A flag for each row and token, False at padding. Of several masks, it reads the last."""
        masks = [slot for slot in self.slots if self._masks_tokens(slot)]
        return flags_of(masks[-1], arrays[masks[-1]]) if masks else None

    def padded(self, slot: InputSlot, rows: int, length: int, most: int = _MOST_ELEMENTS) -> Array:
        """Flags for rows that end early, as a tokenizer pads them. Each row keeps a token.

        Of several rows, the first is not padded. A bool mask is padded in every row, because True
        may mean padding there, and a row of only True would then mask everything.
        """
        if not self.may_pad or slot.is_unpaired or length < 2:
            return np.ones((rows, length), bool)
        self.lacks_whole_row |= rows == 1 and slot.ref.fact.dtype != "bool"
        shares = np.arange(rows) + (rows == 1 or slot.ref.fact.dtype == "bool")
        cut = -(-length * (shares % 3) // 4)
        cut = np.clip(cut, slot.ref.fact.dtype == "bool", most)
        return np.arange(length) < length - cut[:, np.newaxis]

    def _masks_tokens(self, mask: InputSlot) -> bool:
        is_named = "mask" in mask.name.lower()
        return (mask.role, len(mask.shape)) == ("mask", 2) and any(
            one.shape[:2] == mask.shape and (one.role == "id" or (is_named and one.shape[2:]))
            for one in self.slots
        )

    def _made(self, slot: InputSlot, sizes: Resizing) -> Array:
        shape, dtype = slot.resized(sizes), slot.ref.fact.dtype
        if slot.ref.constant and (fixed := slot.ref.constant.read()) is not None:
            return np.array(fixed)
        if slot.role == "bias" or self._masks_tokens(slot):
            return mask_from(slot, self.padded(slot, shape[0], shape[-1]), shape)
        if slot.role == "beams":
            return np.arange(prod(shape))
        if slot.role == "position" and shape and shape[-1] > 1:
            return positions_from(slot, np.arange(shape[-1]), shape)
        if slot.role == "length" and (length := self._length(slot, sizes)):
            lengths: Array = self.padded(slot, shape[0], length).sum(-1)
            return lengths if shape[0] > 1 else np.full(shape, length)
        if slot.role == "id" and (slot.is_unpaired or not self.may_pad) and _is_segment(slot):
            return np.zeros(shape)
        if slot.role == "mask" and dtype != "bool" and (len(shape) < 3 or not self.may_pad):
            return np.ones(shape)
        if slot.role == "position" or (slot.feeder.takes_integers(slot.ref) and slot.span is None):
            # 1 is valid as a length, a count or a divisor.
            return np.full(shape, min(1, slot.span[1]) if slot.span else 1)
        self.has_drawn = True
        return self._drawn(slot, shape)

    def _length(self, slot: InputSlot, sizes: Resizing) -> int | None:
        """The length that a vector of lengths refers to.

        It is the only free axis, after the first, of the first input with as many rows.
        """
        for one in self.slots:
            if len(one.shape) > 1 and one.shape[0] == slot.shape[0]:
                free = [
                    size for at, size in enumerate(one.resized(sizes)) if at and one.is_free(at)
                ]
                return free[0] if len(free) == 1 else None
        return None

    def _drawn(self, slot: InputSlot, shape: tuple[int, ...]) -> Array:
        random, dtype = self._random, slot.ref.fact.dtype
        if dtype == "string":
            return random.choice(["one", "two words", "3"], shape)
        if dtype == "bool" or slot.role == "mask":  # a lone one is a switch such as `training`
            mask = np.asarray(random.random(shape) < 0.8 * (prod(shape) > 1))
            if prod(shape) > 1:
                mask[..., :1] = True  # so that no row is masked whole
            return mask
        if slot.span is None:
            is_small = len(shape) < 2 and prod(shape) <= _MOST_SETTINGS
            is_setting = is_small and any(len(one.shape) > 1 for one in self.slots)
            return random.uniform(0.5, 1.5, shape) if is_setting else random.normal(size=shape)
        low, high = slot.span
        if slot.role == "id" or slot.feeder.takes_integers(slot.ref):
            return random.integers(int(low), int(high), shape, endpoint=True)
        middle, spread = (low + high) / 2, (high - low) / _DEVIATIONS_IN_RANGE
        return np.clip(random.normal(middle, spread, shape), low, high)


def _is_segment(slot: InputSlot) -> bool:
    """Whether the input says which sentence each token belongs to."""
    return "type" in slot.name.lower() or "segment" in slot.name.lower()


def _is_inverted(slot: InputSlot) -> bool:
    """PyTorch's own transformer layers take True for padding."""
    return "key_padding" in slot.name.lower()


def flags_of(slot: InputSlot, mask: Array) -> Array:
    flags: Array = (mask != 0) != _is_inverted(slot)
    return flags


def mask_from(slot: InputSlot, seen: Array, shape: tuple[int, ...]) -> Array:
    """A mask in the input's own form. The axes of `seen` are rows, perhaps queries, and keys."""
    seen = seen[: shape[0]]
    seen = seen.reshape(len(seen), *[1] * (len(shape) - seen.ndim), *seen.shape[1:])
    mask = np.where(seen, 0, _HIDDEN) if slot.role == "bias" else seen != _is_inverted(slot)
    return np.broadcast_to(mask, shape)


def positions_from(slot: InputSlot, places: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.minimum(places, slot.span[1]) if slot.span else places, shape)
