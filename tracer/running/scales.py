"""Converts between quantised tensors and real numbers, and finds the precision of each tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tracer.compare.steps.constants import ConstantEvaluator
from tracer.engine.record import Trace
from tracer.ir.constant import Quantization
from tracer.ir.dtypes import INTEGERS, bit_width, integer_range
from tracer.ir.order import reach
from tracer.meanings.elementwise import Copy
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, DynamicQuantize, FakeQuantize, Quantize
from tracer.meanings.shape_only import ShapeOnly
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

ValueRange: TypeAlias = tuple[float, float]

# The error that rounding alone may cause, as a share of the signal's root mean square.
TOLERANCES = {
    "int4": 0.5,
    "int8": 0.25,
    "bfloat16": 0.05,
    "float16": 0.01,
    "int16": 0.01,
    "float32": 1e-4,
}
_FEWEST_WEIGHTS = 9  # elements; a shorter constant tells nothing of how weights are stored


def scale_of(ref: Ref, graph: StepGraph) -> Quantization | None:
    """The scale of a quantised tensor: its own, or that of a reshaped or transposed copy."""
    if ref.fact.dtype not in INTEGERS:
        return None
    if own := _own_scale(ref, graph):
        return own

    def moved(codes: Ref) -> list[Ref]:
        """The same codes in another layout, ahead or behind."""
        steps = [step for step in graph.users(codes) if step.operands[0] is codes]
        steps += [codes.step] if codes.step else []
        kept = [step for step in steps if step.is_move or type(step.meaning) is Copy]
        return [one for step in kept for one in (step.operands[0], *step.results)]

    found = filter(None, (_own_scale(one, graph) for one in reach([ref], moved)))
    whole = [one for one in found if len(one.scale) == 1]
    return min(whole, key=lambda one: (one.scale[0], *(one.zero_point or ())), default=None)


def range_of(ref: Ref, graph: StepGraph) -> ValueRange | None:
    """The least and the greatest real number that a tensor's codes stand for."""
    scale = scale_of(ref, graph)
    if scale is None or len(scale.scale) != 1 or not scale.scale[0] > 0:
        return None
    low, high = as_reals(np.array(integer_range(str(ref.fact.dtype))), scale)
    return float(low), float(high)


def _own_scale(ref: Ref, graph: StepGraph) -> Quantization | None:
    if ref.value and ref.value.quantization:
        stated: Quantization = ref.value.quantization
        return stated
    steps = [ref.step] if ref.step and isinstance(ref.step.meaning, Quantize) else []
    steps += [
        step
        for step in graph.users(ref)
        if isinstance(step.meaning, Dequantize) and step.operands[0] is ref
    ]
    return next(filter(None, map(_stated_by, steps)), None)


def _stated_by(step: Step) -> Quantization | None:
    meaning, factors = step.meaning, list(map(_numbers, step.operands[1:]))
    assert isinstance(meaning, Quantize | Dequantize)
    if not factors or meaning.block or not all(factors):
        return None
    return Quantization(factors[0], factors[1] if len(factors) > 1 else [0], meaning.axis)


def _numbers(ref: Ref) -> Sequence[Any]:
    if ref.fact.is_concrete:
        return ref.fact.contents or ()
    return (ref.constant and ref.constant.elements()) or ()


def as_reals(array: Array, scale: Quantization | None) -> Array:
    if scale is None:
        return array
    step, zero = _spread(scale, array.ndim)
    wide = np.result_type(array.dtype, np.float32)  # which holds each code
    reals = array.astype(wide)
    reals -= zero.astype(wide)
    reals *= step.astype(wide)
    return reals


def as_stored(reals: Array, scale: Quantization, dtype: str) -> Array:
    step, zero = _spread(scale, reals.ndim)
    limits, wide = np.iinfo(dtype), np.result_type(reals.dtype, dtype, np.float32)
    step, zero = step.astype(wide), zero.astype(wide)
    stored: Array = np.clip(np.rint(reals / step) + zero, limits.min, limits.max).astype(dtype)
    return stored


def _spread(scale: Quantization, rank: int) -> tuple[Array, Array]:
    """The scale and the zero point, shaped to broadcast against a tensor of this rank."""
    shape = [1] * rank
    if rank and len(scale.scale) > 1:
        shape[scale.axis or 0] = -1
    return np.reshape(scale.scale, shape), np.reshape(scale.zero_point or [0], shape)


def precisions(trace: Trace) -> dict[Ref, str]:
    """For each tensor that depends on a type narrower than float32, the coarsest such type."""
    graph = trace.graph
    tensors = {ref for step in graph.steps for ref in (*step.operands, *step.results)}
    own = {ref: _own_precision(ref) for ref in tensors}
    found: dict[Ref, str] = {}
    for name in reversed(list(TOLERANCES)[:-1]):
        sources = [ref for ref in own if own[ref] == name]
        found |= dict.fromkeys(reach(sources, graph.followers), name)
    return found


def _own_precision(ref: Ref) -> str:
    dtype, step = ref.fact.dtype or "", ref.step
    meaning = step and step.meaning
    is_weight = ref.constant is not None and ref.constant.size >= _FEWEST_WEIGHTS
    if is_weight and dtype == "float32":
        # TFJS widens its narrow weights as it loads them.
        storage = ConstantEvaluator()[ref].storage
        name = storage.name if storage else dtype
        return "int8" if name == "integers" else name
    if step and isinstance(meaning, Dequantize):
        dtype = step.operands[0].fact.dtype or ""
    elif isinstance(meaning, FakeQuantize | DynamicQuantize) or (
        isinstance(meaning, ShapeOnly) and "quant" in meaning.name
    ):
        return "int8"
    elif not (isinstance(meaning, Quantize) or (ref.value and ref.value.quantization)):
        is_packed = is_weight and dtype in ("int8", "uint8", "int4")
        if "float" not in dtype and not is_packed:
            return "float32"
    if dtype in TOLERANCES:
        return dtype
    bits = bit_width(dtype) or 32
    return "int4" if bits < 8 else {8: "int8", 16: "int16"}.get(bits, "float32")
