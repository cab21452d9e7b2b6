"""The arguments of a layer's calls, in the list form of Keras 2 and the dict form of Keras 3."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from msgspec import Struct, field

from tracer.formats.keras.layers import KerasLayer, declared_type
from tracer.formats.limits import MOST_RESULTS
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.types import Declared


class CallResult(NamedTuple):
    """One result of one call of a layer."""

    layer: str
    call: int
    result: int
    declared: Declared | None = None


class LayerCall(Struct):
    """One call of a layer. In its arguments, {"input": i} stands for the i-th operand."""

    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    operands: list[CallResult | Constant] = field(default_factory=list)

    def operand(self, operand: CallResult | Constant) -> dict[str, int]:
        self.operands.append(operand)
        return {"input": len(self.operands) - 1}

    def argument(self, item: Any) -> Any:
        """`item`, with its tensors moved to the operands."""
        if not isinstance(item, (list, dict)):
            return item
        if use := _as_call_result(item):
            return self.operand(use)
        if isinstance(item, list):
            if len(item) >= 3 and item[:2] == ["_CONSTANT_VALUE", -1]:
                return self.argument(item[2])
            return [self.argument(member) for member in item]
        tag, config = item.get("class_name"), item.get("config")
        if tag == "__ellipsis__":
            return "..."
        if tag == "__slice__":
            return self.argument(config)
        if tag in ("__numpy__", "__tensor__") and isinstance(config, dict):
            return self.operand(literal(config.get("value"), str(config.get("dtype"))))
        # Keras flattens a dict of tensors in the order of its keys.
        return {key: self.argument(item[key]) for key in sorted(item)}


def parse_call(layer: KerasLayer, entry: Any) -> LayerCall:
    call = LayerCall()
    if isinstance(entry, dict) and isinstance(entry.get("args"), list):
        call.args = [call.argument(item) for item in entry["args"]]
        kwargs = entry.get("kwargs") or {}
    else:
        # Keras 2 lists the first argument's tensors, and repeats the keywords after each.
        alone = isinstance(entry, list) and len(entry) == 1 and isinstance(entry[0], list)
        call.args = [call.argument(entry[0] if alone and _is_tensor(entry[0]) else entry)]
        kwargs = _keywords(entry)
    if not isinstance(kwargs, dict):
        raise InputError(f"a call of the layer {layer.name} has malformed `kwargs`")
    call.kwargs = {key: call.argument(item) for key, item in kwargs.items()}
    return call


def _is_tensor(item: Any) -> bool:
    return isinstance(item, list) and len(item) in (3, 4) and isinstance(item[0], str)


def _is_index(item: Any) -> bool:
    return (type(item) is int or (type(item) is float and item % 1 == 0)) and item >= 0


def _keywords(entry: Any) -> Any:
    while not _is_tensor(entry):
        if not entry or not isinstance(entry, (list, dict)):
            return {}
        entry = entry[0] if isinstance(entry, list) else next(iter(entry.values()))
    return (entry[3] or {}) if len(entry) == 4 else {}


def _as_call_result(item: Any) -> CallResult | None:
    """The tensor that a piece of JSON refers to, or None if it is something else."""
    if isinstance(item, dict) and item.get("class_name") == "__keras_tensor__":
        config = item.get("config")
        if not isinstance(config, dict) or not (
            use := _as_call_result(config.get("keras_history"))
        ):
            raise InputError("a tensor in the Keras JSON has no valid `keras_history`")
        return CallResult(*use[:3], declared_type(config.get("dtype"), config.get("shape")))
    if not (_is_tensor(item) and _is_index(item[1]) and _is_index(item[2])):
        return None
    if item[2] >= MOST_RESULTS:
        raise InputError(f"the Keras JSON uses result {item[2]} of the layer {item[0]}")
    return CallResult(item[0], int(item[1]), int(item[2]))


def call_results_in(structure: Any) -> list[CallResult]:
    """The tensors of `input_layers` or `output_layers`, in Keras's order."""
    call = LayerCall()
    call.argument(structure)
    return [operand for operand in call.operands if isinstance(operand, CallResult)]


def literal(value: Any, dtype: str) -> Constant:
    """A constant from a number or from nested lists."""
    shape, level = [], [value]
    while level and all(isinstance(member, list) for member in level):
        shape.append(len(level[0]))
        level = [inner for member in level for inner in member]
    if len(level) != prod(shape) or not all(_is_element(member, dtype) for member in level):
        raise InputError(f"a constant in the Keras JSON is no {dtype} array: {str(value)[:80]}")
    return Constant(dtype, tuple(shape), level)


def _is_element(item: Any, dtype: str) -> bool:
    if dtype == "string":
        return isinstance(item, str)
    return isinstance(item, float) or (isinstance(item, int) and -(2**63) <= item < 2**64)
