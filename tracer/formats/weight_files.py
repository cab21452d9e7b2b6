"""Opens the files that hold a model's tensors, and records those that cannot be used."""

from __future__ import annotations

from tracer.formats.source import MISSING, Source
from tracer.ir.constant import Absent
from tracer.ir.graph import Notice


class WeightFiles:
    """`noun` is what notices call such a file, such as "shard"."""

    def __init__(self, source: Source, noun: str) -> None:
        self._source, self._noun = source, noun
        self.files: dict[str, memoryview | None] = {}
        self.faults: dict[str, str] = {}  # why a file cannot be used, such as "is missing"

    def reaching(self, name: str, end: int) -> memoryview | Absent:
        """The whole of a file, if it has at least `end` bytes."""
        if name not in self.files:
            found = self._source.beside(name)
            self.files[name] = None if isinstance(found, str) else memoryview(found)
            if isinstance(found, str):
                self.faults[name] = found
        data = self.files[name]
        if data is None:
            return Absent(name)
        if end > len(data):
            self.faults[name] = "is truncated"
            return Absent(name)
        return data

    def notices(self) -> list[Notice]:
        """One notice for each kind of fault, however many files have it."""
        by_fault: dict[str, list[str]] = {}
        for name, fault in self.faults.items():
            by_fault.setdefault(fault, []).append(name)
        notices = []
        for fault, (first, *others) in by_fault.items():
            message = f"the {self._noun} {first} {fault}"
            if others:
                message += f", and {len(others)} more likewise"
            if "LFS" in fault:
                message += "; `git lfs pull` fetches the weights"
            severity = "note" if fault == MISSING else "warning"
            notices.append(Notice("missing-weights", severity, message))
        return notices
