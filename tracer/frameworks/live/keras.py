"""Keras models: layer by layer, or with example inputs as the TensorFlow ops that they call."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from tracer.formats.keras.graphs import KerasGraphReader
from tracer.formats.keras.layers import is_model, parse_layer, weights_by_layer
from tracer.formats.source import Choices
from tracer.frameworks.live import Examples
from tracer.frameworks.live.tensorflow import function
from tracer.frameworks.requirements import require_any_version
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Value


def model(live: Any, choices: Choices, examples: Examples | None) -> Model:
    if examples is not None:
        require_any_version("tensorflow", "a Keras model with example inputs")
        tf = import_module("tensorflow")
        # Wrapped, so that the function's arguments are the examples and nothing of Keras's.
        return function(tf.function(lambda *x, **named: live(*x, **named)), choices, examples)
    has_layers = {"Sequential", "Functional"} & {one.__name__ for one in type(live).__mro__}
    if not has_layers or not live.built:
        raise InputError(
            "this Keras model is subclassed or not built, so its graph is only in Python: pass"
            " (model, example_inputs)"
        )
    document = json.loads(live.to_json())
    root = parse_layer(document)
    if not is_model(root):
        raise InputError("this Keras model's config has no layers: pass (model, example_inputs)")
    weights = {name: Value(name, constant=_constant(one)) for name, one in _weights(live)}
    # Keras 3 states no version, where Keras 2 does.
    reader = KerasGraphReader(
        root, weights_by_layer(root, weights), 2 if "keras_version" in document else 3
    )
    return Model("tfjs", "Keras model", reader.graph(root), reader.functions)


def _weights(live: Any) -> Iterator[tuple[str, Any]]:
    """Each weight under the path of its layer. Its own path depends on where it was built."""
    pending = [(layer.name, layer) for layer in live.layers]
    for path, layer in pending:
        if hasattr(layer, "layers"):
            pending += [(f"{path}/{inner.name}", inner) for inner in layer.layers]
            continue
        for weight in layer.weights:
            own = "/" + getattr(weight, "path", weight.name)
            _, found, rest = own.partition(f"/{layer.name}/")
            yield f"{path}/{rest if found else own[1:]}", weight


def _constant(weight: Any) -> Constant:
    array = weight.numpy()
    return Constant(array.dtype.name, array.shape, array.tobytes())
