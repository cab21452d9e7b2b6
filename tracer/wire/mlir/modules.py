"""Parses the top level of a file: modules, bare functions, aliases and resources."""

from __future__ import annotations

import re

from tracer.wire.mlir.attributes import parse_typed
from tracer.wire.mlir.operations import parse_location, parse_operation
from tracer.wire.mlir.scanner import STRING, Scanner, token, unquoted
from tracer.wire.mlir.syntax import MlirError, MlirModule, Operation, TextSpan
from tracer.wire.mlir.types import parse_type

MODULE = r'(?:builtin\.)?module(?:\s+@[\w$."\-]+)?\s*(?:attributes\s*)?\{|"(?:builtin\.)?module"\('
FUNCTION = r'(?:\w+\.)?func(?:\s+(?:public|private|nested))?\s+@|"func\.func"\('
ALIAS = r"[#!][\w$.\-]+\s*=\s"

_ALIAS = token(r"([#!][\w$.\-]+)\s*=(?=\s)")
_TOP_LEVEL = re.compile(
    rf"{MODULE}|{FUNCTION}|\{{-#|\w+\.(?:global|mesh)\s+(?:public|private|mutable|@)"
)
_BLOB = re.compile(rf'(?<![\w$.\-\\])([\w$.\-]++|{STRING})\s*:\s*"0x')


def parse_modules(scanner: Scanner) -> list[MlirModule]:
    """Parses until the text ends or stops looking like MLIR, and leaves the scanner there."""
    try:
        return _TopLevelParser(scanner).parse()
    except RecursionError:
        raise MlirError("the text is nested too deeply", scanner.position) from None
    except MlirError:
        raise
    except ValueError as error:
        raise MlirError("a number is malformed", scanner.position) from error


def is_module(operation: Operation) -> bool:
    return operation.name in ("module", "builtin.module")


class _TopLevelParser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.modules: list[MlirModule] = []
        self.locations: dict[str, str] = {}
        self.symbols: set[str] | None = None  # of the bare functions that are being gathered

    def parse(self) -> list[MlirModule]:
        scanner = self.scanner
        while True:
            if found := scanner.match(_ALIAS):
                self._alias(found[1])
            elif not scanner.at(_TOP_LEVEL):
                return self.modules
            elif scanner.peek() == "{":
                self._resources()
            else:
                self._add(parse_operation(scanner))

    def _alias(self, name: str) -> None:
        scanner = self.scanner
        location = parse_location(scanner)
        if location is None:
            start = scanner.position
            value = parse_type(scanner) if name[0] == "!" else parse_typed(scanner)
            scanner.define(name, value, start)
            return
        if name in self.locations:  # the next module's aliases have begun
            self.locations = {}
        self.locations[name] = location

    def _add(self, operation: Operation) -> None:
        text, end = self.scanner.text, self.scanner.position
        symbol = str(operation.attributes.get("sym_name", operation.position))
        if is_module(operation) or self.symbols is None or symbol in self.symbols:
            span = TextSpan(text, operation.position, end)
            self.modules.append(MlirModule([operation], span, self.locations, {}))
            self.symbols = None if is_module(operation) else {symbol}
        else:
            module = self.modules[-1]
            module.operations.append(operation)
            module.span = TextSpan(text, module.span.start, end)
            self.symbols.add(symbol)

    def _resources(self) -> None:
        text, position = self.scanner.text, self.scanner.position
        end = text.find("#-}", position)
        if end < 0:
            raise self.scanner.cut_short("the end of the resources")
        while self.modules and (blob := _BLOB.search(text, position, end)):
            position = max(text.find('"', blob.end(), end), blob.end())
            self.modules[-1].resources[unquoted(blob[1])] = self.scanner.span(blob.end(), position)
        self.scanner.move(end + 3)
