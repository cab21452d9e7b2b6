"""A constant's value with its rounding error, carried through the steps that decode it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, INTEGERS, bit_width
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import Concat, Reverse, Split, Tile
from tracer.meanings.quantization import Dequantize, FakeQuantize, Quantize
from tracer.meanings.slicing import Crop, Slice
from tracer.meanings.storage import NORMAL_FLOATS, Palette
from tracer.steps.evaluator import computed
from tracer.steps.record import Step

NARROW = frozenset({dtype for dtype in INTEGERS if (bit_width(dtype) or 0) <= 16})
# Relative to the value. A whole step, since some converters truncate.
HALF_FLOAT_STEPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_LEAST_STEP = 2.0**-23  # among float16's subnormals; onnxruntime raises smaller weights to 1e-7
_LEAST_NORMAL = 2.0**-14  # of float16; some converters flush what is smaller to 0
_PICKING = Copy | Concat | Crop | Gather | Reverse | Slice | Split | Tile


class StoredForm(NamedTuple):
    """The narrow type in which a file stores numbers."""

    name: str  # a type, "palette", or "integers" where only the levels are stated
    bits: int

    @property
    def is_fitted(self) -> bool:
        """Whether the levels were fitted to the numbers, so that outliers lie far beyond them."""
        return self.name == "palette"


class ConstantValue(Struct, eq=False):
    """A constant's numbers, and how far storing them may have moved each.

    `error`, `slack` and `codes` broadcast against the array.
    """

    array: Array | None  # None if it cannot be computed
    storage: StoredForm | None = None
    error: Any = None  # half the step from each number's code to the next
    share: float = 0  # how far 16-bit floats may have moved it, relative to the number
    slack: Any = None  # an absolute error on top of that
    codes: Any = None  # in the order of the levels that they stand for
    is_absent: bool = False  # it rests on bytes that are missing
    is_code: bool = False  # these are codes that have not been scaled yet

    @property
    def float_bound(self) -> Any:
        """The most that storing floats can have moved each number. It leaves out `error`."""
        if self.array is None or not self.share:
            return self.slack
        bound = abs(self.array) * np.float32(self.share) + _or_zero(self.slack)
        is_flushed = self.storage and self.storage.name == "float16" and self.array.size > 1
        return np.where(self.array == 0, np.float32(_LEAST_NORMAL), bound) if is_flushed else bound

    @property
    def bound(self) -> Any:
        """The most that rounding to the nearest can have moved each number."""
        return _total(self.error, self.float_bound)

    def moved(self, move: Callable[[Array], Array]) -> ConstantValue:
        """Applies one rearrangement or selection to the numbers, their errors and their codes."""
        if (array := self.array) is None:
            return self
        error, slack, codes = (
            part if np.ndim(part) == 0 else move(np.broadcast_to(part, array.shape))
            for part in (self.error, self.slack, self.codes)
        )
        return replace(self, array=move(array), error=error, slack=slack, codes=codes)

    def times(self, factor: Any) -> ConstantValue:
        error, slack = (None if e is None else e * abs(factor) for e in (self.error, self.slack))
        return replace(self, array=self.array * factor, error=error, slack=slack)


def as_stored(array: Array, dtype: str | None) -> ConstantValue:
    """Numbers that were rounded to a type, with the error that this type allows."""
    if dtype in HALF_FLOAT_STEPS:
        wide, least = array.astype(np.float32, copy=False), np.float32(_LEAST_STEP)
        return ConstantValue(
            wide, StoredForm(dtype, 16), share=HALF_FLOAT_STEPS[dtype], slack=least
        )
    if dtype and dtype.startswith(("float8_", "float6_", "float4_")) and "e8m0" not in dtype:
        import ml_dtypes

        limits = ml_dtypes.finfo(getattr(ml_dtypes, dtype))
        steps = np.maximum(abs(array) * float(limits.eps), float(limits.smallest_subnormal))
        return ConstantValue(array, StoredForm(dtype, limits.bits), steps / 2, codes=array)
    return ConstantValue(array)


def joined(parts: Sequence[ConstantValue], axis: int) -> ConstantValue:
    """Concatenates constants, with their errors and codes."""
    arrays: list[Any] = [part.array for part in parts]

    def join(name: str) -> Array | None:
        given = [getattr(part, name) for part in parts]
        if (all if name != "codes" else any)(one is None for one in given):
            return None
        whole = [np.broadcast_to(_or_zero(one), a.shape) for one, a in zip(given, arrays)]
        return np.concatenate(whole, axis)

    found = ConstantValue(np.concatenate(arrays, axis), _coarsest(parts), join("error"))
    found.share, found.slack = max(part.share for part in parts), join("slack")
    found.codes, found.is_code = join("codes"), all(part.is_code for part in parts)
    return found


def folded(
    step: Step, operands: Sequence[ConstantValue], facts: Sequence[Fact]
) -> list[ConstantValue]:
    """Evaluates a step on constants, or on slabs of them. Empty if it cannot be evaluated."""
    meaning = step.meaning
    arrays: list[Any] = [one.array for one in operands]
    if any(array is None for array in arrays):
        return []

    def run(*given: Array) -> list[Array]:
        # Codes are rounded, since they are what the file's weights come to. Floats are not.
        rounds = isinstance(meaning, FakeQuantize) or (type(meaning) is Quantize and len(given) > 1)
        return computed(meaning, facts, given, rounds)

    if len(made := run(*arrays)) != len(facts):
        return []
    if is_codebook(step):
        return [_looked_up(Palette(), arrays[1], operands[0], made[0])]
    if meaning.rearranges or isinstance(meaning, _PICKING):
        if all(one.storage is None for one in operands):
            return [*map(ConstantValue, made)]
        if isinstance(meaning, Concat):
            return [joined(operands, meaning.axis)]
        return [
            operands[0].moved(lambda part, at=at: run(part, *arrays[1:])[at])  # type: ignore[misc]
            for at in range(len(made))
        ]
    if found := _decoded(step, meaning, operands, made[0]):
        return [found]
    return _with_propagated_errors(operands, made, run)


def is_codebook(step: Step) -> bool:
    """Whether a step is a palette that is spelt as a Gather, as NNCF's are."""
    if type(step.meaning) is not Gather:
        return False
    levels, indices = step.operands
    if indices.step and type(indices.step.meaning) is Cast:  # ONNX looks up by wide integers only
        indices = indices.step.operands[0]
    table, codes = levels.fact, indices.fact
    is_vector = len(table.shape or ()) == 1 and table.dtype in FLOATS
    return is_vector and codes.dtype == "uint8" and (codes.size or 0) > (table.size or 0) > 1


