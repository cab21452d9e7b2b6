import json

from tests.compare.graphs import ints

TEXT = """g (float[N,3,8,8] x) => (float[N,4,8,8] y) {
    [there] a = Transpose<perm=[0,2,3,1]>(x)
    [back] b = Transpose<perm=[0,3,1,2]>(a)
    [pad] c = Pad(b, edge)
    [fold] k = Neg(w)
    [conv] d = Conv(c, k)
    [bn] e = BatchNormalization(d, v, v, v, v)
    [copy] f = Identity(e)
    [dead] u = Exp(f)
    [relu] h = Relu(f)
    [size] s = Shape(h)
    [view] i = Reshape(h, s)
    [shift] y = Add(i, t)
}"""
WEIGHTS = {"edge": ints(0, 0, 1, 1, 0, 0, 1, 1), "w": (4, 3, 3, 3), "v": (4,), "t": (4, 1, 1)}


def test_every_op_is_kept_or_counted(model, trace):
    document = json.loads(trace(model(TEXT, **WEIGHTS), "--simplify", "--json").out)
    assert [op["name"] for op in document["ops"]] == ["conv", "relu", "view", "shift"]
    assert [op["inputs"][0] for op in document["ops"]] == ["x", "d", "h", "i"]
    once = dict.fromkeys(("unused", "constants", "sizes", "identities", "pads", "scales"), 1)
    assert document["passes"] == once | {"transposes": 2, "calls": 0, "biases": 0}


def test_the_passes_lead_the_old_log(model, trace):
    lines = trace(model(TEXT, **WEIGHTS), "--simplify", "--style", "coremltools").out.splitlines()
    passes = lines[: lines.index("[SSAConverter] Converting function main ...")]
    assert "1 identity nodes deleted" in passes
    assert "[Op Fusion] Fused 1 Pad nodes into Conv2D." in passes
    assert passes[-1] == "[Op Removal] Deleted 2 transpose ops."


def test_calls_are_inlined(samples, trace):
    document = json.loads(trace(str(samples / "mobilenet_saved_model"), "--simplify", "--json").out)
    assert document["passes"]["calls"] > 0
    assert "Conv2D" in [op["type"] for op in document["ops"]]
    assert not any(op.get("bodies") for op in document["ops"])
