"""Cleans up a log as people paste it, and picks out its errors and the shapes in them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TypeAlias

from msgspec import Struct

LoggedShape: TypeAlias = tuple[int | None, ...]

_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033|\u241b|\ufffd)\[[0-9;]*[mK]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
# What CI, Docker, logcat, pytest, a quotation or a box puts before each line.
_MARGIN = re.compile(
    rf"(?:\[?\d{{4}}-\d\d-\d\d[T ]{_TIME}Z?\]? |\[{_TIME}\] |#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\| "
    rf"|(?:\d{{4}}-)?\d\d-\d\d {_TIME} +\d+[ -]+\d+(?:/\S+)? +|\[rank\d+\]: ?|E {{3,}}|> |[│┃|] "
    r"|[WI][ /](?:System\.err|flutter)[ (\d)]*: )+"
)
_BOX_EDGE = re.compile(r"[╭┌┏╰└┗](?! \w)|\+-.*\+$")  # LiteRT starts a cause with "└ "
_ERROR = re.compile(
    r"error|exception|fail|invalid|cannot|unsupported|mismatch|not support|\[\[\{*node ", re.I
)
# TensorFlow and torch.fx name the op on the next line with text after their message.
_TAG = re.compile(r"\s*\[\[\{*node |While executing %")
# Lines that are no error, whatever words they hold: notes, stack frames, and the lower levels.
_NO_ERROR = re.compile(
    r": note: |^\s*File \"|^\s+at \S.*[)\d]$|^\W*(?:INFO|DEBUG|VERBOSE|WARN(?:ING)?)\b|\wWarning: "
    r"|^.{,40}?\[ ?(?:[WIV][:\]]|WARN|INFO)|^\[?[WI]\d{4} |^(?:[\d:. -]*: )?[WIDV][ /]\S+ *[:\]]"
    r"|^[\d:., -]+(?:INFO|DEBUG|WARNING)\b"
)
_RAISED = re.compile(r"(?:[\w.]*(?:Error|Exception)|onnxruntime[\w.]*): ")
_FRAME = re.compile(r"\s*File \".*\", line \d+")  # of a Python traceback, whose code follows it
_FOLLOWING = 10  # lines after an error that may still belong to it
_LONGEST_LINE = 20_000

# What comes before a message: exception types, status codes, source paths and C++ signatures.
_PREAMBLES = [
    re.compile(pattern)
    for pattern in (
        r"(?:E\d{4} [^\]]*\]|ERROR:[\w.]+:|<class '.*?'>:|--|E[ /][A-Za-z.]+[ (\d)]*:) *(?=\S)",
        r".*(?:Status Message:|was false\.|friendly_name '[^']*':|InferenceError\]) +(?=\S)",
        r"(?:[\w.]*(?:Error|Exception)|onnxruntime[\w.]*|ERROR): +(?=\S)",
        r".*\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"Load model from .*? failed: ?(?:This is an invalid model\. )?(?=\S)",
        r"\S+:\d+ (?:\w+ )?onnxruntime::[\w:]+\(.*?\) (?=[A-Z])",
        r"(?:E [\d:.]+ executorch:|\[)\w+\.cpp:\d+\] +(?=\S)",
        r"\S+\.(?:h|cc|cpp)(?::\d+)? +(?=\S)",
        r".*: error: (?:loc\(.*\): )?(?=\S)",
    )
]
# OpenVINO puts these lines before the one that says what is wrong.
_HEADER = re.compile(r"Exception from |Check '.*' failed at |While validating |Shape inference ")

_SIZE = r"(?:-?\d+|\?|None|null|[A-Za-z_]\w*)"
_SHAPE = re.compile(rf"[\[({{]\s*({_SIZE}(?:\s*,\s*{_SIZE})*)\s*,?\s*[\])}}]")
_DOTTED_SHAPE = re.compile(r"(?<=data |tern )\((\d+(?:\.\d+)*)\)")  # of OpenVINO's CPU plugin
_MLIR_SHAPE = re.compile(r"tensor<((?:(?:\d+|\?)x)+)")
# What stands before brackets that hold no tensor's shape: a range, a call, or what an op expected.
_NO_SHAPE = re.compile(r"(?:range |must have shape )\S|\w(?<![Ss]hape)\(")
# A list of an op's operands. The results that OpenVINO lists after it are from before the fault.
_OPERANDS = re.compile(r"While validating node '[^\n]*?\) ->|with input shapes: [^\n]*")
_OPENVINO_OPERAND = re.compile(r"\]:\w+[\[{]([\d?.,]*)[\]}]")


class LogError(Struct, frozen=True):
    """One error of a log, with the lines that follow it."""

    line: str
    text: str
    at: int = 0  # the line's number

    @property
    def message(self) -> str:
        """The message alone, without exception types, status codes and source paths."""
        lines = (_without_preamble(line.strip()) for line in self.text.split("\n"))
        return next((line for line in lines if not _HEADER.match(line)), self.line.strip())


def _without_preamble(line: str) -> str:
    for pattern in _PREAMBLES:
        if found := pattern.match(line):
            line = line[found.end() :]
    return line


def lines_of(log: str) -> list[str]:
    """The log without colours, margins and boxes, and without the code that tracebacks quote."""
    lines: list[str] = []
    is_in_frame = is_in_box = False
    for line in _unescaped(_COLOUR.sub("", log).replace("\xa0", " ")):
        if margin := _MARGIN.match(line):
            line = line[margin.end() :].rstrip("│┃| ")
        # Rich draws a traceback as a box of code and variables, and puts the message under it.
        if _BOX_EDGE.match(line) and not (margin and margin[0].strip()[-1] in "│┃|"):
            is_in_box = "Traceback" in line
            continue
        is_in_box = is_in_box and margin is not None
        is_code = is_in_frame and line.startswith("    ")
        is_in_frame = is_code or _FRAME.match(line) is not None
        if not is_in_box and not (is_code and not _RAISED.match(line.strip())):
            lines.append(line)
    return lines


def _unescaped(log: str) -> Iterator[str]:
    """The log's lines. One that holds a JSON or Python string is split at its escaped newlines."""
    for line in log.splitlines():
        line = line[:_LONGEST_LINE]
        if "\\" in line and re.match(r"\s*(?:[{\"']|\w+\([\"'])", line):
            yield from re.sub(r"\\([\"'])", r"\1", line).replace("\\t", "\t").split("\\n")
        else:
            yield line


