"""The reader's tables against the schema module that ships with LiteRT."""

import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.dialects.tflite.building import UNIONS, camel, new_model
from tracer.formats.tflite.enums import DTYPES, ENUMS, OPERATORS
from tracer.formats.tflite.options import OptionsReader, options_of
from tracer.formats.tflite.schema import SLOT
from tracer.wire.flatbuffer import FlatBuffer
from tracer.wire.flatcolumns import FlatColumns

WITH_OPTIONS = [op for op in OPERATORS if options_of(op)]
SAMPLES = {"?": True, "b": 1, "i": -70000, "I": 70000, "q": -(2**40), "f": 0.25}


def members(enum):
    return [name for name in vars(enum) if name[0] != "_"]


def written(op, **options):
    net = new_model()
    net.op(op, **options)
    operators = FlatColumns.of(FlatBuffer(net.file()).root().tables(2)[0], 3)
    return OptionsReader().attributes(op, operators)[0]


def test_operators_and_dtypes_are_the_schemas():
    assert members(schema.BuiltinOperator) == OPERATORS
    assert [name.lower() for name in members(schema.TensorType)] == DTYPES


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("activation", "ActivationFunctionType"),
        ("algorithm", "RngAlgorithm"),
        ("combiner", "CombinerType"),
        ("direction", "StablehloComparisonDirection"),
        ("kernel", "LSTMKernelType"),
        ("mirror", "MirrorPadMode"),
        ("padding", "Padding"),
        ("precision", "StablehloPrecisionConfig"),
        ("projection", "LSHProjectionType"),
        ("reduction", "ReduceWindowFunction"),
        ("weights", "FullyConnectedOptionsWeightsFormat"),
    ],
)
def test_enums_are_the_schemas(ours, theirs):
    names = members(getattr(schema, theirs))
    assert ENUMS[ours] == tuple(n.removeprefix("STABLEHLO_COMPARISON_DIRECTION_") for n in names)


def test_all_options_with_fields_belong_to_an_op():
    with_fields = {
        (slot, code)
        for slot, union in UNIONS.items()
        for code, name in union.items()
        if code and vars(getattr(schema, name + "T")())
    }
    assert {options_of(op)[:2] for op in WITH_OPTIONS} == with_fields


@pytest.mark.parametrize("op", WITH_OPTIONS)
def test_every_field_and_default_is_read(op):
    slot, code, fields = options_of(op)
    defaults = vars(getattr(schema, UNIONS[slot][code] + "T")())
    assert [camel(field.name) for field in fields] == list(defaults)
    left_out = written(op)
    for field in fields:
        default = defaults[camel(field.name)]
        if default is not None:
            assert left_out[field.name] == (field.names[default] if field.names else default)
        sample = 1 if field.names else SAMPLES.get(field.code, "text")
        expected = field.names[1] if field.names else sample
        if field.code == "blob":
            sample, expected = [1, 2], b"\1\2"
        elif field.is_vector:
            sample, expected = [sample] * 3, [expected] * 3
        assert written(op, **{field.name: sample}) == {**left_out, field.name: expected}


def test_each_field_is_in_the_schemas_slot():
    for place in SLOT.keys() - {"SignatureDef.deprecated_tag"}:  # which nothing writes
        table, field = place.split(".")
        adder = getattr(schema, f"{table}Add{field.title().replace('_', '')}")
        assert re.search(r"Slot\((\d+)", inspect.getsource(adder))[1] == str(SLOT[place])
