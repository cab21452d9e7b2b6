"""Messages that readers share: for a truncated file, and for damage that a trace can go past."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tracer.formats.source import Bytes
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Notice
from tracer.ir.order import operands, producers
from tracer.wire.paging import Pages, line_at

WRONG_LENGTH = Absent("the weights of the wrong length")
UNREADABLE = b""  # a payload that no Constant can decode, since its length is wrong

_MOST_NAMED = 3  # faults of one kind; the rest are counted


class ReadableOps(NamedTuple):
    """The ops that a truncated file still holds."""

    ops: int
    last_type: str = ""
    last_name: str = ""

    def __str__(self) -> str:
        if not self.ops:
            return "no op could be read"
        read = f"{self.ops:,} op{'s' if self.ops > 1 else ''} could be read"
        last = f"{self.last_type[:60]} {self.last_name[:120]!r}".removesuffix(" ''").strip()
        return f"{read}, the last being {last}" if last else read


class TruncatedFileError(InputError):
    """The file ends too early."""

    remains = ReadableOps(0)


def truncated(subject: str, extent: str, remains: ReadableOps) -> InputError:
    """The error for a truncated file. `extent` is a clause that says how much of it is there."""
    error = TruncatedFileError(
        f"{subject} is truncated: {extent}; {remains}. Copy or download it again"
    )
    error.remains = remains
    return error


def bytes_missing(size: int, needed: int) -> str:
    return f"it has {size:,} bytes of at least {needed:,}, so {needed - size:,} or more are missing"


def truncated_text(subject: str, text: Bytes, op: bytes) -> InputError:
    extent = f"it stops in line {line_at(text, len(text)):,}, after {len(text):,} bytes"
    return truncated(subject, extent, ops_in_text(text, op))


def ops_in_text(text: Bytes, op: bytes) -> ReadableOps:
    """Counts the matches of `op`, which has the group `type` and perhaps the group `name`."""
    count, last, pages = 0, {}, Pages(text)
    for found in re.finditer(op, text):
        count, last = count + 1, found.groupdict(b"")
        pages.passed(found.start())
    kind, name = (last.get(key, b"").decode(errors="replace") for key in ("type", "name"))
    return ReadableOps(count, kind, name)


def repeated(names: Iterable[str]) -> list[str]:
    """The names that occur more than once."""
    seen: set[str] = set()
    again: dict[str, None] = {}
    for name in names:
        if name in seen:
            again[name] = None
        seen.add(name)
    return list(again)


class Faults:
    """Collects damage that does not stop a trace, and makes one notice of each kind.

    A fault is an error if the format's main runtime refuses the file, and else a warning.
    """

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str, str], dict[str, Node | Constant | None]] = {}

    def add(
        self,
        code: str,
        message: str,
        advice: str,
        subject: Node | Constant | None = None,
        severity: str = "error",
    ) -> None:
        self._kinds.setdefault((code, severity, advice), {}).setdefault(message, subject)

    def duplicate(
        self, name: str, things: str, subject: Node | None = None, severity: str = "error"
    ) -> None:
        message = f"the name {name!r} is given to two {things}"
        self.add("duplicate-name", message, "rename one of them", subject, severity)

    def out_of_order(
        self, nodes: Sequence[Node], ordered: Sequence[Node], advice: str, severity: str
    ) -> None:
        """Reports each node that the file lists before one whose result it reads.

        `ordered` has the same nodes in running order. If even that has such a node, the graph has a
        cycle, which the engine reports.
        """
        makers = producers(nodes)
        for listing, is_sorted in ((ordered, True), (nodes, False)):
            pending = set(nodes)
            for node in listing:
                late = [makers[one] for one in operands(node) if makers.get(one) in pending]
                pending.remove(node)
                if late and is_sorted:
                    return
                if late:
                    maker = late[0].name
                    maker = f"#{maker} {late[0].op}" if maker.isdecimal() else maker
                    message = f"it is listed before {maker}, whose result it reads"
                    self.add("node-order", message, advice, node, severity)

    def wrong_length(
        self,
        name: str,
        constant: Constant,
        found: int,
        wanted: int,
        unit: str,
        severity: str = "error",
    ) -> None:
        """Reports a weight whose data does not fit its shape, and marks its values as unknown."""
        kind = f"{constant.dtype} {list(constant.shape)}"
        message = f"the weight {name!r} holds {found:,} {unit}, and {kind} needs {wanted:,}"
        advice = "export or fetch the model again; an edit must change shape, type and data alike"
        self.add("weight-length", message, advice, constant, severity)
        constant.payload = WRONG_LENGTH

    def notices(self) -> list[Notice]:
        notices = []
        for (code, severity, advice), subjects in self._kinds.items():
            text = "; ".join(list(subjects)[:_MOST_NAMED])
            if len(subjects) > _MOST_NAMED:
                text += f"; and {len(subjects) - _MOST_NAMED:,} more"
            notices.append(Notice(code, severity, text, advice, next(iter(subjects.values()))))
        return notices
