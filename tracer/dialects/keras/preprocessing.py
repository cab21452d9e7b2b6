"""Layers that prepare images, numbers, categories, text and sound."""

from __future__ import annotations

from typing import Any

from tracer import dims
from tracer.dialects.keras.calls import arguments, floating, foreign, inputs_of, listed, setting
from tracer.dialects.keras.lookup import looked_up
from tracer.dialects.keras.promotion import tensor
from tracer.dialects.keras.reshaping import RESIZE_MODES
from tracer.dialects.keras.table import dialect
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim, Kind
from tracer.facts.fact import Shape
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.resize import Resize
from tracer.meanings.window import Window
from tracer.steps.record import Ref

_RANDOM = (
    "Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip GaussianBlur "
    "Grayscale Hue Invert Perspective Posterization Rotation Saturation Sharpness Shear "
    "Translation Zoom"
)
_ADJUSTMENTS = (
    "AugMix AutoContrast ContrastLimitedAdaptiveHistogramEqualization CutMix Equalization MixUp "
    "Mosaic RandAugment Solarization"
)


def _image(op: Lowering) -> Ref:
    if isinstance(arguments(op, "data")[0], dict):  # images with their labels and boxes
        foreign(op)
    return floating(op)


def _made(op: Lowering, shape: Shape, dtype: str | None, *operands: Ref) -> list[Ref]:
    signature = f"{';'.join('*' * len(operands))} -> *result"
    return op.shaped(op.node.op, signature, *operands, dtypes=[dtype], sizes={"result": shape})


@dialect.op(*[f"Random{name}" for name in _RANDOM.split()], *_ADJUSTMENTS.split())
def adjustment(op: Lowering) -> list[Ref]:
    return op.shaped(op.node.op, "... -> ...", _image(op), random=True)


@dialect.op("RandomHeight", "RandomWidth")
def random_size(op: Lowering) -> list[Ref]:
    """Keras 2 stretches the image unless it is told that it is not training."""
    data = _image(op)
    if arguments(op, "inputs", "training")[1] is False:
        return [data]
    result = "height?, W" if op.node.op == "RandomHeight" else "H, width?"
    return op.shaped(op.node.op, f"..., H, W, C -> ..., {result}, C", data, random=True)


def image_axes(data_format: str | None) -> tuple[int, int]:
    """Counted from the end, since the batch axis may be left out."""
    return (-2, -1) if data_format == "channels_first" else (-3, -2)


def resized(op: Lowering, data: Ref, size: Ref, method: str, data_format: Any, **more: Any) -> Ref:
    options = tuple((name, value) for name, value in more.items() if value)
    options += (("exclude_outside", 1),) * bool(more.get("antialias"))
    resize = Resize(image_axes(data_format), RESIZE_MODES.get(method, method), options=options)
    if method == "nearest":
        resize.nearest = "round_prefer_ceil"
    return op.emit(resize, data, size)


