"""The table of rules, and what any op may have fused in: quantisation, a bias, an activation.

A quantised tensor holds integer *codes*, which its scale and zero point turn into *real* numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import TypeAlias, TypeVar

from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.idioms.storage import decoded
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect, Rule
from tracer.ir.constant import Quantization
from tracer.ir.graph import Node, Value
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.steps.record import Ref

dialect = Dialect(
    irrelevant={
        # How an integer kernel rounds.
        *("asymmetric_quantize_inputs", "pot_scale_int16", "quantized_bias_type", "quant_spec"),
        # What the operands and results say already.
        *("depth_multiplier", "in_data_type", "out_data_type", "T"),
        "validate_indices",
    }
)

OneResult: TypeAlias = Callable[[Lowering], Ref]
_R = TypeVar("_R", bound=Rule)

# Kernels ignore a scale on a wider integer, unless it is a bias.
_NARROW = frozenset({"int2", "int4", "uint4", "int8", "uint8", "int16"})
RESULT = -1  # in the place of an operand's index
_UNCHANGED = (1, 0)  # a factor and a shift
_MOST_BIAS_ERROR = 0.02  # as a share of its scale; less is taken for rounding

ACTIVATIONS = {
    "RELU": Pointwise("relu"),
    "RELU6": Pointwise("relu6"),
    "RELU_N1_TO_1": Pointwise("clip", (-1.0, 1.0)),
    "RELU_0_TO_1": Pointwise("clip", (0.0, 1.0)),
}


def numeric(
    *names: str, rescales: Container[str | None] = _NARROW
) -> Callable[[OneResult], OneResult]:
    """Registers a rule that works on real numbers, between dequantising and quantising.

    `rescales` has the result types for which the kernel uses each operand's own scale. For any
    other type, it decodes the operands with the result's scale.
    """

    def register(rule: OneResult) -> OneResult:
        def on_reals(op: Lowering) -> Ref:
            dtype = result_dtype(op)
            ignores_scales = dtype in _NARROW and dtype not in rescales
            read_as_reals(op, RESULT if ignores_scales else None)
            result = rule(op)
            if dtype in _NARROW and result.fact.dtype == "float32":
                return quantized(op, result)
            return result

        dialect.op(*names)(on_reals)
        return rule

    return register


def moving(*names: str) -> Callable[[_R], _R]:
    """Registers a rule that copies codes from its first operand, without rescaling them.

    If the result has another scale, the real numbers change, and steps are added to say so.
    """

    def register(rule: _R) -> _R:
        def on_codes(op: Lowering) -> Ref | Sequence[Ref | None] | None:
            ref = op.optional(0)
            is_coded = ref and ref.fact.dtype in _NARROW and result_coding(op)
            if ref and is_coded and op.ask(_scale_error, 0, RESULT) != _UNCHANGED:
                op.operands = [quantized(op, _real_as(op, ref, 0, RESULT)), *op.operands[1:]]
            return rule(op)

        dialect.op(*names)(on_codes)
        return rule

    return register


def result_coding(op: Lowering) -> Quantization | None:
    result = op.node.outputs[0] if op.node.outputs else None
    return result.quantization if result else None


def read_as_reals(op: Lowering, scale_of: int | None) -> None:
    """Dequantises the operands that are codes.

    Some kernels decode all of them with the scale of one tensor: `scale_of` is that operand's
    index, or `RESULT`.
    """
    op.operands = [
        _real_as(op, ref, index, scale_of) if ref and ref.fact.dtype in _NARROW else ref
        for index, ref in enumerate(op.operands)
    ]


def _real_as(op: Lowering, ref: Ref, index: int, scale_of: int | None) -> Ref:
    """The use of a wrong scale is a step on reals, so the diff still sees it without rounding."""
    real = _real(op, ref, op.node.inputs[index])
    return real if scale_of is None else scaled(op, real, *op.ask(_scale_error, index, scale_of))


def _scale_error(node: Node, index: int, scale_of: int) -> tuple[float, float]:
    """The factor and the shift by which an operand changes if it is decoded with another scale."""
    value, other = node.inputs[index], (node.outputs[:1] or [None])[0]
    if scale_of != RESULT:
        other = node.inputs[scale_of]
    own, read = value and value.quantization, other and other.quantization
    if not own or not read or len(own.scale) != 1 or len(read.scale) != 1 or not own.scale[0]:
        return _UNCHANGED
    shift = (own.zero_point or [0])[0] - (read.zero_point or [0])[0]
    return read.scale[0] / own.scale[0], shift * read.scale[0]


def _real(op: Lowering, ref: Ref, value: Value | None) -> Ref:
    """A tensor as real numbers, decoded with its own scales if it has any."""
    if ref.constant and ref.constant.coding:
        return decoded(op, ref, ref.constant.coding)
    quantization = value.quantization if value else None
    return op.emit(Dequantize("float32", coding=quantization), ref) if quantization else ref


def real_operand(op: Lowering, index: int) -> Ref:
    """An operand as real numbers, whether it holds those or their codes."""
    ref = op.input(index)
    return ref if ref.fact.dtype == "float32" else _real(op, ref, op.node.inputs[index])


def quantized(op: Lowering, real: Ref) -> Ref:
    """Real numbers as the codes of the op's first result."""
    return op.emit(Quantize(result_dtype(op), coding=result_coding(op)), real)


def index_dtype(op: Lowering, option: str, index: int = 0) -> str | None:
    """The index type that an option chooses. Early files leave it to the result's type."""
    dtype: str | None = op.attr(option, None)
    return dtype if dtype in ("int32", "int64") else result_dtype(op, index)


def biased(op: Lowering, result: Ref, index: int) -> Ref:
    """Adds operand `index`, if it is given, along the last axis."""
    bias = op.optional(index)
    if bias is None:
        return result
    if bias.fact.dtype in ("int32", "int64"):
        bias = _real(op, bias, op.node.inputs[index])
        if factors := op.ask(_bias_factors, index, bias.fact.size):
            bias = op.emit(Pointwise("mul"), bias, op.literal(factors, "float32"))
    return op.emit(PerChannel("add", -1), result, bias)


def _bias_factors(node: Node, index: int, count: int | None) -> list[float]:
    """By how much each channel of a bias is off, or nothing if its scales are right.

    Kernels decode a bias with the data's scale times the weights', whatever its own scale says.
    """
    scales: list[Sequence[float]] = []
    for value in node.inputs[index - 2 : index + 1]:
        if value and value.quantization and len(scale := value.quantization.scale) in (1, count):
            scales.append(scale)
    if len(scales) != 3 or len(scales[0]) != 1:
        return []
    (data,), weights, own = scales
    if len(weights) != len(own):  # one of them has one scale for all channels
        weights, own = [*weights] * len(own), [*own] * len(weights)
    factors = [data * left / right if right else 1.0 for left, right in zip(weights, own)]
    is_off = max(factors) > 1 + _MOST_BIAS_ERROR or min(factors) < 1 - _MOST_BIAS_ERROR
    return factors if is_off else []


def activated(op: Lowering, result: Ref) -> Ref:
    """Applies the fused activation. Kernels only clamp, so one that is no clamp has no effect."""
    activation = ACTIVATIONS.get(op.attr("fused_activation_function", "NONE"))
    return op.emit(activation, result) if activation else result


def size_option(op: Lowering, name: str, default: int = 0) -> int:
    """A custom op's integer option. Its kernel takes 0 if it is missing or is no number."""
    size = op.attr(name, None)
    return (int(size) if isinstance(size, int | float) and abs(size) < 2**63 else 0) or default
