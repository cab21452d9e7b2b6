"""The text of the MLIR module that a model was read from."""

from __future__ import annotations

import re

from tracer.formats.source import Source
from tracer.formats.stablehlo.symbols import SymbolTable
from tracer.wire.mlir.logs import find_modules
from tracer.wire.mlir.operations import parse_operation
from tracer.wire.mlir.scanner import STRING, Scanner
from tracer.wire.mlir.syntax import Operation
from tracer.wire.mlir.weights import STAND_IN, without_weights

_ALIAS = re.compile(r"^([#!][\w$.\-]+)\s*=\s*+(?!loc\().*", re.M)
_LOCATION = re.compile(rf"{STRING}|( ?\bloc\()")
_BRACKET = re.compile(rf"{STRING}|[()]")
_RESOURCE = re.compile(r'dense_resource<"?([^>"]*)"?>')


class ModuleText:
    """The text of a module and of its ops.

    A piece has no locations, and has placeholders for the weights until `completed` puts them back.
    """

    def __init__(self, source: Source, number: int | None) -> None:
        modules = [one for one in find_modules(source.data)[0] if SymbolTable(one).functions]
        self._module = modules[(number or 1) - 1]
        self._weights = without_weights(source.data)[1]
        self._text = str(self._module.span.text)
        self.functions = SymbolTable(self._module).functions

    def whole(self) -> str:
        """The module without the log round it."""
        return self.completed(_without_locations(self._module.span.read()))

    def of(self, operation: Operation) -> str:
        scanner = Scanner(self._text, operation.position)
        parse_operation(scanner)
        return _without_locations(self._text[operation.position : scanner.position]).strip()

    def completed(self, text: str) -> str:
        """The text with its weights, and with the aliases that it names."""
        aliases = {
            one[1]: one[0] for one in _ALIAS.finditer(self._text, 0, self._module.span.start)
        }
        for name, line in reversed(aliases.items()):
            text = f"{line}\n{text}" if name in text else text
        text = STAND_IN.sub(lambda found: self._weights[int(found[1])].read(), text)
        return _RESOURCE.sub(self._inlined, text).rstrip() + "\n"

    def _inlined(self, found: re.Match[str]) -> str:
        """A resource as a dense literal, for XLA. Its first four bytes are only its alignment."""
        blob = self._module.resources.get(found[1])
        return f'dense<"0x{blob.read()[8:]}">' if blob else found[0]


def _without_locations(text: str) -> str:
    pieces, kept_from, position = [], 0, 0
    while found := _LOCATION.search(text, position):
        position, depth = found.end(), int(bool(found[1]))
        while depth and (bracket := _BRACKET.search(text, position)):
            position, depth = bracket.end(), depth + (bracket[0] == "(") - (bracket[0] == ")")
        if found[1]:
            pieces.append(text[kept_from : found.start()])
            kept_from = position
    return "".join([*pieces, text[kept_from:]])
