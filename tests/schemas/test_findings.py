"""What a user is told of a misfit. onnxruntime confirms each fault."""

import onnx
import onnxruntime
import pytest

import tracer
from tests.dialects.onnx.oracle import parsed
from tests.dialects.stablehlo.programs import load
from tests.models import found
from tests.schemas.mutants import SAMPLES
from tracer.analyses.why import dim_origins, find_tensor
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.render.style import TextStyle
from tracer.render.why import why_json, why_lines


@pytest.fixture
def errors(tmp_path):
    def of(text, opset=18):
        model = parsed(text, opset)
        onnx.save(model, tmp_path / "model.onnx")
        told = found(tracer.trace(tmp_path / "model.onnx").to_json(), severity="error")
        if told:
            with pytest.raises(Exception, match=r"(?i)type"):
                onnxruntime.InferenceSession(model.SerializeToString())
        return told

    return of


def test_constants_that_a_pass_left_are_one_finding(errors):
    layers = "".join(f"x{n + 1} = {('Add', 'Mul')[n % 2]}(c{n}, x{n})\n" for n in range(6))
    constants = ", ".join(f"float c{n} = {{{n}}}" for n in range(6))
    (error,) = errors(f"""g (float16[4] x0) => (float16[4] y) <{constants}> {{
        {layers} a = Relu(x6)  y = Neg(a) }}""")
    assert (error["code"], error["op"]) == ("type-mismatch", "x1")
    assert error["cause"] == "a conversion to float16 left the constant c0 in float32"
    assert error["fix"].startswith("convert the constant c0 to float16, and likewise c1")
    assert "no errors" in error["message"]


def test_an_input_of_another_type_is_the_cause_and_not_each_weight(errors):
    (error,) = errors("""g (float16[1] x) => (float[1] y) <float[1] w = {1}, float[1] v = {2}> {
        a = Relu(x)  b = Mul(a, w)  y = Sub(b, v) }""")
    assert "float16 comes from the input x, through a" in error["message"]
    assert error["fix"] == "declare the input x float32"
    assert "cause" not in error


def test_a_tensor_that_is_needed_in_its_own_type_is_cast(errors):
    (error,) = errors("""g (float[4] x) => (float[4] y) { n = Size(x)  y = Div(x, n) }""")
    assert "int64 comes from the Size n" in error["message"]
    assert error["fix"] == "cast n to float32 ahead of this op"


def test_a_wrong_cast_is_corrected(errors):
    (error,) = errors("""g (float16[4] x, int64[4] i) => (float16[4] y) {
        c = Cast<to = 1>(i)  y = Add(x, c) }""")
    assert error["fix"] == "make the Cast c give float16"


def test_a_later_opset_takes_the_type(errors):
    text = "g (int32[4] x) => (int32[4] y) { y = Relu(x) }"
    (error,) = errors(text, 13)
    assert error["code"] == "type-not-allowed"
    assert error["fix"] == "export or convert the model to opset 14"
    assert errors(text, 14) == []


def test_a_type_that_no_opset_takes(errors):
    (error,) = errors("g (float[4] x) => (int64[1] y) { n = Shape(x)  y = Sqrt(n) }")
    assert error["fix"].endswith("float32 ahead of this op, and cast the result back to int64")


def test_a_stale_declaration(errors):
    (error,) = errors("""g (float[4] x) => (float[4] y) <float16[4] a, float16[4] b> {
        a = Relu(x)  b = Relu(a)  y = Add(b, x) }""")
    assert (error["code"], error["op"]) == ("wrong-declared-type", "a")
    assert error["fix"].startswith("declare the tensor float32")


def test_a_declaration_on_one_of_many_like_ops(errors):
    layers = "".join(f"x{n + 1} = Relu(x{n})\n" for n in range(9))
    (error,) = errors(f"g (float[4] x0) => (float[4] x9) <double[4] x7> {{ {layers} }}")
    assert error["op"] == "x7"


