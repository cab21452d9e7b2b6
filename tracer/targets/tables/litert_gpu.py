"""LiteRT's GPU accelerator, as `CompiledModel` applies it with WebGPU.

Every builtin kernel is prepared first, at the stored input sizes. Then the GPU takes its largest
partition, and XNNPACK and the builtin kernels share the rest.
"""

from __future__ import annotations

from tracer import dims
from tracer.targets import measures
from tracer.targets.kernels import read_table
from tracer.targets.limits import (
    Limit,
    Violation,
    attribute,
    because,
    computed,
    constant,
    either,
    every,
    none_of,
    one_of,
    precomputed,
    rank,
    same,
    such_that,
    undecided,
    when,
    within,
)
from tracer.targets.measures import count, dim, elements, scale_count, shape, size
from tracer.targets.ops import COMPUTED, INPUTS, OPERANDS, Place, TargetOp
from tracer.targets.tables import _delegates, _gpu_failures, _gpu_sizing
from tracer.targets.tables._delegates import PLAIN_SLICE
from tracer.targets.tables._lite_kernels import ACTIVATION
from tracer.targets.target import Delegate, FileLimit, Target, rule

_UNARY = """ABS CAST CEIL COS CUMSUM DEPTH_TO_SPACE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG
    LOGICAL_NOT LOGISTIC NEG QUANTIZE RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX
    SPACE_TO_DEPTH SQRT SQUARE TANH AVERAGE_POOL_2D MAX_POOL_2D BITCAST"""
_BINARY = """ATAN2 DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM NOT_EQUAL POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB"""
_ADDS = "ADD ADD_N MUL"
_WITH_CONSTANT = """ARG_MAX CUMSUM MEAN PADV2 REDUCE_ALL REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SPLIT_V SUM
    TILE TOPK_V2 TRANSPOSE"""
_SCALARS = ("float32", "float16", "int32", "qint8", "quint8", "int4")
_CUSTOM = """Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"""
_FUSED = """custom_call.GroupNorm custom_call.LayerNorm custom_call.PixelShuffle custom_call.RmsNorm
    moe"""
_COMPOSITES = """odml.cache_update odml.group_norm odml.rms_norm odml.rope odml.runtime_bmm
    odml.scaled_dot_product_attention odml.sdpa_transposed
    custom_call.rotary_positional_embedding"""

# The ops and types that `make tables` does not probe.
_MORE_ROWS = f"""
    {",".join(_CUSTOM.split())} 0=float32
    {",".join(_FUSED.split())},STABLEHLO_COMPOSITE
    PADV2 versions=1-5 0=int8,int32,uint8 1=int32
    BITCAST 0=float32,int32,uint32 out0=float32,int32,uint32
"""


def _pairs_its_operands(op: TargetOp) -> Violation | None:
    operands = op.tensors(INPUTS)
    if not (stored := [one for one in operands if one.is_constant]):
        ranks = {one.rank for one in operands}
        is_mixed = 0 in ranks and len(ranks) > 1
        return Violation("it broadcasts a computed scalar", None not in ranks) if is_mixed else None
    if len(stored) == len(operands):
        return Violation("its operands are constant")
    if stored[0].ref.fact.size == 1 and stored[0].dtype not in _SCALARS:
        return Violation(f"it has a constant scalar of {stored[0].dtype}")
    return None


def _has_one_batch(op: TargetOp) -> bool | None:
    shapes = [one.shape for one in op.tensors(OPERANDS)]
    counts = {None if one is None else dims.product(one[:-2]) for one in shapes}
    if len(counts) == 1 and None not in counts:
        return True
    return False if all(isinstance(one, int) for one in counts) else None


def _stays_inside(op: TargetOp) -> bool | None:
    """The GPU does not clamp the bounds of a strided slice, so they must give the true size."""
    data, result, options = op.tensor(0), op.tensor("out0"), op.node.attributes
    bounds = [one.elements for at in (1, 2, 3) for one in op.tensors(at)]
    if not data or not result or data.shape is None or result.shape is None or None in bounds:
        return None
    for axis, row in enumerate(zip(data.shape, result.shape, *filter(None, bounds))):
        if len(numbers := [one for one in row if isinstance(one, int)]) < 5:
            return None
        whole, wanted, start, stop, step = numbers
        start = 0 if options["begin_mask"] >> axis & 1 else start + whole * (start < 0)
        stop = whole if options["end_mask"] >> axis & 1 else stop + whole * (stop < 0)
        if len(range(start, stop, step or 1)) != wanted:
            return False
    return True


def _is_scalar_or_like_result(place: Place) -> Limit:
    is_scalar = every(rank(1, place), one_of(size(place), 1))
    return because("it broadcasts a branch", either(is_scalar, same(shape(place), shape("out0"))))


def _is_per_channel(place: Place) -> Limit:
    return every(rank(of=place, least=1), same(size(place), dim(place, -1)))


