"""Writes to standard output, be that a terminal, a pipe or a Windows console."""

from __future__ import annotations

import errno
import io
import os
import re
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

from tracer.ir.errors import InputError
from tracer.render.style import TextStyle

_LONGEST_LINE, _COLOUR = 800, r"\x1b\[[\d;]*m"


def style() -> TextStyle:
    """The style for standard output: colour and a width on a terminal, and neither in a pipe."""
    if not sys.stdout.isatty():
        return TextStyle()
    from shutil import get_terminal_size

    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return TextStyle(colour, get_terminal_size().columns)


def write(lines: Iterable[str], *, is_whole: bool = False) -> None:
    """Prints lines, and stops quietly if the reader leaves, as `head` does.

    A model can make a name or a formula of any length, so lines are cut unless `is_whole`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    pending = iter(lines)
    try:
        while chunk := list(islice(pending, 1000)):
            text = "\n".join(chunk)
            if not is_whole and max(map(len, chunk)) > _LONGEST_LINE:
                text = "\n".join(map(cut_short, text.split("\n")))
            sys.stdout.write(text + "\n")
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows uses EINVAL for a closed pipe
            raise InputError(f"cannot write the output: {error.strerror}") from error


def cut_short(line: str) -> str:
    """The start and the end of a long line, without colour."""
    if len(line) <= _LONGEST_LINE:
        return line
    text = re.sub(_COLOUR, "", line)
    if len(text) <= _LONGEST_LINE:
        return line
    head, tail = _LONGEST_LINE // 2, _LONGEST_LINE // 4
    return f"{text[:head]} ... ({len(text) - head - tail:,} characters) ... {text[-tail:]}"


def write_json(document: Any) -> None:
    import json

    write([json.dumps(document, indent=2 if sys.stdout.isatty() else None)], is_whole=True)


def prepare_streams() -> None:
    """Makes the standard streams behave on Windows as they do elsewhere."""
    from colorama import just_fix_windows_console

    # A pipe or a file would get the ANSI code page, which lacks most characters, and CRLF,
    # which Git Bash cannot eval.
    encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")
    just_fix_windows_console()  # the classic console shows colour codes as text until it is asked
