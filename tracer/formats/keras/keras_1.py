"""Restates Keras 1's layers and weights, and Theano's kernels, as Keras 2 on TensorFlow has them.

A setting with no equal in Keras 2 stays in the config, where no rule reads it, so that the diff is
undecided at that layer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from math import prod
from typing import TYPE_CHECKING, Any

from tracer.formats.faults import UNREADABLE
from tracer.formats.keras.layers import KerasLayer, is_model
from tracer.formats.keras.slots import KerasWeightSlot
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_RENAMED = {
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "pool_length": "pool_size",
    "length": "size",
    "border_mode": "padding",
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "concat_axis": "axis",
    "dot_axes": "axes",
}
_KERNEL_AXES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_TRAINING = re.compile(r"(\w+_)?init|[WUb]_(regularizer|constraint)|dropout_[WU]|p|sigma")
_FIRST_LAYERS = re.compile("Dense|Convolution|Embedding|LSTM|GRU|SimpleRNN")
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}
_SIDES = ("top", "bottom", "left", "right")
# The gates in the order in which they are stored, and in Keras 2's.
_GATES = {"LSTM": ("icfo", "ifco"), "GRU": ("zrh", "zrh")}
_PARTS = ("kernel", "recurrent_kernel", "bias")
_RELEASE_OF_VARIANCES = "1.1"  # from which `running_std` is known to hold the variance


def _all_layers(root: KerasLayer) -> Iterator[KerasLayer]:
    pending = [root]
    for layer in pending:
        yield layer
        pending += [layer.wrapped] if layer.wrapped else layer.members


def upgrade_configs(root: KerasLayer, version: str) -> None:
    """Rewrites the configs in place. The first releases state no version, but have `init`."""
    layers = list(_all_layers(root))
    has_init = any("init" in one.config and _FIRST_LAYERS.match(one.class_name) for one in layers)
    is_old = version[:2] == "1." or (has_init and not version and not root.module)
    # Padding, cropping and upsampling took their order from the user's settings file.
    orders = [one.config["dim_ordering"] for one in layers if "dim_ordering" in one.config]
    for layer in layers:
        if layer.class_name == "Merge" and "mode" in layer.config:  # Keras 2.1 still had it
            _upgrade_merge(layer)
        elif is_old and not is_model(layer):
            if re.fullmatch(r"(ZeroPadding|Cropping|UpSampling)[23]D", layer.class_name) and orders:
                layer.config.setdefault("dim_ordering", orders[0])
            _upgrade(layer, version)


def _upgrade(layer: KerasLayer, version: str) -> None:
    name, old = layer.class_name, layer.config
    config = {_RENAMED.get(key, key): old[key] for key in old if not _TRAINING.fullmatch(key)}
    if old.get("border_mode") != "full":
        name = re.sub(r"^(?:Atrous)?(Separable)?Convolution(\dD)$", r"\1Conv\2", name)
    if name != "Embedding":
        config.pop("input_dim", None)
        if "output_dim" in config:
            config["units"] = config.pop("output_dim")
    if size := [config.pop(key) for key in _KERNEL_AXES if key in config]:
        config["kernel_size"] = size
    if order := config.pop("dim_ordering", None):
        config["data_format"] = "channels_first" if order == "th" else "channels_last"
    if "consume_less" in config:  # "gpu" stores all gates as one tensor
        config["implementation"] = 2 if config.pop("consume_less") == "gpu" else 1
    if name == "BatchNormalization" and not old.get("mode") and version >= _RELEASE_OF_VARIANCES:
        config.pop("mode", None)
    if name == "ZeroPadding2D":
        config["padding"] = _padding_pairs(config.get("padding"))
    layer.class_name = "Dense" if name == "TimeDistributedDense" else name
    layer.config, layer.is_keras_1 = config, True


def _padding_pairs(padding: Any) -> Any:
    """ZeroPadding2D's padding as [[top, bottom], [left, right]]."""
    if isinstance(padding, dict):
        padding = [padding.get(f"{side}_pad", 0) for side in _SIDES]
    is_flat = isinstance(padding, list) and len(padding) == 4
    return [padding[:2], padding[2:]] if is_flat else padding


def _upgrade_merge(layer: KerasLayer) -> None:
    config = layer.config
    if "layers" in config:
        raise InputError(
            f"the Sequential model begins with the Merge layer {layer.name}, whose branches trace "
            "does not read: save it as Model(model.inputs, model.outputs)"
        )
    if name := _MERGES.get(str(config.get("mode"))):
        kept = {"Concatenate": ["concat_axis"], "Dot": ["dot_axes"]}.get(name, [])
        layer.class_name = name
        layer.config = {_RENAMED[key]: config.get(key, -1) for key in kept}


