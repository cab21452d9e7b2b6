"""The ops whose operands must have one element type, or their runtime refuses the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tracer.ir.graph import Model
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Visit

_ALL, _TWO, _ARMS = slice(None), slice(2), slice(1, 3)
_TABLES: dict[str, list[tuple[slice, str]]] = {
    "onnx": [
        (
            _ALL,
            """Add Sub Mul Div Mod Max Min Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual
            BitwiseAnd BitwiseOr BitwiseXor BitShift MatMul Gemm Einsum Conv ConvTranspose Concat
            Clip PRelu Range InstanceNormalization GroupNormalization""",
        ),
        (slice(4), "RNN GRU LSTM"),
        (_ARMS, "Where"),
        (slice(0, 3, 2), "Pad ScatterND ScatterElements"),
    ],
    "tensorflow": [
        (
            _TWO,
            """Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Pow Maximum Minimum SquaredDifference
            Equal NotEqual Less LessEqual Greater GreaterEqual BiasAdd MatMul BatchMatMul
            BatchMatMulV2 Conv2D Conv3D DepthwiseConv2dNative""",
        ),
        (_ALL, "AddN Pack Einsum"),
        (slice(-1), "ConcatV2"),
        (_ARMS, "Select SelectV2"),
    ],
    "tflite": [
        (
            _ALL,
            """ADD ADD_N SUB MUL DIV FLOOR_DIV FLOOR_MOD POW SQUARED_DIFFERENCE MAXIMUM MINIMUM
            EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL CONCATENATION PACK""",
        ),
        (_ARMS, "SELECT SELECT_V2"),
    ],
    "openvino": [
        (
            _TWO,
            """Add Subtract Multiply Divide Power Maximum Minimum Mod FloorMod SquaredDifference
            Equal NotEqual Less LessEqual Greater GreaterEqual MatMul Convolution GroupConvolution
            ConvolutionBackpropData GroupConvolutionBackpropData""",
        ),
        (_ALL, "Concat"),
        (_ARMS, "Select"),
    ],
    "stablehlo": [
        (_ALL, "add subtract multiply divide remainder power maximum minimum clamp concatenate"),
        (_ARMS, "select"),
    ],
    "mil": [(_TWO, "add sub mul real_div floor_div mod pow maximum minimum")],
}
# By dialect and op, the operands that must agree.
AGREEING = {
    (dialect, op): places
    for dialect, rows in _TABLES.items()
    for places, ops in rows
    for op in ops.split()
}


def type_errors(model: Model, visits: Iterable[Visit]) -> Iterator[Finding]:
    """A trace does not look for these, since it can give every shape all the same."""
    if model.format == "tfjs":  # its kernels widen an operand as they need
        return
    for visit in visits:
        node = visit.node
        what = None
        if places := AGREEING.get((node.dialect, node.rule or node.op)):
            what = _mixed(visit.inputs[places])
        if what is None and node.dialect == "onnx" and (places or node.op == "Cast"):
            what = _misdeclared(visit.outputs[0] if visit.outputs else None)
        if what:
            yield Finding("invalid-op", "error", visit, {"what": what})


def _mixed(operands: Iterable[Ref | None]) -> str | None:
    # A tensor with a scale of its own may be read as real numbers.
    plain = [ref for ref in operands if ref and not (ref.value and ref.value.quantization)]
    dtypes = [*dict.fromkeys([ref.fact.dtype for ref in plain if ref.fact.dtype])]
    if len(dtypes) < 2:
        return None
    return f"its operands are {dtypes[0]} and {dtypes[1]}, and must have one type"


def _misdeclared(result: Ref | None) -> str | None:
    """onnxruntime holds a result to the type that the file gives it."""
    declared = result.value.declared if result and result.value else None
    if not (result and result.fact.dtype and declared and declared.dtype):
        return None
    if declared.dtype == result.fact.dtype:
        return None
    return f"its result is {result.fact.dtype}, and the file says {declared.dtype}"
