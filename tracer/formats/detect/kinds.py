"""Every kind of file that we recognise. A kind that has no reader has advice on what to give."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

# A file's kind comes from its content. Its name only shows that a bad file was meant as a model.
SURE_ENDINGS = (".mlmodel", ".onnx", ".ort", ".tflite", ".keras", ".pt2", ".pte")
MODEL_ENDINGS = (*SURE_ENDINGS, ".mlir", ".pb", ".pbtxt", ".meta", "model.json")
_SAVED_MODEL_PARTS = ("fingerprint.pb", "keras_metadata.pb")


def may_name_model(path: str) -> bool:
    name = path.removesuffix(".gz")
    is_part = name.endswith(_SAVED_MODEL_PARTS)
    return name.endswith((*MODEL_ENDINGS, ".xml", ".param")) and not is_part


class FileKind(NamedTuple):
    """A kind of file. `what` and `advice` complete the message "NAME is WHAT: ADVICE"."""

    what: str
    advice: str = ""
    reader: str | None = None  # a module of tracer.formats with read(source, choices)
    is_model: bool = False  # False for weights, logs and the other files that lie around models

    def refusal(self, name: str) -> str:
        return f"{name} is {self.what}: {self.advice}"

    def read(self, source: Source, choices: Choices) -> Model:
        if self.reader is None:
            raise InputError(self.refusal(source.name))
        model: Model = import_module(f"tracer.formats.{self.reader}").read(source, choices)
        return model


def _read_by(reader: str, what: str) -> FileKind:
    return FileKind(what, reader=reader, is_model=True)


def _unsupported(what: str, advice: str) -> FileKind:
    return FileKind(f"{what}, which trace does not read", advice, is_model=True)


ONNX = _read_by("onnx", "an ONNX model")
ORT = _read_by("ort", "an onnxruntime .ort model")
TENSORFLOW = _read_by("tensorflow", "a TensorFlow graph")
TFJS = _read_by("tfjs", "a TFJS graph model")
KERAS = _read_by("keras", "a Keras model")
KERAS_H5 = _read_by("keras", "a Keras .h5 model")
# Weights that may lie beside their JSON, or any other data.
HDF5 = FileKind("an HDF5 file", reader="keras")
TFLITE = _read_by("tflite", "a TFLite model")
OPENVINO = _read_by("openvino", "an OpenVINO model")
NCNN = _read_by("ncnn", "an ncnn model")
COREML = _read_by("coreml", "a Core ML model")
TORCH_EXPORT = _read_by("torch", "a torch.export .pt2 archive")
EXECUTORCH = _read_by("executorch", "an ExecuTorch .pte program")
MLIR = _read_by("stablehlo", "an MLIR module")
MLIR_IN_LOG = FileKind("a log that quotes MLIR", reader="stablehlo")

_TO_PT2 = (
    "export the model with torch.export.save(torch.export.export(model, inputs), 'model.pt2') "
    "or with torch.onnx.export, and trace that file"
)
_TO_ONNX = "export the model with torch.onnx.export and trace the .onnx file"
_TO_STABLEHLO = "print StableHLO instead, as jax.jit(f).lower(x).as_text() does"

ONNX_TEXT = _unsupported(
    "an ONNX model in text form", "write it as binary with onnx.save(model, 'model.onnx')"
)
MLIR_BYTECODE = _unsupported(
    "MLIR bytecode", "turn it into text with `stablehlo-translate --deserialize` or `stablehlo-opt`"
)
HLO_TEXT = _unsupported("XLA HLO text", _TO_STABLEHLO)
HLO_PROTO = _unsupported("an XLA HLO proto", _TO_STABLEHLO)
PICKLE = _unsupported("a pickle (such as a PyTorch checkpoint; loading one runs its code)", _TO_PT2)
TORCHSCRIPT = _unsupported(
    "a TorchScript archive",
    "it holds code. If you trust it, load it in Python and pass it with example inputs, "
    "as in tracer.trace((torch.jit.load(path), x))",
)
COREML_COMPILED = _unsupported(
    "a compiled Core ML model", "trace the .mlpackage or .mlmodel instead"
)
NCNN_BINARY = _unsupported("a binary ncnn .param.bin", "give the .param that ncnn2mem made it from")
TENSORRT = _unsupported("a TensorRT engine", "trace the .onnx file that it was built from")

_FROM_CAFFE = (
    "convert the .prototxt and the .caffemodel with caffe2ncnn or caffe2onnx, and trace that"
)
_FROM_PADDLE = "convert the model with paddle2onnx, and trace the .onnx file"
_FROM_NNEF = (
    "convert the model's folder with `python -m nnef_tools.convert --input-format nnef "
    "--output-format onnx`, and trace the .onnx file"
)

CAFFE = _unsupported("a Caffe network", _FROM_CAFFE)
CAFFE_MODEL = _unsupported("a Caffe model (.caffemodel)", _FROM_CAFFE)
PADDLE = _unsupported("a PaddlePaddle model", _FROM_PADDLE)
PADDLE_LITE = _unsupported(
    "a Paddle Lite model (.nb)", f"find what opt made it from, {_FROM_PADDLE}"
)
MNN = _unsupported(
    "an MNN model", "trace the ONNX, TensorFlow or TFLite file that MNNConvert was given"
)
NNEF = _unsupported("an NNEF graph", _FROM_NNEF)

_WEIGHTS_ONLY = "it holds weights and no graph; "
_AGAIN = "copy or download it again"

_LISTED = _WEIGHTS_ONLY + (
    "`trace summary` and `trace browse` list them, and a plain `trace diff` compares them with a "
    "model's. For anything else, "
)
SAFETENSORS = FileKind("a safetensors file", _LISTED + _TO_ONNX, "tensor_files.safetensors")
SAFETENSORS_INDEX = SAFETENSORS._replace(what="the index of safetensors shards")
GGUF = FileKind("a GGUF file", _LISTED + "export the original model to ONNX", "tensor_files.gguf")
TENSOR_FILES = (SAFETENSORS, SAFETENSORS_INDEX, GGUF)
NUMPY = FileKind("a NumPy .npy or .npz file", "it holds arrays and no graph; give the model's file")
CHECKPOINT = FileKind(
    "part of a TensorFlow checkpoint",
    _WEIGHTS_ONLY + "give the .meta file, the SavedModel's folder or a frozen .pb",
)
PADDLE_WEIGHTS = FileKind("a file of PaddlePaddle parameters", _WEIGHTS_ONLY + _FROM_PADDLE)
NNEF_TENSOR = FileKind("an NNEF tensor", _WEIGHTS_ONLY + _FROM_NNEF)
SAVED_MODEL_PART = FileKind("a SavedModel's metadata", "give the folder that holds saved_model.pb")
PACKAGE_MANIFEST = FileKind("the manifest of a Core ML package", "give the .mlpackage folder")
MANIFEST = FileKind(
    "a TFJS weights manifest", _WEIGHTS_ONLY + "give the model.json or .pb beside it"
)
LFS_POINTER = FileKind(
    "a Git LFS pointer and not the model itself", "run `git lfs pull`, or download the real file"
)
EMPTY = FileKind("empty", "the export or download that wrote it did not finish")
TRUNCATED = FileKind("truncated before its graph begins", _AGAIN)
TRUNCATED_ZIP = FileKind("a truncated zip archive", _AGAIN)
TRUNCATED_GZIP = FileKind("a truncated gzip file", _AGAIN)
HTML = FileKind(
    "an HTML page and not a model", "download the raw file instead of the page about it"
)
ZIP = FileKind("a zip archive within another", "unpack it and give the model inside")
PACKED = FileKind(
    "a tar, bzip2, xz, zstd, 7z or RAR archive", "unpack it and give the model inside"
)
GZIP = FileKind("gzipped twice", "unpack it and give the model inside")
APPLE_DOUBLE = FileKind("macOS's notes on another file", "give the file whose name lacks the `._`")
IMAGE = FileKind("an image and not a model", "give the model's file")
OTHER_JSON = FileKind(
    "JSON that holds no model, or is truncated before it",
    "a TFJS model.json has `modelTopology`, and Keras JSON has `class_name` and `config`",
)
OTHER_XML = FileKind("XML that holds no model", "an OpenVINO model's root element is <net>")

_READABLE = (
    "trace reads ONNX, TensorFlow, TFJS (and Keras), TFLite, OpenVINO, StableHLO, Core ML, "
    "torch.export, ExecuTorch and ncnn, and lists safetensors and GGUF"
)

OTHER_TEXT = FileKind("text in no known model format", _READABLE)
OTHER_BINARY = FileKind(
    "in no known model format",
    "if it holds weights (a .bin, a shard, external data), give the .xml, model.json, .onnx or "
    f"SavedModel folder that they belong to. {_READABLE}",
)
