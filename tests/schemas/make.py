"""Writes the tables from the installed frameworks: python -m tests.schemas.make [DIALECT]"""

import sys
from pathlib import Path

from tests.schemas import registries
from tracer.schemas.lookup import FOLDER

MAKERS = {
    "onnx": lambda: registries.onnx_table(""),
    "ai.onnx.ml": lambda: registries.onnx_table("ai.onnx.ml"),
    "com.microsoft": lambda: registries.onnx_table("com.microsoft"),
    "tensorflow": registries.tensorflow_table,
}

if __name__ == "__main__":
    for dialect in sys.argv[1:] or MAKERS:
        Path(FOLDER, f"{dialect}.txt").write_text(MAKERS[dialect](), encoding="utf-8")
