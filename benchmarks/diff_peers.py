"""`trace diff` beside running both models once, and at ten times the size, as Markdown tables.

    python benchmarks/diff_peers.py [BEFORE.onnx AFTER.onnx]...

It needs the `onnx` extra. Each pair that is given must be the same, and is measured too.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from speed import HERE, Command, measure, row

# What users do without a diff: one run of each model on one thread, on a short input.
RUN_BOTH = """
import sys, numpy as np, onnxruntime as ort

def run(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session, feeds = ort.InferenceSession(path, options), {}
    for one in session.get_inputs():
        shape = [n if isinstance(n, int) else 16 if axis else 1 for axis, n in enumerate(one.shape)]
        feeds[one.name] = np.ones(shape, np.float32 if "float" in one.type else np.int64)
    return session.run(None, feeds)

print(max(abs(a - b).max() for a, b in zip(run(sys.argv[1]), run(sys.argv[2]))))
"""
SIZES = {"chain": 200, "fanout": 100, "convs": 2000, "inputs": 25, "outputs": 100, "image": 410}
STATUSES = {"twin": 0, "fault": 1}


def made(folder: Path, kind: str, size: int) -> Path:
    (folder := folder / f"{kind}{size}").mkdir()
    subprocess.run([sys.executable, HERE / "make_pairs.py", kind, str(size), folder], check=True)
    return folder


def diff(before: Path, after: Path) -> Command:
    return [sys.executable, "-m", "tracer", "diff", before, after]


def beside_running(folder: Path, paths: Sequence[Path]) -> Iterator[str]:
    yield "| pair | against | trace | the other | time ratio | memory ratio |"
    yield "| --- | --- | --- | --- | --: | --: |"
    image = made(folder, "image", 1024)
    pairs = {f"{a.name} to {b.name}": (a, b, 0) for a, b in zip(paths[::2], paths[1::2])}
    for name, status in STATUSES.items():
        pairs[f"image 1024, {name}"] = image / "plain.onnx", image / f"{name}.onnx", status
    for name, (before, after, status) in pairs.items():
        peer = [sys.executable, "-c", RUN_BOTH, before, after]
        yield row(name, "running both", diff(before, after), peer, 3, status)


def growth(folder: Path) -> Iterator[str]:
    yield "| kind | size | at that size | at ten times that | time ratio |"
    yield "| --- | --: | --- | --- | --: |"
    for kind, size in SIZES.items():
        folders = made(folder, kind, size), made(folder, kind, 10 * size)
        for name, status in STATUSES.items():
            commands = [diff(one / "plain.onnx", one / f"{name}.onnx") for one in folders]
            small, large = (min(measure(one, status) for _ in range(2)) for one in commands)
            ratio = large.seconds / small.seconds
            yield f"| {kind}, {name} | {size:,} | {small} | {large} | {ratio:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    paths = parser.parse_args().paths
    with tempfile.TemporaryDirectory() as name:
        for line in (*beside_running(Path(name), paths), "", *growth(Path(name))):
            print(line, flush=True)


if __name__ == "__main__":
    main()
