"""A cut of a StableHLO module, made on its text: MLIR's own tools refuse a module with an error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from tracer.formats.source import Source
from tracer.formats.stablehlo.values import dtype_of
from tracer.frameworks.editing.cut import Cut, End, Piece, Scrambler
from tracer.frameworks.mlir_text import ModuleText
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.wire.mlir.scanner import STRING

_NAME = re.compile(rf"{STRING}|(%[\w$.\-]+)(#\d+)?")
_SYMBOL = re.compile(r'@"?([\w$.\-<>]+)')
_CONSTANT = re.compile(
    r'(?P<id>%[\w$.\-]+)(?P<head>\s*=\s*"?[\w.]*(?:onstant|Const|_q?const)\b[^%]*?)'
    r"dense(?:_resource)?<(?P<body>[^>]*)>(?P<tail>\s*:\s*tensor<(?P<sizes>(?:\d+x)*)"
    r"(?P<element>complex<\w+>|[^>,]+))"
)
_SPLAT = re.compile(r"-?[\d.]+(e[+-]?\d+)?|0x\w+|true|false", re.I)
_ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}
_ELEMENTS |= {"complex128": "complex<f64>"}
_AS_BYTES = re.compile(r"u?int(8|16|32|64)|float(16|32|64)|complex\d+")


def written(source: Source, model: Model, cut: Cut, number: int | None) -> bytes:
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
        line = _scrambled(text.of(places[piece.node]), cut.scrambler)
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
        functions += [_scrambled(text.of(unused.pop(name)), cut.scrambler) for name in called]
    inside = "".join(f"  {function}\n" for function in functions)
    return text.completed(f"module @extracted {{\n{inside}}}").encode()


def _operations(text: ModuleText, function: str) -> Sequence[Any]:
    first, *others = text.functions[function].regions[0]
    if others:
        raise InputError(f"@{function} has several blocks, and trace cannot cut through branches")
    return first.operations


def _beginning(cut: Cut, names: dict[str, str]) -> tuple[list[str], list[str]]:
    """The arguments, and the ops that give them and the new constants the types in the text."""
    arguments: list[str] = []
    lines: list[str] = []

    def bind(end: End, name: str, kind: str) -> None:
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
        literal = _literal(constant.read(), constant.dtype)
        lines.append(f"%known.{index} = stablehlo.constant dense<{literal}> : {kind}")
        bind(end, f"%known.{index}", kind)
    return arguments, lines


def _renamed(piece: Piece, scope: str, names: dict[str, str], found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    spellings = (found[0], found[0].removesuffix("#0"), f"{found[0]}#0")
    read = [address for value, address in piece.operands.items() if value.id in spellings]
    return names[read[0]] if read else scope + found[0][1:]


def _stated_type(end: End) -> str:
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


def _literal(array: Any, dtype: str) -> str:
    if not array.size:
        return ""
    if _AS_BYTES.fullmatch(dtype) and (array.size > 64 or "int" not in dtype):
        return f'"0x{array.astype(dtype).tobytes().hex().upper()}"'
    # MLIR takes no float without a point, and Python writes small ones as 1e-05.
    plain = array.astype(float).round(3) if "float" in dtype else array
    return str(plain.tolist()).lower()


def _scrambled(text: str, scrambler: Scrambler | None) -> str:
    def replaced(found: re.Match[str]) -> str:
        dtype, shape = dtype_of(found["element"]), tuple(map(int, found["sizes"].split("x")[:-1]))
        if scrambler is None or _SPLAT.fullmatch(found["body"].strip()):
            return found[0]
        if dtype is None:
            raise InputError(f"--random-weights cannot replace {found['id']}, for its type")
        if (array := scrambler(found["id"], dtype, shape)) is None:
            return found[0]
        return f"{found['id']}{found['head']}dense<{_literal(array, dtype)}>{found['tail']}"

    return _CONSTANT.sub(replaced, text)
