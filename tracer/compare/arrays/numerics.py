"""The values of steps on probes: the meanings' own `compute`, and what they leave out.

Quantising does not round here, and functions with a limited domain are continued past it, so
that a random probe never turns both sides into NaN and thereby into "equal".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.compare.arrays import quantization, resampling, windows
from tracer.facts.fact import Fact
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.meanings.blocks import SpaceToBatch
from tracer.meanings.elementwise import Cast, Dequantize, Pointwise, Quantize
from tracer.meanings.functions import FUNCTIONS
from tracer.meanings.indexing import Gather, OneHot, TopK
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import Pad
from tracer.meanings.reduce import Cumulative, Norm, Reduce
from tracer.meanings.resize import Resize
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.slabs import GatherSlabs
from tracer.meanings.window import Conv, ConvTranspose, Pool

MOST_ELEMENTS = 1 << 28  # of a tensor that is worked out


def is_workable(fact: Fact) -> bool:
    return fact.size is not None and fact.size <= MOST_ELEMENTS and fact.dtype != "string"


def run(meaning: Meaning, result: Fact, operands: Sequence[Array]) -> list[Array]:
    """A step's results, given the first one's fact; none if they cannot be worked out."""
    if not is_workable(result):
        return []
    if isinstance(meaning, Reduce | Norm) and meaning.function != "sum" and not operands[0].size:
        shape: Any = result.shape
        return [] if result.size else [np.zeros(shape, np.float32)]  # a mean of nothing warns
    own = _OWN.get(type(meaning))
    try:
        with np.errstate(all="ignore"):
            made = own(meaning, result, *operands) if own else meaning.compute(result, *operands)
    except (ValueError, IndexError, TypeError, ArithmeticError):
        return []
    if made is None:
        return []
    arrays = [np.asarray(one) for one in (made if isinstance(made, list | tuple) else [made])]
    return arrays if arrays and arrays[0].shape == result.shape else []


def is_modelled(meaning: Meaning) -> bool:
    """Whether `run` knows a meaning's values."""
    if quantization.fake_levels(meaning):
        return True
    match meaning:
        case Pointwise(function):
            return function in FUNCTIONS or (function in _FUNCTIONS and function != "fake_quant")
        case Pool():
            return meaning.function in windows.POOLS and {*meaning.window.input_dilations} <= {1}
        case Conv():
            return meaning.batch_groups == 1
        case Resize():
            return resampling.is_modelled(meaning)
        case Reduce(function):
            return bool(run(Reduce(function, [0]), Fact(None, ()), [np.ones(1)]))
        case Norm(function):
            return bool(run(Norm(function, [0], 1.0), Fact(None, (1,)), [np.ones(1)]))
        case Cumulative(function):
            return bool(run(Cumulative(function, 0), Fact(None, (1,)), [np.ones(1)]))
        case ShapeOnly():
            has_values = meaning.values is not None or meaning.name in _SHAPE_ONLY
            return has_values and not meaning.random
    return type(meaning) in _OWN or type(meaning).compute is not Meaning.compute


