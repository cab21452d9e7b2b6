"""Quantisation. An op on quantised tensors is lowered to Dequantize, the float op, Quantize."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.results import sizes_around
from tracer.dialects.idioms.storage import rescale_along_axis
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, dtype_attr
from tracer.dialects.onnx.windows import convolved
from tracer.ir.dtypes import ONNX_DTYPES, bit_width
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.layout import channels_last
from tracer.meanings.meaning import Array
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize, DynamicQuantize, Quantize, Rescaling
from tracer.meanings.storage import PACKED_WEIGHTS
from tracer.steps.record import Ref

_MOST_GROUP = 63  # radix ** group_size must fit in an int64


@dialect.op("DynamicQuantizeLinear")
def dynamic_quantize(op: Lowering) -> list[Ref]:
    return op.emit_all(DynamicQuantize(), op.input(0))


def _rescaled(op: Lowering, meaning: Rescaling) -> Ref:
    (data, scale), zero = op.inputs(2), op.optional(2)
    axis = op.attr("axis", 1 if op.node.version >= 13 else None)
    if not (block := op.attr("block_size", 0)):
        return op.emit(replace(meaning, axis=axis), data, scale, *filter(None, [zero]))
    if data.fact.shape is None:
        return op.shaped(op.name, "... -> ...", dtypes=[meaning.dtype])[0]
    return rescale_along_axis(op, meaning, axis or 0, block, data, scale, zero)


@dialect.op("QuantizeLinear")
def quantize(op: Lowering) -> Ref:
    zero = op.optional(2)
    dtype = dtype_attr(op, "output_dtype", zero.fact.dtype if zero else "uint8")
    saturates = bool(op.attr("saturate", 1)) or not (dtype or "").startswith("float8")
    if ONNX_DTYPES.get(op.node.attributes.get("precision", 0), "float32") == "float32":
        op.ignore("precision")
    return _rescaled(op, Quantize(dtype, saturates=saturates))


@dialect.op("DequantizeLinear")
def dequantize(op: Lowering) -> Ref:
    return _rescaled(op, Dequantize(dtype_attr(op, "output_dtype", op.inputs(2)[1].fact.dtype)))


def dequantized_input(op: Lowering, first: int, axis: int | None = None) -> Ref:
    """Dequantises the operand at `first` with the scale and the zero point that follow it."""
    data, scale, zero = op.input(first), op.input(first + 1), op.optional(first + 2)
    return op.emit(Dequantize("float32", axis), data, scale, *filter(None, [zero]))


def requantized(op: Lowering, data: Ref, first: int) -> Ref:
    """Quantises a result with the scale at `first` and the zero point that follows it."""
    scale, zero = op.input(first), op.optional(first + 1)
    dtype = (zero or op.input(0)).fact.dtype
    return op.emit(Quantize(dtype), data, scale, *filter(None, [zero]))


def _minus_zero_point(op: Lowering, place: int, axis: int | None) -> Ref:
    """An integer op's operand minus its zero point, which is two operands later."""
    zero = filter(None, [op.optional(place + 2)])
    return op.emit(Dequantize("int32", axis), op.input(place), op.literal(1), *zero)


def dequantized_bias(op: Lowering, index: int, axis: int) -> Ref | None:
    """Dequantises an int32 bias, whose scale is the product of the two operands' scales."""
    if (bias := op.optional(index)) is None:
        return None
    scale = op.emit(Pointwise("mul"), op.input(1), op.input(4))
    if bias.fact.shape == scale.fact.shape or scale.fact.size == 1:
        return op.emit(Dequantize("float32", axis), bias, scale)
    return op.emit(Pointwise("mul"), op.emit(Cast("float32"), bias), scale)


@dialect.op("QLinearConv")
def qlinear_conv(op: Lowering) -> Ref:
    """Only com.microsoft's op of this name has channels_last."""
    is_last = op.attr("channels_last", 0)
    layout = channels_last(op.rank(op.input(3)) - 2) if is_last else None
    result = convolved(op, dequantized_input(op, 0), dequantized_input(op, 3, axis=0), layout)
    return requantized(op, biased(op, result, dequantized_bias(op, 8, 0), -1 if is_last else 1), 6)


@dialect.op("QLinearMatMul")
def qlinear_matmul(op: Lowering) -> Ref:
    return requantized(
        op,
        op.emit(MatMul(), dequantized_input(op, 0, axis=-2), dequantized_input(op, 3, axis=-1)),
        6,
    )


@dialect.op("ConvInteger")
def conv_integer(op: Lowering) -> Ref:
    return convolved(op, _minus_zero_point(op, 0, None), _minus_zero_point(op, 1, 0))


@dialect.op("MatMulInteger")
def matmul_integer(op: Lowering) -> Ref:
    return op.emit(MatMul(), _minus_zero_point(op, 0, None), _minus_zero_point(op, 1, -1))


@dialect.op("DequantizePacked")
def dequantize_packed(op: Lowering) -> list[Ref]:
    dtypes, sizes = [dtype_attr(op, "output_dtype", "float32")], {"shape": tuple(op.attr("shape"))}
    return op.shaped(PACKED_WEIGHTS, "_ -> *shape", dtypes=dtypes, sizes=sizes)


def _radix_and_group(op: Lowering) -> tuple[int, int]:
    """The radix of the codes, and how many codes are packed into one number."""
    if (bits := op.attr("bits", None)) is not None:
        return 2**bits if 1 <= bits <= 8 else op.invalid(f"it has {bits} bits"), 1
    group = op.attr("group_size")
    if not 1 <= group <= _MOST_GROUP:
        op.invalid(f"its group_size is {group}")
    return op.attr("radix"), group


def _word_count(op: Lowering, count: str, storage: str | None) -> str:
    """A formula for how many words of type `storage` hold `count` codes."""
    (radix, group), word = _radix_and_group(op), bit_width(storage) or 8
    width = (radix**group - 1).bit_length()
    return f"(({count} + {group - 1})//{group}*{width} + {word - 1})//{word}"


def _repacked(packing: tuple[int, int, int, int], data: Array, *counts: Array) -> Array:
    from tracer.meanings.kernels.packing import Packing

    packer = Packing(*packing)
    return packer.unpacked(data, counts[0].item()) if counts else packer.packed(data)


@dialect.op("Pack")
def pack(op: Lowering) -> list[Ref]:
    storage, axis = dtype_attr(op, "output_type", "uint8"), op.attr("axis", -1)
    sizes = sizes_around(op, op.input(0), axis)
    signature = f"* -> *before, {_word_count(op, 'size', storage)}, *after"
    values = partial(_repacked, (*_radix_and_group(op), bit_width(storage) or 8, axis))
    return op.shaped("pack", signature, dtypes=[storage], sizes=sizes, values=values)


@dialect.op("Unpack")
def unpack(op: Lowering) -> list[Ref]:
    (data, count), axis = op.inputs(2), op.attr("axis", -1)
    sizes, storage = sizes_around(op, data, axis), data.fact.dtype
    operands = data, count, op.literal([op.shape(data)[axis]])
    needed = _word_count(op, "count", storage) if storage else "_"
    signature = f"*; [count]; [{needed}] -> *before, count, *after"
    values = storage and partial(_repacked, (*_radix_and_group(op), bit_width(storage) or 8, axis))
    return op.shaped("unpack", signature, *operands, dtypes=["uint8"], sizes=sizes, values=values)
