"""The quantized_decomposed ops, whose scales and zero points are arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from tracer import dims
from tracer.dialects.aten.promotion import apply, tensor
from tracer.dialects.aten.table import Operand, Sizes, cast, rule
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.storage import rescale_by_block
from tracer.dialects.lowering import Lowering
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.storage import Unpack
from tracer.steps.record import Ref

_GRANULARITIES = ("tensor", "channel", "token", "channel_group")


def _decomposed(*names: str) -> str:
    return " ".join([f"quantized_decomposed.{name}" for name in names])


@rule("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine")
@rule(_decomposed("fake_quant_per_channel"))
def fake_quantize(
    op: Lowering,
    x: Ref,
    quant_min: Operand,
    quant_max: Operand,
    scale: Operand = 1.0,
    zero_point: Operand = 0,
    scales: Ref | None = None,
    zero_points: Ref | None = None,
    axis: int | None = None,
) -> Ref:
    given = tensor(op, scales or scale, "float32"), tensor(op, zero_points or zero_point, "int32")
    codes = _clamp_codes(op, op.emit(Quantize("int32", axis), x, *given), quant_min, quant_max)
    return op.emit(Dequantize(x.fact.dtype, axis), codes, *given)


@rule(
    _decomposed(*[f"{way}quantize_per_{grain}" for way in ("", "de") for grain in _GRANULARITIES])
)
def quantize(
    op: Lowering,
    x: Ref,
    quant_min: Operand,
    quant_max: Operand,
    dtype: str,
    scale: Operand = 1.0,
    zero_point: Operand = 0,
    scales: Ref | None = None,
    zero_points: Ref | None = None,
    axis: int | None = None,
    group_size: int = 0,
    out_dtype: str | None = None,
    output_dtype: str | None = None,
) -> Ref:
    factors = [scales or tensor(op, scale, "float32"), zero_points or tensor(op, zero_point, dtype)]
    if scales and not zero_points:
        del factors[1]
    is_real = ".de" in op.name
    meaning = Dequantize(out_dtype or output_dtype or "float32") if is_real else Quantize(dtype)
    if op.name.endswith(("token", "group")):
        # A token is one block, as long as the last axis.
        result = rescale_by_block(op, meaning, [*[1] * (op.rank(x) - 1), group_size], x, *factors)
    else:
        result = op.emit(replace(meaning, axis=axis), x, *factors)
    return result if is_real else _clamp_codes(op, result, quant_min, quant_max)


def _clamp_codes(op: Lowering, codes: Ref, low: Operand | None, high: Operand | None) -> Ref:
    """Clamps codes to quant_min and quant_max, if those are narrower than their type."""
    dtype = codes.fact.dtype
    if dtype is None or dtype not in INTEGERS:
        return codes
    least, most = integer_range(dtype)
    limits = least if low is None else low, most if high is None else high
    return codes if limits == (least, most) else apply(op, "clip", codes, *limits, dtype=dtype)


@rule(_decomposed("choose_qparams", "choose_qparams_symmetric"))
def choose_for_tensor(
    op: Lowering, x: Ref, quant_min: Operand = 0, quant_max: Operand = 0, eps: float = 0
) -> list[Ref]:
    values = None
    if "symmetric" not in op.name and type(quant_min) is type(quant_max) is int:
        values = _range_fitter(None, quant_min, quant_max, eps)
    return with_shapes(op, op.name, (1,), (1,), dtypes=("float64", "int64"), values=values)


@rule("torchao.choose_qparams_affine")
def choose_for_blocks(
    op: Lowering,
    x: Ref,
    mapping_type: str,
    block_size: Sizes,
    target_dtype: str,
    quant_min: Operand | None = None,
    quant_max: Operand | None = None,
    eps: float | None = None,
    scale_dtype: str | None = None,
    zero_point_dtype: str | None = None,
    keepdim: bool = False,
) -> list[Ref]:
    """It has values only for asymmetric quantisation per token."""
    shape = op.shape(x, len(block_size))
    if 0 in block_size:
        op.invalid("its block size is 0")
    counts = [1 if each == size else size // each for size, each in zip(shape, block_size)]
    kept = [
        count
        for count, each, size in zip(counts, block_size, shape)
        if keepdim or each == 1 or each != size
    ]
    values, types = None, (scale_dtype or x.fact.dtype, zero_point_dtype or "int32")
    is_by_token = list(block_size) == [*[1] * (len(shape) - 1), *shape[-1:]]
    if mapping_type == "ASYMMETRIC" and is_by_token and target_dtype in INTEGERS:
        least, most = integer_range(target_dtype)
        low, high = (
            least if quant_min is None else quant_min,
            most if quant_max is None else quant_max,
        )
        if type(low) is type(high) is int and (eps or x.fact.dtype == "float32"):
            values = _range_fitter(len(kept) == len(shape), low, high, eps or 2.0**-126)
    return with_shapes(op, op.name, kept, kept, dtypes=types, values=values)


@cache  # so that equal ops get the same function, and thus equal meanings
def _range_fitter(
    keeps: bool | None, low: int, high: int, eps: float
) -> Callable[[Array], list[Array]]:
    """A function that gives the scale and the zero point which map a range, with 0, to the codes.

    The range is each token's, and `keeps` says whether the last axis is kept. With `keeps` None, it
    is the whole tensor's.
    """

    def values(data: Array) -> list[Array]:
        rows, keepdims = data.ravel() if keeps is None else data, keeps is not False
        least = rows.min(-1, keepdims=keepdims, initial=0)
        scale = ((rows.max(-1, keepdims=keepdims, initial=0) - least) / (high - low)).clip(min=eps)
        return [scale, (low - (least / scale).round()).clip(low, high)]

    return values


@rule(
    _decomposed(
        "choose_qparams_per_token",
        "choose_qparams_per_token_asymmetric",
        "_choose_qparams_per_token_asymmetric_impl",
    )
)
def choose_for_tokens(op: Lowering, x: Ref) -> list[Ref]:
    shape = (*op.shape(x)[:-1], 1)
    if "asymmetric" in op.name:
        return with_shapes(
            op, op.name, shape, shape, dtypes=("float64", "int64"), values=asymmetric_qparams
        )
    return with_shapes(op, op.name, shape, shape, dtypes=["float32"], values=_symmetric_qparams)


def _symmetric_qparams(data: Array) -> list[Array]:
    scale = abs(data).max(-1, keepdims=True).clip(min=1e-5) / 127
    return [scale, scale * 0]


def asymmetric_qparams(data: Array) -> list[Array]:
    """The scale and the zero point that map each token's range, with 0, to int8."""
    import numpy as np

    low, high = data.min(-1, keepdims=True, initial=0), data.max(-1, keepdims=True, initial=0)
    scale = ((high - low) / 255).clip(min=np.finfo(np.float32).eps)
    low, high = low / scale, high / scale
    zero = np.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    return [scale, zero.clip(-128, 127).round()]


