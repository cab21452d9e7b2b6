"""Shows that a trace grows in step with the graph in every reader, and not with the weights.

It needs the `test` extra, and 3.5 GB of temporary space for the `weights` table.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing import Process
from pathlib import Path

import chains
import tensor_files
from speed import Use, measure

USUAL = 5_000  # ops
MB = 10**6

READERS = {
    "ONNX": chains.onnx,
    ".ort": chains.ort,
    "GraphDef": chains.graphdef,
    "pbtxt": chains.pbtxt,
    "TFJS graph": chains.tfjs,
    "Keras JSON": chains.keras,
    "Keras .h5": chains.keras_h5,
    "TFLite": chains.tflite,
    "OpenVINO": chains.openvino,
    "StableHLO": chains.mlir,
    "Core ML": chains.coreml,
    "torch.export": chains.torch,
    "ExecuTorch": chains.executorch,
    "ExecuTorch, in XNNPACK": chains.xnnpack,
    "ncnn": chains.ncnn,
    "safetensors": tensor_files.safetensors,
    "GGUF": tensor_files.gguf,
}

HEAVY = {
    "safetensors, 340 weights": (tensor_files.safetensors, 340, 3 * MB),
    "GGUF, 340 weights and a vocabulary": (tensor_files.gguf, 340, 3 * MB),
    "GraphDef, 340 weights": (chains.heavy_graphdef, 340, 10 * MB),
    "GraphDef, 10,000 weights": (chains.heavy_graphdef, 10_000, 41_000),
    "Keras .h5, 340 weights": (chains.heavy_keras, 340, 3 * MB),
    "Keras archive, 340 weights": (chains.heavy_keras, 340, 3 * MB, True),
    ".ort, 340 weights": (chains.ort, 340, 3 * MB),
    "ExecuTorch, 340 weights in XNNPACK": (chains.xnnpack, 340, 3 * MB),
    "MLIR, 1 weight": (chains.heavy_mlir, 1, 200 * MB),
    "MLIR, 2,000 weights": (chains.heavy_mlir, 2000, 100_000),
    "pbtxt, 1 weight": (chains.heavy_pbtxt, 1, 200 * MB),
    "pbtxt, 2,000 weights": (chains.heavy_pbtxt, 2000, 100_000),
    "pbtxt, 1 list of floats": (chains.heavy_pbtxt, 1, 200 * MB, True),
}


def traced(write: Callable[..., None], *sizes: int) -> tuple[Use, int]:
    """The best of three traces of a fresh file, and the file's size."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        # A child starts with its parent's peak memory, so this process must stay small.
        writer = Process(target=write, args=(path, *sizes))
        writer.start()
        writer.join()
        use = min(measure([sys.executable, "-m", "tracer", path]) for _ in range(3))
        return use, path.stat().st_size


def growth() -> Iterator[str]:
    yield f"| reader | {USUAL:,} ops | {10 * USUAL:,} ops | time | memory |"
    yield "| --- | --- | --- | --: | --: |"
    for name, write in READERS.items():
        usual, large = (traced(write, count)[0] for count in (USUAL, 10 * USUAL))
        time, memory = large.seconds / usual.seconds, large.megabytes / usual.megabytes
        yield f"| {name} | {usual} | {large} | {time:.1f} x | {memory:.1f} x |"


def weights() -> Iterator[str]:
    yield "| model | file | trace |"
    yield "| --- | --: | --- |"
    for name, recipe in HEAVY.items():
        use, size = traced(*recipe)
        yield f"| {name} | {size / MB:,.0f} MB | {use} |"


def main() -> None:
    tables = {"growth": growth, "weights": weights}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    for name in [only] if only else tables:
        for line in tables[name]():
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
