"""The values of tensors that constants alone fix, and how coarsely the file stores them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.thresholds import TOLERANCE
from tracer.ir.constant import Absent, Quantization
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Value
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, FakeQuantize, Quantize
from tracer.meanings.storage import Palette
from tracer.steps.evaluator import Evaluator, computed, stored, traced_step
from tracer.steps.record import Ref, Step

NARROW = frozenset({"int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16"})
# Relative to the value. A whole step, since some converters truncate.
_HALF_STEPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_LEAST_STEP = 2.0**-23
_LEAST_NORMAL = 2.0**-14  # of float16; some converters flush what is smaller to 0
_MOST_KEPT = 1 << 27  # elements that were worked out, as against mapped from the file


@dataclass(slots=True, eq=False)
class Known:
    array: Array | None  # None if it cannot be had
    error: Any = None  # the most that storing it can have moved each element; it broadcasts
    storage: str | None = None  # the narrow type that is the reason for that
    is_absent: bool = False  # it rests on bytes that are missing
    is_code: bool = False  # narrow integers as floats: a scale makes weights of them

    @property
    def bound(self) -> Any:
        if self.error is None and self.storage in _HALF_STEPS and self.array is not None:
            floor = np.where(self.array == 0, _LEAST_NORMAL * (self.array.size > 1), _LEAST_STEP)
            return abs(self.array) * _HALF_STEPS[self.storage] + floor.astype(np.float32)
        return self.error


class Constants(Evaluator):
    """An evaluator whose values are `Known`. Codes that carry their scale are held as reals."""

    def __init__(
        self, step_of: Callable[[Ref], Step | None] = traced_step, assumed: Collection[Value] = ()
    ) -> None:
        super().__init__(None, step_of)
        self._assumed = assumed  # values whose bytes are a guess
        self._kept = 0

    def __getitem__(self, ref: Ref) -> Known:
        if ref not in self.values and self._kept > _MOST_KEPT:
            self.values.clear()
            self._kept = 0
        return self.value(ref) or Known(None)

    def is_leaf(self, ref: Ref) -> bool:
        return is_leaf(ref, self.step_of(ref))

    def leaf(self, ref: Ref) -> Known:
        fact, constant = ref.fact, ref.constant
        if constant and isinstance(constant.payload, Absent):
            return Known(None, is_absent=True)
        if (array := stored(ref)) is None:
            return Known(None)
        stated = ref.value.quantization if ref.value else None
        if stated and fact.dtype in NARROW:
            return _dequantized(array, stated, fact.dtype)
        known = Known(array, is_absent=ref.value in self._assumed)
        if fact.dtype in _HALF_STEPS:
            known.array, known.storage = array.astype(np.float32), fact.dtype
            self._kept += array.size
        elif stated and fact.dtype == "float32":
            known.error, known.storage = np.float32(max(stated.scale) / 2), "integers"
        elif fact.dtype == "float32" and _was_half(array):
            known.storage = "float16"
        return known

    def run(self, step: Step, operands: Sequence[Known]) -> list[Known]:
        self._kept += step.results[0].fact.size or 0
        return _folded(step, operands)


def are_equal(ours: Known, theirs: Known) -> bool | None:
    """Up to their rounding. None if that cannot be told."""
    if ours.array is None or theirs.array is None or ours.array.shape != theirs.array.shape:
        return None
    excess = excess_of(ours.array, theirs.array, TOLERANCE)
    bounds = [known.bound for known in (ours, theirs) if known.bound is not None]
    return excess is None or bool((excess <= sum(bounds)).all())


def _was_half(array: Array) -> bool:
    """Whether float32 numbers are float16 ones, as against round ones: some files widen them."""
    if not array.size or array.flat[0].view(np.uint32) & 0x1FFF:
        return False
    some = np.ascontiguousarray(array.flat[:256])
    bits = some.view(np.uint32)
    return not (bits & 0x1FFF).any() and bool(
        ((bits & 0xE000 != 0) & (np.rint(some * 2) != some * 2)).any()
    )


def is_leaf(ref: Ref, step: Step | None) -> bool:
    """Whether a constant's value is at hand without its step."""
    if step is None or ref.constant is not None:
        return True
    # A narrow float's steps tell how it was stored, which its contents do not.
    is_rescaled = ref.fact.dtype in FLOATS and all(r.origin is None for r in step.operands)
    return ref.fact.is_concrete and not is_rescaled and not _is_quantized(step)


