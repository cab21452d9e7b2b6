"""Links each read of a hash table to the constants that fill it.

A runtime refuses to read a table that is not filled yet, so the order of the ops does not matter.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tracer.meanings.elementwise import Copy
from tracer.meanings.lookup import FillTable, ReadTable, Table
from tracer.steps.record import Ref, Step


def table_reads(steps: Sequence[Step]) -> dict[Step, Step]:
    """For each ReadTable whose table is known, a copy of the keys or the values."""
    names: dict[Ref, str] = {}
    stored: dict[str, Sequence[Ref]] = {}
    filled: defaultdict[str, list[Sequence[Ref]]] = defaultdict(list)
    reads: list[tuple[Step, str, int]] = []
    for step in steps:
        meaning, operands = step.meaning, step.operands
        if type(meaning) is Table:
            names[step.results[0]] = meaning.name
            stored.update({meaning.name: operands} if operands else {})
        elif not names or not operands or operands[0] not in names:
            continue
        elif type(meaning) is Copy:
            names[step.results[0]] = names[operands[0]]
        elif type(meaning) is FillTable:
            filled[names[operands[0]]].append(operands[1:])
        elif type(meaning) is ReadTable:
            reads.append((step, names[operands[0]], meaning.column))
    # A table is known only if one op fills it, and with constants. Else its contents depend on
    # which op ran first, or on the first run's data.
    for name, (columns, *others) in filled.items():
        if not others and all(ref.constant or ref.origin is None for ref in columns):
            stored.setdefault(name, columns)
    return {
        step: Step(Copy(), [stored[name][column]], step.site, step.results)
        for step, name, column in reads
        if name in stored
    }
