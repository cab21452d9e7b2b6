"""A GraphDef with its library, whether it came as binary, as text or as TFJS's JSON."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from tracer.formats.limits import check_op_count
from tracer.formats.source import Bytes
from tracer.formats.tensorflow.debug_info import DebugInfo
from tracer.formats.tensorflow.nodedef import AttributeReader, declared_shapes
from tracer.formats.tensorflow.nodes import FileContext, NodesByName
from tracer.formats.tensorflow.outputs import builtin_output_args, output_args_of
from tracer.formats.tensorflow.schema import DTYPES
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared
from tracer.wire.protobuf import WireError


class Library:
    """A GraphDef's functions. Only those that the traced graph can reach are built."""

    def __init__(self, context: FileContext, function_defs: Iterable[Any]) -> None:
        self._context = context
        self._definitions = {function.signature.name: function for function in function_defs}

    def reachable(self, nodes: Collection[Node]) -> dict[str, Graph]:
        """The functions that these nodes call, directly or not, by name."""
        built: dict[str, Graph] = {}
        pending = list(self._called(nodes)) if self._definitions else []
        for name in pending:
            if name not in built:
                built[name] = self._build(name)
                pending += self._called(built[name].nodes)
        every = chain(nodes, *[graph.nodes for graph in built.values()])
        if calls := [node for node in every if node.op == "XlaCallModule"]:
            from tracer.formats.tensorflow.xla_modules import read_modules

            built |= read_modules(calls, self._definitions, self._context.attributes.faults)
        return built

    def function(self, name: str) -> Graph | None:
        """A new copy of one function, for following ops that the trace does not run."""
        return self._build(name) if name in self._definitions else None

    def _called(self, nodes: Iterable[Node]) -> Iterator[str]:
        """The functions that the nodes name. A node whose op is a function is made a call."""
        known = self._definitions
        for node in nodes:
            if node.op in known:
                node.rule = "PartitionedCall"
                node.attributes = {**node.attributes, "f": node.op}
            for key, attribute in node.attributes.items():
                if key.startswith("_"):  # such as the gradient's function, which nothing runs
                    continue
                for item in attribute if type(attribute) is list else (attribute,):
                    if type(item) is str and item in known:
                        yield item

    def _build(self, name: str) -> Graph:
        definition = self._definitions[name]
        arguments = self._arguments(definition)
        body = NodesByName(self._context, definition.node_def, name, arguments)
        returned = {entry.key: entry.value for entry in definition.ret}
        outputs = []
        for arg in definition.signature.output_arg:
            if arg.name not in returned:
                raise InputError(f"function {name} does not return its result {arg.name}")
            outputs.append(body.value(returned[arg.name], f"the result {arg.name}"))
        return body.graph(name, list(arguments.values()), outputs, list(body.nodes.values()))

    def _arguments(self, definition: Any) -> dict[str, Value]:
        read = self._context.attributes.read
        shapes = dict(enumerate(declared_shapes(read(definition.attr).get("_input_shapes"))))
        for entry in definition.arg_attr:
            for shape in declared_shapes(read(entry.value.attr).get("_output_shapes")):
                shapes[entry.key] = shape
        arguments = {}
        for index, arg in enumerate(definition.signature.input_arg):
            dtype = DTYPES.get(arg.type)
            # A handle is a scalar, but some versions state its variable's shape here.
            declared = Declared(dtype, None if dtype == "resource" else shapes.get(index))
            arguments[arg.name] = Value(f"{arg.name}:0", declared, name=arg.name)
        return arguments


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
        **output_args_of(op_defs),
        **builtin_output_args(),
        **output_args_of(function.signature for function in functions),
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
