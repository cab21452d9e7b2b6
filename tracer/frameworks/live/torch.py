"""PyTorch's modules and exported programs."""

from __future__ import annotations

import io
from importlib import import_module
from typing import Any

from tracer.formats import torch
from tracer.formats.remembered import from_memory
from tracer.formats.source import Choices, Source
from tracer.frameworks.live import Examples
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


def exported_program(live: Any, choices: Choices) -> Model:
    archive = io.BytesIO()
    import_module("torch.export").save(live, archive)
    data = archive.getvalue()
    return from_memory(torch.read(Source(data), choices), choices, {"model.pt2": data})


def module(live: Any, choices: Choices, examples: Examples | None) -> Model:
    if any(one.__name__ == "ScriptModule" for one in type(live).__mro__):
        raise InputError("torch.export takes no TorchScript: pass the module that it was made from")
    if examples is None:
        raise InputError(
            "a torch.nn.Module has no graph until it runs: pass (module, example_inputs)"
        )
    program = import_module("torch.export").export(live, *examples)
    return exported_program(program, choices)
