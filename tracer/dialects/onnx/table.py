"""The dialect's table, and the helpers that its rules share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect, Rule
from tracer.dims import Dim
from tracer.facts.details import RuntimeShape
from tracer.facts.scope import Unknowable
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reshaping import Reshape
from tracer.steps.record import Ref

# The ranks that onnxruntime allows, by op and operand index.
_VECTOR, _SCALAR = (1,), (0, 1)  # the specification's own rank comes first, for the message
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
_SINGLE = {"If": (0,), "Range": (0, 1, 2)}  # operands that must have exactly one element
_FIRST_OPSET = 7  # onnxruntime's oldest; before it, Split and Tile had other operands


class _RankCheckingDialect(Dialect):
    """Adds checks on the ranks of operands that hold sizes, axes or a single number.

    The rules read only the elements of such an operand, so they would accept any rank.
    """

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


# These attributes are a hint for in-place work in opset 1, and the precision of temporaries.
dialect = _RankCheckingDialect(irrelevant=("consumed_inputs", "stash_type"))


def dtype_attr(op: Lowering, name: str, default: str | None = None) -> str | None:
    """The dtype whose code an attribute holds. If that is 0 or missing, it is `default`."""
    code = op.attr(name, 0)
    return ONNX_DTYPES.get(code) if code else default


def known_ints(op: Lowering, ref: Ref) -> list[int] | None:
    """An integer operand's elements, or None if they are not known."""
    try:
        return op.ints(ref)
    except Unknowable:
        return None


def scalar(op: Lowering, ref: Ref) -> Ref:
    """Reshapes to a scalar: runtimes accept a vector of one element where one is specified."""
    return ref if ref.fact.shape == () else op.emit(Reshape(), ref, op.literal([]))


def apply_one_way(op: Lowering, function: str, what: str, data: Ref, other: Ref) -> Ref:
    """Applies a pointwise function in which only `other` may broadcast."""
    shape, own = data.fact.shape, other.fact.shape
    if shape is not None and own is not None:
        reported = len(op.scope.findings)
        if own != shape[len(shape) - len(own) :]:
            op.scope.broadcast_to(own, shape, what)
        if len(op.scope.findings) == reported:
            return op.emit(Pointwise(function), data, other)
    return op.shaped(what, "... -> ...", data, other)[0]


def axes_from(op: Lowering, data: Ref, first: int) -> list[int]:
    """The axes from `first` to the last. If the rank is unknown, just `first`."""
    rank = rank_of(data)
    return [first] if rank is None else list(range(op.scope.axis(first, rank or 1), rank))


def warn_if_spec_differs(op: Lowering, result: Ref, sizes: Mapping[int, Dim], why: str) -> None:
    """Warns if the specification's `sizes`, by axis, are not those that onnxruntime gives."""
    shape = op.shape(result)
    specified = list(shape)
    for axis, size in sizes.items():
        specified[axis] = size
    if tuple(specified) != shape:
        details = RuntimeShape(
            runtime="onnxruntime", shape=shape, specified=tuple(specified), reason=why
        )
        op.scope.report("runtime-differs", "warning", details)
