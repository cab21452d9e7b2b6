"""Pairs the shapes in a log with an op's tensors, and says how each pair differs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from operator import eq

from msgspec import Struct

from tracer.analyses.explain.log_text import LoggedShape
from tracer.analyses.layout import other_layout
from tracer.facts.fact import Shape
from tracer.steps.record import Ref, Visit

_HIGHEST_PERMUTED = 6  # the rank up to which every order of axes is tried


class Pairing(Struct):
    """A traced tensor, and the shape in the log that is most likely the same tensor's."""

    ref: Ref
    role: str  # "input" or "output"
    logged: LoggedShape | None = None
    relation: str = "same"  # or "lost" (the log knows less), "permuted" or "different"
    order: Sequence[int] = ()


def paired(visit: Visit, logged: Sequence[LoggedShape]) -> list[Pairing]:
    """Gives each of an op's tensors the logged shape that fits best. Closer fits choose first."""
    tensors = [Pairing(ref, "input") for ref in visit.inputs if ref and not _is_index(ref, visit)]
    tensors += [Pairing(ref, "output") for ref in visit.outputs if ref]
    unused = list(logged)
    # Fixed shapes choose first: a shape of symbols would take any of its rank.
    fixed_first = sorted(tensors, key=lambda one: (one.role, one.ref.fact.size is None))
    for relation in ("same", "permuted", "lost", "different"):
        for pairing in fixed_first:
            shape = pairing.ref.fact.shape
            if not shape or pairing.logged:
                continue
            pool = unused
            if relation == "same" and pairing.role == "input":  # a log has a shape only once
                pool = pool + [t.logged for t in tensors if t.logged and t.ref.fact.shape == shape]
            ranked = [one for one in pool if len(one) == len(shape)]
            for one in sorted(ranked, key=lambda one: -sum(map(eq, shape, one))):
                if (found := compared(pairing.ref, pairing.role, one)).relation == relation:
                    pairing.logged, pairing.relation, pairing.order = one, relation, found.order
                    unused = [other for other in unused if other != one]
                    break
    # A lone number in brackets is seldom a shape, but more are the data's, of another rank.
    data = tensors[0] if tensors else None
    if data and data.role == "input" and not data.logged and unused and len(unused[0]) > 1:
        tensors[0] = compared(data.ref, data.role, unused[0])
    return tensors


def paired_in_order(visit: Visit, operands: Sequence[LoggedShape]) -> list[Pairing]:
    """Like `paired`, for shapes that are known to be the operands', so no result gets one."""
    refs = [ref for ref in visit.inputs if ref]
    if len(refs) == len(operands):
        pairs = [(ref, shape) for ref, shape in zip(refs, operands) if not _is_index(ref, visit)]
        inputs = [compared(ref, "input", shape) for ref, shape in pairs]
    else:
        inputs = [one for one in paired(visit, operands) if one.role == "input"]
    return inputs + [Pairing(ref, "output") for ref in visit.outputs if ref]


def compared(ref: Ref, role: str, logged: LoggedShape) -> Pairing:
    """Pairs a tensor with one logged shape, and says how they differ."""
    shape = ref.fact.shape
    if shape is None:
        return Pairing(ref, role, logged)
    relation = _relation(shape, logged)
    order = _permutation(shape, logged) if relation == "different" else ()
    return Pairing(ref, role, logged, "permuted" if order else relation, order)


def _is_index(ref: Ref, visit: Visit) -> bool:
    """Whether an operand is a list of axes, sizes or the like, whose own shape tells nothing."""
    is_data = ref is visit.inputs[0]
    return not is_data and bool(ref.fact.contents) and ref.fact.dtype in ("int32", "int64")


def _relation(shape: Sequence[object], logged: LoggedShape) -> str:
    fixed = [(size, one) for size, one in zip(shape, logged) if isinstance(size, int)]
    if len(shape) != len(logged) or any(one not in (None, size) for size, one in fixed):
        return "different"
    return "lost" if any(one is None for _, one in fixed) else "same"


def _permutation(shape: Shape, logged: LoggedShape) -> Sequence[int]:
    rank = len(shape)
    if rank < 2 or rank != len(logged):
        return ()
    usual = [other_layout(rank, False), other_layout(rank, True)]
    others = map(list, permutations(range(rank))) if rank <= _HIGHEST_PERMUTED else ()
    fits = (o for o in (*usual, *others) if _relation([shape[i] for i in o], logged) == "same")
    return next(fits, ())
