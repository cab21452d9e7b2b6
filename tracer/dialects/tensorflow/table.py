"""The dialect's table, and the helpers that its rules share.

TFJS graph models and TFLite's Flex ops use this table too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.creation import Fill
from tracer.steps.record import Ref

# Attributes that repeat the operands' types or count, or choose among equivalent kernels.
_RESTATED = """
    T N Tidx Tindices Tshape Tpaddings Tperm Tdim Tmultiples Tparams Taxis Tlen TI Index SrcT
    Tblock_shape Tcrops Tnumsegments Tsegmentids Tshift TArgs U index_type num_args num_host_args
    use_cudnn_on_gpu use_locking validate_indices grad_a grad_b grad_x grad_y
"""

dialect = Dialect(irrelevant=_RESTATED.split())


def fact_with_sizes(op: Lowering, sizes: Ref, dtype: str | None) -> Fact:
    """The fact of a tensor whose shape is the contents of `sizes`."""
    op.scope.origin = sizes.origin
    return Fill().infer(op.scope, op.fact(sizes), Fact(dtype, ()))


def declared_fact(op: Lowering, shape: Sequence[int | None] | None, dtype: str | None) -> Fact:
    """The fact that a shape attribute states. An unknown size in it depends on the data."""
    if shape is None:
        return Fact(dtype, None, None, op.scope.cause(dims.CauseKind.DATA))
    return Fact(dtype, tuple([op.scope.data_size("n") if n is None else n for n in shape]))


def emit_results(
    op: Lowering, *facts: Fact, random: bool = False, values: Callable[..., Any] | None = None
) -> list[Ref]:
    """Emits results with these facts, for an op whose rule works its shapes out itself."""
    if any(fact.shape is None or fact.contents for fact in facts):
        op.ignore(*op.unread())
        return op.stated(*facts, values=values)
    shapes, dtypes = [fact.shape or () for fact in facts], [fact.dtype for fact in facts]
    return with_shapes(op, op.name, *shapes, dtypes=dtypes, random=random, values=values)


def result_like(
    op: Lowering, data: Ref, dtype: str | None = None, values: Callable[..., Any] | None = None
) -> Ref:
    """Emits a result that has the shape of `data`."""
    fact = op.fact(data)
    alike = Fact(dtype or fact.dtype, fact.shape, None, fact.cause)
    return emit_results(op, alike, values=values)[0]


def unspecified(op: Lowering, dtype: str | None) -> Ref:
    """A result whose shape depends on the kernel: scratch space, or one that is switched off."""
    cause = op.scope.cause(dims.CauseKind.KERNEL)
    return Ref(Fact(dtype, None, None, cause), None, op.scope.cause(dims.CauseKind.DATA))


def fact_without_steps(op: Lowering, made: Ref, dtype: str | None = None) -> Fact:
    """Gives the fact of `made`, and discards the steps emitted so far.

    This lets a rule borrow the shape of another op without claiming to have its values.
    """
    op.steps.clear()
    fact = op.fact(made)
    return Fact(dtype or fact.dtype, fact.shape, None, fact.cause)


def sizes_vector(sizes: Sequence[Dim], dtype: str | None = "int64") -> Fact:
    """The fact of a vector that holds these sizes."""
    return Fact(dtype, (len(sizes),), tuple(sizes))


def dtype_of(op: Lowering, source: str | int) -> Any:
    """Resolves a dtype, an operand's index, or "attribute=default", whose default may be empty."""
    if isinstance(source, int) or "=" not in source:
        return source
    name, _, default = source.partition("=")
    return op.attr(name, default or None)


def shaped(
    names: str,
    signature: str,
    *dtypes: str | int,
    sizes: dict[str, int | None] | None = None,
    values: Callable[..., Any] | None = None,
    settings: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """As Dialect.shaped, with each of `dtypes` in a form that `dtype_of` takes.

    `sizes` lists the attributes that the signature names, each with its default or None. `settings`
    lists the attributes that `values` takes before the operands, with their defaults.
    """

    def rule(op: Lowering) -> Sequence[Ref]:
        bound = {
            name: op.attr(name) if default is None else op.attr(name, default)
            for name, default in (sizes or {}).items()
        }
        types = [dtype_of(op, source) for source in dtypes or (0,)]
        given = [op.attr(name, default) for name, default in (settings or {}).items()]
        computed = values and partial(values, *given)
        return op.shaped(op.name, signature, dtypes=types, sizes=bound, values=computed, **options)

    dialect.op(*names.split())(rule)
