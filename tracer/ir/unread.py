"""Bytes that decide what an op computes and that no reader decodes, such as a delegate's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeAlias

from tracer.ir.constant import Absent

Part: TypeAlias = "bytes | memoryview | Absent | Unread"


class Unread:
    """Such bytes. `parts` gives them, and is called only when two ops are compared."""

    def __init__(self, parts: Callable[[], Iterable[Part]]) -> None:
        self._parts = parts

    @cached_property
    def digest(self) -> bytes | Absent:
        """Equal for equal bytes. If a part is missing, that part."""
        import hashlib

        whole = hashlib.sha256()
        for part in self._parts():
            data = part.digest if isinstance(part, Unread) else part
            if isinstance(data, Absent):
                return data
            whole.update(len(data).to_bytes(8, "little"))
            whole.update(data)
        return whole.digest()
