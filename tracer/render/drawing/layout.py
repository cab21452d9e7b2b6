"""Runs Graphviz's dot program."""

from __future__ import annotations

import shutil
import subprocess

from tracer.ir.errors import InputError

MOST_SECONDS = 60
SMALLER = "draw a part with --around OP --depth N, write a .dot file, or use trace browse"
INSTALL = (
    "Graphviz's dot program: apt install graphviz, brew install graphviz or "
    "conda install -c conda-forge graphviz"
)


def has_graphviz() -> bool:
    return shutil.which("dot") is not None


def laid_out(source: str, form: str) -> bytes:
    """For SVG the source may have many graphs, and the result has a document for each."""
    # The graphviz package runs the program too, but cannot give up on it.
    try:
        done = subprocess.run(
            ["dot", f"-T{form}"], input=source.encode(), capture_output=True, timeout=MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Graphviz found no layout in {MOST_SECONDS} s; {SMALLER}") from None
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode or not done.stdout:
        raise InputError(f"Graphviz failed ({said[-200:] or done.returncode}); {SMALLER}")
    if "too large for cairo" in said:
        raise InputError(f"the drawing is too large for a legible PNG; write an .svg, {SMALLER}")
    return done.stdout
