"""`trace annotate` writes shapes that onnx and its runtime accept."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import InferenceSession

from tests.models import found, real_shapes, traced

STALE = """g (float[batch,H,6] x, bool c) => (float[1,1] y) <float[7,7,7] t> {
    t = Transpose <perm = [0, 2, 1]> (x)
    j = Concat <axis = 2> (t, t)
    y = If (c) <
        then_branch = a () => (float p) { inner = Relu (j)  p = Neg (inner) },
        else_branch = b () => (float q) { q = Abs (j) } > }"""


def stored(graph):
    return {
        one.name: [dim.dim_param or dim.dim_value for dim in one.type.tensor_type.shape.dim]
        for one in (*graph.input, *graph.value_info, *graph.output)
    }


def test_shapes_are_written_and_stale_ones_replaced(trace, model, tmp_path):
    path, out = model(STALE), tmp_path / "out.onnx"
    assert trace.json("annotate", path, "-o", out)["replaced"] == 4
    result = onnx.load(out)
    onnx.checker.check_model(result, full_check=True)
    shapes = stored(result.graph)
    assert (shapes["t"], shapes["y"]) == (["batch", 6, "H"], ["batch", 6, "2*H"])
    assert stored(result.graph.node[2].attribute[0].g)["inner"] == ["batch", 6, "2*H"]
    assert found(traced(path), "stale-shape") and not found(traced(out), "stale-shape")
    assert real_shapes(str(out), x=(2, 5, 6), c=np.array(True)) == [[2, 6, 10]]


def test_given_sizes_are_written_to_the_inputs_too(trace, model, tmp_path):
    trace("annotate", model(STALE), "--dim", "batch=2,H=5", "-o", tmp_path / "out.onnx")
    shapes = stored(onnx.load(tmp_path / "out.onnx").graph)
    assert (shapes["x"], shapes["j"]) == ([2, 5, 6], [2, 6, 10])


def test_nothing_is_claimed_past_an_error(trace, model, tmp_path):
    text = "g (float[2,3] x) => (float[?] y) { a = Relu (x)  b = Reshape (a, n)  y = Relu (b) }"
    assert trace("annotate", model(text, n=np.array([7])), "-o", tmp_path / "out.onnx").status == 1
    assert stored(onnx.load(tmp_path / "out.onnx").graph) == {"x": [2, 3], "a": [2, 3], "y": [0]}


def test_other_formats_are_refused(trace, samples, tmp_path):
    assert "ONNX only" in trace("annotate", samples / "unet.pb", "-o", tmp_path / "out").err


@pytest.fixture
def weighty(tmp_path):
    """Large weights in each kind of field, in the graph, in an attribute and in a body."""
    numbers = np.arange(3000)
    weights = [
        helper.make_tensor(name, kind, [3000], numbers.astype(dtype), raw=name == "raw")
        for name, kind, dtype in [
            ("raw", TensorProto.FLOAT, "float32"),
            ("floats", TensorProto.FLOAT, "float32"),
            ("halves", TensorProto.FLOAT16, "float16"),
            ("doubles", TensorProto.DOUBLE, "float64"),
            ("longs", TensorProto.INT64, "int64"),
        ]
    ]
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[3000] x, bool c) => (float[3000] y) {
            a = Cast<to=1>(halves)  b = Cast<to=1>(doubles)  d = Cast<to=1>(longs)
            k = Constant<value=float[1] {0}>()
            [sum] s = Sum(x, raw, floats, a, b, d, k)
            y = If(c) <then_branch = t () => (float[3000] p) { p = Add(s, inner) },
                       else_branch = e () => (float[3000] q) { q = Neg(s) }> }""")
    proto.graph.initializer.extend(weights)
    proto.graph.node[3].attribute[0].t.CopyFrom(weights[0])
    proto.graph.node[5].attribute[0].g.initializer.append(weights[1])
    proto.graph.node[5].attribute[0].g.initializer[0].name = "inner"
    proto.doc_string = "long " * 1000
    onnx.save(proto, tmp_path / "weighty.onnx")
    return tmp_path / "weighty.onnx"


def test_all_but_the_shapes_stays_byte_for_byte(trace, weighty, tmp_path):
    assert trace("annotate", weighty, "-o", tmp_path / "out.onnx").status == 0
    result = onnx.load(tmp_path / "out.onnx")
    assert result.SerializeToString() == (tmp_path / "out.onnx").read_bytes()
    del result.graph.value_info[:]
    assert result.SerializeToString() == weighty.read_bytes()


def test_a_part_has_the_weights_of_the_whole(trace, weighty, tmp_path):
    assert trace("extract", weighty, "--from", "sum", "-o", tmp_path / "out.onnx").status == 0
    feeds = {"x": np.zeros(3000, "float32"), "c": np.array(True)}
    whole, part = (
        InferenceSession(path).run(["y"], feeds)[0] for path in (weighty, tmp_path / "out.onnx")
    )
    assert np.array_equal(whole, part) and whole[1] == 7


def test_shapes_never_make_a_file_too_large_for_onnx(trace, weighty, tmp_path, monkeypatch):
    out, size = tmp_path / "out.onnx", weighty.stat().st_size
    monkeypatch.setattr("tracer.frameworks.editing.onnx_files._LARGEST_FILE", size)
    assert trace("annotate", weighty, "-o", out).status == 2 and not out.exists()
    monkeypatch.setattr("tracer.frameworks.editing.onnx_files._LARGEST_FILE", size - 1)
    assert trace("annotate", weighty, "-o", out).status == 0
