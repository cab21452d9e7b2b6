"""Both models get valid inputs, sample after sample, and a decoder gets its own cache back."""

import numpy as np
import onnx
import pytest

import tracer
from tests.models import save
from tests.running.here import noise
from tracer.engine.record import Options
from tracer.running import diffing
from tracer.running.pair import RunningPair

pytestmark = pytest.mark.usefixtures("in_process")

WEIGHTS = {"words": noise(50, 4), "head": noise(4, 50, seed=1), "last": np.array([2])}
# Each token gets the sum of the real tokens in the cache. No name tells a role but that of `pos`.
DECODER = """g (int64[B,T] a, int64[B,L] b, int64[B,T] pos, float[B,P,4] c)
        => (float[B,T,50] scores, float[B,?,4] d) {
    e = Gather (words, a)
    p = Cast <to = 1> (pos)  q = Unsqueeze (p, last)  s = Sin (q)  x = Add (e, s)
    d = Concat <axis = 1> (c, x)
    flags = Cast <to = 9> (b)  f = Cast <to = 1> (flags)  m = Unsqueeze (f, last)
    kept = Mul (d, m)
    axes = Constant <value_ints = [1]> ()  total = ReduceSum (kept, axes)
    h = Add (x, total)  scores = MatMul (h, head) }"""
STATIC = """g (int64[1,2] ids, int64[2] at, float[1,1,2,6] mask, float[1,6,4] cache_in)
        => (float[1,1,2,6] scores, float[1,6,4] cache_out) {
    x = Gather (words, ids)
    shape = Constant <value_ints = [1, 2, 1]> ()  whole = Constant <value_ints = [1, 2, 4]> ()
    column = Reshape (at, shape)  places = Expand (column, whole)
    cache_out = ScatterElements <axis = 1> (cache_in, places, x)
    keys = Transpose <perm = [0, 2, 1]> (cache_out)  raw = MatMul (x, keys)
    scores = Add (raw, mask) }"""
ENCODER = """g (int64[B,T] ids, int64[B,T] mask, int64[B,T] token_type_ids) => (float[B,T,4] y) {
    e = Gather (words, ids)  t = Gather (types, token_type_ids)  x = Add (e, t)
    f = Cast <to = 1> (mask)  m = Unsqueeze (f, last)  y = Mul (x, m) }"""
RECURRENT = """g (float[1,4] x, float[1,4] state_in) => (float[1,4] y, float[1,4] state_out) {
    state_out = Add (x, state_in)  y = Tanh (state_out) }"""


@pytest.fixture
def ran(monkeypatch):
    """The samples of a run. `ran.inner` has after's outputs again, asked for in reverse order."""

    def measure(comparison, data, settings, *_):
        wanted = [value.id for value in comparison.after.model.graph.outputs]
        with RunningPair(comparison, data, settings) as pair:
            samples = list(pair.samples())
            run.inner = [pair.inner(1, one, wanted) for one in samples[::-1]][::-1]
        assert not any(outcome.failure for one in samples for outcome in one.outputs)
        return samples

    def run(before, after, data=None, **options):
        models = map(tracer.load, (before, after))
        return diffing.compare_and_run(*models, Options(**options), {}, diffing.RunRequest(data))[1]

    monkeypatch.setattr(diffing, "measure", measure)
    return run


def first(outcome):
    return next(iter(outcome.tensors.values())).array


def test_a_decoder_gets_a_padded_prefill_and_steps(ran, model):
    path = model(DECODER, **WEIGHTS)
    prefill, *steps = samples = ran(path, path)
    feeds = prefill.feeds[0]
    assert feeds["c"].shape[1] == 0
    assert len(np.unique(feeds["a"])) > 5
    assert (feeds["b"] == prefill.real).all()
    assert prefill.real[:, 0].all()
    assert not prefill.real.all()
    assert [one.step for one in steps] == [1, 2, 3]
    for earlier, step in zip(samples, steps):
        feeds = step.feeds[1]
        assert (feeds["c"] == earlier.outputs[1].tensors["d"].array).all()
        assert (feeds["b"][:, :-1] == earlier.feeds[1]["b"]).all()
        assert (feeds["pos"] == earlier.feeds[1]["b"].sum(1, keepdims=True)).all()


