"""What both fuzzers share: the files to start from, and the promise that a file must not break."""

import gzip
import io
import zipfile
from pathlib import Path

import tracer
from tracer.engine.naming import all_values
from tracer.formats.coreml.schema import SCHEMA as COREML
from tracer.formats.detect import find_models, model_in, read
from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError
from tracer.wire.protobuf import SKIM_ABOVE, WireError
from tracer.wire.protobuf_skim import DELIMITED, varint_bytes
from tracer.wire.textproto import TextDocument

SAMPLES = Path(__file__).parents[2] / "samples"
SEEDS = Path(__file__).parent / "seeds"  # small files with the syntax that the samples lack

# A model, and a file beside it that has a syntax of its own.
NEIGHBOURS = {
    "mobilenet_saved_model/saved_model.pb": "variables/variables.index",
    "detector.ncnn.param": "detector.ncnn.bin",
    "upscaler.mlpackage/Data/com.apple.CoreML/model.mlmodel": "weights/weight.bin",
}
# Weights that are long enough for the readers of text to step over them.
LONG_MLIR = f"""func.func @main() {{
  %0 = stablehlo.constant dense<"0x{"00" * 1100}"> : tensor<275xf32>
  %1 = stablehlo.constant dense<{[10_000] * 300}> : tensor<300xi32>
  return }}"""
LONG_PBTXT = "".join(
    f'node {{ name: "w{size}" op: "Const" attr {{ key: "value" value {{ tensor {{ '
    f"dtype: DT_INT32 tensor_shape {{ dim {{ size: {size} }} }} {elements} }} }} }} }}\n"
    for size, elements in {
        70: 'tensor_content: "' + "\\000" * 280 + '"',
        100: "int_val: 12\n" * 100,
        150: f"int_val: {[100_000] * 150}",
    }.items()
)
TINY_MLIR = "module {\n  func.func @main(%a: tensor<1x1x1x1x1x1x1x1xf32>) {\n    return\n  }\n}\n"
LOG = "".join(
    [
        *[f"[INFO] 10:20:30 \x1b[1m{line}\x1b[0m\n" for line in TINY_MLIR.splitlines()],
        *[f"{number} | {line}\n" for number, line in enumerate(TINY_MLIR.splitlines(), 1)],
        *[f"│ {word:<28} │\n" for word in TINY_MLIR.split()],
        repr(TINY_MLIR),
    ]
)


def zipped(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def cases():
    """By name: the bytes to damage, and a function that traces the model with them in place."""
    found = {}
    for model in map(Path, find_models(str(SAMPLES)) + find_models(str(SEEDS))):
        file = Path(model_in(str(model))) if model.is_dir() else model
        found[f"{file.parent.name}/{file.name}"] = file.read_bytes(), _as_file(file)
    for file in (SAMPLES / "decoder.safetensors", SAMPLES / "decoder.gguf", SEEDS / "blocks.gguf"):
        found[file.name] = file.read_bytes(), _as_file(file)
    for model, name in NEIGHBOURS.items():
        found[name] = _as_neighbour(SAMPLES / model, name)
    keras = {"metadata.json": "{}", "config.json": (SEEDS / "keras3.json").read_bytes()}
    folder = {path.name: path.read_bytes() for path in sorted(SAMPLES.glob("detector.ncnn.*"))}
    for name, data in {
        "long MLIR": LONG_MLIR.encode(),
        "long pbtxt": LONG_PBTXT.encode(),
        "log": LOG.encode(),
        "UTF-16": f"```\r\n{TINY_MLIR}```".encode("utf-16"),
        "gzip": gzip.compress(TINY_MLIR.encode(), mtime=0),
        "zip": zipped(folder),
        "keras": zipped(keras, zipfile.ZIP_DEFLATED),
    }.items():
        found[name] = data, _as_file(SAMPLES / "model")
    found["pt2 program"] = _as_member(SAMPLES / "decoder.pt2", "decoder/models/model.json")
    found["pt2 weights"] = _as_member(
        SAMPLES / "decoder.pt2", "decoder/data/weights/model_weights_config.json"
    )
    found["skimmed ONNX"] = (SAMPLES / "attention.onnx").read_bytes(), _as_large_file
    found["skimmed GraphDef"] = (SAMPLES / "unet.pb").read_bytes(), _as_large_file
    found["Core ML text"] = (SEEDS / "network.coreml").read_bytes(), _as_coreml
    return found


def _as_file(path):
    return lambda data: exercise(Source(data, str(path)))


def _as_member(path, name):
    """Damage to the archive itself would stop at its checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {one: archive.read(one) for one in archive.namelist()}
    return members[name], lambda data: exercise(Source(zipped({**members, name: data})))


def _as_neighbour(model, name):
    def run(data):
        def neighbour(wanted):
            file = model.parent / wanted
            return data if wanted == name else file.read_bytes() if file.is_file() else None

        return exercise(Source(model.read_bytes(), str(model), neighbour))

    return (model.parent / name).read_bytes(), run


def _as_large_file(data):
    """Adds a field 3, which neither reader needs, of the size from which a file is skimmed."""
    header = varint_bytes(3 << 3 | DELIMITED) + varint_bytes(SKIM_ABOVE)
    return exercise(Source(data + header + bytes(SKIM_ABOVE)))


def _as_coreml(text):
    """Damage to the text leaves the lengths of nested messages right."""
    try:
        model = TextDocument(COREML, text).parse("Model")
    except WireError:
        return False
    return exercise(Source(model.SerializeToString()))


def exercise(source):
    """Reads, traces and prints a model. True if it was read; any error but InputError is a bug."""
    try:
        model = read(source, Choices(takes_tensors=True))
        result = tracer.trace(model)
        str(result), result.to_json()
        for value in all_values(model):  # a trace decodes few of the weights
            if value.constant and max((value.constant.size, *value.constant.shape)) < 100_000:
                value.constant.read()
    except InputError:
        return False
    return True
