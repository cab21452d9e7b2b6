"""Suppressions, selections and predicted lengths, and the ops that follow them."""

import numpy as np
import openvino
import pytest

import tracer
from tests.compare.graphs import Pair, floats, ints, outputs, weights

W = weights(w=(4, 6), v=(3, 4, 3), u=(4, 1)) | {
    "most": ints(150),
    "iou": floats(0.5),
    "least": floats(0.2),
    "zero": floats(0),
    "three": floats(3),
    "first": np.array(0),
    "one": np.array(1),
    "two": np.array(2),
    "start": ints(0),
    "stop": ints(100),
    "turn": ints(1, 0, 3, 2),
}
DETECTOR = """g (float[1,300,4] boxes, float[1,2,300] logits) => (float[?,6] y) {
    scores = Sigmoid(logits)
    [nms] rows = NonMaxSuppression(boxes, scores, most, iou, least)
    [column] places = Gather<axis=1>(rows, two)
    [best] some = Slice(places, start, stop)
    all = Squeeze(boxes, start)
    kept = Gather(all, some)
    [dense] z = MatMul(kept, w)
    [squash] y = Relu(z)
}"""
SPEAKER = """g (float[3,4] x) => (float[1,3,?] y) {
    logs = MatMul(x, u) [exp] spans = Exp(logs) [up] whole = Ceil(spans)
    total = ReduceSum<keepdims=0>(whole) count = Cast<to=7>(total)
    frames = Range(first, count, one) times = Cast<to=1>(frames) waves = Mul(u, times)
    [wave] sines = Sin(waves) batch = Unsqueeze(sines, start)
    noise = RandomNormalLike<seed=1.0>(batch) noisy = Add(batch, noise)
    [conv] z = Conv<pads=[1,1]>(noisy, v) [squash] y = Tanh(z)
}"""
MASKED = """g (float[12] x) => (float[12] y) {
    [test] mask = Greater(x, zero) places = NonZero(mask) rows = Transpose(places)
    again = NonZero(mask) columns = Transpose(again)
    some = GatherND(x, rows) [root] roots = Sqrt(some) y = ScatterND(x, columns, roots)
}"""
WHERE = """g (float[12] x) => (float[12] y) {
    mask = Greater(x, zero) [root] roots = Sqrt(x) y = Where(mask, roots, x) }"""


def feeds(text):
    random = np.random.default_rng(0)
    if text is DETECTOR:
        corners = random.uniform(0, 6, (1, 300, 2))
        boxes = np.concatenate([corners, corners + random.uniform(0.5, 1.5, corners.shape)], 2)
        return [boxes.astype("float32"), random.normal(-2, 1.5, (1, 2, 300)).astype("float32")]
    return [random.normal(size=12 if text is MASKED else (3, 4)).astype("float32")]


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)


