"""The tensors of one model that a runtime can show, and the pairs that match in two models."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tracer.analyses.layout import Roles, layouts
from tracer.compare.record import Arrangement, Comparison
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.frameworks.runtimes.protocol import RunResult
from tracer.ir.arrays import as_dtype
from tracer.ir.constant import Quantization
from tracer.ir.order import reach
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reshaping import Regrouping
from tracer.meanings.shape_only import ShapeOnly
from tracer.running.accuracy.kinds import ahead_of_softmax
from tracer.running.addresses import addresses
from tracer.running.layouts import rearranged
from tracer.running.pair import Sample
from tracer.running.scales import TOLERANCES, as_reals, as_stored, precisions, scale_of
from tracer.steps.record import Ref

_KEEP_NUMBERS = (Cast, Copy, Quantize, Dequantize, Regrouping)


class MeasuredModel:
    """One model's trace, with the address, scale and precision of each tensor."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.graph = trace, trace.graph
        # What is drawn at random differs from run to run, and says nothing.
        drawn = reach(filter(_is_random, trace.graph.maker), trace.graph.followers)
        self.addresses = {ref: key for ref, key in addresses(trace).items() if ref not in drawn}
        self._scales: dict[Ref, Quantization | None] = {}

    @cached_property
    def precisions(self) -> dict[Ref, str]:
        return precisions(self.trace)

    @cached_property
    def roles(self) -> dict[Ref, Roles]:
        return layouts(self.trace)

    @cached_property
    def masks(self) -> set[Ref]:
        return ahead_of_softmax(self.graph)

    def sized_for(self, feeds: Mapping[str, Array]) -> MeasuredModel:
        """The same model, traced at the sizes of some inputs."""
        inputs = {ref.native.id: ref for ref in self.trace.main.inputs}
        shapes: dict[str | None, tuple[int, ...]] = {
            key: array.shape for key, array in feeds.items() if key in inputs
        }
        if all(inputs[key].fact.shape == shapes[key] for key in inputs if key in shapes):
            return self
        options = replace(self.trace.options, inputs=shapes, dims={}, variables={})
        return MeasuredModel(run(self.trace.model, options))

    def native(self, ref: Ref) -> Ref:
        """The tensor of the file that has a ref's numbers, once its op has rounded or reshaped
        them.
        """
        while ref not in self.addresses:
            steps = [
                step
                for step in self.graph.users(ref)
                if step.operands[0] is ref and isinstance(step.meaning, _KEEP_NUMBERS)
            ]
            if ref.value is not None or not steps:
                break
            ref = steps[0].results[0]
        return self._as_read(ref)

    def _as_read(self, ref: Ref) -> Ref:
        """For a float that is only quantised, the quantised tensor: its range may act as a ReLU."""
        steps = self.graph.users(ref)
        if not steps or not all(isinstance(s.meaning, Quantize) for s in steps):
            return ref
        stored = steps[0].results[0]
        is_usable = ref is steps[0].operands[0] and stored in self.addresses
        return stored if is_usable and self.scale(stored) else ref

    def scale(self, ref: Ref) -> Quantization | None:
        if ref not in self._scales:
            self._scales[ref] = scale_of(ref, self.graph)
        return self._scales[ref]

    def holds_reals(self, ref: Ref) -> bool:
        return "float" in (ref.fact.dtype or "") or self.scale(ref) is not None

    def reals(self, ref: Ref, outcome: RunResult) -> Array | None:
        seen = outcome.tensors.get(self.addresses.get(ref, ""))
        if seen is None or seen.array is None:
            return None
        return as_reals(seen.array, self.scale(ref))

    def stored(self, ref: Ref, reals: Array) -> Array:
        """Converts real numbers to the type of a tensor."""
        scale = self.scale(ref)
        if scale and ref.fact.dtype in np.sctypeDict:
            return as_stored(reals, scale, ref.fact.dtype or "")
        return as_dtype(reals, ref.fact.dtype)


