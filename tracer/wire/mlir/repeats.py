"""Remembers what a line parsed to, since a large module repeats a few hundred kinds of line.

Two lines are of one kind if they differ only in the names of their values, in the alias of their
location, and in a constant's elements. The first of a kind is parsed. It is remembered only if the
parser took exactly that line, and found those very names, alias and elements in it. So this module
needs to know nothing else of the grammar.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tracer.wire.mlir.scanner import Scanner
from tracer.wire.mlir.syntax import Dense, Operation

_NAME = r"%[A-Za-z0-9_]++"  # as MLIR prints them; a line with any other is just parsed
_OPERAND = r"%[A-Za-z0-9_\#]++"
# An op may go on in the next line, unless that line starts with a result. The limits on lengths
# keep the work linear when a whole module is on one line.
_LINE = re.compile(
    rf"""(?P<result>{_NAME})\ =\ (?:
        (?P<constant>[a-z]++\.constant\ dense<) (?P<elements>"0x[^>]*+|[^>"]*+)(?=>)
      | (?P<head>[^%]{{0,99}}+) (?P<operands>{_OPERAND}(?:,\ {_OPERAND})*+)
        (?:\ init:\ (?P<initial>{_OPERAND}))?+ (?![\w$.\-])
    ) (?:
        (?P<tail>.{{0,1000}}+)(?<!\d\))
      | (?P<tail_before_location>.{{0,1000}})\ loc\((?P<location>\#loc[0-9]+)\)
    ) \n\ *+(?={_NAME}\ =\ )""",
    re.VERBOSE,
)


def parse_lines(scanner: Scanner, parse: Callable[[Scanner], Operation]) -> list[Operation]:
    """Takes ops for as long as each has one result and a line to itself. It may take none."""
    text, known, operations = scanner.text, scanner.lines, []
    while line := _LINE.match(text, position := scanner.position):
        result, constant, _, head, listed, initial, tail, before_location, location = line.groups()
        operands = listed.split(", ") if listed else []
        kind = constant, head, len(operands), not initial, tail, before_location
        if initial:
            operands.append(initial)
        if (first := known.get(kind)) is None:
            operation = parse(scanner)
            if _is_whole_line(operation, line, operands, scanner):
                known[kind] = operation
        else:
            words = first.words
            if constant:
                words = [Dense("dense", scanner.span(*line.span("elements")), words[0].type)]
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
        and line["location"] in (None, operation.location)
        and not (operation.regions or operation.successors)
        and (not line["constant"] or [*map(type, operation.words)] == [Dense])
    )
