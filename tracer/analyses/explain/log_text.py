"""Picks the names and the shapes out of a converter's or a runtime's error text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

LoggedShape: TypeAlias = tuple[int | None, ...]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(
    r"error|exception|fail|invalid|cannot|unsupported|mismatch|not support|\[\[\{*node ", re.I
)
# TensorFlow and torch.fx name the op on the next line with text after their message.
_TAG = re.compile(r"\s*\[\[\{*node |While executing %")
_ASIDE = re.compile(r": note: |^\s*File \"|^\s*(?:INFO|DEBUG)\b")
_FRAME = re.compile(r"  File \".*\", line \d+")  # of a Python traceback, whose code follows it
_FOLLOWING = 10  # lines after an error that may still belong to it
_LONGEST_LINE = 20_000

# What comes before a message: exception types, status codes, source paths and C++ signatures.
_PREAMBLES = [
    re.compile(pattern)
    for pattern in (
        r".*(?:Status Message:|was false\.|friendly_name '[^']*':|InferenceError\]) +(?=\S)",
        r"(?:[\w.]*Error|onnxruntime[\w.]*): +(?=\S)",
        r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"(?:E [\d:.]+ executorch:|\[)\w+\.cpp:\d+\] +(?=\S)",
        r"\S+\.(?:h|cc|cpp)(?::\d+)? +(?=\S)",
    )
]
# OpenVINO puts these lines before the one that says what is wrong.
_HEADER = re.compile(r"Exception from |Check '.*' failed at |While validating |Shape inference ")

# Where tools say outright which op they mean, the surest first.
_NAMING = [
    (re.compile(pattern), form)
    for pattern, form in (
        (r"layer_id\s*:\s*(\d+)", "layer {}"),
        (r"[Nn]ode number (\d+) \((?!\w*Delegate)", "#{}"),
        (r"failed at instruction (?:\d+:)?(\d+)", "#{}"),
        (r"While executing %(\w+)", "{}"),
        (r"parsing node number \d+ \[\w+ -> \"([^\"]+)\"", "{}"),
        (r"(?:\{\{|\[\[)node ([^\s}\]]+)", "{}"),
        (r"loc\((?:callsite\()*(?:fused\[\"[^\"]*:\", )?(?:fused\[)?\"([^\"]+)\"", "{}"),
        (r"friendly_name '([^']+)'", "{}"),
        (r"\b(?:opset\d+|v\d+)::\w+ (\S+) \(", "{}"),
        (r"node with name '([^']+)'", "{}"),
        (r"\b(?:Name|name|located at) ?[:=] ?['\"]([^'\"]+)['\"]", "{}"),
        (r"\b(?:op_name|node name|layer_name)\s*:\s*([^\s,)]+)", "{}"),
        (r"\b(?:[Nn]ode|[Oo]p|[Ll]ayer):? ?[('\"]([^)'\"]+)[)'\"]", "{}"),
        (r"\bNode: ?(\S+)", "{}"),
    )
]
_QUOTED = re.compile(r"'([^'\s]+)'|\"([^\"\s]+)\"")
_WORD = re.compile(r"[\w.\-/]+")

_SIZE = r"(?:-?\d+|\?|None|null|[A-Za-z_]\w*)"
_SHAPE = re.compile(rf"[\[({{]\s*({_SIZE}(?:\s*,\s*{_SIZE})*)\s*,?\s*[\])}}]")
_MLIR_SHAPE = re.compile(r"tensor<((?:(?:\d+|\?)x)+)")
# What stands before brackets that hold no tensor's shape: a range, a call, or what an op expected.
_NO_SHAPE = re.compile(r"(?:range |must have shape )\S|\w(?<![Ss]hape)\(")


@dataclass(frozen=True, slots=True)
class Complaint:
    """One error of a log, with the lines that follow it."""

    line: str
    text: str

    def names(self) -> Iterator[tuple[str, bool]]:
        """What may be an op's name, the likeliest first, and whether the tool says that it is."""
        for pattern, form in _NAMING:
            yield from ((form.format(name), True) for name in pattern.findall(self.text))
        yield from ((single or double, False) for single, double in _QUOTED.findall(self.text))
        words = (word.rstrip(".") for word in _WORD.findall(self.text))
        yield from ((word, False) for word in words if _looks_like_name(word))

    @property
    def gist(self) -> str:
        """The message alone."""
        lines = (_without_preamble(line.strip()) for line in self.text.split("\n"))
        return next((line for line in lines if not _HEADER.match(line)), self.line.strip())


def _looks_like_name(word: str) -> bool:
    return len(word) >= 4 and not word.isdecimal() and re.search(r"[/_\d]", word) is not None


def _without_preamble(line: str) -> str:
    for pattern in _PREAMBLES:
        if found := pattern.match(line):
            line = line[found.end() :]
    return line


def lines_of(log: str) -> list[str]:
    """The log without colours, and without the source code that its tracebacks quote."""
    lines: list[str] = []
    is_in_frame = False
    for line in _COLOUR.sub("", log).splitlines():
        is_code = is_in_frame and line.startswith("    ") and not _ERROR.search(line)
        is_in_frame = is_code or _FRAME.match(line) is not None
        if not is_code:
            lines.append(line[:_LONGEST_LINE])
    return lines


def complaints(lines: list[str]) -> Iterator[Complaint]:
    for start, line in enumerate(lines):
        if _TAG.match(line) and start:
            message = lines[start - 1 if lines[start - 1].strip() else max(start - 2, 0)]
            yield Complaint(message, f"{message}\n{line.partition(' : [num_users')[0]}")
        elif _ERROR.search(line) and not _ASIDE.search(line):
            following = lines[start + 1 : start + 1 + _FOLLOWING]
            ends = (i for i, one in enumerate(following) if _ERROR.search(one) or not one.strip())
            own = [one for one in following[: next(ends, None)] if not _ASIDE.search(one)]
            yield Complaint(line, "\n".join([line, *own]))


def shapes_in(text: str) -> list[LoggedShape]:
    """Each shape once, in the order of the text."""
    others = {match.end() - 1 for match in _NO_SHAPE.finditer(text)}
    found: dict[int, LoggedShape] = {}
    for match in _SHAPE.finditer(text):
        sizes, start = [size.strip() for size in match[1].split(",")], match.start()
        is_index = text[start - 1 : start].isalnum() and len(sizes) == 1
        has_size = any(size.isdecimal() or size == "?" for size in sizes)
        if has_size and not is_index and start not in others:
            found[start] = sizes_from(sizes)
    found |= {m.start(): sizes_from(m[1].split("x")[:-1]) for m in _MLIR_SHAPE.finditer(text)}
    return list(dict.fromkeys(found[start] for start in sorted(found)))


def sizes_from(texts: list[str]) -> LoggedShape:
    return tuple([int(text) if text.isdecimal() and len(text) < 20 else None for text in texts])
