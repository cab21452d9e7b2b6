"""Assigns the tensors of an HDF5 file to a model's layers, in either of Keras's two layouts.

The named layout (`.h5`) has a group for each outermost layer, which lists its weights by name. The
numbered layout (`.keras` and `.weights.h5`) mirrors the Python objects, and numbers each one's
weights. If a layer's tensors do not fit its slots, they keep numbers for names, so that no rule
uses them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from tracer.formats.keras.hdf5 import HdfContents
from tracer.formats.keras.keras_1 import keras_1_slots, upgrade_weights
from tracer.formats.keras.layers import (
    KerasLayer,
    WeightsByLayer,
    is_model,
    leaf_layers,
    weights_by_layer,
)
from tracer.formats.keras.slots import KerasWeightSlot, archive_folders, slots_of
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Value

NamedTensors: TypeAlias = list[tuple[str, Constant]]
TensorsByLayer: TypeAlias = dict[KerasLayer, dict[str, Constant]]

_NOT_WEIGHTS = re.compile(r"(^|/)(optimizer|(compile_)?metrics|loss_tracker|seed_generator)/")


def holds_weights(contents: HdfContents) -> bool:
    is_numbered = any("vars/" in path.replace("\\", "/") for path in contents.tensors)
    return is_numbered or _named_folder(contents) is not None


def all_weights(contents: HdfContents) -> NamedTensors:
    """The tensors by their paths, without those of optimisers and metrics."""
    tensors = contents.tensors.items()
    return [(path, one) for path, one in tensors if not _NOT_WEIGHTS.search(_plain_path(path))]


def stored_weights(
    root: KerasLayer, contents: HdfContents, version: int, backend: str | None
) -> WeightsByLayer:
    folder = _named_folder(contents)
    if folder is None:
        found, spare = _from_numbered_layout(root, contents, version)
    else:
        groups = _groups(contents, folder)
        found, spare = _from_named_layout(root, groups)
        names = [name for weights in groups.values() for name, _ in weights]
        # Keras 1 states no back end, but TensorFlow's names end in the index of a result.
        backend = backend or ("tensorflow" if any(":" in name for name in names) else None)
        upgrade_weights(root, found, backend)
    owned: WeightsByLayer = {root: {name: Value(name, constant=tensor) for name, tensor in spare}}
    for path, layer in leaf_layers(root):
        if weights := found.get(layer):
            stem = "/".join(path[1:])
            owned[layer] = {
                role: Value(f"{stem}/{role}", constant=tensor) for role, tensor in weights.items()
            }
    return owned


def _slots(layer: KerasLayer) -> list[KerasWeightSlot]:
    return keras_1_slots(layer) or slots_of(layer)


def _inner_model(layer: KerasLayer) -> KerasLayer | None:
    inner = layer.wrapped or layer
    return inner if is_model(inner) else None


def _distinct(layers: list[KerasLayer]) -> list[KerasLayer]:
    """The layers without repeats. A Sequential model writes a layer each time that it is added."""
    first: dict[str, KerasLayer] = {}
    return [layer for layer in layers if first.setdefault(layer.name, layer) is layer]


def _copy_to_shared_layers(root: KerasLayer, found: TensorsByLayer) -> None:
    """Gives weights to the second entry of a layer that two models share, which has none stored."""
    holders = defaultdict(list)
    for layer in found:
        holders[layer.name].append(layer)
    for _, layer in leaf_layers(root):
        if layer not in found:
            twins = [one for one in holders[layer.name] if _is_same(one, layer)]
            if len(twins) == 1:
                found[layer] = dict(found[twins[0]])


def _is_same(first: KerasLayer, second: KerasLayer) -> bool:
    return (first.class_name, first.config) == (second.class_name, second.config)


def _from_numbered_layout(
    root: KerasLayer, contents: HdfContents, version: int
) -> tuple[TensorsByLayer, NamedTensors]:
    """Each layer's tensors in the numbered layout, and the tensors that belong to no layer."""
    paths = {stated: _plain_path(stated) for stated in contents.tensors}
    filled = {parent for path in paths.values() for parent in _parents(path)}
    folder_owners = dict(
        _layer_folders(root, "", filled, defaultdict(list) if version < 3 else None)
    )
    below: defaultdict[KerasLayer, dict[str, Constant]] = defaultdict(dict)
    for stated, path in paths.items():
        home = next((parent for parent in _parents(path) if parent in folder_owners), "")
        layer, rest = folder_owners.get(home, root), path[len(home) :].lstrip("/")
        if not _NOT_WEIGHTS.search(rest):
            below[layer][stated if rest in below[layer] else rest] = contents.tensors[stated]
    spare = list(below.pop(root, {}).items())
    found = {layer: _roles_by_number(layer, tensors) for layer, tensors in below.items()}
    _copy_to_shared_layers(root, found)
    return found, spare


