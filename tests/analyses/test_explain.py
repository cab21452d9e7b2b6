"""Error texts in each tool's form, and the real one where the tool is at hand."""

import gzip

import numpy as np
import onnxruntime
import pytest

NET = """g (float[N,3,8,12] x) => (float[?,?] y) {
    [/net/stem/Conv] a = Conv(x, w)
    [/net/body/Conv] b = Conv(a, v)
    [/net/head/Reshape] y = Reshape(b, to)
}"""


@pytest.fixture
def explain(model, trace, tmp_path):
    path = model(NET, w=(5, 3, 1, 1), v=(6, 5, 1, 1), to=np.array([1, 576]))

    def run(log, *words, of=path):
        (tmp_path / "log").write_text(log)
        return trace.json("explain", of, tmp_path / "log", *words)

    run.path = path
    return run


def test_onnxruntimes_own_error(explain):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    with pytest.raises(Exception, match="Reshape") as refusal:
        session = onnxruntime.InferenceSession(explain.path, options)
        session.run(None, {"x": np.ones((2, 3, 8, 12), "float32")})
    document = explain(str(refusal.value), "--dim", "N=2")
    (op,) = document["ops"]
    assert (op["op"], op["valid"]) == ("/net/head/Reshape", False)
    assert op["tensors"][0]["logged"] == [2, 6, 8, 12]
    assert document["diagnostics"][0]["code"] == "reshape-size"


@pytest.mark.parametrize(
    "log",
    [
        "ValueError: Depth 12 is not 5 for '{{node net/body/Conv}} = Conv2D[T=DT_FLOAT](a, v)'",
        "INFO: onnx_op_name: wa/net/stem/Conv\n"
        "ERROR: failed.\nERROR: onnx_op_name: wa/net/body/Conv",
        "Check 'ok' failed at op.cpp:1:\n"
        "While validating node 'opset1::Convolution /net/body/Conv"
        " (opset1::Add /net/stem/Conv[0]:f32[1,5,8,12]) -> ()'"
        " with friendly_name '/net/body/Conv':",
        'ValueError: Op "_net_body_Conv" (op_type: conv) Input x expects a tensor',
        "\x1b[31mERROR\x1b[0m - converting 'conv' op (located at: 'net/body/Conv'):",
        "[SSAConverter] [1/3] Converting op type: 'Conv', name: '/net/stem/Conv'.\n"
        "[SSAConverter] [2/3] Converting op type: 'Conv', name: '/net/body/Conv'.\nAborted",
    ],
)
def test_each_tools_way_to_name_an_op(explain, log):
    assert [op["op"] for op in explain(log)["ops"]] == ["/net/body/Conv"]


def test_repeats_are_folded_and_lost_dims_are_seen(explain):
    refusal = (
        '<unknown>:0: error: loc(callsite(fused["Conv:", "net/%s/Conv@__inference_f_1"] at '
        'fused["Call:", "Call"])): \'tf.Conv\' op is neither a custom op nor a flex op\n'
    )
    listing = "\ntf.Conv(tensor<?x?x?x?xf32>, tensor<5x3x1x1xf32>) -> (tensor<?x5x?x?xf32>)"
    (op,) = explain(refusal % "stem" + refusal % "body" + listing)["ops"]
    assert (op["op"], op["repeats"]) == ("/net/stem/Conv", ["/net/body/Conv"])
    assert [one["relation"] for one in op["tensors"]] == ["lost", "same", "lost"]


def test_a_layer_id_and_a_permuted_input(explain, samples, trace):
    path = samples / "mobilenet.xml"
    ops = trace.json(path, "--input", "1,40,56,3")["ops"]
    conv = next(op for op in ops if op["type"] == "GroupConvolution")
    layer = conv["outputs"][0]["id"].split(":")[0]
    n, c, h, w = next(one for op in ops for one in op["outputs"] if one["id"] == conv["inputs"][0])[
        "shape"
    ]
    log = f"ERROR: bad input, shape=({n}, {h}, {w}, {c})\nERROR: layer_id : {layer}"
    (op,) = explain(log, "--input", "1,40,56,3", of=path)["ops"]
    assert (op["label"], op["valid"]) == (f"layer {layer}", True)
    assert op["tensors"][0]["permutation"] == [0, 2, 3, 1]
    assert "NCHW to NHWC" in op["tensors"][0]["message"]


