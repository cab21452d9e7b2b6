"""Applies meanings, and keeps track of why values are unknown."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tracer.dims import Cause, Kind
from tracer.facts.fact import MOST_CONTENTS, Fact
from tracer.facts.finding import Broken, Unknowable
from tracer.facts.scope import Scope
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.meanings.creation import ShapeOf
from tracer.meanings.meaning import Meaning, Ref, Step

FROM_SIZES = Cause(Kind.UNTRACKED)
# Scales and bounds are a few floats; to read more would be to read weights.
_MOST_READ = dict.fromkeys(FLOATS, 16) | dict.fromkeys((*INTEGERS, "bool"), MOST_CONTENTS)


def apply(scope: Scope, meaning: Meaning, operands: Sequence[Ref]) -> Step:
    """Makes one step at the scope's current site."""
    step = scope.step = Step(meaning, operands, scope.site)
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
    except Unknowable as lost:
        if not meaning.keeps_dtype or isinstance(lost, Broken):
            raise
        made = Fact(facts[0].dtype, None, None, lost.cause)
    results = (made,) if isinstance(made, Fact) else made
    if knowledge.version != version:  # a later axis may have settled an earlier one
        results = [knowledge.refresh(fact) for fact in results]
    if meaning.moves and results and results[0].contents is None:
        results = _with_moved_contents(meaning, facts, results)
    if meaning.varies:
        origin = scope.cause(Kind.DATA)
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


def constant_ref(constant: Constant, site: object = None) -> Ref:
    """A constant, with its contents read if it is small enough to decide a shape."""
    dtype, payload = constant.dtype, constant.payload
    fact = Fact(dtype, constant.shape)
    if isinstance(payload, Absent):
        return Ref(fact, None, Cause(Kind.ABSENT, payload.where, site), constant)
    if prod(constant.shape) <= _MOST_READ.get(dtype, -1):
        elements = constant.elements()
        try:  # noqa: SIM105 (`suppress` would cost as much as the rest)
            fact.contents = elements and tuple(map(float if dtype in FLOATS else int, elements))
        except (OverflowError, TypeError, ValueError):
            pass  # its type cannot hold what the file lists, so its values are unknown
    return Ref(fact, None, None, constant)


def _outranks(one: Cause, other: Cause) -> bool:
    """Values that depend on data are unknown whatever else is lost, so data is the reason."""
    return other.kind is Kind.UNTRACKED or (one.named and not other.named)


def _with_moved_contents(
    meaning: Meaning, operands: Sequence[Fact], results: Sequence[Fact]
) -> Sequence[Fact]:
    carried = operands if meaning.moves < 0 else operands[:1]
    is_worth_numpy = any(fact.contents and fact.dtype not in FLOATS for fact in carried) or all(
        fact.contents for fact in operands
    )
    if not is_worth_numpy or not all(fact.is_small for fact in results):
        return results
    from tracer.meanings.folding import moved

    return moved(meaning, operands, results)
