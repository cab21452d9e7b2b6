"""The ranks that onnxruntime's kernels demand of operands which hold sizes, axes or one number.

The rules read only such an operand's elements, so they would take any rank.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect, Rule
from tracer.steps.record import Ref

_VECTOR, _SCALAR = (1,), (0, 1)  # the rank that the specification asks for is first
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_RANKS: dict[str, dict[int, tuple[int, ...]]] = {
    **{f"Reduce{name}": {1: _VECTOR} for name in _REDUCTIONS.split()},
    **{op: {1: _VECTOR} for op in ("Reshape", "Split", "Squeeze", "Tile", "TopK")},
    **{op: {1: _SCALAR} for op in ("CumSum", "OneHot", "Trilu")},
    "Clip": {1: _SCALAR, 2: _SCALAR},
    "ConstantOfShape": {0: (1, 2)},
    "Pad": {3: _VECTOR},
    "Range": dict.fromkeys(range(3), _SCALAR),
    "Slice": dict.fromkeys(range(1, 5), _VECTOR),
    "Unsqueeze": {1: (1, 0)},
}
_SINGLE = {"If": (0,), "Range": (0, 1, 2)}  # operands of just one element
_FIRST_OPSET = 7  # onnxruntime's; before it, Split and Tile had other operands


class RankedDialect(Dialect):
    def rule(self, name: str, version: int) -> Rule | None:
        rule = super().rule(name, version)
        if rule is None or not (name in _RANKS or name in _SINGLE) or version < _FIRST_OPSET:
            return rule

        def checked(op: Lowering) -> Ref | Sequence[Ref | None] | None:
            for place, ranks in _RANKS.get(name, {}).items():
                ref = op.optional(place)
                if ref and (shape := ref.fact.shape) is not None and len(shape) not in ranks:
                    op.scope.fail_rank(f"input {place}", shape, ranks[0])
            for place in _SINGLE.get(name, ()):
                ref = op.optional(place)
                if ref and (size := ref.fact.size) not in (None, 1) and isinstance(size, int):
                    op.invalid(f"its input {place} has {size} elements, and must have one")
            return rule(op)

        return checked
