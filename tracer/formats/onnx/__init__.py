"""Reads ONNX models: external data, subgraphs and local functions included."""

from __future__ import annotations

from functools import cache, partial
from operator import attrgetter

from tracer.formats.faults import Faults, ReadableOps, bytes_missing, truncated
from tracer.formats.limits import check_op_count
from tracer.formats.onnx.attributes import AttributeDecoder
from tracer.formats.onnx.checks import check_header, check_imports
from tracer.formats.onnx.graphs import GraphContext, OnnxGraphReader, opsets_of
from tracer.formats.onnx.metadata import about, usage
from tracer.formats.onnx.schema import SCHEMA
from tracer.formats.onnx.tensors import TensorReader
from tracer.formats.source import Choices, Source
from tracer.formats.weight_files import WeightFiles
from tracer.ir.errors import InputError
from tracer.ir.graph import Demands, Graph, Model, Notice
from tracer.wire.protobuf import Document, TruncatedError, WireError

_FIRST_IR_WITH_OPSETS = 3
_ASSUMED_OPSET = 21
_LAST_OPSET = 28  # onnxruntime takes its last one for a domain that is not imported


def read(source: Source, choices: Choices) -> Model:
    document = Document(SCHEMA, source.data)
    try:
        return _model(document, source)
    except TruncatedError as error:
        count, last = document.remains("Model", "Node")
        remains = ReadableOps(count, last.op_type, last.name or "".join(last.output[:1]))
        extent = bytes_missing(len(source.data), error.needed)
        raise truncated("the ONNX file", extent, remains) from error
    except WireError as error:
        raise InputError(f"the ONNX file {error}") from error


def _model(document: Document, source: Source) -> Model:
    proto = document.parse("Model")
    if not proto.HasField("graph"):
        raise InputError("the ONNX file holds no graph; it may be truncated")
    check_op_count(len(proto.graph.node))
    opsets, notices = opsets_of(proto.opset_import), []
    if not opsets and proto.ir_version >= _FIRST_IR_WITH_OPSETS:
        # The opsets follow the graph in the file, so a cut just after the graph still parses.
        message = f"the file names no opset and may be truncated; it is read as {_ASSUMED_OPSET}"
        notices.append(Notice("missing-opset", "error", message, "fetch or export it again"))
    stated = f", opset {opsets['onnx']}" if "onnx" in opsets else ""
    numbers = {"IR version": proto.ir_version}
    numbers |= {f"opset of {domain}": version for domain, version in opsets.items()}
    faults, external = Faults(), WeightFiles(source, "external data file")
    check_header(document, proto, faults)
    imported = set(opsets)
    opsets.setdefault("onnx", _LAST_OPSET if opsets else _ASSUMED_OPSET if notices else 1)
    tensors = TensorReader(document, external, faults)
    decoder = AttributeDecoder(document, tensors)
    reader = OnnxGraphReader(document, decoder, tensors, faults, proto.functions)
    graph = reader.graph(proto.graph, GraphContext(opsets))
    functions = reader.functions(opsets)
    for name in decoder.incomplete if proto.ir_version > 1 else ():
        message = f"the attribute {name!r} states no type" if name else "an attribute has no name"
        faults.add("invalid-graph", message, "fetch or export the model again")
    if imported:
        check_imports(reader.domains, imported, graph, faults)
    if "com.microsoft" in map(attrgetter("domain"), proto.opset_import):
        _add_compiled_files(graph, source)
    return Model(
        "onnx",
        f"ONNX model{stated}",
        graph,
        functions,
        notices + external.notices() + faults.notices(),
        weight_files=list(external.files),
        missing_files=list(external.faults),
        usage=partial(usage, graph, proto.metadata_props),
        about=partial(about, proto),
        demands=partial(Demands, numbers),
    )


def _add_compiled_files(graph: Graph, source: Source) -> None:
    """An EPContext that does not embed its compiled subgraph has the name of a file instead."""
    files = cache(source.unread)
    for node in graph.nodes:
        if node.op == "EPContext" and not node.attributes.get("embed_mode", 1):
            name = node.attributes.get("ep_cache_context")
            node.payload = files(name) if name and isinstance(name, str) else None
