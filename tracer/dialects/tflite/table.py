"""The table of rules, and what any op may have fused in: quantisation, a bias, an activation."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import TypeAlias, TypeVar

from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.idioms.storage import decoded
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect, Rule
from tracer.ir.constant import Quantization
from tracer.ir.graph import Value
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

    `rescales` has the result types for which the kernel heeds the operands' scales. For any other
    it takes their codes for codes of its result.
    """

    def register(rule: OneResult) -> OneResult:
        def on_reals(op: Lowering) -> Ref:
            dtype = result_dtype(op)
            is_misread = dtype in _NARROW and dtype not in rescales
            read_as_reals(op, result_coding(op) if is_misread else None)
            result = rule(op)
            if dtype in _NARROW and result.fact.dtype == "float32":
                return quantized(op, result)
            return result

        dialect.op(*names)(on_reals)
        return rule

    return register


def moving(*names: str) -> Callable[[_R], _R]:
    """Registers a rule that moves the codes of its first operand, whatever their scale is."""

    def register(rule: _R) -> _R:
        def on_codes(op: Lowering) -> Ref | Sequence[Ref | None] | None:
            coding, ref = result_coding(op), op.optional(0)
            if coding and ref and ref.fact.dtype in _NARROW:
                value = op.node.inputs[0]
                if _misreading(value, coding) != (1, 0):
                    codes = quantized(op, _real_as(op, ref, value, coding))
                    op.operands = [codes, *op.operands[1:]]
            return rule(op)

        dialect.op(*names)(on_codes)
        return rule

    return register


def result_coding(op: Lowering) -> Quantization | None:
    result = op.node.outputs[0] if op.node.outputs else None
    return result.quantization if result else None


def read_as_reals(op: Lowering, coding: Quantization | None) -> None:
    """Replaces the operands that are codes. With `coding`, that is what they are read by."""
    op.operands = [
        _real_as(op, ref, value, coding) if ref and ref.fact.dtype in _NARROW else ref
        for ref, value in zip(op.operands, op.node.inputs)
    ]


def _real_as(op: Lowering, ref: Ref, value: Value | None, coding: Quantization | None) -> Ref:
    """A misreading is a step on reals, so that it is still there once the rounding is taken off."""
    real = _real(op, ref, value)
    return scaled(op, real, *_misreading(value, coding)) if coding else real


def _misreading(value: Value | None, read: Quantization) -> tuple[float, float]:
    """The factor and the shift by which a tensor's reals change if its codes are read otherwise."""
    own = value.quantization if value else None
    if not own or len(own.scale) != 1 or len(read.scale) != 1 or not own.scale[0]:
        return 1, 0
    shift = (own.zero_point or [0])[0] - (read.zero_point or [0])[0]
    return read.scale[0] / own.scale[0], shift * read.scale[0]


def _real(op: Lowering, ref: Ref, value: Value | None) -> Ref:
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
    """An option that chooses between the index types, and that early files leave unset."""
    dtype: str | None = op.attr(option, None)
    return dtype if dtype in ("int32", "int64") else result_dtype(op, index)


def biased(op: Lowering, result: Ref, index: int) -> Ref:
    """Adds operand `index`, if it is given, along the last axis."""
    bias = op.optional(index)
    if bias is None:
        return result
    if bias.fact.dtype in ("int32", "int64"):
        bias = _real(op, bias, op.node.inputs[index])
        if factors := _bias_factors(op.node.inputs[index - 2 : index + 1], bias.fact.size):
            bias = op.emit(Pointwise("mul"), bias, op.literal(factors, "float32"))
    return op.emit(PerChannel("add", -1), result, bias)


def _bias_factors(values: Sequence[Value | None], count: int | None) -> list[float]:
    """Kernels scale a bias by the data's scale times the weights', whatever its own scale says."""
    scales = [value.quantization.scale for value in values if value and value.quantization]
    if len(scales) != 3 or any(len(one) not in (1, count) for one in scales):
        return []
    longest = max(map(len, scales))
    columns = zip(*[one if len(one) == longest else [*one] * longest for one in scales])
    factors = [left * right / own if own else 1.0 for left, right, own in columns]
    return factors if any(abs(factor - 1) > 0.02 for factor in factors) else []


def activated(op: Lowering, result: Ref) -> Ref:
    """Kernels fuse an activation as a clamp, so any other one has no effect."""
    activation = ACTIVATIONS.get(op.attr("fused_activation_function", "NONE"))
    return op.emit(activation, result) if activation else result


def size_option(op: Lowering, name: str, default: int = 0) -> int:
    """A custom kernel reads an option that is left out, or is no number, as 0."""
    size = op.attr(name, None)
    return (int(size) if isinstance(size, int | float) and abs(size) < 2**63 else 0) or default
