"""Layer entries as Keras 2, Keras 3 and tfjs-layers write them, checked and made uniform.

It also says which layer owns each stored weight.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from msgspec import Struct, field

from tracer.formats.limits import MOST_RESULTS
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.types import Declared

_DEEPEST = 256  # lists and objects; a nested model takes four, and real ones nest a handful
_OWN_PACKAGES = ("keras", "tf_keras", "tensorflow")
_MODELS = ("Sequential", "Functional", "Model")
_DATA = ("inbound_nodes", "constants")  # where 3.0 is a float tensor and 3 an integer one
_CAMEL_VALUES = ("data_format", "activation", "recurrent_activation")
_SIZES = ("batch_shape", "batch_input_shape", "units", "filters", "kernel_size", "output_dim")
_SCALARS = frozenset({str, int, bool, type(None)})  # which `_normalized` leaves as they are
_TUPLES = ("__tuple__", "TensorShape")

# Initializers and their like have a `class_name` too, but neither `trainable` nor `sparse`.
LAYER_IN_TEXT = (
    rb'"class_?[nN]ame"\s*:\s*"(?!Sequential|Functional|Model")(?P<type>\w+)"\s*,\s*"config"\s*:\s*'
    rb'\{(?=[^{}]{0,999}"(?:trainable|sparse)")(?:[^{}]{0,999}?"name"\s*:\s*"(?P<name>[^"]*)")?'
)


class KerasLayer(Struct, eq=False):
    """A layer, or a model with its layers."""

    class_name: str
    name: str
    config: dict[str, Any]
    module: str  # empty before Keras 2.13
    build_config: dict[str, Any]
    calls: list[Any]
    members: list[KerasLayer] = field(default_factory=list)  # a model's layers
    wrapped: KerasLayer | None = None  # what TimeDistributed and its like apply
    is_keras_1: bool = False  # then its config has been restated, and its weights need to be

    @property
    def is_op(self) -> bool:
        """Whether it is a function of keras.ops, which has an Add and a Reshape of its own."""
        return "ops" in self.module and "ops" in self.module.split(".")[:3]

    @property
    def is_custom(self) -> bool:
        """Whether the file says that the class is the user's, whatever its name."""
        return bool(self.module) and self.module.partition(".")[0] not in _OWN_PACKAGES

    @property
    def is_sequential(self) -> bool:
        return "input_layers" not in self.config


def is_model(layer: KerasLayer) -> bool:
    """Whether it holds layers. The class cannot tell, since a subclass has its own name."""
    return bool(layer.members)


def with_snake_case(topology: Any) -> Any:
    """Renames camelCase keys, which tfjs-layers writes unless a model goes through `save`."""
    if not isinstance(topology, dict) or topology.keys().isdisjoint(("className", "modelConfig")):
        return topology
    pending = [topology]
    for item in pending:
        if isinstance(item, dict):
            renamed = {_snake_case(key): one for key, one in item.items()}
            for key in renamed.keys() & _CAMEL_VALUES:
                renamed[key] = _snake_case(renamed[key])
            item.clear()
            item.update(renamed)
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return topology


def _snake_case(word: Any) -> Any:
    return re.sub("(?<=[a-z0-9])([A-Z])", r"_\1", word).lower() if isinstance(word, str) else word


def parse_layer(entry: Any) -> KerasLayer:
    return _layer(_normalized(entry, 0))


def _layer(entry: Any) -> KerasLayer:
    if not isinstance(entry, dict) or not isinstance(entry.get("class_name"), str):
        raise InputError(f"a layer in the Keras JSON has no `class_name`: {str(entry)[:80]}")
    class_name, config = entry["class_name"], entry.get("config", {})
    if isinstance(config, list):  # a Sequential model before Keras 2.2.3
        config = {"layers": config}
    calls, built = entry.get("inbound_nodes") or [], entry.get("build_config") or {}
    if not (isinstance(config, dict) and isinstance(calls, list) and isinstance(built, dict)):
        raise InputError(f"a {class_name} layer in the Keras JSON is malformed")
    name = str(entry.get("name") or config.get("name") or class_name.lower())
    _check_sizes(name, config)
    module = str(entry.get("module") or "")
    if not module and entry.get("registered_name"):
        module = "__main__"
    layer = KerasLayer(class_name, name, config, module, built, calls)
    members, wrapped = config.get("layers"), config.get("layer")
    if isinstance(members, list) and (class_name in _MODELS or "input_layers" in config):
        layer.members = [_layer(member) for member in members]
    elif isinstance(wrapped, dict) and "class_name" in wrapped:
        layer.wrapped = _layer(wrapped)
    return layer


