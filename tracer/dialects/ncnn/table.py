"""The dialect's table, and how its rules read blobs and weights.

ncnn checks few shapes. A layer that would read past a blob or its weights is an error here, since
only luck keeps it from crashing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.storage import rescale_along_axis
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Tile
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.steps.record import Ref

_T = TypeVar("_T")

UNSET = -233  # ncnn's value for "not given", "the rest" and "same padding"

# The reader has used these for the weights' shapes and scales, or they only tune speed.
dialect = Dialect(
    irrelevant=[
        "weight_data_size",
        "bias_term",
        "bias_data_size",
        "scale_data_size",
        "scale_in_data_size",
        "num_slope",
        "scale_out_data_size",
        "per_channel_pad_data_size",
        "affine",
        "int8_scale_term",
        "quantize_term",
        "load_type",
        "constant_TILE_M",
        "constant_TILE_N",
        "constant_TILE_K",
        "output_elempack",
    ]
)


def blobs(op: Lowering, least: int = 1) -> list[Ref]:
    """The operands that are not weights. There must be at least `least`."""
    count = len(op.operands) - len(op.node.attributes.get("_weights", ()))
    if count < least:
        op.invalid(f"it needs {least} inputs and has {count}")
    return op.inputs(count)


def blob(op: Lowering) -> Ref:
    """The layer's first input."""
    return blobs(op)[0]


def stored(op: Lowering, name: str) -> Ref | None:
    """A weight as the file stores it, or None if the layer does not have it."""
    names = op.node.attributes.get("_weights", ())
    return op.operands[names.index(name) - len(names)] if name in names else None


def weight(op: Lowering, name: str, axis: int = 0) -> Ref:
    """A weight as float32. If it is quantised, its scales lie along `axis`."""
    ref = stored(op, name) or op.invalid(f"with these parameters it has no {name}")
    scales = stored(op, f"{name}_scales")
    if ref.fact.dtype == "int8" and scales:
        ref = _dequantized(op, ref, scales, axis)
        factors = stored(op, f"{name}_input_scales")
        return op.emit(PerChannel("mul", 1, "scale"), ref, factors) if factors else ref
    return ref if ref.fact.dtype == "float32" else op.emit(Cast("float32"), ref)


def _dequantized(op: Lowering, data: Ref, scales: Ref, axis: int) -> Ref:
    steps = op.emit(Pointwise("reciprocal"), scales)
    if op.attr("quantize_term", 0) >= 400:
        block = 32 << op.attr("quantize_term") % 10
        return rescale_along_axis(op, Dequantize("float32"), 1, block, data, steps, None)
    if op.rank(scales) > 1:  # one for each row of each direction
        rows = reshaped(op, data, [-1, op.shape(data)[-1]])
        real = op.emit(Dequantize("float32", 0), rows, reshaped(op, steps, [-1]))
        return reshaped(op, real, op.shape(data))
    count, size = op.shape(scales)[0], op.shape(data)[axis]
    if count not in (1, size):  # one for each group
        each = op.emit(Tile(), reshaped(op, steps, [count, 1]), op.literal([1, size // count]))
        steps = reshaped(op, each, [-1])
    return op.emit(Dequantize("float32", None if count == 1 else axis), data, steps)


def quantized(op: Lowering, data: Ref, scale: Ref) -> Ref:
    axis = None if scale.fact.size == 1 else 0
    meaning = Quantize("int8", axis, is_symmetric=True)
    return op.emit(meaning, data, op.emit(Pointwise("reciprocal"), scale))


def real_input(op: Lowering) -> Ref:
    """The first blob as real numbers. An int8 layer first rounds it with its input scale."""
    data, scale = blob(op), stored(op, "input_scale")
    if scale is None:
        return data
    data = data if data.fact.dtype == "int8" else quantized(op, data, scale)
    return op.emit(Dequantize("float32"), data, op.emit(Pointwise("reciprocal"), scale))


def at_rank(op: Lowering, data: Ref, rank: int) -> Ref:
    """The blob as a layer of another rank reads it: of c, d, h and w, the missing sizes are 1."""
    if data.fact.shape is None:
        return reshaped(op, data, op.shape(data, rank))
    have = op.rank(data)
    if have == rank:
        return data
    low, high = sorted((have, rank))
    extra = [1] if (low, high) == (3, 4) else list(range(high - low))
    if have < rank:
        return op.emit(InsertAxes(extra), data)
    if any(isinstance(n := op.shape(data)[axis], int) and n != 1 for axis in extra):
        op.shape(data, rank)
    return op.emit(DropAxes(extra), data)


def batched(op: Lowering, data: Ref, rank: int) -> Ref:
    """The blob at `rank`, with a batch axis of 1 in front, as Conv, Pool and the like need."""
    return op.emit(InsertAxes([0]), at_rank(op, data, rank))


def unbatched(op: Lowering, data: Ref) -> Ref:
    return op.emit(DropAxes([0]), data)


def axis_of(op: Lowering, data: Ref, name: str = "axis") -> int:
    """The layer's axis. For a vector, ncnn ignores it."""
    axis: int = op.attr(name, 0)
    return 0 if op.rank(data) == 1 else op.scope.axis(axis, op.rank(data))


def enum_attr(
    op: Lowering, name: str, choices: Sequence[_T] | Mapping[int, _T], default: int = 0
) -> _T:
    """The entry of `choices` that an integer attribute selects."""
    code: int = op.attr(name, default)
    if code not in (choices if isinstance(choices, Mapping) else range(len(choices))):
        op.invalid(f"its {name} {code} is not one that ncnn defines")
    return choices[code]


def with_bias(op: Lowering, data: Ref, axis: int, name: str = "bias") -> Ref:
    return biased(op, data, stored(op, name), axis)


def first_of(op: Lowering, vector: Ref) -> Ref:
    return op.emit(Gather(), vector, op.literal(0))
