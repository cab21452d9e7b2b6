"""Small damage that LiteRT refuses must not give a clean trace."""

import numpy as np
import pytest

from tests.dialects.tflite.building import errors, interpreted, new_model, ones, traced
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read
from tracer.formats.tflite.schema import SLOT
from tracer.wire.flatbuffer import FlatBuffer


def variable_with_data(net):
    net.op("ADD", net.input(2), net.constant(ones(2), isVariable=True))


def result_with_data(net):
    net.op("TANH", net.input(2), out=net.constant(ones(3)))


def input_whose_shape_is_not_its_signature(net):
    net.op("ADD", net.input(1, 3, shapeSignature=[-1, 2]), ones(2))


def unused_constant_that_is_too_short(net):
    net.table.tensors[net.constant(ones(2))].shape = [3]
    net.op("TANH", net.input(2))


@pytest.mark.parametrize(
    "build",
    [
        variable_with_data,
        result_with_data,
        input_whose_shape_is_not_its_signature,
        unused_constant_that_is_too_short,
    ],
)
def test_a_faulty_tensor_is_an_error(build):
    build(net := new_model())
    with pytest.raises((ValueError, RuntimeError)):
        interpreted(net.file())
    assert errors(traced(net))


@pytest.mark.parametrize("field", ["Operator.intermediates", "QuantizationParameters.min"])
def test_damage_in_a_field_that_a_trace_does_not_need_is_an_error(field):
    net = new_model()
    net.op("TANH", net.input(2, scale=[1.0]))
    net.table.operators[0].intermediates = [0]
    net.table.tensors[0].quantization.min = np.zeros(1, np.float32)
    data = bytearray(net.file())
    assert not read(Source(bytes(data)), Choices()).notices
    (subgraph,) = FlatBuffer(bytes(data)).root().tables(SLOT["Model.subgraphs"])
    table = subgraph.tables(SLOT["SubGraph.operators"])[0]
    if field.endswith("min"):
        table = subgraph.tables(SLOT["SubGraph.tensors"])[0].table(SLOT["Tensor.quantization"])
    data[table.target(SLOT[field]) + 2] = 1  # the vector's length
    with pytest.raises(ValueError, match="not a valid"):
        interpreted(bytes(data))
    assert [one.severity for one in read(Source(bytes(data)), Choices()).notices] == ["error"]
