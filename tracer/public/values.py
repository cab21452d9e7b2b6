"""Attributes and constants as plain Python and NumPy, copied out of the model's files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tracer.ir.constant import Constant
from tracer.ir.graph import Graph, Node
from tracer.ir.types import Declared
from tracer.render.attributes import stated_attributes, type_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tracer.steps.record import Ref

_BUDGET = 1 << 30  # elements made and multiply-accumulates done, for a value that ops compute


def attributes_of(node: Node, before_reading: Callable[[], None] = lambda: None) -> dict[str, Any]:
    def plain(value: object) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, Mapping):
            return {key: plain(one) for key, one in value.items()}
        if isinstance(value, Constant):
            before_reading()
            return _copied(value.read())
        if isinstance(value, memoryview):
            before_reading()
            return bytes(value)
        if isinstance(value, Graph):
            return {"graph": value.name}
        return type_json(value) if isinstance(value, Declared) else value

    return {key: plain(one) for key, one in stated_attributes(node).items()}


def value_of(ref: Ref) -> NDArray[Any] | None:
    if ref.constant:
        return _copied(ref.constant.read())
    from tracer.steps.folding import constant_value

    return _copied(constant_value(ref, _BUDGET))


def _copied(array: NDArray[Any] | None) -> NDArray[Any] | None:
    return None if array is None else array.copy()
