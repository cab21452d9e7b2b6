"""What onnxruntime or ONNX's checker refuses in a model as a whole."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tracer.formats.faults import Faults
from tracer.ir.graph import Graph, Node
from tracer.wire.protobuf import Document

_RUNS = "onnxruntime takes it, and onnx.checker does not"


def check_header(document: Document, proto: Any, faults: Faults) -> None:
    if not proto.HasField("ir_version"):
        faults.add("invalid-graph", "the file states no IR version", "set its ir_version")
    weights = None
    for info in proto.graph.input:
        stated = document.decode("Type", info.type)
        if not info.type or (stated.HasField("tensor_type") and not stated.tensor_type.elem_type):
            weights = weights or {tensor.name for tensor in proto.graph.initializer}
            if info.name not in weights:
                message = f"the input {info.name!r} has no element type"
                faults.add("invalid-graph", message, "give it the type that it is fed in")


def check_imports(
    used: Mapping[str, Node], imported: Collection[str], graph: Graph, faults: Faults
) -> None:
    """`used` has a node of each named domain. onnxruntime imports each domain that it has."""
    if "onnx" not in imported:
        used = {**used, **{n.dialect: n for n in graph.nodes[::-1] if not n.rule}}
    for domain, node in used.items():
        if domain not in imported:
            name = "the standard domain" if domain == "onnx" else f"the domain {domain!r}"
            message = f"{name} is not imported, so the op has no version"
            advice = "add the domain and its version to the model's opset_import"
            faults.add("missing-opset", message, advice, node, "warning")


def check_order(
    nodes: Sequence[Node], ordered: Sequence[Node], is_main: bool, faults: Faults
) -> None:
    advice = "sort the nodes, as toposort() of onnx-graphsurgeon does"
    advice += f"; {_RUNS}" if is_main else ""
    faults.out_of_order(nodes, ordered, advice, "warning" if is_main else "error")
