"""Inputs for a run, in the types that the model takes: the user's own, or seeded ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from tracer.compare.record import Comparison
from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.ir.errors import InputError
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.indexing import Gather, GatherElements, GatherND, OneHot
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Quantize
from tracer.meanings.slabs import GatherSlabs
from tracer.render.quoting import shell_word
from tracer.running.layouts import rearranged
from tracer.running.scales import as_reals, as_stored, scale_of
from tracer.steps.record import Ref, Step

_MOST_ELEMENTS = 1 << 29
# The extremes of calibration data lie about four deviations from its middle. That data is smooth,
# and noise drives layers harder, so it gets half the spread.
_DEVIATIONS_IN_RANGE = 16
_KEEP_INDICES = ("add", "sub", "select", "where", "max", "min", "maximum", "minimum", "clip")


class Feeder:
    """Makes the inputs of one model, traced at concrete sizes."""

    def __init__(self, trace: Trace, seed: int) -> None:
        self._graph, self._random = trace.graph, np.random.default_rng(seed)

    def feeds(self, data: Mapping[str, Array]) -> dict[str, Array]:
        return {
            ref.native.id: self._given(ref, data[ref.native.id])
            if ref.native.id in data
            else self.made(ref, self.span(ref))
            for ref in self._graph.inputs
        }

    def _given(self, ref: Ref, array: Array) -> Array:
        """Refuses what a cast would garble, such as uint8 pixels for an int8 input."""
        with np.errstate(invalid="ignore"):
            fitted = self.fitted(ref, array)
        is_quantised = array.dtype.kind == "f" and scale_of(ref, self._graph)
        if ref.fact.dtype in INTEGERS and not is_quantised and (fitted != array).any():
            wrong = array[fitted != array].flat[0]
            raise InputError(f"{title(ref.native)} takes {ref.fact.dtype}, and is given {wrong}")
        return fitted

    def fitted(self, ref: Ref, array: Array) -> Array:
        """An array in the input's type. Floats are quantised for an input that has a scale."""
        dtype, scale = ref.fact.dtype, scale_of(ref, self._graph)
        if (dtype == "string") != (array.dtype.kind in "SU"):
            raise InputError(f"{title(ref.native)} takes {dtype}, and is given {array.dtype.name}")
        if dtype and scale and array.dtype.kind == "f":
            return as_stored(array, scale, dtype)
        return array if dtype == "string" else array.astype(numpy_dtype(dtype), order="C")

    def made(self, ref: Ref, span: tuple[float, float] | None) -> Array:
        shape, dtype = _sizes(ref), ref.fact.dtype
        if ref.constant and (given := ref.constant.read()) is not None:
            return np.array(given)
        if dtype == "string":
            return self._random.choice(["one", "two words", "3"], shape)
        if dtype == "bool":  # a scalar is a switch such as `training`, and the rest are masks
            mask = np.asarray(self._random.random(shape) < 0.8 * bool(shape))
            if shape:
                mask[..., :1] = True  # so that no row is masked whole
            return mask
        if dtype in INTEGERS and not scale_of(ref, self._graph):
            low, high = span or (1, 1)  # 1 is valid as a mask, a length, a count or a divisor
            drawn = self._random.integers(int(low), int(high), shape, endpoint=True)
            return self.fitted(ref, np.asarray(drawn))
        return self.fitted(ref, np.asarray(self._reals(shape, span)))

    def _reals(self, shape: tuple[int, ...], span: tuple[float, float] | None) -> Array:
        if span is None:
            return self._random.normal(size=shape)
        low, high = span
        middle, spread = (low + high) / 2, (high - low) / _DEVIATIONS_IN_RANGE
        return np.clip(self._random.normal(middle, spread, shape), low, high)

    def span(self, ref: Ref) -> tuple[float, float] | None:
        """The values that an input may have, if the model tells."""
        if ref.fact.dtype in INTEGERS and not scale_of(ref, self._graph):
            return self._integer_span(ref)
        uses = [step for step, one in self._uses(ref) if one is step.operands[0]]
        for stored in (ref, *[s.results[0] for s in uses if isinstance(s.meaning, Quantize)]):
            if (scale := scale_of(stored, self._graph)) and len(scale.scale) == 1:
                ends = as_reals(np.array(integer_range(str(stored.fact.dtype))), scale)
                return float(ends[0]), float(ends[1])
        return None

    def _integer_span(self, ref: Ref) -> tuple[int, int] | None:
        low, high = integer_range(str(ref.fact.dtype))
        if counts := [n for step, one in self._uses(ref) if (n := _index_count(step, one))]:
            return 0, min(min(counts) - 1, high)
        if len(ref.fact.shape or ()) >= 3 and "mask" not in title(ref.native).lower():  # an image
            return (0, 255) if high >= 255 else (low, high)
        return None

    def _uses(self, start: Ref) -> Iterator[tuple[Step, Ref]]:
        """The steps that read an input's values, as they are or moved about."""
        pending, known = [start], {start}
        for ref in pending:
            for step in self._graph.users(ref):
                yield step, ref
                if _passes_on(step, ref):
                    pending += [one for one in step.results if one not in known]
                    known.update(step.results)


