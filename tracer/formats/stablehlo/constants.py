"""Reads constants: the results of constant ops, loads of globals, and tensors in attributes."""

from __future__ import annotations

from typing import Any

from tracer.formats.faults import Faults
from tracer.formats.stablehlo import values
from tracer.formats.stablehlo.symbols import SymbolTable
from tracer.ir.constant import Constant
from tracer.ir.graph import Value
from tracer.wire.mlir.syntax import Dense, Operation, Signature, Type

MOST_LISTED = 4096  # elements of a dense attribute that becomes a list
_CONSTANTS = {
    "constant",
    "arith.constant",
    "chlo.constant",
    "sdy.constant",
    "tf.Const",
    "tfl.pseudo_const",
    "util.unfoldable_constant",
}
_LOADS = {"util.global.load", "util.global.load.indirect", "ml_program.global_load_const"}


class ConstantReader:
    def __init__(self, symbols: SymbolTable, faults: Faults) -> None:
        self._globals, self._resources = symbols.constants, symbols.module.resources
        self._faults = faults
        self._addresses: dict[Value, str] = {}  # the global that each pointer points at

    def bind(self, operation: Operation, rule: str, inputs: list[Value], result: Value) -> bool:
        """If the op is a constant or loads one, gives `result` its value and returns True."""
        if rule not in _CONSTANTS and not rule.startswith(("util.global", "ml_program")):
            return False
        attributes = operation.attributes
        item = operation.words[-1] if operation.words else attributes.get("value")
        item = attributes.get("global", item)
        if rule == "util.global.address":
            self._addresses[result] = str(item)
        elif rule in _LOADS:
            item = self._globals.get(self._addresses.get(inputs[0], "") if inputs else str(item))
        if isinstance(item, Dense):
            result.constant = values.constant(item, self._resources)
            if fault := values.length_fault(item, result.constant, self._resources):
                self._faults.wrong_length(result.id, result.constant, *fault)
        elif isinstance(item, int | float):
            dtype = result.declared.dtype if result.declared else "bool"
            result.constant = Constant(dtype or "int64", (), [item])
        return result.constant is not None

    def plain(self, item: Any) -> Any:
        """An attribute without the parser's types. Old versions write lists as dense tensors."""
        kind = type(item)
        if kind is list:
            return [self.plain(part) for part in item]
        if kind is dict:
            return {key: self.plain(part) for key, part in item.items()}
        if kind is Type:
            return values.declared(item)
        if kind is Signature:
            return [self.plain(item.inputs), self.plain(item.results)]
        if kind is not Dense:
            return item
        constant = values.constant(item, self._resources)
        listed = constant.dtype in ("int64", "int32", "bool") and len(constant.shape) <= 2
        small = max((constant.size, *constant.shape)) <= MOST_LISTED
        elements = constant.elements() if listed and small else None
        if elements is None:
            return constant
        if len(constant.shape) < 2:
            return list(elements) if constant.shape else elements[0]
        rows, width = constant.shape
        return [list(elements[row * width : (row + 1) * width]) for row in range(rows)]
