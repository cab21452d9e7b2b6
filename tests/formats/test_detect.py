import gzip
import io
import pickle
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tracer.formats.detect import find_models, kinds, load
from tracer.formats.detect.identify import identify
from tracer.formats.source import LFS_POINTER, Choices, Source
from tracer.ir.errors import InputError

SAMPLES = {
    "attention.onnx": kinds.ONNX,
    "broken_head.onnx": kinds.ONNX,
    "mobilenet.tflite": kinds.TFLITE,
    "mobilenet.xml": kinds.OPENVINO,
    "patches.mlir": kinds.MLIR,
    "unet.pb": kinds.TENSORFLOW,
    "mobilenet_saved_model/saved_model.pb": kinds.TENSORFLOW,
    "sentiment_tfjs/model.json": kinds.KERAS,
    "unet_tfjs/model.json": kinds.TFJS,
}
TEXT_SAMPLES = [name for name in SAMPLES if name.endswith((".xml", ".mlir", ".json"))]
POINTER = LFS_POINTER + b"v1\noid sha256:00\nsize 5\n"


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return buffer.getvalue()


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return buffer.getvalue()


def message(*fields):
    """A protobuf message of (number, bytes) fields, each under 128 bytes."""
    tags = {100: b"\xa2\x06"}
    return b"".join(tags.get(n, bytes([n % 16 * 8 + 2])) + bytes([len(v)]) + v for n, v in fields)


