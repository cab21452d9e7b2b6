"""Reads Keras models: .h5 files, .keras archives, TFJS layers-models, and `model.to_json()`.

A node is one call of a layer. Its attributes are the layer's config without its name, and four
more: `args` and `kwargs` (the call, with {"input": i} for the node's i-th input), `weights` (an
input's index by the weight's name within the layer) and `build_config`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tracer.formats.json_text import member, parse_object
from tracer.formats.keras.companion_files import config_beside, weights_beside
from tracer.formats.keras.graphs import KerasGraphReader
from tracer.formats.keras.keras_1 import upgrade_configs
from tracer.formats.keras.layers import (
    LAYER_IN_TEXT,
    KerasLayer,
    WeightsByLayer,
    is_model,
    leaf_layers,
    parse_layer,
    weights_by_layer,
    with_snake_case,
)
from tracer.formats.source import Bytes, Choices, Source
from tracer.formats.tfjs.metadata import describe
from tracer.formats.tfjs.weights import read_manifest
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Notice, Value

if TYPE_CHECKING:
    from tracer.formats.keras.hdf5 import HdfContents

LARGEST_CONFIG = 256 << 20  # a config may hold a vocabulary, but never the weights
_TOPOLOGY = ("modelTopology", "model_topology")
_ARCHIVED_WEIGHTS = "model.weights.h5"


class _SavedParts(Struct):
    """A model's parts, from whichever files hold them."""

    container: str
    document: dict[str, Any] | None  # None for weights without their JSON
    weights: HdfContents | None = None
    files: Sequence[str] = ()  # beside the one that was given
    fault: str = ""  # why weights that should be there cannot be read


def read(source: Source, choices: Choices) -> Model:
    saved = _read_parts(source)
    if (document := saved.document) is None:
        return _tensor_list(source, saved, choices)
    topology = with_snake_case(member(document, *_TOPOLOGY) if _is_tfjs(document) else document)
    if not isinstance(topology, dict):
        raise InputError("the TFJS layers-model has no `modelTopology`: it holds weights only")
    version = str(topology.get("keras_version") or document.get("keras_version") or "")
    root = _root(topology, version)
    # Keras 3's to_json() states no version, where Keras 2's does. Keras 1 has been restated as 2.
    major = 3 if version.startswith("3") or (not version and root.module) else 2
    manifest = read_manifest(source, member(document, "weightsManifest", "weights_manifest") or [])
    notices = list(manifest.notices)
    if saved.weights:
        from tracer.formats.keras.hdf5_weights import stored_weights

        backend = saved.weights.text("backend") or document.get("backend")
        weights = stored_weights(root, saved.weights, major, backend)
        saved.fault = _missing_weights_text(root, weights)
    else:
        values = {
            name: Value(name, constant=constant, quantization=manifest.quantization.get(constant))
            for name, constant in manifest.constants.items()
        }
        weights = weights_by_layer(root, values)
    if saved.fault:
        notices.append(Notice("missing-weights", "warning", saved.fault))
    reader = KerasGraphReader(root, weights, major)
    writer = f", Keras {version}" if version[:1].isdigit() else ""
    model = Model(
        "tfjs",
        saved.container + writer,
        reader.graph(root),
        reader.functions,
        notices,
        [*manifest.files, *saved.files],
        manifest.missing,
    )
    describe(model, {**topology, **document, "keras_version": version or None}, {})
    return model


def _tensor_list(source: Source, saved: _SavedParts, choices: Choices) -> Model:
    """The model of a weights file that has no JSON: a list of tensors, with no graph."""
    from tracer.formats.keras.hdf5_weights import all_weights
    from tracer.formats.tensor_files import model_of
    from tracer.formats.weight_files import WeightFiles

    if not (choices.takes_tensors and saved.weights):
        raise InputError(
            f"{source.name} holds a Keras model's weights and no graph: write what "
            f"model.to_json() returns to {source.namesake('.json')} beside it, or save the whole "
            "model with model.save()"
        )
    files = WeightFiles(source, "file")
    return model_of("hdf5", saved.container, all_weights(saved.weights), files)


