"""Computes a model's constants, together with how coarsely the file stores them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec.structs import replace

from tracer.compare.steps.constant_values import (
    NARROW,
    ConstantValue,
    StoredForm,
    as_stored,
    folded,
)
from tracer.compare.thresholds import FEWEST_WIPED
from tracer.ir.constant import Absent, Quantization
from tracer.ir.dtypes import FLOATS, bit_width
from tracer.ir.graph import Value
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize
from tracer.steps.evaluator import MOST_ELEMENTS, Evaluator, stored, traced_step
from tracer.steps.record import Ref, Step

_MOST_KEPT = 1 << 26  # elements that were computed; those mapped from the file cost nothing


class ConstantEvaluator(Evaluator):
    """Gives the value of each constant, with its rounding error.

    Codes that carry their own scale are given as real numbers. This makes whole tensors; `slabs`
    reads large ones a few rows at a time.
    """

    def __init__(
        self,
        step_of: Callable[[Ref], Step | None] = traced_step,
        assumed: Collection[Value] = (),
        most: int = MOST_ELEMENTS,
    ) -> None:
        super().__init__(None, step_of)
        self.assumed = assumed  # values whose bytes are a guess
        self._most = most  # elements of a result that is larger than its operands
        self.fixed: dict[Ref, ConstantValue] = {}  # values to use instead of the file's
        self._kept = 0

    def __getitem__(self, ref: Ref) -> ConstantValue:
        if ref in self.fixed:
            return self.fixed[ref]
        if ref not in self.values and self._kept > _MOST_KEPT:
            self.values.clear()
            self._kept = 0
        return self.value(ref) or ConstantValue(None)

    def is_leaf(self, ref: Ref) -> bool:
        return is_leaf(ref, self.step_of(ref))

    def leaf(self, ref: Ref) -> ConstantValue:
        if ref.constant and isinstance(ref.constant.payload, Absent):
            return ConstantValue(None, is_absent=True)
        if (array := stored(ref)) is None:
            return ConstantValue(None)
        known = stored_value(ref, array, own_coding(ref), was_half(ref, array))
        known.is_absent = ref.value in self.assumed
        self._kept += array.size if known.array is not array or array.flags.writeable else 0
        return _strict_if_all_zero(known)

    def run(self, step: Step, operands: Sequence[ConstantValue]) -> list[ConstantValue]:
        size = step.results[0].fact.size or 0
        if size > max([self._most, *[ref.fact.size or 0 for ref in step.operands]]):
            return []
        self._kept += size
        is_absent = any(one.is_absent for one in operands)
        if dequantizes_own_scale(step) and (array := operands[0].array) is not None:
            coding = getattr(step.meaning, "coding", None)
            if array.dtype.kind != "f":
                return [
                    _dequantized(array, coding, step.operands[0]) if coding else ConstantValue(None)
                ]
        made = folded(step, operands, [ref.fact for ref in step.results])
        if not made:
            return [_from_contents(ref, is_absent) for ref in step.results]
        for one in made:
            one.is_absent = is_absent
        return (
            made
            if operands and operands[0].error is not None
            else [*map(_strict_if_all_zero, made)]
        )


def is_leaf(ref: Ref, step: Step | None) -> bool:
    """Whether a constant's value can be read directly, without evaluating its step."""
    if step is None or ref.constant is not None:
        return True
    # A narrow float's steps tell how it was stored, which its contents do not.
    is_rescaled = ref.fact.dtype in FLOATS and all(r.origin is None for r in step.operands)
    return ref.fact.is_concrete and not is_rescaled and not any(map(own_coding, step.operands[:1]))


def own_coding(ref: Ref) -> Quantization | None:
    """The scale and zero point that a tensor carries itself, as in TFLite."""
    return ref.value.quantization if ref.value else None


def dequantizes_own_scale(step: Step) -> bool:
    """Whether a step dequantises a tensor that carries its scale, and so is real already."""
    return isinstance(step.meaning, Dequantize) and len(step.operands) == 1


def stored_value(
    ref: Ref, array: Array, coding: Quantization | None, is_half: bool
) -> ConstantValue:
    """The value of a stored tensor, or of a slab of it. `coding` has that slab's scales."""
    if coding and ref.fact.dtype in NARROW:
        return _dequantized(array, coding, ref)
    if coding and ref.fact.dtype == "float32":  # the reader has widened them
        return ConstantValue(array, StoredForm("integers", 8), np.float32(max(coding.scale) / 2))
    return as_stored(array, "float16" if is_half else ref.fact.dtype)


def was_half(ref: Ref, array: Array) -> bool:
    """Whether float32 numbers were widened from float16. Short numbers such as 0.5 do not count."""
    if ref.fact.dtype != "float32" or not array.size or array.flat[0].view(np.uint32) & 0x1FFF:
        return False
    some = np.ascontiguousarray(array.flat[:256])
    bits = some.view(np.uint32)
    return not (bits & 0x1FFF).any() and bool(
        ((bits & 0xE000 != 0) & (np.rint(some * 2) != some * 2)).any()
    )


def _dequantized(codes: Array, coding: Quantization, ref: Ref) -> ConstantValue:
    meaning, dtype = Dequantize("float32", coding=coding), ref.fact.dtype or ""
    try:
        scale, reals = meaning.factors(codes)[0], meaning.compute(ref.fact, codes)
    except ValueError:
        return ConstantValue(None)
    return ConstantValue(
        reals, StoredForm(dtype, bit_width(dtype) or 8), abs(scale) / 2, codes=codes
    )


def _strict_if_all_zero(known: ConstantValue) -> ConstantValue:
    """Allows no rounding error for codes that all lie within one step of 0.

    Such codes are a mask, or their step is far too large for them. An int32 bias is exempt, since
    its step comes from its layer.
    """
    array, storage = known.array, known.storage
    if known.error is None or array is None or array.size < FEWEST_WIPED:
        return known
    if storage is None or not 2 < storage.bits <= 16:
        return known
    is_all_zero = max(-array.min(), array.max()) < 3 * np.min(known.error)
    return replace(known, error=None) if is_all_zero else known


def _from_contents(ref: Ref, is_absent: bool) -> ConstantValue:
    return (
        ConstantValue(stored(ref))
        if ref.fact.is_concrete
        else ConstantValue(None, is_absent=is_absent)
    )
