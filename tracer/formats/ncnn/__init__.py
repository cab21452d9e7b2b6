"""Reads an ncnn .param file, with the .bin beside it if that is there.

A node's inputs are its blobs and then its weights, whose names are in the attribute `_weights`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from tracer.formats.faults import Faults
from tracer.formats.feedback import MOST_SEARCHES, cycle_text
from tracer.formats.ncnn.fields import LAYER_TYPES
from tracer.formats.ncnn.inputs import input_type
from tracer.formats.ncnn.slots import NcnnWeightSlot, slots_of
from tracer.formats.ncnn.text import NcnnLayer, parse
from tracer.formats.ncnn.weights import locate
from tracer.formats.sharing import AttributePool
from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Node, Notice, Value
from tracer.ir.types import Declared


def read(source: Source, choices: Choices) -> Model:
    notices: list[Notice] = []
    layers = parse(source.text(), notices)
    slots = list(_slots(layers))
    custom = next((layer.type for layer in layers if layer.type not in LAYER_TYPES), None)
    weights = locate(source, [slot for own in slots for slot in own], custom, notices)
    stored = iter(weights.constants)
    owned = [
        {slot.name: Value(f"{layer.name}.{slot.name}", constant=next(stored)) for slot in own}
        for layer, own in zip(layers, slots)
    ]
    graph = _graph(layers, owned, notices)
    return Model("ncnn", "ncnn model", graph, {}, notices, weights.files, weights.missing)


def _slots(layers: Sequence[NcnnLayer]) -> Iterator[list[NcnnWeightSlot]]:
    """The weights that each layer loads."""
    known: dict[int, list[NcnnWeightSlot]] = {}
    for layer in layers:
        if (slots := known.get(id(layer.parameters))) is None:
            slots = slots_of(layer.type, layer.parameters) if layer.type in LAYER_TYPES else []
            known[id(layer.parameters)] = slots
            if empty := next((slot for slot in slots if min(slot.shape) < 1), None):
                raise InputError(
                    f"the parameters of {layer.name} give its {empty.name} the shape {empty.shape},"
                    " which ncnn cannot load"
                )
        yield slots


def _graph(
    layers: Sequence[NcnnLayer], weights: Sequence[dict[str, Value]], notices: list[Notice]
) -> Graph:
    readers: dict[str, list[NcnnLayer]] = {}
    for layer in layers:
        for name in layer.bottoms:
            readers.setdefault(name, []).append(layer)
    blobs: dict[str, Value] = {}
    inputs: list[Value] = []
    unmade: dict[str, Value | None] = {}  # each blob that is read too early, and its later namesake
    nodes, faults, pool, hinted_types = [], Faults(), AttributePool(), cache(_hinted_types)

    def add_input(value: Value, layer: NcnnLayer | None) -> None:
        inputs.append(value)
        value.declared = input_type(value.id, layer, value.declared, readers, len(inputs), notices)

    for layer, own in zip(layers, weights):
        for name in layer.bottoms:
            if name not in blobs:
                blobs[name], unmade[name] = Value(name), None
                add_input(blobs[name], None)
        operands = [*[blobs[name] for name in layer.bottoms], *own.values()]
        # A detector's hint is what one run found, or its input's shape if that run found nothing.
        hints = () if layer.type.endswith("DetectionOutput") else tuple(layer.hints)
        tops = list(map(Value, layer.tops, hinted_types(hints, len(layer.tops))))
        for top in tops:
            if top.id in unmade and unmade[top.id] is None:
                unmade[top.id] = top
            elif blobs.setdefault(top.id, top) is not top:  # ncnn finds the first blob of a name
                faults.duplicate(top.id, "blobs", severity="warning")
            if layer.type == "Input":
                add_input(top, layer)
        attributes = layer.parameters | {"_weights": list(own)} if own else layer.parameters
        node = Node(layer.name, "ncnn", layer.type, operands, tops, pool.shared(attributes))
        node.extension = None if layer.type in LAYER_TYPES else "custom"
        nodes.append(node)
    for index, (name, late) in enumerate(unmade.items()):
        reader = readers[name][0]
        message = f"{reader.name} reads {name}, which no earlier layer makes: it must be fed"
        if late and index < MOST_SEARCHES and (cycle := cycle_text(nodes, blobs[name], late)):
            message += f", since ncnn does not follow the cycle {cycle}"
        notices.append(Notice("unmade-blob", "warning", message))
    notices += faults.notices()
    outputs = [value for name, value in blobs.items() if name not in readers]
    return Graph("main", inputs, outputs, nodes, [v for own in weights for v in own.values()])


def _hinted_types(hints: tuple[int, ...], count: int) -> list[Declared | None]:
    """Of a layer's `count` tops. Each has its rank, w, h and c; or its rank, w, h, d and c."""
    step = len(hints) // (count or 1)
    if step not in (4, 5):
        return [None] * count
    return [_hinted_type(*hints[place * step : (place + 1) * step]) for place in range(count)]


def _hinted_type(rank: int, *stated: int) -> Declared | None:
    sizes = (*stated[:2], stated[-1]) if rank == 3 else stated[: max(rank, 0)]
    is_sound = rank > 0 and len(sizes) == rank and min(sizes) > 0
    return Declared(None, sizes[::-1]) if is_sound else None
