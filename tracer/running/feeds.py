"""Finds out what one model's inputs are for, and converts arrays to their types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from tracer.compare.steps.domains import Domain, domain_in_floats, domain_of
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.variables import beam_inputs
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS, integer_range
from tracer.ir.errors import InputError
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.indexing import Gather, GatherElements, GatherND, OneHot
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Quantize
from tracer.meanings.slabs import GatherSlabs
from tracer.running.scales import ValueRange, as_reals, as_stored, range_of, scale_of
from tracer.steps.record import Ref, Step

# A "bias" is a mask of floats that is added to scores, and "beams" reorders the rows of a cache.
InputRole: TypeAlias = Literal["mask", "bias", "beams", "position", "id", "length", "other"]

_KEEP_INDICES = ("add", "sub", "select", "where", "max", "min", "maximum", "minimum", "clip")


class Feeder:
    """Knows the inputs of one model, which was traced at concrete sizes."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._graph = trace, trace.graph

    def given(self, ref: Ref, array: Array) -> Array:
        """Converts a user's array. Refuses one that a cast would change, such as 200 for int8."""
        with np.errstate(invalid="ignore"):
            fitted = self.fitted(ref, array)
        is_quantised = array.dtype.kind == "f" and scale_of(ref, self._graph)
        if ref.fact.dtype in INTEGERS and not is_quantised and (fitted != array).any():
            wrong = array[fitted != array].flat[0]
            raise InputError(
                f"{value_name(ref.native)} takes {ref.fact.dtype}, and is given {wrong}"
            )
        return fitted

    def fitted(self, ref: Ref, array: Array) -> Array:
        """An array in the input's type. Floats are quantised for an input that has a scale."""
        dtype, scale = ref.fact.dtype, scale_of(ref, self._graph)
        is_lost = array.dtype.kind == "c" and "complex" not in (dtype or "")
        if is_lost or (dtype == "string") != (array.dtype.kind in "SU"):
            raise InputError(
                f"{value_name(ref.native)} takes {dtype}, and is given {array.dtype.name}"
            )
        if dtype and scale and array.dtype.kind == "f":
            return as_stored(array, scale, dtype)
        return array if dtype == "string" else array.astype(numpy_dtype(dtype), order="C")

    def reals(self, ref: Ref, array: Array) -> Array:
        return as_reals(array, scale_of(ref, self._graph))

    def takes_integers(self, ref: Ref) -> bool:
        """Whether the input takes plain integers, and not quantised numbers."""
        return ref.fact.dtype in INTEGERS and not scale_of(ref, self._graph)

    def use(self, ref: Ref) -> tuple[InputRole, ValueRange | None]:
        """What the model does with an input, and the range of its valid values if that is known."""
        name, rank = value_name(ref.native).lower(), len(ref.fact.shape or ())
        if ref in self._beams:
            return "beams", None
        domain, span = self._domain(ref), self._span(ref)
        if domain and domain.role == "mask" and (rank > 1 or "mask" in name):
            return "mask", (0, 1)
        if domain and domain.role in ("id", "position"):
            return "id" if domain.role == "id" else "position", (domain.low, domain.high)
        if self.takes_integers(ref):  # a look-up that the diff's analysis has not found
            is_length = span is None and rank == 1 and "len" in name
            return "id" if self._rows(ref) else "length" if is_length else "other", span
        is_added = any(map(_adds, (step for step, _ in self._uses(ref))))
        return "bias" if "mask" in name and rank > 2 and is_added else "other", span

    @cached_property
    def _beams(self) -> set[Ref]:
        return {self._graph.inputs[place] for place in beam_inputs(self._trace)}

    @cached_property
    def _flow(self) -> DataFlow:
        return DataFlow(self._trace)

    def _domain(self, ref: Ref) -> Domain | None:
        dtype = ref.fact.dtype or ""
        if dtype == "bool" or self.takes_integers(ref):
            return domain_of(self._flow, ref, dtype)
        may_be_whole = len(ref.fact.shape or ()) < 3 or "mask" in value_name(ref.native).lower()
        return domain_in_floats(self._flow, ref) if dtype in FLOATS and may_be_whole else None

    def _span(self, ref: Ref) -> ValueRange | None:
        if self.takes_integers(ref):
            return self._integer_span(ref)
        uses = [step for step, one in self._uses(ref) if one is step.operands[0]]
        for stored in (ref, *[s.results[0] for s in uses if isinstance(s.meaning, Quantize)]):
            if span := range_of(stored, self._graph):
                return span
        return None

    def _integer_span(self, ref: Ref) -> tuple[int, int] | None:
        low, high = integer_range(str(ref.fact.dtype))
        if rows := self._rows(ref):
            return 0, min(rows - 1, high)
        if len(ref.fact.shape or ()) >= 3:  # an image
            return (0, 255) if high >= 255 else (low, high)
        return None

    def _rows(self, ref: Ref) -> int | None:
        """The size of the smallest table that the input is an index into."""
        return min(filter(None, (_index_count(*use) for use in self._uses(ref))), default=None)

    def _uses(self, start: Ref) -> Iterator[tuple[Step, Ref]]:
        """The steps that read an input's values, directly or after they are moved or cast."""
        pending, known = [start], {start}
        for ref in pending:
            for step in self._graph.users(ref):
                yield step, ref
                if _passes_on(step, ref):
                    pending += [one for one in step.results if one not in known]
                    known.update(step.results)


def _adds(step: Step) -> bool:
    return isinstance(step.meaning, Attention) or step.meaning == Pointwise("add")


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