def _dequantize_rows(
    op: Lowering, codes: Ref, scales: Ref, zero: Ref | None, dtype: str | None
) -> Ref:
    """Dequantises a matrix that has a scale for each row, or for each group within a row."""
    columns, groups = op.shape(codes, 2)[1], (*op.shape(scales), 1, 1)[1]
    block = 1, dims.ceil_div(columns, groups) if groups != 0 else 0
    return rescale_by_block(op, Dequantize(dtype or scales.fact.dtype), block, codes, scales, zero)


@rule(_decomposed("embedding_byte", "embedding_4bit", "embedding_2bit"))
def embedding(
    op: Lowering,
    weight: Ref,
    weight_scales: Ref,
    indices: Ref,
    weight_zero_points: Ref | None = None,
    dtype: str | None = None,
) -> Ref:
    op.ignore("weight_quant_min", "weight_quant_max")
    zero = weight_zero_points
    if bits := {"4bit": 4, "2bit": 2}.get(op.name[-4:]):
        # Signed codes are stored with half of their range added.
        count, middle = op.shape(weight, 2)[1] * (8 // bits), 1 << bits - 1
        weight = op.emit(Unpack(bits, count, high_first=bits == 4), weight)
        zero = apply(op, "add", zero, middle, dtype="float32") if zero else op.literal(middle)
    return op.emit(Gather(), _dequantize_rows(op, weight, weight_scales, zero, dtype), indices)


@rule("torchao.quantize_affine")
def quantize_affine(
    op: Lowering,
    x: Ref,
    block_size: Sizes,
    scale: Ref,
    zero_point: Ref | None = None,
    output_dtype: str = "int8",
    quant_min: Operand | None = None,
    quant_max: Operand | None = None,
) -> Ref:
    codes = rescale_by_block(op, Quantize(output_dtype), block_size, x, scale, zero_point)
    return _clamp_codes(op, codes, quant_min, quant_max)


@rule("torchao.dequantize_affine")
def dequantize_affine(
    op: Lowering,
    x: Ref,
    block_size: Sizes,
    scale: Ref,
    zero_point: Ref | None = None,
    input_dtype: str | None = None,
    quant_min: Operand | None = None,
    quant_max: Operand | None = None,
    output_dtype: str = "float32",
) -> Ref:
    return rescale_by_block(op, Dequantize(output_dtype), block_size, x, scale, zero_point)


@rule(_decomposed("mixed_linear", "mixed_mm"))
def mixed_product(
    op: Lowering,
    x: Ref,
    weight: Ref,
    weight_scales: Ref,
    weight_zero_points: Ref | None = None,
    dtype: str | None = None,
) -> Ref:
    """Both kernels have their scales along the weight's first axis."""
    op.shape(x, 2)
    reals = _dequantize_rows(op, weight, weight_scales, weight_zero_points, x.fact.dtype)
    return cast(op, op.emit(MatMul(transpose_right="linear" in op.name), x, reals), dtype)


@rule(_decomposed("add", "add_relu"))
def add(op: Lowering, a: Ref, b: Ref) -> list[Ref]:
    return with_shapes(op, op.name, op.scope.broadcast([op.shape(a), op.shape(b)]))
