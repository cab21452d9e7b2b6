"""What a model's metadata says of its images and classes. The "Image." keys are ONNX's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tracer.formats.usage import labels_in, spread, texts_of
from tracer.ir.graph import Graph, Usage, Value

_OF_IMAGES = {"image.nominalpixelrange": "pixel range", "image.colorspacegamma": "gamma"}


def usage(graph: Graph, entries: Iterable[Any]) -> dict[Value, Usage]:
    stated = texts_of(entries)
    fed = {name: stated[key].lower() for key, name in _OF_IMAGES.items() if key in stated}
    if (order := stated.get("image.bitmappixelformat", "")[:3].upper()) in ("RGB", "BGR"):
        fed["colour order"] = order
    return spread(graph, fed, labels_in(stated))
