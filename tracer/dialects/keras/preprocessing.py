"""Layers that prepare images, numbers, categories, text and sound."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.tables import constant_vector
from tracer.dialects.keras.promotion import tensor
from tracer.dialects.keras.resizing import image_of
from tracer.dialects.keras.table import arguments, as_list, dialect, float_input, inputs_of, setting
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Shape
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.lookup import Lookup
from tracer.meanings.selections import bucket_numbers
from tracer.meanings.window import Window
from tracer.steps.record import Ref

# Settings that only matter for building a vocabulary, and so not once it is given.
_VOCABULARY_SETTINGS = (
    "max_tokens",
    "pad_to_max_tokens",
    "vocabulary_size",
    "vocabulary_dtype",
    "idf_weights",
)


_RANDOM = (
    "Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip GaussianBlur "
    "Grayscale Hue Invert Perspective Posterization Rotation Saturation Sharpness Shear "
    "Translation Zoom"
)
_ADJUSTMENTS = (
    "AugMix AutoContrast ContrastLimitedAdaptiveHistogramEqualization CutMix Equalization MixUp "
    "Mosaic RandAugment Solarization"
)


def _result(op: Lowering, shape: Shape, dtype: str | None, data: Ref) -> list[Ref]:
    return with_shapes(op, op.node.op, shape, dtypes=[dtype], operands=[data])


@dialect.op(*[f"Random{name}" for name in _RANDOM.split()])
def augmentation(op: Lowering) -> list[Ref]:
    """These act only in training. In Keras 3, `predict` overrides the call's training flag."""
    data, training = image_of(op), arguments(op, "data", "training")[1]
    if op.node.version < 3 and training:
        return adjustment(op)
    op.ignore(*op.unread())
    return [data]


@dialect.op(*_ADJUSTMENTS.split())
def adjustment(op: Lowering) -> list[Ref]:
    return op.shaped(op.node.op, "... -> ...", image_of(op), random=True)


@dialect.op("RandomHeight", "RandomWidth")
def random_size(op: Lowering) -> list[Ref]:
    """Keras 2 stretches the image unless the call has training=False."""
    data = image_of(op)
    if arguments(op, "inputs", "training")[1] is False:
        return [data]
    result = "height?, W" if op.node.op == "RandomHeight" else "H, width?"
    return op.shaped(op.node.op, f"..., H, W, C -> ..., {result}, C", data, random=True)


@dialect.op("Rescaling")
def rescaling(op: Lowering) -> Ref:
    data = float_input(op)
    for function, value in (("mul", setting(op, "scale")), ("add", op.attr("offset", 0.0))):
        if isinstance(value, dict):  # a serialised array
            value = value["config"]["value"]
        factor = tensor(op, value, data.fact.dtype)
        shape = op.shape(data) if op.rank(factor) == 1 else ()
        if len(shape) > 2 and shape[1] == factor.fact.size != shape[-1]:
            # The axis depends on the machine's image_data_format, which the file does not state.
            return op.shaped("rescaling", "... -> ...", data)[0]
        data = op.emit(Pointwise(function), data, factor)
    return data


@dialect.op("Normalization")
def normalization(op: Lowering) -> Ref:
    data, axes = float_input(op), setting(op, "axis")
    mean, variance = (_statistic(op, data, axes, name) for name in ("mean", "variance"))
    if not mean or not variance:
        return op.shaped("normalization", "... -> ...", data)[0]
    deviation = applied(op, "max", op.emit(Pointwise("sqrt"), variance), 1e-7)
    if op.attr("invert", False):
        return op.emit(Pointwise("add"), op.emit(Pointwise("mul"), data, deviation), mean)
    return op.emit(Pointwise("div"), op.emit(Pointwise("sub"), data, mean), deviation)


def _statistic(op: Lowering, data: Ref, axes: Any, name: str) -> Ref | None:
    """The mean or the variance, shaped to broadcast against the data. None if it is not known.

    It is in the config, or was stored by `adapt`. Its axes match the last of the layer's `axes`.
    """
    stated, stored = op.attr(name, None), op.attr("weights", {})
    if isinstance(stated, dict):  # a serialised array
        stated = stated["config"]["value"]
    if data.fact.shape is None or (stated is None and name not in stored):
        return None
    given = op.input(stored[name]) if stated is None else tensor(op, stated, "float32")
    given, rank = cast(op, given, data.fact.dtype), op.rank(data)
    kept = sorted(op.scope.axes(as_list([] if axes is None else axes), rank))
    if op.rank(given) > len(kept):
        return None
    sizes = dict(zip(kept[::-1], op.shape(given)[::-1]))
    shape = [sizes.get(axis, 1) for axis in range(min(sizes, default=rank), rank)]
    return given if len(shape) == len(sizes) else reshaped(op, given, shape)


