"""A row of the table of limits, and how it is measured."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from speed import BIN, HERE, Command, measure

TRACE = BIN / "trace"


@dataclass(frozen=True)
class Row:
    """With a `rival`, the limit is a ratio of CPU times. Without, it is peak memory in MB."""

    work: str
    command: Command
    limit: float | None  # None for a row that is only shown
    aim: float
    against: str = ""
    rival: Command | None = None
    status: int = 0
    runs: int = 5  # the least time counts


@dataclass(frozen=True)
class Models:
    folder: Path
    kokoro: Path | None

    def made(self, kind: str, size: int | Path) -> Path:
        """In a process of its own, since a child's peak memory starts at its parent's."""
        path = self.folder / f"{kind}_{Path(str(size)).stem}.onnx"
        script = [sys.executable, HERE / "make_corners.py", kind, str(size), "-o", path]
        subprocess.run(script, check=True)
        return path


def measured(row: Row) -> tuple[str, bool]:
    """A line of the table, and whether the limit holds."""
    if row.rival is None:
        ours, other = measure(row.command, row.status), ""
        figure, unit, digits = ours.megabytes, "MB", 0
    else:
        pairs = [(measure(row.command, row.status), measure(row.rival)) for _ in range(row.runs)]
        ours, theirs = (min(column) for column in zip(*pairs))
        other = f"{row.against}: {theirs.seconds:.2f} s"
        figure, unit, digits = ours.seconds / theirs.seconds, "x", 2
    holds = row.limit is None or figure <= row.limit
    limit = "" if row.limit is None else f"{row.limit:g} {unit}"
    figures = f"{figure:.{digits}f} {unit} | {limit} | {row.aim:g} {unit}"
    return f"| {row.work} | {ours} | {other} | {figures} |{'' if holds else ' OVER'}", holds
