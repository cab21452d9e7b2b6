"""Parses operations and regions.

An op has a generic form, and a short (custom) form. Each dialect invents its short forms, so one
loose grammar reads them all: operands, `key = value` clauses, lone words, attributes, types and
regions, in any order, until the next op begins. Line breaks hardly matter, since logs wrap lines
anywhere.
"""

from __future__ import annotations

import re

from tracer.wire.mlir.attributes import (
    ASSIGNED,
    OPERAND,
    SYMBOL,
    WORD,
    parse_attribute,
    parse_dictionary,
)
from tracer.wire.mlir.repeats import parse_lines
from tracer.wire.mlir.scanner import SPACE, STRING, VALUE, Scanner, token, unquoted
from tracer.wire.mlir.syntax import MlirBlock, Operation, Signature, Type
from tracer.wire.mlir.types import TYPE_START, parse_signature, parse_type, parse_types

_RESULTS = rf"{VALUE}(?:\s*:\s*\d+)?(?:\s*,\s*{VALUE}(?:\s*:\s*\d+)?)*+"
_HEAD = token(rf'(?:({_RESULTS})\s*={SPACE})?(?:"([\w$.\-]+)"|({WORD}))')
_NEXT = re.compile(
    rf'{_RESULTS}\s*=|"[\w$.\-]+"\s*\(|[A-Za-z_]\w*\.\w|(?:return|call|module|func)\b(?!\s*=)'
    rf"|\^[\w$.\-]+\s*(?::|\(\s*(?:\)|{VALUE}\s*:[^^]*?\))\s*:)|[#!][\w$.\-]+\s*=|\{{-#"
)
_OPERANDS = token(rf"({VALUE}(?:#\d+)?(?:\s*,\s*{VALUE}(?:#\d+)?(?!\s*=))*+)")
_DICTIONARY = re.compile(
    rf"\{{{SPACE}(?:\}}|(?![\w.]*(?:return|yield)\s*\}})(?:{WORD}|{STRING})\s*[=,}}])"
)
_ARGUMENT = token(rf"({VALUE})\s*:")
_ARGUMENTS = re.compile(rf"\({SPACE}{VALUE}\s*:")
_BINDING = token(rf"({VALUE})\s*=")
_LABEL = token(r"(\^[\w$.\-]+)")
_LOCATION = re.compile(r"loc\s*\(")
# The usual locations, which need no count of brackets: an alias, `unknown`, or a name.
_FLAT_LOCATION = token(rf"loc\((#?[\w$.]++|{STRING}(?:\(#[\w$.]+\))?)\)")
_VISIBILITY = token(r"(public|private|nested)\b")
_CONVERSION = token(r"->|(?:to|into)\b")
_AFTER_TYPES = re.compile(r"(?:attributes|cond|do|reducer|else|output_shape)\b|\{(?!-#)|\(")


def parse_operation(scanner: Scanner) -> Operation:
    position = scanner.position
    results, generic, name = scanner.need(_HEAD, "an operation").groups()
    operation = Operation(generic or name, position, _results(results) if results else [])
    if generic:
        _generic_form(scanner, operation)
    elif name == "func" or name.endswith(".func"):
        _function(scanner, operation)
    elif name in ("module", "builtin.module"):
        _symbol(scanner, operation)
        _body(scanner, operation, [])
    else:
        _short_form(scanner, operation)
    operation.location = parse_location(scanner)
    return operation


def parse_location(scanner: Scanner) -> str | None:
    if found := scanner.match(_FLAT_LOCATION):
        return found[1]
    if not scanner.at(_LOCATION):
        return None
    scanner.expect("loc")
    return scanner.bracketed()


def _results(text: str) -> list[tuple[str, int]]:
    groups = (group.partition(":") for group in text.split(","))
    return [(name.strip(), int(count or 1)) for name, _, count in groups]


def _operands(scanner: Scanner) -> list[str]:
    names: list[str] = []
    while found := scanner.match(_OPERANDS):
        names += found[1].replace(",", " ").split()
        scanner.take(",")
    return names


def _generic_form(scanner: Scanner, operation: Operation) -> None:
    scanner.expect("(")
    operation.operands = _operands(scanner)
    scanner.expect(")")
    if scanner.take("["):
        operation.successors = [_successor(scanner) for _ in scanner.until("]")]
    if scanner.take("<"):
        operation.attributes = parse_dictionary(scanner)
        scanner.expect(">")
    if scanner.take("("):
        operation.regions = [_region(scanner, []) for _ in scanner.until(")")]
    if scanner.peek() == "{":
        operation.attributes.update(parse_dictionary(scanner))
    scanner.expect(":")
    signature = parse_signature(scanner)
    operation.types, operation.result_types = signature.inputs, signature.results


def _symbol(scanner: Scanner, operation: Operation) -> None:
    if found := scanner.match(_VISIBILITY):
        operation.attributes["sym_visibility"] = found[1]
    if found := scanner.match(SYMBOL):
        operation.attributes["sym_name"] = unquoted(found[1])


