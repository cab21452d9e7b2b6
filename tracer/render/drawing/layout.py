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
    """Renders DOT source in a format such as "png". For SVG, it gives a document for each graph."""
    done = _run(source, f"-T{form}")
    if done.returncode:  # dot fails on some nested clusters
        done = _run(source, f"-T{form}", "-Gclusterrank=none")
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode or not done.stdout:
        raise InputError(f"Graphviz failed ({said[-200:] or done.returncode}); {SMALLER}")
    if "too large for cairo" in said:
        raise InputError(f"the drawing is too large for a legible PNG; write an .svg, {SMALLER}")
    return done.stdout


def _run(source: str, *flags: str) -> subprocess.CompletedProcess[bytes]:
    # The graphviz package runs the program too, but cannot give up on it.
    try:
        return subprocess.run(
            ["dot", *flags], input=source.encode(), capture_output=True, timeout=MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Graphviz found no layout in {MOST_SECONDS} s; {SMALLER}") from None
