"""Parses attributes into plain Python.

An enum becomes its word, a struct a dict, and a symbol its name. `a:b:c` and `[..] x [..]` become
tuples. An attribute in any other syntax of its dialect stays text.
"""

from __future__ import annotations

import re
from typing import Any

from tracer.wire.mlir.elements import number
from tracer.wire.mlir.scanner import STRING, VALUE, Scanner, token, unquoted
from tracer.wire.mlir.syntax import Dense, MlirError
from tracer.wire.mlir.types import TYPE_START, parse_signature, parse_type

WORD = r"[A-Za-z_][\w$.]*+"
SYMBOL = token(rf"(?:@(?:[\w$.\-]+|{STRING})::)*@([\w$.\-]+|{STRING})")
OPERAND = token(rf"({VALUE}(?:#\d+)?)")
ASSIGNED = token(rf"({WORD})\s*=(?!=)")

_INTEGERS = token(r"\[((?:\s*-?\d{1,19}\s*,)*+\s*-?\d{1,19})\s*\]")
_NUMBER = token(r"([-+]?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))")
_RANGE = token(r"(-?\d+)\s*:\s*(-?\d+)(?:\s*:\s*(-?\d+))?")
_STRING = token(f"({STRING})")
_WORD = token(rf"({WORD}|[?*])")
_KEY = token(rf"({WORD}|{STRING})")
_HASH = token(r"(#[\w$.\-]+)")
_DENSE = re.compile(r"(dense|dense_resource|sparse|opaque)\s*<")
_ARRAY = token(r"array\s*<\s*(\w+)\s*:?([^>]*)>")
_ENUM = token(r'(?:\w+\s+|\w+\s*<\s*(?=\w+\s*>\s*>))?"?(\w+)"?(?:\s*>(?=\s*>))?\s*>')
_LIST_LINK = token(r"(?:x|->)\s*(?=\[)")
_RAW = token(r"raw\b")
_CONSTANTS = {"true": True, "false": False, "unit": True, "?": None}


def parse_dictionary(scanner: Scanner) -> dict[str, Any]:
    scanner.expect("{")
    return _entries(scanner, "}")


def _entries(scanner: Scanner, closer: str) -> dict[str, Any]:
    entries = {}
    for _ in scanner.until(closer):
        key = unquoted(scanner.need(_KEY, "an attribute's name")[1])
        entries[key] = parse_typed(scanner) if scanner.take("=") else True
    return entries


def parse_typed(scanner: Scanner) -> Any:
    """An attribute and the type that may follow it, as in `1 : i32`."""
    start = scanner.position
    value = parse_attribute(scanner)
    if scanner.take(":"):
        element = parse_type(scanner).element
        if type(value) is int and (literal := _NUMBER.match(scanner.text, start)):
            return number(literal[1], element)
    return value


def parse_attribute(scanner: Scanner, operands: list[str] | None = None) -> Any:
    """An attribute. Values named inside a list are added to `operands`, and read as None."""
    first = scanner.peek()
    if first == "[":
        return _list_chain(scanner, operands)
    if found := scanner.match(_NUMBER):
        literal = found[1]
        whole = "x" in literal or literal.lstrip("+-").isdecimal()
        return number(literal, "i64" if whole else "f64")
    if found := scanner.match(_STRING) or scanner.match(SYMBOL):
        return unquoted(found[1])
    if first == "{":
        return parse_dictionary(scanner)
    if first == "(":
        return parse_signature(scanner)
    if first == "<":
        return _dialect_body(scanner)
    if found := scanner.match(_HASH):
        if scanner.peek() == "<":
            return _dialect_body(scanner)
        return scanner.aliases.get(found[1], found[1])
    return _keyword_attribute(scanner)


def _keyword_attribute(scanner: Scanner) -> Any:
    if found := _DENSE.match(scanner.text, scanner.position):
        return _dense(scanner, found[1], found.end())
    if found := scanner.match(_ARRAY):
        return [number(item.strip(), found[1]) for item in found[2].split(",") if item.strip()]
    if scanner.at(TYPE_START):
        return parse_type(scanner)
    found = scanner.need(_WORD, "an attribute")
    word = found[1]
    if word == "distinct" and scanner.peek() == "[":
        scanner.bracketed()
    if scanner.peek() == "<" or (word == "loc" and scanner.peek() == "("):
        return f"{word}<{scanner.bracketed()}>"
    return _CONSTANTS.get(word, word)


def _list_chain(scanner: Scanner, operands: list[str] | None) -> Any:
    chain = [_list(scanner, operands)]
    while scanner.match(_LIST_LINK):
        chain.append(_list(scanner, operands))
    return chain[0] if len(chain) == 1 else tuple(chain)


def _list(scanner: Scanner, operands: list[str] | None) -> Any:
    if found := scanner.match(_INTEGERS):
        return [int(item) for item in found[1].split(",")]
    start = scanner.position
    scanner.expect("[")
    try:
        return [_item(scanner, operands) for _ in scanner.until("]")]
    except MlirError:
        scanner.position = start
        return f"[{scanner.bracketed()}]"


def _item(scanner: Scanner, operands: list[str] | None) -> Any:
    if found := scanner.match(_RANGE):
        return int(found[1]), int(found[2]), int(found[3] or 1)
    if operands is not None and (found := scanner.match(OPERAND)):
        operands.append(found[1])
        return None
    if operands is not None and scanner.peek() == "[":
        return _list(scanner, operands)
    return parse_typed(scanner)


def _dense(scanner: Scanner, kind: str, start: int) -> Dense:
    """Finds the end of the elements without looking at them: they may be gigabytes."""
    text = scanner.text
    end = text.find(">", start)
    if end < 0:
        raise scanner.cut_short("the end of a constant")
    if text.find('"', start, end) >= 0 and not text.startswith('"0x', start):
        scanner.position = start - 1  # strings, which may hold a '>'
        end = start + len(scanner.bracketed())
    scanner.move(end + 1)
    scanner.expect(":")
    return Dense(kind, scanner.span(start, end), parse_type(scanner))


def _dialect_body(scanner: Scanner) -> Any:
    start = scanner.position
    scanner.expect("<")
    try:
        if found := scanner.match(_ENUM):
            return found[1]
        if scanner.match(_RAW) or scanner.at(ASSIGNED) or scanner.peek() == ">":
            return _entries(scanner, ">")
        items = [parse_attribute(scanner) for _ in scanner.until(">")]
        return items[0] if len(items) == 1 and items[0] is not None else items
    except MlirError:
        scanner.position = start
        return scanner.bracketed()
