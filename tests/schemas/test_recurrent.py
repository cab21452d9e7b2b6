"""The rows of TFLite's table that are written by hand, held against LiteRT's kernels."""

import copy
from functools import cache

import numpy as np
import pytest

from tests.dialects.tflite.building import DTYPES, schema, type_code
from tests.dialects.tflite.test_against_litert import CASES, built
from tests.schemas.from_litert import AFTER_FLOATS, refusal
from tests.targets.runtimes import traced
from tracer.formats.tflite.enums import OPERATORS


@cache
def sound():
    """By op, the case in which it has the most operands, and its place there."""
    found = []
    for net, _ in (built(name, seed) for name in CASES for seed in range(6)):
        for place, operator in enumerate(net.table.operators):
            op = OPERATORS[net.model.operatorCodes[operator.opcodeIndex].builtinCode]
            if op in AFTER_FLOATS:
                found.append((sum(index >= 0 for index in operator.inputs), op, net, place))
    return {op: (net, place) for _, op, net, place in sorted(found, key=lambda one: one[0])}


def retyped(net, indices, dtype):
    net = copy.deepcopy(net)
    for tensor in (net.table.tensors[index] for index in indices):
        buffer = net.model.buffers[tensor.buffer]
        if buffer.data is not None:
            buffer.data = buffer.data.view(DTYPES[tensor.type]).astype(dtype).view(np.uint8)
        tensor.type = type_code(dtype)
        tensor.quantization = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    return net.file()


@pytest.mark.parametrize("op", AFTER_FLOATS)
def test_an_odd_operand_is_an_error_and_quantised_weights_are_none(op):
    net, place = sound()[op]
    operands = net.table.operators[place].inputs[1:]
    ports = {index: port for index, port in zip(operands, AFTER_FLOATS[op].split()) if index >= 0}
    assert not refusal(net.file()) and not traced(net.file()).errors
    mutants = [retyped(net, [index], "int16") for index in ports]
    assert all(traced(file).errors for file in mutants)
    # What a kernel does not check, it misreads as the usual type. This one checks nothing.
    if op != "BIDIRECTIONAL_SEQUENCE_RNN":
        assert sum(bool(refusal(file)) for file in mutants) > len(mutants) / 2
    hybrid = retyped(net, [index for index, port in ports.items() if port.isupper()], "int8")
    assert not refusal(hybrid) and not traced(hybrid).errors
