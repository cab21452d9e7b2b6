"""Measures the readers: against the size of the model, protobuf's own parsers, and the frameworks.

With no MODEL, it shows that a trace grows in step with the graph and not with the weights. That
needs the `test` extra, and 3.5 GB of temporary space for the `weights` table.
With MODELs, it compares a trace of each with loading it in its own framework.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import Process
from pathlib import Path

import chains
import tensor_files
from speed import TENSORFLOW, Use, measure, row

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


# Each makes a GraphDef of the file `path`. TensorFlow's messages are imported without TensorFlow.
OUR_SETUP = """
from tracer.formats.source import mapped
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.wire.jsonproto import JsonEncoder
from tracer.wire.protobuf import Document
from tracer.wire.textproto import TextDocument
"""
LIBRARY_SETUP = """
from importlib.util import find_spec, module_from_spec
sys.modules["tensorflow"] = module_from_spec(find_spec("tensorflow"))
from google.protobuf import json_format, text_format
from tensorflow.core.framework.graph_pb2 import GraphDef
"""
TOPOLOGY = "json.load(open(path))['modelTopology']"
PARSERS = {
    "ParseFromString": (
        "Document(SCHEMA, mapped(path)).parse('GraphDef')",
        "GraphDef.FromString(open(path, 'rb').read())",
    ),
    "text_format": (
        "TextDocument(SCHEMA, mapped(path)).parse('GraphDef')",
        "text_format.Parse(open(path).read(), GraphDef())",
    ),
    "json_format": (
        f"SCHEMA['GraphDef'].FromString(JsonEncoder(SCHEMA).encode('GraphDef', {TOPOLOGY}))",
        f"json_format.ParseDict({TOPOLOGY}, GraphDef())",
    ),
}
PARSED = {
    "binary, 400 MB of weights": ("ParseFromString", chains.heavy_graphdef, 40, 10 * MB),
    "binary, 50,000 ops": ("ParseFromString", chains.graphdef, 50_000),
    "binary, 250,000 ops": ("ParseFromString", chains.graphdef, 250_000),
    "text, 20 MB of weights": ("text_format", chains.heavy_pbtxt, 20, MB),
    "text, 50,000 ops": ("text_format", chains.pbtxt, 50_000),
    "JSON, 50,000 ops": ("json_format", chains.tfjs, 50_000),
}

KERAS = "import keras, sys; keras.models.load_model(sys.argv[1], compile=False)"
COREML = "import coremltools, sys; coremltools.models.MLModel(sys.argv[1], skip_model_load=True)"
# By the file's ending. A folder with none is a SavedModel.
FRAMEWORKS = {
    "": "import sys, tensorflow as tf; tf.saved_model.load(sys.argv[1])",
    ".pb": TENSORFLOW,
    ".pbtxt": "import sys, tensorflow as tf; from google.protobuf import text_format\n"
    "graph = text_format.Parse(open(sys.argv[1]).read(), tf.compat.v1.GraphDef())\n"
    "with tf.Graph().as_default(): tf.import_graph_def(graph)",
    ".h5": KERAS,
    ".keras": KERAS,
    ".json": "import keras, sys; keras.models.model_from_json(open(sys.argv[1]).read())",
    ".mlmodel": COREML,
    ".mlpackage": COREML,
    ".pt2": "import sys, torch; torch.export.load(sys.argv[1])",
    ".param": "import ncnn, sys; sys.exit(ncnn.Net().load_param(sys.argv[1]))",
}
TRACE = [sys.executable, "-m", "tracer"]
COMPARISON = (
    "| work | against | trace | the other | time ratio | memory ratio |",
    "| --- | --- | --- | --- | --: | --: |",
)


@contextmanager
def written(write: Callable[..., None], *sizes: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        # A child starts with its parent's peak memory, so this process must stay small.
        writer = Process(target=write, args=(path, *sizes))
        writer.start()
        writer.join()
        yield path


def traced(write: Callable[..., None], *sizes: int) -> tuple[Use, int]:
    """The best of three traces of a fresh file, and the file's size."""
    with written(write, *sizes) as path:
        return min(measure([*TRACE, path]) for _ in range(3)), path.stat().st_size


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


def protobuf() -> Iterator[str]:
    """Why tracer/wire has parsers of its own. Both sides stop once they have the message."""
    yield from COMPARISON
    for name, (parser, *recipe) in PARSED.items():
        with written(*recipe) as path:
            ours, theirs = (
                [sys.executable, "-c", f"import json, sys; path = sys.argv[1]{setup}{call}", path]
                for setup, call in zip((OUR_SETUP, LIBRARY_SETUP), PARSERS[parser])
            )
            yield row(name, parser, ours, theirs, runs=2)


def frameworks(models: list[Path]) -> Iterator[str]:
    yield from COMPARISON
    for path in models:
        loader = [sys.executable, "-c", FRAMEWORKS[path.suffix], path]
        yield row(path.name, "loading it", [*TRACE, path], loader, runs=1)


def main() -> None:
    tables = {"growth": growth, "weights": weights, "protobuf": protobuf}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--only", choices=tables)
    given = parser.parse_args()
    chosen = [tables[name]() for name in ([given.only] if given.only else tables)]
    for table in [frameworks(given.models)] if given.models else chosen:
        for line in table:
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
