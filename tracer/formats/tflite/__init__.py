"""Reads a TFLite (LiteRT) model, which is one FlatBuffer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tracer.formats.flatbuffer_faults import unreadable
from tracer.formats.source import Choices, Source, other_signatures
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.formats.tflite.subgraphs import Subgraphs
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Demands, Graph, Model, Usage, Value
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable

_SCHEMA_VERSION = 3
_TO_OPS = SLOT["Model.subgraphs"], SLOT["SubGraph.operators"]
_VECTORS = SLOT["Model.operator_codes"], SLOT["Model.subgraphs"], SLOT["Model.buffers"]


def read(source: Source, choices: Choices) -> Model:
    with _refusing_damage(source):
        return _model(source, choices)


@contextmanager
def _refusing_damage(source: Source) -> Iterator[None]:
    """Words a FlatBuffer's error for the user. `check --target` may meet one after the trace."""
    try:
        yield
    except FlatBufferError as error:
        raise unreadable("this TFLite model", source.data, error, _TO_OPS, _VECTORS) from error


def _model(source: Source, choices: Choices) -> Model:
    buffer = FlatBuffer(source.data)
    root = buffer.root()
    if (version := root.scalar(SLOT["Model.version"], "I")) != _SCHEMA_VERSION:
        raise InputError(
            f"this TFLite model has schema version {version}, "
            f"and only version {_SCHEMA_VERSION} can be run or traced"
        )
    storage = BufferStorage(source, buffer, root)
    subgraphs = Subgraphs(root, storage, source.data)
    if not subgraphs.names:
        raise InputError("this TFLite model has no subgraph")
    stored = root.tables(SLOT["Model.signature_defs"])
    signatures = {one.text(SLOT["SignatureDef.signature_key"]): one for one in stored}
    key, index = _entry_point(signatures, subgraphs.names, choices.signature)
    graph, functions = subgraphs.read(index)
    notices, description = storage.notices(), "TFLite model"
    if key is not None:
        _add_aliases(graph, signatures[key])
    if others := [other for other in signatures if other != key]:
        traced = f"subgraph {graph.name}" if key is None else f"signature {key}"
        description += f", {traced}"
        notices += other_signatures(f"the {traced}", others)
    missing = [name for name, data in storage.files.items() if isinstance(data, str)]
    model = Model("tflite", description, graph, functions, notices, list(storage.files), missing)
    model.choices_taken = {"signature"}
    model.all_ops = subgraphs.custom_ops
    model.usage = partial(_usage, graph, index, source, root)
    model.about = partial(_about, source, root)
    model.demands = partial(_demands, source, root, index)
    return model


def _demands(source: Source, root: FlatTable, index: int) -> Demands:
    from tracer.formats.tflite.demands import demands

    with _refusing_damage(source):
        return demands(root, index)


def _about(source: Source, root: FlatTable) -> About:
    from tracer.formats.tflite.metadata import about

    return about(source.data, root)


def _usage(graph: Graph, index: int, source: Source, root: FlatTable) -> dict[Value, Usage]:
    from tracer.formats.tflite.metadata import usage

    return usage(graph, index, source.data, root)


def _entry_point(
    signatures: dict[str, FlatTable], subgraphs: list[str], wanted: str | None
) -> tuple[str | None, int]:
    """The signature to trace, if any, and its subgraph. The interpreter's default is subgraph 0."""
    slot = SLOT["SignatureDef.subgraph_index"]
    indices = {key: one.scalar(slot, "I") for key, one in signatures.items()}
    if wanted is not None and wanted in indices:
        return wanted, indices[wanted]
    if wanted is not None and wanted not in subgraphs:
        known = f"its signatures are {', '.join(indices)}" if indices else "it has none"
        raise InputError(f"this TFLite model has no signature named {wanted!r}; {known}")
    index = 0 if wanted is None else subgraphs.index(wanted)
    return next((key for key in indices if indices[key] == index), None), index


def _add_aliases(graph: Graph, signature: FlatTable) -> None:
    """Lets the user name an input or an output by its key in the signature."""
    for side, values in (("inputs", graph.inputs), ("outputs", graph.outputs)):
        by_id = {value.id: value for value in values}
        for pair in signature.tables(SLOT[f"SignatureDef.{side}"]):
            value = by_id.get(str(pair.scalar(SLOT["TensorMap.tensor_index"], "I")))
            if value is not None and (key := pair.text(SLOT["TensorMap.name"])):
                value.aliases += (key,)
