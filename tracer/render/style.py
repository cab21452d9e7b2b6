"""Colour by plain ANSI codes, and text from a model made safe for a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

_CODES = {
    "strong": "1",
    "faint": "2",
    "error": "1;31",
    "fix": "32",
    "warning": "1;33",
    "assumed": "33",
    "note": "1;34",
    "op": "36",
}
_UNBROKEN = r"[(\[][\w, ?*+/-]{1,30}[)\]]|--\w+ \S*[=,]\S+"  # a short shape; a flag with its value
# A layer's number with the word before it: "layers.25", "layer4.2", "block5a"; not "conv2d".
_LAYER_NUMBER = (
    r"[A-Za-z]{0,12}[._/]?(?<=[\w./])(?<!\d)(?![1-3]d)(\d{1,6}(?:\.\d{1,6})?)[a-z]?(?=[._/])"
)


class TextStyle(Struct, frozen=True):
    """How to write for one output: with colour or without, and within which width.

    Call it with a role, such as "error", to colour a text.
    """

    colour: bool = False
    width: int | None = None  # of the terminal; None where nothing need be cut

    def __call__(self, role: str, text: str) -> str:
        return text.join(self.codes(role)) if text else text

    def codes(self, role: str) -> tuple[str, str]:
        """What goes before and after a text in this role."""
        return (f"\x1b[{_CODES[role]}m", "\x1b[0m") if self.colour else ("", "")

    def wrapped(self, line: str) -> list[str]:
        """Breaks a sentence into lines that fit the width. Names, shapes and flags stay whole."""
        if self.width is None or len(line) <= self.width:
            return [line]
        from textwrap import wrap

        glued = re.sub(_UNBROKEN, lambda match: match[0].replace(" ", "\0"), line)
        lines = wrap(
            glued,
            self.width,
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [one.replace("\0", " ") for one in lines]


def safe(text: str) -> str:
    """The text on one line, with control and direction characters spelled out."""
    if text.isprintable():
        return text
    return "".join([c if c.isprintable() else c.encode("unicode_escape").decode() for c in text])


def elided(text: str, width: int) -> str:
    """Shortens a text to `width` with "...".

    It keeps layer numbers, and more of the end than of the start, since names differ at their ends.
    """
    if len(text) <= width:
        return text
    head = max(width - 3, 0) // 3
    tail = len(text) - max(width - 3 - head, 0)
    numbers = [] if text.count(" ") > 1 else list(re.finditer(_LAYER_NUMBER, text))
    if any(head < one.end() and one.start(1) < tail for one in numbers):
        for start in _starts(text, numbers[:3], head):
            if (room := width - len(start) - 3) >= width // 3:
                return f"{start}...{text[-room:]}" if room else start
    return text[:head] + "..." + text[tail:]


def _starts(text: str, numbers: list[re.Match[str]], head: int) -> Iterator[str]:
    """Beginnings for a name that keep some of its numbers, the fullest first."""
    for kept in (numbers[:count] for count in range(len(numbers), 0, -1)):
        words = "...".join([one[0] for one in kept])
        yield text[: kept[-1].end()]
        if kept[0].start() > head:
            yield f"{text[:head]}...{words}"
        yield words
        yield "...".join([kept[0][0], *[one[1] for one in kept[1:]]])
    yield numbers[0][1]
