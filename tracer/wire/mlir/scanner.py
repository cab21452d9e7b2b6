"""A cursor over MLIR text. Between calls it always rests on the start of a token."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracer.wire.mlir.syntax import LimitError, MlirError, Operation, TextSpan, Type
from tracer.wire.mlir.weights import STAND_IN

SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
VALUE = r"%[\w$.\-]++"
STRING = r'"(?:[^"\\]++|\\.)*+"'

_SPACE = re.compile(SPACE)
_BRACKET = re.compile(rf'{STRING}|->|>=|<=|["<>(){{}}\[\]]')
_ALIAS_NAME = re.compile(r"[#!][\w$.\-]+")
_LARGEST_EXPANSION = 1_000_000
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


def token(pattern: str) -> re.Pattern[str]:
    """A pattern that also takes the space and the comments after it."""
    return re.compile(f"(?:{pattern}){SPACE}")


def unquoted(literal: str) -> str:
    if not literal.startswith('"'):
        return literal
    if "\\" not in literal:
        return literal[1:-1]
    return _ESCAPE.sub(_unescaped, literal[1:-1].encode()).decode("utf-8", "replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if len(code) == 2:
        return bytes([int(code, 16)])
    return {b"n": b"\n", b"t": b"\t"}.get(code, code)


class Scanner:
    def __init__(self, text: str, position: int = 0, weights: Sequence[TextSpan] = ()) -> None:
        self.text = text
        self._weights = weights
        self._alias_sizes: dict[str, int] = {}  # in characters, with inner aliases written out
        self.position = position
        self.aliases: dict[str, Any] = {}  # `#name` and `!name`
        self.types: dict[str, Type] = {}  # by spelling: a module repeats a few types many times
        self.lines: dict[object, Operation] = {}  # the first op of each kind of line
        self.move(position)

    def move(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    def span(self, start: int, end: int) -> TextSpan:
        """A part of the text, or the weight that it stands in for."""
        found = STAND_IN.fullmatch(self.text, start, end)
        if found and int(found[1]) < len(self._weights):
            return self._weights[int(found[1])]
        return TextSpan(self.text, start, end)

    def define(self, name: str, value: Any, start: int) -> None:
        """Adds the alias that was just read. Its size is limited: each may name the last twice."""
        inner = _ALIAS_NAME.findall(self.text, start, self.position)
        expansion = sum(self._alias_sizes.get(one, 0) for one in inner)
        if expansion > _LARGEST_EXPANSION:
            raise LimitError(f"the alias {name} expands to over {_LARGEST_EXPANSION:,} characters")
        self._alias_sizes[name] = self.position - start + expansion
        self.aliases[name] = value
        self.lines.clear()  # they may name an alias that this one replaces

    def peek(self) -> str:
        return self.text[self.position : self.position + 1]

    def at(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self.text, self.position) is not None

    def take(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.position):
            return False
        self.move(self.position + len(literal))
        return True

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Takes a pattern that `token` made, if it comes next."""
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def expect(self, literal: str) -> None:
        if not self.take(literal):
            raise self.error(f"'{literal}'")

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.match(pattern)
        if found is None:
            raise self.error(what)
        return found

    def until(self, closer: str) -> Iterator[None]:
        """Yields before each item of a list with commas, and takes its closing bracket."""
        while not self.take(closer):
            yield
            if not self.take(",") and self.peek() != closer:
                raise self.error(f"',' or '{closer}'")

    def bracketed(self) -> str:
        """Takes the bracket that comes next, up to its partner, and returns what is between."""
        depth, start = 0, self.position
        for found in _BRACKET.finditer(self.text, start):
            mark = found[0]
            if mark == '"':  # a string with no end
                break
            if len(mark) == 1:
                depth += 1 if mark in "<({[" else -1
                if depth == 0:
                    self.move(found.end())
                    return self.text[start + 1 : found.start()]
        raise self.cut_short("a closing bracket")

    def starts_line(self) -> bool:
        position = self.position - 1
        while position >= 0 and self.text[position] in " \t\r":
            position -= 1
        return position < 0 or self.text[position] == "\n"

    def error(self, expected: str) -> MlirError:
        found = self.text[self.position : self.position + 30].partition("\n")[0].strip()
        if not found:
            return self.cut_short(expected)
        return MlirError(f"expected {expected}, found {found!r}", self.position)

    def cut_short(self, expected: str) -> MlirError:
        message = f"the text ends where {expected} should follow; is it truncated?"
        return MlirError(message, len(self.text))
