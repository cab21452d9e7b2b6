"""The tables say what the installed frameworks say."""

import random

import pytest

from tests.schemas.make import PROBED, READ, made, prober
from tracer.schemas.lookup import DIALECTS, history, op_names, schema_of, table
from tracer.schemas.record import arity


def assert_kept(dialect, ops=None):
    (source, *kept), (installed, *lines) = (
        table(dialect).splitlines(),
        made(dialect, ops).splitlines(),
    )
    if source != installed:
        pytest.skip(f"the table is {source[2:]}: run `python -m tests.schemas.make {dialect}`")
    if dialect == "tensorflow":  # libraries that other tests import register more ops
        ops = set(op_names(dialect))
        lines = [one for one in lines if one.split()[0] in ops]
    assert [one for one in kept if not ops or one.split()[0] in ops] == lines


@pytest.mark.parametrize("dialect", READ)
def test_a_table_is_its_registry(dialect):
    assert_kept(dialect)


@pytest.mark.parametrize("dialect", PROBED)
def test_a_probed_table_is_what_its_loader_answers(dialect):
    assert_kept(dialect, random.Random(0).sample(prober(dialect).OPS, 4))


@pytest.mark.parametrize("dialect", sorted(DIALECTS))
def test_each_line_is_found(dialect):
    found = [schema for op in op_names(dialect) for schema in history(dialect, op)]
    assert len(found) == len(table(dialect).splitlines()) - 1


def test_a_version_has_the_last_schema_before_it():
    assert "int64" not in schema_of("onnx", "Clip", 11).types["T"]
    assert "int64" in schema_of("onnx", "Clip", 12).types["T"]
    assert schema_of("onnx", "Clip", 10).since == 6
    assert arity(schema_of("onnx", "Clip", 11).inputs) == (1, 3)
    assert schema_of("onnx", "Gelu", 19) is None
    assert schema_of("onnx", "Clip 11", 11) is None
    assert schema_of("../onnx", "Clip", 11) is None


def test_attributes_keep_their_limits():
    concat = schema_of("tensorflow", "ConcatV2", 1000)
    assert (concat.inputs[0].counter, concat.attributes["N"].least) == ("N", 2)
    assert concat.attributes["Tidx"].default_type == "int32"
    padding = schema_of("tensorflow", "Conv2D", 1000).attributes["padding"]
    assert (padding.is_required, padding.allowed) == (True, ("SAME", "VALID", "EXPLICIT"))
