"""The rows of a table: which ops a target has, in which versions, for which types and ranks.

    Add,Sub  versions=7-12  releases=1.15-1.21  0=float32,int32  out0=float32  rank=5  broadcast=4

All but the names may be left out. A range may be open at either end, and `releases` may list
several. The key of a list of types is a place: an input's index, "out0", "inputs" or "outputs".
`rank` bounds every tensor's. `broadcast` does so where the first two inputs differ in shape, and
`scattered` where one of them is broadcast along axes that are not neighbours.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tracer.targets.ops import Place

NO_BOUND = 1 << 31
BOUNDS = ("rank", "broadcast", "scattered")


class Kernel(NamedTuple):
    """One row of a table."""

    versions: range
    releases: int  # a bit for each of the target's releases
    types: dict[Place, tuple[str, ...]]
    bounds: dict[str, int]  # on ranks


class Kernels:
    """The rows of a table, by op. A row is parsed only when a model needs it."""

    def __init__(self, text: str, releases: Sequence[str]) -> None:
        self._releases = releases
        self._rows: defaultdict[str, list[str]] = defaultdict(list)
        self._parsed: dict[str, list[Kernel]] = {}
        for line in text.splitlines():
            names, _, row = line.strip().partition(" ")
            for name in names.split(",") if names and names[0] != "#" else ():
                self._rows[name].append(row)

    def names(self) -> list[str]:
        return sorted(filter(None, self._rows))

    def of(self, name: str) -> list[Kernel]:
        if name not in self._parsed:
            self._parsed[name] = [self._kernel(row) for row in self._rows.get(name, ())]
        return self._parsed[name]

    def _kernel(self, row: str) -> Kernel:
        fields = dict(field.split("=") for field in row.split())
        first, last = _ends(fields.pop("versions", "-"))
        versions = range(int(first or 0), int(last) + 1 if last else NO_BOUND)
        releases = release_bits(fields.pop("releases", "-"), self._releases)
        bounds = {key: int(fields.pop(key)) for key in BOUNDS if key in fields}
        types: dict[Place, tuple[str, ...]] = {
            int(key) if key.isdecimal() else key: tuple(names.split(","))
            for key, names in fields.items()
        }
        return Kernel(versions, releases, types, bounds)


def release_bits(spans: str, releases: Sequence[str]) -> int:
    """A bit mask of the releases in ranges such as "1.15-1.17,1.20-". Bit 0 is the oldest."""
    bits = 0
    for first, last in map(_ends, spans.split(",")):
        start = releases.index(first) if first else 0
        stop = releases.index(last) + 1 if last else len(releases)
        bits |= (1 << stop) - (1 << start)
    return bits


def read_table(name: str) -> str:
    """The text of a generated file in `tables`."""
    return Path(__file__).with_name("tables").joinpath(f"{name}.txt").read_text(encoding="utf-8")


def read_table_fields(name: str) -> list[list[str]]:
    """The lines of a generated file after its heading, each split at tabs."""
    return [line.split("\t") for line in read_table(name).splitlines()[1:]]


def _ends(span: str) -> tuple[str, str]:
    first, dash, last = span.partition("-")
    return first, last if dash else first
