"""Arguments in the commands that we suggest, ready to paste into the user's shell."""

from __future__ import annotations

import re
import sys

from tracer.render.ink import safe


def shell_word(text: str) -> str:
    text = safe(text)
    if sys.platform == "win32":  # cmd.exe takes single quotes as part of the word
        is_plain = re.fullmatch(r"[\w=:,./+-]+", text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'
    from shlex import quote

    return quote(text)
