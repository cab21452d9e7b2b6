"""Makes the standard streams behave on Windows as they do elsewhere."""

from __future__ import annotations

import io
import os
import sys


def prepare_streams() -> None:
    from colorama import just_fix_windows_console

    # A pipe or a file would get the ANSI code page, which lacks most characters, and CRLF,
    # which Git Bash cannot eval.
    encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")
    just_fix_windows_console()  # the classic console shows colour codes as text until it is asked
