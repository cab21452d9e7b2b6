"""The ncnn reader: its text, weights, hints and inputs."""

import random
import struct

import pytest

import tracer

CONV = "Convolution conv 1 1 x y 0=2 1=3 5=1 6=54"


def written(folder, *lines, weights=None, counts=None):
    path = folder / "m.ncnn.param"
    path.write_text("\n".join(["7767517", counts or f"{len(lines)} 9", *lines]))
    if weights is not None:
        (folder / "m.ncnn.bin").write_bytes(weights)
    return path


def codes(document):
    return [one["code"] for one in document["diagnostics"]]


@pytest.mark.parametrize(
    ("stated", "shape"),
    [
        ("0=8 1=6 2=3", [3, 6, 8]),
        ("0=0 1=-1 2=3", [3, "H", "W"]),
        ("-23330=4,3,8,6,3", [3, 6, 8]),
        ("-23330=5,3,8,6,1,3", [3, 6, 8]),
        ("", [3, "H", "W"]),
    ],
)
def test_an_input_has_its_stated_or_hinted_sizes_or_its_readers_axes(tmp_path, stated, shape):
    document = tracer.trace(written(tmp_path, f"Input x 0 1 x {stated}", CONV)).to_json()
    assert document["format"] == "ncnn"
    assert document["inputs"][0]["shape"] == shape
    assert ("unstated-input" in codes(document)) == (not stated)


def test_channels_that_the_file_does_not_state_are_not_said_to_be_declared_free(tmp_path):
    layers = "Input x 0 1 x", "Pooling p 1 1 x pooled 1=2", CONV.replace(" x ", " pooled ")
    document = tracer.trace(written(tmp_path, *layers)).to_json()
    assert "C == 3" in document["conditions"]
    assert "pinned-dim" not in codes(document)


def test_an_input_that_nothing_tells_of_has_no_rank(tmp_path):
    path = written(tmp_path, "Input x 0 1 x", "Permute p 1 1 x y 0=1")
    assert tracer.trace(path).to_json()["outputs"][0]["shape"] is None


def test_hints_are_claims(tmp_path):
    path = written(tmp_path, "Input x 0 1 x 0=8 1=6 2=3", f"{CONV} -23330=4,3,8,6,2")
    assert "stale-shape" in codes(tracer.trace(path).to_json())
    path = written(tmp_path, "Input x 0 1 x 0=8", "Mine it 1 1 x y -23330=4,2,5,7,1")
    document = tracer.trace(path).to_json()
    assert document["outputs"][0]["shape"] == [7, 5]
    assert "unknown-op" in codes(document)


@pytest.mark.parametrize(
    ("size", "custom", "code"),
    [
        (228, [], None),
        (None, [], "missing-weights"),
        (100, [], "missing-weights"),
        (232, [], "spare-weights"),
        (232, ["Mine it 1 1 y z"], "missing-weights"),
    ],
)
def test_weights_that_do_not_fit_are_reported(tmp_path, size, custom, code):
    lines = ["Input x 0 1 x 0=8 1=6 2=3", CONV, *custom]
    document = tracer.trace(written(tmp_path, *lines, weights=size and bytes(size))).to_json()
    assert [one for one in codes(document) if "weights" in one] == [code] * bool(code)
    assert document["ops"][1]["outputs"][0]["shape"] == [2, 4, 6]


def test_an_op_that_pnnx_left_unconverted_is_named_and_the_trace_goes_on(tmp_path):
    lines = ["Input in 0 1 in", "pnnx.Expression left 1 1 in x expr=erfc(@0)", CONV]
    document = tracer.trace(written(tmp_path, *lines)).to_json()
    assert {"unconverted-op", "unknown-op"} <= set(codes(document))
    assert document["outputs"][0]["shape"] == [2, None, None]


