"""Writes the tables from the installed frameworks: python -m tests.schemas.make [DIALECT]"""

import sys
from importlib import import_module
from pathlib import Path

from tests.schemas import registries, spelling
from tracer.schemas.lookup import FOLDER

READ = {
    "onnx": lambda: registries.onnx_table(""),
    "ai.onnx.ml": lambda: registries.onnx_table("ai.onnx.ml"),
    "com.microsoft": lambda: registries.onnx_table("com.microsoft"),
    "tensorflow": registries.tensorflow_table,
    "mil": registries.mil_table,
}
PROBED = {"openvino": "openvino", "tflite": "litert", "stablehlo": "stablehlo", "aten": "torch"}


def prober(dialect):
    return import_module(f"tests.schemas.from_{PROBED[dialect]}")


def made(dialect, ops=None):
    """A table's text. Probing takes minutes, so `ops` may pick a few."""
    if dialect in READ:
        return READ[dialect]()
    module = prober(dialect)
    lines = [line for op in ops or module.OPS for line in module.lines(op)]
    return spelling.table(module.SOURCE, module.NEWEST, lines)


if __name__ == "__main__":
    for dialect in sys.argv[1:] or [*READ, *PROBED]:
        Path(FOLDER, f"{dialect}.txt").write_text(made(dialect), encoding="utf-8")
