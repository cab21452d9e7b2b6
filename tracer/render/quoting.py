"""Arguments in the commands that we suggest, ready to paste into the user's shell."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence

from tracer.dims import Dim
from tracer.render.ink import safe
from tracer.render.words import dim_text


def shell_word(text: str) -> str:
    text = safe(text)
    if sys.platform == "win32":  # cmd.exe takes single quotes as part of the word
        is_plain = re.fullmatch(r"[\w=:,./+-]+", text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'
    from shlex import quote

    return quote(text)


def input_flags(inputs: Mapping[str, Sequence[Dim]]) -> str:
    """The flags that give the inputs these shapes."""
    words = [
        f"{name}={','.join(map(dim_text, shape)).replace(' ', '')}"
        for name, shape in inputs.items()
    ]
    return " ".join(f"--input {shell_word(word)}" for word in words)
