"""ONNX's and onnx-graphsurgeon's objects."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tracer.formats import onnx
from tracer.formats.reloadable import from_memory
from tracer.formats.source import Choices, Source
from tracer.frameworks.live.messages import serialized
from tracer.ir.graph import Model


def proto(live: Any, choices: Choices) -> Model:
    data = serialized(live)
    return from_memory(onnx.read(Source(data), choices), choices, {"model.onnx": data})


def surgeon_graph(live: Any, choices: Choices) -> Model:
    surgeon = import_module("onnx_graphsurgeon")
    # A graph in the middle of an edit often has outputs without a dtype.
    return proto(surgeon.export_onnx(live, do_type_check=False), choices)
