"""Whole-process CPU time and peak memory of `trace`, beside its peers, as Markdown tables.

Run it with `make bench`, which installs both into one environment. Every command runs in turn
with its rival, and the least time of each counts, so that other load on the machine hits both.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent

ONNX = "import onnx, sys; onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1]), data_prop=True)"
SYMBOLIC = (
    "import onnx, sys\n"
    "from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference\n"
    "SymbolicShapeInference.infer_shapes(onnx.load(sys.argv[1]), auto_merge=True)"
)
TENSORFLOW = (
    "import sys, tensorflow as tf\n"
    "graph = tf.compat.v1.GraphDef.FromString(open(sys.argv[1], 'rb').read())\n"
    "with tf.Graph().as_default(): tf.import_graph_def(graph)"
)

Command = Sequence[str | Path]


@dataclass(frozen=True, order=True)
class Use:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure(command: Command, wanted_status: int = 0) -> Use:
    # Compiled bytecode is part of every tool's best case.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != wanted_status:
        raise SystemExit(f"this failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Use(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def row(work: str, rival: str, ours: Command, theirs: Command, runs: int, status: int = 0) -> str:
    pairs = [(measure(ours, status), measure(theirs)) for _ in range(runs)]
    mine, other = (min(column) for column in zip(*pairs))
    ratios = f"{mine.seconds / other.seconds:.2f} | {mine.megabytes / other.megabytes:.2f}"
    return f"| {work} | {rival} | {mine} | {other} | {ratios} |"


def made(folder: Path, *words: str) -> Path:
    path = folder / f"{'_'.join(words)}.onnx"
    script = [sys.executable, HERE / "make_load.py", *words, "-o", path]
    subprocess.run(script, check=True, stdout=subprocess.DEVNULL)
    return path


def rows(folder: Path, real: Sequence[Path], runs: int) -> Iterator[str]:
    trace, python = BIN / "trace", [sys.executable, "-c"]
    deep = {
        (nodes, varied): made(folder, "deep", str(nodes), *["--varied"] * varied)
        for nodes in (2_000, 20_000, 200_000)
        for varied in (False, True)
    }
    models = {f"{n:,} nodes{', varied' * v}": path for (n, v), path in deep.items() if n < 200_000}
    del models["20,000 nodes, varied"]  # it has a limit, so its row is in corners.py
    for work, path in (models | {path.name: path for path in real}).items():
        yield row(work, "onnx inference", [trace, path], [*python, ONNX, path], runs)
    for varied in (False, True):
        path, large, note = deep[20_000, varied], deep[200_000, varied], ", varied" * varied
        symbolic = [*python, SYMBOLIC, path]
        yield row(f"20,000 nodes{note}", "onnxruntime symbolic", [trace, path], symbolic, runs)
        yield row(f"200,000 nodes{note}", "ours on 20,000", [trace, large], [trace, path], 3)
    heavy = made(folder, "heavy", "1500")
    inspect = [BIN / "polygraphy", "inspect", "model", heavy]
    yield row("1.5 GB of weights", "polygraphy inspect", [trace, heavy], inspect, 2)
    heavy.unlink()
    graph = HERE.parent / "samples" / "unet.pb"
    yield row("a small GraphDef", "tensorflow", [trace, graph], [*python, TENSORFLOW, graph], 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", nargs="*", type=Path, help="ONNX models to measure as well")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    print("| work | against | trace | the other | time ratio | memory ratio |")
    print("| --- | --- | --- | --- | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for line in rows(Path(folder), arguments.real, arguments.runs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
