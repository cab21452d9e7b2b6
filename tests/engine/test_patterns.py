"""A node that is like earlier ones takes their steps, and must get what its own rule would give."""

import numpy as np
import pytest

import tracer
from tests.dialects.tflite.building import new_model
from tests.models import at, found, real_shapes, save, shapes, traced
from tracer.engine.patterns import Pattern
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.engine.sharing import StepSharing

SAMPLES = """attention.onnx attention.ort broken_head.onnx classifier.pte decoder.pt2 mobilenet.h5
    detector.ncnn.param mobilenet.tflite mobilenet.xml mobilenet_saved_model patches.mlir unet.pb
    sentiment_tfjs upscaler.mlpackage"""
COPIES = range(4)  # the last two at least can follow a pattern


def repeated(line):
    return "\n".join(line.replace("#", str(copy)) for copy in COPIES)


@pytest.fixture
def followed(monkeypatch):
    """The types of the ops that took their steps from a pattern."""
    ops, follow = [], Pattern.follow
    monkeypatch.setattr(
        Pattern, "follow", lambda self, at, refs: ops.append(at.node.op) or follow(self, at, refs)
    )
    return ops


def test_layers_with_their_own_weights_share_patterns(model, followed, monkeypatch):
    layer = (
        "a# = MatMul(x, w#)\n b# = LayerNormalization(a#, s#, s#)\n y# = Gemm<alpha=2.0>(b#, w#)"
    )
    weights = {f"{name}{n}": shape for n in COPIES for name, shape in (("w", (4, 4)), ("s", (4,)))}
    path = model(f"g (float[N,4] x) => (y0, y1, y2, y3) {{ {repeated(layer)} }}", **weights)
    shared = traced(path)
    assert set(followed) == {"MatMul", "LayerNormalization", "Gemm"}
    original = tracer.load(path)
    assert tracer.diff(original, path).verdict == "same"
    monkeypatch.setattr(StepSharing, "pattern_for", lambda *_: None)
    assert traced(path) == shared


def test_a_rule_that_reads_floats_sees_each_nodes_own(model):
    scales = {f"s{n}": np.array([1, 1, n + 1, 1], "float32") for n in COPIES}
    nodes = repeated('y# = Resize(x, "", s#)')
    path = model(f"g (float[1,1,H,2] x) => (y0, y1, y2, y3) {{ {nodes} }}", **scales)
    stated = shapes(traced(path))
    assert [at(stated[f"y{n}"], H=3) for n in COPIES] == real_shapes(path, x=(1, 1, 3, 2))


def test_floats_that_are_moved_stay_each_nodes_own(model):
    halves = {f"h{n}": np.array([[1], [n + 1]], "float32") for n in COPIES}
    nodes = repeated('t# = Transpose(h#)\n s# = Squeeze(t#)\n y# = Resize(x, "", s#)')
    path = model(f"g (float[1,H] x) => (y0, y1, y2, y3) {{ {nodes} }}", **halves)
    stated = shapes(traced(path))
    assert [at(stated[f"y{n}"], H=3) for n in COPIES] == real_shapes(path, x=(1, 3))


def test_floats_that_a_meaning_holds_stay_each_nodes_own(tmp_path):
    def cropper(name, last):
        ends = (0.25, 0.5, 0.75, last)
        weights = {f"r{n}": np.array([0, 0, 1, ends[n]], "float32") for n in COPIES}
        mode = 'coordinate_transformation_mode="tf_crop_and_resize"'
        nodes = repeated(f'y# = Resize<{mode}>(x, r#, "", size)')
        text = f"g (float[8,64] x) => (y0, y1, y2, y3) {{ {nodes} }}"
        return save(tmp_path / name, text, size=np.array([8, 32]), **weights)

    assert tracer.diff(cropper("a", 1), cropper("b", 1)).verdict == "same"
    assert tracer.diff(cropper("a", 1), cropper("b", 0.9)).verdict != "same"


def test_sizes_that_depend_on_data_stay_apart(model):
    path = model(f"g (float[N] x) => (y0, y1, y2, y3) {{ {repeated('y# = NonZero(x)')} }}")
    assert len({shape[1] for shape in shapes(traced(path)).values()}) == len(COPIES)


def test_each_node_reports_its_own_error(model):
    nodes = repeated("y# = Add(x, z)")
    path = model(f"g (float[2] x, float[3] z) => (y0, y1, y2, y3) {{ {nodes} }}")
    assert list(shapes(traced(path)).values()) == [[None]] * len(COPIES)
    assert found(traced(path), "broadcast")


