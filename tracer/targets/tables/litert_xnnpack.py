"""XNNPACK, the delegate that LiteRT applies by default on a CPU.

It chooses its ops before any kernel is prepared, so it uses the shapes that the file stores.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import nextafter, prod

from tracer.targets import measures
from tracer.targets.kernels import read_table
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    constant,
    either,
    every,
    given,
    multiple_of,
    none_of,
    one_of,
    rank,
    same,
    such_that,
    types,
    when,
    within,
)
from tracer.targets.measures import count, dim, elements, scale_count, size, zero_points
from tracer.targets.ops import INPUTS, OPERANDS, OUTPUTS, Place, TargetOp, TargetTensor
from tracer.targets.tables import _delegates
from tracer.targets.tables._delegates import PLAIN_SLICE, stored_rank, stored_shape
from tracer.targets.tables._lite_kernels import ACTIVATION, STORED_TYPES, one_scale
from tracer.targets.target import Delegate, Target, rule

_BELOW_256 = nextafter(256, 0)
_UNARY = """ABS CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG
    QUANTIZE RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SQRT SQUARE TANH"""
_BINARY = "ADD DIV MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
_REDUCERS = "MEAN REDUCE_MAX REDUCE_MIN SUM"
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
_CONVS = "CONV_2D DEPTHWISE_CONV_2D"

# The ops and types that `make tables` does not probe.
_MORE_ROWS = """
    ASSIGN_VARIABLE 1=float16,float32,qint8,quint8
    READ_VARIABLE out0=float16,float32,qint8,quint8
    VAR_HANDLE
    FULLY_CONNECTED versions=1-17 0=float16 1=qint8 2=float32
    Convolution2DTransposeBias,MaxPoolingWithArgmax2D,MaxUnpooling2D 0=float32
    STABLEHLO_COMPOSITE,odml.scaled_dot_product_attention inputs=float32
"""


def _scale_ratio(*places: Place, times: str = "") -> measures.Measure:
    """The product of these operands' scales, and of an attribute, over the result's scale."""

    def measure(op: TargetOp) -> list[measures.Reading]:
        found = [one.quantization for at in (*places, "out0") for one in op.tensors(at)]
        scales = [one.scale[0] for one in found if one]
        if len(scales) <= len(places) or not scales[-1]:
            return []
        factor = abs(op.node.attributes.get(times, 1))
        return [("the ratio of its scales", prod(scales[:-1]) * factor / scales[-1])]

    return measure


def _rescales(least: float, most: float, *ratios: measures.Measure) -> Limit:
    return every(*[within(one, least, most) for one in ratios])


def _has_whole_blocks(op: TargetOp) -> bool:
    """Height and width are multiples of the block size. A free dim passes: the caller sets it."""
    sides = [side for one in op.tensors(0) for side in (stored_shape(one) or ())[1:3]]
    block = op.node.attributes.get("block_size") or 1
    return all(side % block == 0 for side in sides if isinstance(side, int))


def _fits_its_padding(op: TargetOp) -> bool | None:
    """A transposed convolution's kernel covers its stride, or with no padding fits its result."""
    kernel, result, options = op.tensor(1), op.tensor("out0"), op.node.attributes
    if not kernel or not kernel.shape or not result or not result.shape:
        return None
    strides = options.get("stride_h", 1), options.get("stride_w", 1)
    taps, sides = kernel.shape[1:3], result.shape[1:3]
    pairs = zip(strides, taps) if options.get("padding") == "SAME" else zip(taps, sides)
    return not any(
        isinstance(low, int) and isinstance(high, int) and low > high for low, high in pairs
    )


def _strides_fit(op: TargetOp) -> bool:
    options = op.node.attributes
    return all(
        options.get(f"stride_{side[0]}", 0) <= options.get(f"filter_{side}", 0)
        for side in ("height", "width")
    )


def _is_not_a_flatten(op: TargetOp) -> bool | None:
    target = op.tensor(1)
    sizes = target.elements if target else op.node.attributes.get("new_shape") or ()
    return None if sizes is None else tuple(sizes) not in ((-1,), (0,))


def _block(tensor: TargetTensor) -> Sequence[int]:
    stored = tensor.value.constant
    return stored.coding.block[-1:] if stored and stored.coding else ()


def _has_zero_points_in_range(op: TargetOp) -> bool:
    coded = [one.quantization for one in op.tensors(OUTPUTS) if one.dtype == "qint8"]
    return all(-128 <= one.zero_point[0] <= 127 for one in coded if one)


def _returns_no_constant(op: TargetOp) -> bool:
    return not any(
        one.is_constant and one.value in op.context.outputs for one in op.tensors(OUTPUTS)
    )


_IS_SYMMETRIC = when(every(types(0, "qint8"), types(1, "qint8")), one_of(zero_points(1), 0))

