"""The steps that an op is lowered to compute what its kernel computes, on awkward inputs."""

from itertools import product

import numpy as np
import pytest

from tests.dialects.awkward import assert_same, awkward
from tests.dialects.tflite import typed_cases
from tests.dialects.tflite.building import interpreted, new_model, type_code
from tests.dialects.tflite.drawing import Draw
from tests.dialects.tflite.test_against_litert import CASES, SEEDS, built
from tests.values import evaluator_of, sized_trace
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read

WITHOUT_VALUES = """
    MULTINOMIAL RANDOM_UNIFORM RANDOM_STANDARD_NORMAL LSH_PROJECTION EMBEDDING_LOOKUP_SPARSE
    HASHTABLE_LOOKUP READ_VARIABLE Mfcc TFLite_Detection_PostProcess NON_MAX_SUPPRESSION_V4
    NON_MAX_SUPPRESSION_V5 LSTM RNN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN
    BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
"""
# The codes that a 16-bit kernel may miss by, if it interpolates in a table or with 10-bit weights.
COARSE = {
    "SOFTMAX": 8,
    "TANH": 8,
    "EXP": 128,
    "GELU": 8,
    "LOG": 16,
    "RSQRT": 16,
    "RESIZE_BILINEAR": 512,
}


def with_drawn_weights(net, rng):
    """The cases write their weights as ones."""
    for tensor in net.table.tensors:
        buffer = net.model.buffers[tensor.buffer]
        is_float = tensor.buffer and tensor.type == type_code("float32")
        if is_float and (buffer.data.view(np.float32) == 1).all():
            buffer.data = awkward(rng, len(buffer.data) // 4, np.float32).view(np.uint8)


def drawn_input(net, index, rng):
    """Some kernels check no index, so an integer is 0 or 1 unless the case allows others."""
    tensor, among = net.table.tensors[index], net.choices[index]
    dtype = np.dtype(net.dtype_of(index))
    if among is None and dtype.kind not in "iu":
        return awkward(rng, tensor.shape, dtype)
    return np.asarray(rng.choice([0, 1] if among is None else among, tensor.shape), dtype)


def compared_ops(net, rng):
    """Each op's name and whether it has values. It is given the operands that LiteRT had."""
    with_drawn_weights(net, rng)
    file, feeds = net.file(), [drawn_input(net, index, rng) for index in net.table.inputs]
    try:
        interpreter = interpreted(file, feeds)
    except (RuntimeError, ValueError):
        return
    trace = sized_trace(read(Source(file), Choices()), feeds, ignore_declared=True)
    evaluator = evaluator_of(trace, feeds)
    for visit, operator in zip(trace.main.visits, net.table.operators, strict=True):
        for ref, index in zip(visit.outputs, operator.outputs):
            if ref.fact.dtype == "resource" or ref.fact.size == 0:
                continue
            ours = None if visit.unread else evaluator.value(ref)
            theirs = evaluator.values[ref] = interpreter.get_tensor(index)
            if ours is not None:
                where = f"{visit.node.op} {theirs.dtype} {visit.node.attributes} on {feeds}"
                assert_same(ours, theirs, where, rounding_allowed(net, visit, index, theirs))
            yield visit.node.op, ours is not None


def rounding_allowed(net, visit, index, theirs):
    """An integer kernel multiplies in fixed point, and a hybrid one rounds its input to 8 bits."""
    op, dtypes = visit.node.op, [ref.fact.dtype for ref in visit.inputs if ref]
    if dtypes[:2] == ["float32", "int8"]:
        return abs(theirs).max() / 50
    if net.table.tensors[index].quantization is None:
        return 0
    return COARSE.get(op, 1) if theirs.dtype == np.int16 else 1


@pytest.mark.parametrize("name", CASES)
def test_values_agree_with_litert(name):
    found = [
        pair
        for seed in SEEDS
        for pair in compared_ops(built(name, seed)[0], np.random.default_rng(seed))
    ]
    assert found
    assert {op for op, is_computed in found if not is_computed} <= {*WITHOUT_VALUES.split()}


def has_values(build, op, dtypes):
    """No kernel takes every type, and some take only tensors of one coding."""
    found = []
    for dtype, seed in product(dtypes.split(), range(6)):
        net = new_model()
        build(net, Draw(seed), op, dtype)
        found += compared_ops(net, np.random.default_rng(seed))
    assert found
    return all(is_computed for _, is_computed in found)


@pytest.mark.parametrize("op", typed_cases.QUANTISED)
def test_a_quantised_op_is_within_rounding_of_litert(op):
    assert has_values(typed_cases.quantised, op, "int8 uint8 int16") == (op != "REDUCE_PROD")


@pytest.mark.parametrize("op", typed_cases.INTEGER)
def test_integers_round_and_overflow_as_in_litert(op):
    assert has_values(typed_cases.integer, op, "int32 int64")