def _decoded(
    step: Step, meaning: Meaning, operands: Sequence[ConstantValue], made: Array
) -> ConstantValue | None:
    """The result of a step that makes codes, scales them, or casts. None for any other step."""
    arrays: list[Any] = [one.array for one in operands]
    source = step.operands[0].fact.dtype if operands else None
    first = operands[0] if operands else ConstantValue(None)
    if source in NARROW and source and not first.storage:
        first = ConstantValue(
            arrays[0], StoredForm(source, bit_width(source) or 8), codes=arrays[0]
        )
        first.is_code = True
    if isinstance(meaning, Dequantize) and len(arrays) > 1:
        if source == "int32":  # a bias
            first = ConstantValue(arrays[0], StoredForm(source, 32), is_code=True)
        scale = meaning.factors(arrays[0], arrays[1])[0]
        found = _product(first, replace(operands[1], array=scale, error=None), made)
        if len(operands) > 2 and (bound := operands[2].float_bound) is not None:
            bound = meaning.factors(arrays[0], np.broadcast_to(bound, arrays[2].shape))[0]
            found.slack = _total(found.slack, bound if meaning.has_offset else bound * abs(scale))
        return found
    if isinstance(meaning, Palette):
        return _looked_up(meaning, arrays[0], operands[1], made)
    if isinstance(meaning, FakeQuantize):
        storage = StoredForm("integers", (meaning.levels - 1).bit_length())
        return ConstantValue(made, storage, abs(arrays[-1] - arrays[-2]) / (2 * meaning.levels - 2))
    if type(meaning) is Quantize and made.dtype.kind == "f" and len(arrays) > 1:
        return as_stored(made, meaning.dtype)
    if isinstance(meaning, Cast | Dequantize) and meaning.dtype in FLOATS:
        if first.is_code or first.share or meaning.dtype not in HALF_FLOAT_STEPS:
            return replace(first, array=made)
        half = as_stored(made, meaning.dtype)
        half.slack = _total(half.slack, first.slack)
        return replace(half, storage=first.storage or half.storage, error=first.error)
    if type(meaning) is Cast and first.is_code and np.array_equal(made, arrays[0]):
        return replace(first, array=made)  # to a wider integer
    if type(meaning) is not Pointwise or len(operands) != 2 or made.dtype.kind != "f":
        return None
    place = int(arrays[1].size > arrays[0].size and meaning.function != "div")
    large, small = operands[place], operands[1 - place]
    if meaning.function in ("add", "sub") and large.is_code:  # a zero point
        return replace(large, array=made, slack=_total(large.slack, small.float_bound))
    if meaning.function == "div" and small.error is None:
        small = replace(small, array=1 / arrays[1], slack=None)
    elif meaning.function != "mul":
        return None
    return _product(large, small, made)