def _erf(x: Array) -> Any:
    """Abramowitz and Stegun's 7.1.26, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * abs(x))
    series = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t
    return np.copysign(1 - (series + 0.254829592) * t * np.exp(-x * x), x)


def _power(x: Array, exponent: Array) -> Any:
    if exponent.size == 1 and exponent.item() in (2, 3):
        return (x * x if exponent.item() == 2 else x * x * x) * np.ones(exponent.shape, x.dtype)
    if x.dtype.kind != "f" or not (exponent % 1).any():
        return np.power(x, exponent)
    return np.copysign(abs(x) ** exponent, x)


def _log(x: Array) -> Any:
    return np.log(abs(x)) + (x < 0)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erf": _erf,
    "erfc": lambda x: 1 - _erf(x),
    "gelu": lambda x: x / 2 * (1 + _erf(x * 0.5**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),
    "div_no_nan": lambda a, b: np.where(b == 0, 0, a / b),
    "fake_quant": lambda x, *_: x,
    "pow": _power,
    "sqrt": lambda x: np.copysign(np.sqrt(abs(x)), x),
    "rsqrt": lambda x: np.copysign(1 / np.sqrt(abs(x)), x),
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "log2": lambda x: _log(x) / 0.6931471805599453,
    "log10": lambda x: _log(x) / 2.302585092994046,
}


def _pointwise(meaning: Pointwise, result: Fact, *operands: Array) -> Any:
    function = _FUNCTIONS.get(meaning.function) or FUNCTIONS.get(meaning.function)
    return function(*operands, *meaning.params) if function else None


def _cast(meaning: Cast, result: Fact, data: Array) -> Array | None:
    if meaning.dtype in FLOATS:
        return data if data.dtype.kind == "f" else data.astype(np.float32)
    is_plain = meaning.dtype in INTEGERS or meaning.dtype == "bool"
    return data.astype(numpy_dtype(meaning.dtype)) if is_plain else meaning.compute(result, data)


def _shape_only(meaning: ShapeOnly, result: Fact, *operands: Array) -> Any:
    if quantization.fake_levels(meaning):
        return quantization.faked(operands[0], operands[1:])
    own = _SHAPE_ONLY.get(meaning.name)
    return own(*operands) if own and not meaning.values else meaning.compute(result, *operands)


def _updated_slice(data: Array, update: Array, *starts: Array) -> Array:
    """The starts are one vector or one number each, and shift to keep the update inside."""
    firsts = np.clip(np.hstack(starts or [[]]), 0, np.subtract(data.shape, update.shape))
    result = data.astype(np.result_type(data, update))
    result[tuple([slice(at, at + size) for at, size in zip(firsts, update.shape)])] = update
    return result


_SHAPE_ONLY: dict[str, Callable[..., Array]] = {"dynamic_update_slice": _updated_slice}


def _pad(meaning: Pad, result: Fact, data: Array, *rest: Array) -> Array | None:
    if meaning.mode != "constant":
        return meaning.compute(result, data, *rest)
    value = rest[2].item() if len(rest) > 2 else 0
    gaps: Any = meaning.interior
    data = windows.spread_out(data, [gap + 1 for gap in gaps], value)
    return windows.widened(data, list(zip(*[one.ravel().tolist() for one in rest[:2]])), value)


def _space_to_batch(meaning: SpaceToBatch, result: Fact, data: Array, *given: Array) -> Array:
    blocks, before, after = (one.ravel().tolist() for one in given)
    count, sign = len(blocks), -1 if meaning.inverse else 1
    rest = data.shape[count + 1 :]
    amounts = [
        (0, 0),
        *[(sign * a, sign * b) for a, b in zip(before, after)],
        *[(0, 0) for _ in rest],
    ]
    # From (N, s0, b0, s1, b1, ..., rest) to (b0, b1, ..., N, s0, s1, ..., rest).
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]
    if meaning.inverse:
        counts = data.shape[1 : count + 1]
        fine = data.reshape(*blocks, -1, *counts, int(np.prod(rest))).transpose(np.argsort(order))
        sizes = [size * block for size, block in zip(counts, blocks)]
        return windows.widened(fine.reshape(-1, *sizes, *rest), amounts)
    data = windows.widened(data, amounts)
    counts = tuple([size // block for size, block in zip(data.shape[1:], blocks)])
    fine = data.reshape(len(data), *[n for pair in zip(counts, blocks) for n in pair], -1)
    return fine.transpose(order).reshape(-1, *counts, *rest)


def _gather(meaning: Gather, result: Fact, data: Array, indices: Array) -> Array:
    shared = meaning.batch_dims + (indices.ndim if meaning.batch_dims < 0 else 0)
    axis, shape = meaning.axis % data.ndim - shared, data.shape[:shared]
    if not shared:
        return data.take(indices, axis, mode="wrap")
    parts = [data[at].take(indices[at], axis, mode="wrap") for at in np.ndindex(shape)]
    return np.reshape(parts, shape + parts[0].shape)


def _gather_slabs(meaning: GatherSlabs, result: Fact, data: Array, *given: Array) -> Array:
    (indices, box), slabs = given, meaning.slabs
    shape: Any = result.shape
    grid = np.indices(shape, sparse=True)
    indices = indices[..., None] if slabs.vector_axis == indices.ndim else indices
    vectors = np.moveaxis(indices, slabs.vector_axis, 0)
    batch = [grid[axis] for axis in range(len(shape)) if axis not in slabs.box_axes]
    places: list[Any] = [0] * data.ndim
    for axis, starts in zip(slabs.indexed, vectors):
        places[axis] = np.clip(starts[tuple(batch)], 0, data.shape[axis] - box[axis])
    for axis, other in zip(slabs.data_batch, slabs.index_batch):
        places[axis] = batch[other - (other > slabs.vector_axis)]
    for axis, place in zip(slabs.spanned(data.ndim), slabs.box_axes):
        places[axis] = places[axis] + grid[place]
    return np.broadcast_to(data[tuple(places)], shape)


def _top(meaning: TopK, result: Fact, data: Array, count: Array) -> list[Array]:
    keys = -data.astype(np.float64) if meaning.largest else data
    kept = range(min(count.item(), data.shape[meaning.axis]))
    indices = np.argsort(keys, meaning.axis, "stable").take(kept, meaning.axis)
    return [np.take_along_axis(data, indices, meaning.axis), indices]


def _one_hot(meaning: OneHot, result: Fact, indices: Array, depth: Array, *values: Array) -> Array:
    on, off = (one.reshape(()) for one in values)
    hot = np.where(indices[..., None] == np.arange(depth.item()), on, off)
    return np.moveaxis(hot, -1, meaning.axis)


_OWN: dict[type[Meaning], Callable[..., Any]] = {
    Pointwise: _pointwise,
    Cast: _cast,
    Quantize: quantization.rescaled,
    Dequantize: quantization.rescaled,
    ShapeOnly: _shape_only,
    Pad: _pad,
    SpaceToBatch: _space_to_batch,
    Gather: _gather,
    GatherSlabs: _gather_slabs,
    TopK: _top,
    OneHot: _one_hot,
    Conv: lambda m, result, data, kernel: windows.convolved(m, result.shape, data, kernel),
    ConvTranspose: lambda m, result, *given: windows.deconvolved(m, result.shape, *given[:2]),
    Pool: lambda m, result, data: windows.pooled(m, result.shape, data),
    Resize: lambda m, result, data, given: resampling.resized(m, result.shape, data, given),
}
