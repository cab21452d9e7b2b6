"""How many learned numbers each constant holds.

A compressed weight counts as the tensor that it decodes to. What only helps to decode it (a scale,
a zero point, a palette, a mask) takes bytes and counts as no parameter, so a model has as many
parameters quantised as it had before.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dims import CauseKind
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.dtypes import bit_width
from tracer.ir.order import reach
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.quantization import Dequantize, FakeQuantize, Quantize
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.storage import PACKED_WEIGHTS, Densify, Palette, Sparsify, Unpack
from tracer.steps.record import Ref, Step, Visit

# In each of these the first operand holds the weights, and the others say how they are encoded.
_CODECS = frozenset({Quantize, Dequantize, FakeQuantize, Unpack, Palette, Densify, Sparsify})
_NOT_LEARNED = frozenset({"int32", "int64", "uint32", "uint64", "bool", "string"})
_EXPANDERS = (Unpack, Palette, Densify, ShapeOnly)


def is_parameter(constant: Constant) -> bool:
    """Whether a constant is learned. Axes, pads and shapes are constants too, and are not."""
    is_quantised_bias = constant.dtype == "int32" and len(constant.shape) == 1 and constant.size > 8
    return is_quantised_bias or constant.dtype not in _NOT_LEARNED


def constants_of(visit: Visit) -> list[Constant]:
    """The constants that an op reads: as operands, or as a variable's stored value."""
    operands = [ref.constant for ref in visit.inputs if ref and ref.constant]
    attributes = () if visit.is_constant else visit.node.attributes.values()
    return operands + [one for one in attributes if type(one) is Constant]


def stored_bytes(constant: Constant) -> int:
    parts = constant.coding.parts() if constant.coding else ()
    return (constant.file_bytes or constant.byte_count) + sum([part.byte_count for part in parts])


def parameter_counts(trace: Trace, constants: Sequence[Constant]) -> dict[Constant, int]:
    """The parameters in each of the trace's `constants`.

    Every log prints their sum in its heading, so this does not build the step graph.
    """
    # A scalar, such as a norm's epsilon, takes bytes and is not learned.
    counts = {one: one.size if one.shape else 0 for one in constants if is_parameter(one)}
    has_codes = any(map(_is_narrow, {constant.dtype for constant in counts}))
    factors: list[Ref] = []
    kinds = {*_CODECS, ShapeOnly, *[Pointwise] * has_codes}
    for step in trace.steps() if kinds & trace.kinds() else ():
        kind = type(step.meaning)
        if kind in _CODECS or (kind is ShapeOnly and _is_packed(step)):
            factors += step.operands[1:]
            size = step.results[0].fact.size if kind in _EXPANDERS and step.results else None
            if size and (source := _source(step.operands[0])):
                counts[source] = size
        elif has_codes and kind is Pointwise:
            factors += _arithmetic_factors(step)
    for ref in reach(factors, _factor_parts):
        if ref.constant and ref.constant in counts:
            counts[ref.constant] = 0
    return counts


def _is_narrow(dtype: str) -> bool:
    return dtype != "bool" and (bit_width(dtype) or 16) <= 8


def _is_packed(step: Step) -> bool:
    return isinstance(step.meaning, ShapeOnly) and step.meaning.name == PACKED_WEIGHTS


def _is_stored(ref: Ref) -> bool:
    return ref.origin is None or ref.origin.kind is CauseKind.ABSENT


def _source(ref: Ref) -> Constant | None:
    """The constant that a tensor is made from by reshapes, casts and decoding alone."""
    while (step := ref.step) and _is_stored(ref):
        if not (
            step.is_move or type(step.meaning) in _CODECS or type(step.meaning) in (Cast, Copy)
        ):
            return None
        ref = step.operands[0]
    return ref.constant


def _arithmetic_factors(step: Step) -> Sequence[Ref]:
    """The zero point or the scale in `(cast(codes) - zero) * scale`, as OpenVINO writes it."""
    if not _is_arithmetic(step, "sub", "mul") or not all(map(_is_stored, step.operands)):
        return ()
    codes, factor = step.operands
    if codes.step and _is_arithmetic(codes.step, "sub"):
        codes = codes.step.operands[0]
    source = _source(codes)
    is_coded = source and _is_narrow(source.dtype) and (factor.fact.size or 0) < source.size
    return [factor] if is_coded else ()


def _is_arithmetic(step: Step, *functions: str) -> bool:
    meaning = step.meaning
    return type(meaning) is Pointwise and meaning.function in functions and len(step.operands) == 2


def _factor_parts(ref: Ref) -> Sequence[Ref]:
    """The tensors that a scale is computed from.

    None are given if one is larger than the scale: then it is the weights, and the scale a
    statistic of them.
    """
    step, size = ref.step, ref.fact.size or 0
    if step is None or not _is_stored(ref):
        return ()
    return step.operands if all((one.fact.size or 0) <= size for one in step.operands) else ()