def keras_1_slots(layer: KerasLayer) -> list[KerasWeightSlot]:
    """The slots of a Keras 1 LSTM or GRU that is stored gate by gate; empty for other layers."""
    cell = layer.wrapped or layer
    if not cell.is_keras_1 or cell.class_name not in _GATES:
        return []
    if cell.config.get("implementation") == 2:
        return []
    sides = ("forward/", "backward/") if layer.class_name == "Bidirectional" else ("",)
    gates = _GATES[cell.class_name][0]
    return [
        KerasWeightSlot(f"{side}{part} {gate}")
        for side in sides
        for gate in gates
        for part in _PARTS
    ]


def upgrade_weights(
    root: KerasLayer, found: dict[KerasLayer, dict[str, Constant]], backend: str | None
) -> None:
    """Replaces the weights that Keras 2 would convert as it loads them."""
    layers = list(_all_layers(root))
    is_theano = backend == "theano" or (not backend and any(one.is_keras_1 for one in layers))
    for layer, weights in found.items():
        inner = layer.wrapped or layer
        if keras_1_slots(layer):
            _join_gates(weights, _GATES[inner.class_name][1])
        elif re.fullmatch(r"(Separable)?Conv\dD(Transpose)?", inner.class_name):
            for role in [role for role in weights if role.endswith("kernel")]:
                weights[role] = _kernel(inner, weights[role], is_theano and role == "kernel")
    for layer in layers:
        if is_theano and _pads_unlike_tensorflow(layer):
            layer.config["backend"] = "theano"


def _pads_unlike_tensorflow(layer: KerasLayer) -> bool:
    """Theano pads both sides alike, where TensorFlow may put more at the end."""
    stated = (layer.config.get(key) for key in ("kernel_size", "strides"))
    sizes, strides = (one if isinstance(one, list) else [one] for one in stated)
    is_centred = all(isinstance(size, int) and size % 2 for size in sizes)
    is_alike = is_centred and any(all(n == 1 for n in one) for one in (sizes, strides))
    return layer.config.get("padding") == "same" and not is_alike


def _join_gates(weights: dict[str, Constant], gates: str) -> None:
    def joined(*arrays: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        return np.concatenate(arrays, -1)

    for role in [role[:-2] for role in weights if role.endswith(f" {gates[0]}")]:
        parts = [weights[f"{role} {gate}"] for gate in gates]
        if parts[0].shape and len({(part.dtype, part.shape) for part in parts}) == 1:
            *rows, width = parts[0].shape
            weights[role] = _computed((*rows, width * len(gates)), joined, *parts)
            for gate in gates:
                del weights[f"{role} {gate}"]


def _kernel(layer: KerasLayer, stored: Constant, is_flipped: bool) -> Constant:
    """A kernel with its axes as (*window, in, out). Theano's must also be flipped."""
    rank, config = len(stored.shape), layer.config
    # Keras 1 runs a Conv1D as a 2D one, whose kernel was in Theano's order at first.
    is_widened = layer.is_keras_1 and layer.class_name == "Conv1D" and rank == 4
    if is_widened:
        is_last = stored.shape[:2] + stored.shape[3:] == (
            config.get("kernel_size"),
            1,
            config.get("filters"),
        )
    else:
        is_last = not layer.is_keras_1 or config.get("data_format") != "channels_first"
    if rank < 3 or (is_last and not is_flipped and not is_widened):
        return stored
    order = [*range(rank)] if is_last else [*range(2, rank), 1, 0]
    shape = [stored.shape[axis] for axis in order]
    if is_widened:
        shape[:2] = [prod(shape[:2])]
    window = (slice(None, None, -1 if is_flipped else 1),) * (rank - 2)
    return _computed(tuple(shape), lambda array: array.transpose(order)[window], stored)


def _computed(
    shape: tuple[int, ...], function: Callable[..., NDArray[Any]], *parts: Constant
) -> Constant:
    """A constant that `function` makes from other constants, when it is first read."""

    def load() -> bytes:
        arrays = [part.read() for part in parts]
        return UNREADABLE if any(one is None for one in arrays) else function(*arrays).tobytes()

    return Constant(parts[0].dtype, shape, load)
