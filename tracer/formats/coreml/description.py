"""What a model's description says: the types and the use of its inputs and outputs, and metadata.

Core ML calls an input or an output a feature.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tracer.formats.usage import about_of, labels_in, texts_of
from tracer.ir.graph import About, Graph, Usage, Value
from tracer.ir.types import Declared, DeclaredDim, Interval

ARRAY_DTYPES = {
    65552: "float16",
    65568: "float32",
    65600: "float64",
    131080: "int8",
    131104: "int32",
}
# The channels of each colour space, in their order.
COLOURS = {10: ["gray"], 20: ["red", "green", "blue"], 30: ["blue", "green", "red"], 40: ["gray"]}

_PLAIN = {
    "int64Type": Declared("int64", ()),
    "doubleType": Declared("float64", ()),
    "stringType": Declared("string", ()),
    "dictionaryType": Declared("map", None, (Declared("float64", ()),)),
}
_TOOLS = "com.github.apple."  # ahead of the keys that coremltools adds
_ORDERS = {20: "RGB", 30: "BGR"}
_PREDICTION_TYPES = ("string", "int64", "map")  # the types of what a classifier adds to the outputs


def feature_type(feature: Any) -> Declared:
    """The type of an input or an output. An image is (1, C, H, W)."""
    stated, kind = feature.type, feature.type.WhichOneof("kind")
    if kind == "multiArrayType":
        array = stated.multiArrayType
        dtype = ARRAY_DTYPES.get(array.dataType)
        if ranges := tuple(map(_dim_in_range, array.shapeRange.sizeRanges)):
            return Declared(dtype, ranges, accepted=(ranges,))
        listed = tuple([tuple(one.shape) for one in array.enumeratedShapes.shapes])
        # The default shape is left out where there are others, since it is one of them.
        return Declared(
            dtype, _common_shape(feature.name, listed or [array.shape]), accepted=listed
        )
    if kind == "imageType":
        return _image_type(feature.name, stated.imageType)
    if kind == "sequenceType":
        item = "string" if stated.sequenceType.HasField("stringType") else "int64"
        return Declared("sequence", None, (Declared(item, ()),))
    return _PLAIN.get(kind, Declared(None, None))


def _image_type(name: str, image: Any) -> Declared:
    lead = 1, len(COLOURS.get(image.colorSpace, ())) or None
    if image.HasField("imageSizeRange"):
        ranges = image.imageSizeRange.heightRange, image.imageSizeRange.widthRange
        shape = (*lead, *map(_dim_in_range, ranges))
        return Declared("float32", shape, accepted=(shape,))
    listed = [(size.height, size.width) for size in image.enumeratedSizes.sizes]
    sizes = _common_shape(name, listed or [(image.height, image.width)]) or ()
    return Declared("float32", (*lead, *sizes), accepted=tuple([lead + size for size in listed]))


def _dim_in_range(bounds: Any) -> DeclaredDim:
    low, high = bounds.lowerBound, bounds.upperBound
    return low if 0 < low == high else Interval(low, high if high > low else None)


def _common_shape(name: str, shapes: Sequence[Sequence[int]]) -> tuple[DeclaredDim, ...] | None:
    """One shape that covers all the listed ones. Axes that always have equal sizes share a name."""
    if len({len(shape) for shape in shapes}) > 1 or not shapes[0]:
        return None
    columns = list(zip(*shapes))
    dims: list[DeclaredDim] = []
    for column in columns:
        low, high = min(column), max(column)
        if low < 1 or low == high:
            dims.append(low if low >= 1 else None)
        else:
            shared = f"{name}_{columns.index(column)}" if columns.count(column) > 1 else None
            dims.append(Interval(low, high, shared))
    return tuple(dims)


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
    return about_of(producer, {**versions, "model": own.versionString}, stated)


def usage(model: Any, graph: Graph) -> dict[Value, Usage]:
    """How inputs are fed and outputs read. In a pipeline, each stage may say a part of this."""
    fed: dict[str, Usage] = {}
    read = labels_in(texts_of(model.description.metadata.userDefined))
    for stage in _stages(model):
        description, kind = stage.description, stage.WhichOneof("kind")
        signature = next((f for f in description.functions if f.name == graph.name), description)
        fed |= {
            one.name: stated for one in signature.input if (stated := dict(_input_usage(one.type)))
        }
        if kind in ("neuralNetworkClassifier", "nonMaximumSuppression"):
            holder = getattr(stage, kind)
            labels = holder.stringClassLabels.vector or holder.int64ClassLabels.vector
            read = {"labels": tuple(map(str, labels))} if labels else read
    if classes := _class_labels(graph):
        read = {"labels": classes}
    verdicts = [
        one for one in graph.outputs if one.declared and one.declared.dtype in _PREDICTION_TYPES
    ]
    found = {value: fed[value.id] for value in graph.inputs if value.id in fed}
    return found | dict.fromkeys(verdicts or graph.outputs, read)


def _stages(model: Any) -> list[Any]:
    stages = [model]
    for stage in stages:
        if (kind := stage.WhichOneof("kind") or "").startswith("pipeline"):
            stages += (stage if kind == "pipeline" else getattr(stage, kind)).pipeline.models
    return stages


def _input_usage(stated: Any) -> Iterator[tuple[str, Any]]:
    if order := _ORDERS.get(stated.imageType.colorSpace):
        yield "colour order", order
    if stated.isOptional and stated.HasField("multiArrayType"):
        array = stated.multiArrayType
        default = array.intDefaultValue or array.floatDefaultValue or array.doubleDefaultValue
        yield "default value", (default,)


def _class_labels(graph: Graph) -> tuple[str, ...]:
    """The labels of an ML Program's `classify` op, which has them as an operand."""
    nodes = list(graph.nodes)
    for node in nodes:
        nodes += [inner for body in node.bodies() for inner in body.nodes]
        if node.op == "classify":
            value = dict(zip(node.attributes.get("_parameters", ()), node.inputs)).get("classes")
            return tuple(map(str, (value and value.constant and value.constant.elements()) or ()))
    return ()