def _product(large: ConstantValue, small: ConstantValue, made: Array) -> ConstantValue:
    """The product of a tensor and a `small` scale, such as that of codes or of a batch norm."""
    sizes: Any = abs(small.array)  # type: ignore[arg-type]
    found = ConstantValue(made, large.storage or small.storage, share=large.share + small.share)
    error, slack = (None if e is None else e * sizes for e in (large.error, large.slack))
    found.error, found.slack, found.codes = (
        sizes / 2 if large.is_code else error,
        slack,
        large.codes,
    )
    numbers: Any = large.array
    if small.error is not None and found.error is None:
        found.error = small.error * abs(numbers)
    elif small.error is not None:  # scales that were quantised in their turn
        found.slack = _total(found.slack, small.error * abs(numbers))
    if small.slack is not None and numbers.size:
        peak = max(-float(numbers.min()), float(numbers.max()))
        found.slack = _total(found.slack, np.max(small.slack) * np.float32(peak))
    return found


def _looked_up(meaning: Palette, codes: Array, table: ConstantValue, made: Array) -> ConstantValue:
    """The result of a palette.

    Each entry stands for the numbers up to half way to its neighbours.
    """
    entries: Any = table.array
    axis = -min(entries.ndim, 2)
    ranks = entries.argsort(axis).argsort(axis)
    gaps = np.diff(np.sort(entries, axis), axis=axis) / 2
    none = np.zeros_like(entries.take([0], axis))
    sides = [np.concatenate(both, axis) for both in ((none, gaps), (gaps, none))]
    halves = np.take_along_axis(np.maximum(*sides), ranks, axis)
    bits, fact = (entries.shape[axis] - 1).bit_length(), Fact(None, made.shape)
    is_normal = entries.shape == (16,) and np.allclose(entries, NORMAL_FLOATS, atol=1e-3)
    name = "nf4" if is_normal else "palette"
    found = ConstantValue(
        made, StoredForm(name, bits), meaning.compute(fact, codes, halves), table.share
    )
    found.codes = meaning.compute(fact, codes, ranks.astype(np.uint16))
    # The palette may have been quantised in its turn.
    slack = _total(table.error, table.slack)
    found.slack = meaning.compute(fact, codes, slack + 0 * entries) if np.ndim(slack) else slack
    return found


def _with_propagated_errors(
    operands: Sequence[ConstantValue], made: Sequence[Array], run: Callable[..., list[Array]]
) -> list[ConstantValue]:
    """Estimates the errors of any other step's results, by moving each operand by its own error."""
    arrays: list[Any] = [one.array for one in operands]
    results = [*map(ConstantValue, made)]
    for place, operand in enumerate(operands):
        if (bound := operand.bound) is not None:
            moved = run(*arrays[:place], arrays[place] + bound, *arrays[place + 1 :])
            part = "slack" if operand.error is None else "error"
            for one, array in zip(results, moved):
                if array.dtype.kind == "f":
                    setattr(one, part, _total(getattr(one, part), abs(array - one.array)))
                    one.storage = _coarsest([one, operand])
    return results


def _coarsest(some: Sequence[ConstantValue]) -> StoredForm | None:
    return min([one.storage for one in some if one.storage], key=lambda s: s.bits, default=None)


def _or_zero(part: Any) -> Any:
    return np.float32(0) if part is None else part


def _total(first: Any, second: Any) -> Any:
    return first if second is None else second if first is None else first + second
