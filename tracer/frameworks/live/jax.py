"""JAX's lowerings, exports and jitted functions, as StableHLO text."""

from __future__ import annotations

from typing import Any

from tracer.formats import stablehlo
from tracer.formats.reloadable import from_memory
from tracer.formats.source import Choices, Source
from tracer.frameworks.live import Examples
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


def lowered(live: Any, choices: Choices) -> Model:
    return _read(live.as_text("stablehlo").encode(), choices)


def exported(live: Any, choices: Choices) -> Model:
    return _read(live.mlir_module().encode(), choices)


def function(live: Any, choices: Choices, examples: Examples | None) -> Model:
    if examples is None:
        raise InputError(
            "a jitted function has no graph until it runs: pass (function, example_inputs)"
        )
    return lowered(live.lower(*examples.args, **examples.kwargs), choices)


def _read(text: bytes, choices: Choices) -> Model:
    return from_memory(stablehlo.read(Source(text), choices), choices, {"model.mlir": text})
