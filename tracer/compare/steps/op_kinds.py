"""What kind of function an op is, and which values its results can take."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from tracer.compare.steps.flow import DataFlow, ValueRange
from tracer.compare.steps.probe_evaluator import CLAMPS
from tracer.compare.thresholds import ONE_STEP
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.indexing import TopK
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reduce import BatchNorm, Norm, Reduce, Softmax
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.record import Ref, Step

PRODUCTS = Conv | ConvTranspose | MatMul | Einsum
_MAYBE_AFFINE = Pointwise | PerChannel | BatchNorm | Cast | Quantize | Dequantize
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "neg", "pow", "sqrt", "rsqrt", "square"})
_ARITHMETIC |= {"pow_by_log"}
_BOUNDING = frozenset({"sigmoid", "hard_sigmoid", "tanh", "erf", "sin", "cos", "sign", "softsign"})
_LINEAR = frozenset({"add", "sub", "mul", "div", "neg", "mean", "sum"})
_ORDERS = frozenset({"greater", "less", "greater_equal", "less_equal"})
COMPARISONS = _ORDERS | {"equal", "not_equal"}
_DISCRETE = _ORDERS | {"argmax", "argmin", "sign", "floor", "ceil", "round", "trunc"}


def is_affine(flow: DataFlow, op: Step) -> bool:
    """Whether an op only scales and shifts its one operand that is data."""
    if not isinstance(meaning := op.meaning, _MAYBE_AFFINE):
        return False
    varies = [ref in flow.data for ref in op.operands]
    if sum(varies) != 1:
        return False
    if isinstance(meaning, Cast):
        return meaning.dtype in FLOATS
    if isinstance(meaning, (Pointwise, PerChannel)) and meaning.function != "div":
        return meaning.function in ("add", "sub", "mul", "neg")
    return varies[0]  # a division, a batch norm, or quantising, which does not round a probe


def is_activation(flow: DataFlow, op: Step) -> bool:
    if not isinstance(op.meaning, Pointwise) or op.meaning.function in _ARITHMETIC:
        return False
    return sum([ref in flow.data for ref in op.operands]) == 1


def clamp_limits(flow: DataFlow, op: Step) -> ValueRange | None:
    """For an op that only clamps, what it clamps to."""
    meaning = op.meaning
    if not isinstance(meaning, Pointwise) or meaning.function not in (*CLAMPS, "relu"):
        return None
    arrays = [flow.constants[ref].array for ref in op.operands if ref not in flow.data]
    numbers = [array.item() for array in arrays if array is not None and array.size == 1]
    if len(numbers) != len(op.operands) - 1:
        return None
    match meaning.function, [*numbers, *meaning.params]:
        case "relu", []:
            return 0, inf
        case "relu6", []:
            return 0, 6
        case "max", [low]:
            return low, inf
        case "min", [high]:
            return -inf, high
        case "clip", [low, high] if op.operands[0] in flow.data:
            return low, high
    return None


def is_clamp_within(flow: DataFlow, op: Step, held: ValueRange) -> bool:
    """Whether an op is a clamp that changes nothing in a quantised range, give or take one step."""
    limits, step = clamp_limits(flow, op), (held[1] - held[0]) * ONE_STEP
    return limits is not None and limits[0] - step <= held[0] and held[1] <= limits[1] + step


def is_discrete(op: Step) -> bool:
    """Whether an op's result changes only in jumps, as an index or a comparison does."""
    meaning = op.meaning
    is_cut = isinstance(meaning, Cast) and op.operands[0].fact.dtype in FLOATS
    return is_cut or isinstance(meaning, TopK) or op.function in _DISCRETE


def picks_extreme(op: Step) -> bool:
    return isinstance(op.meaning, Reduce | Pool) and op.meaning.function in ("max", "min")


def probe_dtype(ref: Ref) -> str | None:
    """The type of a tensor's probes. One that carries its own scale is held as real numbers."""
    return "float32" if ref.value and ref.value.quantization else ref.fact.dtype


def spans(flow: DataFlow, anchors: Sequence[Step]) -> dict[Ref, str]:
    """Which other values each tensor can take, besides those of its first probe.

    "free": any values. "signed": the same signs, at any scale. "bounded": only a smaller scale.
    "fixed": no others, since it is computed from integers alone, as a mask is.
    """
    found = {ref: "free" if probe_dtype(ref) in FLOATS else "fixed" for ref in flow.inputs}
    found.update({ref: "free" for op in anchors for ref in op.results})
    for op in flow.ops:
        if op.results and op.results[0] not in found:
            given = [found[ref] for ref in op.operands if ref in flow.data]
            found.update(dict.fromkeys(op.results, _span(op, given)))
    return found


def _span(op: Step, given: Sequence[str]) -> str:
    meaning = op.meaning
    function = op.function
    if {*given} == {"fixed"}:
        return "fixed"
    is_clamp = isinstance(meaning, Pointwise) and function in ("relu6", "clip", "min")
    if (
        is_clamp
        or function in _BOUNDING
        or isinstance(meaning, Softmax)
        or {*given} <= {"bounded", "fixed"}
    ):
        return "bounded"
    if isinstance(meaning, Norm | BatchNorm):
        return "free"
    is_curved = (
        isinstance(meaning, Pointwise | PerChannel | Reduce | Pool) and function not in _LINEAR
    )
    is_product = function in ("mul", "div") and len(given) > 1
    return "free" if "free" in given and not is_curved and not is_product else "signed"