def _is_random(ref: Ref) -> bool:
    return bool(ref.step and isinstance(ref.step.meaning, ShapeOnly) and ref.step.meaning.random)


class TwinTensors(NamedTuple):
    """A tensor of before and the matching one of after, at the sizes of the comparison."""

    before: Ref
    after: Ref
    way: Arrangement | None

    def precision(self, sides: tuple[MeasuredModel, MeasuredModel]) -> str:
        found = (sides[0].precisions.get(self.before), sides[1].precisions.get(self.after))
        return next((name for name in TOLERANCES if name in found), "float32")

    def forward(self, array: Array, shape: tuple[int, ...]) -> Array | None:
        """An array of before's, in the layout of after's."""
        if self.way is None and array.squeeze().shape != tuple(n for n in shape if n != 1):
            return None
        return rearranged(array, self.way, self.before.fact.shape, shape)

    def backward(self, array: Array, shape: tuple[int, ...]) -> Array:
        """An array of after's, in the layout of before's. One that does not fit stays as it is."""
        if self.way is None or array.size != np.prod(shape):
            return array
        if self.way.keeps_order:
            return array.reshape(shape)
        moved = np.empty(shape, array.dtype)
        view = self.forward(moved, array.shape)
        if view is None:
            return array
        if np.may_share_memory(view, moved):  # a plain transpose
            view[...] = array
        else:
            moved.ravel()[self.forward(np.arange(array.size).reshape(shape), array.shape)] = array
        return moved

    def shown(
        self, sides: tuple[MeasuredModel, MeasuredModel], outcomes: tuple[RunResult, RunResult]
    ) -> tuple[Array, Array] | None:
        """Both as real numbers in before's layout, if both runtimes showed them."""
        first = sides[0].reals(self.before, outcomes[0])
        second = sides[1].reals(self.after, outcomes[1])
        if first is None or second is None:
            return None
        return first, self.backward(second, first.shape)


def output_twins(comparison: Comparison) -> list[TwinTensors]:
    given = [port for port in comparison.outputs if not any(port.is_state)]
    return [TwinTensors(p.before, p.after, p.arrangement) for p in given if p.before and p.after]


def all_twins(
    comparison: Comparison, sides: tuple[MeasuredModel, MeasuredModel]
) -> list[TwinTensors]:
    """All pairs of matching tensors, in running order."""
    ways = {
        (sides[0].native(one.before), sides[1].native(one.after)): one.arrangement
        for one in comparison.matches
    }
    ways |= {(one.before, one.after): one.way for one in output_twins(comparison)}
    return [TwinTensors(before, after, way) for (before, after), way in ways.items()]


def non_padding(
    shape: tuple[int, ...], sample: Sample, channels: int | None = None
) -> Array | None:
    """Flags that broadcast against a tensor and are false at padding. None if it has none.

    The axis of the tokens is the first that has their number, and is not that of the channels.
    """
    if sample.real is not None and not sample.real.all() and len(shape) > 1:
        rows, tokens = sample.real.shape
        ones = [1] * (len(shape) - 1)
        if shape[0] == rows:
            for axis in range(1, len(shape)):
                if shape[axis] == tokens and axis != channels:
                    return sample.real.reshape(rows, *ones[: axis - 1], tokens, *ones[axis:])
        elif shape[0] == rows * tokens:
            return sample.real.reshape(-1, *ones)
    if sample.filler and shape[:1] == (sample.count + sample.filler,):
        return (np.arange(shape[0]) < sample.count).reshape(-1, *[1] * (len(shape) - 1))
    return None


def zero_padding(first: Array, second: Array, flags: Array | None) -> tuple[Array, Array]:
    """With 0 in both at the padding, so that it adds to no sum."""
    if flags is None or first.shape != second.shape:
        return first, second
    return np.where(flags, first, 0), np.where(flags, second, 0)
