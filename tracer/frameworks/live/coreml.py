"""coremltools' models and MIL programs."""

from __future__ import annotations

import os
import shutil
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

from tracer.formats import coreml
from tracer.formats.copies import Copier
from tracer.formats.source import Choices, Source
from tracer.frameworks.live.messages import serialized
from tracer.ir.graph import Model


def model(live: Any, choices: Choices) -> Model:
    weights = os.path.abspath(live.weights_dir) if live.weights_dir else ""
    if os.path.basename(weights) == "weights":  # as it is in a package
        return _read(live.get_spec(), os.path.dirname(weights), choices)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if weights:
            shutil.copytree(weights, os.path.join(folder, "weights"))
        return _read(live.get_spec(), folder, choices)


def program(live: Any, choices: Choices) -> Model:
    """The program as it stands. coremltools.convert would run passes on it, in place."""
    coremltools = import_module("coremltools")
    backend = import_module("coremltools.converters.mil.backend.mil.load")
    oldest = coremltools.target.iOS15
    version = int(max([oldest, *[one.opset_version or oldest for one in live.functions.values()]]))
    spec = coremltools.proto.Model_pb2.Model(specificationVersion=version)
    if (name := live.default_function_name) != "main":
        spec.description.defaultFunctionName = name
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.mkdir(weights := os.path.join(folder, "weights"))
        # The exporter finishes its weight file as it is freed, so no name may keep it.
        spec.mlProgram.CopyFrom(backend.MILProtoExporter(live, weights, version).export())
        return _read(spec, folder, choices)


def _read(spec: Any, folder: str, choices: Choices) -> Model:
    path = os.path.join(folder, "model.mlmodel")
    return coreml.read(Source(serialized(spec), path, copier=Copier()), choices)
