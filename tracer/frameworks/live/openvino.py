"""OpenVINO's models."""

from __future__ import annotations

import os
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

from tracer.formats import openvino
from tracer.formats.copies import copied
from tracer.formats.reloadable import from_memory
from tracer.formats.source import Choices
from tracer.ir.graph import Model


def model(live: Any, choices: Choices) -> Model:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "model.xml")
        # save_model would round the weights to float16.
        import_module("openvino").serialize(live, path, os.path.join(folder, "model.bin"))
        source = copied(path)
        files = {"model.xml": source.data}
        if not isinstance(weights := source.beside("model.bin"), str):
            files["model.bin"] = weights
        return from_memory(openvino.read(source, choices), choices, files)
