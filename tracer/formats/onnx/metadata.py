"""What a model's metadata says of itself, its images and its classes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tracer.formats.usage import about_of, labels_in, texts_of, usage_by_tensor
from tracer.ir.graph import About, Graph, Usage, Value

# The "Image." keys are ONNX's own.
_OF_IMAGES = {"image.nominalpixelrange": "pixel range", "image.colorspacegamma": "gamma"}


def usage(graph: Graph, entries: Iterable[Any]) -> dict[Value, Usage]:
    stated = texts_of(entries)
    fed = {name: stated[key].lower() for key, name in _OF_IMAGES.items() if key in stated}
    if (order := stated.get("image.bitmappixelformat", "")[:3].upper()) in ("RGB", "BGR"):
        fed["colour order"] = order
    return usage_by_tensor(graph, fed, labels_in(stated))


def about(model: Any) -> About:
    versions = {f"{one.domain} opset".lstrip(): one.version for one in model.opset_import}
    own = {"doc_string": model.doc_string, "domain": model.domain}
    return about_of(
        (model.producer_name, model.producer_version),
        {"IR": model.ir_version, **versions, "model": model.model_version},
        own | {one.key: one.value for one in model.metadata_props},
    )