def test_a_detector_as_ncnnoptimize_writes_it_has_no_findings(tmp_path):
    layer = "Yolov3DetectionOutput d 1 1 x y -23330=4,3,4,4,7 0=2 1=1 -23305=2,0,1077936128"
    path = written(tmp_path, "Input x 0 1 x 0=4 1=4 2=7", layer)
    assert tracer.load(path).graph.nodes[1].attributes["mask"] == [0, 3]
    assert {one["severity"] for one in tracer.trace(path).to_json()["diagnostics"]} <= {"note"}


@pytest.mark.parametrize(
    ("line", "counts", "code"),
    [
        ("ReLU r 1 1 x y", "1 2", "miscounted"),
        ("ReLU r 1 1 x y", "2 1", "miscounted"),
        ("Clip c 1 1 x y 0=0 1=6", None, "mistyped-parameter"),
        ("ReLU r 1 1 z y", None, "unmade-blob"),
    ],
)
def test_slips_of_editing_by_hand_are_warned_of(tmp_path, line, counts, code):
    path = written(tmp_path, "Input x 0 1 x 0=4", line, counts=counts)
    assert code in codes(tracer.trace(path).to_json())


def test_half_floats_are_padded_to_four_bytes(tmp_path):
    weights = struct.pack("<I3e2xf", 0x01306B47, 1, 2, 3, 4)
    path = written(tmp_path, "Input x 0 1 x", "InnerProduct f 1 1 x y 0=1 1=1 2=3", weights=weights)
    constants = {v.id: v.constant.elements() for v in tracer.load(path).graph.constants}
    assert constants == {"f.weight": (1, 2, 3), "f.bias": (4,)}


def test_an_axis_comes_back_from_the_batch(tmp_path):
    lines = [
        "Input x 0 1 x 0=4 1=6",
        "Reshape into 1 1 x a 0=4 1=2 2=3 12=0 13=0",
        "ReLU relu 1 1 a b",
        "Reshape back 1 1 b y 0=-1 1=1 12=0 13=0",
    ]
    ops = tracer.trace(written(tmp_path, *lines)).to_json()["ops"]
    assert [op["outputs"][0]["shape"] for op in ops] == [[6, 4], [2, 4], [2, 4], [24]]


@pytest.mark.parametrize(
    ("line", "counts", "words"),
    [
        (CONV, "5 5", "truncated"),
        (CONV, "many", "second line"),
        ("Convolution conv 1 1 x", None, "line 4"),
        ("ReLU r 1 1 x y slope=1", None, "NUMBER=VALUE"),
        ("Tile t 1 1 x y -23302=3,1", None, "3 elements"),
        ("Tile t 1 1 x y 1=2.5", None, "integer"),
        ("Convolution conv 1 1 x y 0=2 1=3", None, "cannot load"),
        ("pnnx.Input in 0 1 y", None, ".ncnn.param"),
    ],
)
def test_bad_text_is_refused_with_the_cause(tmp_path, line, counts, words):
    with pytest.raises(tracer.InputError, match=words):
        tracer.load(written(tmp_path, "Input x 0 1 x", line, counts=counts))


def test_layers_with_any_parameters_crash_nothing(tmp_path):
    from tracer.formats.ncnn.fields import LAYER_TYPES, fields_of

    draw = random.Random(0)
    numbers = ["-233", "-1", "0", "1", "1", "2", "2", "3", "4", "12"]
    for kind in sorted(LAYER_TYPES) * 8:
        words = []
        for number, (_, mark) in fields_of(kind).items():
            value = ",".join(draw.choices(numbers, k=draw.randint(2, 5) if "[" in mark else 1))
            value = draw.choice(['"+(0w)"', '"1c,2"', '"/(0w,0)"']) if mark == "$" else value
            words += [f"{number}={value}"] * (draw.random() < 0.5)
        count = draw.randint(0, 3)
        stated = draw.choice(["", "0=4", "0=4 1=3", "0=4 1=-1 2=2", "0=4 1=3 2=2 11=2"])
        line = f"{kind} it {count} 2 {'x ' * count} y z {' '.join(words)}"
        try:
            document = tracer.trace(written(tmp_path, f"Input x 0 1 x {stated}", line)).to_json()
        except tracer.InputError:
            continue
        assert "rule-failed" not in codes(document), line
