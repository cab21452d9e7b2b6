import numpy as np
import pytest

from tracer.engine.replay import Replayer

NET = """g (float[N,3,H,W] x) => (float[?,?] y) {
    [stem/conv] a = Conv<strides=[2,2]>(x, w)
    [stem/relu] b = Relu(a)
    [stem/neg] c = Neg(b)
    [head/flat] d = Flatten(c)
    [head/odd] e = acme.Odd(d)
    [head/fixed] y = Reshape(x, to)
}"""


@pytest.fixture
def path(model):
    return model(NET, w=(8, 3, 3, 3), to=np.array([-1, 3]))


def chain(document, axis=0):
    return document["axes"][axis]["chain"]


@pytest.mark.parametrize("sizes", [[], ["--input", "1,3,9,9"]])
def test_a_spatial_dim_goes_back_to_its_input_axis(trace, path, sizes):
    conv, source = chain(trace.json("why", path, "c", 2, *sizes))
    assert conv["copied_by"] == ["stem/neg", "stem/relu"]
    assert (conv["op"], conv["formula"]) == ("stem/conv", "(x - 1)//2")
    assert (source["tensor"], source["axis"]) == ("x", 2)


def test_a_channel_count_goes_back_to_a_weight(trace, path):
    (source,) = chain(trace.json("why", path, "stem/relu", 1))
    assert (source["tensor"], source["axis"], source["size"]) == ("w", 0, 8)


def test_a_product_has_a_chain_for_each_factor(trace, path):
    first, *rest = chain(trace.json("why", path, "flat", -1))
    assert first["formula"] == "a*b*c"
    assert {(one["tensor"], one["axis"]) for one in rest if not one["formula"]} == {
        ("w", 0),
        ("x", 2),
        ("x", 3),
    }


def test_a_target_goes_back_to_its_constant(trace, path):
    (source,) = chain(trace.json("why", path, "y", 1))
    assert (source["tensor"], source["element"]) == ("to", 1)


def test_an_unknown_names_the_op_where_knowledge_ends(trace, path):
    assert "no rule for Odd, at head/odd" in trace("why", path, "e").out


def test_a_dim_is_followed_through_shape_arithmetic_and_calls(trace, samples):
    (source,) = chain(trace.json("why", samples / "attention.onnx", "logits", 0))
    assert (source["tensor"], source["axis"]) == ("tokens", 0)
    document = trace.json(samples / "mobilenet_saved_model")
    last = chain(
        trace.json("why", samples / "mobilenet_saved_model", document["outputs"][0]["id"], 0)
    )[-1]
    assert last["tensor"] == document["inputs"][0]["id"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["ste"], "part of 3 names"), (["nothing"], "no tensor or op"), (["c", 7], "no axis 7")],
)
def test_a_bad_name_or_axis_is_refused(trace, path, words, cause):
    result = trace("why", path, *words)
    assert result.status == 2 and cause in result.err


def test_a_batch_of_one_is_passed_on_by_a_residual_sum(trace, model):
    path = model("g (float[1,4] x) => (float[?,?] y) { a = Relu(x)  y = Add(a, x) }")
    (source,) = chain(trace.json("why", path, "y", 0))
    assert (source["tensor"], source["copied_by"]) == ("x", ["y", "a"])


def test_a_short_bias_does_not_hide_the_weight(trace, model):
    path = model("g (float[N,8] x) => (float[] y) { y = Gemm(x, w, b) }", w=(8, 3), b=(3,))
    source = chain(trace.json("why", path, "y", 1))[-1]
    assert (source["tensor"], source["axis"]) == ("w", 1)


MERGE = """g (float[N,C,H,W] x) => (float[] y) {
    kept = Shape<end=2>(x) to = Concat<axis=0>(kept, rest) y = Reshape(x, to)
}"""


def test_sizes_that_cancel_are_left_out_of_a_formula(trace, model):
    reshape, *sources = chain(trace.json("why", model(MERGE, rest=np.array([-1])), "y", 2))
    assert reshape["formula"] == "a*b"
    assert sorted(one["size"] for one in sources) == ["H", "W"]


def test_the_elements_of_a_list_of_sizes_are_followed(trace, model):
    text = trace("why", model(MERGE, rest=np.array([-1])), "to").out
    assert "to is (3,) = [N, C, -1]" in text
    assert "axis 1 of the input x" in text.partition("element 1 is C")[2]


def test_like_ops_share_one_replay(trace, model, monkeypatch):
    replayed, replay = [], Replayer.replay
    monkeypatch.setattr(Replayer, "replay", lambda *given: replayed.append(1) or replay(*given))
    widths = range(17, 40)
    body = " ".join(f"t{n + 1} = Conv<pads=[1,1,1,1]>(t{n}, w{n}, b{n})" for n in widths)
    weights = {f"w{n}": (n + 1, n, 3, 3) for n in widths} | {f"b{n}": (n + 1,) for n in widths}
    path = model(f"g (float[N,17,H,W] t17) => (float[] t40) {{ {body} }}", **weights)
    (source,) = chain(trace.json("why", path, "t40", 2))
    assert (source["tensor"], source["axis"]) == ("t17", 2)
    assert len(replayed) == 2  # the last op is of another kind, since its type is stated


def test_ops_that_differ_only_in_their_floats_have_formulas_of_their_own(trace, model):
    text = 'g (float[1,1,2,2] x) => (y) { a = Resize(x, "", one) y = Resize(a, "", two) }'
    one, two = np.array([[1, 1, 2, 2], [1, 1, 3, 3]], "float32")
    links = chain(trace.json("why", model(text, one=one, two=two), "y", 2))
    assert [link["formula"] for link in links] == ["3*x", "2*x", None]
