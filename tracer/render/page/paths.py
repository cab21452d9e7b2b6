"""Removes file paths from a text.

Op names look like paths too (/encoder/layer.0/Add). So a text counts as a path only if it starts at
a well-known folder, a drive, a share or the user's own folder, or if it ends in a file's name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from tracer.engine.dim_names import as_name

_ROOTS = (
    "Applications|Library|Users|Volumes|content|data\\d*|etc|gpfs|home\\d*|kaggle|lustre|media|mnt|"
    "nfs|nix|opt|private|root|scratch|srv|tmp|usr|var|work|workspaces?"
)
_FILE = (
    r"\.(?:bin|cc|ckpt|cpp|csv|data|dll|dylib|h5|ipynb|json|keras|mlir|mlmodel|mlpackage|np[yz]|"
    r"onnx(?:_data)?|param|pb|pbtxt|pkl|pt[2eh]?|pyc?|safetensors|so|tflite|txt|xml|ya?ml)\b"
)
_WORD = r"[^\s/\\\"<>|,;:=]{1,255}+"
_FOLDERS = rf"(?:{_WORD}(?: {_WORD}){{0,4}}[/\\]+)*"  # a folder's name may have spaces
_LAST = r"[^\s/\\\"'<>|,;:()\[\]]*"
_ROOTED = rf"(?<![\w./\\])(?:file:/+|/+(?:{_ROOTS})/|[A-Za-z]:[/\\]+|\\\\+(?=\w)|~[\w.-]{{0,32}}/)"
_TO_A_FILE = re.compile(
    rf"(?<![^\s\"'<>|,;:=(\[])(?:/++(?>{_FOLDERS})|(?:[\w.@+-]++[/\\]++)++)(?={_LAST}?{_FILE})"
)
_HOME = re.compile(r"(?:home\d*|Users)[/\\]+[^/\\]*$")  # it ends in a user's name
_IS_FILE = re.compile(_FILE)


class PathRemover:
    def __init__(self, files: Iterable[str] = ()) -> None:
        """`files` are the user's own, whose folders count as paths wherever they lie."""
        folders = {os.path.dirname(os.path.abspath(file)) for file in files}
        folders |= {os.path.expanduser("~"), os.getcwd()}
        # One folder alone, such as /model, is too like a scope.
        known = sorted((one for one in folders if one.count(os.sep) > 1), key=len, reverse=True)
        starts = [rf"(?<![\w.]){re.escape(one)}(?:[/\\]+|(?!\w))" for one in known]
        self._rooted = re.compile(rf"(?:{'|'.join([*starts, _ROOTED])}){_FOLDERS}({_LAST})")
        self._symbols: dict[str, str] = {}

    def add_symbol(self, name: str) -> None:
        """Notes a name that may hold a path, since a symbol made from it would show that too."""
        if (left := self.name(name)) != name and "_" in (old := as_name(name) or ""):
            self._symbols[old] = as_name(left) or f"size{len(self._symbols)}"

    def text(self, text: str) -> str:
        """The text with each path cut down to its file's name."""
        for old, new in self._symbols.items():
            text = text.replace(old, new)
        if "/" not in text and "\\" not in text:
            return text
        text = self._rooted.sub(lambda path: path[1] if _IS_FILE.search(path[1]) else "...", text)
        return _TO_A_FILE.sub("", text)

    def name(self, name: str) -> str:
        """An op's or a tensor's name without its path. Its last part always stays."""
        if "/" not in name and "\\" not in name:
            return name
        name = self._rooted.sub(lambda path: "..." if _HOME.search(path[0]) else path[1], name)
        return _TO_A_FILE.sub("", name) or "..."
