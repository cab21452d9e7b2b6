"""Makes the inputs of both models for one sample.

A sample is one call, or for a model with state several calls, each of which reads the state that
the last one left. Both models get the same real numbers, each in its own layout and type. Only the
state is not shared: each model gets back its own.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, get_args

import numpy as np

from tracer.compare.proof.mask_assumption import needs_whole_mask
from tracer.compare.record import Comparison, PortPair
from tracer.ir.dtypes import FLOATS
from tracer.ir.errors import InputError
from tracer.meanings.meaning import Array
from tracer.running.carried import CarriedState, Sides, carried_ports, fed_buffers
from tracer.running.feeds import Feeder, InputRole
from tracer.running.layouts import in_other_layout
from tracer.running.made_up import InputMaker, InputSlot, resizing
from tracer.running.scales import ValueRange
from tracer.running.tokens import STEPS, AttentionSpan, TokenSequence, token_input
from tracer.steps.record import Ref

Arrays: TypeAlias = dict[str, Array]  # by ids, or by addresses


class ModelCall(NamedTuple):
    feeds: tuple[Arrays, Arrays]
    real: Array | None  # for each row and token, False at padding


# After each call, the generator is sent the results of both models.
Calls: TypeAlias = Generator[ModelCall, Sequence[Arrays], None]


class PairFeeder:
    """Makes the calls for each sample. A `side` is 0 for before, and 1 for after."""

    def __init__(self, comparison: Comparison, seed: int, given: Mapping[str, Array]) -> None:
        """`given` is the first sample. If it has a value for some state, that is a plain input."""
        self._traces = comparison.before, comparison.after
        self._feeders = Feeder(comparison.before), Feeder(comparison.after)
        self._carried = {
            port: sides
            for port, sides in carried_ports(comparison).items()
            if not (port.before and port.before.native.id in given)
            or any(one and one.is_kept for one in sides)
        }
        self._ports = {slot: port for port in comparison.inputs for slot in self._slots(port)}
        plain = [slot for slot, port in self._ports.items() if port not in self._carried]
        self._by_id = {s.ref.native.id: s for s in self._ports if s.feeder is self._feeders[0]}
        may_pad = not (given or any(needs_whole_mask(trace.graph) for trace in self._traces))
        self.maker = InputMaker(plain, seed, may_pad)
        self._state_maker = InputMaker([s for s in self._ports if s not in plain], seed + 1, False)
        self._window = self._decoder_window()

    def fetched(self, side: int) -> list[str]:
        """The addresses to fetch from a model: its outputs, and the state that is fed back."""
        outputs = [value.id for value in self._traces[side].model.graph.outputs]
        state = [one.address for one in self._held(side) if one.address]
        return list(dict.fromkeys([*outputs, *state]))

    def keeps_state(self, side: int) -> bool:
        """Whether a run may leave something behind in the runtime."""
        graph, inputs = self._traces[side].graph, fed_buffers(self._traces[side])
        return not inputs and any(one.written or not one.is_followed for one in graph.state)

    @property
    def can_start_warm(self) -> bool:
        """Whether a made-up cache can stand in for an empty one, which some models refuse."""
        is_explicit = not any(one.is_own for side in (0, 1) for one in self._held(side))
        return is_explicit and self._window is not None and self._window.grows

    def calls(self, given: Mapping[str, Array], is_warm: bool = False) -> Calls:
        """Yields the calls for one sample. With `is_warm`, a cache starts with made-up tokens."""
        own = {self._slot(key): array for key, array in given.items()}
        own = {slot: self._checked(slot, one) for slot, one in own.items()}
        own = {slot: one for slot, one in own.items() if self._ports[slot] not in self._carried}
        can_empty = not is_warm and self._can_empty()
        state, past = self._start(own, can_empty)
        tokens = TokenSequence(self.maker, self._window, past) if self._window else None
        arrays = tokens.prefill(own) if tokens else self.maker.filled(own, resizing(own))
        # After a user's sample, take steps only if the model itself can predict the next tokens.
        may_step = self._can_step() and (not given or (tokens and tokens.has_words))
        for step in range(STEPS + 1):
            real = tokens.real if tokens else self.maker.real_tokens(arrays)
            ours, theirs = self._fed(arrays)
            results = yield ModelCall((ours | state[0], theirs | state[1]), real)
            if step == STEPS or not may_step:
                return
            state = [self._fed_back(side, state[side], results[side]) for side in (0, 1)]
            if tokens is None:
                arrays = self.maker.filled({}, {})
            elif not (arrays := tokens.step(results[0] if given else None)):
                return

    def id_out_of_range(self, given: Mapping[str, Array]) -> str | None:
        """Says which input has an id beyond its table, as a likely reason for a refusal.

        It is no proof, because each column of ids can have its own table.
        """
        for slot, array in ((self._slot(key), array) for key, array in given.items()):
            if slot.role == "id" and slot.span and array.size and array.max() > slot.span[1]:
                return f"{slot.name} takes ids up to {slot.span[1]:.0f}, and is given {array.max()}"
        return None

    def _slots(self, port: PortPair) -> list[InputSlot]:
        """The slots for a pair of inputs: one if before's array can be converted for after."""
        sides = [
            (ref, feeder) for ref, feeder in zip((port.before, port.after), self._feeders) if ref
        ]
        if port in self._carried:
            uses: list[tuple[InputRole, ValueRange | None]] = [("other", None)] * len(sides)
        else:
            uses = [feeder.use(ref) for ref, feeder in sides]
        if len(sides) == 1 or not port.arrangement:
            return [InputSlot(*side, *use, is_unpaired=True) for side, use in zip(sides, uses)]
        role = min((role for role, _ in uses), key=get_args(InputRole).index)
        spans = [span for own, span in uses if span and (own == role or role == "position")]
        return [InputSlot(*sides[0], role, _overlap(spans), port.frozen)]

    def _slot(self, key: str) -> InputSlot:
        if key not in self._by_id:
            raise InputError(f"it has {key}, which the first sample does not have")
        return self._by_id[key]

    def _checked(self, slot: InputSlot, array: Array) -> Array:
        if self._ports[slot] in self._carried and array.any():
            raise InputError(f"{slot.name} cannot be given, since a model keeps it for itself")
        twin = self._ports[slot].after
        # An array in after's own integer type, such as uint8 pixels, is already quantised for it.
        if twin and slot.ref.fact.dtype in FLOATS and array.dtype.name == twin.fact.dtype:
            array = self._feeders[1].reals(twin, array)
        return slot.feeder.given(slot.ref, array)

    def _fed(self, arrays: Mapping[InputSlot, Array]) -> tuple[Arrays, Arrays]:
        feeds: tuple[Arrays, Arrays] = {}, {}
        for slot, array in arrays.items():
            port = self._ports[slot]
            feeds[self._feeders.index(slot.feeder)][slot.ref.native.id] = array
            if not slot.is_unpaired and port.after and port.arrangement:
                reals = in_other_layout(slot.feeder.reals(slot.ref, array), port.arrangement)
                if reals is None:
                    shape = list(array.shape)
                    raise InputError(
                        f"{slot.name} of {shape} cannot be laid out for the second model"
                    )
                feeds[1][port.after.native.id] = self._feeders[1].fitted(port.after, reals)
        return feeds

    def _held(self, side: int) -> list[CarriedState]:
        return [one for sides in self._carried.values() if (one := sides[side])]

    def _decoder_window(self) -> AttentionSpan | None:
        """What a decoder attends to, or None if the models have no cache of tokens."""
        slots = [slot for slot in self.maker.slots if slot.shape and not slot.ref.constant]
        for one in (*self._held(0), *self._held(1)) if slots else ():
            axis, total, new = one.growing_axis, one.room, None
            if axis is not None and one.left.fact.size is not None:
                new = one.left.fact.sizes[axis] - one.ref.fact.sizes[axis]
            main, at = token_input(slots, new)
            total = total if axis is None else one.ref.fact.sizes[axis] + main.shape[at]
            if total is not None and new in (None, main.shape[at]):
                stated = self._ports[main].shapes[self._feeders.index(main.feeder)] or ()
                is_sized = len(stated) > at and isinstance(stated[at], int)
                return AttentionSpan(main.shape[at], total, axis is not None, one.slides, is_sized)
        return None

    def _can_empty(self) -> bool:
        """Whether the cache can start empty: it is a variable, or an input of free length."""
        is_own = any(one.is_own for side in (0, 1) for one in self._held(side))
        return is_own or not self._is_past_fixed()

    def _is_past_fixed(self) -> bool:
        return any(
            isinstance(shape[axis], int)
            for port, sides in self._carried.items()
            for one, shape in zip(sides, port.shapes)
            if one and shape and not one.is_own and (axis := one.growing_axis) is not None
        )

    def _can_step(self) -> bool:
        """Whether both models carry their state on, so that later calls should agree too."""
        shared = [sides for port, sides in self._carried.items() if port.before and port.after]
        caches = [sides for sides in self._carried.values() if any(s and s.writer for s in sides)]
        owned = [sides for sides in shared if any(one and one.is_own for one in sides)]
        is_known = self._window is not None or not any(one.growing_axis for one in self._held(0))
        is_whole = all(map(_is_carried_by_both, (*caches, *owned))) and any(
            map(_is_carried_by_both, shared)
        )
        return is_known and is_whole and not self._is_past_fixed()

    def _start(self, own: Mapping[InputSlot, Array], can_empty: bool) -> tuple[list[Arrays], int]:
        """Each model's state for the first call, and the count of tokens that a cache then has."""
        rows = {key: size for key, size in resizing(own).items() if key[0]}
        state, past = list(self._fed(self._state_maker.filled({}, rows))), 0
        for port, sides in self._carried.items():
            stated = next((one.start for one in sides if one and one.start is not None), None)
            is_own = any(one and one.is_own for one in sides)
            for side, (ref, one) in enumerate(zip((port.before, port.after), sides)):
                if ref is None:
                    continue
                array, axis = state[side].pop(ref.native.id), one.growing_axis if one else None
                if one and one.start is not None and not one.is_kept:
                    array = self._feeders[side].fitted(ref, one.start)
                elif is_own or (one and one.writer and (axis is None or can_empty)):
                    array = self._first(side, ref, port, stated, _shortened(array, axis, stated))
                past = past if axis is None else array.shape[axis]
                if not (one and one.is_kept):
                    state[side][ref.native.id] = array
        return state, past

    def _first(
        self, side: int, ref: Ref, port: PortPair, start: Array | None, shape: tuple[int, ...]
    ) -> Array:
        """The first value of some state: that of the other model's variable, or zeros."""
        if start is None or not start.any():
            return self._feeders[side].fitted(ref, np.zeros(shape))
        way = port.arrangement
        if way and not way.keeps_order and start.ndim == len(way.order):
            start = start.transpose(way.order if side else tuple(np.argsort(way.order)))
        return self._feeders[side].fitted(ref, np.resize(start, shape))

    def _fed_back(self, side: int, state: Arrays, results: Arrays) -> Arrays:
        """The state for the next call.

        A merged decoder returns an empty tensor for a cache that it has only read, and then the old
        value stays.
        """
        state = dict(state)
        for one in self._held(side):
            key, left = one.ref.native.id, results.get(one.address or "")
            if left is not None and left.size:
                left = left.reshape(state[key].shape) if left.ndim != state[key].ndim else left
                state[key] = self._feeders[side].fitted(one.ref, left)
        return state


def _is_carried_by_both(sides: Sides) -> bool:
    return all(one is not None and (one.is_kept or one.address is not None) for one in sides)


def _shortened(array: Array, axis: int | None, start: Array | None) -> tuple[int, ...]:
    """The shape of a cache that holds only what it starts with."""
    shape = list(array.shape)
    if axis is not None:
        shape[axis] = 0 if start is None else start.size * shape[axis] // max(array.size, 1)
    return tuple(shape)


def _overlap(spans: Sequence[ValueRange]) -> ValueRange | None:
    """The range that both can take."""
    if not spans:
        return None
    lows, highs = zip(*spans)
    return (max(lows), min(highs)) if max(lows) <= min(highs) else None