def _has_batch_of_one(place: Place) -> Limit:
    return either(rank(3, place, 3), every(rank(4, place, 4), one_of(dim(place, 0), 1)))


_RULES = [
    rule("*", rank(4)),
    rule(f"{_UNARY} {_WITH_CONSTANT} CONV_2D FULLY_CONNECTED SLICE", computed(0)),
    rule(f"{_WITH_CONSTANT} MIRROR_PAD PAD", constant(1)),
    rule("PADV2 SPLIT_V", constant(2)),
    rule("GATHER", because("its operands are constant", within(count(COMPUTED), 1))),
    rule(_BINARY, _gpu_failures.READS_EACH_ONCE),
    rule(f"{_BINARY} {_ADDS}", _pairs_its_operands),
    rule("ADD_N", one_of(count(INPUTS), 2)),
    rule(
        "ADD DIV MUL SUB CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
        none_of(measures.attribute(ACTIVATION), "SIGN_BIT"),
    ),
    rule("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV", within(count(COMPUTED), 1, 2)),
    rule("DEPTHWISE_CONV_2D", within(measures.attribute("depth_multiplier"), least=1)),
    rule("FULLY_CONNECTED", attribute("weights_format", "DEFAULT")),
    rule(
        "BATCH_MATMUL",
        computed(0),
        either(every(constant(1), rank(2, 1)), such_that(_has_one_batch, "it broadcasts a batch")),
    ),
    rule("DEPTH_TO_SPACE SPACE_TO_DEPTH", within(measures.attribute("block_size"), least=2)),
    rule("DEQUANTIZE", when(constant(0), rank(4, 0, 2))),
    rule("DEQUANTIZE", when(computed(0), within(scale_count(0), most=1))),
    rule("QUANTIZE", within(scale_count("out0"), most=1)),
    rule("DYNAMIC_UPDATE_SLICE", computed(2), rank(of=0, least=1)),
    rule("GATHER", rank(1, 1, 1), within(scale_count(0), most=1)),
    rule("MIRROR_PAD", attribute("mode", "REFLECT")),
    rule("MIRROR_PAD PAD PADV2", rank(4, 0, 3)),
    rule("ONE_HOT", either(attribute("axis", -1), same(measures.attribute("axis"), dim(0, -1)))),
    rule("ONE_HOT", one_of(dim(0, 3), 1)),
    rule(
        "PRELU",
        precomputed(1),
        because(
            "its slopes are neither one for each channel nor one for each element",
            either(
                every(rank(1, 0), _is_per_channel(1), one_of(size(1), 1)),  # a vector has 1 channel
                every(rank(of=0, least=2), _is_per_channel(1), same(size(1), dim(0, -1))),
                every(
                    _has_batch_of_one(1),
                    rank(4, 0, 4),
                    *[same(dim(0, -at), dim(1, -at)) for at in (1, 2, 3)],
                ),
            ),
        ),
    ),
    rule("SELECT SELECT_V2", _is_scalar_or_like_result(1), _is_scalar_or_like_result(2)),
    rule("SLICE STRIDED_SLICE", precomputed(1), precomputed(2), precomputed(3)),
    rule("STRIDED_SLICE", PLAIN_SLICE, because("it steps backwards", within(elements(3), least=1))),
    rule("STRIDED_SLICE", same(size(1), measures.rank(0))),
    rule("STRIDED_SLICE", such_that(_stays_inside, "its bounds are past the ends of an axis")),
    rule("SOFTMAX", attribute("beta", 1)),
    rule("TRANSPOSE", rank(of=0, least=2)),
    rule("STABLEHLO_COMPOSITE", attribute("name", *_COMPOSITES.split())),
    rule(f"STABLEHLO_COMPOSITE {_FUSED}", undecided("the table lacks the limits of this fused op")),
]

TARGET = Target(
    name="litert-gpu",
    formats=["tflite"],
    releases=_delegates.RELEASES,
    source="probes of the WebGPU accelerator on a software GPU, and model_builder.cc",
    rows=read_table("litert_gpu") + _MORE_ROWS,
    rules=_RULES,
    file_limits=[
        FileLimit("count of variable tensors", 0, reason="its loader takes no variable tensor"),
        FileLimit("count of variant tensors", 0, reason="its loader takes no variant tensor"),
    ],
    precomputed=_gpu_sizing.PRECOMPUTED,
    has_stored_sizes=True,
    caveat="the accelerator crashes on a few models that pass this check, so run yours once",
    delegate=Delegate(
        host="litert-xnnpack",
        place="on the GPU",
        host_place="the CPU",
        most_partitions=1,
        unpacks=[_delegates.UNPACKS_FLOAT16],
        unpacks_only_for_all=True,
        in_order=_delegates.IN_ORDER,
        required=_gpu_failures.REQUIRED,
        required_if_taken=_gpu_failures.REQUIRED_IF_TAKEN,
    ),
)
