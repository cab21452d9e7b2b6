"""Whatever the user gives takes effect, or is refused."""

import numpy as np
import pytest

import tracer

ONNX, MLIR, TFLITE = "attention.onnx", "patches.mlir", "mobilenet.tflite"
PAIR = f"mobilenet.xml {TFLITE}"
WITHOUT_SIGNATURES = [ONNX, "mobilenet.xml", "detector.ncnn.param", "unet.pb", "unet_tfjs"]
WITHOUT_MODULES = [TFLITE, "mobilenet_saved_model", "decoder.pt2", "upscaler.mlpackage"]


@pytest.fixture(autouse=True)
def among_the_samples(samples, monkeypatch):
    monkeypatch.chdir(samples)


@pytest.mark.parametrize(
    ("name", "choice"),
    [(name, "signature") for name in [*WITHOUT_SIGNATURES, "sentiment_tfjs"]]
    + [(name, "module") for name in WITHOUT_SIGNATURES + WITHOUT_MODULES],
)
def test_a_choice_that_the_format_does_not_offer(trace, name, choice):
    assert (trace(name, f"--{choice}", 1).status, trace.out) == (2, "")
    assert trace.err.startswith(f"trace: --{choice}: there are no ")
    with pytest.raises(tracer.InputError, match=f"--{choice}: there are no "):
        tracer.load(name, **{choice: 1})


def test_a_loaded_model_offers_no_choice():
    with pytest.raises(tracer.InputError, match="already loaded"):
        tracer.load(tracer.load(MLIR), module=1)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (f"{TFLITE} --signature=", "needs a name"),
        (f"why {ONNX} tokens --module 1", "no MLIR modules"),
        (f"check {ONNX} unet.pb --signature s --jobs 1", "no signatures"),
        (f"check {ONNX} --jobs 0", "at least 1"),
        (f"diff {ONNX} unet.pb --signature s", "no signatures"),
        (f"diff {PAIR} --module 1", "no MLIR modules"),
        (f"diff {PAIR} --signature s", "its signatures are serving_default"),
        (f"diff {MLIR} {MLIR} --module 1 --signature s", "has no function s"),
        (f"diff {PAIR} --json --side-by-side", "--side-by-side does not go with --json"),
        (f"diff {PAIR} -i --rewrites", "--rewrites does not go with --interactive"),
        (f"diff {PAIR} --verbose", "--verbose needs --run"),
        (f"diff {PAIR} --map a=b --map a=c", "--map is given twice for a"),
        (f"browse {ONNX} --seed 0", "--seed needs --run"),
        (f"browse {ONNX} --run", "--run is for two models"),
        (f"{ONNX} --style coremltools --cost", "--cost does not go with"),
        (f"{ONNX} --style coremltools --layout", "--layout does not go with"),
        (f"{ONNX} --style coremltools --json", "--json does not go with"),
        (f"{ONNX} --op Reshap --json", "did you mean Reshape"),
        (f"{ONNX} --name attention/q_haeds", "did you mean attention/q_heads"),
        (f"{ONNX} --op Shape --name q_heads", "both --op and --name"),
        (f"{ONNX} --input 1,4 --input 1,5", "--input is given twice"),
        (f"{ONNX} --input 1,4 --input tokens=1,5", "two different shapes"),
        (f"{ONNX} --input 1,4 --const tokens=[[1,2]]", "another shape"),
        (f"{ONNX} --dim seq=4,seq=5", "--dim is given twice for seq"),
        (f"{ONNX} --const tokens=1 --const tokens=2", "--const is given twice"),
        (f"{ONNX} --shape tokens=1,4", "tokens is an input"),
        (f"summary {ONNX} --depth 1 --depth 2", "--depth takes one value"),
        (f"{MLIR} --module 2 --module 1", "--module takes one value"),
    ],
)
def test_refused(trace, call, told):
    assert (trace(*call.split()).status, trace.out) == (2, "")
    assert told in trace.err


@pytest.mark.parametrize(
    "call",
    [
        f"check {ONNX} {TFLITE} unet.pb --signature serving_default --jobs 1",
        f"{MLIR} --module 1 --module 1",
        f"{ONNX} --input 1,4 --input tokens=1,4",
    ],
)
def test_taken(trace, call):
    assert (trace(*call.split()).status, trace.err) == (0, "")


def test_each_side_of_a_diff_takes_its_own_choice(trace):
    assert trace("diff", MLIR, TFLITE, "--module", 1, "--signature", "serving_default").status != 2


def test_a_pattern_that_matches_nothing_among_others(trace):
    assert [op["type"] for op in trace.json(ONNX, "--op", "Shape,Sofmax")["ops"]] == ["Shape"]
    assert trace.status == 0
    assert "'Sofmax' matches no op; did you mean Softmax?" in trace.err


def test_a_filter_that_asks_for_constants_shows_them(trace):
    assert "] Const " in trace("unet.pb", "--op", "Const").out


def test_data_that_contradicts_a_given_shape(trace, tmp_path):
    np.savez(data := tmp_path / "data.npz", tokens=np.zeros((1, 5), "int64"))
    assert trace("verify", ONNX, "--input", "1,4", "--data", data).status == 2
    assert "data.npz has [1, 5] for tokens, which takes [1, 4]" in trace.err


@pytest.mark.parametrize(
    ("flag", "text", "is_outside"),
    [
        ("--input", "1,3,16,1024", False),
        ("--input", "1,3,H,W", False),
        ("--input", "1,3,15,64", True),
        ("--input", "2,3,64,64", True),
        ("--dim", "H=1024", False),
        ("--dim", "H=1025", True),
    ],
)
def test_a_size_outside_core_mls_range(trace, flag, text, is_outside):
    found = trace.json("upscaler.mlpackage", flag, text)["diagnostics"]
    assert [one["code"] for one in found] == ["input-range"] * is_outside
    assert all("(1, 3, 16..1024, 16..1024)" in one["message"] for one in found)


def test_a_size_outside_openvinos_bounds(tmp_path):
    import openvino as ov
    import openvino.opset13 as ops

    x = ops.parameter(ov.PartialShape([ov.Dimension(2, 8), 3]), name="x")
    ov.save_model(model := ov.Model([ops.relu(x)], [x]), path := tmp_path / "model.xml")
    compiled = ov.compile_model(model, "CPU")
    for size in (1, 2, 8, 9):
        try:
            compiled(np.ones((size, 3), "float32"))
            expected = []
        except RuntimeError:
            expected = ["input-range"]
        found = tracer.trace(path, inputs={"x": [size, 3]}).to_json()["diagnostics"]
        assert [one["code"] for one in found] == expected, size
