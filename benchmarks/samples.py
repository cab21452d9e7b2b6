"""What `trace diff --run` costs on many samples, beside running both models on them.

    python benchmarks/samples.py BEFORE.onnx AFTER.onnx [--size SIDE] [--counts 10 100]

Both take one batch of images, channels first. The baseline is a script that loads the two in
onnxruntime and runs each sample. Times include start-up. Memory is the peak of all the command's
processes together, and is read from /proc, so this needs Linux.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

BASELINE = """
import sys, pathlib, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
sessions = [ort.InferenceSession(path, options) for path in sys.argv[1:3]]
for file in sorted(pathlib.Path(sys.argv[3]).iterdir()):
    sample = np.load(file)
    for session in sessions:
        session.run(None, {session.get_inputs()[0].name: sample})
"""


def resident(pid):
    """The bytes of a process and of its children."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return pages * resource.getpagesize() + sum(map(resident, children))
    return 0


def stored(folder):
    with suppress(OSError):
        return sum(file.stat().st_size for file in Path(folder).rglob("*"))
    return 0


def measured(command):
    """Seconds by the clock and of CPU, and the peaks of memory and of temporary files in MB."""
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start, memory, files = time.perf_counter(), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TMPDIR": folder}
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        while child.poll() is None:
            memory, files = max(memory, resident(child.pid)), max(files, stored(folder))
            time.sleep(0.05)
    if child.returncode not in (0, 1, 3):
        sys.exit(f"{command[1:4]} failed")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return time.perf_counter() - start, cpu, memory / 1e6, files / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=2)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 100])
    arguments = parser.parse_args()
    random, shape = np.random.default_rng(0), (1, 3, arguments.size, arguments.size)
    print("samples  command   clock s    CPU s  memory MB  files MB")
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as data:
            for index in range(count):
                np.save(Path(data, f"{index:05}.npy"), random.random(shape, np.float32))
            commands = {
                "baseline": ["-c", BASELINE, *arguments.models, data],
                "trace": ["-m", "tracer", "diff", *arguments.models, "--run", "--data", data],
            }
            for name, words in commands.items():
                figures = measured([sys.executable, *words])
                print(f"{count:7}  {name:8}", *[f"{one:8.1f} " for one in figures], flush=True)


if __name__ == "__main__":
    main()
