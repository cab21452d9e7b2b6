"""Chooses a top-level graph's inputs and outputs: by a signature, or else by its structure."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from tracer.formats.tensorflow.nodes import PLACEHOLDERS, NodesByName
from tracer.formats.tensorflow.schema import DTYPES
from tracer.formats.tensorflow.tensors import shape_of
from tracer.formats.tensorflow.variables import VARIABLES
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared

_LAST_SHAPELESS_VERSION = 21  # up to here, a Placeholder's empty shape means "unknown"

# Ops whose results are no outputs of the model, even if nothing reads them.
_BOOKKEEPING = re.compile(
    r"Const|Placeholder.*|(Ref)?(Switch|NextIteration|Enter)|Assign.*|.*Apply.*|Variable(V2)?"
    r"|VarHandleOp|ReadVariableOp|VarIsInitializedOp|IsVariableInitialized|.*Summary.*"
    r"|Queue(Size|IsClosed).*|IteratorToStringHandle|LookupTable(Size|Export).*"
)
# Importing a TF1 loop into a function leaves these placeholders behind, and nothing reads them.
_LEFT_OVER = re.compile(r"(^|/)unused_control_flow_input(_\d+)?$")
_SCAFFOLDING = re.compile(r"Func/|(save|gradients|report_uninitialized_\w+?)(_\d+)?/|.*/read$")


def main_graph(body: NodesByName, signature: Any | None, prune: bool) -> Graph:
    """The main graph. With `prune`, only the nodes that the signature's outputs need are kept."""
    nodes = list(body.nodes.values())
    placeholders = [node for node in nodes if node.op in PLACEHOLDERS and node.outputs]
    _declare_placeholders(placeholders)
    fed = _signature_values(body, signature.inputs, declare=True) if signature else []
    outputs = _signature_values(body, signature.outputs, declare=False) if signature else []
    if prune and outputs:
        nodes = needed_nodes(nodes, outputs, set(fed))
    else:
        fed = [value for value in fed if _producer(body, value).op in PLACEHOLDERS]
    for value in fed:
        value.constant = None
        if (node := _producer(body, value)).op not in PLACEHOLDERS:
            _detach(node, value)
    kept = {
        node for node in {*placeholders}.intersection(nodes) if not _LEFT_OVER.search(node.name)
    }
    found = [first for node in placeholders if node in kept and (first := node.outputs[0])]
    inputs = list(dict.fromkeys(fed + found))
    nodes = [node for node in nodes if any(node.outputs) or not node.outputs]
    graph = body.graph("main", inputs, outputs or _unread_results(nodes), nodes)
    graph.optional_inputs = _optional_inputs(nodes)
    if any(node.op in VARIABLES for node in nodes) and not (prune and outputs):
        graph.on_request = {*nodes} - {*needed_nodes(nodes, graph.outputs, set(fed))}
    return graph


def _optional_inputs(nodes: Sequence[Node]) -> list[Value]:
    """Declares the type of each PlaceholderWithDefault, and returns their results."""
    values = []
    for node in nodes:
        if node.op == "PlaceholderWithDefault" and (value := node.outputs[0]):
            dtype, shape = node.attributes.get("dtype"), node.attributes.get("shape")
            stated = shape if type(shape) is tuple else None
            value.declared = Declared(dtype if isinstance(dtype, str) else None, stated)
            values.append(value)
    return values


def _declare_placeholders(placeholders: Sequence[Node]) -> None:
    """Gives each placeholder's result the type that its attributes state."""
    # Freezing tools drop the version, but no old writer could state a partly known shape.
    stated = [node.attributes.get("shape", ()) for node in placeholders]
    is_modern = any(shape is None or (type(shape) is tuple and None in shape) for shape in stated)
    for node in placeholders:
        value, shape = node.outputs[0], node.attributes.get("shape")
        assert value is not None
        is_old = node.version <= _LAST_SHAPELESS_VERSION and not is_modern
        if type(shape) is not tuple or (not shape and is_old):
            shape = value.declared.shape if value.declared else None
        dtype = node.attributes.get("dtype", node.attributes.get("T"))
        value.declared = Declared(dtype if isinstance(dtype, str) else None, shape)


