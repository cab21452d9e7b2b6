"""The dialect's table, and the questions that its rules have in common."""

from __future__ import annotations

from collections.abc import Mapping

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.ranks import RankedDialect
from tracer.dims import Dim
from tracer.facts.details import RuntimeShape
from tracer.facts.scope import Unknowable
from tracer.ir.type_codes import ONNX_DTYPES
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reshaping import Reshape
from tracer.steps.record import Ref

# A hint for in-place work in opset 1, and the precision of intermediate results.
dialect = RankedDialect(irrelevant=("consumed_inputs", "stash_type"))


def dtype_attr(op: Lowering, name: str, default: str | None = None) -> str | None:
    """An attribute that holds a type's code. 0 leaves the default."""
    code = op.attr(name, 0)
    return ONNX_DTYPES.get(code) if code else default


def known_ints(op: Lowering, ref: Ref) -> list[int] | None:
    try:
        return op.ints(ref)
    except Unknowable:
        return None


def scalar(op: Lowering, ref: Ref) -> Ref:
    """Runtimes take a vector of one element wherever the specification asks for a scalar."""
    return ref if ref.fact.shape == () else op.emit(Reshape(), ref, op.literal([]))


def stretched_onto(op: Lowering, function: str, what: str, data: Ref, other: Ref) -> Ref:
    """A pointwise function whose second operand may broadcast, and whose first may not."""
    shape, own = data.fact.shape, other.fact.shape
    if shape is not None and own is not None:
        reported = len(op.scope.findings)
        if own != shape[len(shape) - len(own) :]:
            op.scope.stretch_to(own, shape, what)
        if len(op.scope.findings) == reported:
            return op.emit(Pointwise(function), data, other)
    return op.shaped(what, "... -> ...", data, other)[0]


def axes_from(op: Lowering, data: Ref, first: int) -> list[int]:
    """The axes from `first` to the last; without a rank, no step will look at them."""
    rank = rank_of(data)
    return [first] if rank is None else list(range(op.scope.axis(first, rank or 1), rank))


def disputed(op: Lowering, result: Ref, sizes: Mapping[int, Dim], why: str) -> None:
    """Warns if the specification gives `result` other sizes than onnxruntime, on some axes."""
    shape = op.shape(result)
    specified = list(shape)
    for axis, size in sizes.items():
        specified[axis] = size
    if tuple(specified) != shape:
        details = RuntimeShape(
            runtime="onnxruntime", shape=shape, specified=tuple(specified), reason=why
        )
        op.scope.report("runtime-differs", "warning", details)