def test_a_prompt_goes_on_with_the_likeliest_words(ran, model):
    path = model(DECODER, **WEIGHTS)
    samples = ran(path, path, [{"a": [3, 4, 5]}, {"a": [7, 8, 0, 0], "b": [1, 1, 0, 0]}])
    assert [one.feeds[0]["b"].shape[1] for one in samples] == [3, 4, 5, 6, 4, 5, 6, 7]
    assert samples[1].feeds[1]["a"] == first(samples[0].outputs[0])[0, 2].argmax()
    assert samples[5].feeds[1]["a"] == first(samples[4].outputs[0])[0, 1].argmax()
    with pytest.raises(
        tracer.InputError, match=r"data\[1\]: a takes ids up to 49, and is given 50"
    ):
        ran(path, path, [{"a": [3]}, {"a": [50]}])


def test_a_cache_that_the_user_sizes_is_kept_at_that_size(ran, model):
    path = model(DECODER, **WEIGHTS)
    (sample,) = ran(path, path, dims={"P": 9, "T": 2})
    assert [sample.feeds[0][name].shape[1] for name in "abc"] == [2, 11, 9]
    assert (sample.feeds[0]["pos"][:, -1] == sample.feeds[0]["b"].sum(1) - 1).all()


def test_a_stateful_model_keeps_step_with_an_explicit_one(ran, model, tmp_path):
    import openvino as ov
    from openvino._offline_transformations import apply_make_stateful_transformation

    path = model(RECURRENT)
    stateful = ov.convert_model(path)
    apply_make_stateful_transformation(stateful, {"state_in": "state_out"})
    ov.save_model(stateful, tmp_path / "stateful.xml")
    samples = ran(path, tmp_path / "stateful.xml")
    sums = np.cumsum([one.feeds[0]["x"] for one in samples], axis=0)
    assert len(samples) == 4
    for sample, inner, total in zip(samples, ran.inner, sums):
        for outcome in (*sample.outputs, inner):
            assert first(outcome) == pytest.approx(np.tanh(total), abs=1e-5)
    # The user's samples are not a sequence, so each starts anew.
    samples = ran(path, tmp_path / "stateful.xml", {"x": noise(3, 4)})
    results = np.concatenate([first(one.outputs[1]) for one in samples])
    assert results == pytest.approx(np.tanh(noise(3, 4)), abs=1e-5)


def test_a_static_cache_is_filled_until_it_is_full(ran, model):
    path = model(STATIC, words=WEIGHTS["words"])
    samples = ran(path, path)
    assert [one.feeds[0]["at"].tolist() for one in samples] == [[0, 1], [2, 3], [4, 5]] * 2
    assert not samples[0].feeds[0]["cache_in"].any()
    seen = np.tri(2, 6, 2, bool) & np.append(samples[0].real, [True] * 4)
    assert ((samples[1].feeds[0]["mask"][0, 0] == 0) == seen).all()


def test_an_encoder_is_padded_only_where_nothing_is_given(ran, model):
    path = model(ENCODER, words=WEIGHTS["words"], last=WEIGHTS["last"], types=(2, 4))
    (sample,) = ran(path, path)
    assert (np.sort(sample.real)[:, ::-1] == sample.feeds[1]["mask"]).all()
    assert not sample.real.all()
    padded, whole = ran(path, path, dims={"B": 1})
    assert (padded.real.all(), whole.real.all()) == (False, True)
    for sample, length in zip(ran(path, path, [{"ids": [1, 2]}, {"ids": [3, 4, 5]}]), (2, 3)):
        assert sample.feeds[1]["mask"].tolist() == [[1] * length]
        assert sample.feeds[1]["token_type_ids"].tolist() == [[0] * length]


