"""Reads the StableHLO module that an XlaCallModule holds, as more functions of the model."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from importlib.util import find_spec

from tracer.formats import stablehlo
from tracer.formats.faults import Faults
from tracer.formats.source import Choices, Source
from tracer.formats.stablehlo.bytecode import MAGIC, texts_of
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node

_DEFINED = re.compile(rb'func\.func (?:\w+ )?@([\w$.]+|"[^"\n]*")')
_SYMBOL = re.compile(rb'@([\w$.]+|"[^"\n]*")')


def read_modules(calls: Sequence[Node], taken: Collection[str], faults: Faults) -> dict[str, Graph]:
    """Gives each call whose module can be read the attribute `main`, its function's name."""
    by_module: dict[bytes, list[Node]] = {}
    for node in calls:
        data = str(node.attributes.get("module", "")).encode(errors="surrogateescape")
        by_module.setdefault(data, []).append(node)
    coded, has_jaxlib = [one for one in by_module if one.startswith(MAGIC)], find_spec("jaxlib")
    texts = dict(zip(coded, texts_of(coded) if coded and has_jaxlib else [None] * len(coded)))
    functions: dict[str, Graph] = {}
    for number, (data, nodes) in enumerate(by_module.items(), 1):
        try:
            if (text := texts.get(data, data)) is None:
                raise InputError(
                    "jaxlib cannot read its bytecode" if has_jaxlib else "it is bytecode"
                )
            text, main = _with_unique_names(text, {*taken, *functions}, number)
            module = stablehlo.read(Source(text), Choices(signature=main))
        except InputError as error:
            advice = "a newer jaxlib may read it" if has_jaxlib else "`pip install jaxlib` reads it"
            message = f"the StableHLO module of {nodes[0].name} is not traced: {error}"
            faults.add("unread-module", message, advice * (data in texts), nodes[0], "note")
            continue
        functions.update(module.functions)
        for node in nodes:
            node.attributes = {**node.attributes, "main": main}
    return functions


def _with_unique_names(text: bytes, taken: Collection[str], number: int) -> tuple[bytes, str]:
    """The module with its functions renamed where their names are taken, and its main function."""
    names = {one: one.strip(b'"').decode(errors="replace") for one in _DEFINED.findall(text)}
    new = {old: f"{name}.{number}" for old, name in names.items() if name in taken}
    if new:
        spelt = {b"@" + old: f'@"{name}"'.encode() for old, name in new.items()}
        text = _SYMBOL.sub(lambda found: spelt.get(found[0], found[0]), text)
    return text, new.get(b"main", "main")
