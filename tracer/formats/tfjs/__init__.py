"""Reads a TensorFlow.js graph model: model.json, and whichever of its shards are there."""

from __future__ import annotations

from tracer.formats.source import Choices, Source
from tracer.ir.graph import Model


def read(source: Source, choices: Choices) -> Model:
    # Layers models use this package's weights, and need no protobuf.
    from tracer.formats.tfjs.graph_model import read_graph_model

    return read_graph_model(source)