_RULES = [
    rule(
        f"{_UNARY} {_BINARY} PAD RESHAPE SLICE STRIDED_SLICE TRANSPOSE",
        within(stored_rank(OPERANDS), most=6),
    ),
    rule(f"{_CONVS} RESIZE_BILINEAR", one_of(stored_rank(0), 4), one_of(stored_rank("out0"), 4)),
    rule("TRANSPOSE_CONV", one_of(stored_rank(2), 4), one_of(stored_rank("out0"), 4)),
    rule("PAD TRANSPOSE", within(stored_rank(0), least=1)),
    rule("PAD READ_VARIABLE", within(stored_rank("out0"), least=1)),
    rule("BATCH_MATMUL", within(stored_rank(INPUTS), least=2), _IS_SYMMETRIC),
    rule(
        f"ADD DIV MUL SUB FULLY_CONNECTED TRANSPOSE_CONV {_CONVS} {_POOLS}",
        attribute(ACTIVATION, "NONE", "RELU", "RELU_N1_TO_1", "RELU6"),
    ),
    rule(f"PAD PRELU RESHAPE RESIZE_BILINEAR TRANSPOSE {_REDUCERS}", constant(1)),
    rule(f"{_CONVS} Convolution2DTransposeBias FULLY_CONNECTED SLICE", constant(1), constant(2)),
    rule("STRIDED_SLICE", PLAIN_SLICE, constant(1), constant(2), constant(3)),
    rule("STRIDED_SLICE", because("it has a step", one_of(elements(3), 1))),
    rule("STRIDED_SLICE", same(size(1), stored_rank(0))),
    rule("SLICE", none_of(elements(2), 0)),
    rule("SPLIT", constant(0), within(count(OUTPUTS), 2, 4)),
    rule("TRANSPOSE_CONV", constant(0), constant(1), constant(3)),
    rule(
        "TRANSPOSE_CONV",
        such_that(_fits_its_padding, "its kernel is smaller than its stride"),
    ),
    rule(_CONVS, because("it has no bias", given(2))),
    rule("DEPTHWISE_CONV_2D", within(measures.attribute("depth_multiplier"), least=1)),
    rule(
        "FULLY_CONNECTED",
        because("its weights are sparse", none_of(measures.version(), 8)),
        attribute("weights_format", "DEFAULT"),
        _IS_SYMMETRIC,
        when(types(1, "int4"), multiple_of(dim(1, 1), 2)),
        multiple_of(measures.of_each("the block size of {}", 1, _block), 32),
    ),
    rule(
        _POOLS,
        such_that(_strides_fit, "its stride is larger than its window"),
    ),
    rule(
        "CONCATENATION", within(count(INPUTS), 2, 5), when(types(0, "quint8"), one_scale(OPERANDS))
    ),
    rule(
        "CONCATENATION", when(within(measures.attribute("axis"), 0), within(stored_rank(INPUTS), 1))
    ),
    rule("DEPTH_TO_SPACE SPACE_TO_DEPTH", within(measures.attribute("block_size"), least=2)),
    rule(
        "SPACE_TO_DEPTH",
        such_that(_has_whole_blocks, "the stored height or width is no multiple of its block"),
    ),
    rule("PAD", within(elements(1), least=0)),
    rule(
        "RESHAPE",
        one_scale(0, "out0"),
        such_that(_is_not_a_flatten, "its target is [-1]"),
    ),
    rule(_REDUCERS, rank(1, 1), within(size(1), 1, 6)),
    rule(_REDUCERS, either(none_of(elements(1), 0), within(size(1), 2), within(stored_rank(0), 1))),
    rule("SOFTMAX", attribute("beta", 1)),
    rule("ADD SUB", _rescales(2**-10, _BELOW_256, _scale_ratio(0), _scale_ratio(1))),
    rule("MUL", _rescales(2**-16, _BELOW_256, _scale_ratio(0, 1))),
    rule("QUANTIZE", _rescales(2**-8, 128, _scale_ratio(0)), one_of(scale_count("out0"), 1)),
    rule("DEQUANTIZE", within(scale_count(0), most=1)),
    rule(
        "LEAKY_RELU",
        none_of(measures.attribute("alpha"), 0),
        _rescales(2**-8, 128, _scale_ratio(0), _scale_ratio(0, times="alpha")),
    ),
    rule("STABLEHLO_COMPOSITE", attribute("name", "odml.scaled_dot_product_attention")),
]

# XNNPACK checks these only when it builds a partition, which is too late to fall back.
_REQUIRED_IF_TAKEN = [
    *STORED_TYPES,
    rule("*", rank(6)),
    rule(f"SLICE SOFTMAX STRIDED_SLICE {_REDUCERS}", rank(of=0, least=1)),
    rule(
        """DEPTH_TO_SPACE MAX_POOL_2D PAD RESIZE_BILINEAR SLICE SPACE_TO_DEPTH STRIDED_SLICE
        TRANSPOSE""",
        one_scale(0, "out0"),
    ),
    rule("*", such_that(_has_zero_points_in_range, "its zero point is not an int8")),
    rule("CONCATENATION SPLIT", one_scale(OPERANDS)),
    rule(
        "DENSIFY DEQUANTIZE",
        such_that(_returns_no_constant, "it unpacks a constant into an output"),
    ),
]

TARGET = Target(
    name="litert-xnnpack",
    formats=["tflite"],
    releases=_delegates.RELEASES,
    source="probes of the delegate in the ai-edge-litert wheel, and xnnpack_delegate.cc",
    rows=read_table("litert_xnnpack") + _MORE_ROWS,
    rules=_RULES,
    delegate=Delegate(
        host="litert",
        place="in XNNPACK",
        host_place="the builtin kernels",
        unpacks=[
            _delegates.UNPACKS_FLOAT16,
            rule("DEQUANTIZE", constant(0), types(0, "qint8")),
            rule("DENSIFY", types(0, "float16 float32 int8 qint8")),
        ],
        handles=["VAR_HANDLE"],
        in_order=_delegates.IN_ORDER,
        required_if_taken=_REQUIRED_IF_TAKEN,
    ),
)
