"""Reads TensorFlow's GraphDef, MetaGraph and SavedModel, as binary or as text."""

from __future__ import annotations

from tracer.formats.faults import ReadableOps, bytes_missing, truncated, truncated_text
from tracer.formats.source import Choices, Source
from tracer.formats.tensorflow.container import open_document
from tracer.formats.tensorflow.graphdef import all_ops, graph_versions, open_graph
from tracer.formats.tensorflow.interface import main_graph
from tracer.formats.tensorflow.nodedef import AttributeReader
from tracer.formats.tensorflow.tables import Tables, has_tables
from tracer.formats.usage import about_of
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.wire.protobuf import Document, TruncatedError, WireError

_SUBJECT = "the TensorFlow file"
_TEXT_OP = rb'(?:name:\s*"(?P<name>[^"\n]{0,999})"\s*)?op:\s*"(?P<type>\w+)"'


def read(source: Source, choices: Choices) -> Model:
    document, kind = open_document(source.data)
    try:
        return _model(document, kind, source, choices.signature)
    except TruncatedError as error:
        if not error.needed:
            raise truncated_text(_SUBJECT, source.data, _TEXT_OP) from None
        count, last = document.remains(kind, "NodeDef")
        extent = bytes_missing(len(source.data), error.needed)
        raise truncated(_SUBJECT, extent, ReadableOps(count, last.op, last.name)) from None
    except WireError as error:
        raise InputError(f"{_SUBJECT} {error}") from None


def _model(document: Document, kind: str, source: Source, signature: str | None) -> Model:
    message, attributes = document.parse(kind), AttributeReader(document)
    if kind != "GraphDef":
        from tracer.formats.tensorflow.metagraph import read_meta_graph, read_saved_model

        reader = read_saved_model if kind == "SavedModel" else read_meta_graph
        model = reader(source, message, attributes, signature)
        model.choices_taken = {"signature"}
    else:
        body, library = open_graph(message, attributes)
        graph = main_graph(body, None, prune=False)
        model = Model("tensorflow", "TensorFlow GraphDef", graph, library.reachable(graph.nodes))
        model.all_ops = lambda: all_ops(message, attributes)
        model.about = lambda: about_of((), graph_versions(message), {})
        if has_tables(model):
            Tables(source, library).fill(model, graph.nodes)
    model.notices = [*model.notices, *attributes.faults.notices()]
    return model
