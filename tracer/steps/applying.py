"""Applies a meaning to tensors during a trace, and records why the results' values are unknown."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tracer import dims
from tracer.dims import Cause, CauseKind, Dim, Expr
from tracer.facts.fact import MOST_CONTENTS, Fact
from tracer.facts.scope import Broken, Unknowable
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import FLOATS, INTEGERS, WIDE_INTEGERS
from tracer.ir.graph import Value
from tracer.meanings.creation import Range, ShapeOf
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Meaning
from tracer.meanings.movement import BroadcastTo, Tile
from tracer.meanings.reshaping import Regrouping
from tracer.steps.record import Ref, Step
from tracer.steps.scope import TraceScope

FROM_SIZES = Cause(CauseKind.UNTRACKED)
# Scales and bounds are a few floats; to read more would be to read weights.
_MOST_FLOATS = 16
_READABLE = FLOATS | INTEGERS | {"bool"}


def apply(scope: TraceScope, meaning: Meaning, operands: Sequence[Ref]) -> Step:
    """Makes a step of the op that is being traced, and infers the facts of its results."""
    step = scope.step = Step(meaning, operands, scope.visit)
    knowledge = scope.knowledge
    facts, origin = [], None
    for ref in operands:
        facts.append(ref.fact)
        if (
            ref.origin is not origin
            and ref.origin
            and (not origin or _outranks(ref.origin, origin))
        ):
            origin = ref.origin
    if knowledge.learned:
        facts = list(map(knowledge.refresh, facts))
    scope.origin, version = origin, knowledge.version
    if len(operands) > 1 and (last := operands[-1]).origin and last.fact.is_small:
        scope.origin = last.origin  # sizes come last, and are unknown for their own reason
    try:
        made = meaning.infer(scope, *facts)
        if type(meaning) is Gather and meaning.checked and not facts[1].is_concrete:
            _require_positions_in_table(scope, meaning.axis, facts[0], operands[1])
    except Unknowable as lost:
        if not meaning.keeps_dtype or isinstance(lost, Broken):
            raise
        made = Fact(facts[0].dtype, None, None, lost.cause)
    results = (made,) if isinstance(made, Fact) else made
    if knowledge.version != version:  # a later axis may have fixed the size of an earlier one
        results = [knowledge.refresh(fact) for fact in results]
    if meaning.moves and results and results[0].contents is None:
        results = _with_moved_contents(meaning, facts, results)
    if meaning.varies:
        origin = scope.cause(CauseKind.DATA)
    elif type(meaning) is ShapeOf:
        origin = FROM_SIZES
    refs: list[Ref] = []
    step.results = refs
    for fact in results:
        refs.append(
            Ref(fact, step, None if fact.contents is not None and fact.is_concrete else origin)
        )
    scope.step = None
    return step


def _require_positions_in_table(scope: TraceScope, axis: int, table: Fact, indices: Ref) -> None:
    """Requires a table to be long enough for indices that come from a Range."""
    if (end := end_of_range(indices)) is not None:
        shape = scope.shape(table)
        axis %= len(shape)
        scope.at_most(end, shape[axis], "out-of-range", what="index", axis=axis)


def end_of_range(indices: Ref) -> Dim | None:
    """One past the last index, where the indices count upward, as positions in a sequence do."""
    step = indices.step
    if step is None or any(dims.least(size) < 1 for size in step.results[0].fact.shape or (0,)):
        return None
    while step and isinstance(step.meaning, Regrouping | BroadcastTo | Tile | Cast | Copy):
        is_narrowed = step.results[0].fact.dtype not in WIDE_INTEGERS
        step = None if is_narrowed else step.operands[0].step
    if step is None or not isinstance(step.meaning, Range):
        return None
    match [ref.fact.contents for ref in step.operands]:
        case [(int() | Expr(),), (int() | Expr() as limit,), (1,)]:
            return limit
    return None


def literal(fact: Fact) -> Ref:
    """A tensor that no step makes. Its elements are numbers, or formulas in the sizes."""
    if fact.is_concrete:
        return Ref(fact)
    causes = [dims.unknown_cause(one) for one in fact.contents or () if isinstance(one, Expr)]
    return Ref(fact, None, next(filter(None, causes), FROM_SIZES))


def is_unread_weight(constant: Constant, value: Value | None) -> bool:
    """Whether it has too many floats, or codes of floats, to decide a shape."""
    is_real = constant.dtype in FLOATS or (value is not None and value.quantization is not None)
    return is_real and prod(constant.shape) > _MOST_FLOATS and type(constant.payload) is not Absent


def constant_ref(constant: Constant, value: Value | None = None) -> Ref:
    """A constant, with its contents read if it is small enough to decide a shape."""
    dtype, payload = constant.dtype, constant.payload
    fact = Fact(dtype, constant.shape)
    if isinstance(payload, Absent):
        return Ref(fact, None, Cause(CauseKind.ABSENT, payload.where, value), constant)
    is_small = prod(constant.shape) <= MOST_CONTENTS
    if is_small and dtype in _READABLE and not is_unread_weight(constant, value):
        elements = constant.elements()
        try:  # noqa: SIM105 (`suppress` would cost as much as the rest)
            fact.contents = elements and tuple(map(float if dtype in FLOATS else int, elements))
        except (OverflowError, TypeError, ValueError):
            pass  # its type cannot hold what the file lists, so its values are unknown
    return Ref(fact, None, None, constant)


def _outranks(one: Cause, other: Cause) -> bool:
    """Whether one cause explains unknown values better than another.

    Data is the best explanation.
    """
    return other.kind is CauseKind.UNTRACKED or (one.named and not other.named)


def _with_moved_contents(
    meaning: Meaning, operands: Sequence[Fact], results: Sequence[Fact]
) -> Sequence[Fact]:
    """Carries known elements through a step that only moves them, if that is worth NumPy."""
    carried = operands if meaning.moves < 0 else operands[:1]
    is_worth_numpy = any(fact.contents and fact.dtype not in FLOATS for fact in carried) or all(
        fact.contents for fact in operands
    )
    if not is_worth_numpy or not all(fact.is_small for fact in results):
        return results
    from tracer.steps.folding import moved

    return moved(meaning, operands, results)
