"""What makes LiteRT's GPU accelerator refuse a whole model, with no fallback to the CPU."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.limits import (
    Limit,
    Violation,
    because,
    computed,
    constant,
    either,
    every,
    never,
    none_of,
    one_of,
    rank,
    such_that,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import dim, elements, size
from tracer.targets.ops import COMPUTED, OPERANDS, OUTPUTS, TargetOp
from tracer.targets.tables import _delegates, _gpu_sizing, litert
from tracer.targets.target import Rule, rule


def _reads_each_once(op: TargetOp) -> bool:
    values = [one.value for one in op.tensors(COMPUTED)]
    return len(set(values)) == len(values)


def _has_no_unread_quantized_output(op: TargetOp) -> bool:
    codes = [one.value for one in op.tensors(OUTPUTS) if one.dtype in ("qint8", "quint8")]
    return all(one in op.context.read or one in op.context.outputs for one in codes)


def _has_buffers(op: TargetOp) -> Violation | None:
    for tensor in op.tensors(OPERANDS):
        if (dtype := tensor.ref.fact.dtype) == "string" and tensor.side == "output":
            return Violation("it gives strings, so a result is sized only in a run")
        if dtype in ("bfloat16", "complex128"):
            return Violation(f"it may have no buffer for {dtype}", is_certain=False)
    return None


READS_EACH_ONCE = such_that(_reads_each_once, "it reads one tensor twice")

# Builtin kernels are prepared even for the ops that the GPU takes, so their limits apply too. The
# exceptions are these ops, whose kernels check only when they run.
_CHECKED_IN_A_RUN = {"DEPTHWISE_CONV_2D", "MUL", "REDUCE_MAX", "REDUCE_MIN", "REVERSE_V2"}
_PREPARED = [
    Rule([name for name in one.ops if name not in _CHECKED_IN_A_RUN], one.limit, "-")
    for one in litert.TARGET.rules
    if litert.TARGET.bits(one.releases) & litert.TARGET.bits(_delegates.RELEASES[-1])
]

REQUIRED = [
    *_gpu_sizing.SIZED,
    *_PREPARED,
    rule(
        """ABS BATCH_MATMUL CEIL CONV_2D DEPTH_TO_SPACE DEPTHWISE_CONV_2D FULLY_CONNECTED LOG MEAN
        REDUCE_MAX REDUCE_MIN RSQRT SPLIT SQRT SQUARE SUM TRANSPOSE_CONV""",
        because(
            "its builtin kernel, which is prepared first, takes no float16",
            none_of(measures.dtype(COMPUTED), "float16"),
        ),
    ),
    rule(
        "DEPTHWISE_CONV_2D",
        such_that(lambda op: all(op.node.inputs), "its bias is marked as left out"),
    ),
    rule(
        "REDUCE_MAX REDUCE_MIN", when(types(0, "qint16"), one_of(measures.zero_points(OPERANDS), 0))
    ),
    rule("BATCH_MATMUL PAD", rank(5)),
    rule("STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_SHIFT_LEFT", never("its loader has no such op")),
    rule(
        "EQUAL NOT_EQUAL",
        because("it has no buffer for strings", none_of(measures.dtype(0), "string")),
    ),
    rule("*", _has_buffers),
]


def _fails(ops: str, what: str, limit: Limit) -> Rule:
    return rule(ops, because(f"the delegate takes it, and then fails on {what}", limit))


REQUIRED_IF_TAKEN = [
    rule("MEAN REDUCE_MAX REDUCE_MIN SUM", rank(of=0, least=1)),
    _fails(
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
        "constant weights with a computed bias",
        when(constant(1), constant(2)),
    ),
    _fails(
        "DEQUANTIZE",
        "a quantised constant of rank 2 or 3",
        when(every(constant(0), types(0, "qint8 quint8 int4"), rank(3, 0)), one_of(dim(0, 0), 1)),
    ),
    _fails("DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP UNPACK", "a constant as input 0", computed(0)),
    _fails("DYNAMIC_UPDATE_SLICE SPLIT", "a constant as input 1", computed(1)),
    _fails("SLICE STRIDED_SLICE", "a scalar", rank(of=0, least=1)),
    _fails("SLICE STRIDED_SLICE", "an empty result", none_of(size("out0"), 0)),
    _fails("TOPK_V2", "fewer than 4 candidates", within(dim(0, -1), least=4)),
    _fails("TRANSPOSE", "a negative axis", within(elements(1), least=0)),
    rule(
        "CUMSUM",
        either(
            within(elements(1), least=0), undecided("the delegate often crashes on a negative axis")
        ),
    ),
    _fails(
        "BATCH_MATMUL FULLY_CONNECTED PACK SELECT SELECT_V2",
        "one tensor as two inputs",
        READS_EACH_ONCE,
    ),
    _fails(
        "SPLIT SPLIT_V TOPK_V2 UNPACK",
        "a quantised result that nothing reads",
        such_that(_has_no_unread_quantized_output, "a result is not read"),
    ),
    _fails("PADV2", "integers", none_of(measures.dtype(0), "int8", "int32", "uint8")),
]
