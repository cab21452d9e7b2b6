"""The dialect's table, and how a rule gets its arguments.

A rule's parameters have the names and defaults of the op's schema, with `x` for `self` and `input`.
One rule also serves the op's in-place and copying forms, in the overloads that
tracer.formats.torch.overloads lists. A tensor arrives as a Ref, and an integer that the graph
computes as a dim. tracer.formats.torch.calls describes how nodes hold arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.dims import CauseKind, Dim, Expr
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.meanings.elementwise import Cast
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref

# Arguments that affect only where and how tensors are stored, or only gradients.
_IRRELEVANT = (
    "device layout pin_memory memory_format dim_order non_blocking copy implicit requires_grad "
    "cudnn_enabled sparse sparse_grad scale_grad_by_freq generator"
)
dialect = Dialect(irrelevant=_IRRELEVANT.split())


class ComputedNumber(Struct, frozen=True):
    """A Python float or bool that the graph computes."""

    ref: Ref


Scalar: TypeAlias = Dim | float | ComputedNumber | str  # a complex number is a string
Operand: TypeAlias = Ref | Scalar
Sizes: TypeAlias = Sequence[Dim]
Axes: TypeAlias = int | Sequence[int] | None

_F = TypeVar("_F", bound=Callable[..., Any])
_RENAMED = {"self": "x", "input": "x", "A": "x"}
# Ops whose in-place form may change its tensor's shape.
_RESHAPING = {"resize", "squeeze", "unsqueeze", "t", "transpose", "swapaxes", "swapdims"}
_RESHAPING |= {"as_strided", "addbmm"}


def rule(names: str) -> Callable[[_F], _F]:
    """Registers a rule for the ops in `names`, separated by spaces."""

    def register(function: _F) -> _F:
        code = function.__code__
        parameters = code.co_varnames[1 : code.co_argcount]
        needed = parameters[: len(parameters) - len(function.__defaults__ or ())]

        def lower(op: Lowering) -> list[Ref | None]:
            given = _bind_arguments(op, parameters)
            for name in needed:
                if name not in given:
                    op.invalid(f"its argument {name} is missing")
            made = function(op, **given)
            return _adjust_results(op, [made] if isinstance(made, Ref) else list(made or ()))

        dialect.op(*names.split())(lower)
        return function

    return register


def shaped(names: str, signature: str, *dtypes: str | int, **options: Any) -> None:
    """Registers ops that need nothing but `Lowering.shaped`."""
    rule(names)(lambda op: op.shaped(op.name, signature, dtypes=dtypes or (0,), **options))


def argument(op: Lowering, key: str) -> Any:
    """One argument by name, with a Ref for each tensor in it. None if it is not given."""
    operands = op.node.attributes.get("_operands", {})
    return _resolved(op, operands[key]) if key in operands else op.attr(key, None)


def positional(op: Lowering) -> list[Any]:
    """The arguments of an op that has no schema."""
    keys = [key for key in _keys(op) if key.isdecimal()]
    return [argument(op, key) for key in sorted(keys, key=int)]


def _keys(op: Lowering) -> list[str]:
    return [*op.node.attributes, *op.node.attributes.get("_operands", ())]


def _bind_arguments(op: Lowering, parameters: Sequence[str]) -> dict[str, Any]:
    """The node's arguments for a rule's `parameters`, by name."""
    given, outs = {}, op.node.attributes.get("_outs", ())
    for key in _keys(op):
        is_placed = key.isdecimal() and int(key) < len(parameters)
        name = parameters[int(key)] if is_placed else _RENAMED.get(key, key)
        if name in parameters and key not in outs:
            given[name] = argument(op, key)
    return given


def _resolved(op: Lowering, template: Any) -> Any:
    if isinstance(template, list):
        return [_resolved(op, item) for item in template]
    if not isinstance(template, tuple):
        return template
    ref = op.input(template[1])
    if template[0] == "tensor":
        return ref
    return op.sizes(ref, 1)[0] if ref.fact.dtype == "int64" else ComputedNumber(ref)


def _adjust_results(op: Lowering, results: list[Ref | None]) -> list[Ref | None]:
    """Adjusts the results for an in-place call, `out=` arguments and the reader's other notes."""
    attributes = op.node.attributes
    if "_in_place" in attributes and results and results[0]:
        results[0] = cast(op, results[0], op.input(0).fact.dtype)
        before, after = op.input(0).fact.shape, results[0].fact.shape
        if before is not None and after is not None and op.name not in _RESHAPING:
            op.scope.same_shape(before, after, "tensor and what is written to it")
    for index, (ref, key) in enumerate(zip(results, attributes.get("_outs", ()))):
        results[index] = ref and cast(op, ref, argument(op, key).fact.dtype)
    for index, (ref, value) in enumerate(zip(results, op.node.outputs)):
        if ref and "_typed_as_stated" in attributes and value and value.declared:
            results[index] = ref = cast(op, ref, value.declared.dtype)
        if ref and "overwritten_by" in attributes:
            blank = Fact(ref.fact.dtype, ref.fact.shape, None, ref.fact.cause)
            results[index] = op.emit(Stated("overwritten", [blank]), ref)
    return results


def cast(op: Lowering, x: Ref, dtype: str | None) -> Ref:
    return x if dtype is None or dtype == x.fact.dtype else op.emit(Cast(dtype), x)


def axis_of(op: Lowering, x: Ref, dim: int) -> int:
    """A non-negative axis. PyTorch treats a tensor of rank 0 as if it had one axis."""
    return op.scope.axis(as_number(op, dim), op.rank(x) or 1)


def axes_of(op: Lowering, x: Ref, dim: Axes) -> list[int] | None:
    """The axes that an op works along, or None for all. An empty list also means all."""
    listed = [dim] if isinstance(dim, int) else list(dim or ())
    if not listed or x.fact.shape is None:
        return listed or None
    axes = [axis_of(op, x, one) for one in listed]
    if len(set(axes)) < len(axes):
        op.invalid(f"its axes {listed} repeat")
    return axes if x.fact.shape else None


def as_number(op: Lowering, size: Dim) -> int:
    """Requires a number for a step, a stride or an axis.

    A symbolic one makes the results unknown.
    """
    if isinstance(size, Expr):
        untracked = op.scope.cause(
            CauseKind.UNTRACKED, f"an argument of it is {size} and not a number"
        )
        raise Unknowable(dims.unknown_cause(size) or untracked)
    return size


def per_axis(op: Lowering, given: Dim | Sizes, count: int) -> list[Dim]:
    """A size for each of `count` spatial axes. A single size applies to all."""
    sizes = list(given) if isinstance(given, Sequence) else [given]
    if len(sizes) not in (1, count):
        op.invalid(f"{sizes} are not sizes for {count} axes")
    return sizes * (count // len(sizes))