@pytest.mark.parametrize(("op", "found"), [("CONV_2D", ["1"]), ("SOFTMAX", [])])
def test_a_litert_node_number_counts_if_the_type_agrees(op, found, explain, samples):
    log = f"RuntimeError: conv.cc:1 a != b (3 != 4)Node number 1 ({op}) failed to prepare."
    assert [one["op"] for one in explain(log, of=samples / "mobilenet.tflite")["ops"]] == found


def test_a_log_that_names_no_op_says_so(explain, trace, tmp_path):
    assert explain("Error: 'Conv' is out of memory at /usr/lib/libfoo.so.1")["ops"] == []
    assert "names no op" in trace("explain", explain.path, tmp_path / "log").out


def test_an_op_that_takes_some_sizes_says_which_and_how_to_trace_the_run(explain, trace, tmp_path):
    log = "Fail: Name:'/net/head/Reshape' Status Message: Input shape:{2,6,8,12}, wanted {1,576}"
    (op,) = explain(log)["ops"]
    assert op["conditions"] == ["N == 1"]
    assert "--dim N=2" in trace("explain", explain.path, tmp_path / "log").out


@pytest.mark.parametrize("tag", ["{{node net/body/Conv}}", "{{node f/body/_1/net/body/Conv}}"])
def test_tensorflow_names_the_op_under_its_message(explain, tag):
    message = "Incompatible shapes: [1,8,12,5] vs. [6,5,1,1]"
    (op,) = explain(f"InvalidArgumentError: Graph execution error:\n\n{message}\n\t [[{tag}]]")[
        "ops"
    ]
    assert (op["op"], op["log"]) == ("/net/body/Conv", message)
    assert [one["relation"] for one in op["tensors"]] == ["permuted", "same", None]


def test_a_range_of_indices_is_no_shape(explain):
    log = "Fail: Name:'/net/head/Reshape' idx=9 must be within the inclusive range [-9,8]"
    assert not any(one["logged"] for one in explain(log)["ops"][0]["tensors"])


def test_what_an_op_needs_of_one_size_is_in_short_form(explain, model):
    text = """g (float[1,1,T] x) => (float[?,?,?] y) {
        a = Conv<strides=[4]>(x, w)
        [late] y = Conv(a, w)
    }"""
    (op,) = explain("Fail: Name:'late'", of=model(text, w=(1, 1, 4)))["ops"]
    assert op["conditions"] == ["T >= 16"]


def test_a_converters_refusal_is_found_by_its_layer_and_is_no_run(explain, model, trace, tmp_path):
    path = model("g (float[N,T] x) => (float[?,?] y) { [attention] y = Relu(x) }")
    log = (
        'error: loc(fused["StridedSlice:", "net/attention/strided_slice_3@__inference_f_1"]): '
        "'tf.StridedSlice' op is neither a custom op nor a flex op"
    )
    assert [op["op"] for op in explain(log, of=path)["ops"]] == ["attention"]
    text = trace("explain", path, tmp_path / "log").out
    assert "SELECT_TF_OPS" in text and "one run" not in text


@pytest.mark.parametrize(
    ("given", "logged", "relation"),
    [
        ((2, 8, 12, 3), [None, 8, 12, 3], "permuted"),
        ((2, 3, 9, 12), [None, 3, 9, 12], "different"),
        ((3, 8, 12), None, None),
    ],
)
def test_onnxruntime_refuses_an_input(explain, given, logged, relation):
    with pytest.raises(Exception, match="for input") as refusal:
        onnxruntime.InferenceSession(explain.path).run(None, {"x": np.ones(given, "float32")})
    (op,) = explain(f"{refusal.typename}: {refusal.value}")["ops"]
    assert (op["op"], op["type"]) == ("x", "input")
    assert (op["tensors"][0]["logged"], op["tensors"][0]["relation"]) == (logged, relation)


