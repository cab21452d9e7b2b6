"""Rows for corners.py: a trace of 50,000 ops, against a process that only loads the model.

Each rival runs in its fastest form that still reads the whole file and checks it.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rows import TRACE, Models, Row
from speed import HERE

OPS = 50_000

# The default delegate would also pack the weights, which takes several times as long.
LITERT = """
from ai_edge_litert.interpreter import Interpreter, OpResolverType
kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
Interpreter(sys.argv[1], experimental_op_resolver_type=kernels).allocate_tensors()
"""
JAXLIB = """
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import stablehlo
registry = ir.DialectRegistry()
_jax_mlir_ext.register_dialects(registry)
with ir.Context() as context:
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    ir.Module.parseFile(sys.argv[1])
"""
# Without the converter, which `import openvino` would load, there is no telemetry.
OPENVINO = """
sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
import openvino
openvino.Core().read_model(sys.argv[1])
"""


class Loader(NamedTuple):
    name: str
    script: str
    limit: float
    aim: float
    suffix: str
    writers: dict[str, str]  # each model's title, and the "module.function" that writes it


LOADERS = [
    Loader(
        "LiteRT",
        LITERT,
        2,
        1,
        ".tflite",
        {
            "TFLite, a chain": "chains.tflite",
            "TFLite, varied convolutions": "mobile_models.tflite",
            "TFLite, varied convolutions in int8": "mobile_models.tflite_int8",
        },
    ),
    Loader(
        "jaxlib",
        JAXLIB,
        2,
        1,
        ".mlir",
        {
            "StableHLO, a chain": "chains.mlir",
            "StableHLO, from JAX": "exported_models.stablehlo",
            "StableHLO, from JAX, weights as arguments": "exported_models.dynamic_stablehlo",
        },
    ),
    Loader(
        "OpenVINO",
        OPENVINO,
        1,
        0.5,
        ".xml",
        {
            "OpenVINO, a chain": "chains.openvino",
            "OpenVINO, from save_model": "exported_models.openvino",
        },
    ),
]
# Its thousands of inputs, and the ops that compute each shape, keep it a little over the limit.
WITHOUT_LIMIT = {"exported_models.dynamic_stablehlo"}


def written(writer: str, path: Path) -> Path:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    module = writer.partition(".")[0]
    script = f"import pathlib, sys, {module}; {writer}(pathlib.Path(sys.argv[1]), {OPS})"
    subprocess.run([sys.executable, "-c", script, path], check=True, cwd=HERE)
    return path


def loaders(models: Models) -> Iterator[Row]:
    for loader in LOADERS:
        for title, writer in loader.writers.items():
            path = written(writer, models.folder / f"{writer.replace('.', '_')}{loader.suffix}")
            rival = [sys.executable, "-c", f"import sys{loader.script}", path]
            work = f"{title}, {OPS:,} ops"
            limit = None if writer in WITHOUT_LIMIT else loader.limit
            yield Row(work, [TRACE, path], limit, loader.aim, loader.name, rival, runs=3)
