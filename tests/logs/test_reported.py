"""Logs of tools that the tests cannot run, in the form that their sources and bug reports give."""

import pytest

import tracer
from tests.logs.test_stored import model_of
from tracer.analyses.explain.op_index import OpIndex
from tracer.engine.record import Options
from tracer.engine.run import run

TRT = "[03/04/2026-05:06:07] [E] [TRT] "
LOGCAT = "03-04 05:06:07.123  4321  4321 E AndroidRuntime: java.lang.IllegalArgumentException: "
CASES = [
    (
        "stack",
        "Error: Provided weight data has no target variable: sequential/dense/kernel",
        "newer-file",
        "Save the model with tf_keras",
    ),
    (
        "custom",
        f'{TRT}ModelImporter.cpp:720: While parsing node number 0 [Warp -> "a"]:\n'
        f'{TRT}[8] Assertion failed: creator && "Plugin not found, are the plugin name, version, '
        'and namespace correct?"\n&&&& FAILED TensorRT.trtexec',
        "op",
        "warp2",
    ),
    (
        "net",
        f"{TRT}4: [network.cpp::validate::3047] Error Code 4: Internal Error (Network has dynamic "
        "or shape inputs, but no optimization profile has been defined.)",
        "free-sizes",
        "image  float32  (N, 3, 8, 12)",
    ),
    (
        "net",
        f"{TRT}Error Code 3: API Usage Error (Static dimension mismatch while setting input shape "
        "for image. Set dimensions are [1,8,12,3]. Expected dimensions are [-1,3,8,12].)",
        "input-shape",
        "transpose it by [0, 3, 1, 2]",
    ),
    (
        "net",
        f"{TRT}Error Code 10: Internal Error (Could not find any implementation for node "
        "{ForeignNode[/stem/Conv.../head/Reshape]}.)",
        "limit",
        "op is /stem/Conv",
    ),
    (
        "lite",
        f"{LOGCAT}Cannot copy to a TensorFlowLite tensor (pixels) with 192 bytes from a Java "
        "Buffer with 48 bytes.",
        "input-shape",
        "as it would in uint8 or int8",
    ),
    (
        "lite",
        "W/System.err( 4321): java.lang.IllegalArgumentException: Cannot convert between a "
        "TensorFlowLite tensor with type FLOAT32 and a Java object of type [[[[I (which is "
        "compatible with the TensorFlowLite type INT32).",
        "input-type",
        "fed as int32",
    ),
    (
        "signs",
        "ERROR: Following operations are not supported by GPU delegate:\n"
        "ATAN2: Operation is not supported.\nSIGN: Operation is not supported.\n"
        "0 operations will run on the GPU, and the remaining 2 operations will run on the CPU.",
        "fallback",
        "like #0 (SIGN",
    ),
    (
        "lite",
        "E/tflite: Next operations are not supported by GPU delegate:\n"
        "    RESHAPE: Operation is not supported.\n"
        "E/tflite: kernels/conv.cc:272 bias->type != input_type (10 != 1)\n"
        "    Node number 0 (CONV_2D) failed to prepare.",
        "kernel",
        "op is #0 (CONV_2D",
    ),
    (
        "lite",
        "Didn't find op for builtin opcode 'RESHAPE'\n"
        "Failed to get registration from op code RESHAPE",
        "op",
        "add it to your MicroMutableOpResolver",
    ),
    (
        "lite",
        "ValueError: Didn't find op for builtin opcode 'CONV_2D' version '1'",
        "op-version",
        "upgrade to LiteRT",
    ),
    ("net", "Segmentation fault (core dumped)\nError: exit code 139 at [2, 7]", "unknown", "139"),
]


@pytest.fixture
def explain(trace, tmp_path):
    def run(model, log):
        (tmp_path / "log").write_text(log, encoding="utf-8")
        kind = trace.json("explain", model, tmp_path / "log")["failure"]["kind"]
        return kind, trace("explain", model, tmp_path / "log").out

    return run


@pytest.mark.parametrize(("model", "log", "kind", "words"), CASES, ids=range(len(CASES)))
def test_a_reported_failure(explain, model, log, kind, words):
    found, text = explain(model_of(model), log)
    assert found == kind and words in text, text
    assert ("what to do" in text) == (kind != "unknown")


def test_float16_transposes_under_a_traceback_that_rich_drew(explain, tmp_path):
    (tmp_path / "half.mlir").write_text("""module {
  func.func @main(%arg0: tensor<2x3xf16>, %arg1: tensor<2x3xf32>) -> (tensor<2x3xf16>, tensor<3x2xf32>) {
    %0 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %1 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x3xf16>) -> tensor<3x2xf16>
    %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<3x2xf16>) -> tensor<2x3xf16>
    return %2, %0 : tensor<2x3xf16>, tensor<3x2xf32>
  }
}""")  # noqa: E501
    log = """\
╭──────── Traceback (most recent call last) ────────╮
│ ❱ 12 │ raise ValueError("Op type not registered 'Add'")  │
│ ╭─ locals ─╮                                      │
│ │ hint = "Incompatible shapes: [1] vs. [2]"     │ │
│ ╰──────────╯                                      │
│   13 │ raise ValueError("Op type not registered 'Mul'")  │
╰───────────────────────────────────────────────────╯
ConverterError: app/net.py:18:0: error: failed to legalize operation 'tfl.transpose' that was illegal
"""  # noqa: E501
    kind, text = explain(tmp_path / "half.mlir", log)
    assert kind == "kernel"
    for words in ("op is %1", "same way: %2\n", "net.py:18", "supported_types = [tf.float16]"):
        assert words in text


@pytest.mark.parametrize(
    "name",
    ["wa/Concat_1", "_Concat_1_cast_fp16", "/Concat_1_token_3", "import//Concat_1:0", "joined"],
)
def test_a_converters_spelling_of_a_name(model, name):
    path = model("""g (float[2] x) => (float[?] y) {
        [/a/Concat_1] a = Concat<axis=0>(x, x) [/Concat_1] joined = Concat<axis=0>(a, x)
        y = Relu(joined) }""")
    visit = OpIndex(run(tracer.load(path), Options())).named({"name": name})
    assert visit.node.name == "/Concat_1"


def test_the_converter_names_the_op_that_it_made(explain, tmp_path):
    (tmp_path / "half.mlir").write_text("""func.func @main(%arg0: tensor<2xf16>) -> tensor<2xf16> {
  %0 = stablehlo.multiply %arg0, %arg0 : tensor<2xf16>
  %1 = stablehlo.tanh %0 : tensor<2xf16>
  return %1 : tensor<2xf16>
}""")
    kind, text = explain(tmp_path / "half.mlir", "error: failed to legalize operation 'tfl.mul'")
    assert kind == "kernel" and "op is %0" in text and "may be next: stablehlo.tanh" in text
