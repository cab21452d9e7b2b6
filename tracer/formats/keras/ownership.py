"""Finds the layer that each weight belongs to. Only their names link them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tracer.formats.keras.layers import KerasLayer, is_model
from tracer.ir.graph import Value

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
