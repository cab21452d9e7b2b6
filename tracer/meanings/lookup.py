"""Lookup tables from keys to values.

Some formats refer to a table by a handle. tracer.steps.tables then finds the op that fills it.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class Lookup(Meaning):
    """Looks keys up in a table.

    Operands: the keys to find, the table's keys, its values, and the default value. If a key is in
    the table twice, the first counts. A string equals its UTF-8 bytes.
    """

    finds_nan: bool = False  # NaN is a key like any other

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        wanted, _, values, default = operands
        return Fact(values.dtype or default.dtype, wanted.shape, None, wanted.cause)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        wanted, keys, values, default = operands
        if keys.size != values.size or default.size != 1:
            raise ValueError("the keys and the values do not pair up")
        places = dict(zip(_hashable(keys)[::-1], range(keys.size)[::-1]))
        if not self.finds_nan:
            places.pop(None, None)
        found = np.array([places.get(key, -1) for key in _hashable(wanted)], np.int64)
        return np.append(values, default)[found].reshape(wanted.shape)


def _hashable(keys: Array) -> list[object]:
    listed: list[object] = keys.ravel().tolist()
    if keys.dtype.kind in "biu":
        return listed
    return [key.encode() if isinstance(key, str) else key if key == key else None for key in listed]


class Table(Meaning):
    """Gives the handle of a table that never changes. Operands: its keys and values, if stored."""

    name: str  # handles with the same name refer to the same table
    handle: Fact

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.handle


class FillTable(Meaning):
    """Fills a table. Operands: its handle, keys and values. It has no result."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        return []


class ReadTable(Meaning):
    """Gives all the keys or all the values of a table. Operand: its handle."""

    column: int  # 0 for the keys and 1 for the values
    held: Fact

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.held
