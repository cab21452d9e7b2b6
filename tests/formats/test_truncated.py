"""A truncated file says what could be read, and how much is missing."""

import gzip
import re

import onnx
import pytest

from tests.formats.test_broken import written
from tests.models import traced


@pytest.mark.parametrize(
    "name",
    [
        "attention.onnx",
        "unet.pb",
        "mobilenet_saved_model/saved_model.pb",
        "unet_tfjs/model.json",
        "sentiment_tfjs/model.json",
        "mobilenet.xml",
        "patches.mlir",
    ],
)
def test_a_truncated_file_says_what_could_be_read(name, samples, tmp_path, trace):
    data, counts = (samples / name).read_bytes(), []
    for end in (len(data) // (9 if name.endswith(".onnx") else 4), len(data) * 2 // 3):
        assert trace(written(tmp_path / "model", data[:end])).status == 2
        assert not trace.out and trace.err.count("\n") == 1
        assert "is truncated" in trace.err and f"{end:,} bytes" in trace.err
        count, last = re.search(
            r"(\d+) ops? could be read, the last being (\S+)", trace.err
        ).groups()
        assert last.encode() in data[:end]
        counts.append(int(count))
    assert 0 < counts[0] < counts[1]


def test_the_count_of_ops_and_of_missing_bytes_is_exact(samples, tmp_path, trace):
    proto = onnx.load(samples / "attention.onnx")
    data, node = proto.SerializeToString(), proto.graph.node[4]
    end = data.index(node.SerializeToString()) + node.ByteSize() + 3
    needed = data.index(proto.graph.SerializeToString()) + proto.graph.ByteSize()
    trace(written(tmp_path / "model", data[:end]))
    assert f"5 ops could be read, the last being {node.op_type} {node.name!r}" in trace.err
    assert f"so {needed - end:,} or more are missing" in trace.err


def test_a_truncated_tflite_file_counts_its_ops(samples, tmp_path, trace):
    data = (samples / "mobilenet.tflite").read_bytes()
    ops = len(traced(samples / "mobilenet.tflite")["ops"])
    assert trace(written(tmp_path / "model", data[:-200])).status == 2
    assert f"{ops} ops could be read" in trace.err
    assert 0 < int(re.search(r"so (\d+) or more", trace.err)[1]) <= 200


def test_a_truncated_executorch_program_says_how_much_is_missing(samples, tmp_path, trace):
    data = (samples.parent / "tests/fuzz/seeds/product.pte").read_bytes()
    assert trace(written(tmp_path / "model", data[: len(data) // 2])).status == 2
    assert re.search(r"is truncated: .* or more are missing", trace.err)


def test_a_truncated_ncnn_file_counts_its_layers(samples, tmp_path, trace):
    lines = (samples / "detector.ncnn.param").read_text().splitlines(keepends=True)
    assert trace(written(tmp_path / "model", "".join(lines[:5]))).status == 2
    kind, name = lines[4].split()[:2]
    assert f"3 ops could be read, the last being {kind} {name!r}" in trace.err
    in_last_line = "".join(lines[:-1]) + lines[-1][:9]
    assert "truncated?" in trace(written(tmp_path / "model", in_last_line)).err


@pytest.mark.parametrize("name", ["unet.pb", "mobilenet.xml", "unet_tfjs/model.json"])
def test_a_truncated_gzip_says_the_same_of_what_it_holds(name, samples, tmp_path, trace):
    data = (samples / name).read_bytes()
    packed = gzip.compress(data)
    assert trace(written(tmp_path / "model", packed[: len(packed) * 2 // 3])).status == 2
    size, ops = re.search(r"after ([\d,]+) unpacked bytes; ([1-9].*)", trace.err).groups()
    assert ops in trace(written(tmp_path / "model", data[: int(size.replace(",", ""))])).err


@pytest.mark.parametrize("end", [500, -100])
def test_a_truncated_zip_is_named(end, samples, tmp_path, trace):
    data = (samples / "decoder.pt2").read_bytes()
    assert trace(written(tmp_path / "model", data[:end])).status == 2
    assert "a truncated zip archive" in trace.err