def _function(scanner: Scanner, operation: Operation) -> None:
    _symbol(scanner, operation)
    arguments = _arguments(scanner)
    results = parse_types(scanner) if scanner.take("->") else []
    operation.attributes["function_type"] = Signature([kind for _, kind in arguments], results)
    _body(scanner, operation, arguments)


def _body(scanner: Scanner, operation: Operation, arguments: list[tuple[str, Type]]) -> None:
    if scanner.take("attributes"):
        operation.attributes.update(parse_dictionary(scanner))
    if scanner.peek() == "{":
        operation.regions.append(_region(scanner, arguments))


def _arguments(scanner: Scanner) -> list[tuple[str, Type]]:
    scanner.expect("(")
    arguments = []
    for _ in scanner.until(")"):
        named = scanner.match(_ARGUMENT)
        arguments.append((named[1] if named else "", parse_type(scanner)))
        if scanner.peek() == "{":
            scanner.bracketed()
        parse_location(scanner)
    return arguments


def _region(scanner: Scanner, arguments: list[tuple[str, Type]]) -> list[MlirBlock]:
    scanner.expect("{")
    blocks = [MlirBlock("", arguments)]
    while (first := scanner.peek()) != "}":
        if first != "^":
            lines = parse_lines(scanner, parse_operation)
            blocks[-1].operations += lines or [parse_operation(scanner)]
            continue
        block = MlirBlock(scanner.need(_LABEL, "a block's name")[1])
        block.arguments = _arguments(scanner) if scanner.peek() == "(" else []
        scanner.expect(":")
        if not blocks[-1].label and not blocks[-1].operations:
            block.arguments = blocks.pop().arguments or block.arguments
        blocks.append(block)
    scanner.expect("}")
    return blocks


def _successor(scanner: Scanner) -> tuple[str, list[str]]:
    label = scanner.need(_LABEL, "a block's name")[1]
    if scanner.peek() != "(":
        return label, []
    return label, OPERAND.findall(scanner.bracketed())


def _short_form(scanner: Scanner, operation: Operation) -> None:
    arguments: list[tuple[str, Type]] = []  # of the region that follows
    typed = continued = False
    while (first := scanner.peek()) not in "}" and not scanner.at(_LOCATION):
        if typed and not scanner.at(_AFTER_TYPES):
            return
        if not continued and scanner.starts_line() and scanner.at(_NEXT):
            return
        continued = False
        if first == ":":
            scanner.expect(":")
            _types(scanner, operation)
            typed = True
        elif first == "%":
            _values(scanner, operation)
        elif first in ",=":
            continued = scanner.take(first)
        elif first == "{" and scanner.at(_DICTIONARY):
            operation.attributes.update(parse_dictionary(scanner))
        elif first == "{":
            operation.regions.append(_region(scanner, arguments))
            arguments = []
        elif first == "(":
            arguments += _parenthesised(scanner, operation)
        else:
            _clause_or_word(scanner, operation)
            continued = operation.words[-1:] == ["applies"]


def _values(scanner: Scanner, operation: Operation) -> None:
    if found := scanner.match(_BINDING):
        operation.bindings.append(found[1])
    else:
        operation.operands += scanner.need(_OPERANDS, "a value")[1].replace(",", " ").split()


def _clause_or_word(scanner: Scanner, operation: Operation) -> None:
    if found := scanner.match(ASSIGNED):
        operation.clauses[found[1]] = parse_attribute(scanner, operation.operands)
    elif scanner.peek() == "^":
        operation.successors.append(_successor(scanner))
    elif scanner.take("->"):
        operation.result_types = parse_types(scanner)
    else:
        operation.words.append(parse_attribute(scanner, operation.operands))


def _parenthesised(scanner: Scanner, operation: Operation) -> list[tuple[str, Type]]:
    """Reads operands, clauses or regions, or returns the arguments of the region to come."""
    if scanner.at(_ARGUMENTS) and operation.words[-1:] not in (["ins"], ["outs"]):
        return _arguments(scanner)
    scanner.expect("(")
    while not scanner.take(")"):
        first = scanner.peek()
        if first == "%":
            _values(scanner, operation)
        elif first in (",", ":"):
            scanner.take(first)
        elif first == "{":
            operation.regions.append(_region(scanner, []))
        elif first == "(":
            _parenthesised(scanner, operation)
        else:
            _clause_or_word(scanner, operation)
    return []


def _types(scanner: Scanner, operation: Operation) -> None:
    if scanner.peek() != "(" and not scanner.at(TYPE_START):
        raise scanner.error("a type")
    operation.types = _type_list(scanner)
    if scanner.match(_CONVERSION):
        operation.result_types = _type_list(scanner)


def _type_list(scanner: Scanner) -> list[Type]:
    types = parse_types(scanner)
    while scanner.take(","):
        types += parse_types(scanner)
    return types
