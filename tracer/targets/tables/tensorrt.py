"""TensorRT's ONNX parser, by the matrix that it publishes as docs/operators.md. It was not run.

The parser takes more types than the matrix lists, so another type is unknown, and not refused.
"""

from __future__ import annotations

from tracer.ir.graph import Node
from tracer.targets import measures
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    either,
    foldable,
    left_out,
    none_of,
    one_of,
    rank,
    static,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import count, elements
from tracer.targets.ops import OUTPUTS, TargetOp
from tracer.targets.target import ProblemKind, Target, rule

_PLUGIN = "(plugin)"
_FLOATS = "float32,float16,bfloat16"
_NUMBERS = f"{_FLOATS},int32,int64"
_REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""

# Each key is the types of a row, and its value lists the ops that have that row.
_OPS = {
    f"0={_FLOATS}": """Acos Acosh Asin Asinh Atan Atanh Attention AveragePool BatchNormalization
        Ceil Celu Clip Conv ConvTranspose Cos Cosh CumSum Dropout Einsum Elu Erf Exp Floor GRU Gemm
        GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization HardSigmoid HardSwish
        Hardmax ImageScaler InstanceNormalization IsInf LRN LSTM LayerNormalization LeakyRelu Log
        LogSoftmax LpNormalization LpPool MatMul MaxPool MeanVarianceNormalization PRelu
        ParametricSoftplus QuantizeLinear RMSNormalization RNN RandomNormalLike RandomUniformLike
        Reciprocal Resize RotaryEmbedding Round ScaledTanh Selu Sigmoid Sin Sinh Softmax Softplus
        Softsign Sqrt Tan Tanh ThresholdedRelu Upsample""",
    f"0={_NUMBERS}": f"""Abs Add ArgMax ArgMin DepthToSpace Div Equal Gelu Greater GreaterOrEqual
        IsNaN Less LessOrEqual Max Mean Min Mod Mul Neg Pad Pow Range Relu Scatter ScatterElements
        ScatterND Shrink Sign SpaceToDepth Sub Sum TopK {_REDUCTIONS}""",
    f"out0={_NUMBERS},bool": """Concat ConstantOfShape Expand EyeLike Flatten Gather GatherElements
        GatherND Identity If Loop OneHot Reshape ReverseSequence Slice Split Squeeze Tile Transpose
        Trilu Unsqueeze Where""",
    f"0={_NUMBERS},bool": "Shape Size",
    f"0={_NUMBERS},bool,uint8 out0={_NUMBERS},bool,uint8": "Cast CastLike",
    "0=float32,float16": "DeformConv GridSample Mish NonMaxSuppression NonZero RoiAlign",
    "out0=float32,float16": "BlackmanWindow HammingWindow HannWindow",
    f"out0={_FLOATS}": "RandomNormal RandomUniform Scan",
    "0=float32": "STFT",
    "0=bool": "And Not Or Xor",
    "0=int8,int4,float8_e4m3fn,float4_e2m1fn": "DequantizeLinear",
    f"0={_FLOATS},int32": "TensorScatter",
    "": _PLUGIN,
}


def _key(node: Node) -> str | None:
    if node.rule == "local function" or node.op == "Constant":
        return None
    is_plugin = node.extension or node.op.endswith("_TRT") or "Plugin" in node.op
    return _PLUGIN if is_plugin else node.op


def _zero_point_is_zero(op: TargetOp) -> bool | None:
    tensor = op.tensor(2)
    if tensor is None:
        return True
    values = tensor.value.constant.elements() if tensor.value.constant else tensor.elements
    return None if values is None or None in values else all(one == 0 for one in values)


def _halves_are_equal(name: str) -> Limit:
    def read(op: TargetOp) -> bool:
        items = op.node.attributes.get(name)
        if not isinstance(items, list | tuple):
            return True
        return items[: len(items) // 2] == items[len(items) // 2 :]

    return one_of(measures.of_op(name, read), True)


_ONE_RESULT = within(count(OUTPUTS), most=1)
_RULES = [
    rule(_PLUGIN, undecided("it needs a plugin of this name")),
    rule(
        "*",
        either(
            within(measures.version(), 9, 24),
            one_of(measures.of_op("", lambda op: op.key), _PLUGIN),
            undecided("the matrix covers opsets 9 to 24"),
        ),
    ),
    rule("AveragePool LpPool MaxPool", attribute("dilations", 1)),
    rule(
        "AveragePool MaxPool", either(rank(5, 0, 4), undecided("it lists 2-D and 3-D pools only"))
    ),
    rule("Attention LayerNormalization MaxPool", _ONE_RESULT),
    rule(
        "Attention",
        *[rank(4, place, 4) for place in range(4)],
        *map(left_out, (4, 5, 6)),
        attribute("softcap", 0),
        attribute("qk_matmul_output_mode", 0),
    ),
    rule(f"CumSum OneHot Squeeze Unsqueeze {_REDUCTIONS}", foldable(1)),
    rule("DeformConv", rank(4, 0), because("its pads are uneven", _halves_are_equal("pads"))),
    rule(
        "DequantizeLinear QuantizeLinear",
        because(
            "its zero point is not 0",
            one_of(measures.of_op("whether its zero point is 0", _zero_point_is_zero), True),
        ),
    ),
    rule("Dropout", foldable(2), one_of(elements(2), 0)),
    rule("EyeLike", static(0)),
    rule("GridSample", rank(4, 0, 4)),
    rule(
        "GRU LSTM RNN",
        when(
            attribute("direction", "bidirectional", default="forward"),
            because("its directions differ in activation", _halves_are_equal("activations")),
        ),
    ),
    rule("LSTM", attribute("input_forget", 0), attribute("layout", 0)),
    rule(
        "Resize",
        none_of(measures.attribute("coordinate_transformation_mode"), "tf_crop_and_resize"),
        attribute("antialias", 0),
        attribute("keep_aspect_ratio_policy", "stretch"),
        either(attribute("mode", "nearest", "linear"), undecided("it lists no cubic mode")),
    ),
    rule("RotaryEmbedding", types(3, "int64")),
    rule("STFT", foldable(1), foldable(2), when(rank(3, 0, 3), one_of(measures.dim(0, -1), 1))),
    rule("ScatterND", attribute("reduction", "none")),
    rule("TensorScatter", rank(4, 0, 4), attribute("axis", -2, 2)),
    rule("TopK", attribute("sorted", 1), when(foldable(1), within(elements(1), most=3839))),
    rule("Loop", either(static(OUTPUTS), undecided("its results may change in shape or length"))),
]

TARGET = Target(
    name="tensorrt",
    formats=["onnx"],
    releases=["10.15"],
    source="the operator support matrix of onnx-tensorrt; TensorRT was not run",
    rows="\n".join(f"{','.join(ops.split())} {types}" for types, ops in _OPS.items()),
    rules=_RULES,
    key=_key,
    at_load=tuple(ProblemKind),  # it builds every branch
    casts={"float64": "float32"},
    lists_every_type=False,
    version_word="opset",
    can_confirm=False,
    caveat="the table is TensorRT's published support matrix, and was not tested by a run",
)
