"""Asks LiteRT's two delegates what they take. The GPU is Mesa's software one, from conda-forge."""

import os
import re
import subprocess
from typing import NamedTuple
from unittest.mock import patch

from tests.targets.runtimes import FOLDER, PACKAGES, ask

RELEASE = "2.4"
DELEGATES = ["litert-xnnpack", "litert-gpu"]


class Outcome(NamedTuple):
    verdict: str
    left: int = 0  # how many top-level ops fall back
    partitions: int = 0  # that the delegate has
    said: str = ""


def outcomes(target, cases, is_at_hand=False):
    """What the runtime does with each case of (name, model, feeds)."""
    package = None if is_at_hand else PACKAGES["litert"][RELEASE]
    is_gpu = target == "litert-gpu"
    job, read = ("gpu_run", _of_gpu) if is_gpu else ("xnnpack_run", _of_xnnpack)
    with patch.dict(os.environ, _software_gpu() if is_gpu else {}):
        replies = ask(package, [(job, model, feeds) for _, model, feeds in cases])
    return [
        Outcome("refused", said=f"{_errors(one.log)} {one.error}") if one.error else read(one)
        for one in replies
    ]


def _software_gpu():
    folder = FOLDER / "vulkan"
    if not folder.exists():
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder]
        subprocess.run(
            [*command, "-c", "conda-forge", "mesa-lavapipe", "libvulkan-loader"], check=True
        )
    [driver] = folder.glob("share/vulkan/icd.d/lvp_icd.*json")
    return {"VK_ICD_FILENAMES": str(driver), "LD_LIBRARY_PATH": str(folder / "lib")}


def _errors(log):
    return " ".join(one for one in log.splitlines() if not re.match(r"INFO|I\d|W[Aa]|└", one))


def _of_gpu(reply):
    """The delegate reports on each subgraph that it does not take whole; the main one is first."""
    main = re.split("Initializing WebGPU-based API", reply.log)[0]
    counts = re.search(r"(No|\d+) operations will run on the GPU, and \D+(\d+)", main)
    if counts:
        return Outcome("falls-back", int(counts[2]), int(counts[1] != "No"), _errors(main))
    assert main != reply.log, f"the GPU was not used: {reply.log}"
    return Outcome("runs", 0, 1)


def _of_xnnpack(reply):
    """A partition has the ops between its inputs and outputs, and writes to its own handles."""
    ops = [one for one in reply.result if one[0] != "DELEGATE"]
    parts = [one for one in reply.result if one[0] == "DELEGATE"]
    left = dict(enumerate(ops))
    for _, inputs, outputs in parts:
        needed = set(outputs)
        for index, (_, reads, writes) in reversed(list(left.items())):
            if not needed.isdisjoint(set(writes) - {-1, *inputs}):
                needed.update(reads)
                del left[index]
    made = {one for _, _, writes in left.values() for one in writes}
    left = {at: op for at, op in left.items() if op[0] != "ASSIGN_VARIABLE" or op[1][0] in made}
    names = " ".join(f"{index}:{one[0]}" for index, one in left.items())
    return Outcome("falls-back" if left else "runs", len(left), len(parts), names)
