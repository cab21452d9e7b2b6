"""What a model's description says: the types and the use of its inputs and outputs, and metadata.

Core ML calls an input or an output a feature.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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


def feature_type(feature: Any) -> Declared:
    """The type of an input or an output. An image is (1, C, H, W)."""
    stated, kind = feature.type, feature.type.WhichOneof("kind")
    if kind == "multiArrayType":
        array = stated.multiArrayType
        dtype = ARRAY_DTYPES.get(array.dataType)
        if ranges := tuple(map(_within, array.shapeRange.sizeRanges)):
            return Declared(dtype, ranges, accepted=(ranges,))
        listed = tuple([tuple(one.shape) for one in array.enumeratedShapes.shapes])
        # The default shape is left out where there are others, since it is one of them.
        return Declared(dtype, _covering(feature.name, listed or [array.shape]), accepted=listed)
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
        shape = (*lead, *map(_within, ranges))
        return Declared("float32", shape, accepted=(shape,))
    listed = [(size.height, size.width) for size in image.enumeratedSizes.sizes]
    sizes = _covering(name, listed or [(image.height, image.width)]) or ()
    return Declared("float32", (*lead, *sizes), accepted=tuple([lead + size for size in listed]))


def _within(bounds: Any) -> DeclaredDim:
    low, high = bounds.lowerBound, bounds.upperBound
    return low if 0 < low == high else Interval(low, high if high > low else None)


def _covering(name: str, shapes: Sequence[Sequence[int]]) -> tuple[DeclaredDim, ...] | None:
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