def _encoded(op: Lowering, data: Ref, depth: Dim, dtype: str, shape: Shape) -> list[Ref]:
    """Encodes integer categories of `shape` in the layer's output mode, as `dtype` unless "int"."""
    mode = op.attr("output_mode", "int")
    if mode == "int":
        return _result(op, shape, "int64", data)
    if mode != "one_hot":
        return _result(op, (*shape[:-1], depth), dtype, data)
    # A last axis of size 1 is replaced, and any other is kept. So if that size is symbolic, the
    # rank is unknown.
    is_replaced = len(shape) > 1 and shape[-1] == 1
    if len(shape) > 1 and not is_replaced and not dims.is_never_one(shape[-1]):
        return [op.vague(data, dtype, None)]
    return _result(op, (*shape[: len(shape) - is_replaced], depth), dtype, data)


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
    if op.attr("output_mode", "int") != "int":
        return _encoded(op, data, depth, "float32", op.shape(data))
    values = partial(bucket_numbers, tuple(boundaries)) if isinstance(boundaries, list) else None
    dtype = "int32" if op.node.version >= 3 else "int64"
    return op.shaped("bucketize", "... -> ...", data, dtypes=[dtype], values=values)


def _unstated(op: Lowering) -> Dim:
    return op.scope.unknown(op.scope.cause(CauseKind.UNSTATED, "the size of its vocabulary"), 1)


def _vocabulary_size(op: Lowering) -> Dim:
    is_padded = op.attr("pad_to_max_tokens", False)
    size = op.attr("max_tokens" if is_padded else "vocabulary_size", None)
    return size if isinstance(size, int) and size > 0 else _unstated(op)


@dialect.op("IntegerLookup", "StringLookup")
def lookup(op: Lowering) -> list[Ref]:
    data = inputs_of(op)[0]
    if found := _lookup_in_vocabulary(op, data):
        return [found]
    if op.attr("invert", False):
        return _result(op, op.shape(data), "string" if "String" in op.node.op else "int64", data)
    return _encoded(op, data, _vocabulary_size(op), _lookup_dtype(op), op.shape(data))


def _lookup_in_vocabulary(op: Lowering, data: Ref) -> Ref | None:
    """Lowers a lookup layer that has its vocabulary, gives indices, and has one unknown token.

    For any other, it gives None.
    """
    config = op.node.attributes
    tokens = config.get("vocabulary")
    dtype, kind = ("string", str) if "String" in op.node.op else ("int64", int)
    if isinstance(tokens, dict) and isinstance(tokens.get("config"), dict):  # a serialised array
        tokens = tokens["config"].get("value")
    is_plain = config.get("output_mode", "int") == "int" and config.get("num_oov_indices", 1) == 1
    unknown, mask = config.get("oov_token"), config.get("mask_token")
    special = [unknown] if mask is None else [mask, unknown]
    if not is_plain or not isinstance(tokens, list):
        return None
    if not all(isinstance(token, kind) for token in (*special, *tokens)):
        return None
    op.ignore("vocabulary", "output_mode", "num_oov_indices", "oov_token", "mask_token", "sparse")
    op.ignore(*_VOCABULARY_SETTINGS, *["encoding"] * (config.get("encoding") in (None, "utf-8")))
    tokens = tokens if tokens[: len(special)] == special else [*special, *tokens]
    words, indices = (
        constant_vector(op, tokens, dtype),
        constant_vector(op, range(len(tokens)), "int64"),
    )
    if op.attr("invert", False):
        return op.emit(Lookup(), data, indices, words, constant_vector(op, [unknown], dtype))
    return op.emit(Lookup(), data, words, indices, constant_vector(op, [len(special) - 1], "int64"))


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
    data, length = float_input(op), setting(op, "fft_length")
    *batch, samples = op.shape(data)
    # The signal is centred: it is mirrored by half the FFT length at each end.
    frames = (samples - length % 2) // setting(op, "sequence_stride") + 1
    return _result(op, (*batch, setting(op, "num_mel_bins"), frames), data.fact.dtype, data)


@dialect.op("STFTSpectrogram")
def stft_spectrogram(op: Lowering) -> list[Ref]:
    data, length = float_input(op), setting(op, "frame_length")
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
    return _result(op, (batch, *shape), data.fact.dtype, data)
