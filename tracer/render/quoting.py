"""Arguments in the commands that we suggest, ready to paste into the user's shell."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence

from tracer.dims import Dim
from tracer.render.name_folding import grouped_names, in_braces
from tracer.render.style import safe
from tracer.render.words import dim_text


def shell_word(text: str) -> str:
    text = safe(text)
    if sys.platform == "win32":  # cmd.exe takes single quotes as part of the word
        is_plain = re.fullmatch(r"[\w=:,./+-]+", text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'
    from shlex import quote

    return quote(text)


def input_flags(inputs: Mapping[str, Sequence[Dim]]) -> str:
    """The --input flags for these shapes.

    Similar names are put in braces for the shell to expand.
    """
    sizes = {name: ",".join(map(dim_text, one)).replace(" ", "") for name, one in inputs.items()}
    flags = []
    for names, text in grouped_names(sizes):
        word = f"{in_braces(names) or ''}={text}"
        if names[1:] and sys.platform != "win32" and re.fullmatch(r"[\w.:/{},-]+=[\w,]*", word):
            flags.append(f"--input={word}")
        else:
            flags += [f"--input {shell_word(f'{name}={text}')}" for name in names]
    return " ".join(flags)
