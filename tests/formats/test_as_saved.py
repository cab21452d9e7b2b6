"""A file gives the same result however it was saved, packed or named."""

import gzip
import json
import re
import shutil
import zipfile

import onnx
import pytest

import tracer
from tests.models import found, shapes, traced
from tracer.formats.detect.encodings import plain_text
from tracer.wire.paging import WINDOW

PBTXT = "../tests/fuzz/seeds/functions.pbtxt"
XML, MLIR = "mobilenet.xml", "patches.mlir"
GRAPH, LAYERS = "unet_tfjs/model.json", "sentiment_tfjs/model.json"


def with_keys(change):
    def rewrite(text):
        return re.sub(r'"(\w+)"(?=\s*:)', lambda key: f'"{change(key[1])}"', text)

    return rewrite


def snake_case(key):
    return re.sub("(?<=[a-z])[A-Z]", lambda letter: "_" + letter[0].lower(), key)


def camel_case(key):
    return re.sub("(?<=[a-z])_([a-z])", lambda letter: letter[1].upper(), key)


def with_numbered_enums(text):
    return re.sub('"?DT_INT32"?', "3", re.sub('"?DT_FLOAT"?', "1", text))


def with_margin(margin, end=""):
    return lambda text: "".join(f"{margin}{line}{end}\n" for line in text.splitlines())


def with_numbers(margin):
    return lambda text: "".join(margin.format(*line) for line in enumerate(text.split("\n"), 7))


ANY_TEXT = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "fence": lambda text: f"```text\n{text}\n```\nAny idea why?\n",
    "colours": with_margin("\x1b[0;32m", "\x1b[0m"),
    "grep's colours": with_margin("\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"),
    "two marks": lambda text: ("\ufeff" + text).encode("utf-16"),
    "no-break spaces": lambda text: re.sub(r"(?m)^ +", lambda one: "\xa0" * len(one[0]), text),
    "indented": with_margin("    "),
    "blank lines": lambda text: f"\n\n{text}\n\n",
}
JSON = {
    "minified": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "sorted": lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True),
    "snake_case": with_keys(snake_case),
}
CASES = [
    *[(name, *way) for name in (XML, MLIR, GRAPH, LAYERS, PBTXT) for way in ANY_TEXT.items()],
    *[(name, *way) for name in (GRAPH, LAYERS) for way in JSON.items()],
    (LAYERS, "camelCase", with_keys(camel_case)),
    (GRAPH, "enums as numbers", with_numbered_enums),
    (PBTXT, "enums as numbers", with_numbered_enums),
    (XML, "minified", lambda text: re.sub(r">\s+<", "><", text)),
    (XML, "re-indented", lambda text: re.sub(r"<dim>(.*?)<", "<dim>\n  \\1\n<", text)),
    (MLIR, "timestamps", with_margin("2024-05-01T10:20:30.1234567Z ")),
    (MLIR, "docker build", with_margin("#12 0.345 ")),
    (MLIR, "logging", with_numbers("2024-05-01 10:20:30,{:03} - export - INFO - {}\n")),
    (MLIR, "syslog", with_numbers("May  1 10:20:{:02} host app[12]: {}\n")),
    (MLIR, "docker compose", with_margin("web-1  | ")),
    (MLIR, "a notebook's log", with_numbers("12.3s {:>3} {}\n")),
    (MLIR, "listing", with_numbers("{:>3} | {}\n")),
    (MLIR, "cat -n", with_numbers("{:>6}\t{}\n")),
    (MLIR, "grep -n", with_numbers("{}:{}\n")),
    (MLIR, "grep -Hn", with_numbers("dump/step-2.mlir:{}:{}\n")),
    (MLIR, "numbered in a log", with_numbers("10:20:30 {} │ {}\n")),
    (MLIR, "in a report", lambda text: f"It fails:\n\n```mlir\n{text}```\nand\n```\nboom\n```\n"),
]