def _signature_values(body: NodesByName, entries: Iterable[Any], declare: bool) -> list[Value]:
    """The inputs or the outputs of a signature, sorted by key, since a map has no order."""
    values = []
    for entry in sorted(entries, key=lambda entry: _natural_key(entry.key.removesuffix(":0"))):
        for key, reference, info in _components(entry.key, entry.value):
            if body.producer(reference) is None:  # optimised away after the signature was made
                continue
            value = body.value(reference, "the signature")
            if key not in (value.id, value.name, *value.aliases):
                value.aliases += (key,)
            if declare and info is not None:
                _refine(value, info)
            values.append(value)
    return values


def _components(key: str, info: Any) -> Iterator[tuple[str, str, Any | None]]:
    """The key, the tensor name and the type of each dense part of a signature's tensor."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}.{part}", getattr(info.coo_sparse, f"{part}_tensor_name"), None
    elif info.HasField("composite_tensor"):
        for index, component in enumerate(info.composite_tensor.components):
            yield f"{key}.{index}", component.name, component
    else:
        yield key, info.name or key, info


def _refine(value: Value, info: Any) -> None:
    """Fills in the unknown parts of an input's type from the signature."""
    known = value.declared or Declared(None, None)
    shape = known.shape
    if shape is None and info.HasField("tensor_shape"):
        shape = shape_of(info.tensor_shape)
    value.declared = Declared(known.dtype or DTYPES.get(info.dtype), shape)


def _natural_key(key: str) -> list[tuple[int, str]]:
    """A sort key that puts "input_2" before "input_10"."""
    parts = re.split(r"([0-9]+)", key)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]


def _producer(body: NodesByName, value: Value) -> Node:
    return body.nodes[value.id.rpartition(":")[0]]


def _detach(node: Node, fed: Value) -> None:
    """Removes a result from its node, since the signature feeds that tensor as an input."""
    node.outputs = [None if value is fed else value for value in node.outputs]


def needed_nodes(
    nodes: Sequence[Node], outputs: Sequence[Value], fed: Collection[Value], *goals: Node
) -> list[Node]:
    """The nodes that must run for `outputs` and `goals`, if the tensors `fed` are given."""
    producers = {value: node for node in nodes for value in node.outputs if value}
    needed = {producers[value] for value in fed if producers[value].op in PLACEHOLDERS}
    pending = [*goals, *[producers[value] for value in outputs if value not in fed]]
    while pending:
        node = pending.pop()
        if node not in needed:
            needed.add(node)
            pending += [
                producers[one] for one in node.inputs if one in producers and one not in fed
            ]
            pending += node.after
    return [node for node in nodes if node in needed]


def _unread_results(nodes: Sequence[Node]) -> list[Value]:
    """The outputs of a graph with no signature: results that nothing reads, less bookkeeping."""
    returned = [node.inputs[0] for node in nodes if node.op == "_Retval" and node.inputs]
    if returned:
        return list(filter(None, returned))
    read = {value for node in nodes for value in node.inputs}
    awaited = {before for node in nodes for before in node.after}
    switched = {value for node in nodes if node.op == "Switch" for value in node.outputs}
    predicates = {value for node in nodes if node.op == "Switch" for value in node.inputs[1:]}
    ends = [node for node in nodes if node.outputs and read.isdisjoint(node.outputs)]
    meant = [
        node
        for node in ends
        if node not in awaited
        and not _BOOKKEEPING.fullmatch(node.op)
        and not _SCAFFOLDING.match(node.name)
        and not (node.op in ("Identity", "Exit") and node.inputs and node.inputs[0] in switched)
        and not (node.op == "Identity" and node.inputs and node.inputs[0] in predicates)
    ]
    # The later results of these are statistics and indices, which only the op's gradient reads.
    first_only = ("FusedBatchNorm", "Merge")
    return [
        value
        for node in meant or ends
        for value in (node.outputs[:1] if node.op.startswith(first_only) else node.outputs)
        if value
    ]
