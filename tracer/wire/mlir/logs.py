"""Finds the modules in a text, be it an MLIR file or a log that quotes some."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tracer.wire.mlir.modules import ALIAS, FUNCTION, MODULE, parse_modules
from tracer.wire.mlir.scanner import Scanner
from tracer.wire.mlir.syntax import MlirError, MlirModule, TextSpan
from tracer.wire.mlir.weights import with_digests, without_weights

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_MARGIN = re.compile(
    rf"""(?:
        (?:\d{{4}}-\d\d-\d\d[T\ ])?{_TIME}(?=[:\s]|$):?
      | \[[^\[\],]*+(?:,\d[^\[\],]*+)?\](?<![\d\s]\])  :?(?=\s)   # [INFO], [main]
      | \[[^\[\]]{{0,80}}{_TIME}[^\[\]]{{0,200}}\]:?
      | \#\d+\ \d+\.\d+(?=\s|$)                                  # docker build
      | \[rank\d+\]: | \(\w*\ ?pid=\d+[^)]*\)
      | [IWEF](?:\d{{4}}\ {_TIME}\ +\d+)?\ [\w./\-]+:\d+\]        # glog
      | (?:DEBUG|INFO|WARNING|ERROR)\b(?::[\w.]+:|:)?
      | [\ \t]*\d+(?:\t|\ *[|│])                                 # a listing, cat -n
      | (?:[\w./\-]+:)?\d+[:\-](?!\d)                            # grep -n
      | [E>](?=\s|$)                                            # pytest, a quotation
    )\ ?""",
    re.X,
)
_BORDER = " \t│┃║"
_ESCAPED = re.compile(r"\{\\n\s+(?:func|%|\\?\"|\^|sdy)")
_ESCAPE = re.compile(r"""\\([n"'\\])""")
_MODULE = re.compile(MODULE)
_MODULE_START = re.compile(rf"(?<![\w.])(?:{MODULE}|{ALIAS})")
_FUNCTION_START = re.compile(rf"(?<![\w.])(?:{FUNCTION}|{ALIAS})")
_BEFORE_FUNCTION = re.compile(r'^(.{1,200}?)"?func\.func\b', re.M)
_COMMENT = re.compile(r"^[ \t]*//.*", re.M)
_WIDER_THAN_A_TERMINAL = re.compile(r"\n.{400}")
_WHOLE_ENDINGS = tuple(">){}│┃║╮╯")
_MOST_DAMAGED = 100  # modules; the search starts again inside each one
_LONGEST_TOKEN = 2000
_SHORTEST_FUNCTION = 3  # lines; text that begins fewer lines than this is no margin
_SHORTEST_FOLD = 20  # no box is narrower, so a shorter word that fills a line is whole


class DamagedModule(Struct, frozen=True):
    """A module that cannot be parsed."""

    line: int
    message: str
    is_cut_short: bool


def find_modules(data: bytes | mmap.mmap) -> tuple[list[MlirModule], list[DamagedModule]]:
    """The different modules, in order of appearance, and those that cannot be parsed."""
    text, weights = without_weights(data)
    if unwrapped := _unwrapped(text):
        modules, damage = _search(_cleaned(unwrapped), weights)
        if modules and not damage:
            return _distinct(modules, weights), []
    scanner = Scanner(text, 0, weights)
    try:
        modules = parse_modules(scanner)
        if modules and not scanner.peek():
            return _distinct(modules, weights), []
    except MlirError:
        pass
    modules, damage = _search(_cleaned(text), weights)
    if (damage or not modules) and (bare := _without_unknown_margin(text)):
        found, left = _search(_cleaned(bare), weights)
        if len(found) > len(modules):
            modules, damage = found, left
    return _distinct(modules, weights), damage


def _search(text: str, weights: Sequence[TextSpan]) -> tuple[list[MlirModule], list[DamagedModule]]:
    # Where modules are written out, a function outside one is the remains of a damaged module.
    starts = _MODULE_START if _MODULE.search(text) else _FUNCTION_START
    modules: list[MlirModule] = []
    damage: list[DamagedModule] = []
    position = counted = 0
    line = 1
    while len(damage) < _MOST_DAMAGED and (start := starts.search(text, position)):
        scanner = Scanner(text, start.start(), weights)
        try:
            modules += parse_modules(scanner)
        except MlirError as error:
            stop = max(error.position, scanner.position)
            read = text[start.start() : stop]
            if start[0][0] not in "#!" or _MODULE.search(read) or "func" in read:
                line += text.count("\n", counted, stop)
                counted = stop
                damage.append(
                    DamagedModule(line, str(error), _is_at_end_of_text(text, error.position))
                )
            # A module that is cut short may have run into the next one.
            scanner.position = start.end() if _MODULE.search(read, len(start[0])) else stop
            if error.position == len(text) and not _MODULE.search(read, len(start[0])):
                break
        position = max(scanner.position, start.end())
    return modules, damage


def _is_at_end_of_text(text: str, position: int) -> bool:
    """Whether the text stops here, or within the line, and not at the end of a region."""
    rest = text[position:].rstrip()
    return len(rest) < _LONGEST_TOKEN and "\n" not in rest and not rest.endswith("}")


def _distinct(modules: list[MlirModule], weights: Sequence[TextSpan]) -> list[MlirModule]:
    if len(modules) < 2:
        return modules
    by_text: dict[str, MlirModule] = {}
    for module in modules:
        text = with_digests(_COMMENT.sub("", module.span.read()), weights)
        by_text.setdefault("".join(text.split()), module)
    return list(by_text.values())


def _cleaned(text: str) -> str:
    """The text without colour codes, the log's line prefixes (margins), and drawn boxes."""
    return "".join(_cleaned_pieces(_COLOUR.sub("", text)))


def _without_unknown_margin(text: str) -> str | None:
    """Removes a margin of no known form: the text before `func.func`, whose numbers may vary."""
    text = _COLOUR.sub("", text)
    before = _BEFORE_FUNCTION.search(text)
    if before is None or not before[1].strip(_BORDER):
        return None
    parts = re.split(r"[ \t]*\d+", before[1].rstrip())
    margin = r"[ \t]*+\d++".join(map(re.escape, parts))
    bare, lines = re.subn(f"(?m)^{margin}", "", text)
    return bare if lines >= _SHORTEST_FUNCTION else None


def _cleaned_pieces(text: str) -> Iterator[str]:
    line_breaks = 0
    for line in text.split("\n"):
        line = line.rstrip("\r")
        start = 0
        while margin := _MARGIN.match(line, start):
            start = margin.end()
        content = line[start:].strip(_BORDER)
        if _ESCAPED.search(content):  # a module printed as a Python or JSON string
            content = _ESCAPE.sub(lambda found: found[1].replace("n", "\n"), content)
        yield "" if content.startswith("//") else content
        line_breaks += 1
        # A box breaks lines between words, but folds a word that is wider than itself.
        filled = line.rstrip(_BORDER) + " │" == line[: len(line.rstrip(_BORDER)) + 2]
        if not (filled and " " not in content and len(content) >= _SHORTEST_FOLD):
            yield "\n" * line_breaks
            line_breaks = 0


def _unwrapped(text: str) -> str | None:
    """Joins the lines that a terminal broke at its width, if there is such a width."""
    if _WIDER_THAN_A_TERMINAL.search(text):
        return None
    lines = _COLOUR.sub("", text).splitlines()
    width = max(map(len, lines), default=0)
    full = [line for line in lines if len(line) == width]
    if len(full) < 2 or all(line.endswith(_WHOLE_ENDINGS) for line in full):
        return None
    return "".join(line if len(line) == width else line + "\n" for line in lines)
