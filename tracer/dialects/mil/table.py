"""The dialect's table, and an op's arguments by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.steps.record import Ref

dialect = Dialect()

IOS17, IOS18 = 7, 8  # the numbers of the opsets CoreML7 and CoreML8


class Arguments:
    """An op's arguments by name. Reading one marks it as accounted for in the diff."""

    __slots__ = ("_names", "_op")

    def __init__(self, op: Lowering) -> None:
        self._op = op
        self._names: Sequence[str] = op.node.attributes.get("_parameters", ())

    def __getitem__(self, name: str) -> Ref:
        return self.get(name) or self._op.invalid(f"its argument {name} is missing")

    def get(self, name: str) -> Ref | None:
        if name not in self._names:
            return None
        self._op.ignore(name)
        return self._op.optional(self._names.index(name))

    def each(self, name: str) -> list[Ref]:
        """The tensors of an argument that takes one or more."""
        found = [ref for key, ref in zip(self._names, self._op.operands) if key == name and ref]
        self._op.ignore(name)
        return found or [self[name]]

    def ints(self, name: str) -> list[int]:
        """An integer argument's elements, or an empty list if it is left out."""
        ref = self.get(name)
        return self._op.ints(ref) if ref else []

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and name not in self._names:
            return default
        numbers: list[float] = self._op.numbers(self[name])
        return numbers[0] if len(numbers) == 1 else self._op.invalid(f"its {name} is not a scalar")

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self.number(name, default))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.number(name, default))

    def text(self, name: str, default: str | None = None) -> str:
        if default is not None and name not in self._names:
            return default
        text = self._op.attr(name, None)
        return (
            text
            if isinstance(text, str)
            else self._op.invalid(f"its {name} is not a constant string")
        )

    def dtype(self, name: str, default: str | None = None) -> str:
        return self.text(name, default).replace("fp", "float")

    def shaped(self, name: str, signature: str, *order: str, **options: Any) -> list[Ref]:
        """Emits a ShapeOnly whose signature describes the arguments named in `order`."""
        op = self._op
        first = [self.get(key) for key in order]
        rest = [
            ref
            for key, ref in zip(self._names, op.operands)
            if key not in order and key not in op.node.attributes
        ]
        return op.shaped(name, signature, self[order[0]], *first[1:], *rest, **options)


Rule: TypeAlias = Callable[[Lowering, Arguments], Ref | Sequence[Ref] | None]


def rule(*names: str, since: int = 0) -> Callable[[Rule], Rule]:
    """Registers a rule that is also given the op's Arguments."""

    def register(lowering: Rule) -> Rule:
        dialect.op(*names, since=since)(lambda op: lowering(op, Arguments(op)))
        return lowering

    return register


def shaped(kind: str, name: str, signature: str, *order: str, **options: Any) -> None:
    """Registers an op that needs nothing but `Arguments.shaped`."""
    rule(kind)(lambda op, given: given.shaped(name, signature, *order, **options))