def both_feeds(
    comparison: Comparison, feeders: Sequence[Feeder], data: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Both get the same reals, within the range that both can take."""
    before, after = feeders
    ours, theirs = before.feeds(data), after.feeds({})
    for port in comparison.inputs:
        one, twin = port.before, port.after
        if one is None or twin is None:
            continue
        array = data.get(one.native.id)
        if array is None:
            array = before.made(
                one, _overlap([*filter(None, (before.span(one), after.span(twin)))])
            )
        ours[one.native.id] = stored = before.fitted(one, array)
        reals = as_reals(stored, scale_of(one, comparison.before.graph))
        moved = rearranged(reals, port.arrangement, one.fact.shape, theirs[twin.native.id].shape)
        if moved is not None:
            theirs[twin.native.id] = after.fitted(twin, moved)
    return ours, theirs


def _overlap(spans: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    if not spans:
        return None
    lows, highs = zip(*spans)
    return (max(lows), min(highs)) if max(lows) <= min(highs) else None


def _passes_on(step: Step, ref: Ref) -> bool:
    meaning = step.meaning
    if isinstance(meaning, Pointwise):
        return ref.fact.dtype in INTEGERS and meaning.function in _KEEP_INDICES
    is_moved = meaning.moves < 0 or ref in step.operands[: meaning.moves]
    return is_moved or isinstance(meaning, Cast | Copy)


def _index_count(step: Step, ref: Ref) -> int | None:
    """How many values an index may take at a step."""
    meaning, shape = step.meaning, step.operands[0].fact.shape
    sizes: Sequence[object] = ()
    if isinstance(meaning, OneHot) and ref is step.operands[0]:
        sizes = step.operands[1].fact.contents or ()
    elif shape and ref in step.operands[1:2]:
        if isinstance(meaning, Gather | GatherElements):
            sizes = shape[meaning.axis :][:1]
        elif isinstance(meaning, GatherND | GatherSlabs):
            depth = (ref.fact.shape or (1,))[-1] if isinstance(meaning, GatherND) else 1
            sizes = shape[: depth if isinstance(depth, int) else 1]
    return min([size for size in sizes if isinstance(size, int)], default=None)


def _sizes(ref: Ref) -> tuple[int, ...]:
    name, shape = title(ref.native), ref.fact.shape
    sizes = tuple([size for size in shape or () if isinstance(size, int)])
    if sizes != shape:
        flag = f"--input {shell_word(f'{name}=DIMS')}"
        raise InputError(f"{name} has no definite shape; give it with {flag}")
    if prod(sizes) > _MOST_ELEMENTS:
        raise InputError(f"{name} would have {prod(sizes):,} elements; choose smaller sizes")
    return sizes
