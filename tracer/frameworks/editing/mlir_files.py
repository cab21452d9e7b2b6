"""Writes a part of a StableHLO module. It edits text, since MLIR refuses a module with an error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from tracer.formats.source import Source
from tracer.frameworks.editing.cut import Cut, CutNode, CutPort
from tracer.frameworks.editing.mlir_scrambling import dense_literal, scrambled
from tracer.frameworks.mlir_text import ModuleText
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.wire.mlir.scanner import STRING

_NAME = re.compile(rf"{STRING}|(%[\w$.\-]+)(#\d+)?")
_SYMBOL = re.compile(r'@"?([\w$.\-<>]+)')
_ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}
_ELEMENTS |= {"complex128": "complex<f64>"}


def write_part(source: Source, model: Model, cut: Cut, number: int | None) -> bytes:
    text = ModuleText(source, number)
    names: dict[str, str] = {}
    arguments, lines = _beginning(cut, names)
    scopes = {prefix: n for n, prefix in enumerate(dict.fromkeys(p.prefix for p in cut.pieces), 1)}
    places = {
        node: operation
        for graph in {piece.graph for piece in cut.pieces}
        for node, operation in zip(graph.nodes, _operations(text, graph.name))
    }
    for piece in cut.pieces:
        scope = f"%call{scopes[piece.prefix]}_" if piece.prefix else "%"
        line = text.of(places[piece.node])
        lines.append(_NAME.sub(partial(_renamed, piece, scope, names), line))
        names |= {piece.prefix + v.id: scope + v.id[1:] for v in piece.node.outputs if v}
    types = ", ".join(_stated_type(end) for end in cut.outputs)
    returned = ", ".join(names[end.address] for end in cut.outputs)
    lines.append(f"return {returned} : {types}" if returned else "return")
    body = "".join(f"    {line}\n" for line in lines)
    functions = [f"func.func public @main({', '.join(arguments)}) -> ({types}) {{\n{body}  }}"]
    unused = {name: function for name, function in text.functions.items() if name != "main"}
    for function in functions:
        called = [name for name in dict.fromkeys(_SYMBOL.findall(function)) if name in unused]
        functions += [text.of(unused.pop(name)) for name in called]
    inside = "".join(f"  {function}\n" for function in functions)
    module = text.completed(f"module @extracted {{\n{inside}}}")
    if cut.scrambler:
        ids = {f"%known.{index}": end.value.id for index, (end, _) in enumerate(cut.constants)}
        module = scrambled(module, model, cut.scrambler, ids)
    return module.encode()


def _operations(text: ModuleText, function: str) -> Sequence[Any]:
    first, *others = text.functions[function].regions[0]
    if others:
        raise InputError(f"@{function} has several blocks, and trace cannot cut through branches")
    return first.operations


def _beginning(cut: Cut, names: dict[str, str]) -> tuple[list[str], list[str]]:
    """The function's arguments, and its first ops: the new constants, and casts to stated types."""
    arguments: list[str] = []
    lines: list[str] = []

    def bind(end: CutPort, name: str, kind: str) -> None:
        names[end.address], stated = name, _stated_type(end)
        if kind != stated:
            names[end.address] = f"{name}.cast"
            lines.append(f"{name}.cast = stablehlo.convert {name} : ({kind}) -> {stated}")

    for index, end in enumerate(cut.inputs):
        kind = _type(end.type.dtype, end.type.shape)
        arguments.append(f"%input.{index}: {kind}")
        bind(end, f"%input.{index}", kind)
    for index, (end, constant) in enumerate(cut.constants):
        kind = _type(constant.dtype, constant.shape)
        literal = dense_literal(constant.read(), constant.dtype)
        lines.append(f"%known.{index} = stablehlo.constant dense<{literal}> : {kind}")
        bind(end, f"%known.{index}", kind)
    return arguments, lines


def _renamed(piece: CutNode, scope: str, names: dict[str, str], found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    spellings = (found[0], found[0].removesuffix("#0"), f"{found[0]}#0")
    read = [address for value, address in piece.operands.items() if value.id in spellings]
    return names[read[0]] if read else scope + found[0][1:]


def _stated_type(end: CutPort) -> str:
    declared = end.value.declared
    if end.value.quantization:
        raise InputError(f"cannot cut at {end.address}, whose type is quantised")
    return (
        _type(declared.dtype, declared.shape) if declared else _type(end.type.dtype, end.type.shape)
    )


def _type(dtype: str | None, shape: Sequence[object] | None) -> str:
    family, bits, variant = re.findall(r"([a-z]*)(\d*)_?(.*)", dtype or "")[0]
    short = {"int": "i", "uint": "ui", "float": "f"}.get(family)
    element = _ELEMENTS.get(dtype or "") or (short and short + bits + variant.upper())
    if not element:
        raise InputError(f"cannot cut at a value of the type {dtype or 'unknown'}")
    sizes = ["*"] if shape is None else [str(n) if isinstance(n, int) else "?" for n in shape]
    return f"tensor<{'x'.join([*sizes, element])}>"
