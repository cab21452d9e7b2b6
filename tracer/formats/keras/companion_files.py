"""Finds the other half of a model that was saved as JSON and a file of weights."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from tracer.formats.source import Bytes, Source

_JSON_WORDS = ("", "arch", "architecture", "config", "model", "structure")
_WEIGHT_WORDS = ("", "weights")
_IS_CONFIG = re.compile(rb'\s*"?\{(?![^{]*"model_?[tT]opology").*"class_name\\?"\s*:', re.DOTALL)
_HEAD = 1 << 16


def weights_beside(source: Source) -> tuple[str, Bytes] | None:
    """The name and the bytes of the weights file that is named after the JSON, if any."""
    names = _companion_names(source, _JSON_WORDS, _WEIGHT_WORDS, (".h5", ".hdf5"))
    if os.path.basename(source.name) == "config.json":  # an unpacked .keras archive
        names = ["model.weights.h5", *names]
    return next((one for one in _present(source, names) if one[1][:4] == b"\x89HDF"), None)


def config_beside(source: Source) -> tuple[str, Bytes] | None:
    """The JSON that is named after the weights, or else the folder's only one."""
    names = _companion_names(source, _WEIGHT_WORDS, _JSON_WORDS, (".json",))
    if found := _configs(source, names):
        return found[0]
    names = ["config.json", "model.json"]
    with suppress(OSError):
        names = [
            one for one in os.listdir(os.path.dirname(source.name) or ".") if one.endswith(".json")
        ]
    found = _configs(source, names)
    return found[0] if len(found) == 1 else None


def _companion_names(
    source: Source, own: tuple[str, ...], other: tuple[str, ...], endings: tuple[str, ...]
) -> list[str]:
    """The names that the other half may have: for `net_arch.json`, `net.h5` and the like."""
    whole = source.namesake("")
    stems = dict.fromkeys([whole, re.sub(rf"[._-](?:{'|'.join(own)})$", "", whole)])
    tails = [mark + word for word in other for mark in ("._-" if word else [""])]
    return [stem + tail + ending for stem in stems for tail in tails for ending in endings]


def _configs(source: Source, names: list[str]) -> list[tuple[str, Bytes]]:
    return [one for one in _present(source, names) if _IS_CONFIG.match(one[1][:_HEAD])]


def _present(source: Source, names: list[str]) -> Iterator[tuple[str, Bytes]]:
    for name in names:
        if not isinstance(data := source.beside(name), str):
            yield name, data
