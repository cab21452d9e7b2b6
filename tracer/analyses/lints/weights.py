"""The lints that read every weight: numbers that a type could not hold, and bytes never written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from tracer.analyses.lints.record import (
    ConstantOverflow,
    NonFiniteWeights,
    OverflowKind,
    ZeroTail,
    lint,
)
from tracer.analyses.parameters import constants_of, parameter_counts
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize
from tracer.steps.finding import Finding
from tracer.steps.folding import constant_value
from tracer.steps.record import Ref, Step, Visit

_LARGEST_HALF = 65504
_HALF_OVERFLOWS = 65520  # the least number that rounds to infinity
_MOST_MASK_VALUES = 2
_FEWEST_ZEROS = 64  # bytes; files are padded to a multiple of this
_CHUNK = 1 << 20


def weight_lints(trace: Trace) -> Iterator[Finding]:
    readers = {one: visit for visit in trace.visits() for one in constants_of(visit)}
    yield from _bad_numbers(trace, readers)
    yield from _zero_tails(trace, readers)


def _bad_numbers(trace: Trace, readers: Mapping[Constant, Visit]) -> Iterator[Finding]:
    found: dict[Visit, tuple[int, int]] = {}
    clipped: list[Visit] = []
    for constant, visit in readers.items():
        # A lone NaN or infinity is a mask's fill, or a reduction's start.
        array = constant.read() if "float" in constant.dtype and constant.size > 1 else None
        if array is not None and not np.isfinite(array).all():
            found[visit] = int(np.isnan(array).sum()), int(np.isinf(array).sum())
        elif array is not None and constant.dtype == "float16" and _is_clipped(array):
            clipped.append(visit)
    nans, infinities = (sum(counts[n] for counts in found.values()) for n in (0, 1))
    yield from lint("non-finite-weight", found, NonFiniteWeights(nans=nans, infinities=infinities))
    clipping = ConstantOverflow(how="clipped", dtype="float16", number=_LARGEST_HALF)
    yield from lint("constant-overflow", clipped, clipping)
    overflows: defaultdict[tuple[OverflowKind, str | None], dict[Visit, float]] = defaultdict(dict)
    for step in trace.steps():
        for how, dtype, number in _overflows(step):
            overflows[how, dtype].setdefault(step.site, number)
    for (how, dtype), numbers in overflows.items():
        details = ConstantOverflow(how=how, dtype=dtype, number=next(iter(numbers.values())))
        yield from lint("constant-overflow", numbers, details)


def _is_clipped(array: Array) -> bool:
    """Whether float16 weights reach the type's limit, as they do when a converter clips them.

    A mask has the lowest number on purpose, but has few distinct values.
    """
    bits = array.astype(np.float16, copy=False).view(np.uint16)  # halves are slow to compare
    has_limit = ((bits & 0x7FFF) == np.float16(_LARGEST_HALF).view(np.uint16)).any()
    return bool(has_limit) and len(np.unique(array)) > _MOST_MASK_VALUES


def _overflows(step: Step) -> Iterator[tuple[OverflowKind, str | None, float]]:
    """How a constant operand overflows, the type that is too narrow, and the number."""
    meaning = step.meaning
    if isinstance(meaning, Cast) and not meaning.saturates:
        if (number := _out_of_range(step.operands[0], meaning.dtype)) is not None:
            yield "cast", meaning.dtype, number
    elif isinstance(meaning, Pointwise) and meaning.function in ("mul", "div"):
        for ref in step.operands if any(one.origin for one in step.operands) else ():
            is_lone = ref.constant and ref.fact.dtype == "float16" and ref.fact.size == 1
            if is_lone and (array := constant_value(ref)) is not None and np.isinf(array).all():
                yield "factor", "float16", array.item()
    elif isinstance(meaning, Dequantize) and (codes := step.operands[0]).fact.dtype == "int32":
        array = constant_value(codes) if codes.constant else None
        limit = integer_range("int32")[1]
        if array is not None and array.size and np.abs(array.astype(np.int64)).max() >= limit:
            yield "clipped", "int32", limit


def _out_of_range(ref: Ref, dtype: str | None) -> float | None:
    """The largest number of a constant that `dtype` cannot hold, if there is one."""
    source = ref.fact.dtype or ""
    if dtype == "float16" and source != dtype:
        low, high = -_HALF_OVERFLOWS + 1, _HALF_OVERFLOWS - 1
    elif dtype and dtype in INTEGERS and dtype.startswith("int") and not source.startswith("uint"):
        low, high = integer_range(dtype)  # code that works on bits wraps unsigned ones on purpose
    else:
        return None
    if source in INTEGERS and low <= integer_range(source)[0] and integer_range(source)[1] <= high:
        return None
    array = ref.constant.read() if ref.constant else None if ref.origin else constant_value(ref)
    if array is None or array.dtype.kind not in "fiu":
        return None
    array = np.append(array[np.isfinite(array)], array.dtype.type(0))
    ends = [one for one in (array.min().item(), array.max().item()) if not low - 1 < one < high + 1]
    return max(ends, key=abs, default=None)


def _zero_tails(trace: Trace, readers: Mapping[Constant, Visit]) -> Iterator[Finding]:
    """Finds a weight file that ends in zeros.

    An unfinished download looks like that: the file gets its full size at once, and is filled from
    the front.
    """
    counts = parameter_counts(trace, list(readers))
    files: defaultdict[int, dict[Constant, memoryview]] = defaultdict(dict)
    for constant in readers:
        if counts.get(constant) and isinstance(view := constant.load(), memoryview):
            files[id(view.obj)][constant] = view
    for views in files.values():
        file = np.frombuffer(memoryview(next(iter(views.values())).obj), np.uint8)
        written = _written_length(file)
        hit = []
        for constant, view in views.items():
            start = np.frombuffer(view, np.uint8).ctypes.data - file.ctypes.data
            # A whole vector of zeros is a bias that was never trained, or a first state.
            is_matrix = sum(size > 1 for size in constant.shape) > 1
            zeros = start + view.nbytes - max(start, written)
            if zeros >= _FEWEST_ZEROS and (is_matrix or start < written):
                hit.append(readers[constant])
        names = trace.model.weight_files
        name = names[0] if len(names) == 1 else None
        tail = ZeroTail(file=name, zeros=len(file) - written, size=len(file))
        yield from lint("ends-in-zeros", hit, tail)


def _written_length(file: Array) -> int:
    """The length without the zeros at the end."""
    for end in range(len(file), 0, -_CHUNK):
        start = max(end - _CHUNK, 0)
        if length := len(file[start:end].tobytes().rstrip(b"\0")):
            return start + length
    return 0
