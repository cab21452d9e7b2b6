"""Compares a traced shape with its *claim*: the shape that the file stores for that tensor."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.dims import Dim, greatest, is_never_zero, least, unknown_cause
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.ir.types import DeclaredDim
from tracer.steps.record import Ref, Visit

Claim = tuple[DeclaredDim, ...]


def claims(trace: Trace) -> Iterator[tuple[Visit, Ref, Shape, Claim]]:
    """Each result that has both a traced and a stored shape, which the user has not outdated."""
    for visit in trace.ops():
        for ref in visit.outputs:
            if ref is None or ref.value is None or (declared := ref.value.declared) is None:
                continue
            shape, claim = ref.fact.shape, declared.shape
            if shape is None or claim is None or ref.step is None or ref.visit is not visit:
                continue
            if not ref.fact.held and ref not in trace.changed:
                yield visit, ref, shape, claim


def contradicts(shape: Shape, claim: Claim) -> bool:
    """Whether the claim is false at every input size."""
    if shape == claim:
        return False
    return len(shape) != len(claim) or any(map(_differs, shape, claim))


def matches(shape: Shape, claim: Claim, *, exactly: bool) -> bool:
    """Whether the shape has each number of the claim; with `exactly`, and no other numbers."""
    return len(shape) == len(claim) and all(
        dim == size or not (isinstance(size, int) or (exactly and isinstance(dim, int)))
        for dim, size in zip(shape, claim)
        if not unknown_cause(dim)
    )


def _differs(dim: Dim, claim: DeclaredDim) -> bool:
    if not isinstance(claim, int):
        return False
    return least(dim) > claim or greatest(dim) < claim or is_never_zero(dim - claim)