def _root(topology: dict[str, Any], version: str) -> KerasLayer:
    """The outermost model, with Keras 1's configs restated as Keras 2's."""
    root = parse_layer(topology.get("model_config", topology))
    if not is_model(root):
        raise InputError(
            f"the Keras JSON holds a {root.class_name!r}, and no layers of a Sequential or "
            "Functional model. A subclassed model keeps its graph in Python: trace the SavedModel "
            "that model.export() writes"
        )
    upgrade_configs(root, version)
    if version.startswith("3") and not root.module:
        # In .h5, Keras 3 leaves the modules out. Only a keras.ops function lacks `trainable`.
        for _, layer in leaf_layers(root):
            is_called = any(isinstance(call, dict) for call in layer.calls)
            if is_called and not layer.module and "trainable" not in layer.config:
                layer.module = "keras.src.ops"
    return root


def _missing_weights_text(root: KerasLayer, weights: WeightsByLayer) -> str:
    """A warning on the layers that should have weights and have none; empty if all have."""
    from tracer.formats.keras.slots import slots_of

    stored = {layer.name for layer in weights}
    lacking = [one.name for _, one in leaf_layers(root) if one.name not in stored and slots_of(one)]
    more = f", nor for {len(lacking) - 1} more" if len(lacking) > 1 else ""
    return f"no weights were found for the layer {min(lacking)}{more}" if lacking else ""


def _is_tfjs(document: dict[str, Any]) -> bool:
    return not document.keys().isdisjoint(_TOPOLOGY)


def _read_parts(source: Source) -> _SavedParts:
    if source.data[:2] == b"PK":
        return _archive(source)
    if b"\x89HDF" in (source.data[:4], source.data[512:516]):
        return _hdf5(source)
    document = _parsed(source.data, "the Keras JSON")
    if _is_tfjs(document):
        return _SavedParts("TFJS layers model", document)
    if found := weights_beside(source):
        name, data = found
        return _with_weights(
            _SavedParts(f"Keras JSON with {name}", document, files=[name]), data, name
        )
    return _SavedParts("Keras JSON", document)


def _parsed(data: Bytes, subject: str) -> dict[str, Any]:
    if data[:1] == b'"':  # json.dump(model.to_json(), file) writes the text as one string
        data = parse_object(b'{"": %b}' % data[:], subject, LAYER_IN_TEXT)[""].encode(
            errors="replace"
        )
    return parse_object(data, subject, LAYER_IN_TEXT)


def _with_weights(saved: _SavedParts, data: Bytes | memoryview, subject: str) -> _SavedParts:
    """Adds the weights in an HDF5 file. If that is damaged, the graph is still traced."""
    from tracer.formats.keras.hdf5 import read_hdf5

    try:
        saved.weights = read_hdf5(data, subject)
    except InputError as error:
        saved.fault = str(error)
    return saved


def _archive(source: Source) -> _SavedParts:
    from tracer.formats.archive import Archive

    archive = Archive(source.data)
    config, metadata = (
        _parsed(archive.read(name, LARGEST_CONFIG), f"{name} in the .keras archive")
        for name in ("config.json", "metadata.json")
    )
    stated = {key: metadata.get(key) for key in ("keras_version", "date_saved")}
    saved = _SavedParts(".keras archive", config | stated)
    if _ARCHIVED_WEIGHTS not in archive.names:
        saved.fault = f"the archive has no {_ARCHIVED_WEIGHTS}"
        return saved
    return _with_weights(
        saved, archive.view(_ARCHIVED_WEIGHTS), f"the archive's {_ARCHIVED_WEIGHTS}"
    )


def _hdf5(source: Source) -> _SavedParts:
    from tracer.formats.keras.hdf5 import read_hdf5
    from tracer.formats.keras.hdf5_weights import holds_weights

    contents = read_hdf5(source.data, "the HDF5 file")
    stated = {key: text for key in ("keras_version", "backend") if (text := contents.text(key))}
    if config := contents.text("model_config"):
        document = _parsed(config.encode(), "the config in the HDF5 file")
        return _SavedParts("Keras HDF5 model", document | stated, contents)
    if not holds_weights(contents):
        raise InputError(
            f"{source.name} is an HDF5 file with no Keras model in it: give the file that "
            "model.save() wrote"
        )
    found = config_beside(source)
    if found is None:
        return _SavedParts("Keras HDF5 weights without their JSON", None, contents)
    name, data = found
    document = _parsed(data, name)
    return _SavedParts(f"Keras HDF5 weights with {name}", stated | document, contents, [name])
