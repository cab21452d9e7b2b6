"""Takes the weights out of MLIR text before it is decoded. They stay in the file."""

from __future__ import annotations

import mmap
import re
from collections.abc import Sequence

from tracer.wire.mlir.syntax import TextSpan
from tracer.wire.paging import WINDOW, Pages, windows

# The control character SUB, then the index of the weight. A wider one would double the text's size.
STAND_IN = re.compile("\x1a([0-9]{1,9})")

_LARGE = 2048  # characters, which is more than any list of sizes takes
# A long constant in either spelling. One that a log has wrapped is left in place.
_CONSTANT = re.compile(rb'dense<(?=("0x[0-9A-Fa-f]{%d})|\[[^>"\n]{%d})' % (_LARGE, _LARGE))
# A pattern with two beginnings is searched for at a third of the speed.
_CONSTANT_OR_RESOURCE = re.compile(rb'%s|: ?"0x(?=[0-9A-Fa-f]{%d})' % (_CONSTANT.pattern, _LARGE))
_OVERLAP = _LARGE + 16


def without_weights(data: bytes | mmap.mmap) -> tuple[str, list[TextSpan]]:
    """The text with a stand-in for each weight, and the weights."""
    pages, parts, weights = Pages(data), list[bytes](), list[TextSpan]()
    copied, position, pattern = 0, 0, _CONSTANT
    while position < len(data):
        pages.passed(position)
        stop = position + WINDOW + _OVERLAP
        opening = pattern.search(data, position, stop)
        stop = opening.start() if opening else stop
        if pattern is _CONSTANT and data.find(b"{-#", position, stop) >= 0:  # resources begin
            pattern = _CONSTANT_OR_RESOURCE
            continue
        if opening is None:
            position += WINDOW
            continue
        start, is_resource = opening.end(), opening[0].startswith(b":")
        position, is_whole = _end(data, pages, start, b'"' if is_resource else b">")
        if is_whole:
            parts += data[copied:start], f"\x1a{len(weights)}".encode()
            weights.append(TextSpan(data, start, position, is_hexadecimal=bool(opening[1])))
            copied = position
    parts.append(data[copied:])
    return b"".join(parts).decode(errors="replace"), weights


def _end(data: bytes | mmap.mmap, pages: Pages, start: int, closer: bytes) -> tuple[int, bool]:
    """Where the weight ends, and True; or where a line break or a backslash cuts it, and False."""
    for position in range(start, len(data), WINDOW):
        end = data.find(closer, position, position + WINDOW)
        stop = position + WINDOW if end < 0 else end
        for breaker in (b"\n", b"\\"):  # a backslash: the module is quoted as a string
            if (broken := data.find(breaker, position, stop)) >= 0:
                return broken, False
        if end >= 0:
            return end, True
        pages.passed(position)
    return len(data), False


def with_digests(text: str, weights: Sequence[TextSpan]) -> str:
    """Replaces each stand-in by its weight's hash, so that copies of a module have equal texts."""

    def digest(found: re.Match[str]) -> str:
        weight = weights[int(found[1])] if int(found[1]) < len(weights) else None
        if weight is None or isinstance(weight.text, str):
            return found[0]
        return str(hash(tuple(map(hash, windows(weight.text, weight.start, weight.end)))))

    return STAND_IN.sub(digest, text)
