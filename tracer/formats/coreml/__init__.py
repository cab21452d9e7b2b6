"""Reads Core ML models: ML Programs, neural networks and pipelines, and the interface of others."""

from __future__ import annotations

from functools import partial
from typing import Any

from msgspec.structs import replace

from tracer.formats.coreml.description import about, feature_type, usage
from tracer.formats.coreml.layers import kind_of, plain_fields
from tracer.formats.coreml.network import network_graph
from tracer.formats.coreml.program import function_graph
from tracer.formats.coreml.schema import SCHEMA
from tracer.formats.coreml.values import MilValueReader
from tracer.formats.faults import ReadableOps, bytes_missing, truncated
from tracer.formats.source import Choices, Source, other_signatures
from tracer.formats.weight_files import WeightFiles
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Node, Notice, Value
from tracer.ir.unread import Unread
from tracer.wire.protobuf import Document, TruncatedError, WireError

_NETWORKS = ("neuralNetwork", "neuralNetworkClassifier", "neuralNetworkRegressor")
_PIPELINES = ("pipeline", "pipelineClassifier", "pipelineRegressor")


def read(source: Source, choices: Choices) -> Model:
    document, blobs = Document(SCHEMA, source.data), WeightFiles(source, "weight file")
    try:
        model = document.parse("Model")
        kind = model.WhichOneof("kind")
        reader = _ModelReader(document, blobs)
        graph = reader.graph(model, choices.signature)
    except TruncatedError as error:
        extent = bytes_missing(len(source.data), error.needed)
        raise truncated("the Core ML file", extent, _remains(document)) from error
    except WireError as error:
        raise InputError(f"the Core ML file {error}") from error
    return Model(
        "coreml",
        f"Core ML {kind or 'model'}, specification {model.specificationVersion}",
        graph,
        notices=reader.notices + reader.faults.notices() + blobs.notices(),
        weight_files=list(blobs.files),
        missing_files=list(blobs.faults),
        choices_taken={"signature"} if kind == "mlProgram" else (),
        usage=partial(usage, model, graph),
        about=partial(about, model),
    )


def _remains(document: Document) -> ReadableOps:
    """The layers or operations that a truncated file still holds."""
    count, layer = document.remains("Model", "Layer")
    if count:
        return ReadableOps(count, kind_of(layer)[0], layer.name)
    count, last = document.remains("Model", "Operation")
    return ReadableOps(count, last.type, last.outputs[0].name if last.outputs else "")


class _ModelReader:
    """Makes a graph of any kind of Core ML model. A pipeline has a node for each stage."""

    def __init__(self, document: Document, blobs: WeightFiles) -> None:
        self._document, self._literals = document, MilValueReader(document, blobs)
        self.faults = self._literals.faults
        self.notices: list[Notice] = []

    def graph(self, model: Any, function: str | None = None) -> Graph:
        kind, description = model.WhichOneof("kind"), model.description
        if kind == "mlProgram":
            return self._function(model.mlProgram.functions, description, function)
        if kind in _NETWORKS:
            return network_graph(self._document, kind, getattr(model, kind), description)
        inputs = [Value(feature.name, feature_type(feature)) for feature in description.input]
        features = {value.id: value for value in inputs}
        if kind in _PIPELINES:
            pipeline = model.pipeline if kind == "pipeline" else getattr(model, kind).pipeline
            names = dict(enumerate(pipeline.names))
            nodes = [
                self._stage(names.get(index) or f"model{index}", stage, features)
                for index, stage in enumerate(pipeline.models)
            ]
        else:
            nodes = [self._stage(kind or "model", model, features)]
        outputs = [features.get(one.name) or Value(one.name) for one in description.output]
        return Graph("main", inputs, outputs, nodes)

    def _function(self, functions: Any, description: Any, wanted: str | None) -> Graph:
        name = wanted or description.defaultFunctionName or "main"
        if name not in functions:
            known = (
                f"its functions are {', '.join(sorted(functions))}" if functions else "it has none"
            )
            raise InputError(f"this Core ML model has no function named {name!r}; {known}")
        self.notices += other_signatures(f"the function {name}", sorted(set(functions) - {name}))
        signature = next((one for one in description.functions if one.name == name), description)
        return function_graph(name, functions[name], signature, self._literals)

    def _stage(self, name: str, model: Any, features: dict[str, Value]) -> Node:
        """One whole model as an op, which reads and adds to `features`."""
        kind, description = model.WhichOneof("kind"), model.description
        inputs = [features.get(one.name) or Value(one.name) for one in description.input]
        outputs = [Value(one.name, feature_type(one)) for one in description.output]
        node = Node(name, "coreml", kind or "unknown model", inputs, outputs, {})
        if kind in (*_NETWORKS, *_PIPELINES, "mlProgram"):
            body = replace(self.graph(model), name=name)
            made = {value.id: value for value in body.outputs}
            body.outputs = [made.get(value.id) or Value(value.id) for value in outputs]
            given = {value.id: value for value in inputs}
            # A program's states are inputs that its description lists apart.
            node.inputs = [given.get(value.id) for value in body.inputs]
            node.rule, node.attributes = "model call", {"model": body}
            node.attributes["_rank5"] = (
                kind in _NETWORKS and not getattr(model, kind).arrayInputShapeMapping
            )
        elif kind == "nonMaximumSuppression":
            node.rule, node.attributes = (
                "model suppression",
                plain_fields(model.nonMaximumSuppression),
            )
        elif kind is not None:
            node.rule, node.payload = "model interface", Unread(lambda: [getattr(model, kind)])
        else:
            node.payload = Unread(lambda: [self._document.data])
        features.update({value.id: value for value in outputs})
        return node