def test_samples_of_other_sizes_keep_each_layout(ran, tmp_path):
    conv = "y = Conv (x, w) }"
    planar = "g (float[N,3,H,W] x) => (float[?,?,?,?] y) {" + conv
    packed = "g (float[1,H,W,3] i) => (float[?,?,?,?] y) { x = Transpose <perm=[0,3,1,2]> (i)\n"
    before = save(tmp_path / "planar.onnx", planar, w=(4, 3, 2, 2))
    after = save(tmp_path / "packed.onnx", packed + conv, w=(4, 3, 2, 2))
    samples = ran(before, after, [noise(3, 5, 5), noise(2, 3, 4, 7)])
    assert [one.feeds[1]["i"].shape for one in samples] == [(1, 5, 5, 3), *[(1, 4, 7, 3)] * 2]
    for one in samples:
        assert first(one.outputs[0]) == pytest.approx(first(one.outputs[1]), abs=1e-5)


def test_codes_are_fed_by_the_scale_behind_a_transpose(ran, tmp_path):
    plain = "g (float[2,3] x) => (float[3,2] y) { y = Transpose (x) }"
    coded = "g (int8[2,3] x) => (float[3,2] y) { t = Transpose (x) y = DequantizeLinear (t, s, z) }"
    after = save(tmp_path / "coded.onnx", coded, s=np.float32(0.01), z=np.int8(-28))
    (sample,) = ran(save(tmp_path / "plain.onnx", plain), after)
    assert first(sample.outputs[0]) == pytest.approx(first(sample.outputs[1]), abs=0.0051)


def test_each_model_is_loaded_once(ran, model, monkeypatch):
    import onnxruntime

    loads, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: loads.append(1) or session(*a, **k)
    )
    path = model("g (float[1,4] x) => (float[1,4] y) { y = Relu (x) }")
    assert len(ran(path, path, noise(20, 4))) == 20
    assert len(loads) == 3  # both as they are, and one with its tensors exposed


def test_a_live_module_runs_on_a_loader(model):
    import torch

    module = torch.nn.Linear(4, 3, bias=False).eval()
    weight = module.weight.detach().numpy().T.copy()
    text = "g (float[N,4] x) => (float[N,3] y) { y = MatMul (x, w) }"
    rows = torch.utils.data.TensorDataset(torch.from_numpy(noise(6, 4)), torch.arange(6))
    loader = torch.utils.data.DataLoader(rows, batch_size=3)
    for gain, verdict in ((1, "same"), (2, "different")):
        after = onnx.load(model(text, w=weight * gain))
        result = tracer.diff((module, torch.zeros(2, 4)), after, run=True, data=loader)
        assert result.verdict == result.to_json()["measured"]["verdict"] == verdict
    assert "PyTorch" in repr(result)
    assert "trace-" not in repr(result)


def test_python_refuses_what_it_cannot_run_as_asked(model):
    path = model("g (float[1,4] x) => (float[1,4] y) { y = Relu (x) }")
    for arguments, cause in [
        ({"data": noise(4)}, "need run=True"),
        ({"run": True, "data": []}, "no samples"),
        ({"run": True, "data": 5}, "iterable of samples"),
        ({"run": True, "data": [noise(4), None]}, r"data\[1\] is no array"),
        ({"run": True, "images": {"sise": 5}}, "takes only size"),
    ]:
        with pytest.raises(tracer.InputError, match=cause):
            tracer.diff(path, path, **arguments)
    loaded = tracer.load(path)
    save(path, "g (float[1,4] x) => (float[1,4] y) { y = Sigmoid (x) }")
    with pytest.raises(tracer.InputError, match="has changed since it was loaded"):
        tracer.diff(loaded, path, run=True)