def test_what_is_learned_reaches_later_nodes(model):
    before, after = repeated("a# = Relu(x)"), repeated("b# = Relu(x)")
    path = model(f"g (float[N] x) => (b3) {{ {before}\n m = MatMul(x, w)\n {after} }}", w=(5, 2))
    stated = shapes(traced(path))
    assert (stated["a3"], stated["b3"]) == (["N"], [5])


def test_a_requirement_met_in_a_branch_still_binds_outside(model, trace):
    target = np.array([-1, 4])
    then = f"then_branch = t () => (a3) {{ {repeated('a# = Reshape(x, s)')} }}"
    otherwise = "else_branch = e () => (z) { z = Unsqueeze(x, first) }"
    nodes = f"y = If<{then}, {otherwise}>(c)\n b = Reshape(x, s)"
    path = model(f"g (float[N] x, bool c) => (y, b) {{ {nodes} }}", s=target, first=np.array([0]))
    assert "runs only if N is a multiple of 4" in trace(path).out


def test_a_given_shape_replaces_a_patterns(model):
    path = model(f"g (float[N] x) => (y3) {{ {repeated('y# = Relu(x)')}\n z = Relu(y3) }}")
    assert shapes(traced(path, shapes={"y3": [7]}))["z"] == [7]


def test_ops_with_several_results_or_with_no_step_share_patterns(model, followed):
    layer = "a#, b# = Split<num_outputs=2>(x)\n c# = Identity(b#)\n y#, m# = Dropout(c#)"
    path = model(f"g (float[6,N] x) => (y0, y1, y2, y3) {{ {repeated(layer)} }}")
    stated = shapes(traced(path))
    assert {"Split", "Identity"} <= set(followed)
    assert [at(stated[f"y{n}"], N=2) for n in COPIES] == real_shapes(path, x=(6, 2))


def spelled_out(path):
    """Each op's steps, with every tensor numbered by its first use."""
    trace, numbers = run(tracer.load(path), Options()), {}

    def tensors(refs):
        return [
            ref and (numbers.setdefault(ref, len(numbers)), ref.fact.dtype, str(ref.fact.shape),
                     str(ref.fact.contents), ref.origin and (ref.origin.kind, ref.origin.detail),
                     ref.constant and numbers.setdefault(ref.constant, len(numbers)),
                     ref.value and ref.value.id)
            for ref in refs
        ]  # fmt: skip

    return [(one.code, one.site and one.site.node.name) for one in trace.findings], [
        (
            [
                (type(step.meaning), tensors(step.operands), tensors(step.results))
                for step in visit.steps
            ],
            tensors(visit.outputs),
            visit.unread,
        )
        for visit in trace.visits()
    ]


@pytest.mark.parametrize("name", SAMPLES.split())
def test_a_sample_has_the_same_steps_with_every_pattern_and_with_none(
    samples, name, followed, monkeypatch
):
    find = StepSharing.pattern_for
    monkeypatch.setattr(
        StepSharing, "pattern_for", lambda *node: find(*node) or find(*node) or find(*node)
    )
    shared = spelled_out(samples / name)
    assert followed
    monkeypatch.setattr(StepSharing, "pattern_for", lambda *_: None)
    assert spelled_out(samples / name) == shared


def quantised_layers(path, bias_scales):
    """Like layers, each with its own scales. A bias is right at the scale 0.5."""
    net, outputs = new_model(), []
    x = net.input(1, 2, dtype="int8", scale=[0.5])
    for n, scale in enumerate(bias_scales):
        weights = net.constant(np.eye(2, dtype="int8") * (n + 1), scale=[1.0])
        bias = net.constant(np.array([n + 1, 8], "int32"), scale=[scale])
        result = net.tensor((1, 2), "int8", scale=[0.25 * (n + 1)], zero_point=[n])
        outputs.append(net.op("FULLY_CONNECTED", x, weights, bias, out=result))
    net.returns(*outputs)
    path.write_bytes(net.file())
    return path


@pytest.mark.parametrize(("last", "count"), [(0.5, 4), (2.0, 3)])
def test_quantised_layers_share_patterns_and_keep_their_scales(
    tmp_path, followed, monkeypatch, last, count
):
    def meanings():
        return [step.meaning for step in run(tracer.load(path), Options()).steps()]

    path = quantised_layers(tmp_path / "model.tflite", [0.5] * 4 + [last])
    shared = meanings()
    assert followed == ["FULLY_CONNECTED"] * count
    monkeypatch.setattr(StepSharing, "pattern_for", lambda *_: None)
    assert meanings() == shared