@pytest.mark.parametrize(
    ("name", "change"), [pytest.param(name, f, id=f"{name} {way}") for name, way, f in CASES]
)
def test_a_text_saved_another_way(name, change, samples, tmp_path):
    clean, folder = samples / name, tmp_path / "modèle 模型"
    folder.mkdir()
    for weights in clean.parent.glob("*.bin"):
        shutil.copy(weights, folder)
    data = change(clean.read_text())
    (folder / clean.stem).write_bytes(data if isinstance(data, bytes) else data.encode())
    assert traced(folder / clean.stem) == traced(clean)


def test_a_line_end_that_falls_between_two_windows():
    text = b"a\r\n".ljust(WINDOW - 1) + b"\r\nb\r"
    assert plain_text(text, None, "")[:] == text.replace(b"\r\n", b"\n")[:-1] + b"\n"


@pytest.mark.parametrize("prefix", ["", "export/1/", "export\\"])
@pytest.mark.parametrize(
    "name", ["mobilenet_saved_model", "unet_tfjs", "sentiment_tfjs", "upscaler.mlpackage"]
)
def test_a_zipped_folder(name, prefix, samples, tmp_path):
    with zipfile.ZipFile(tmp_path / "download", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.md", "# A model")
        for path in (samples / name).rglob("*"):
            archive.write(path, prefix + path.relative_to(samples / name).as_posix())
            archive.writestr(f"__MACOSX/._{path.name}", b"\0\5\x16\7")
    assert traced(tmp_path / "download") == traced(samples / name)
    assert not tracer.load(tmp_path / "download").missing_files


def test_names_that_are_not_ascii(samples, tmp_path, trace):
    for name, old in (GRAPH, "image"), (XML, "mobilenet/pool"), (PBTXT, "halves"):
        text = (samples / name).read_text().replace(old, "entrée_画像")
        for encoding in "utf-8", "utf-16":
            (tmp_path / "model").write_text(text, encoding)
            assert "entrée_画像" in trace(tmp_path / "model", "--all").out


def test_a_zip_of_one_model_or_of_several(samples, tmp_path):
    def add(*names):
        with zipfile.ZipFile(tmp_path / "models.zip", "a") as archive:
            for name in names:
                archive.write(samples / name, name)
        return tmp_path / "models.zip"

    assert traced(add(XML, "mobilenet.bin")) == traced(samples / XML)
    with pytest.raises(tracer.InputError, match=r"(?s)2 models.*mobilenet\.xml.*unet\.pb"):
        traced(add("unet.pb"))


@pytest.mark.parametrize(
    "others",
    [
        {"config.json": "{}", "metadata.json": "{}"},
        {"sample.npy": b"\x93NUMPY"},
        {"test/data.pkl": b"\x80\x04\x95"},
        {"source.h5": b"\x89HDF\r\n\x1a\n"},
    ],
    ids=lambda others: next(iter(others)),
)
@pytest.mark.parametrize(("ending", "packed"), [("", bytes), (".gz", gzip.compress)])
def test_a_zip_with_other_files_beside_its_model(others, ending, packed, samples, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr(f"unet.pb{ending}", packed((samples / "unet.pb").read_bytes()))
        for name, data in others.items():
            archive.writestr(name, data)
    assert traced(tmp_path / "model.zip") == traced(tmp_path) == traced(samples / "unet.pb")


@pytest.mark.parametrize(
    ("ending", "change", "words"),
    [
        ("", gzip.compress, "gzipped"),
        (".gz", gzip.compress, "gzipped"),
        ("", lambda data: b"<!DOCTYPE html>" + data, "an HTML page"),
    ],
)
@pytest.mark.parametrize(
    ("name", "weights"), [(XML, "mobilenet.bin"), (GRAPH, "unet_tfjs/group1-shard1of1.bin")]
)
def test_what_lies_in_the_place_of_weights(name, weights, ending, change, words, samples, tmp_path):
    (tmp_path / "unet_tfjs").mkdir()
    shutil.copy(samples / name, tmp_path / name)
    (tmp_path / (weights + ending)).write_bytes(change((samples / weights).read_bytes()))
    assert words in found(traced(tmp_path / name), "missing-weights")[0]["message"]


def test_weights_are_found_beside_a_model_that_was_saved_as_txt(samples, tmp_path):
    shutil.copy(samples / XML, tmp_path / f"{XML}.txt")
    shutil.copy(samples / "mobilenet.bin", tmp_path)
    assert traced(tmp_path / f"{XML}.txt") == traced(samples / XML)


@pytest.mark.parametrize("name", ["attention.onnx", "unet.pb", "mobilenet.tflite", GRAPH])
def test_a_download_that_was_given_its_size_and_not_its_bytes(name, samples, tmp_path):
    data = (samples / name).read_bytes()
    (tmp_path / "model").write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(tracer.InputError, match="ends in zeros"):
        traced(tmp_path / "model")


@pytest.mark.parametrize(
    "words",
    [
        "x=1x3x8x8 m:0=1x5",
        "x=[1,_3,_8,_8] m:0=(1,_5)",
        "x:1x3x8x8,'m:0':1x5",
        "x:[1,3,8,8] m:0:[1,5]",
        "x:[1,_3,_8,_8]_m:0:[1,5]",
    ],
)
def test_input_shapes_as_other_tools_spell_them(words, model, trace):
    path = model('g (float[] x, float[] "m:0") => (float[] a) { a = Abs(x) b = Abs("m:0") }')
    flags = [f"--input={word.replace('_', ' ')}" for word in words.split()]
    assert shapes(trace.json(path, *flags)) == {"a": [1, 3, 8, 8], "b": [1, 5]}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("Nx3xHxW", ["N", 3, "H", "W"]),
        ("batchx8x8", ["batch", 8, 8]),
        ("max_context", ["max_context"]),
        ("x1", ["x1"]),
        ("-1,5", ["N", 5]),
        ("-1x5", ["N", 5]),
    ],
)
def test_symbols_between_crosses(text, shape, model, trace):
    path = model("g (float[] x) => (float[] a) { a = Abs(x) }")
    assert shapes(trace.json(path, "--input", text)) == {"a": shape}


