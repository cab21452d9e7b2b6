"""StableHLO and MHLO text, alone in a file or quoted in a log."""

from __future__ import annotations

from tracer.formats.faults import truncated_text
from tracer.formats.source import Choices, Source
from tracer.formats.stablehlo.functions import FunctionReader
from tracer.formats.stablehlo.symbols import SymbolTable
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Notice
from tracer.wire.mlir.logs import find_modules
from tracer.wire.mlir.syntax import LimitError, MlirModule

MOST_LISTED = 20
_OP = rb'(?P<name>%[\w$.-]{1,99})(?::\d+)? = \\?"?(?P<type>call|\w+\.[\w.]+)(?=[\s"(\\])'


def read(source: Source, choices: Choices) -> Model:
    try:
        modules, damage = find_modules(source.data)
    except LimitError as error:
        raise InputError(f"cannot read the MLIR: {error}") from None
    modules = [module for module in modules if SymbolTable(module).functions]
    if not modules and damage and damage[0].is_cut_short:
        raise truncated_text("the MLIR", source.data, _OP)
    if not modules and damage:
        raise InputError(f"cannot parse the MLIR at line {damage[0].line}: {damage[0].message}")
    if not modules:
        raise InputError("the text holds no MLIR function with a body")
    symbols = SymbolTable(_chosen(modules, choices.module))
    entry, notices = symbols.entry(choices.signature)
    if damage:
        first = damage[0]
        message = f"skipped a module that cannot be parsed (line {first.line}: {first.message})"
        notices.append(Notice("damaged-module", "note", message))
    reader = FunctionReader(symbols)
    functions = {name: reader.function(name) for name in symbols.functions}
    notices += reader.faults.notices()
    kind = (
        "MHLO" if "mhlo" in reader.dialects and "stablehlo" not in reader.dialects else "StableHLO"
    )
    description = f"{kind} module{symbols.title}, function @{entry}"
    model = Model("stablehlo", description, functions[entry], functions, notices)
    model.choices_taken, model.about = {"signature", "module"}, symbols.about
    return model


def _chosen(modules: list[MlirModule], number: int | None) -> MlirModule:
    if number is None and len(modules) == 1:
        return modules[0]
    if number is not None and 1 <= number <= len(modules):
        return modules[number - 1]
    rows = [
        f"  {n}: {SymbolTable(module).summary()}"
        for n, module in enumerate(modules[:MOST_LISTED], 1)
    ]
    if len(modules) > MOST_LISTED:
        rows.append(f"  and {len(modules) - MOST_LISTED} more")
    problem = (
        f"the text holds {len(modules)} different modules"
        if number is None
        else f"there is no module {number}"
    )
    raise InputError("\n".join([f"{problem}; choose one with --module N:", *rows]))