@dialect.op("Resizing", "CenterCrop", "RandomCrop")
def to_size(op: Lowering) -> Ref:
    """A crop that does not fit is resized, so the result has the stated size in every case."""
    size = op.literal([setting(op, "height"), setting(op, "width")])
    method = op.attr("interpolation", "bilinear") if op.node.op == "Resizing" else op.node.op
    names = ("antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "fill_value")
    op.ignore("fill_mode")
    options = {name: op.attr(name, None) for name in names}
    return resized(op, _image(op), size, method, op.attr("data_format", None), **options)


@dialect.op("Rescaling")
def rescaling(op: Lowering) -> Ref:
    data = floating(op)
    for function, value in (("mul", setting(op, "scale")), ("add", op.attr("offset", 0.0))):
        if isinstance(value, dict):  # a serialised array
            value = value["config"]["value"]
        factor = tensor(op, value, data.fact.dtype)
        shape = op.shape(data) if op.rank(factor) == 1 else ()
        if len(shape) > 2 and shape[1] == factor.fact.size != shape[-1]:
            # The machine's image_data_format, which the file does not state, picks the axis.
            return op.shaped("rescaling", "... -> ...", data)[0]
        data = op.emit(Pointwise(function), data, factor)
    return data


@dialect.op("Normalization")
def normalization(op: Lowering) -> list[Ref]:
    data, axis = floating(op), setting(op, "axis")
    stored = op.attr("weights", {})
    mean = op.input(stored["mean"]) if "mean" in stored else None
    if mean and listed(axis) == [-1] and op.rank(mean) == 1:
        op.scope.broadcast([op.shape(data), op.shape(mean)])
    return op.shaped("normalization", "... -> ...", data)


def _encoded(op: Lowering, data: Ref, depth: Dim, dtype: str, shape: Shape) -> list[Ref]:
    """Integer categories of `shape`, in the layer's output mode. `dtype` is for the encodings."""
    mode = op.attr("output_mode", "int")
    if mode == "int":
        return _made(op, shape, "int64", data)
    if mode != "one_hot":
        return _made(op, (*shape[:-1], depth), dtype, data)
    # A last axis of 1 is replaced, and any other is kept, so a free one leaves the rank open.
    is_replaced = len(shape) > 1 and shape[-1] == 1
    if len(shape) > 1 and not is_replaced and not dims.never_one(shape[-1]):
        return [op.vague(data, dtype, None)]
    return _made(op, (*shape[: len(shape) - is_replaced], depth), dtype, data)


@dialect.op("CategoryEncoding")
def category_encoding(op: Lowering) -> list[Ref]:
    data = inputs_of(op)[0]
    return _encoded(op, data, setting(op, "num_tokens"), "float32", op.shape(data))


@dialect.op("Hashing", "HashedCrossing")
def hashing(op: Lowering) -> list[Ref]:
    data, *others = inputs_of(op)
    shape = op.shape(data)
    for other in others:
        shape = op.scope.same_shape(shape, op.shape(other))
    return _encoded(op, data, setting(op, "num_bins"), "float32", shape)


@dialect.op("Discretization")
def discretization(op: Lowering) -> list[Ref]:
    data, boundaries = inputs_of(op)[0], setting(op, "bin_boundaries")
    depth = len(boundaries) + 1 if isinstance(boundaries, list) else _unstated(op)
    if op.attr("output_mode", "int") == "int" and op.node.version >= 3:
        return _made(op, op.shape(data), "int32", data)
    return _encoded(op, data, depth, "float32", op.shape(data))


def _unstated(op: Lowering) -> Dim:
    return op.scope.unknown(op.scope.cause(Kind.UNSTATED, "the size of its vocabulary"), 1)


def _vocabulary_size(op: Lowering) -> Dim:
    is_padded = op.attr("pad_to_max_tokens", False)
    size = op.attr("max_tokens" if is_padded else "vocabulary_size", None)
    return size if isinstance(size, int) and size > 0 else _unstated(op)


@dialect.op("IntegerLookup", "StringLookup")
def lookup(op: Lowering) -> list[Ref]:
    data = inputs_of(op)[0]
    if found := looked_up(op, data):
        return [found]
    if op.attr("invert", False):
        return _made(op, op.shape(data), "string" if "String" in op.node.op else "int64", data)
    return _encoded(op, data, _vocabulary_size(op), _lookup_dtype(op), op.shape(data))


def _lookup_dtype(op: Lowering) -> str:
    return "int64" if op.node.version >= 3 and op.attr("output_mode") != "tf_idf" else "float32"


@dialect.op("TextVectorization")
def text_vectorization(op: Lowering) -> list[Ref]:
    data = inputs_of(op)[0]
    shape, length = op.shape(data), op.attr("output_sequence_length", None)
    if setting(op, "split") is not None:
        if len(shape) > 1:
            op.scope.equal(shape[-1], 1, what="last axis of a text that is split")
            shape = shape[:-1]
        shape += (op.scope.data_size("tokens") if length is None else length,)
    elif length is not None or op.attr("ngrams", None):
        shape = (*shape[:-1], op.scope.data_size("tokens") if length is None else length)
    return _encoded(op, data, _vocabulary_size(op), _lookup_dtype(op), shape)


@dialect.op("MelSpectrogram")
def mel_spectrogram(op: Lowering) -> list[Ref]:
    data, length = floating(op), setting(op, "fft_length")
    *batch, samples = op.shape(data)
    # The signal is centred: half a transform is mirrored onto each end.
    frames = (samples - length % 2) // setting(op, "sequence_stride") + 1
    return _made(op, (*batch, setting(op, "num_mel_bins"), frames), data.fact.dtype, data)


@dialect.op("STFTSpectrogram")
def stft_spectrogram(op: Lowering) -> list[Ref]:
    data, length = floating(op), setting(op, "frame_length")
    is_first = op.attr("data_format", None) == "channels_first"
    batch, *rest = op.shape(data, 3)
    samples, channels = rest[::-1] if is_first else rest
    step = op.attr("frame_step", None) or length // 2
    transform = op.attr("fft_length", None) or 1 << (length - 1).bit_length()
    window = Window([step], padding=op.attr("padding", "valid"))
    frames = window.positions(op.scope, 0, samples, length, 1 + is_first)
    bins = (transform // 2 + 1) * (2 if op.attr("mode", "log") == "stft" else 1)
    if op.attr("expand_dims", False):
        shape: Shape = (channels, frames, bins) if is_first else (frames, bins, channels)
    else:
        shape = (bins * channels, frames) if is_first else (frames, bins * channels)
    return _made(op, (batch, *shape), data.fact.dtype, data)
