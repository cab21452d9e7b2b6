"""The weights that each built-in layer has, in order. Keras loads them by position, not by name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from tracer.formats.keras.layers import KerasLayer, parse_layer

_GATES = "kernel recurrent_kernel bias"
# A pattern of class names, and their own weights.
_OWN = {
    r"Dense|EinsumDense|Conv\dD(Transpose)?|LocallyConnected\dD": "kernel bias",
    r"DepthwiseConv\dD": "depthwise_kernel bias",
    r"SeparableConv\dD": "depthwise_kernel pointwise_kernel bias",
    r"(Sync)?BatchNormalization": "gamma beta moving_mean moving_variance",
    r"(Layer|Group)Normalization": "gamma beta",
    r"(SimpleRNN|GRU|LSTM)Cell|CuDNN(GRU|LSTM)": _GATES,
    r"(Additive)?Attention": "scale concat_score_weight",
    "RMSNormalization": "scale",
    "Normalization": "mean variance count",
    "Embedding": "embeddings",
    "ReversibleEmbedding": "embeddings reverse_embeddings",
    "PReLU": "alpha",
    "LayerScale": "gamma",
}
_UNTRAINED = ("moving_mean", "moving_variance", "mean", "variance", "count", "vector_u")
_PROJECTIONS = ("query", "key", "gate", "value", "output")


class KerasWeightSlot(NamedTuple):
    """One weight that a layer expects."""

    role: str  # as the dialect asks for it, such as "forward/kernel"
    folder: str = ""  # where a .keras archive has it, below the layer's own folder
    is_trained: bool = True


def slots_of(layer: KerasLayer) -> list[KerasWeightSlot]:
    """A layer's weights in order. Empty if it has none, or if we do not know its class."""
    name, config = layer.class_name, layer.config
    if layer.is_custom:
        return []
    if name in ("MultiHeadAttention", "GroupedQueryAttention"):
        return [
            KerasWeightSlot(
                f"{part.replace('output', 'attention_output')}/{role}", f"{part}_dense/"
            )
            for part in _PROJECTIONS
            for role in ("kernel", "bias")
            if _has(layer, role) and (part != "gate" or config.get("use_gate"))
        ]
    if name == "Bidirectional" and layer.wrapped:
        backward = config.get("backward_layer")
        return [
            *_within(layer.wrapped, "forward/", "forward_layer/"),
            *_within(
                parse_layer(backward) if backward else layer.wrapped, "backward/", "backward_layer/"
            ),
        ]
    if name in ("TimeDistributed", "SpectralNormalization") and layer.wrapped:
        own = [KerasWeightSlot("vector_u", "", False)] * (name == "SpectralNormalization")
        return _within(layer.wrapped, "", "layer/") + own
    if name == "RNN" and "cell" in config:
        return _within(parse_layer(config["cell"]), "", "cell/")
    if name == "StackedRNNCells" and isinstance(config.get("cells"), list):
        cells = archive_folders(map(parse_layer, config["cells"]))
        return [slot for key, cell in cells for slot in _within(cell, f"{key}/", f"cells/{key}/")]
    return [slot for slot in _possible_slots(name) if _has(layer, slot.role)]


@lru_cache(256)
def _possible_slots(class_name: str) -> list[KerasWeightSlot]:
    """Those of a class that holds no other layer. Its config may switch some off."""
    if re.fullmatch(r"SimpleRNN|GRU|LSTM|ConvLSTM\dD", class_name):
        return [KerasWeightSlot(role, "cell/") for role in _GATES.split()]
    roles = next((roles for key, roles in _OWN.items() if re.fullmatch(key, class_name)), "")
    return [KerasWeightSlot(role, "", role not in _UNTRAINED) for role in roles.split()]


def _within(inner: KerasLayer, role: str, folder: str) -> list[KerasWeightSlot]:
    return [
        KerasWeightSlot(role + one.role, folder + one.folder, one.is_trained)
        for one in slots_of(inner)
    ]


def _has(layer: KerasLayer, role: str) -> bool:
    """Whether the layer's config leaves this weight switched on."""
    stated = layer.config.get
    if role == "bias":
        return bool(stated("bias_axes", stated("use_bias", True)))
    if role == "gamma":
        return bool(stated("scale", True) or stated("rms_scaling"))
    if role == "beta":
        return bool(stated("center", True) and not stated("rms_scaling"))
    if role == "scale":
        return bool(stated("use_scale", True))
    if role == "concat_score_weight":
        return layer.class_name == "Attention" and stated("score_mode") == "concat"
    if role == "reverse_embeddings":
        return not stated("tie_weights", True)
    return role not in ("mean", "variance", "count") or stated("mean") is None


def archive_folders(layers: Iterable[KerasLayer]) -> Iterator[tuple[str, KerasLayer]]:
    """Each layer with its folder in an archive, named by its class: conv2d, conv2d_1, and so on."""
    counts: Counter[str] = Counter()
    for layer in layers:
        name = _folder_name(layer.class_name)
        yield f"{name}_{counts[name]}" if counts[name] else name, layer
        counts[name] += 1


@lru_cache(256)
def _folder_name(class_name: str) -> str:
    words = re.sub("(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W", "", class_name))
    return re.sub("([a-z])([A-Z])", r"\1_\2", words).lower()
