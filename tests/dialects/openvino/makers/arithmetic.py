"""Elementwise ops, conversions and reductions."""

from tests.dialects.openvino.cases import (
    INDEX_TYPES,
    Case,
    axes_of,
    axis_of,
    flag,
    makes,
    narrowed,
    shape,
    weights,
)
from tests.dialects.openvino.writer import ELEMENT_TYPES, Input

NUMBERS = [dtype for dtype in ELEMENT_TYPES if dtype != "string"]
ON_INTEGERS = "Abs Negative Sign Clamp ReLU Add Subtract Multiply Divide Maximum Minimum Mod"
ON_INTEGERS += (
    " FloorMod SquaredDifference Power Equal Less ReduceSum ReduceMean ReduceMax ReduceL2"
)
ON_INTEGERS = ON_INTEGERS.split()
BYTES = {"int8": (-100, 100), "uint8": (0, 180)}  # products within int16, beyond which CPUs differ
DOMAINS = dict.fromkeys(("Acos", "Asin", "Atanh", "ErfInv"), (-1, 1))


def element_type(op):
    return "bool" if "Logical" in op or op == "Xor" else "int32" if "Bitwise" in op else "float32"


@makes(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceiling Cos Cosh Erf ErfInv Exp Floor HSigmoid HSwish "
    "Log Mish Negative ReLU Sigmoid Sign Sin Sinh SoftPlus SoftSign Sqrt Tan Tanh Identity Swish "
    "IsFinite IsInf IsNaN LogicalNot BitwiseNot Gelu Round Elu Clamp"
)
def unary(r, op):
    attributes = {
        "Elu": {"alpha": 0.5},
        "Clamp": {"min": r.choice([0, -1.5]), "max": r.choice([1, 2.5])},
        "Round": {"mode": r.choice(["half_to_even", "half_away_from_zero"])},
        "Gelu": {"approximation_mode": r.choice(["ERF", "TANH"])},
        "IsInf": {"detect_negative": flag(r), "detect_positive": flag(r)},
    }
    dtype = r.choice(["float32", "int32"]) if op in ON_INTEGERS else element_type(op)
    operands = [Input(shape(r, 0, low=2), dtype, DOMAINS.get(op))]
    operands += [0.7] * (op == "Swish" and flag(r))
    return Case(17 if op == "ErfInv" else 16, operands, attributes.get(op, {}))


@makes(
    "Add Subtract Multiply Divide Power Maximum Minimum Mod FloorMod SquaredDifference Equal "
    "NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalXor Xor BitwiseAnd "
    "BitwiseOr BitwiseXor BitwiseLeftShift BitwiseRightShift"
)
def binary(r, op):
    dims, mode = shape(r), r.choice(["numpy", "numpy", "none"])
    shapes = [narrowed(r, dims) if mode == "numpy" else dims for _ in range(2)]
    dtype = (
        r.choice(["float32", "int32", *BYTES][: 2 if "Squared" in op else 4])
        if op in ON_INTEGERS
        else element_type(op)
    )
    first, second = (Input(dims, dtype, BYTES.get(dtype)) for dims in shapes)
    if "Shift" in op or (op == "Power" and dtype != "float32"):
        first.within, second.within = None, (0, 3)
    elif op in ("Divide", "Mod", "FloorMod"):
        second.within = r.choice([(1, 3), (-3, -1)][: 2 - (dtype == "uint8")])
    attributes = {"auto_broadcast": mode} | ({"m_pythondiv": flag(r)} if op == "Divide" else {})
    return Case(1 if op == "Xor" else 16, [first, second], attributes)


@makes("Select")
def select(r, op):
    dims = shape(r)
    return Case(1, [Input(narrowed(r, dims), "bool"), Input(dims), Input(narrowed(r, dims))])


@makes("HardSigmoid Selu")
def with_two_scalars(r, op):
    return Case(1, [Input(shape(r)), 0.2, 0.5])


@makes("PReLU")
def prelu(r, op):
    dims = shape(r, 2)
    return Case(1, [Input(dims), weights(r, *r.choice([[dims[1]], [1], dims[1:]]))])


@makes("FakeQuantize")
def fake_quantize(r, op):
    dims = shape(r)
    limits = narrowed(r, dims)
    ends = [Input(limits, within=within) for within in [(-3, -0.5), (0.5, 3)] * 2]
    return Case(1, [Input(dims), *ends], {"levels": r.choice([2, 5, 255, 256])})


@makes("FakeConvert")
def fake_convert(r, op):
    dims = shape(r)
    factors = [Input(narrowed(r, dims), within=(1, 200))] * r.randint(1, 2)
    return Case(13, [Input(dims), *factors], {"destination_type": r.choice(["f8e4m3", "f8e5m2"])})


@makes("Convert ConvertLike ConvertPromoteTypes")
def convert(r, op):
    first, second = (Input(shape(r, 0, 2, 3), r.choice(NUMBERS), (-300, 300)) for _ in range(2))
    if op == "Convert":
        return Case(1, [first], {"destination_type": ELEMENT_TYPES[second.dtype]})
    if op == "ConvertLike":
        return Case(1, [first, second])
    attributes = {"promote_unsafe": True, "pytorch_scalar_promotion": flag(r)}
    return Case(14, [first, second], attributes | {"u64_integer_promotion_target": "f32"}, 2)


@makes(
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogicalAnd "
    "ReduceLogicalOr"
)
def reduce(r, op):
    dims = shape(r)
    axes = r.choice([axes_of(r, dims, 0), axis_of(r, dims)])
    dtype = r.choice(["float32", "int32"]) if op in ON_INTEGERS else element_type(op)
    return Case(4, [Input(dims, dtype), axes], {"keep_dims": flag(r)})


@makes("SoftMax LogSoftmax")
def softmax(r, op):
    dims = shape(r)
    return Case(8, [Input(dims)], {"axis": axis_of(r, dims)})


@makes("CumSum")
def cumulative_sum(r, op):
    dims = shape(r)
    operands = [Input(dims), axis_of(r, dims)]
    return Case(3, operands, {"exclusive": flag(r), "reverse": flag(r)})


@makes("TopK")
def top_k(r, op):
    dims = shape(r, high=9)
    attributes = {"axis": axis_of(r, dims), "mode": r.choice(["max", "min"]), "stable": flag(r)}
    attributes["sort"] = r.choice(["value", "value", "index", "none"])
    attributes["index_element_type"] = r.choice(INDEX_TYPES)
    return Case(r.choice([1, 3, 11]), [Input(dims, within=(-1, 1)), r.randint(1, 4)], attributes, 2)
