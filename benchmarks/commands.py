"""Rows for corners.py: each command and the Python API, on a transformer of 10,000 nodes.

Each has two rows: against the same work on a tenth of the nodes, and against a plain trace.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rows import TRACE, Models, Row
from speed import Command, made

NODES = 10_000

LOG = """\
[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Add node. Name:'sum' \
Status Message: Attempting to broadcast an axis by a dimension other than 1. 8 by 9
"""
TRACED = "import sys, tracer\nresult = tracer.trace(sys.argv[1])\n"
WALK = """\
for op in result.walk():
    op.type, op.attributes, op.inputs
    for tensor in op.outputs:
        tensor.shape, tensor.dtype, tensor.producer, tensor.users
"""


def works(model: Path, folder: Path) -> Iterator[tuple[str, Command, float]]:
    """Each work's title, its command, and its limit as a multiple of a plain trace."""
    log, python = folder / "error.log", [sys.executable, "-c"]
    log.write_text(LOG)
    named = [*python, TRACED + "print(result.outputs[0].id)", model]
    output = subprocess.check_output(named, text=True).strip()
    drawing, copy = (["-o", folder / name, "--force"] for name in ("drawing.dot", "copy.onnx"))
    for flags, limit in (("--json", 3), ("--all --layout --cost", 4), ("--fold", 5)):
        yield f"`{flags}`", [TRACE, model, *flags.split()], limit
    yield "`--simplify`", [TRACE, model, "--simplify"], 5
    yield "`why`", [TRACE, "why", model, output], 3
    yield "`check`", [TRACE, "check", model], 3
    yield "`check --target`", [TRACE, "check", model, "--target", "onnxruntime"], 4
    yield "`summary`", [TRACE, "summary", model], 5
    yield "`explain`", [TRACE, "explain", model, log], 3
    yield "`draw`", [TRACE, "draw", model, *drawing], 6
    yield "`extract` of all ops", [TRACE, "extract", model, "--to", output, *copy], 8
    yield "`annotate`", [TRACE, "annotate", model, *copy], 6
    yield "`verify`", [TRACE, "verify", model], 12
    yield "Python: `trace`", [*python, TRACED, model], 2
    yield "Python: all ops and tensors", [*python, TRACED + WALK, model], 4
    yield "Python: `to_json`", [*python, TRACED + "result.to_json()", model], 4


def commands(models: Models) -> Iterator[Row]:
    folder = models.folder
    small, large = (made(folder, "deep", str(nodes), "--varied") for nodes in (NODES // 10, NODES))
    for (title, command, limit), (_, tenth, _) in zip(works(large, folder), works(small, folder)):
        work = f"{title}, {NODES:,} nodes"
        yield Row(work, command, 12, 10, f"{NODES // 10:,} nodes", tenth, runs=1)
        yield Row(work, command, limit, max(limit / 2, 1), "a plain trace", [TRACE, large], runs=2)
