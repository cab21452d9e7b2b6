"""Constants whose bytes are absent: the whole file is the judge of what is said without them."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.models import found, shapes, traced
from tracer.engine.walk import Walker

DECODER = """g (float[N,3,H,W] x) => (float[?,?,?,?] y) {
    padded = Pad(x, pads)
    down = Conv<strides=[2,2]>(padded, w)
    up = Resize(down, "", scales)
    both = Concat<axis=1>(up, x)
    mixed = Conv(both, v)
    y = Relu(mixed)
}"""
WEIGHTS = {
    "pads": np.array([0, 0, 0, 0, 0, 0, 1, 1]),
    "scales": np.array([1, 1, 2, 2], "float32"),
    "w": (5, 3, 3, 3),
    "v": (2, 8, 1, 1),
}


def without_weights(path):
    bare = Path(path).with_name("bare.onnx")
    external = {"save_as_external_data": True, "location": "gone.bin", "size_threshold": 0}
    onnx.save(onnx.load(path), bare, **external)
    bare.with_name("gone.bin").unlink()
    return bare


def test_usual_pads_and_scales_are_assumed_and_marked(model):
    path = model(DECODER, **WEIGHTS)
    document = traced(without_weights(path))
    assert shapes(document) == shapes(traced(path))
    assumed = {one["constant"]: one["value"] for one in document["assumptions"]}
    assert assumed == {"pads": WEIGHTS["pads"].tolist(), "scales": [1, 1, 2, 2]}
    assert document["ops"][0]["outputs"][0]["basis"] == "assumed"
    assert len(found(document, "assumed-constant", "note")) == 2


def test_without_assumptions_each_unknown_names_the_file(model):
    document = traced(without_weights(model(DECODER, **WEIGHTS)), assume=False)
    (padded,) = document["ops"][0]["outputs"]
    assert padded["shape"] == [None] * 4
    assert "gone.bin" in padded["unknown"]
    assert not document["assumptions"] and not found(document, severity="error")


def test_a_size_that_no_usual_value_suits_is_the_sizes_fault(model):
    text = DECODER.replace("Conv<strides=[2,2]>(padded", "Conv<strides=[2,2], pads=[1,1,1,1]>(x")
    path = model(text, **WEIGHTS)
    document = traced(without_weights(path), inputs={"x": [1, 3, 9, 9]})
    (error,) = found(document, severity="error")
    assert error["code"] == "concat-size" and "assumed" in error["message"]


def test_an_axis_is_deduced_when_only_one_fits(model):
    text = """g (float[2,5,7] x, float[2,1] x2) => (float[?,?] y) {
        pooled = ReduceSum<keepdims=0>(x, axes)
        y = MatMul(pooled, w)
        same = Concat<axis=1>(y, x2)
    }"""
    (one,) = traced(without_weights(model(text, axes=np.array([1]), w=(7, 3))))["assumptions"]
    assert one["value"] == [1] and one["reason"].startswith("deduced")


def test_a_choice_without_evidence_is_left_open(model):
    text = "g (float[2,3,4] x) => (float[?,?,?,?] y) { y = Unsqueeze(x, axes) }"
    document = traced(without_weights(model(text, axes=np.array([2]))))
    assert not document["assumptions"]
    assert None in shapes(document)["y"]


@pytest.mark.parametrize("sample", ["unet_tfjs/model.json", "mobilenet.xml"])
def test_samples_without_their_weights_say_nothing_false(samples, tmp_path, sample):
    whole = shapes(traced(samples / sample))
    bare = traced(shutil.copy(samples / sample, tmp_path))
    assert found(bare, "missing-weights") and not found(bare, severity="error")
    stated = {name: shape for name, shape in shapes(bare).items() if shape and None not in shape}
    assert stated == {name: whole[name] for name in stated}
    assert len(stated) > 0.8 * len([shape for shape in whole.values() if shape])


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        (  # 2 and -1 are one axis for the first reader only
            "a = Unsqueeze(x, axes) z = MatMul(a, w) y = Unsqueeze(image, axes)",
            {"axes": [2], "w": (1, 7)},
        ),
        (  # a shape that is cut into runs, from its end
            """s = Shape(image) a = Slice(s, low, high) b = Slice(s, high, far)
               t = Concat<axis=0>(a, b) y = Reshape(image, t)""",
            {"low": [0], "high": [-1], "far": [99]},
        ),
        (  # a mirror pads both sides, also before a stride
            """p = Pad<mode="reflect">(image, pads)
               y = Conv<strides=[2,2]>(p, w)""",
            {"pads": [0, 0, 1, 1, 0, 0, 1, 1], "w": (5, 3, 3, 3)},
        ),
        ("y = Reshape(x, target)", {"target": [-1, 1]}),
    ],
    ids=["shared axis", "runs of sizes", "mirror", "same rank"],
)
def test_no_assumption_makes_a_shape_false(model, body, constants):
    text = f"g (float[4,6] x, float[1,3,8,8] image) => (float[] y) {{ {body} }}"
    given = {n: one if isinstance(one, tuple) else np.array(one) for n, one in constants.items()}
    path = model(text, **given)
    whole, bare = shapes(traced(path)), shapes(traced(without_weights(path)))
    for name, shape in bare.items():
        assert shape is None or len(shape) == len(whole[name]), name
        assert all(ours in (None, size) for ours, size in zip(shape or (), whole[name])), name


def test_a_shared_target_copies_the_sizes_that_vary(model):
    text = """g (float[N,T,6] x, float[N,S,6] x2) => (float[] y) {
        heads = Reshape(x, target)
        scaled = Mul(heads, w)
        y = Reshape(x2, target)
    }"""
    path = model(text, target=np.array([0, 0, 2, 3]), w=(2, 3))
    for inputs in (None, {"x": [4, 5, 6], "x2": [4, 7, 6]}):
        bare = traced(without_weights(path), inputs=inputs)
        assert shapes(bare) == shapes(traced(path, inputs=inputs))


def chain_of_scales(model, blocks):
    body = " ".join(f't{n + 1} = Resize(r{n}, "", s{n}) r{n + 1} = Relu(t{n + 1})' for n in blocks)
    scales = {f"s{n}": np.array([1, 1, 2, 2], "float32") for n in blocks}
    text = f"g (float[1,3,4,4] r0) => (float[?,?,?,?] r{len(blocks)}) {{ {body} }}"
    return without_weights(model(text, **scales))


def test_the_search_grows_with_the_model(model, monkeypatch):
    lowered, lower = [], Walker.lower
    monkeypatch.setattr(Walker, "lower", lambda *given: lowered.append(1) or lower(*given))
    monkeypatch.setattr("tracer.engine.absent.search._WITNESS_BUDGET", 0)
    counts = []
    for blocks in (5, 25):
        assert len(traced(chain_of_scales(model, range(blocks)))["assumptions"]) == blocks
        counts.append(len(lowered) - sum(counts))
    assert counts[1] < 7 * counts[0]


@pytest.mark.parametrize("distance", [3, 50])
def test_a_usual_value_that_fails_far_away_is_not_kept(model, distance):
    chain = " ".join(f"t{n + 1} = Relu(t{n})" for n in range(distance))
    text = f"""g (float[2,5,7] x) => (float[?,?] y) {{
        t0 = ReduceSum<keepdims=0>(x, axes)  {chain}  y = MatMul(t{distance}, w) }}"""
    path = model(text, axes=np.array([1]), w=(7, 3))
    bare = without_weights(path)
    assert traced(bare)["assumptions"] == []  # (2, 7) and (5, 7) would both fit
    assert not found(traced(bare), severity="error")