def is_no_error(line: str) -> bool:
    """Whether a line is a note, a warning or a stack frame, whatever words it has."""
    return _NO_ERROR.search(line[:400]) is not None and not _RAISED.match(line)


def is_raised(line: str) -> bool:
    return _RAISED.match(line) is not None


def log_errors(lines: list[str], known: Collection[int]) -> Iterator[LogError]:
    """The errors in a log. `known` has the lines that are errors even if no word says so."""
    for at, line in enumerate(lines):
        if _TAG.match(line) and at:
            message = lines[at - 1 if lines[at - 1].strip() else max(at - 2, 0)]
            yield LogError(message, f"{message}\n{line.partition(' : [num_users')[0]}", at)
        elif at in known or (_ERROR.search(line) and not is_no_error(line)):
            following = lines[at + 1 : at + 1 + _FOLLOWING]
            ends = (i for i, one in enumerate(following) if _ERROR.search(one) or not one.strip())
            own = [one for one in following[: next(ends, None)] if not is_no_error(one)]
            yield LogError(line, "\n".join([line, *own]), at)


def shapes_in(text: str) -> list[LoggedShape]:
    """Each shape once, in the order of the text."""
    others = {match.end() - 1 for match in _NO_SHAPE.finditer(text)}
    found: dict[int, LoggedShape] = {}
    for match in _SHAPE.finditer(text):
        sizes, start = [size.strip() for size in match[1].split(",")], match.start()
        # A lone number is an index or a value, unless the text speaks of shapes.
        is_called = "shape" in text[max(start - 40, 0) : start].lower() or "," in match[0]
        is_index = len(sizes) == 1 and (text[start - 1 : start].isalnum() or not is_called)
        has_size = any(size.isdecimal() or size == "?" for size in sizes)
        if has_size and not is_index and start not in others:
            found[start] = sizes_from(sizes)
    found |= {m.start(): sizes_from(m[1].split("x")[:-1]) for m in _MLIR_SHAPE.finditer(text)}
    found |= {m.start(): sizes_from(m[1].split(".")) for m in _DOTTED_SHAPE.finditer(text)}
    return list(dict.fromkeys(found[start] for start in sorted(found)))


def operands_in(text: str) -> list[LoggedShape]:
    """The shapes that the text lists as an op's operands, in their order."""
    listed = found[0] if (found := _OPERANDS.search(text)) else ""
    shapes = _OPENVINO_OPERAND.findall(listed) or re.findall(r" \[([\d?,]*)\]", listed)
    return [sizes_from(one.split(",") if one else []) for one in shapes]


def sizes_from(texts: list[str]) -> LoggedShape:
    return tuple([int(text) if text.isdecimal() and len(text) < 20 else None for text in texts])