def test_litert_refuses_an_input(explain, samples):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(samples / "mobilenet.tflite"))
    interpreter.allocate_tensors()
    (details,) = interpreter.get_input_details()
    with pytest.raises(ValueError, match="Dimension") as refusal:
        interpreter.set_tensor(details["index"], np.ones((1, 77, 32, 3), details["dtype"]))
    (op,) = explain(f"ValueError: {refusal.value}", of=samples / "mobilenet.tflite")["ops"]
    assert (op["op"], op["tensors"][0]["logged"][1]) == (details["name"], 77)


@pytest.mark.parametrize(
    "log",
    [
        "ValueError: Cannot feed value of shape (2, 3, 9, 9) for Tensor x:0, which has shape",
        "Error: The shape of dict['x'] provided in model.execute(dict) must be [-1,3,8,12], "
        "but was [2,3,9,9]",
        "RuntimeError: Can't set the input tensor with index: 0, because the model input "
        "(shape=[?,3,8,12]) and the tensor (shape=(2.3.9.9)) are incompatible",
    ],
)
def test_other_runtimes_refuse_an_input(explain, trace, tmp_path, log):
    assert explain(log)["ops"][0]["tensors"][0]["logged"] == [2, 3, 9, 9]
    assert "--input x=2,3,9,9" in trace("explain", explain.path, tmp_path / "log").out


def test_tensorrt_counts_nodes_but_names_their_results(explain):
    (op,) = explain('[E] Error: While parsing node number 0 [Conv -> "b"]:')["ops"]
    assert op["op"] == "/net/body/Conv"


def test_torch_names_the_node_after_its_message(explain, samples):
    message = "RuntimeError: shape '[1, 4]' is invalid for input of size 7"
    log = f"{message}\n\nWhile executing %view : [num_users=1] = call_function[target=f](args = ())"
    (op,) = explain(log, of=samples / "decoder.pt2")["ops"]
    assert (op["op"], op["log"]) == ("view", message)


def test_a_delegates_node_is_no_op_of_the_file(explain, samples, trace, tmp_path):
    path = samples / "mobilenet.tflite"
    log = "RuntimeError: Node number 1 (TfLiteXNNPackDelegate) failed to prepare."
    assert explain(log, of=path)["ops"] == []
    assert "a delegate that failed" in trace("explain", path, tmp_path / "log").out


def test_the_code_in_a_traceback_holds_no_shape(explain, trace, tmp_path):
    log = """Traceback (most recent call last):
  File "run.py", line 3, in <module>
    session.run(None, {"x": np.ones([7, 7, 7, 7])})
RuntimeError: kernel.cc:12 Name:'/net/body/Conv' failed in resize(0, 4)"""
    assert not any(one["logged"] for one in explain(log)["ops"][0]["tensors"])
    assert "\n  Name:" in trace("explain", explain.path, tmp_path / "log").out


def test_a_module_without_locations_cannot_be_matched(samples, trace, tmp_path):
    (tmp_path / "log").write_text("loc(\"net/conv\"): error: failed to legalize 'tfl.transpose'")
    assert "has none" in trace("explain", samples / "troubles/traceback.log", tmp_path / "log").out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_a_log_however_it_was_saved(encoding, packed, explain, trace, tmp_path):
    log = "Fail: Name:'/net/body/Conv' Status Message: no\r\n"
    (tmp_path / "saved").write_bytes(packed(log.encode(encoding)))
    (op,) = trace.json("explain", explain.path, tmp_path / "saved")["ops"]
    assert op["op"] == "/net/body/Conv"


@pytest.mark.parametrize(
    ("program", "message", "op"),
    [
        ("product", "KernelCall failed at instruction 0:1 in operator aten::_to_copy.out", "1"),
        ("jumps", "CALL_DELEGATE execute failed at instruction 9", "9"),
    ],
)
def test_executorch_counts_instructions(program, message, op, explain, samples, trace, tmp_path):
    log = f"E 00:00:00.012345 executorch:method.cpp:1314] {message}: 0x12"
    path = samples.parent / f"tests/fuzz/seeds/{program}.pte"
    (blamed,) = explain(log, of=path)["ops"]
    assert blamed["op"] == op
    assert f"\n  {message}: 0x12" in trace("explain", path, tmp_path / "log").out
