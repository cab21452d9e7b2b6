"""Remembers what a line parsed to, since a large module repeats a few hundred kinds of line.

Two lines are of one kind if they differ only in the names of values, in the alias of their
location, and in a constant's elements. The first of a kind is parsed. It is remembered only if the
parser took exactly that line, and found those very names, alias and elements in it. So this module
needs to know nothing else of the grammar.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tracer.wire.mlir.scanner import VALUE, Scanner
from tracer.wire.mlir.syntax import Dense, Operation

# An op may go on in the next line, unless that line starts with a result. The limit on the length
# keeps the work linear when a whole module is on one line.
_LINE = re.compile(
    rf"""({VALUE})\ =\ (?:(\w+\.constant\ dense<)("0x[^>]*+|[^>"]*+))?
    (.{{0,1000}}) (?:\ loc\((\#[\w$.]+)\)|(?<!\d\))) \n\s*+(?={VALUE}\ =\ )""",
    re.VERBOSE | re.ASCII,
)
_OPERAND = re.compile(rf"({VALUE}(?:#\d+)?)", re.ASCII)


def parse_lines(scanner: Scanner, parse: Callable[[Scanner], Operation]) -> list[Operation]:
    """Takes ops for as long as each has one result and a line to itself. It may take none."""
    text, known, operations = scanner.text, scanner.lines, []
    while line := _LINE.match(text, position := scanner.position):
        result, constant, _, rest, location = line.groups()
        parts = _OPERAND.split(rest)
        operands = parts[1::2]
        kind = (constant, not location, *parts[::2])
        if (first := known.get(kind)) is None:
            operation = parse(scanner)
            if _is_whole_line(operation, line, operands, scanner):
                known[kind] = operation
        else:
            words = first.words
            if constant:
                words = [Dense("dense", scanner.span(*line.span(3)), words[0].type)]
            operation = Operation(
                first.name,
                position,
                [(result, 1)],
                operands,
                first.attributes,
                first.clauses,
                words,
                first.bindings,
                first.types,
                first.result_types,
                first.regions,
                first.successors,
                location or first.location,
                first,
            )
            scanner.position = line.end()
        operations.append(operation)
    return operations


def _is_whole_line(
    operation: Operation, line: re.Match[str], operands: list[str], scanner: Scanner
) -> bool:
    """Whether the parser read the line as `_LINE` does. A "%" in a string, say, is no operand."""
    return (
        scanner.position == line.end()
        and operation.operands == operands
        and line[5] in (None, operation.location)
        and not (operation.regions or operation.successors)
        and (not line[2] or [*map(type, operation.words)] == [Dense])
    )
