"""A graph model's topology is a GraphDef as JSON, with its constants moved to the shards."""

from __future__ import annotations

from typing import Any

from tracer.formats.json_text import member, parse_object
from tracer.formats.source import Source
from tracer.formats.tensorflow.graphdef import graph_versions, open_graph
from tracer.formats.tensorflow.interface import main_graph
from tracer.formats.tensorflow.nodedef import AttributeReader
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.formats.tfjs.metadata import describe
from tracer.formats.tfjs.weights import read_manifest
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model
from tracer.wire.jsonproto import JsonEncoder
from tracer.wire.protobuf import Document, WireError

INITIALIZER = "modelInitializer"  # the graph that fills the tables; it is kept among the functions
_OP = rb'(?:"name"\s*:\s*"(?P<name>[^"]{0,999})"\s*,\s*)?"op"\s*:\s*"(?P<type>\w+)"'


def read_graph_model(source: Source) -> Model:
    members = parse_object(source.data, "the TFJS model", _OP)
    weights = read_manifest(source, member(members, "weightsManifest", "weights_manifest") or [])
    document, encoder = Document(SCHEMA, b""), JsonEncoder(SCHEMA)
    attributes = AttributeReader(document, Absent("the weights that the manifest does not list"))
    functions: dict[str, Graph] = {}
    versions: dict[str, int] = {}

    def build(topology: Any, signature: Any) -> Graph:
        graph_def = document.decode("GraphDef", encoder.encode("GraphDef", topology))
        named = document.decode("SignatureDef", encoder.encode("SignatureDef", signature or {}))
        body, library = open_graph(graph_def, attributes, weights=weights.constants)
        graph = main_graph(body, named, prune=False)
        functions.update(library.reachable(graph.nodes))
        versions.update(graph_versions(graph_def))
        return graph

    try:
        initializer = member(members, INITIALIZER, "model_initializer")
        if member(initializer, "node"):
            functions[INITIALIZER] = build(initializer, None)
            functions[INITIALIZER].name = INITIALIZER
        graph = build(
            member(members, "modelTopology", "model_topology") or members, _signature(members)
        )
    except WireError as error:
        raise InputError(f"the TFJS model {error}") from None
    for body in (graph, *functions.values()) if weights.quantization else ():
        for value in (value for node in body.nodes for value in node.outputs):
            if value and value.constant:
                value.quantization = weights.quantization.get(value.constant)
    description = "TFJS graph model"
    notices = weights.notices + attributes.faults.notices()
    model = Model("tfjs", description, graph, functions, notices, weights.files, weights.missing)
    describe(model, members, versions)
    return model


def _signature(members: dict[str, Any]) -> Any:
    """Converters before 2.8 put it among the user's metadata, which may hold anything."""
    metadata = member(members, "userDefinedMetadata", "user_defined_metadata")
    older = member(metadata, "signature")
    return members.get("signature") or (older if isinstance(older, dict) else None)