def mnn():
    import flatbuffers

    builder = flatbuffers.Builder()

    def vector(item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    builder.StartObject(6)
    builder.PrependInt32Slot(5, 34, 0)
    ops, names = vector(builder.EndObject()), vector(builder.CreateString("input"))
    builder.StartObject(9)
    builder.PrependUOffsetTRelativeSlot(3, ops, 0)
    builder.PrependUOffsetTRelativeSlot(7, names, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


def kind_of(data):
    return identify(Source(data))[0]


def op_types(path):
    return [node.op for node in load(str(path), Choices()).graph.nodes]


@pytest.mark.parametrize("name", SAMPLES)
def test_content_decides_even_when_truncated(samples, name):
    data = (samples / name).read_bytes()
    assert kind_of(data) == SAMPLES[name]
    for end in range(len(data) // 4, len(data), 97):
        assert kind_of(data[:end]) == SAMPLES[name], end


@pytest.mark.parametrize("name", SAMPLES)
def test_a_gzipped_model_with_a_misleading_name_reads_the_same(samples, tmp_path, name):
    (tmp_path / "model.txt").write_bytes(gzip.compress((samples / name).read_bytes()))
    assert op_types(tmp_path / "model.txt") == op_types(samples / name)


@pytest.mark.parametrize("name", TEXT_SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_saved_on_windows_reads_the_same(samples, tmp_path, name, encoding):
    text = (samples / name).read_text().replace("\n", "\r\n")
    (tmp_path / "model").write_bytes(text.encode(encoding))
    assert op_types(tmp_path / "model") == op_types(samples / name)


@pytest.mark.parametrize("name", TEXT_SAMPLES)
def test_text_pasted_with_its_markdown_fence_reads_the_same(samples, tmp_path, name):
    (tmp_path / "model").write_text(f"```json\n{(samples / name).read_text()}\n```\n")
    assert op_types(tmp_path / "model") == op_types(samples / name)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b'# a comment\nnode {\n  name: "x"', kinds.TENSORFLOW),
        (b"saved_model_schema_version: 1\nmeta_graphs {", kinds.TENSORFLOW),
        (b'<?xml version="1.0"?>\n<!-- licence -->\n<net version="10">', kinds.OPENVINO),
        (b"// RUN: opt\nfunc.func @main() {", kinds.MLIR),
        (b"\x1b[31merror\x1b[0m\n| func.func @main() {", kinds.MLIR_IN_LOG),
        (zipped("metadata.json", "config.json", "model.weights.h5"), kinds.KERAS),
    ],
)
def test_other_readable_forms(data, kind):
    assert kind_of(data) == kind


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (POINTER, "git lfs pull"),
        (b"\n<!DOCTYPE html><html>func.func @main", "HTML page"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5 file is truncated"),
        (b'\x10\0\0\0\0\0\0\0{"w":{"dtype":"F32"}}', "safetensors"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (message((1, b""), (100, message((1, b"data"), (2, b"Input")))), "caffe2ncnn"),
        (message((1, b"LeNet"), (2, message((3, b"data"), (4, b"mnist")))), "caffemodel"),
        (message((1, b"\x08\0\x10" + b"\xff" * 9 + b"\x01")), "PaddlePaddle model.*paddle2onnx"),
        (b'{"base_code":{"magic":"pir","version":1},"program":{}}', "PaddlePaddle model"),
        (bytes(16) + b"\4\0\0\0\x08\x05\x10\x01" + bytes(4), "PaddlePaddle parameters"),
        (b"\2\0" + b"v2.12".ljust(16, b"\0") + b"\x80\x01" + bytes(200), "Paddle Lite"),
        (mnn(), "MNNConvert"),
        (b"version 1.0;\n\ngraph G( x ) -> ( y )\n{", "NNEF graph.*nnef_tools"),
        (b"N\xef\x01\0" + bytes(124), "NNEF tensor"),
        (b"ML\xefR\x0dStableHLO", "MLIR bytecode"),
        (b"\xdd\x85\x76\x00\x02\0\0\0", "ncnn"),
        (b"program(1.0)\n{\n func main<ios17>() {}\n}", "compiled Core ML"),
        (b"\x08\x08\x12\x07pyt", "truncated"),
        (b'#loc = loc(unknown)\n#loc1 = loc("ne', "truncated"),
        (b"\x08\x03", "a SavedModel's metadata"),
        (pickle.dumps({"weight": [1.0]}, 4), "pickle"),
        (zipped("m/data.pkl"), "torch.export.save"),
        (zipped("m/data.pkl", "m/constants.pkl"), "TorchScript.*torch.jit.load"),
        (zipped("notes.txt"), "no model in it"),
        (zipped("config.json")[:40], "truncated"),
        (tarred(), "unpack"),
        (gzip.compress(bytes(1000))[:20], "truncated"),
        (b'[{"paths": ["a.bin"], "weights": []}]', "manifest"),
        (b'{"hidden_size": 768}', "JSON that holds no model"),
        (b"<svg></svg>", "XML that holds no model"),
        (b"Dear all,\n", "no known model format"),
        (b"404: Not Found", "it begins '404: Not Found'"),
        (b'{"error": "Invalid password."}', "Invalid password"),
        (b'<?xml version="1.0"?>\n<Error>\n<Code>AccessDenied</Code></Error>', "AccessDenied"),
        (b"<script>location = 'login'</script>", "HTML page"),
        (gzip.compress(gzip.compress(b"model")), "gzipped twice"),
        (pickle.dumps({"weight": [1.0]}, 2), "pickle"),
        (zipped(), "no model in it"),
        (zipped("x.npy", "y.npy"), "NumPy"),
        (bytes(5000), "did not finish"),
        (random.Random(0).randbytes(4000), "copied as text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, data, words):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(InputError) as raised:
        load(str(tmp_path / "model.onnx"), Choices())
    raised.value.args = (str(raised.value).replace(str(tmp_path), ""),)
    assert raised.match(words)


@pytest.mark.parametrize(
    ("weights", "model"),
    [
        ("mobilenet.bin", "mobilenet.xml"),
        ("detector.ncnn.bin", "detector.ncnn.param"),
        ("unet_tfjs/group1-shard1of1.bin", "unet_tfjs/model.json"),
        (
            "mobilenet_saved_model/variables/variables.data-00000-of-00001",
            "mobilenet_saved_model/saved_model.pb",
        ),
    ],
)
def test_lone_weights_point_to_their_model(samples, tmp_path, weights, model):
    with pytest.raises(InputError) as raised:
        load(str(samples / weights), Choices())
    assert str(raised.value).endswith(f"no graph; give {samples / model}")
    with pytest.raises(InputError, match="no graph; give the"):
        load(shutil.copy(samples / weights, tmp_path), Choices())


def test_an_hlo_proto_is_named_alone_and_as_xla_dumps_it():
    import jax

    lowered = jax.jit(lambda x: x + 1).lower(1.0)
    module = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    size = bytes([len(module) & 0x7F | 0x80, len(module) >> 7])
    assert kind_of(module) == kind_of(b"\x0a" + size + module) == kinds.HLO_PROTO


def test_a_cut_archive_is_not_taken_for_one_inside_it():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inputs.pt", zipped("m/data.pkl"))
        archive.writestr("program.json", " " * 500)
    assert kind_of(buffer.getvalue()[:-300]) == kinds.TRUNCATED_ZIP


def test_noise_is_never_taken_for_a_model():
    generator = random.Random(0)
    assert not [1 for _ in range(20_000) if kind_of(generator.randbytes(2000)).is_model]


def test_a_gzip_bomb_is_refused():
    with pytest.raises(InputError, match="unpack it first"):
        kind_of(gzip.compress(bytes(1 << 20)) * 80)


def test_a_folder_is_searched_for_models_and_not_for_their_parts(samples):
    found = {Path(path).relative_to(samples).as_posix() for path in find_models(str(samples))}
    assert found >= {name.removesuffix("/saved_model.pb") for name in SAMPLES}
    assert not [name for name in found if name.endswith((".bin", ".py", ".index", "print.pb"))]


def test_a_model_that_failed_to_arrive_is_found_but_not_its_weights(tmp_path):
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / name).write_bytes(POINTER)
    assert find_models(str(tmp_path)) == [str(tmp_path / "model.onnx")]


@pytest.mark.parametrize(
    ("folder", "format"), [("mobilenet_saved_model", "tensorflow"), ("unet_tfjs", "tfjs")]
)
def test_a_folder_stands_for_its_model(samples, folder, format):
    model = load(str(samples / folder), Choices())
    assert (model.format, model.name) == (format, str(samples / folder))
    assert not model.missing_files


def test_a_damaged_file_is_named_only_if_its_folder_has_nothing_better(samples, tmp_path):
    (tmp_path / "model.onnx").write_text("Entry not found")
    with pytest.raises(InputError, match="Entry not found"):
        load(str(tmp_path), Choices())
    shutil.copy(samples / "unet.pb", tmp_path)
    assert load(str(tmp_path), Choices()).format == "tensorflow"


def test_a_folder_with_no_model_or_several(samples, tmp_path):
    with pytest.raises(InputError, match="no model in it"):
        load(str(tmp_path), Choices())
    with pytest.raises(InputError, match="TensorFlow checkpoint"):
        load(str(samples / "mobilenet_saved_model" / "variables"), Choices())
    for name in ("unet.pb", "attention.onnx"):
        shutil.copy(samples / name, tmp_path)
    with pytest.raises(InputError, match=r"(?s)2 models.*attention\.onnx.*unet\.pb"):
        load(str(tmp_path), Choices())


def test_standard_input_is_read_with_only_its_own_reader(samples):
    script = (
        "import sys; from tracer.formats import detect, source;"
        "print(detect.load('-', source.Choices()).format, *sys.modules)"
    )
    data = (samples / "mobilenet.tflite").read_bytes()
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    format, *modules = done.stdout.decode().split()
    assert format == "tflite"
    assert not {"tracer.formats.onnx", "tracer.formats.keras", "zipfile"} & set(modules)


def test_a_long_first_name_does_not_make_onnx_text():
    from onnx import helper

    node = helper.make_node("Relu", ["x" * 9000], ["y"])
    model = helper.make_model(helper.make_graph([node], "g", [], []))
    assert identify(Source(model.SerializeToString()))[0].reader == "onnx"