def _is_quantized(step: Step) -> bool:
    return any(ref.value and ref.value.quantization for ref in step.operands[:1])


def _dequantized(array: Array, coding: Quantization, dtype: str | None) -> Known:
    try:
        scale, zero = Dequantize("float32", coding=coding).factors(array)
        return Known((array.astype(np.float32) - zero) * scale, abs(scale) / 2, dtype)
    except ValueError:
        return Known(None)


def _run(step: Step, arrays: Sequence[Array]) -> Sequence[Array]:
    """Codes are rounded, since they are what the file's weights come to. Floats are not."""
    facts, meaning = [ref.fact for ref in step.results], step.meaning
    rounds = isinstance(meaning, FakeQuantize) or (type(meaning) is Quantize and len(arrays) > 1)
    return computed(meaning, facts, arrays, rounds)


def _folded(step: Step, operands: Sequence[Known]) -> list[Known]:
    meaning, first = step.meaning, step.operands[0] if step.operands else None
    is_absent = any(one.is_absent for one in operands)
    arrays = [one.array for one in operands if one.array is not None]
    is_own_scale = isinstance(meaning, Dequantize) and len(arrays) == len(operands) == 1
    if is_own_scale and first and arrays[0].dtype.kind != "f":
        coding = meaning.coding if isinstance(meaning, Dequantize) else None
        return [_dequantized(arrays[0], coding, first.fact.dtype) if coding else Known(None)]
    made = _run(step, arrays) if len(arrays) == len(operands) else []
    if len(made) != len(step.results):
        return [_from_contents(ref, is_absent) for ref in step.results]
    results = [Known(array, is_absent=is_absent) for array in made]
    _note_errors(step, operands, results)
    return results


def _from_contents(ref: Ref, is_absent: bool) -> Known:
    return Known(stored(ref)) if ref.fact.is_concrete else Known(None, is_absent=is_absent)


def _note_errors(step: Step, operands: Sequence[Known], results: Sequence[Known]) -> None:
    meaning, result = step.meaning, results[0]
    arrays: list[Any] = [one.array for one in operands]
    source = step.operands[0].fact.dtype if operands else None
    if isinstance(meaning, Dequantize) and len(arrays) > 1:
        result.error, result.storage = abs(meaning.factors(*arrays)[0]) / 2, source
        if operands[0].storage == "palette":
            result.error, result.storage = 2 * result.error * operands[0].error, "palette"
    elif isinstance(meaning, Palette):
        gaps = np.diff(np.sort(arrays[1], -min(arrays[1].ndim, 2)), axis=-min(arrays[1].ndim, 2))
        result.error, result.storage = np.float32(gaps.max(initial=0) / 2), "palette"
    elif isinstance(meaning, FakeQuantize):
        # The grid is nudged to hold 0, so a whole step is allowed.
        result.error, result.storage = (
            abs(arrays[-1] - arrays[-2]) / (meaning.levels - 1),
            "integers",
        )
    elif isinstance(meaning, Cast | Dequantize) and meaning.dtype in FLOATS:
        result.error, result.storage = operands[0].error, operands[0].storage
        if source in NARROW and not result.storage:
            result.is_code, result.storage = True, source
        elif meaning.dtype in _HALF_STEPS:
            result.storage = result.storage or meaning.dtype
    elif isinstance(meaning, Pointwise) and operands[0].is_code and len(arrays) == 2:
        result.storage = operands[0].storage
        result.is_code = meaning.function in ("sub", "add")
        result.error = abs(arrays[1]) / 2 if meaning.function == "mul" else None
    else:
        for place, operand in enumerate(operands):
            if (bound := operand.bound) is not None:
                moved = [*arrays[:place], arrays[place] + bound, *arrays[place + 1 :]]
                for one, array in zip(results, _run(step, moved)):
                    if array.dtype.kind == "f":
                        one.error = abs(array - one.array) + (0 if one.error is None else one.error)
                        one.storage = one.storage or operand.storage