def _plain_path(stated: str) -> str:
    """A path in one spelling. Windows wrote backslashes, and some releases add underscores."""
    path = re.sub(r"(^|/)_", r"\1", stated.replace("\\", "/"))
    return path.replace("layer_checkpoint_dependencies/", "layers/")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _layer_folders(
    model: KerasLayer,
    folder: str,
    filled: set[str],
    seen: defaultdict[str, list[KerasLayer]] | None,
) -> Iterator[tuple[str, KerasLayer]]:
    """Each layer's folder in the numbered layout.

    Keras 2 gives no folder to a layer that it has `seen` in another model. Such a layer looks like
    a new one with the same name and config, so it is skipped only if its class has too few folders.
    """
    layers = [one for one in _distinct(model.members) if not one.is_op]
    short = {
        one.class_name
        for name, one in archive_folders(layers)
        if f"{folder}layers/{name}" not in filled
    }

    def is_numbered(layer: KerasLayer) -> bool:
        if seen is None:
            return True
        if layer.class_name in short and any(_is_same(one, layer) for one in seen[layer.name]):
            return False
        seen[layer.name].append(layer)
        return True

    for name, layer in archive_folders(filter(is_numbered, layers)):
        home = f"{folder}layers/{name}"
        if inner := _inner_model(layer):  # its depth is bounded by that of the JSON
            yield from _layer_folders(
                inner, f"{home}/" if inner is layer else f"{home}/layer/", filled, seen
            )
        else:
            yield home, layer


def _roles_by_number(layer: KerasLayer, tensors: dict[str, Constant]) -> dict[str, Constant]:
    """Names a layer's numbered tensors by their roles, where their count fits its slots."""
    roles: defaultdict[str, list[str]] = defaultdict(list)
    for slot in slots_of(layer):
        roles[slot.folder].append(slot.role)
    named: dict[str, Constant] = {}
    for folder, own in roles.items():
        *paths, beyond = (f"{folder}vars/{index}" for index in range(len(own) + 1))
        if beyond not in tensors and all(path in tensors for path in paths):
            named |= {role: tensors.pop(path) for role, path in zip(own, paths)}
    return named | tensors


def _named_folder(contents: HdfContents) -> str | None:
    """The folder that lists the layers, if the file has the named layout."""
    keys = ((one, f"{one}layer_names{part}") for one in ("", "model_weights/") for part in ("", 0))
    return next((folder for folder, key in keys if key in contents.attributes), None)


def _groups(contents: HdfContents, folder: str) -> dict[str, NamedTensors]:
    """The weights that the file lists for each outermost layer."""
    groups = {}
    for layer in (*contents.names(f"{folder}layer_names"), "top_level_model_weights"):
        weights = []
        for name in contents.names(f"{folder}{layer}/weight_names"):
            path = re.sub("/+", "/", f"{folder}{layer}/{name}")
            if path not in contents.tensors:
                raise InputError(f"the HDF5 file is damaged: it lists {path[:200]!r}, but lacks it")
            weights.append((name, contents.tensors[path]))
        if weights:
            groups[layer] = weights
    return groups


