"""The quantized_decomposed ops, whose scales and zero points are arguments."""

from __future__ import annotations

from tracer.dialects.aten.promotion import apply, tensor
from tracer.dialects.aten.table import Operand, rule, shaped
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import opaque
from tracer.dialects.lowering import Lowering
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.steps.record import Ref

_GRAINS = ("tensor", "channel", "token", "channel_group")


def _decomposed(*names: str) -> str:
    return " ".join([f"quantized_decomposed.{name}" for name in names])


shaped(
    "fake_quantize_per_tensor_affine fake_quantize_per_channel_affine "
    + _decomposed("fake_quant_per_channel"),
    "... -> ...",
)
shaped(_decomposed("mixed_mm"), "M, K; K, N -> M, N", cost="M*K*N")


@rule(_decomposed(*[f"{way}quantize_per_{grain}" for way in ("", "de") for grain in _GRAINS]))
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
    if op.name.endswith(("token", "group")):
        # A token is one block, as long as the last axis.
        shape, axis = op.shape(x), -1
        if not group_size and not isinstance(shape[-1], int):
            is_real = ".de" in op.name
            return opaque(op, op.name, shape, dtypes=[output_dtype if is_real else dtype])[0]
        block = group_size or shape[-1]
        factors = [reshaped(op, factor, [*shape[:-1], -1]) for factor in factors]
        group_size = block if isinstance(block, int) else 0
    if ".de" in op.name:
        real = out_dtype or output_dtype or "float32"
        return op.emit(Dequantize(real, axis, group_size), x, *factors)
    result = op.emit(Quantize(dtype, axis, group_size), x, *factors)
    is_whole_range = dtype not in INTEGERS or (quant_min, quant_max) == integer_range(dtype)
    return (
        result if is_whole_range else apply(op, "clip", result, quant_min, quant_max, dtype=dtype)
    )


@rule(_decomposed("choose_qparams", "choose_qparams_symmetric"))
def choose_for_tensor(op: Lowering) -> list[Ref]:
    return opaque(op, op.name, (1,), (1,), dtypes=("float64", "int64"))


@rule(
    _decomposed(
        "choose_qparams_per_token",
        "choose_qparams_per_token_asymmetric",
        "_choose_qparams_per_token_asymmetric_impl",
    )
)
def choose_for_tokens(op: Lowering, x: Ref) -> list[Ref]:
    shape = (*op.shape(x)[:-1], 1)
    dtypes = ("float64", "int64") if "asymmetric" in op.name else ("float32",)
    return opaque(op, op.name, shape, shape, dtypes=dtypes)


@rule(_decomposed("embedding_byte", "embedding_4bit", "embedding_2bit"))
def embedding(op: Lowering, weight: Ref, indices: Ref, dtype: str | None = None) -> list[Ref]:
    per_byte = {"4bit": 2, "2bit": 4}.get(op.name[-4:], 1)
    shape = (*op.shape(indices), op.shape(weight, 2)[1] * per_byte)
    return opaque(op, op.name, shape, dtypes=[dtype or 1])


@rule("torchao.quantize_affine torchao.dequantize_affine")
def affine(op: Lowering, x: Ref, output_dtype: str = "float32") -> list[Ref]:
    return opaque(op, op.name, op.shape(x), dtypes=[output_dtype])


@rule(_decomposed("mixed_linear"))
def mixed_linear(op: Lowering, dtype: str | None = None) -> list[Ref]:
    return op.shaped(op.name, "M, K; N, K -> M, N", dtypes=[dtype or 0], cost="M*K*N")


@rule(_decomposed("add", "add_relu"))
def add(op: Lowering, a: Ref, b: Ref) -> list[Ref]:
    return opaque(op, op.name, op.scope.broadcast([op.shape(a), op.shape(b)]))
