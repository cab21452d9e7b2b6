"""The tables say what the installed frameworks say."""

import pytest

from tests.schemas.make import MAKERS
from tracer.schemas.lookup import DIALECTS, history, op_names, schema_of, table
from tracer.schemas.record import arity


@pytest.mark.parametrize("dialect", sorted(MAKERS))
def test_a_table_is_its_registry(dialect):
    (source, *kept), (installed, *made) = (
        table(dialect).splitlines(),
        MAKERS[dialect]().splitlines(),
    )
    if source != installed:
        pytest.skip(f"the table is {source[2:]}: run `python -m tests.schemas.make`")
    assert kept == made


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
