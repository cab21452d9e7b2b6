"""The dialect's table, and what all layers have in common.

A blob (Core ML's word for a tensor) is float32 even if it holds indices or booleans, and has at
least one axis. A field that a file leaves out is 0, which often stands for a default.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.storage import decoded
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.facts.fact import Shape
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

# The reader has used these fields for the weights' shapes, or to decide which weights exist.
_OF_WEIGHTS = (
    "inputChannels outputChannels kernelChannels channels inputDim vocabSize embeddingSize hasBias "
    "weightMatrixFirstDimension weightMatrixSecondDimension shape shapeScale shapeBias"
)
dialect = Dialect(irrelevant=_OF_WEIGHTS.split())

FLOAT = "float32"


class LayerInputs:
    """A layer's inputs and weights."""

    __slots__ = ("_op", "_weights", "count")

    def __init__(self, op: Lowering) -> None:
        self._op = op
        self._weights: Sequence[str] = op.node.attributes.get("_weights", ())
        self.count = len(op.operands) - len(self._weights)
        if mismatch := op.node.attributes.get("_misfit"):
            name, size, shape = mismatch
            op.invalid(f"it needs {name} of shape {list(shape)} and stores {size} numbers")

    def __getitem__(self, index: int) -> Ref:
        return self.typed(index, FLOAT)

    def typed(self, index: int, dtype: str) -> Ref:
        if index >= self.count:
            self._op.invalid(f"it needs {index + 1} inputs and has {self.count}")
        return cast(self._op, self._op.input(index), dtype)

    def inputs(self) -> list[Ref]:
        return [self[index] for index in range(self.count or 1)]

    def indices(self, index: int) -> Ref:
        return self.typed(index, "int64")

    def sizes(self, index: int, field: str) -> Shape:
        """An optional input's elements, or without that input, the field that it would override."""
        stated = self._op.attr(field, [])
        if index < self.count:
            return self._op.sizes(self.indices(index))
        return tuple(stated) if isinstance(stated, list) else (stated,)

    def optional(self, name: str) -> Ref | None:
        if name not in self._weights:
            return None
        stored = self._op.input(self.count + self._weights.index(name))
        if stored.constant and stored.constant.coding:
            return decoded(self._op, stored, stored.constant.coding)
        return cast(self._op, stored, FLOAT)

    def weight(self, name: str) -> Ref:
        return self.optional(name) or self._op.invalid(f"it has no {name}")


Rule: TypeAlias = Callable[[Lowering, LayerInputs], Ref | Sequence[Ref]]


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers a rule whose results are made blobs: float32, with at least one axis."""

    def register(lowering: Rule) -> Rule:
        def as_blobs(op: Lowering) -> list[Ref]:
            made = lowering(op, LayerInputs(op))
            results = [cast(op, ref, FLOAT) for ref in ([made] if isinstance(made, Ref) else made)]
            return [op.emit(InsertAxes([0]), r) if r.fact.shape == () else r for r in results]

        dialect.op(*names)(as_blobs)
        return lowering

    return register


def edges(op: Lowering, border: dict[str, Any]) -> list[tuple[int, int]]:
    """The (before, after) amounts for the height and for the width."""
    sides = border.get("borderAmounts") or [{}, {}]
    if len(sides) != 2:
        op.invalid(f"it has border amounts for {len(sides)} axes")
    return [(side.get("startEdgeSize", 0), side.get("endEdgeSize", 0)) for side in sides]