CUMULATIVE = changed(
    SPEAKER,
    "total = ReduceSum<keepdims=0>(whole) count = Cast<to=7>(total)",
    "sums = CumSum(whole, first) to = Cast<to=7>(sums) at = Gather(to, two) count = Squeeze(at)",
)
TURNED = "turned = Gather<axis=2>(boxes, turn) [nms] rows = NonMaxSuppression(turned"
CASES = {
    "x for y": (DETECTOR, ("[nms] rows = NonMaxSuppression(boxes", TURNED), {}, None),
    "relu": (DETECTOR, ("Relu(z)", "Max(z, zero)"), {}, None),
    "overlap": (DETECTOR, None, {"iou": floats(0.45)}, "nms"),
    "score": (DETECTOR, None, {"least": floats(0.25)}, "nms"),
    "most": (DETECTOR, None, {"most": ints(20)}, "nms"),
    "centres": (DETECTOR, ("Suppression(", "Suppression<center_point_box=1>("), {}, "nms"),
    "column": (DETECTOR, None, {"two": np.array(1)}, "column"),
    "fewer": (DETECTOR, None, {"stop": ints(50)}, "best"),
    "weights": (DETECTOR, None, {"w": W["w"][::-1]}, "dense"),
    "activation": (DETECTOR, ("Relu", "Elu"), {}, "squash"),
    "defaults": (SPEAKER, ("seed=1.0", "seed=1.0, mean=0.0"), {}, None),
    "tanh": (SPEAKER, ("y = Tanh(z)", "s = Sinh(z) c = Cosh(z) y = Div(s, c)"), {}, None),
    "noise": (SPEAKER, ("seed=1.0", "seed=1.0, scale=2.0"), {}, ""),
    "length": (SPEAKER, ("Ceil", "Floor"), {}, "up"),
    "last": (CUMULATIVE, ("Ceil", "Floor"), {}, "up"),
    "pads": (SPEAKER, ("[1,1]", "[2,0]"), {}, "conv"),
    "wave": (SPEAKER, ("Sin", "Cos"), {}, "wave"),
    "one NonZero": (MASKED, ("again = NonZero(mask)", "again = Identity(places)"), {}, None),
    "root": (MASKED, ("Sqrt", "Log"), {}, "root"),
    "mask": (MASKED, ("Greater(x, zero)", "Greater(x, iou)"), {}, "test"),
    "where": (MASKED, (MASKED, WHERE), {}, None),
    "wrong where": (MASKED, (MASKED, changed(WHERE, "Sqrt", "Exp")), {}, "root"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_follows_a_size_that_depends_on_data(tmp_path, case):
    before, change, others, blamed = CASES[case]
    pair = Pair(tmp_path, before, changed(before, *change) if change else before, W, **others)
    left, right = (outputs(path, feeds(before))[0] for path in pair.paths)
    assert (left.shape == right.shape and np.allclose(left, right, atol=1e-5)) == (blamed is None)
    document = pair.diff().to_json()
    assert document["verdict"] == ("same" if blamed is None else "different")
    assert not blamed or blamed in document["differences"][0]["after"]


@pytest.mark.parametrize(
    ("stop", "verdict"), [(4000, "different"), (4200, "undecided"), (10**9, "same")]
)
def test_a_cut_that_only_a_long_selection_reaches(tmp_path, stop, verdict):
    text = """g (float[9000] x) => (float[?] y) { mask = Greater(x, zero)
        some = Compress(x, mask) y = RandomNormalLike<seed=1.0>(some) }"""
    after = changed(
        text, "some = Compress(x, mask)", "all = Compress(x, mask) some = Slice(all, start, stop)"
    )
    pair = Pair(tmp_path, text, after, W, stop=ints(stop))
    left, right = (outputs(path, [np.ones(9000, "float32")])[0] for path in pair.paths)
    assert np.array_equal(left, right) == (verdict == "same")
    found = pair.diff()
    assert found.verdict == verdict
    assert verdict == "same" or f"not cut before, and cut to {stop} after" in str(found)


@pytest.mark.parametrize(("iou", "verdict"), [(0.5, "same"), (0.45, "different")])
def test_a_suppression_in_another_runtime(tmp_path, iou, verdict):
    pair = Pair(tmp_path, DETECTOR, DETECTOR, W, iou=floats(iou))
    converted = openvino.convert_model(pair.paths[1])
    openvino.save_model(converted, path := tmp_path / "after.xml", compress_to_fp16=False)
    run = openvino.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    left, right = outputs(pair.paths[0], feeds(DETECTOR))[0], run(feeds(DETECTOR))[0]
    agrees = left.shape == right.shape and np.allclose(left, right, atol=1e-4)
    assert agrees == (verdict == "same")
    assert tracer.diff(pair.paths[0], path).verdict == verdict


@pytest.mark.parametrize(("limit", "verdict"), [(8, "same"), (9, "different")])
def test_a_branch_on_a_size_that_depends_on_data(tmp_path, limit, verdict):
    text = """g (float[20] x) => (float[?] y) {
        mask = Greater(x, zero) some = Compress(x, mask) count = Size(some) c = Greater(count, stop)
        y = If(c)<then_branch = a () => (float[?] t) { t = Neg(some) },
                  else_branch = b () => (float[?] e) { e = Relu(some) }> }"""
    after = changed(text, "Relu(some)", "Max(some, zero)")
    pair = Pair(tmp_path, text, after, W | {"stop": np.array(8)}, stop=np.array(limit))
    left, right = (outputs(path, [np.arange(-10, 10, dtype="float32")]) for path in pair.paths)
    assert np.array_equal(left, right) == (verdict == "same")
    assert pair.diff().verdict == verdict
