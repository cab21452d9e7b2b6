"""Writing to standard output, whatever it is connected to."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

from tracer.ir.errors import InputError
from tracer.render.ink import Ink


def ink() -> Ink:
    """Colour and a width on a terminal, and neither in a pipe."""
    if not sys.stdout.isatty():
        return Ink()
    from shutil import get_terminal_size

    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Ink(colour, get_terminal_size().columns)


def write(lines: Iterable[str]) -> None:
    """Prints lines, and stops quietly if the reader leaves, as `head` does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    pending = iter(lines)
    try:
        while chunk := list(islice(pending, 1000)):
            sys.stdout.write("\n".join(chunk) + "\n")
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word for it
            raise InputError(f"cannot write the output: {error.strerror}") from error


def write_json(document: Any) -> None:
    import json

    write([json.dumps(document, indent=2 if sys.stdout.isatty() else None)])
