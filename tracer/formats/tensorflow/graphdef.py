"""A GraphDef with its library, whether it came as binary, as text or as TFJS's JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracer.formats.limits import check_op_count
from tracer.formats.source import Bytes
from tracer.formats.tensorflow.debugging import DebugInfo
from tracer.formats.tensorflow.functions import Library
from tracer.formats.tensorflow.nodedef import AttributeReader
from tracer.formats.tensorflow.nodes import FileContext, NodesByName
from tracer.formats.tensorflow.outputs import defined, registered
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Node
from tracer.wire.protobuf import WireError


def open_graph(
    graph_def: Any,
    attributes: AttributeReader,
    op_defs: Iterable[Any] = (),
    weights: Mapping[str, Constant] | None = None,
    debug_info: Bytes = b"",
) -> tuple[NodesByName, Library]:
    """The top-level nodes and the functions. Raises WireError as well as InputError."""
    if not graph_def.node:
        raise InputError("the TensorFlow graph has no nodes")
    check_op_count(len(graph_def.node))
    functions = graph_def.library.function
    output_args = {
        **defined(op_defs),
        **registered(),
        **defined(function.signature for function in functions),
    }
    debug = DebugInfo(debug_info or graph_def.debug_info)
    producer = graph_def.versions.producer
    context = FileContext(attributes, output_args, producer, debug, weights or {}, weights is None)
    return NodesByName(context, graph_def.node), Library(context, functions)


def graph_versions(graph_def: Any) -> dict[str, int]:
    versions = graph_def.versions
    return {"GraphDef": versions.producer, "least GraphDef reader": versions.min_consumer}


def all_ops(graph_def: Any, attributes: AttributeReader) -> Iterator[Node]:
    """Every op of the file, even if no signature needs it or nothing calls its function."""
    for node_defs in (graph_def.node, *[one.node_def for one in graph_def.library.function]):
        for node_def in node_defs:
            try:
                stated = attributes.read(node_def.attr if node_def.op != "Const" else ())
            except (InputError, WireError):  # damage here need not stop a trace
                stated = {}
            yield Node(node_def.name, "tensorflow", node_def.op, (), (), stated)