def _from_named_layout(
    root: KerasLayer, groups: dict[str, NamedTensors]
) -> tuple[TensorsByLayer, NamedTensors]:
    """Each layer's tensors in the named layout, and the tensors that belong to no layer."""
    spare = groups.pop("top_level_model_weights", [])
    # Keras 1 lists the layers of nested Sequential models among the outermost.
    members = _distinct(root.members)
    owners = {layer.name: layer for layer in (*(one for _, one in leaf_layers(root)), *members)}
    if not groups.keys() <= owners.keys():  # the model was built again, and got other names
        weighted = [one for one in members if any(_slots(leaf) for _, leaf in leaf_layers(one))]
        owners = dict(zip(groups, weighted)) if len(weighted) == len(groups) else {}
    found: TensorsByLayer = {}
    for name, weights in groups.items():
        layer, split = owners.get(name), None
        if layer and (inner := _inner_model(layer)):
            split = _split_by_name(inner, weights) or _split_in_order(inner, weights)
        elif layer:
            split = {layer: weights}
        if split:
            found |= {one: _roles_by_position(one, own) for one, own in split.items()}
        else:
            spare += [(f"{name}/{own}", tensor) for own, tensor in weights]
    _copy_to_shared_layers(root, found)
    return found, spare


def _roles_by_position(layer: KerasLayer, weights: NamedTensors) -> dict[str, Constant]:
    """Names a layer's tensors by their roles, in the order in which they are stored."""
    roles = [slot.role for slot in _slots(layer)]
    if not roles:
        roles = [name.removesuffix(":0").rpartition(f"{layer.name}/")[2] for name, _ in weights]
    if len(set(roles)) != len(weights):
        roles = [f"vars/{index}" for index in range(len(weights))]
    return {role: tensor for role, (_, tensor) in zip(roles, weights)}


def _split_by_name(
    model: KerasLayer, weights: NamedTensors
) -> dict[KerasLayer, NamedTensors] | None:
    """Splits a nested model's one list of weights by their names. None if these do not fit."""
    owned = weights_by_layer(model, {name: Value(name, constant=one) for name, one in weights})
    if owned.pop(model):
        return None
    for _, layer in leaf_layers(model):
        if len(_slots(layer)) > len(owned.get(layer, ())):
            return None
    return {
        layer: [(value.id, value.constant) for value in own.values() if value.constant]
        for layer, own in owned.items()
    }


def _split_in_order(
    model: KerasLayer, weights: NamedTensors
) -> dict[KerasLayer, NamedTensors] | None:
    """Splits a nested model's list of weights as Keras does: trainable ones come first."""
    slots = _in_saving_order(model)
    ordered = [*slots[0], *slots[1]]
    if len(ordered) != len(weights):
        return None
    split: defaultdict[KerasLayer, NamedTensors] = defaultdict(list)
    for (layer, slot), (name, tensor) in zip(ordered, weights):
        kind = slot.role.rpartition("/")[2].removeprefix("depthwise_")
        if "/" in name and kind not in name.rpartition("/")[2]:
            return None
        split[layer].append((name, tensor))
    return split


def _in_saving_order(
    model: KerasLayer,
) -> tuple[list[tuple[KerasLayer, KerasWeightSlot]], list[tuple[KerasLayer, KerasWeightSlot]]]:
    """The slots of a model's trainable weights, and those of the others."""
    trained: list[tuple[KerasLayer, KerasWeightSlot]] = []
    others: list[tuple[KerasLayer, KerasWeightSlot]] = []
    for layer in _distinct(model.members):
        if inner := _inner_model(layer):  # its depth is bounded by that of the JSON
            first, second = _in_saving_order(inner)
        else:
            slots = _slots(layer)
            first = [(layer, slot) for slot in slots if slot.is_trained]
            second = [(layer, slot) for slot in slots if not slot.is_trained]
        (trained if layer.config.get("trainable", True) else others).extend(first)
        others += second
    return trained, others