def test_two_faults_are_two_findings(errors):
    told = errors("""g (float[4] x) => (float[4] y) <double w = {1}, float[1] i = {0}> {
        a = Add(x, w)  b = Gather(a, i)  y = Add(a, b) }""")
    assert [error["op"] for error in told] == ["a", "b"]
    assert told[1]["fix"] == "convert the constant i to int64"


@pytest.mark.parametrize("condition", ["flag", "never"])
def test_a_branch_that_need_not_run_must_still_load(errors, condition):
    (error,) = errors(f"""g (float[4] x, bool flag) => (float[4] y)
        <bool never = {{0}}, double w = {{1}}> {{
        y = If({condition}) <
            then_branch = t () => (float[4] a) {{ a = Add(x, w) }},
            else_branch = e () => (float[4] b) {{ b = Neg(x) }}> }}""")
    assert "gets float32 and float64" in error["message"]


def test_branches_give_one_type(errors):
    (error,) = errors("""g (float[4] x, bool flag) => (float[4] y) { y = If(flag) <
        then_branch = t () => (double[4] a) { a = Cast<to = 11>(x) },
        else_branch = e () => (float[4] b) { b = Neg(x) }> }""")
    assert "float64 from one branch and float32 from another" in error["message"]


def test_a_loop_gives_back_what_it_takes(errors):
    (error,) = errors("""g (float[4] x, int64 n) => (float[4] y) { y = Loop(n, , x) <
        body = b (int64 i, bool go, float[4] h) => (bool on, double[4] k) {
            on = Identity(go)  k = Cast<to = 11>(h) }> }""")
    assert "carries float32 into its body, which gives back float64" in error["message"]


def test_a_type_without_a_kernel_is_no_error(errors):
    assert errors("g (double[4] x) => (double[4] y) { y = Softsign(x) }") == []


def test_why_follows_a_type():
    model = load("""func.func @main(%x: tensor<4xi32>) -> tensor<4xf16> {
        %a = stablehlo.convert %x : (tensor<4xi32>) -> tensor<4xf16>
        %b = stablehlo.tanh %a : tensor<4xf16>
        %c = stablehlo.add %b, %b : tensor<4xf16>
        return %c : tensor<4xf16> }""")
    trace = run(model, Options())
    told = dim_origins(trace, find_tensor(trace, "%c"))
    assert list(why_lines(trace, told, TextStyle()))[-3:] == [
        "its type is float16",
        "  passed on by 2 ops, %b to %c",
        "  set by the stablehlo.convert %a",
    ]
    assert why_json(trace, told)["type"]["op"] == "%a"


def test_constants_that_agree_with_each_other_are_converted_together(errors):
    (error,) = errors("""g (float16[4] x, bool[4] m) => (float16[4] y)
        <float a = {0}, float b = {1}> {
        w = Where(m, a, b)  y = Add(x, w) }""")
    assert error["fix"] == "convert the constant a to float16, and likewise b"


def test_no_fix_cuts_off_a_fraction(errors):
    (error,) = errors("""g (float[4] x) => (float[1] y) <float h = {0.5}> {
        n = Shape(x)  m = Mul(n, h)  y = Cast<to = 1>(m) }""")
    assert error["fix"] == "cast n to float32 ahead of this op"


@pytest.mark.parametrize(
    ("sample", "op"), [("upscaler.mlpackage", "conv"), ("decoder.pt2", "linear")]
)
def test_a_weight_of_another_type_where_operands_have_names(sample, op):
    model = tracer.load(str(SAMPLES / sample))
    node = next(one for one in model.graph.nodes if (one.rule or one.op) == op)
    weight = next(one for one in node.inputs if one.constant and len(one.constant.shape) > 1)
    right = weight.constant.dtype
    weight.constant.dtype = {"float16": "float32", "float32": "float16"}[right]
    weight.declared = None
    (error,) = found(tracer.trace(model).to_json(), severity="error")
    assert (error["code"], error["op"]) == ("type-mismatch", node.name)
    assert error["fix"].startswith("convert the constant") and error["fix"].endswith(right)
