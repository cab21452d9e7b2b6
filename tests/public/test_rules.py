"""`--rule` and `rules=`: the shapes of a custom op."""

import pytest

import tracer
from tests.models import save

TEXT = """g (float[N,3,H,W] x) => (float[] y) {
    [up] u = acme.Up<scale=2, size=[5,7]>(x, b)
    [again] v = acme.Up<scale=3, size=[5,7]>(u, b)
    [relu] y = Relu(v)
}"""
RULE = "N,C,H,W; C -> N,C,scale*H,scale*W as float32"
WANTED = ("N", 3, "6*H", "6*W")


@pytest.fixture
def path(model):
    return model(TEXT.replace("float[] y", "y"), b=(3,))


def up(x, bias, *, scale):
    n, c, h, w = x
    assert c == bias[0], "one bias for each channel"
    return n, c, scale * h, w * scale


@pytest.mark.parametrize(
    ("rule", "shape"),
    [
        (RULE, WANTED),
        (up, WANTED),
        ("... -> ...", ("N", 3, "H", "W")),
        ("N,C,_,_ -> N,C,*size", ("N", 3, 5, 7)),
        ("N,C,H,W -> kept <= N,C,H,n?", ("kept2", 3, "H", "n2")),
        (lambda x, **attributes: (*x[:2], *attributes["size"]), ("N", 3, 5, 7)),
        (lambda *shapes: [((*shapes[0][:2], None, "n"), "int64")], ("N", 3, None, "n2")),
    ],
)
def test_a_rule_gives_the_shapes(path, rule, shape):
    result = tracer.trace(path, rules={"Up": rule})
    assert result.outputs[0].shape == shape
    assert [one for one in result.findings if one.severity != "note"] == []


def test_a_dtype_is_the_rules_or_the_files(path):
    assert tracer.trace(path, rules={"acme.Up": RULE}).tensor("u").dtype == "float32"
    assert tracer.trace(path, rules={"Up": "* -> * as int8"}).tensor("u").dtype == "int8"
    assert tracer.trace(path, rules={"Up": up}).tensor("u").dtype is None


@pytest.mark.parametrize("rule", [RULE, up])
def test_inputs_that_break_a_rule_are_an_error_in_the_model(path, rule):
    for shape in ([1, 4, 8, 8], [3, 8, 8]):
        errors = tracer.trace(path, inputs={"x": shape}, rules={"Up": rule}).errors
        assert errors[0].op.name == "up"


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: (1 if x[2] == 8 else 2, *x[1:]),
        lambda x: (1 if x[2] < 9 else 2, *x[1:]),
        lambda x: (int(x[2] / 8), *x[1:]),
    ],
)
def test_a_function_never_guesses_about_a_symbol(path, rule):
    result = tracer.trace(path, rules={"Up": rule})
    assert result.outputs[0].shape is None
    assert "in its rule" in result.outputs[0].unknown
    assert tracer.trace(path, rules={"Up": rule}, dims={"H": 8}).outputs[0].shape == (1, 3, 8, "W")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("Up", "takes OP=SIGNATURE"),
        ("N -> k <= N", "takes OP=SIGNATURE"),
        ("Up=N,C", "needs one ->"),
        ("Up=N,C ->", "needs one ->"),
        ("Up=N,C,H,W -> N,,C", "'' is not a size"),
        ("Up=*a,*b -> *a", "only one run"),
        ("Up=* -> _", "_ is for inputs"),
        ("Up=* -> 2?", "neither"),
        ("Up=* -> [3]", "no brackets"),
        ("Up=* -> * as flaot32", "no dtype"),
        ("Up=N,C,H,W -> N,K", "fails at up: no input binds K"),
        ("Up=N,C,H,W -> N//0", "divides by zero"),
        ("Up=N,C,H,W -> N; C", "has 1 result, and the rule gives 2"),
        ("Up=*; *; * -> *", "has 2 inputs, and the rule names 3"),
        ("Upp=* -> *", "no op has that type; the custom ops are: Up"),
        ("Relu=* -> *", "knows that op already"),
    ],
)
def test_a_bad_rule_is_refused(trace, path, rule, words):
    for command in ([path], ["diff", path, path]):
        assert trace(*command, "--rule", rule).status == 2
        assert words in trace.err
        assert not trace.out


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (["Up"], "rules is a dict"),
        ({"Up": 3}, "a signature or a function"),
        ({"Up": lambda x: x[7]}, "fails at up: it raises IndexError"),
        ({"Up": lambda x, *, mode: x}, "mode"),
        ({"Up": lambda x: None}, "returns None"),
        ({"Up": lambda x: (1.5,)}, "returns .1.5,."),
        ({"Up": up, "acme.Up": up}, "more closely"),
    ],
)
def test_a_bad_function_is_refused(path, rules, words):
    with pytest.raises(tracer.InputError, match=words):
        tracer.trace(path, rules=rules)


def test_the_other_commands(trace, path, samples, tmp_path):
    rule = "--rule", f"Up={RULE}"
    assert "--rule 'Up=" in trace(path).out
    assert "3*" in trace("why", path, "y", 2, *rule).out
    assert trace.json("summary", path, *rule)["uncounted"][0]["reason"] == "opaque"
    trace("draw", path, "-o", tmp_path / "model.dot", *rule)
    assert "6*H" in (tmp_path / "model.dot").read_text()
    trace("annotate", path, "-o", tmp_path / "all.onnx", "--dim", "N=1,H=2,W=2", *rule)
    assert tracer.trace(tmp_path / "all.onnx").outputs[0].shape == (1, 3, 12, 12)
    cut = "extract", path, "--input", "1,3,2,2", "--json", *rule
    assert "unknown-op" not in trace(*cut, "--to", "u", "-o", tmp_path / "a.onnx").out
    assert trace.status == trace(*cut, "--from", "v", "-o", tmp_path / "b.onnx").status == 0
    plain = samples / "attention.onnx"
    strict = "--strict", "--ignore", "custom-op", "--jobs", 1
    assert trace("check", *strict, path, plain).status == 1
    assert trace("check", *strict, path, plain, *rule).status == 0
    assert trace("check", plain, *rule).status == 2
    assert "not used" in trace.err


def test_a_rule_lets_the_diff_see_past_an_op_and_never_into_it(path, tmp_path):
    def verdict(old, new, **rules):
        after = save(
            tmp_path / "after.onnx", TEXT.replace("float[] y", "y").replace(old, new), b=(3,)
        )
        return tracer.diff(path, after, rules={"Up": RULE, **rules}).verdict

    assert verdict("y = Relu(v)", "z = Relu(v)\n y = Relu(z)") == "same"
    assert verdict("Relu", "Sigmoid") == "different"
    assert verdict("acme.Up", "acme.Grow", Grow=RULE) == "undecided"
    assert verdict("[5,7]", "[7,5]") == "undecided"


def test_a_custom_call_goes_by_its_target(tmp_path):
    (path := tmp_path / "call.mlir").write_text("""
        func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
          %0 = stablehlo.custom_call @twice(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
          return %0 : tensor<?x4xf32>
        }""")
    assert tracer.trace(path).outputs[0].shape == (None, 4)
    result = tracer.trace(path, rules={"twice": "N,C -> 2*N,C"})
    assert result.outputs[0].shape == (2 * result.inputs[0].shape[0], 4)
    assert result.outputs[0].dtype == "float32"
