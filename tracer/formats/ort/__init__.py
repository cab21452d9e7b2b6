"""Reads onnxruntime's own format, .ort, which its mobile and web builds load."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tracer.formats.faults import Faults
from tracer.formats.flatbuffer_faults import unreadable
from tracer.formats.ort.graphs import OrtGraphReader
from tracer.formats.ort.schema import SLOT
from tracer.formats.source import Choices, Source
from tracer.formats.usage import about_of
from tracer.ir.graph import Demands, Graph, Model, Usage, Value
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable

_TO_GRAPH = SLOT["InferenceSession.model"], SLOT["Model.graph"]


class _MetadataEntry(NamedTuple):
    key: str
    value: str


def read(source: Source, choices: Choices) -> Model:
    try:
        return _model(FlatBuffer(source.data))
    except FlatBufferError as error:
        to_ops = [SLOT["Graph.nodes"]]
        raise unreadable("this .ort model", source.data, error, to_ops, (), _TO_GRAPH) from error


def _model(buffer: FlatBuffer) -> Model:
    session, faults = buffer.root(), Faults()
    model = _required(session, "InferenceSession.model")
    graph = OrtGraphReader(faults).graph(_required(model, "Model.graph"), "main", ChainMap())
    # These lie last in the file, so reading them shows whether it is truncated.
    texts = {
        field: model.text(SLOT[f"Model.{field}"])
        for field in ("producer_name", "producer_version", "doc_string", "domain")
    }
    entries = [
        _MetadataEntry(
            *[one.text(SLOT[f"StringStringEntry.{field}"]) for field in _MetadataEntry._fields]
        )
        for one in model.tables(SLOT["Model.metadata_props"])
    ]
    opsets = {
        one.text(SLOT["OperatorSetId.domain"]): one.scalar(SLOT["OperatorSetId.version"], "q")
        for one in model.tables(SLOT["Model.opset_import"])
    }
    # onnxruntime lists every domain that it knows, used or not.
    used = {"", *[node.dialect for node in graph.nodes]}
    versions = {
        "ORT format": session.text(SLOT["InferenceSession.ort_version"]),
        "IR": model.scalar(SLOT["Model.ir_version"], "q"),
        **{f"{name} opset".lstrip(): opsets[name] for name in sorted(used & opsets.keys())},
        "model": model.scalar(SLOT["Model.model_version"], "q") % (2**63 - 1),  # which means none
    }
    producer = texts.pop("producer_name"), texts.pop("producer_version")
    if buffer.flaw:
        message = f"the file is malformed near byte {buffer.flaw:,}, so onnxruntime refuses it"
        faults.add("invalid-graph", message, "fetch or convert the model again")
    return Model(
        "ort",
        "onnxruntime model" + (f", opset {opsets['']}" if "" in opsets else ""),
        graph,
        notices=faults.notices(),
        demands=partial(_demands, graph, opsets),
        usage=partial(_usage, graph, entries),
        about=partial(about_of, producer, versions, texts | dict(entries)),
    )


def _required(table: FlatTable, field: str) -> FlatTable:
    if (found := table.table(SLOT[field])) is None:
        raise FlatBufferError(f"its {field} is missing")
    return found


def _demands(graph: Graph, opsets: dict[str, int]) -> Demands:
    """The opsets in use. onnxruntime ignores the others, and the file's IR version."""
    from tracer.effects.known import nodes_in

    used = {node.dialect for node in nodes_in([graph])}
    named = {domain or "onnx": version for domain, version in opsets.items()}
    return Demands({f"opset of {domain}": named[domain] for domain in used & named.keys()})


def _usage(graph: Graph, entries: Sequence[_MetadataEntry]) -> dict[Value, Usage]:
    from tracer.formats.onnx.metadata import usage

    return usage(graph, entries)
