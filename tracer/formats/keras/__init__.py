"""Reads Keras models: TFJS layers-models, the JSON of `model.to_json()`, and .keras archives.

A node is one call of a layer. Its attributes are the layer's config, and four more:
`args` and `kwargs` (the call, with {"input": i} for the node's i-th input), `weights` (an input's
index by the weight's name within the layer) and `build_config`.
"""

from __future__ import annotations

from typing import Any

from tracer.formats.json_text import member, parse_object
from tracer.formats.keras.graphs import GraphReader
from tracer.formats.keras.layers import is_model, parse_layer, with_snake_case
from tracer.formats.source import Choices, Source
from tracer.formats.tfjs.metadata import describe
from tracer.formats.tfjs.weights import read_manifest
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Value

LARGEST_CONFIG = 256 << 20  # a config may hold a vocabulary, but never the weights
_TOPOLOGY = ("modelTopology", "model_topology")
# Initializers and their like have a `class_name` too, but neither `trainable` nor `sparse`.
_LAYER = (
    rb'"class_?[nN]ame"\s*:\s*"(?!Sequential|Functional|Model")(?P<type>\w+)"\s*,\s*"config"\s*:\s*'
    rb'\{(?=[^{}]{0,999}"(?:trainable|sparse)")(?:[^{}]{0,999}?"name"\s*:\s*"(?P<name>[^"]*)")?'
)


def read(source: Source, choices: Choices) -> Model:
    document, container = _document(source)
    topology = with_snake_case(member(document, *_TOPOLOGY) if _is_tfjs(document) else document)
    if not isinstance(topology, dict):
        raise InputError("the TFJS layers-model has no `modelTopology`: it holds weights only")
    version = topology.get("keras_version") or document.get("keras_version")
    if str(version).startswith(("0.", "1.")):
        raise InputError(f"this is Keras {version} JSON: load it in Keras 2 and save it again")
    root = parse_layer(topology.get("model_config", topology))
    if not is_model(root):
        raise InputError(
            f"the Keras JSON holds a {root.class_name!r}, and no layers of a Sequential or "
            "Functional model. A subclassed model keeps its graph in Python: trace the SavedModel "
            "that model.export() writes"
        )
    weights = read_manifest(source, member(document, "weightsManifest", "weights_manifest") or [])
    values = {
        name: Value(name, constant=constant, quantization=weights.quantization.get(constant))
        for name, constant in weights.constants.items()
    }
    # Keras 3's to_json() states no version, where Keras 2's does.
    is_keras_3 = str(version).startswith("3") or (version is None and bool(root.module))
    reader = GraphReader(root, values, 3 if is_keras_3 else 2)
    writer = f", Keras {version}" if str(version)[:1].isdigit() else ""
    model = Model(
        "tfjs",
        container + writer,
        reader.graph(root),
        reader.functions,
        weights.notices,
        weights.files,
        weights.missing,
    )
    describe(model, {**topology, **document, "keras_version": version}, {})
    return model


def _is_tfjs(document: dict[str, Any]) -> bool:
    return not document.keys().isdisjoint(_TOPOLOGY)


def _document(source: Source) -> tuple[dict[str, Any], str]:
    if source.data[:2] != b"PK":
        document = parse_object(source.data, "the Keras JSON", _LAYER)
        return document, "TFJS layers model" if _is_tfjs(document) else "Keras JSON"

    from tracer.formats.archive import Archive

    archive = Archive(source.data)
    config, metadata = (
        parse_object(archive.read(name, LARGEST_CONFIG), f"{name} in the .keras archive", _LAYER)
        for name in ("config.json", "metadata.json")
    )
    stated = {key: metadata.get(key) for key in ("keras_version", "date_saved")}
    return config | stated, ".keras archive"