def _check_sizes(name: str, config: dict[str, Any]) -> None:
    """Refuses a file whose numbers became strings, since those cannot be told from names."""
    for key in filter(config.__contains__, _SIZES):
        given = config[key]
        for size in given if isinstance(given, list) else [given]:
            if isinstance(size, str) and size.isdecimal():
                raise InputError(
                    f'the Keras JSON has numbers in quotes, such as "{size[:20]}" in the {key} of '
                    f"{name}: give the file as Keras or the converter wrote it"
                )


def _normalized(item: Any, depth: int, is_data: bool = False) -> Any:
    """A copy of some JSON in one spelling: tagged tuples become lists, and 3.0 becomes 3.

    JavaScript does not tell 3.0 from 3. Floats stay floats where `is_data`, since there they are
    tensors. This also limits the depth, so later code may recurse over the result.
    """
    if type(item) is float:
        return int(item) if not is_data and item.is_integer() else item
    if depth > _DEEPEST:
        raise InputError("the Keras JSON is nested too deeply")
    depth += 1
    if type(item) is list:
        return [one if type(one) in _SCALARS else _normalized(one, depth, is_data) for one in item]
    if type(item) is not dict:
        return item
    if (tag := item.get("class_name")) in _TUPLES:
        config = item.get("config")
        members = config.get("value") if isinstance(config, dict) else config
        return _normalized(item.get("items", members), depth, is_data)
    is_data &= tag != "__keras_tensor__"
    plain = item.copy()
    plain.pop("shared_object_id", None)  # an address, which only an object's later mentions have
    for key, one in plain.items():
        if type(one) not in _SCALARS:
            plain[key] = _normalized(one, depth, is_data or key in _DATA)
    return plain


def declared_type(dtype: Any, shape: Any) -> Declared:
    """A type from a layer's JSON. A dtype or a shape of the wrong form counts as unknown."""
    sizes = isinstance(shape, list) and all(dim is None or type(dim) is int for dim in shape)
    dims = tuple(None if dim is None or dim < 0 else dim for dim in shape) if sizes else None
    return Declared(dtype if isinstance(dtype, str) else None, dims)


def result_count(layer: KerasLayer, kwargs: dict[str, Any]) -> int:
    """How many tensors a call returns. The file lists only those that something uses."""
    config = layer.config
    if layer.class_name == "Bidirectional" and layer.wrapped:
        merged = config.get("merge_mode", "concat") is not None
        return 2 * result_count(layer.wrapped, {}) - merged
    if config.get("return_state"):
        return 1 + _state_count(layer.class_name, config)
    if kwargs.get("return_attention_scores") or config.get("return_attention_scores"):
        return 2
    parts = kwargs.get("num_or_size_splits", config.get("indices_or_sections"))
    if isinstance(parts, list):
        return len(parts) + ("indices_or_sections" in config)
    return parts if isinstance(parts, int) and 0 < parts < MOST_RESULTS else 1


def _state_count(class_name: str, config: dict[str, Any]) -> int:
    cells = config.get("cells") or ([config["cell"]] if "cell" in config else None)
    if not isinstance(cells, list):
        return 2 if "LSTM" in class_name else 1
    return sum(_state_count(cell.class_name, cell.config) for cell in map(_layer, cells))


# Each layer's weights by their roles. Those that belong to no layer are the root model's.
WeightsByLayer: TypeAlias = dict[KerasLayer, dict[str, Value]]


def weights_by_layer(root: KerasLayer, weights: Mapping[str, Value]) -> WeightsByLayer:
    """Each layer's weights, by the rest of their names ("kernel", "forward_gru/gru_cell/bias").

    Keras 3 puts the names of enclosing Sequential models ahead of the layer's, and Keras 2 does
    not. A weight whose name fits two layers goes to neither.
    """
    if not weights:
        return {root: {}}
    owners: defaultdict[str, list[KerasLayer]] = defaultdict(list)
    for path, layer in leaf_layers(root):
        for start in range(len(path)):
            owners["/".join(path[start:])].append(layer)
    owned: defaultdict[KerasLayer, dict[str, Value]] = defaultdict(dict, {root: {}})
    for name, value in weights.items():
        # Layer names may hold slashes too (conv1/bn), so the longest prefix wins.
        prefix = name.rpartition("/")[0]
        while prefix and prefix not in owners:
            prefix = prefix.rpartition("/")[0]
        if prefix and len(owners[prefix]) == 1:
            owned[owners[prefix][0]][name[len(prefix) + 1 :].removesuffix(":0")] = value
        else:
            owned[root][name] = value
    return owned


def leaf_layers(root: KerasLayer) -> Iterator[tuple[tuple[str, ...], KerasLayer]]:
    """Each layer that is no model, at any depth, with the names of the models down to it."""
    pending: list[tuple[tuple[str, ...], KerasLayer]] = [((root.name,), root)]
    while pending:
        path, layer = pending.pop()
        if not is_model(layer):
            yield path, layer
        inner = [layer.wrapped] if layer.wrapped and is_model(layer.wrapped) else layer.members
        pending += [((*path, member.name), member) for member in inner]