@pytest.fixture
def external(samples, tmp_path):
    """Writes folder/model.onnx with its weights at `location`, and the weights to secret/data."""

    def write(folder, location):
        for made in (tmp_path / "secret", tmp_path / folder):
            made.mkdir(parents=True, exist_ok=True)
        proto = onnx.load(samples / "attention.onnx")
        onnx.save(
            proto, tmp_path / "secret/model.onnx", save_as_external_data=True, location="data"
        )
        for entry in (e for tensor in proto.graph.initializer for e in tensor.external_data):
            entry.value = location if entry.key == "location" else entry.value
        (tmp_path / folder / "model.onnx").write_bytes(proto.SerializeToString())
        return tmp_path / folder / "model.onnx"

    return write


@pytest.mark.parametrize(
    "location", ["../secret/data", "..\\secret\\data", "{}/secret/data", "link", "linked/data"]
)
def test_a_path_never_leads_outside_the_folder(location, external, tmp_path):
    path = external("model", location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "secret/data")
    (path.parent / "linked").symlink_to(tmp_path / "secret")
    assert tracer.load(path).missing_files
    assert "outside" in found(traced(path), "missing-weights")[0]["message"]


@pytest.mark.parametrize("model_is_linked", [True, False])
def test_the_links_of_a_hugging_face_cache_work(model_is_linked, external, tmp_path):
    path, blobs = (
        external("models--a--b/snapshots/1f/onnx", "data"),
        tmp_path / "models--a--b/blobs",
    )
    blobs.mkdir()
    (tmp_path / "secret/data").rename(blobs / "aa")
    (path.parent / "data").symlink_to("../../../blobs/aa")
    if model_is_linked:
        path.rename(blobs / "bb")
        path.symlink_to("../../../blobs/bb")
    model = tracer.load(path)
    assert (model.weight_files, model.missing_files) == (["data"], [])
    assert traced(blobs.parent) == traced(path)


def test_an_external_entity_is_not_fetched(samples, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    doctype = f'<!DOCTYPE net [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    text = (samples / XML).read_text().replace("<net ", doctype + "<net ")
    (tmp_path / "model.xml").write_text(text.replace("<layers>", "<layers>&e;"))
    with pytest.raises(tracer.InputError, match="declares the entity 'e'"):
        tracer.load(tmp_path / "model.xml")
