"""What a description and a classifier say of the model, its inputs and its outputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracer.formats.usage import described, labels_in, texts_of
from tracer.ir.graph import About, Graph, Usage, Value

_TOOLS = "com.github.apple."  # ahead of the keys that coremltools adds
_ORDERS = {20: "RGB", 30: "BGR"}
_VERDICTS = ("string", "int64", "map")  # the types of what a classifier adds to the outputs


def about(model: Any) -> About:
    description, own = model.description, model.description.metadata
    stated = {"description": own.shortDescription, "author": own.author, "license": own.license}
    for side in ("input", "output"):
        stated |= {f"{side} {one.name}": one.shortDescription for one in getattr(description, side)}
    stated |= sorted((one.key.removeprefix(_TOOLS), one.value) for one in own.userDefined)
    tools = stated.pop("coremltools.version", None)
    opsets = sorted({function.opset for function in model.mlProgram.functions.values()})
    versions = {"specification": model.specificationVersion, "opset": ", ".join(opsets)}
    producer = ("coremltools", tools) if tools else ()
    return described(producer, {**versions, "model": own.versionString}, stated)


def usage(model: Any, graph: Graph) -> dict[Value, Usage]:
    """How inputs are fed and outputs read. In a pipeline, each stage may say a part of this."""
    fed: dict[str, Usage] = {}
    read = labels_in(texts_of(model.description.metadata.userDefined))
    for stage in _stages(model):
        description, kind = stage.description, stage.WhichOneof("kind")
        signature = next((f for f in description.functions if f.name == graph.name), description)
        fed |= {one.name: stated for one in signature.input if (stated := dict(_fed(one.type)))}
        if kind in ("neuralNetworkClassifier", "nonMaximumSuppression"):
            holder = getattr(stage, kind)
            labels = holder.stringClassLabels.vector or holder.int64ClassLabels.vector
            read = {"labels": tuple(map(str, labels))} if labels else read
    if classes := _classes(graph):
        read = {"labels": classes}
    verdicts = [one for one in graph.outputs if one.declared and one.declared.dtype in _VERDICTS]
    found = {value: fed[value.id] for value in graph.inputs if value.id in fed}
    return found | dict.fromkeys(verdicts or graph.outputs, read)


def _stages(model: Any) -> list[Any]:
    stages = [model]
    for stage in stages:
        if (kind := stage.WhichOneof("kind") or "").startswith("pipeline"):
            stages += (stage if kind == "pipeline" else getattr(stage, kind)).pipeline.models
    return stages


def _fed(stated: Any) -> Iterator[tuple[str, Any]]:
    if order := _ORDERS.get(stated.imageType.colorSpace):
        yield "colour order", order
    if stated.isOptional and stated.HasField("multiArrayType"):
        array = stated.multiArrayType
        default = array.intDefaultValue or array.floatDefaultValue or array.doubleDefaultValue
        yield "default value", (default,)


def _classes(graph: Graph) -> tuple[str, ...]:
    """The labels of an ML Program's `classify` op, which has them as an operand."""
    nodes = list(graph.nodes)
    for node in nodes:
        nodes += [inner for body in node.bodies() for inner in body.nodes]
        if node.op == "classify":
            value = dict(zip(node.attributes.get("_parameters", ()), node.inputs)).get("classes")
            return tuple(map(str, (value and value.constant and value.constant.elements()) or ()))
    return ()
