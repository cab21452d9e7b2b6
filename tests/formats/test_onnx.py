import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from tests.wire.official import assert_agrees
from tracer.formats.onnx import read
from tracer.formats.onnx.schema import SCHEMA
from tracer.formats.source import Choices, Source, mapped
from tracer.ir.constant import Absent
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.errors import InputError
from tracer.ir.types import Declared

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1, "com.microsoft" : 1]>'


def loaded(model):
    model = parser.parse_model(HEADER + model) if isinstance(model, str) else model
    return read(Source(model.SerializeToString()), Choices())


def holding(*tensors, **more):
    return helper.make_model(helper.make_graph([], "g", [], [], tensors, **more))


def from_file(path):
    return read(Source(mapped(str(path)), str(path)), Choices())


def test_the_schema_is_the_official_one():
    assert_agrees(SCHEMA, "Model", onnx.ModelProto.DESCRIPTOR)


def test_type_codes_are_the_official_ones():
    for code, name in ONNX_DTYPES.items():
        official = helper.tensor_dtype_to_np_dtype(code).name
        assert name == {"object": "string"}.get(official, official)


def test_names_dialects_and_declared_types():
    graph = loaded("""
        g (float[N, ?, 3] x, float[2] w, seq(int64[]) s) => (float[N] y) <float[2] w = {1, 2}> {
            a = Clip(x, , w)
            [named] y = com.microsoft.Gelu(a)
        }""").graph
    assert [value.declared for value in graph.inputs] == [
        Declared("float32", ("N", None, 3)),
        Declared("sequence", None, (Declared("int64", None),)),
    ]
    assert [(node.name, node.dialect, node.version) for node in graph.nodes] == [
        ("a", "onnx", 18),
        ("named", "com.microsoft", 1),
    ]
    assert graph.nodes[0].inputs == (graph.inputs[0], None, graph.constants[0])
    assert graph.outputs[0].declared == Declared("float32", ("N",))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("code", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 21, 22, 26])
def test_elements_agree_with_onnx(code, raw):
    array = np.array([1, 0, -2, 1, -1]).astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = numpy_helper.from_array(array) if raw else helper.make_tensor("", code, [5], array)
    tensor.name = "w"
    assert loaded(holding(tensor)).graph.constants[0].constant.elements() == tuple(array.tolist())


def test_too_few_elements_are_not_decoded():
    tensor = TensorProto(name="w", data_type=TensorProto.INT64, dims=[3], int64_data=[1])
    assert loaded(holding(tensor)).graph.constants[0].constant.elements() is None


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    values = numpy_helper.from_array(np.array([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    (value,) = loaded(holding(sparse_initializer=[sparse])).graph.constants
    assert value.constant.read().tolist() == [[0, 7, 0], [0, 0, 9]]


def test_constant_nodes_are_sources():
    graph = loaded("""g () => () {
        a = Constant<value_ints = [1, 2]>()
        b = Constant<value_float = 0.5>()
        c = Constant<value = string[1] {"hi"}>()
    }""").graph
    constants = [node.outputs[0].constant for node in graph.nodes]
    assert [(c.dtype, c.shape, c.elements()) for c in constants] == [
        ("int64", (2,), (1, 2)),
        ("float32", (), (0.5,)),
        ("string", (1,), ("hi",)),
    ]


def test_large_weights_stay_in_the_file(tmp_path):
    weights = np.arange(1_200_000, dtype=np.float32)
    typed = TensorProto(name="typed", data_type=1, dims=weights.shape, float_data=weights)
    onnx.save(holding(numpy_helper.from_array(weights, "raw"), typed), tmp_path / "m.onnx")
    raw, typed = (value.constant for value in from_file(tmp_path / "m.onnx").graph.constants)
    assert isinstance(raw.load(), memoryview)
    assert np.array_equal(raw.read(), weights)
    assert np.array_equal(typed.read(), weights)


@pytest.mark.parametrize(
    ("content", "severity", "words"),
    [
        (None, "note", "is missing"),
        (b"version https://git-lfs.github.com/spec/v1\n", "warning", "LFS"),
        (b"short", "warning", "truncated"),
    ],
)
def test_external_data(tmp_path, content, severity, words):
    model = holding(*(numpy_helper.from_array(np.full(4, i), f"w{i}") for i in range(2)))
    path, data = tmp_path / "m.onnx", tmp_path / "m.data"
    onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
    assert from_file(path).graph.constants[1].constant.elements() == (1, 1, 1, 1)
    data.unlink()
    if content:
        data.write_bytes(content)
    model = from_file(path)
    (notice,) = model.notices
    assert (notice.severity, model.missing_files) == (severity, ["m.data"])
    assert words in notice.message
    assert model.graph.constants[1].constant.payload == Absent("m.data")


def test_unsorted_nodes_are_ordered_by_what_bodies_capture_too():
    graph = loaded("""g (bool c, float[2] x) => (y) {
        y = If(c) <then_branch = t () => (p) { p = Neg(q) q = Neg(late) },
                   else_branch = e () => (r) { r = Neg(nowhere) }>
        late = Abs(x)
    }""").graph
    late, branch = graph.nodes
    first, _ = branch.attributes["then_branch"].nodes
    assert first.inputs[0] is late.outputs[0]
    assert branch.attributes["else_branch"].nodes[0].inputs[0].id == "nowhere"


def test_functions_are_read_with_the_attributes_of_each_call():
    model = loaded("""
        g (float[2] x) => (c) {
            a = local.F<axis = 1>(x)
            b = local.F(a)
            c = local.F<axis = 1>(b)
        }
        <domain: "local", opset_import: ["" : 13]>
        F <axis: int = 7, unset> (x) => (y) { y = Flatten<axis: int = @axis, o: int = @unset>(x) }
    """)
    a, b, c = (model.functions[node.attributes["local function"]] for node in model.graph.nodes)
    assert a is c
    assert [body.nodes[0].attributes for body in (a, b)] == [{"axis": 1}, {"axis": 7}]
    assert a.nodes[0].version == 13


def test_cut_and_damaged_files_raise_only_input_errors():
    text = "g (float[N] x) => (y) <int64[1] s = {2}> { y = Reshape<allowzero = 1>(x, s) }"
    data, rng = parser.parse_model(HEADER + text).SerializeToString(), random.Random(0)
    with pytest.raises(InputError, match="truncated"):
        read(Source(data[:40]), Choices())
    refused = 0
    for _ in range(1000):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read(Source(bytes(damaged)), Choices())
        except InputError:
            refused += 1
    assert 0 < refused < 1000


def test_a_name_made_twice_in_a_body_is_named(model):
    arm = "g () => (a) { a = Relu(x)\n a = Neg(x) }"
    path = model(
        f"g (float[2] x, bool c) => (y) {{ y = If<then_branch={arm}, else_branch={arm}>(c) }}"
    )
    [notice] = read(Source(mapped(path), path), Choices()).notices
    assert (notice.code, notice.message) == (
        "duplicate-name",
        "the name 'a' is given to two tensors",
    )
